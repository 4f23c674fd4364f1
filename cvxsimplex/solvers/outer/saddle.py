"""A test for whether a fixed point of CCCP is a saddle, which needs nothing but the step T itself.

At a saddle the Jacobian of T has an eigenvalue above one. So this is the power method on
d ↦ T(x + d) − x: if some small perturbation d grows, the steps along it soon lower the objective.
"""

import numpy as np

from cvxsimplex.core.arrays import Array, hermitian_part, norm
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.convex.base import ConvexSolver

_RADIUS = 0.01  # of the perturbation, relative to the point
_SHARE_OF_ZEROS = 0.1  # of the largest entry: the scale at which zeros are perturbed
_MAX_STEPS = 8
_VANISHED = 1e-3  # a growth factor that shows an isolated minimum at once
_CONTRACTING = 0.5  # one that shows a minimum from the second step on
_STILL_RISING = 1.05  # the ratio of successive factors above which the method has not settled


def way_out_of_saddle(solver: ConvexSolver, stationary: Solution, seed: int) -> Array | None:
    """A clearly better point, or None if the stationary one seems to be a local minimum."""
    x = stationary.point
    direction = _random_direction(x, np.random.default_rng(seed))
    radius = _RADIUS * (norm(x) or 1.0)
    previous_growth = 0.0
    for _ in range(_MAX_STEPS):
        trial = solver.step(x + direction * (radius / norm(direction)))
        if trial.value < solver.clearly_under(stationary.value):
            return trial.point
        direction = trial.point - x
        growth = norm(direction) / radius
        has_settled = growth < max(_CONTRACTING, _STILL_RISING * previous_growth)
        if growth < _VANISHED or (previous_growth > 0 and has_settled and growth < 1):
            break
        previous_growth = growth
    return None


def _random_direction(x: Array, rng: np.random.Generator) -> Array:
    scales = np.abs(x) + _SHARE_OF_ZEROS * (np.abs(x).max() or 1.0)
    direction = rng.standard_normal(x.shape) * scales
    if np.iscomplexobj(x):
        direction = direction * np.exp(2j * np.pi * rng.random(x.shape))
    return hermitian_part(direction)
