"""Functions of one number, with their derivatives. Penalties and losses are sums of these."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit

from cvxsimplex.core.arrays import Array, Coefficients

_EXPONENTS_OF_ANY_NUMBER = (0, 1, 2, 4, 8, 16)


class Curve(ABC):
    """A convex or concave function φ on [`least_argument`, ∞), applied to each entry."""

    @property
    def least_argument(self) -> float:
        return -math.inf

    @abstractmethod
    def value(self, u: Array) -> Array: ...

    @abstractmethod
    def derivative(self, u: Array) -> Array: ...

    def finite_derivative(self, u: Array, margin: float) -> Array:
        """φ′, taken a relative `margin` inside the domain at its end, where it may be infinite."""
        end = self.least_argument
        if end == -math.inf:
            return self.derivative(u)
        scale = max(u.max() - end, 0.0) or 1.0
        inside = max(end + margin * scale, np.nextafter(end, math.inf))
        return self.derivative(np.where(u > end, u, inside))


class Link(Curve):
    """A curve that is twice differentiable, so that a native solver can take it as a loss."""

    @abstractmethod
    def second_derivative(self, u: Array) -> Array: ...


@dataclass(frozen=True)
class Log(Link):
    """log(u + shift), and −∞ where that is not defined."""

    shift: float = 0.0

    @property
    def least_argument(self) -> float:
        return -self.shift

    def value(self, u: Array) -> Array:
        shifted = u + self.shift
        if shifted.min() > 0:
            return np.log(shifted)
        return np.log(shifted, out=np.full(u.shape, -np.inf), where=shifted > 0)

    def derivative(self, u: Array) -> Array:
        shifted = u + self.shift
        return np.divide(1.0, shifted, out=np.zeros(u.shape), where=shifted > 0)

    def second_derivative(self, u: Array) -> Array:
        return -(self.derivative(u) ** 2)


class Logistic(Link):
    """log(1 + eᵘ)."""

    def value(self, u: Array) -> Array:
        return np.logaddexp(0.0, u)

    def derivative(self, u: Array) -> Array:
        return expit(u)

    def second_derivative(self, u: Array) -> Array:
        return expit(u) * expit(-u)


class Exponential(Link):
    """eᵘ, which is infinite where it overflows."""

    def value(self, u: Array) -> Array:
        with np.errstate(over="ignore"):
            return np.exp(u)

    def derivative(self, u: Array) -> Array:
        return self.value(u)

    def second_derivative(self, u: Array) -> Array:
        return self.value(u)


class Entropy(Curve):
    """−u log u."""

    least_argument = 0.0

    def value(self, u: Array) -> Array:
        return entr(u)

    def derivative(self, u: Array) -> Array:
        return -np.log(u) - 1


@dataclass(frozen=True)
class Power(Curve):
    """u to a power. As in CVXPY, only 0 and the powers of two take a negative u."""

    exponent: float

    @property
    def least_argument(self) -> float:
        return -math.inf if self.exponent in _EXPONENTS_OF_ANY_NUMBER else 0.0

    def value(self, u: Array) -> Array:
        return u**self.exponent

    def derivative(self, u: Array) -> Array:
        return self.exponent * u ** (self.exponent - 1)


@dataclass(frozen=True, eq=False)
class Capped(Curve):
    """min(u, cap)."""

    cap: Coefficients

    def value(self, u: Array) -> Array:
        return np.minimum(u, self.cap)

    def derivative(self, u: Array) -> Array:
        return np.where(u < self.cap, 1.0, 0.0)
