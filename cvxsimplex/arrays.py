"""The public functions on plain arrays that need a solver."""

from functools import cache
from types import ModuleType
from typing import Any

from cvxsimplex.core import mixed_norm
from cvxsimplex.core.inputs import Array, as_array, as_number, require_same_rows, rows_like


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


def mixed_norm_bounds(B: Any, gamma: float) -> tuple[float, float]:
    """Return proved bounds (lower, upper) on the mixed atomic norm of a real matrix.

    The lower is ‖B‖∗ + γ (Σ row norms + Σ column norms) + γ² ‖B‖₁, and the upper is the cost of a
    decomposition. They meet on rank-one matrices, on direct sums of those, and at γ = 0.
    """
    from cvxsimplex.solvers.factored.growth import decompose

    B, gamma = as_array("B", B, (2,)), as_number("gamma", gamma, zero_ok=True)
    upper = mixed_norm.cost(decompose(B, gamma), gamma)
    return min(mixed_norm.lower_bound(B, gamma), upper), upper
