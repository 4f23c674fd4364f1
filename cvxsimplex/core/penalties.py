"""Concave penalties. CCCP needs only the value and the slope of each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.special import entr

from cvxsimplex.core.domains import inner
from cvxsimplex.core.inputs import Array


class Penalty(Protocol):
    """A concave function, which lies under its tangent value(x) + ⟨slope(x), · − x⟩."""

    def value(self, x: Array) -> float: ...

    def slope(self, x: Array) -> Array: ...


@dataclass(frozen=True, eq=False)
class NegativeSquares:
    """−Σ weight · |x|², with a nonnegative weight that is one number or one for each entry."""

    weight: Any

    def value(self, x: Array) -> float:
        return -inner(x, self.weight * x)

    def slope(self, x: Array) -> Array:
        return (-2 * self.weight) * x


Curve = tuple[Callable[..., Array], Callable[..., Array]]

# Concave functions of a nonnegative u and a setting, each with its derivative.
CURVES: dict[str, Curve] = {
    "entr": (lambda u, _: entr(u), lambda u, _: -np.log(u) - 1),
    "log": (lambda u, _: np.log(u), lambda u, _: 1 / u),
    "power": (lambda u, q: u**q, lambda u, q: q * u ** (q - 1)),
    "negative_power": (lambda u, q: -(u**q), lambda u, q: -q * u ** (q - 1)),
    "minimum": (np.minimum, lambda u, cap: (u < cap) * 1.0),
}


@dataclass(frozen=True, eq=False)
class Separable:
    """Σ weight · curve(scale · x[places] + offset), for one of `CURVES`; all are nonnegative."""

    curve: str
    places: Array
    scale: Array
    offset: Array
    weight: Array
    setting: Any = None

    def value(self, x: Array) -> float:
        return float(self.weight @ CURVES[self.curve][0](self._argument(x), self.setting))

    def slope(self, x: Array) -> Array:
        # Where the slope is infinite, the tangent a hair inside the domain stands in.
        argument = self._argument(x)
        inside = np.maximum(argument, 1e-32 * (argument.max() or 1.0))
        slopes = self.weight * self.scale * CURVES[self.curve][1](inside, self.setting)
        return np.bincount(self.places, slopes, x.size)

    def _argument(self, x: Array) -> Array:
        return self.scale * np.maximum(x[self.places], 0.0) + self.offset
