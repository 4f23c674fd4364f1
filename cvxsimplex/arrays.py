"""The public functions on plain arrays that need a solver."""

from functools import cache
from types import ModuleType
from typing import Any

from cvxsimplex.core.inputs import Array, as_array, require_same_rows, rows_like


@cache
def _lstsq() -> ModuleType:
    from cvxsimplex.solvers import lstsq  # importing Numba takes a while

    return lstsq


def simplex_lstsq(X: Any, y: Any) -> Array:
    """Return argmin ‖Xβ − y‖₂ over β ≥ 0 with Σβ = 1, with exact zeros off its support."""
    y = as_array("y", rows_like(X, "y", y), (1, 2), finite=False)
    X = as_array("X", X, (2,), sparse=True, finite=False)
    require_same_rows(X, "y", y)
    return _lstsq().least_squares(X, y)
