"""States of low rank above a floor of white noise, fitted through their factors.

    ρ = (VVᴴ + s² I / m) / (‖V‖² + s²),   with V of shape (m, rank)

In V a likelihood stays well conditioned up to the pure states, where gradient steps on ρ crawl
(Burer and Monteiro, 2003). The minimum is a local one.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize, minimize_scalar

from cvxsimplex.core.arrays import Array, inner

_MOST_STEPS = 1000
_SETTLED = 1e-2  # of the statistic: a step that gains less ends the descent
_LOG_SHARES = (-16.0, -1e-3)  # the range in which the floor's share of the trace is sought
_JITTER = 1e-4
_PROMISING = 1.0  # of the statistic


@dataclass(frozen=True, eq=False)
class Floored:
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
    """Minimises `unit` · loss, for any smooth loss of a complex state."""

    def __init__(self, loss: Any, unit: float) -> None:
        self._loss, self._unit = loss, unit

    def fit(self, factor: Array, floor: float = 0.0) -> Floored:
        """Descend by L-BFGS. A floor of zero stays zero."""
        shape, stretch = factor.shape, np.sqrt(self._unit)

        def unpack(point: Array) -> tuple[Array, float, float]:
            size = point @ point
            return point[:-1].view(complex).reshape(shape), point[-1] ** 2 / size, size

        def evaluate(point: Array) -> tuple[float, Array]:
            own, share, size = unpack(point)
            state = _state(own, share)
            value, gradient = self._loss.value_and_gradient(state)
            if not np.isfinite(value):  # an outcome was seen that this state forbids
                return np.finfo(float).max ** 0.25, 0 * point
            level = inner(gradient, state)
            in_factor = (gradient @ own - level * own).view(float).ravel()
            in_floor = (gradient.trace().real / len(own) - level) * point[-1]
            return self._unit * value - origin, 2 * self._unit / size * np.append(
                in_factor, in_floor
            )

        factor = np.ascontiguousarray(
            factor * np.sqrt((1 - floor) / inner(factor, factor)), complex
        )
        start = stretch * np.append(factor.view(float), np.sqrt(floor))
        origin, values = 0.0, []
        origin = evaluate(start)[0]

        def stop_if_settled(intermediate_result: Any) -> None:
            values.append(intermediate_result.fun)
            if len(values) > 3 and values[-4] - values[-1] < 3 * _SETTLED:
                raise StopIteration

        settings = {"maxiter": _MOST_STEPS, "ftol": 0.0, "gtol": 1e-4}
        found = minimize(
            evaluate, start, jac=True, method="L-BFGS-B", callback=stop_if_settled, options=settings
        )
        own, share, _ = unpack(found.x)
        return Floored(own, float(share), float(found.fun + origin))

    def with_floor(self, fit: Floored) -> Floored | None:
        """The fit with a floor, or None if under the same factor a floor gains next to nothing."""
        state, dim = fit.state, len(fit.factor)
        move = np.eye(dim) / dim - state
        if inner(self._loss.gradient(state), move) >= 0:
            return None

        def statistic(log_share: float) -> float:
            return self._unit * self._loss.value(state + np.exp(log_share) * move)

        found = minimize_scalar(statistic, bounds=_LOG_SHARES, options={"xatol": 0.3})
        is_promising = fit.statistic - found.fun >= _PROMISING
        return self.fit(fit.factor, np.exp(found.x)) if is_promising else None


def leading_factor(domain: Any, state: Array, rank: int) -> Array:
    """V for the largest eigenvalues, moved a little so that it forbids no outcome exactly."""
    weights, frame = domain.factor(state)
    factor = frame[:, :rank] * np.sqrt(weights[:rank].clip(0))
    noise = np.random.default_rng(0).standard_normal((len(factor), 2 * factor.shape[1]))
    return factor + _JITTER * noise.view(complex) / np.sqrt(factor.size)


def _state(factor: Array, floor: float) -> Array:
    state = factor @ factor.conj().T * ((1 - floor) / inner(factor, factor))
    state.flat[:: len(state) + 1] += floor / len(state)
    return state
