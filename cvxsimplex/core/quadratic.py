"""Convex quadratic losses."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from cvxsimplex.core.domains import inner
from cvxsimplex.core.inputs import Array, Matrix, dense
from cvxsimplex.core.operators import Design

# Eigenvalues this far below zero, relative to the diagonal, are put down to rounding.
ROUNDING = 1e-8


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """‖operator(x) − target‖²."""

    operator: Any
    target: Array

    def evaluate(self, x: Array, weight: float) -> tuple[float, Array]:
        residual = self.operator.forward(x) - self.target
        return weight * float(residual @ residual), self.operator.adjoint(2 * weight * residual)

    def value(self, x: Array) -> float:
        residual = self.operator.forward(x) - self.target
        return float(residual @ residual)

    def on(self, support: Array) -> "LeastSquares":
        return LeastSquares(Design(self.operator.matrix[:, support]), self.target)

    @cached_property
    def slope_at_zero(self) -> Array:
        return self.operator.adjoint(-2 * self.target)

    @cached_property
    def as_form(self) -> "Form":
        """The same function of a vector through its Gram matrix, which suits many rows."""
        matrix = self.operator.matrix
        return Form(dense(matrix.T @ matrix), self.slope_at_zero, float(self.target @ self.target))


@dataclass(frozen=True, eq=False)
class Form:
    """xᵀ matrix x + slope_at_zero · x + constant, for a symmetric matrix."""

    matrix: Matrix
    slope_at_zero: Any = 0.0
    constant: float = 0.0

    def evaluate(self, x: Array, weight: float) -> tuple[float, Array]:
        product = Design(self.matrix.T).forward(x)
        value = float(x @ (product + self.slope_at_zero)) + self.constant
        return weight * value, weight * (2 * product + self.slope_at_zero)

    def value(self, x: Array) -> float:
        return self.evaluate(x, 1.0)[0]

    def on(self, support: Array) -> "Form":
        matrix = self.matrix[support][:, support]
        return Form(matrix, _at(self.slope_at_zero, support), self.constant)


def _at(entries: Any, support: Array) -> Any:
    return entries[support] if np.ndim(entries) else entries


Term = LeastSquares | Form


@dataclass(frozen=True, eq=False)
class Quadratic:
    """Σ weight · term(x) + Σ ridge · x² + ⟨linear, x⟩ + constant."""

    terms: tuple[tuple[float, Term], ...] = ()
    ridge: Any = 0.0
    linear: Any = 0.0
    constant: float = 0.0

    def value(self, x: Array) -> float:
        return self._own_value(x) + sum(weight * term.value(x) for weight, term in self.terms)

    def evaluate(self, x: Array) -> tuple[float, Array]:
        """Return the value and the gradient."""
        parts = [term.evaluate(x, weight) for weight, term in self.terms]
        gradients = [gradient for _, gradient in parts]
        if self._has_own_part or not parts:
            gradients.append(2 * self.ridge * x + self.linear)
        return self._own_value(x) + sum(own for own, _ in parts), sum(gradients[1:], gradients[0])

    def gradient(self, x: Array) -> Array:
        return self.evaluate(x)[1]

    def plus_linear(self, slope: Any) -> "Quadratic":
        return replace(self, linear=self.linear + slope)

    @property
    def is_linear(self) -> bool:
        return not self.terms and not np.any(self.ridge)

    def on(self, support: Array) -> "Quadratic":
        """The function of a vector's entries in `support`, when all the others are zero."""
        terms = tuple((weight, term.on(support)) for weight, term in self.terms)
        return Quadratic(terms, _at(self.ridge, support), _at(self.linear, support), self.constant)

    def _own_value(self, x: Array) -> float:
        varying = inner(x, self.ridge * x + self.linear) if self._has_own_part else 0.0
        return varying + self.constant

    @cached_property
    def _has_own_part(self) -> bool:
        return bool(np.count_nonzero(self.ridge) or np.count_nonzero(self.linear))


def mean_squares(operator: Any, target: Array) -> Quadratic:
    """The empirical risk ‖operator(x) − target‖² / n."""
    return Quadratic(((1 / target.size, LeastSquares(operator, target)),))


def is_semidefinite(matrix: Array, sizes: Array) -> bool:
    """Whether a Hermitian matrix is positive semidefinite, up to the rounding of its entries.

    Entry (i, j) was summed from terms of size √(sizes[i] · sizes[j]).
    """
    if not sizes.any():
        return not matrix.any()
    return has_cholesky_factor(matrix, ROUNDING * np.maximum(sizes, 1e-12 * sizes.max()))


def has_cholesky_factor(matrix: Array, shift: Array | float) -> bool:
    """Whether a Hermitian matrix is positive definite once `shift` is added to its diagonal."""
    shifted = np.array(matrix, dtype=np.result_type(matrix, float))
    np.fill_diagonal(shifted, matrix.diagonal() + shift)
    factorise = scipy.linalg.get_lapack_funcs("potrf", (shifted,))
    return factorise(shifted.T, lower=True, overwrite_a=True, clean=False)[1] == 0


def convexity_shortfall(matrix: Matrix) -> float:
    """An s ≥ 0 for which the Hermitian matrix + sI is positive semidefinite, rounding apart.

    It is the least such s, except for large sparse matrices, where it is Gershgorin's bound.
    """
    diagonal = matrix.diagonal().real
    if sp.issparse(matrix):
        bound = max(0.0, float((abs(matrix).sum(axis=0) - abs(diagonal) - diagonal).max()))
        if bound == 0 or diagonal.size > 5000:
            return bound
        matrix = matrix.toarray()
    if is_semidefinite(matrix, np.abs(diagonal)):
        return 0.0
    return max(0.0, -float(scipy.linalg.eigvalsh(matrix, subset_by_index=(0, 0))[0]))
