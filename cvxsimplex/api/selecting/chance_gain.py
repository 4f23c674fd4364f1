"""What one useless column is expected to take off a loss L of the n predictions:

    ‖∇L‖² / (2 tr ∇²L)

For a mean of squares this is σ² / n. Both derivatives come from differences. For a shift s with
random signs and entries of size h, and a short step εh along the unit vector of row i,

    L(s) + L(−s) − 2 L(0) ≈ h² tr ∇²L  on average,      (L(εh eᵢ) − L(−εh eᵢ)) / 2ε ≈ h ∂ᵢL.

The factors h² cancel. With h as large as the residuals' spread, the curvature is smoothed, as for
a loss with kinks it must be.
"""

from collections.abc import Callable

import numpy as np

from cvxsimplex.core.arrays import Array, unit_vector

_N_SHIFTS = 32  # random directions, for the trace of the Hessian
_MAX_ROWS = 256  # whose derivatives are measured, for the length of the gradient
_SHORT_STEP = 1e-3  # ε
_SHIFT_NEAR_POLE = 0.1  # h, as a share of the smallest residual, where L is not finite further out


def chance_gain(shifted_loss: Callable[[Array], float], loss: float, residuals: Array) -> float:
    """`shifted_loss` is L, and `loss` is L(0). The gain is zero if L shows no curvature."""
    n = residuals.size
    rng = np.random.default_rng(0)
    shifts = _random_shifts(shifted_loss, residuals, rng)
    curvature = np.mean([shifted_loss(s) + shifted_loss(-s) - 2 * loss for s in shifts])
    if not curvature > 0:
        return 0.0
    shift_size = abs(shifts[0, 0])
    derivatives = []
    for row in rng.permutation(n)[:_MAX_ROWS]:
        step = _SHORT_STEP * shift_size * unit_vector(n, row)
        derivatives.append((shifted_loss(step) - shifted_loss(-step)) / (2 * _SHORT_STEP))
    squared_gradient = n * np.mean(np.square(derivatives))
    return float(squared_gradient / (2 * curvature))


def _random_shifts(
    shifted_loss: Callable[[Array], float], residuals: Array, rng: np.random.Generator
) -> Array:
    median_deviation = np.median(np.abs(residuals - np.median(residuals)))
    spread = median_deviation or np.abs(residuals).mean()
    shifts = spread * rng.choice([-1.0, 1.0], (_N_SHIFTS, residuals.size))
    is_near_pole = not np.isfinite(shifted_loss(shifts[0]) + shifted_loss(-shifts[0]))
    if is_near_pole:  # of a logarithm
        shifts *= _SHIFT_NEAR_POLE * np.abs(residuals).min() / spread
    return shifts
