"""Least squares on the simplex, for plain arrays."""

from typing import Any

import numpy as np

from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.inputs import Array, Matrix, require_finite
from cvxsimplex.core.model import Model
from cvxsimplex.core.operators import Design
from cvxsimplex.core.options import Options
from cvxsimplex.core.quadratic import mean_squares
from cvxsimplex.solvers import lstsq_kernel
from cvxsimplex.solvers.native import NativeSolver

_MAX_COMPILED = 2_000_000  # entries of X up to which one compiled call is fastest, and brief


def least_squares(X: Matrix, y: Array) -> Array:
    """argmin ‖Xβ − y‖ over the unit simplex, for a vector y. Checks that the data is finite."""
    if type(X) is np.ndarray and X.size <= _MAX_COMPILED:
        transposed = X.flags.f_contiguous
        weights = np.zeros(X.shape[1])
        data = _one_type(X.T if transposed else X)
        if lstsq_kernel.solve_one(data, transposed, _one_type(y), weights):
            return weights
    design = Design(X)
    require_finite("y", y)
    if not np.isfinite(design.squared_norms).all():
        require_finite("X", X)
    model = Model(mean_squares(design, y), SimplexDomain(X.shape[1]))
    return NativeSolver(Options()).solve(model, finish=False).point


def _one_type(array: Array) -> Any:
    """A contiguous read-only view, so that every input shares one compilation."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view
