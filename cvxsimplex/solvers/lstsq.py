"""Least squares on the simplex, for plain arrays."""

import numpy as np

from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.inputs import Array, Matrix, require_finite
from cvxsimplex.core.model import Model
from cvxsimplex.core.operators import Design
from cvxsimplex.core.options import Options
from cvxsimplex.core.quadratic import mean_squares
from cvxsimplex.solvers import lstsq_kernel
from cvxsimplex.solvers.native import NativeSolver


def least_squares(X: Matrix, y: Array) -> Array:
    """argmin ‖Xβ − y‖ over the unit simplex, for a vector y. Checks that the data is finite."""
    if (weights := lstsq_kernel.try_small(X, y)) is not None:
        return weights
    design = Design(X)
    require_finite("y", y)
    if not np.isfinite(design.squared_norms).all():
        require_finite("X", X)
    model = Model(mean_squares(design, y), SimplexDomain(X.shape[1]))
    return NativeSolver(Options()).solve(model, finish=False).point
