"""The terms of an objective beside its loss."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import final

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Indices, entries_at, inner, unit_vector
from cvxsimplex.core.curves import Curve
from cvxsimplex.core.losses import Loss

# Where a curve's derivative is infinite, the tangent this far inside (relatively) stands in. It is
# so steep that no weight leaves zero, as none should.
_TANGENT_MARGIN = 1e-32


class Penalty(ABC):
    @abstractmethod
    def value(self, x: Array) -> float: ...


class ConcavePenalty(Penalty):
    """A concave function, which lies under its tangent value(x) + ⟨gradient(x), · − x⟩.

    CCCP needs no more of it than that, so every convex solver accepts it.
    """

    @abstractmethod
    def gradient(self, x: Array) -> Array: ...


@final
@dataclass(frozen=True, eq=False)
class NegativeSquares(ConcavePenalty):
    """−Σ weight · |x|², for a nonnegative weight."""

    weight: Coefficients

    def value(self, x: Array) -> float:
        return -inner(x, self.weight * x)

    def gradient(self, x: Array) -> Array:
        return (-2 * self.weight) * x

    def restrict(self, support: Indices) -> "NegativeSquares":
        return NegativeSquares(entries_at(self.weight, support))


@final
@dataclass(frozen=True, eq=False)
class Separable(ConcavePenalty):
    """Σ weights · curve(slopes · x[places] + offsets). The weights' sign makes it concave."""

    curve: Curve
    places: Indices
    slopes: Array
    offsets: Array
    weights: Array

    def value(self, x: Array) -> float:
        return float(self.weights @ self.curve.value(self._argument(x)))

    def gradient(self, x: Array) -> Array:
        derivatives = self.curve.finite_derivative(self._argument(x), _TANGENT_MARGIN)
        return np.bincount(self.places, self.weights * self.slopes * derivatives, x.size)

    def _argument(self, x: Array) -> Array:
        return self.slopes * np.maximum(x[self.places], 0.0) + self.offsets


@final
@dataclass(frozen=True)
class InverseSquares(Penalty):
    """weight / ‖x‖², which is neither convex nor concave."""

    weight: float

    def value(self, x: Array) -> float:
        return self.weight / inner(x, x)

    def gradient(self, x: Array) -> Array:
        return -2 * self.weight * x / inner(x, x) ** 2

    def denominator(self, x: Array) -> tuple[float, Array]:
        return inner(x, x), 2 * x


@final
@dataclass(frozen=True)
class LargestEntry(Penalty):
    """inverse_weight / max(x) − weight · max(x), for nonnegative weights."""

    inverse_weight: float
    weight: float = 0.0

    def value(self, x: Array) -> float:
        return float(self.inverse_weight / x.max() - self.weight * x.max())

    def gradient(self, x: Array) -> Array:
        derivative = -self.inverse_weight / x.max() ** 2 - self.weight
        return derivative * unit_vector(x.size, int(x.argmax()))


@final
@dataclass(frozen=True, eq=False)
class TradingCost(Penalty):
    """Σ rates · |x − holdings|, for nonnegative rates. It is convex, but has kinks."""

    holdings: Array
    rates: Array

    def value(self, x: Array) -> float:
        return float(self.rates @ np.abs(x - self.holdings))

    def restrict(self, support: Indices) -> "TradingCost":
        """Up to a constant, the cost in the entries of `support`."""
        return TradingCost(self.holdings[support], self.rates[support])

    def times(self, factor: float) -> "TradingCost":
        return TradingCost(self.holdings, factor * self.rates)


@final
@dataclass(frozen=True, eq=False)
class EuclideanNorm(Penalty):
    """weight · ‖u‖, for a positive weight, given by the sum of `squares`.

    u is affine, or the positive part of that, as in a downside deviation.
    """

    weight: float
    squares: Loss

    def value(self, x: Array) -> float:
        return self.weight * self.length(x)

    def length(self, x: Array) -> float:
        """‖u‖. An expanded square may round to under zero."""
        return math.sqrt(abs(self.squares.value(x)))

    def restrict(self, support: Indices) -> "EuclideanNorm":
        return EuclideanNorm(self.weight, self.squares.restrict(support))

    def times(self, factor: float) -> "EuclideanNorm":
        return EuclideanNorm(factor * self.weight, self.squares)
