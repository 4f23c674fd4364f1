"""The global minimum of f(x) + a / m(x) − b · m(x), where m is the largest of some affine pieces.

The added term falls as m rises, so it is the least of the terms with one piece in place of m. The
minimum is therefore the best of one convex problem for each piece. Li, Rangapuram and Slawski
note this for the inverse ℓ∞ norm, where m(x) = max(x).

Nonnegative pieces are at most their sum. So one problem, with the sum of many in place of m, bounds
them all. The pieces that are positive at its solution are solved, and the rest are bounded again.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.majorant import Majorant, Reciprocal
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.convex.base import ConvexSolver

_FEW_PIECES = 4  # for which a bound on their sum saves too little
_POSITIVE = 1e-2  # of the largest piece


@dataclass(frozen=True)
class Maximum:
    """The term inverse_weight / m(x) − weight · m(x), for m(x) = max(rows @ x + offsets).

    No piece can pass `ceiling`.
    """

    rows: sp.csr_array
    offsets: Array
    inverse_weight: float
    weight: float
    ceiling: float = math.inf
    are_nonnegative: bool = False

    def value_of_m(self, x: Array) -> float:
        return float((self.rows @ x + self.offsets).max())

    def majorant(self, pieces: Indices, typical: float) -> Majorant:
        """The term with the sum of those pieces for m, which is about `typical` at the minimum."""
        stored = np.concatenate([np.arange(*self.rows.indptr[own : own + 2]) for own in pieces])
        row = np.bincount(self.rows.indices[stored], self.rows.data[stored], self.rows.shape[1])
        offset = self.offsets[pieces].sum()
        reciprocal = Reciprocal(self.inverse_weight, row, offset, typical, self.ceiling)
        return Majorant(-self.weight * row, (reciprocal,), -self.weight * offset)


@dataclass(frozen=True)
class Screening:
    """What is known before any piece is solved: a point, an order, and a bound for each piece."""

    incumbent: Solution | None
    order: Indices
    lower_bounds: Array

    @classmethod
    def none(cls, n_pieces: int) -> "Screening":
        return cls(None, np.arange(n_pieces), np.full(n_pieces, -np.inf))


def best_over_pieces(solver: ConvexSolver, term: Maximum, screening: Screening) -> Solution:
    """Solve each piece whose bound leaves it a chance. The least bound is the problem's."""
    options = solver.options
    best = screening.incumbent
    bounds = screening.lower_bounds.copy()
    history = []
    status = Status.OPTIMAL if best is None else best.status
    infeasible = NoSolution(Status.INFEASIBLE, "No point meets all the constraints.")

    def can_win(bound: float) -> bool:
        return best is None or bound < solver.clearly_under(best.value)

    order = _by_sums(solver, term, bounds, can_win) if term.are_nonnegative else screening.order
    for number, piece in enumerate(order):
        options.report("piece %d of %d", number + 1, bounds.size)
        if not can_win(bounds[piece]):
            continue
        if best is not None and options.expired:
            status = Status.USER_LIMIT
            break
        typical = 1.0 if best is None else term.value_of_m(best.point)
        cutoff = math.inf if best is None else best.value
        try:
            found = solver.minimize_with_bound(term.majorant(np.array([piece]), typical), cutoff)
        except NoSolution as failure:
            if failure.status == Status.INFEASIBLE:  # perhaps only as the piece cannot be positive
                bounds[piece] = math.inf
                infeasible = infeasible if failure.certificate is None else failure
            elif best is None or failure.is_unbounded:
                raise
            else:
                status = options.status(has_converged=False)
            continue
        status = status if found.status == Status.OPTIMAL else found.status
        bounds[piece] = max(bounds[piece], found.lower_bound)
        if best is None or found.value < best.value - solver.objective_tolerance:
            best = found
            history.append(found.value)
    if best is None:
        raise infeasible
    bound = float(bounds.min()) if status == Status.OPTIMAL else -math.inf
    best = replace(best, status=status, history=history or [best.value], lower_bound=bound)
    return solver.finish(best)


def _by_sums(
    solver: ConvexSolver, term: Maximum, bounds: Array, can_win: Callable[[float], bool]
) -> Iterator[np.intp]:
    """The pieces, the most promising first. It raises the `bounds` of those still to come."""
    rest = np.arange(bounds.size)
    while rest.size > _FEW_PIECES and can_win(bounds[rest].min()) and not solver.options.expired:
        try:
            found = solver.minimize_with_bound(term.majorant(rest, 1.0), math.inf)
        except NoSolution:
            break  # the single pieces tell why
        if found.status != Status.OPTIMAL:
            break
        bounds[rest] = np.maximum(bounds[rest], found.lower_bound)
        values = (term.rows @ found.point + term.offsets)[rest]
        n_positive = max(int(np.sum(values > _POSITIVE * values.max())), _FEW_PIECES)
        leading, rest = np.split(rest[np.argsort(-values)], [n_positive])
        yield from leading
    yield from rest
