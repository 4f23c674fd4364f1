"""Negative gradients Z of a loss of a matrix, which need not be formed."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from cvxsimplex.core.arrays import Array, Indices

_SPARSE_SHARE = 1 / 4  # of a factor's rows; with fewer in use, a product skips the others


@dataclass(frozen=True, eq=False)
class WeightedProduct:
    """Xᴴ diag(weights) Y, or its real part. A row or a product takes a pass on the data."""

    X: Array
    weights: Array
    Y: Array
    is_real: bool

    def __matmul__(self, V: Array) -> Array:
        images = self.weights[:, None] * sparse_product(self.Y, V)
        return self._in_field((self.X.T @ images.conj()).conj())

    def __getitem__(self, rows: Indices | slice) -> Array:
        return self._in_field((self.X[:, rows].conj().T * self.weights) @ self.Y)

    def diagonal(self) -> Array:
        return self._in_field(np.einsum("i,ij,ij->j", self.weights, self.X.conj(), self.Y))

    def _in_field(self, values: Array) -> Array:
        return values.real if self.is_real else values


@dataclass(frozen=True, eq=False)
class GradientSum:
    parts: tuple["NegativeGradient", ...]

    def __matmul__(self, V: Array) -> Array:
        return np.sum([part @ V for part in self.parts], axis=0)

    def __getitem__(self, rows: Indices | slice) -> Array:
        return np.sum([part[rows] for part in self.parts], axis=0)

    def diagonal(self) -> Array:
        return np.sum([part.diagonal() for part in self.parts], axis=0)


NegativeGradient: TypeAlias = Array | WeightedProduct | GradientSum


def adjoint(Z: NegativeGradient) -> NegativeGradient:
    """Zᴴ, without a copy of any data that is not formed."""
    if isinstance(Z, WeightedProduct):
        return replace(Z, X=Z.Y, weights=Z.weights.conj(), Y=Z.X)
    if isinstance(Z, GradientSum):
        return GradientSum(tuple(map(adjoint, Z.parts)))
    return Z.conj().T


def sparse_product(X: Array, V: Array) -> Array:
    """X @ V, for a V whose rows may be mostly zero."""
    used = np.flatnonzero(V.any(axis=1))
    if used.size < _SPARSE_SHARE * len(V):
        return X[:, used] @ V[used]
    return X @ V
