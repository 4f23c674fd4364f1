"""The scalar Parameter that a path varies."""

import cvxpy as cp
import numpy as np


def set_value(parameter: cp.Parameter, value: float) -> None:
    """Set it without CVXPY's check of its sign."""
    parameter.save_value(np.full(parameter.shape, value)[()])
