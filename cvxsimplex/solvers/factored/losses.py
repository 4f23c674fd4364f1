"""Smooth losses of B = UVᵀ, with their negative gradients Z = −∇loss(B)."""

from dataclasses import dataclass, replace
from typing import Protocol, Self, TypeAlias

import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Mask, hermitian_part
from cvxsimplex.core.quadratic import Quadratic

_SPARSE_SHARE = 1 / 8  # of a factor's rows; with fewer in use, a product skips the others


@dataclass(frozen=True, eq=False)
class WeightedGram:
    """Xᵀ diag(weights) X, never formed. Its diagonal, a row or a product each take a pass on X."""

    X: Array
    weights: Array

    @property
    def T(self) -> Self:
        return self

    def __matmul__(self, V: Array) -> Array:
        return self.X.T @ (self.weights[:, None] * _sparse_product(self.X, V))

    def __getitem__(self, rows: Indices) -> Array:
        return (self.X[:, rows].T * self.weights) @ self.X

    def diagonal(self) -> Array:
        return np.einsum("i,ij,ij->j", self.weights, self.X, self.X)


NegativeGradient: TypeAlias = Array | WeightedGram


class FactoredLoss(Protocol):
    """A convex quadratic function of a matrix of this `shape`."""

    @property
    def shape(self) -> tuple[int, int]: ...

    def at(self, U: Array, V: Array) -> tuple[float, NegativeGradient]:
        """The value and Z, at B = UVᵀ."""
        ...


@dataclass(frozen=True, eq=False)
class DenseLoss:
    """A quadratic in B's entries in row order; of its symmetric part if `is_symmetric`."""

    quadratic: Quadratic
    shape: tuple[int, int]
    is_symmetric: bool = False

    def at(self, U: Array, V: Array) -> tuple[float, Array]:
        B = U @ V.T
        if self.is_symmetric:
            B = hermitian_part(B)
        value, gradient = self.quadratic.value_and_gradient(B.ravel())
        Z = -gradient.reshape(self.shape)
        if self.is_symmetric:
            Z = hermitian_part(Z)
        return value, Z


@dataclass(frozen=True, eq=False)
class PhaseLoss:
    """weight · Σ rᵢ² + constant, for rᵢ = yᵢ − xᵢᵀBxᵢ. Its Z is 2 · weight · Σ rᵢ xᵢxᵢᵀ."""

    X: Array
    y: Array
    weight: float
    constant: float = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape[1], self.X.shape[1]

    def at(self, U: Array, V: Array) -> tuple[float, WeightedGram]:
        fitted = np.einsum("ik,ik->i", _sparse_product(self.X, U), _sparse_product(self.X, V))
        residual = self.y - fitted
        value = self.weight * float(residual @ residual) + self.constant
        return value, WeightedGram(self.X, 2 * self.weight * residual)

    def restrict(self, support: Mask) -> Self:
        """The loss of these rows and columns of B, when all the others are zero."""
        return replace(self, X=self.X[:, support])


def _sparse_product(X: Array, V: Array) -> Array:
    """X @ V, for a V whose rows may be mostly zero."""
    used = np.flatnonzero(V.any(axis=1))
    if used.size < _SPARSE_SHARE * len(V):
        return X[:, used] @ V[used]
    return X @ V
