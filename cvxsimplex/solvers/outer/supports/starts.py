"""Where the search over supports begins. Each start is sizes, whose largest are the support."""

from collections.abc import Callable, Iterator

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.counts import OFF, ON, OPEN
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.outer.supports.feasibility import feasible_support
from cvxsimplex.solvers.outer.supports.problem import SupportProblem

_MAX_DROPPED_FROM = 500  # of a denser solution, only this many largest sizes are kept at first
_SHARE_DROPPED = 1 / 3  # of the entries beyond a limit, in one step
_MAX_SINGLE_DROPS = 10  # tried in turn, where dropping several leaves nothing feasible
_NO_ENTRIES = np.empty(0, dtype=np.intp)


def starts(problem: SupportProblem, best: Callable[[], Solution | None]) -> Iterator[Array]:
    """Each is computed only when it is asked for. `best` gives the best solution by then."""
    sizes = problem.counts.sizes
    dropped = by_dropping(problem)
    if dropped is not None:
        yield dropped
    yield sizes(problem.relaxed.point)
    if problem.patience and problem.concavities().size:
        yield by_concave_penalty(problem)
    if dropped is None:
        yield by_integer_programme(problem)
    if problem.patience:
        yield from map(sizes, problem.more_starts(best()))


def largest(problem: SupportProblem, sizes: Array) -> Indices:
    """The entries that must be on, and then the positive ones by size, as far as they fit."""
    counts = problem.counts
    sizes = np.where(problem.is_required, np.inf, np.where(problem.is_barred, 0.0, sizes))
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes > 0)]
    n_fitting = np.count_nonzero(
        (counts.capacities >= counts.rows[:, order].cumsum(axis=1).T).all(axis=1)
    )
    if problem.limit is not None or n_fitting == order.size:
        return np.sort(order[:n_fitting])
    state = np.full(counts.n_entries, OPEN, dtype=np.int8)
    for entry in order.tolist():
        if state[entry] != OFF and (more := counts.with_on(state, entry)) is not None:
            state = more
    return np.flatnonzero(state == ON)


def by_dropping(problem: SupportProblem) -> Array | None:
    """Backward elimination: drop the smallest entries, a few at a time, and solve again.

    None if that ends on no feasible support.
    """
    counts = problem.counts
    sizes = counts.sizes(problem.relaxed.point)
    if problem.limit is not None and np.count_nonzero(sizes) > _MAX_DROPPED_FROM:
        cut = np.sort(sizes)[-max(_MAX_DROPPED_FROM, problem.limit.size)]
        sizes = np.where((sizes >= cut) | problem.is_required, sizes, 0.0)
    for _ in range(counts.n_entries):
        is_on = sizes > 0
        is_over = counts.is_over(is_on)
        if problem.options.expired or (
            not is_over.any() and problem.solve_on(np.flatnonzero(is_on))
        ):
            return sizes
        is_in_excess = counts.rows[is_over].any(axis=0) if is_over.any() else is_on
        optional = np.flatnonzero(is_on & is_in_excess & ~problem.is_required)
        if not optional.size:
            return None
        excess = (counts.rows @ is_on - counts.limits) / np.maximum(counts.rows.max(axis=1), 1e-300)
        smallest = optional[np.argsort(sizes[optional], kind="stable")]
        several = smallest[: max(1, int(_SHARE_DROPPED * excess.max(initial=0.0)))]
        choices = [several, *smallest[:_MAX_SINGLE_DROPS, None]]
        supports = (counts.after_moves(is_on, leaving, _NO_ENTRIES) for leaving in choices)
        trials = (problem.solve_on(np.flatnonzero(support), is_final=False) for support in supports)
        if (solution := next(filter(None, trials), None)) is None:
            return None
        sizes = counts.sizes(solution.point)
    return None


def by_concave_penalty(problem: SupportProblem) -> Array:
    """The first solution on the negative ℓ₂ path that is small enough."""
    counts = problem.counts
    solution = problem.relaxed
    for concavity in problem.concavities():
        solution = problem.solve_with_concavity(concavity, solution)
        if not counts.is_over(counts.sizes(solution.point) > 0).any() or problem.options.expired:
            break
    return counts.sizes(solution.point)


def by_integer_programme(problem: SupportProblem) -> Array:
    """Ones on a feasible support; all zero where none is found. It raises if there is none."""
    counts = problem.counts
    is_bounded = np.isfinite(problem.size_range).all()
    if not is_bounded or counts.tallies.size or (polyhedron := problem.polyhedron()) is None:
        return np.zeros(counts.n_entries)
    return 1.0 * feasible_support(polyhedron, counts, problem.size_range, problem.options)
