"""Which entries of an affine expression are zero, but for the rounding of the terms they sum."""

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, dense
from cvxsimplex.expressions.values import Evaluator, Value

ZERO = 1e-9  # of the change in an entry as the variables move by their own size
_N_PROBES = 2


def zero_levels(expr: cp.Expression, values: dict[int, Value]) -> Array:
    """The magnitude up to which each entry counts as zero, at these values of its variables."""
    sizes = {key: np.abs(dense(value)).max() for key, value in values.items()}
    at_zero = Evaluator({key: 0 * value for key, value in values.items()})(expr)
    rng = np.random.default_rng(0)
    changes = []
    for _ in range(_N_PROBES):
        moved = {
            key: sizes[key] * rng.uniform(1 / 2, 1, np.shape(value))
            for key, value in values.items()
        }
        changes.append(np.abs(Evaluator(moved)(expr) - at_zero))
    return ZERO * np.max(changes, axis=0)
