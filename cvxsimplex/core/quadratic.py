"""Convex quadratic losses."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias, final

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Indices, Matrix, dense, entries_at, inner
from cvxsimplex.core.operators import Design, Operator


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """‖operator(x) − target‖²."""

    operator: Operator
    target: Array

    @property
    def design(self) -> Design:
        """The operator, where x is a vector."""
        assert isinstance(self.operator, Design)
        return self.operator

    def value(self, x: Array) -> float:
        residual = self.operator.forward(x) - self.target
        return float(residual @ residual)

    def value_and_gradient(self, x: Array, weight: float) -> tuple[float, Array]:
        """Those of weight · this term."""
        residual = self.operator.forward(x) - self.target
        return weight * float(residual @ residual), self.operator.adjoint(2 * weight * residual)

    def restrict(self, support: Indices) -> Self:
        return replace(self, operator=self.design.restrict(support))

    @cached_property
    def gradient_at_zero(self) -> Array:
        return self.operator.adjoint(-2 * self.target)

    @cached_property
    def as_form(self) -> "Form":
        """The same function of a vector through its Gram matrix, which suits many rows."""
        matrix = self.design.matrix
        gram = dense(matrix.T @ matrix)
        return Form(gram, self.gradient_at_zero, float(self.target @ self.target))


@dataclass(frozen=True, eq=False)
class Form:
    """xᵀ matrix x + gradient_at_zero · x + constant, for a symmetric matrix."""

    matrix: Matrix
    gradient_at_zero: Coefficients = 0.0
    constant: float = 0.0

    def value(self, x: Array) -> float:
        return self.value_and_gradient(x, 1.0)[0]

    def value_and_gradient(self, x: Array, weight: float) -> tuple[float, Array]:
        """Those of weight · this term."""
        product = Design(self.matrix.T).forward(x)  # the transpose has contiguous columns
        value = float(x @ (product + self.gradient_at_zero)) + self.constant
        return weight * value, weight * (2 * product + self.gradient_at_zero)

    def restrict(self, support: Indices) -> Self:
        return replace(
            self,
            matrix=self.matrix[support][:, support],
            gradient_at_zero=entries_at(self.gradient_at_zero, support),
        )


Term: TypeAlias = LeastSquares | Form


@final
@dataclass(frozen=True, eq=False)
class Quadratic:
    """The `Loss` Σ weight · term(x) + Σ ridge · x² + ⟨linear, x⟩ + constant."""

    terms: tuple[tuple[float, Term], ...] = ()
    ridge: Coefficients = 0.0
    linear: Coefficients = 0.0
    constant: float = 0.0

    def value(self, x: Array) -> float:
        return self._separable_value(x) + sum(weight * term.value(x) for weight, term in self.terms)

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        value = self._separable_value(x)
        gradients = []
        for weight, term in self.terms:
            term_value, term_gradient = term.value_and_gradient(x, weight)
            value += term_value
            gradients.append(term_gradient)
        if self._has_separable_part or not gradients:
            gradients.append(2 * self.ridge * x + self.linear)
        return value, sum(gradients[1:], gradients[0])

    def gradient(self, x: Array) -> Array:
        return self.value_and_gradient(x)[1]

    def restrict(self, support: Indices) -> "Quadratic":
        return Quadratic(
            tuple((weight, term.restrict(support)) for weight, term in self.terms),
            entries_at(self.ridge, support),
            entries_at(self.linear, support),
            self.constant,
        )

    def quadratic_model(self, x: Array) -> "Quadratic":
        return self

    def plus_linear(self, linear: Coefficients) -> "Quadratic":
        return replace(self, linear=self.linear + linear)

    def plus(self, other: "Quadratic") -> "Quadratic":
        return Quadratic(
            self.terms + other.terms,
            self.ridge + other.ridge,
            self.linear + other.linear,
            self.constant + other.constant,
        )

    def times(self, factor: float) -> "Quadratic":
        return Quadratic(
            tuple((factor * weight, term) for weight, term in self.terms),
            factor * self.ridge,
            factor * self.linear,
            factor * self.constant,
        )

    @property
    def is_linear(self) -> bool:
        return not self.terms and not np.any(self.ridge)

    @property
    def is_sum_of_squares(self) -> bool:
        """Whether zero is a lower bound on it, by its form."""
        are_squares = all(isinstance(term, LeastSquares) and w > 0 for w, term in self.terms)
        return are_squares and not np.any(self.linear) and not self.constant

    def has_hessian_of(self, other: "Quadratic") -> bool:
        """Whether the two hold the very same terms, and equal ridges."""
        return self.terms == other.terms and np.array_equal(self.ridge, other.ridge)

    def _separable_value(self, x: Array) -> float:
        varying = inner(x, self.ridge * x + self.linear) if self._has_separable_part else 0.0
        return varying + self.constant

    @cached_property
    def _has_separable_part(self) -> bool:
        return bool(np.count_nonzero(self.ridge) or np.count_nonzero(self.linear))


def mean_squares(operator: Operator, target: Array) -> Quadratic:
    """The empirical risk ‖operator(x) − target‖² / n."""
    return Quadratic(((1 / target.size, LeastSquares(operator, target)),))
