"""A linear map on an expression's entries, held so that a design matrix passes through uncopied."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix, dense
from cvxsimplex.core.errors import Declined
from cvxsimplex.expressions import linear_maps

Scalar: TypeAlias = Any  # real or complex, like the entries of an `Array`


@dataclass(frozen=True)
class Weights:
    """scale · matrix, where a matrix of None is the identity."""

    scale: Scalar = 1.0
    matrix: Matrix | None = None

    def times(self, factor: Scalar) -> "Weights":
        return Weights(self.scale * factor, self.matrix)

    def then(self, jacobian: Matrix) -> "Weights":
        """self @ jacobian."""
        matrix = self.matrix
        if matrix is None:
            return Weights(self.scale, jacobian)
        n_products = matrix.size * jacobian.size / jacobian.shape[0]
        n_entries = min(n_products, matrix.shape[0] * jacobian.shape[1])
        if n_entries > max(linear_maps.MAX_ENTRIES, matrix.size, jacobian.size):
            raise Declined("a product of matrices in the model is too large to form")
        return Weights(self.scale, matrix @ jacobian)

    def then_diagonal(self, entries: Array) -> "Weights":
        """self @ diag(entries)."""
        if isinstance(self.matrix, np.ndarray):
            return Weights(self.scale, self.matrix * entries)
        return self.then(sp.diags_array(entries, format="csr"))

    def with_rows_scaled(self, factors: Array) -> "Weights":
        """diag(factors) @ self."""
        diagonal = sp.diags_array(factors, format="csr")
        if self.matrix is None:
            return Weights(self.scale, diagonal)
        return Weights(self.scale, diagonal @ self.matrix)  # type: ignore[arg-type]

    def real(self) -> "Weights":
        if self.matrix is None or not np.iscomplexobj(self.matrix):
            return Weights(self.scale.real, self.matrix)
        return Weights(1.0, (self.scale * self.matrix).real.copy())

    def conjugate(self) -> "Weights":
        return Weights(np.conj(self.scale), None if self.matrix is None else self.matrix.conj())

    def of(self, vector: Array) -> Array:
        """self @ vector."""
        return self.scale * (vector if self.matrix is None else self.matrix @ vector)

    def full(self, size: int) -> Matrix:
        """As one matrix, which has `size` columns."""
        matrix = sp.eye_array(size, format="csr") if self.matrix is None else self.matrix
        return matrix if self.scale == 1 else self.scale * matrix

    def row(self) -> Array:
        """The weights of a scalar expression, as a vector."""
        return self.scale * (np.ones(1) if self.matrix is None else dense(self.matrix)[0])
