"""States of low rank above a floor of white noise, fitted through their factors.

    ρ = (VVᴴ + s² I / m) / N,   with V of shape (m, rank) and N = ‖V‖² + s²

In V a likelihood stays well conditioned up to the pure states, where gradient steps on ρ crawl.
L-BFGS finds a local minimum of a loss f in V and s. With G = ∇f(ρ), the gradients are

    in V:  2 (G − ⟨G, ρ⟩ I) V / N,        in s:  2 (tr G / m − ⟨G, ρ⟩) s / N.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import OptimizeResult, minimize, minimize_scalar

from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.losses import Loss

_MAX_STEPS = 1000
_GRADIENT_TOLERANCE = 1e-4
_SETTLED_GAIN = 1e-2  # of the statistic, for each step: a smaller mean gain ends the descent
_SETTLED_STEPS = 3  # over which that mean is taken
_FORBIDDEN = np.finfo(float).max ** 0.25  # stands in for ∞, and leaves the line search room

_LOG_FLOOR_RANGE = (-16.0, -1e-3)  # in which the floor's share of the trace is sought
_LOG_FLOOR_TOLERANCE = 0.3
_PROMISING_GAIN = 1.0  # of the statistic, from a floor under the same factor
_JITTER = 1e-4  # about the length of the noise that is added to a starting factor


@dataclass(frozen=True, eq=False)
class FlooredFit:
    """`statistic` is the loss in units of χ²: twice the negative log-likelihood."""

    factor: Array
    floor: float  # the share of the trace that is white
    statistic: float

    @property
    def rank(self) -> int:
        return self.factor.shape[1]

    @property
    def state(self) -> Array:
        return _state(self.factor, self.floor)


class FlooredFitter:
    """Minimises the statistic `scale` · loss, for any smooth loss of a complex state."""

    def __init__(self, loss: Loss, scale: float) -> None:
        self._loss = loss
        self._scale = scale

    def statistic(self, state: Array) -> float:
        return self._scale * self._loss.value(state)

    def fit(self, factor: Array, floor: float = 0.0) -> FlooredFit:
        """Descend by L-BFGS. A floor of zero stays zero."""
        rank = factor.shape[1]
        # With N = scale, the statistic's curvature does not grow with the amount of data.
        start = np.sqrt(self._scale) * _pack(factor, floor)
        baseline, _ = self._value_and_gradient(start, rank, 0.0)
        values: list[float] = []

        def stop_if_settled(intermediate_result: OptimizeResult) -> None:
            values.append(intermediate_result.fun)
            if len(values) > _SETTLED_STEPS:
                gain = values[-1 - _SETTLED_STEPS] - values[-1]
                if gain < _SETTLED_STEPS * _SETTLED_GAIN:
                    raise StopIteration

        result = minimize(
            self._value_and_gradient,
            start,
            args=(rank, baseline),
            jac=True,
            method="L-BFGS-B",
            callback=stop_if_settled,
            options={"maxiter": _MAX_STEPS, "ftol": 0.0, "gtol": _GRADIENT_TOLERANCE},
        )
        factor, floor = _unpack(result.x, rank)
        return FlooredFit(factor, float(floor), float(result.fun + baseline))

    def _value_and_gradient(self, point: Array, rank: int, baseline: float) -> tuple[float, Array]:
        """Of the statistic less `baseline`, in the packed V and s."""
        factor, floor = _unpack(point, rank)
        state = _state(factor, floor)
        value, gradient = self._loss.value_and_gradient(state)
        if not np.isfinite(value):  # an outcome was seen that this state forbids
            return _FORBIDDEN, 0 * point
        along_state = inner(gradient, state)
        in_factor = (gradient @ factor - along_state * factor).view(float).ravel()
        in_floor = (gradient.trace().real / len(factor) - along_state) * point[-1]
        packed_gradient = 2 * self._scale / (point @ point) * np.append(in_factor, in_floor)
        return self._scale * value - baseline, packed_gradient

    def with_floor(self, fit: FlooredFit) -> FlooredFit | None:
        """The fit with a floor, or None if under the same factor a floor gains next to nothing."""
        state = fit.state
        toward_white = np.eye(len(state)) / len(state) - state
        if inner(self._loss.gradient(state), toward_white) >= 0:
            return None

        def statistic_at(log_floor: float) -> float:
            return self.statistic(state + np.exp(log_floor) * toward_white)

        result = minimize_scalar(
            statistic_at, bounds=_LOG_FLOOR_RANGE, options={"xatol": _LOG_FLOOR_TOLERANCE}
        )
        is_promising = fit.statistic - result.fun >= _PROMISING_GAIN
        return self.fit(fit.factor, np.exp(result.x)) if is_promising else None


def leading_factor(domain: SpectraplexDomain, state: Array, rank: int) -> Array:
    """V for the largest eigenvalues, moved a little so that it forbids no outcome exactly."""
    eigenvalues, eigenvectors = domain.factor(state)
    factor = eigenvectors[:, :rank] * np.sqrt(eigenvalues[:rank].clip(0))
    noise = np.random.default_rng(0).standard_normal((len(factor), 2 * factor.shape[1]))
    return factor + _JITTER * noise.view(complex) / np.sqrt(factor.size)


def _pack(factor: Array, floor: float) -> Array:
    """The real and imaginary parts of V, and then s, scaled so that N = 1."""
    scaled = factor * np.sqrt((1 - floor) / inner(factor, factor))
    return np.append(np.ascontiguousarray(scaled, complex).view(float), np.sqrt(floor))


def _unpack(point: Array, rank: int) -> tuple[Array, float]:
    """V, and the floor s² / N."""
    factor = point[:-1].view(complex).reshape(-1, rank)
    return factor, point[-1] ** 2 / (point @ point)


def _state(factor: Array, floor: float) -> Array:
    state = factor @ factor.conj().T * ((1 - floor) / inner(factor, factor))
    state.flat[:: len(state) + 1] += floor / len(state)  # the diagonal
    return state
