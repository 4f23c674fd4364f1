"""Weighted least squares on intensities, by damped Gauss–Newton steps.

    minimise ‖r(β)‖²,    r(β) = w · (y − (Aβ)²)

With J = 2 diag(w · Aβ) A, the Jacobian of the weighted fit, the step is (JᵀJ)⁻¹ Jᵀr. It is halved
until ‖r‖² falls. With SciPy's `least_squares` here, a whole fit takes up to twice as long.
"""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.arrays import Array

_MAX_STEPS = 30
_MAX_STEP_SIZES = 8  # tried for one step
_RIDGE = 1e-12  # of the trace of JᵀJ, which may be singular
_TINY = 1e-300
_LEAST_GAIN = 1e-2  # of the mean squared residual; a step that takes less off ‖r‖² is the last


@dataclass(frozen=True, eq=False)
class IntensityFit:
    """β, with r there. `jacobian` is J at the point from which the last step was tried."""

    signal: Array
    residual: Array
    jacobian: Array


def fit_intensities(A: Array, y: Array, weights: Array, start: Array) -> IntensityFit:
    """A local minimum near `start`."""

    def residual_at(signal: Array) -> Array:
        return weights * (y - (A @ signal) ** 2)

    signal = start
    residual = residual_at(signal)
    for _ in range(_MAX_STEPS):
        jacobian = (2 * weights * (A @ signal))[:, None] * A
        step = _gauss_newton_step(jacobian, residual)
        squared_error = residual @ residual
        for _ in range(_MAX_STEP_SIZES):
            trial = residual_at(signal + step)
            if trial @ trial < squared_error:
                break
            step /= 2
        else:
            break
        signal = signal + step
        residual = trial
        relative_gain = 1 - residual @ residual / squared_error
        if relative_gain < _LEAST_GAIN / y.size:
            break
    return IntensityFit(signal, residual, jacobian)


def _gauss_newton_step(jacobian: Array, residual: Array) -> Array:
    gram = jacobian.T @ jacobian
    ridge = _RIDGE * gram.trace() + _TINY
    return np.linalg.solve(gram + ridge * np.eye(len(gram)), residual @ jacobian)
