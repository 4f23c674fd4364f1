"""Functions of one number, with their derivatives. Penalties and losses are sums of these."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy.special import entr, expit, logsumexp, softmax

from cvxsimplex.core.arrays import Array, Coefficients, Indices, dense
from cvxsimplex.core.operators import Design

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

    def hessian_root(self, design: Design, weights: Array, u: Array) -> Design:
        """A B for which BᵀB is the Hessian in x of Σ weights · φ(u), where u moves as design(x)."""
        return design.with_rows_scaled(np.sqrt(weights * self.second_derivative(u)))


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
        if shifted.min() > 0:
            return 1 / shifted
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


@dataclass(frozen=True, eq=False)
class LogSumExp(Link):
    """log Σ eᵘ over each row of `groups`, which holds places in u. The entries share it equally.

    The entries of a group must have one weight. With p the softmax, the Hessian is diag p − ppᵀ.
    """

    groups: Indices

    def value(self, u: Array) -> Array:
        shares = logsumexp(u[self.groups], axis=1, keepdims=True) / self.groups.shape[1]
        return self._by_entry(shares)

    def derivative(self, u: Array) -> Array:
        return self._by_entry(softmax(u[self.groups], axis=1))

    def second_derivative(self, u: Array) -> Array:
        p = self.derivative(u)
        return p * (1 - p)

    def hessian_root(self, design: Design, weights: Array, u: Array) -> Design:
        """Each row less its group's mean under p, times √(weight · p)."""
        p = self.derivative(u)[self.groups]
        rows = dense(design.matrix)[self.groups]
        rows -= p[:, None, :] @ rows
        rows *= np.sqrt(weights[self.groups] * p)[:, :, None]
        return Design(rows.reshape(u.size, -1))

    def _by_entry(self, of_groups: Array) -> Array:
        values = np.empty(self.groups.size)
        values[self.groups] = of_groups
        return values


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
