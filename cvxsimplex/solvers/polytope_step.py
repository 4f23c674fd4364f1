"""Steps over a polytope, where the objective is often only concave."""

from functools import cached_property

import numpy as np
import scipy.linalg

from cvxsimplex.core.inputs import Array
from cvxsimplex.core.result import Outcome
from cvxsimplex.solvers.exact_step import ExactStep


class PolytopeStep(ExactStep):
    """For a loss that is constant: starts from an interior point, and from variants of it."""

    def interior(self) -> Array:
        limits, domain = self._solver.form.limits, self.model.domain
        fixed = limits.row_lower == limits.row_upper
        rows, rhs = limits.rows[fixed], limits.row_upper[fixed] / domain.total
        return domain.total * analytic_centre(rows, rhs)

    @cached_property
    def _interior(self) -> Array | None:
        loss = self.model.loss
        is_constant = loss.is_linear and not np.ptp(loss.linear) and self.model.penalties
        return self.interior() if is_constant else None

    def solve(self, at: Array | None) -> Outcome:
        return super().solve(self._interior if at is None else at)

    def shortcut(self) -> Array | None:
        return None if self.model.loss.is_linear else super().shortcut()

    def escape(self, stationary: Outcome, seed: int) -> Array | None:
        centre, self._interior = self._interior, None
        if centre is None or centre.min() <= 0 or not np.ptp(centre):
            return super().escape(stationary, seed)
        # Flatter views of the centre often lead to another vertex, at the cost of a few pivots.
        for view in (np.log(centre / centre.min()), np.sqrt(centre)):
            trial, before = self.solve(view * (centre.sum() / view.sum())), np.inf
            while trial.value < before - self.noise and not self.options.expired:
                trial, before = self.solve(trial.point), trial.value
            stationary = trial if trial.value < stationary.value - 10 * self.noise else stationary
        self.solve(stationary.point)
        return stationary.point


def analytic_centre(rows: Array, rhs: Array) -> Array:
    """Nearly argmax Σ log x over the unit simplex with rows @ x = rhs, by primal-dual Newton steps.

    Where the set has no interior, the result is a positive point close to it.
    """
    p = rows.shape[1]
    rows, rhs = np.vstack([rows, np.ones(p)]), np.append(rhs, 1.0)
    lengths = np.linalg.norm(rows, axis=1).clip(1e-300)
    rows, rhs = rows / lengths[:, None], rhs / lengths
    x, z = np.full(p, 1 / p), np.full(p, float(p))
    for _ in range(25):
        normal = (rows * (x / z)) @ rows.T
        normal += 1e-12 * normal.diagonal().max() * np.eye(rhs.size)
        dz = scipy.linalg.cho_solve(scipy.linalg.cho_factor(normal), rows @ (1 / z) - rhs) @ rows
        dx = 1 / z - x - x / z * dz
        steepest = max((-dx / x).max(), (-dz / z).max())
        length = 0.9 / max(steepest, 0.9)
        x, z = x + length * dx, z + length * dz
        if steepest < 1e-2 or x.min() < 1e-10 / p:
            break
    return x / x.sum()
