"""Losses that are piecewise linear or piecewise quadratic: absolute, pinball, Huber's, CVaR."""

from dataclasses import dataclass, replace
from typing import TypeAlias, final

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.operators import Design
from cvxsimplex.core.quadratic import LeastSquares, Quadratic


@dataclass(frozen=True, eq=False)
class Hinges:
    """Σᵢ max of y uᵢ − softnessᵢ · y² / 2 over lowerᵢ ≤ y ≤ upperᵢ, for u = design(x) + offset.

    The range holds the derivatives that a row can have. Without softness it is finite, and the row
    has a kink at zero. With it, the kink is rounded off by a parabola.
    """

    design: Design
    offset: Array
    lower: Array
    upper: Array
    softness: Array

    def value_and_derivatives(self, u: Array) -> tuple[float, Array]:
        at_kinks = np.where(u > 0, self.upper, self.lower)
        y = np.divide(u, self.softness, out=at_kinks, where=self.softness > 0)
        y = np.clip(y, self.lower, self.upper)
        return float(y @ (u - self.softness * y / 2)), y

    def times(self, factor: float) -> "Hinges":
        lower = factor * self.lower
        return Hinges(self.design, self.offset, lower, factor * self.upper, self.softness / factor)


@dataclass(frozen=True, eq=False)
class LargestSum:
    """weight · (the sum of the `count` largest entries of u = design(x) + offset).

    The count may be fractional. This is the maximum of y · u over 0 ≤ y ≤ weight with
    Σy = weight · count.
    """

    design: Design
    offset: Array
    weight: float
    count: float

    def value_and_derivatives(self, u: Array) -> tuple[float, Array]:
        y = np.empty(u.size)
        y[np.argsort(-u)] = self.weight * np.clip(self.count - np.arange(u.size), 0.0, 1.0)
        return float(y @ u), y

    def times(self, factor: float) -> "LargestSum":
        return replace(self, weight=factor * self.weight)


PiecewiseTerm: TypeAlias = Hinges | LargestSum


@final
@dataclass(frozen=True, eq=False)
class Piecewise:
    """The `Loss` Σ terms + rest. At a kink, its gradient is one of the subgradients."""

    terms: tuple[PiecewiseTerm, ...]
    rest: Quadratic = Quadratic()

    def value(self, x: Array) -> float:
        return self.rest.value(x) + sum(value for value, _ in self._values_and_derivatives(x))

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        value, gradient = self.rest.value_and_gradient(x)
        for term, (term_value, y) in zip(self.terms, self._values_and_derivatives(x)):
            value += term_value
            gradient = gradient + term.design.adjoint(y)
        return value, gradient

    def gradient(self, x: Array) -> Array:
        return self.value_and_gradient(x)[1]

    def restrict(self, support: Indices) -> "Piecewise":
        terms = tuple(replace(term, design=term.design.restrict(support)) for term in self.terms)
        return Piecewise(terms, self.rest.restrict(support))

    def quadratic_model(self, x: Array) -> Quadratic:
        """Each term as the multiple of ‖u‖² that has its slope along the ray through u."""
        squares = []
        for term in self.terms:
            u = term.design.forward(x) + term.offset
            _, y = term.value_and_derivatives(u)
            weight = abs(y @ u) / (2 * (u @ u) or 1.0)
            squares.append((weight, LeastSquares(term.design, -term.offset)))
        return replace(self.rest, terms=(*self.rest.terms, *squares))

    def _values_and_derivatives(self, x: Array) -> list[tuple[float, Array]]:
        return [
            term.value_and_derivatives(term.design.forward(x) + term.offset) for term in self.terms
        ]
