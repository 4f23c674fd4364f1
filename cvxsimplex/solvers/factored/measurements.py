"""Linear functions of B = UVᴴ that are computed from its factors."""

from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from cvxsimplex.core.arrays import Array, Mask
from cvxsimplex.solvers.factored.gradients import WeightedProduct, sparse_product


@dataclass(frozen=True, eq=False)
class Bilinear:
    """The diagonal of X B Yᴴ. For phase retrieval, Y is X and only the real part counts."""

    X: Array
    Y: Array
    is_real: bool

    @property
    def is_hermitian(self) -> bool:
        """Whether it is the same for B and Bᴴ."""
        return self.X is self.Y and self.is_real

    def of(self, U: Array, V: Array) -> Array:
        left = sparse_product(self.X, U)
        right = left if self.X is self.Y and U is V else sparse_product(self.Y, V)
        values = np.einsum("ik,ik->i", left, right.conj())
        return values.real if self.is_real else values

    def adjoint(self, values: Array, is_real: bool) -> WeightedProduct:
        return WeightedProduct(self.X, values, self.Y, is_real)

    def restrict(self, rows: Mask, columns: Mask) -> "Bilinear":
        """To these rows and columns of B."""
        X = self.X[:, rows]
        stays_square = self.X is self.Y and np.array_equal(rows, columns)
        return replace(self, X=X, Y=X if stays_square else self.Y[:, columns])


@dataclass(frozen=True, eq=False)
class Sandwich:
    """All the entries of X B Yᴴ, which has this `shape`. None stands for the identity."""

    X: Array | None
    Y: Array | None
    shape: tuple[int, int]
    is_real: bool
    is_hermitian = False

    def of(self, U: Array, V: Array) -> Array:
        left = U if self.X is None else sparse_product(self.X, U)
        right = V if self.Y is None else sparse_product(self.Y, V)
        return (left @ right.conj().T).ravel()

    def adjoint(self, values: Array, is_real: bool) -> Array:
        Z = values.reshape(self.shape)
        if self.X is not None:
            Z = self.X.conj().T @ Z
        if self.Y is not None:
            Z = Z @ self.Y
        return Z.real if is_real else Z


Measurement: TypeAlias = Bilinear | Sandwich
