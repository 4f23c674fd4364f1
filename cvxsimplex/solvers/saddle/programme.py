"""A convex piecewise linear-quadratic problem, as a saddle point over two boxes.

    min over z, max over y, of   c · z + ½ zᵀ(H + diag d) z + y · (A z + b) − ½ Σ q y²

Each row of A is a function of u = a · z + b, set by the range of its y and by its softness q:

    range of y    q       the row is
    [−w, w]       0       w |u|
    [0, w]        0       w max(u, 0)
    [−w, w]       > 0     Huber's loss
    [0, ∞)        > 0     max(u, 0)² / 2q
    (−∞, ∞)       > 0     u² / 2q
    [0, ∞)        0       the constraint u ≤ 0
    (−∞, ∞)       0       the constraint u = 0

So losses and constraints need no slack variables, and z and y are alike. With v = (z, y), let

    F(v) = (c + (H + diag d) z + Aᵀy,  q y − A z − b).

A point of the box is a solution if F is zero inside it, at least zero at a lower bound, and at most
zero at an upper one.
"""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.arrays import Array, Mask
from cvxsimplex.core.operators import Design

DIVERGED = 1e7  # a programme is scaled, so an entry this large means that it has no solution
_RADIUS = 3  # times the largest entry of z, or of y: how far the true solution is allowed for
_STATIONARY = 1e-9  # of the terms that a column's F sums
_LEAST_SHARE = 1e-4  # of a typical y or z, that each is taken to have; y is zero in an exact fit


@dataclass(frozen=True, eq=False)
class SaddleProgramme:
    """The vectors have the entries of z, and then those of y.

    Attributes:
        constant: F(0), which is (c, −b).
        diagonal: (d, q).
    """

    A: Array
    H: Array | None
    constant: Array
    diagonal: Array
    lower: Array
    upper: Array

    @property
    def n_columns(self) -> int:
        return self.A.shape[1]

    def residual(self, v: Array) -> Array:
        """F(v)."""
        n = self.n_columns
        z = v[:n]
        F = self.diagonal * v
        F += self.constant
        F[:n] += v[n:] @ self.A
        F[n:] -= Design(self.A).forward(z)
        if self.H is not None:
            F[:n] += Design(self.H.T).forward(z)
        return F

    def restrict(self, is_kept: Mask, v: Array) -> "SaddleProgramme":
        """The programme in some of the variables, with the others held at their values in v."""
        columns = np.flatnonzero(is_kept[: self.n_columns])
        is_kept_row = is_kept[self.n_columns :]
        A = self.A[:, columns]
        return SaddleProgramme(
            A if is_kept_row.all() else A[is_kept_row],
            None if self.H is None else self.H[columns][:, columns],
            self.residual(np.where(is_kept, 0.0, v))[is_kept],
            self.diagonal[is_kept],
            self.lower[is_kept],
            self.upper[is_kept],
        )

    def magnitude(self, v: Array, F: Array) -> float:
        """About the size of the objective's terms at v."""
        n = self.n_columns
        quadratic = abs(v @ (F - self.constant))  # the terms in A cancel
        of_rows = np.abs(v[n:]) @ np.abs(F[n:] - self.diagonal[n:] * v[n:])
        return float(quadratic + of_rows + np.abs(self.constant[:n]) @ np.abs(v[:n]))

    def gap(self, v: Array, F: Array) -> float:
        """max F(v) · (v − v′) over the box, which by convexity bounds the duality gap."""
        n = self.n_columns
        sizes = [np.abs(side).max(initial=0.0) for side in (v[:n], v[n:])]
        radii = _RADIUS * np.repeat(np.maximum(sizes, 1.0), [n, v.size - n])
        room = np.where(F > 0, v - self.lower, self.upper - v)
        return float(np.abs(F) @ np.minimum(room, radii))

    def is_stationary(self, v: Array, F: Array) -> bool:
        """Whether no column would move, by a test that holds in any units of z.

        `gap` allows for a solution within a radius, so a wrong unit could make it small.
        """
        n = self.n_columns
        z = v[:n]
        F = F[:n]
        (movable,) = np.nonzero(np.where(F > 0, z > self.lower[:n], z < self.upper[:n]))
        y_sizes = np.abs(v[n:]) + _LEAST_SHARE / max(len(self.A), 1)
        z_sizes = np.abs(z) + _LEAST_SHARE * np.abs(z).mean()
        terms = np.abs(self.constant[movable]) + self.diagonal[movable] * z_sizes[movable]
        terms += y_sizes @ np.abs(self.A[:, movable])
        if self.H is not None:
            terms += np.abs(self.H[movable]) @ z_sizes
        return bool((np.abs(F[movable]) <= _STATIONARY * terms).all())
