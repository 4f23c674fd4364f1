"""The global minimum of f(x) + a / m(x) − b · m(x), where m is the largest of some affine pieces.

The added term falls as m rises, so it is the least of the terms with one piece in place of m. The
minimum is therefore the best of one convex problem for each piece. Li, Rangapuram and Slawski
note this for the inverse ℓ∞ norm, where m(x) = max(x).
"""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.majorant import Majorant, Reciprocal
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.convex.base import ConvexSolver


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

    def value_of_m(self, x: Array) -> float:
        return float((self.rows @ x + self.offsets).max())

    def majorant(self, piece: int, typical: float) -> Majorant:
        """The term with that piece for m. `typical` is about the piece's value at the minimum."""
        stored = slice(*self.rows.indptr[piece : piece + 2])
        row = np.bincount(self.rows.indices[stored], self.rows.data[stored], self.rows.shape[1])
        offset = self.offsets[piece]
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
    for piece in screening.order:
        if best is not None and bounds[piece] >= solver.clearly_under(best.value):
            continue
        if best is not None and options.expired:
            status = Status.USER_LIMIT
            break
        typical = 1.0 if best is None else term.value_of_m(best.point)
        cutoff = math.inf if best is None else best.value
        try:
            found = solver.minimize_with_bound(term.majorant(piece, typical), cutoff)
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
