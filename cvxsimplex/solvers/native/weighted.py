"""Many least-squares problems on the unit simplex, with caps, and with weights of their own.

    min  ½ Σᵢ wᵢ (X x − y)ᵢ² + ½ ridge ‖x‖² + linear · x    subject to  0 ≤ x ≤ caps,  Σx = 1

X, the ridge and the caps are shared. Each problem has one row of y, w and `linear`, and so its own
Gram matrix. A linear function is least at the point that fills the caps in the order of its
coefficients. That gives each start, and at the end each duality gap.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Multipliers, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.qp.batch_kernel import solve_each

MAX_DIM = 500  # past it, a Gram matrix for each problem costs more than a working set
_ENTRIES_PER_CHUNK = 2**21  # of the Gram matrices, and of the weighted designs that form them


@dataclass(frozen=True, eq=False)
class WeightedFits:
    """`row_weights` has one row for all the problems, or one for each. Σ caps is 1 or more."""

    design: Array
    targets: Array
    row_weights: Array
    caps: Array
    ridge: float = 0.0
    linears: Array | float = 0.0

    def points(self, options: Options) -> Array:
        """The minimisers, as rows. Those that time does not allow are only feasible."""
        X, targets = self._centred
        linears = self.linears - (self.row_weights * targets) @ X
        points = self._filled(linears + self.row_weights @ X**2 / 2)
        length = max(1, _ENTRIES_PER_CHUNK // (X.shape[1] * max(X.shape)))
        is_shared = len(self.row_weights) == 1
        grams = self._grams(self.row_weights[:1])
        for first in range(0, len(points), length):
            if options.expired:
                break
            chunk = slice(first, first + length)
            grams = grams if is_shared else self._grams(self.row_weights[chunk])
            solve_each(grams, linears[chunk], self.caps[None], points[chunk])
        return points

    def solve(self, options: Options) -> Solution:
        """The sum of the objectives as one problem, with its multipliers and its bound."""
        points = self.points(options)
        X, targets = self._centred
        residuals = points @ X.T - targets
        weighted = self.row_weights * residuals
        gradients = weighted @ X + self.ridge * points + self.linears
        separable = inner(points, self.ridge / 2 * points + self.linears)
        value = inner(weighted, residuals) / 2 + separable
        best = self._filled(gradients)
        levels = np.where(best > 0, gradients, -np.inf).max(axis=1)
        is_on_bound = (points == 0) | (points == self.caps)
        reduced = np.where(is_on_bound, gradients - levels[:, None], 0.0)
        return Solution(
            points,
            value,
            Status.USER_LIMIT if options.expired else Status.OPTIMAL,
            history=[value],
            lower_bound=value - inner(gradients, points - best),
            multipliers=Multipliers(-levels - weighted @ self._mean_column, reduced),
        )

    @cached_property
    def _mean_column(self) -> Array:
        return self.design.mean(axis=1)

    @cached_property
    def _centred(self) -> tuple[Array, Array]:
        """The residuals on the simplex stay the same, and a shared offset drowns no digits."""
        return self.design - self._mean_column[:, None], self.targets - self._mean_column

    def _grams(self, row_weights: Array) -> Array:
        X, _ = self._centred
        return (X.T * row_weights[:, None, :]) @ X + self.ridge * np.eye(X.shape[1])

    def _filled(self, costs: Array) -> Array:
        """For each row of costs, the feasible point that costs least."""
        order = np.argsort(costs, axis=1)
        caps = np.minimum(self.caps, 1.0)[order]
        left = 1 - (np.cumsum(caps, axis=1) - caps)
        points = np.empty(costs.shape)
        np.put_along_axis(points, order, np.clip(left, 0.0, caps), axis=1)
        return points
