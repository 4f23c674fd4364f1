"""The active-set solver for a linear loss, under which the objective is often only concave.

With a constant loss, every feasible point minimises the convex part, and the vertex that the first
solve happens on would decide where CCCP ends. So the first step is taken from the analytic centre

    argmax Σ log x   over the simplex, subject to the equalities,

whose large entries are those that most of the polytope needs.
"""

import math
from functools import cached_property

import numpy as np
import scipy.linalg

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.penalties import ConcavePenalty
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.convex.quadratic import QuadraticSolver

_MAX_NEWTON_STEPS = 25
_REGULARISATION = 1e-12  # of the normal matrix, for dependent rows
_TO_BOUNDARY = 0.9  # the share of the way there that a step may go
_CENTRED = 1e-2  # the largest relative change of an entry in the last step
_NO_INTERIOR = 1e-10  # of an equal weight


class PolytopeSolver(QuadraticSolver):
    def limit_of_steps(self) -> Array | None:
        return None if self.loss.is_linear else super().limit_of_steps()

    def step(self, at: Array | None) -> Solution:
        return super().step(self._first_point if at is None else at)

    def better_point(self, stationary: Solution, seed: int) -> Array | None:
        """Once, descend from flatter views of the centre. That costs only a few pivots."""
        centre = self._first_point
        self._first_point = None
        if centre is None or centre.min() <= 0 or not np.ptp(centre):
            return super().better_point(stationary, seed)
        best = stationary
        for view in (np.log(centre / centre.min()), np.sqrt(centre)):
            vertex = self._descend_from(view * (centre.sum() / view.sum()))
            if vertex.value < self.clearly_under(best.value):
                best = vertex
        self.step(best.point)  # so that the active set goes on from there
        return best.point

    def interior_point(self) -> Array:
        constraints = self._active_set.form.constraints
        total = self.problem.domain.total
        rows = constraints.rows[constraints.is_equality]
        return total * analytic_centre(rows, constraints.row_upper[constraints.is_equality] / total)

    @cached_property
    def _first_point(self) -> Array | None:
        is_constant = self.loss.is_linear and not np.ptp(self.loss.linear)
        is_concave = any(isinstance(part, ConcavePenalty) for part in self.problem.penalties)
        return self.interior_point() if is_constant and is_concave else None

    def _descend_from(self, start: Array) -> Solution:
        solution = self.step(start)
        previous = math.inf
        while solution.value < previous - self.objective_tolerance and not self.options.expired:
            previous = solution.value
            solution = self.step(solution.point)
        return solution


def analytic_centre(rows: Array, rhs: Array) -> Array:
    """Nearly argmax Σ log x over the unit simplex with rows @ x = rhs.

    These are damped Newton steps on the conditions A x = b, z = Aᵀy and x z = 1, from the equal
    weights. Where the set has no interior, the result is a positive point close to it.
    """
    dim = rows.shape[1]
    A = np.vstack([rows, np.ones(dim)])
    lengths = np.linalg.norm(A, axis=1).clip(np.finfo(float).tiny)
    A /= lengths[:, None]
    b = np.append(rhs, 1.0) / lengths
    x = np.full(dim, 1 / dim)
    z = 1 / x
    for _ in range(_MAX_NEWTON_STEPS):
        normal = (A * (x / z)) @ A.T
        normal += _REGULARISATION * normal.diagonal().max() * np.eye(b.size)
        dz = scipy.linalg.cho_solve(scipy.linalg.cho_factor(normal), A @ (1 / z) - b) @ A
        dx = 1 / z - x - x / z * dz
        largest_fall = max((-dx / x).max(), (-dz / z).max())
        step_size = _TO_BOUNDARY / max(largest_fall, _TO_BOUNDARY)
        x += step_size * dx
        z += step_size * dz
        if largest_fall < _CENTRED or x.min() < _NO_INTERIOR / dim:
            break
    return x / x.sum()
