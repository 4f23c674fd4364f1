"""Where the search over supports begins. Each start is weights, whose largest are the support."""

from collections.abc import Callable, Iterator

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.outer.supports.feasibility import feasible_support
from cvxsimplex.solvers.outer.supports.problem import SupportProblem

_MAX_DROPPED_FROM = 500  # of a denser solution, only this many largest weights are kept at first
_SHARE_DROPPED = 1 / 3  # of the entries beyond the limit, in one step
_MAX_SINGLE_DROPS = 10  # tried in turn, where dropping several leaves nothing feasible


def starts(problem: SupportProblem, best: Callable[[], Solution | None]) -> Iterator[Array]:
    """Each is computed only when it is asked for. `best` gives the best solution by then."""
    dropped = by_dropping(problem)
    if dropped is not None:
        yield dropped
    yield np.abs(problem.counted(problem.relaxed))
    if problem.patience and problem.concavities().size:
        yield by_concave_penalty(problem)
    if dropped is None:
        yield by_integer_programme(problem)
    if problem.patience:
        yield from problem.more_starts(best())


def by_dropping(problem: SupportProblem) -> Array | None:
    """Backward elimination: drop the smallest weights, a few at a time, and solve again.

    None if that ends on no feasible support.
    """
    limit = problem.limit
    is_required = problem.entries.is_required
    weights = np.abs(problem.counted(problem.relaxed))
    if np.count_nonzero(weights) > _MAX_DROPPED_FROM:
        cut = np.sort(weights)[-max(_MAX_DROPPED_FROM, limit.size)]
        weights = np.where((weights >= cut) | is_required, weights, 0.0)
    while not problem.options.expired:
        support = np.flatnonzero(weights)
        excess = support.size - limit.size
        if excess <= 0 and problem.solve_on(support, limit.min_weight) is not None:
            break
        optional = support[~is_required[support]]
        if support.size <= 1 or not optional.size:
            return None
        smallest = optional[np.argsort(weights[optional], kind="stable")]
        several = smallest[: max(1, int(_SHARE_DROPPED * excess))]
        choices = [several, *smallest[:_MAX_SINGLE_DROPS, None]]
        trials = (problem.solve_on(np.setdiff1d(support, leaving), 0.0) for leaving in choices)
        if (solution := next(filter(None, trials), None)) is None:
            return None
        weights = np.abs(problem.counted(solution))
    return weights


def by_concave_penalty(problem: SupportProblem) -> Array:
    """The first solution on the negative ℓ₂ path that is small enough."""
    solution = problem.relaxed
    for concavity in problem.concavities():
        solution = problem.solve_with_concavity(concavity, solution)
        is_small = np.count_nonzero(problem.counted(solution)) <= problem.limit.size
        if is_small or problem.options.expired:
            break
    return problem.counted(solution)


def by_integer_programme(problem: SupportProblem) -> Array:
    """Ones on a feasible support; all zero where none is found. It raises if there is none."""
    least, most = problem.entries.range_in_use(problem.limit.min_weight)
    is_bounded = np.isfinite(least).all() and np.isfinite(most).all()
    if not is_bounded or (polyhedron := problem.polyhedron()) is None:
        return np.zeros(least.size)
    return 1.0 * feasible_support(polyhedron, least, most, problem.limit.size, problem.options)
