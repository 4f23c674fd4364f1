"""Weighted least squares on intensities, by damped Gauss–Newton steps.

    minimise ‖r(β)‖²,    r(β) = w · (y − |Aβ|²)

With f = 2 w · Aβ, the Jacobian of the weighted fit is Jδ = Re(f̄ · Aδ), and the step is
(JᵀJ)⁻¹ Jᵀr. It is halved until ‖r‖² falls. With SciPy's `least_squares` here, a whole fit takes up
to twice as long.
"""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.sensing import FormedSensing, Sensing, intensities

_MAX_STEPS = 30
_MAX_STEP_SIZES = 8  # tried for one step
_RIDGE = 1e-12  # of the trace of JᵀJ, which may be singular
_TINY = 1e-300
_LEAST_GAIN = 1e-2  # of the mean squared residual; a step that takes less off ‖r‖² is the last
_CG_TOLERANCE = 1e-2  # relative; the next Gauss–Newton step corrects the rest
_MAX_CG_STEPS = 30
_LEAST_FREE_SHARE = 0.1  # a floor under 1 − s / n


class Jacobian(Protocol):
    def step(self, residual: Array) -> Array:
        """(JᵀJ)⁻¹ Jᵀr."""
        ...

    def variances(self) -> Array:
        """Of each |βⱼ|, for residuals of variance one."""
        ...


@dataclass(frozen=True, eq=False)
class IntensityFit:
    """β, with r there. `jacobian` is J at the point from which the last step was tried."""

    signal: Array
    residual: Array
    jacobian: Jacobian


def fit_intensities(
    A: Sensing, y: Array, weights: Array, start: Array, options: Options
) -> IntensityFit:
    """A local minimum near `start`."""

    def residual_at(signal: Array) -> Array:
        return weights * (y - intensities(A.image(signal)))

    signal = start
    residual = residual_at(signal)
    for _ in range(_MAX_STEPS):
        jacobian = _jacobian(A, 2 * weights * A.image(signal), signal)
        step = jacobian.step(residual)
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
        if relative_gain < _LEAST_GAIN / y.size or options.expired:
            break
    return IntensityFit(signal, residual, jacobian)


def information(X: Sensing, row_factors: Array, support_size: int) -> Array:
    """‖Jⱼ‖² for each column, less the share that a fit on the support is expected to absorb."""
    parts = 2 if X.is_complex else 1  # a complex entry divides it between its two parts
    free_share = max(1 - parts * support_size / X.shape[0], _LEAST_FREE_SHARE)
    return X.weighted_norms(intensities(row_factors)) * free_share / parts


def _jacobian(A: Sensing, row_factors: Array, signal: Array) -> Jacobian:
    if isinstance(A, FormedSensing):
        return _FormedJacobian(A.matrix, row_factors, signal)
    return _ImplicitJacobian(A, row_factors)


class _FormedJacobian:
    """For a complex β, the columns are for each entry's magnitude, and then for each arc."""

    def __init__(self, A: Array, row_factors: Array, signal: Array) -> None:
        self._size = signal.size
        self._matrix = row_factors.conj()[:, None] * A
        self._phases = None
        if np.iscomplexobj(A):
            self._phases = np.exp(1j * np.angle(signal))
            turned = self._matrix * self._phases
            self._matrix = np.hstack([turned.real, -turned.imag])
        self._gram = self._matrix.T @ self._matrix

    def step(self, residual: Array) -> Array:
        ridge = (_RIDGE * self._gram.trace() + _TINY) * np.eye(len(self._gram))
        step = np.linalg.solve(self._gram + ridge, residual @ self._matrix)
        if self._phases is None:
            return step
        radial, tangential = np.split(step, 2)
        return (radial + 1j * tangential) * self._phases

    def variances(self) -> Array:
        return np.linalg.pinv(self._gram, _RIDGE, hermitian=True).diagonal()[: self._size]


@dataclass(frozen=True, eq=False)
class _ImplicitJacobian:
    """Steps by conjugate gradients, and variances as if the columns were unrelated."""

    A: Sensing
    row_factors: Array

    def step(self, residual: Array) -> Array:
        dtype = self.row_factors.dtype

        def transposed(image: Array) -> Array:
            return self.A.correlation(self.row_factors * image).view(float)

        def normal(step: Array) -> Array:
            return transposed((self.row_factors.conj() * self.A.image(step.view(dtype))).real)

        right = transposed(residual)
        gram = LinearOperator((right.size, right.size), matvec=normal, dtype=float)
        step, _ = cg(gram, right, rtol=_CG_TOLERANCE, maxiter=_MAX_CG_STEPS)
        return step.view(dtype)

    def variances(self) -> Array:
        return 1 / np.maximum(information(self.A, self.row_factors, self.A.shape[1]), _TINY)
