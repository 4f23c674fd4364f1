"""The whole method for counts: a search for the best support, and then branch and bound."""

import math
from collections.abc import Callable

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.outer.branching.nodes import Relaxation
from cvxsimplex.solvers.outer.branching.plain import PlainRelaxation
from cvxsimplex.solvers.outer.branching.tree import BranchAndBound, Goal
from cvxsimplex.solvers.outer.supports.problem import SupportProblem
from cvxsimplex.solvers.outer.supports.search import SupportSearch

_PATIENCE_WITHOUT_POINT = 400  # solves, times the search's patience

# From the incumbent, and the work that may be spent, to a tighter relaxation than the plain one.
Strengthen = Callable[[Solution, float], tuple[Relaxation, float] | None]


def best_support(
    problem: SupportProblem,
    start: Array | None,
    goal: Goal | None,
    strengthen: Strengthen = lambda incumbent, work: None,
) -> Solution:
    """Without a `goal`, nobody reads the bound, and branching only looks for a feasible point.

    With one and without `options.gap`, the proof gets as much work as the search took.

    Raises:
        NoSolution: If no feasible support turns up.
    """
    search = SupportSearch(problem)
    best = search.run(start) or _first_feasible(problem, search, goal or Goal())
    is_proved = best.value - problem.relaxed.lower_bound <= problem.objective_tolerance
    if goal is None or problem.concavity is None or problem.options.expired or is_proved:
        return best.bounded_by(problem.relaxed)
    max_work = search.work if problem.options.gap is None else math.inf
    relaxation, work = strengthen(best, max_work) or (PlainRelaxation(problem), 0.0)
    return BranchAndBound(problem, relaxation, search.descend_from, goal).run(best, max_work - work)


def _first_feasible(problem: SupportProblem, search: SupportSearch, goal: Goal) -> Solution:
    """By branching, depth first; and then the search has its turn."""
    has_gap = problem.options.gap is not None
    max_work = math.inf if has_gap else _PATIENCE_WITHOUT_POINT * (1 + problem.patience)
    tree = BranchAndBound(problem, PlainRelaxation(problem), search.descend_from, goal)
    first = tree.find_point(max_work)
    found = search.run(first.point)
    return first if found is None or first.value < found.value else found
