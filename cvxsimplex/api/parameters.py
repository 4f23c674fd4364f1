"""The scalar Parameter that a path varies."""

import cvxpy as cp
import numpy as np


def set_value(parameter: cp.Parameter, value: float) -> None:
    """Set it without CVXPY's check of its sign."""
    parameter.save_value(np.full(parameter.shape, value)[()])


def depends_on(root: cp.Problem | cp.Constraint | cp.Expression, parameter: cp.Parameter) -> bool:
    # `in` would compare with ==, which builds a constraint.
    return any(other is parameter for other in root.parameters())
