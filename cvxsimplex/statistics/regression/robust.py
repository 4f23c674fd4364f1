"""Regression under the absolute loss or Huber's, for targets with outliers.

1. The least absolute deviations give the noise level σ, as 1.4826 times the median residual.
2. A method chooses its support as under squares, on a *cleaned* target. That is y, with each
   residual of the robust fit clipped at 2.5 σ.
3. The robust loss is minimised on that support, with y as it was given.
"""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Matrix, dense
from cvxsimplex.core.constraints import LinearConstraints
from cvxsimplex.core.domains import WholeSpace
from cvxsimplex.core.errors import Declined, InputError
from cvxsimplex.core.majorant import CONVEX_PART_ONLY
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.operators import Design
from cvxsimplex.core.options import Options
from cvxsimplex.core.piecewise import Hinges, Piecewise
from cvxsimplex.core.problem import Problem
from cvxsimplex.solvers.convex.piecewise import PiecewiseSolver

LOSSES = ("squared_error", "absolute_error", "huber")

_SIGMAS_PER_MEDIAN = 1.4826  # of |residual|, for Gaussian noise
_HUBER_SIGMAS = 1.345  # the threshold at which Gaussian noise costs 5% of efficiency
_CLIPPED_SIGMAS = 2.5
_BEYOND_ANY_FIT = 3  # the mixture and the intercept each reach about one; the rest is margin
_FITTED_EXACTLY = 1e-9  # of the spread of the columns


@dataclass(frozen=True, eq=False)
class RobustFit:
    weights: Array
    intercept: float


class RobustRegression:
    """Rows count by their `shares`, which sum to one.

    Attributes:
        sigma: As given, or estimated. It is zero if most rows are fitted exactly.
        minimiser: Of the loss, over all the columns.
    """

    def __init__(
        self,
        X: Matrix,
        y: Array,
        shares: Array,
        has_intercept: bool,
        loss: str,
        sigma: float | None,
    ) -> None:
        require_memory("A robust loss on the dense design", 8 * X.shape[0] * X.shape[1])
        self._y = y
        self._shares = shares
        self._has_intercept = has_intercept
        # On the simplex, what a row's entries share cancels. Taking it out spares the solver.
        design = dense(X)
        self._levels = np.median(design, axis=1)
        self._X = design - self._levels[:, None]
        self._threshold = 0.0
        every_column = np.arange(X.shape[1])
        self.minimiser = self.fit_on(every_column)
        self.sigma = self._estimate_sigma() if sigma is None else sigma
        if loss == "huber" and self.sigma:
            self._threshold = _HUBER_SIGMAS * self.sigma
            self.minimiser = self.fit_on(every_column)

    def cleaned_target(self) -> Array:
        residuals = self._residuals(self.minimiser)
        most = _CLIPPED_SIGMAS * self.sigma
        return self._y - residuals + np.clip(residuals, -most, most)

    def fit_on(self, support: Indices) -> RobustFit:
        """The minimiser of the loss over these columns."""
        is_used = self._shares > 0
        shares = self._shares[is_used]
        columns = self._X[is_used][:, support]
        target = (self._y - self._levels)[is_used]
        centre = _median(target, shares) if self._has_intercept else 0.0
        # No fit gets this far, so past it only a row's sign counts. Its size would set the scale.
        reach = _BEYOND_ANY_FIT * (np.abs(columns).max() + self._threshold) or np.inf
        offset = np.clip(centre - target, -reach, reach)
        if self._has_intercept:
            columns = np.column_stack([columns, np.ones(shares.size)])
        hinges = Hinges(Design(columns), offset, -shares, shares, self._threshold / shares)
        x = _minimize(Piecewise((hinges,)), support.size, self._has_intercept)
        weights = np.bincount(support, x[: support.size], self._X.shape[1])
        return RobustFit(weights / weights.sum(), centre + x[support.size :].sum())

    def _residuals(self, fit: RobustFit) -> Array:
        return self._y - self._levels - self._X @ fit.weights - fit.intercept

    def _estimate_sigma(self) -> float:
        """Each free parameter lets the fit pass through one row, so those rows are left out."""
        sizes = np.abs(self._residuals(self.minimiser))
        sizes[sizes <= _FITTED_EXACTLY * np.median(np.abs(self._X).mean(axis=0))] = 0.0
        n_parameters = np.count_nonzero(self.minimiser.weights) - 1 + self._has_intercept
        (used,) = np.nonzero(self._shares)
        rows = used[np.argsort(sizes[used])[n_parameters:]]
        return _SIGMAS_PER_MEDIAN * _median(sizes[rows], self._shares[rows]) if rows.size else 0.0


def _median(values: Array, shares: Array) -> float:
    order = np.argsort(values)
    cumulative = np.cumsum(shares[order])
    return float(values[order[np.searchsorted(cumulative, cumulative[-1] / 2)]])


def _minimize(loss: Piecewise, n_weights: int, has_intercept: bool) -> Array:
    """Over weights on the simplex, and then any intercept."""
    is_weight = np.arange(n_weights + has_intercept) < n_weights
    constraints = LinearConstraints(
        lower=np.where(is_weight, 0.0, -np.inf),
        upper=np.full(is_weight.size, np.inf),
        rows=1.0 * is_weight[None],
        row_lower=np.ones(1),
        row_upper=np.ones(1),
    )
    problem = Problem(loss, WholeSpace(is_weight.size), constraints=(constraints,))
    solver = None
    try:
        solver = PiecewiseSolver(problem, Options())
        return solver.minimize(CONVEX_PART_ONLY).point
    except Declined as reason:
        # Where many residuals are tiny but not zero, no one face stands out.
        if solver is None or (x := solver.nearly_exact_point()) is None:
            message = f"The robust fit failed, as {reason}. Declare the model, for a conic solver."
            raise InputError(message) from None
        return x
