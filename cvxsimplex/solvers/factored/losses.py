"""Smooth losses of B = UVᵀ, seen through products with Z = −∇loss."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.quadratic import Quadratic


class FactoredLoss(Protocol):
    @property
    def shape(self) -> tuple[int, int]: ...

    def at(self, U: Array, V: Array) -> tuple[float, Any]:
        """The value, and a Z that supports `@`, `.T`, `.diagonal()` and indexing of rows."""
        ...


@dataclass(frozen=True, eq=False)
class DenseLoss:
    """A quadratic in B's entries in row order; of its symmetric part if `is_symmetric`."""

    quadratic: Quadratic
    shape: tuple[int, int]
    is_symmetric: bool = False

    def at(self, U: Array, V: Array) -> tuple[float, Array]:
        B = U @ V.T
        value, gradient = self.quadratic.value_and_gradient(
            ((B + B.T) / 2 if self.is_symmetric else B).ravel()
        )
        Z = -gradient.reshape(self.shape)
        return value, (Z + Z.T) / 2 if self.is_symmetric else Z


@dataclass(frozen=True, eq=False)
class WeightedGram:
    """Xᵀ diag(weights) X, never formed."""

    X: Array
    weights: Array

    @property
    def T(self) -> "WeightedGram":
        return self

    def __matmul__(self, V: Array) -> Array:
        return self.X.T @ (self.weights[:, None] * sparse_product(self.X, V))

    def __getitem__(self, rows: Array) -> Array:
        return (self.X[:, rows].T * self.weights) @ self.X

    def diagonal(self) -> Array:
        return np.einsum("i,ij,ij->j", self.weights, self.X, self.X)


def sparse_product(X: Array, V: Array) -> Array:
    used = np.flatnonzero(V.any(axis=1))
    return X[:, used] @ V[used] if 8 * used.size < len(V) else X @ V


@dataclass(frozen=True, eq=False)
class PhaseLoss:
    """weight · Σ (yᵢ − xᵢᵀBxᵢ)² + constant."""

    X: Array
    y: Array
    weight: float
    constant: float = 0.0

    @property
    def shape(self) -> tuple[int, int]:
        return self.X.shape[1], self.X.shape[1]

    def at(self, U: Array, V: Array) -> tuple[float, WeightedGram]:
        fitted = np.einsum("ik,ik->i", sparse_product(self.X, U), sparse_product(self.X, V))
        residual = self.y - fitted
        value = self.weight * float(residual @ residual) + self.constant
        return value, WeightedGram(self.X, 2 * self.weight * residual)
