"""The whole method for counts: a search for the best support, and then branch and bound."""

import math
from collections.abc import Callable
from dataclasses import replace

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.outer.branching.nodes import Relaxation
from cvxsimplex.solvers.outer.branching.plain import PlainRelaxation
from cvxsimplex.solvers.outer.branching.tree import BranchAndBound, Goal
from cvxsimplex.solvers.outer.supports.problem import SupportProblem
from cvxsimplex.solvers.outer.supports.search import SupportSearch

_PATIENCE_WITHOUT_POINT = 400  # solves, times the search's patience

# From the incumbent, and the work that may be spent, to a tighter relaxation than the plain one.
Strengthen = Callable[[Solution | None, float], tuple[Relaxation, float] | None]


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
    options = problem.options
    search = SupportSearch(problem)
    best = search.run(start)
    if options.gap is not None and goal is not None:
        max_work = without_point = math.inf
    else:
        max_work = 0.0 if goal is None else search.work
        without_point = _PATIENCE_WITHOUT_POINT * (1 + problem.patience)
    can_prove = problem.concavity is not None and max_work > 0
    if best is not None and (search.is_over or not can_prove):
        return best.bounded_by(problem.relaxed)
    if options.expired:
        raise NoSolution(Status.USER_LIMIT, "Time ran out before a feasible point was found.")
    relaxation, work = strengthen(best, max_work) or (PlainRelaxation(problem), 0.0)
    tree = BranchAndBound(problem, relaxation, search.descend_from, goal or Goal())
    proved = tree.run(best, max_work - work if can_prove else 0.0, without_point)
    if best is None and not options.expired:  # the search has yet to have its turn
        found = search.run(proved.point)
        if found is not None and found.value < proved.value:
            return replace(found, lower_bound=proved.lower_bound)
    return proved
