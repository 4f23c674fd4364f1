"""Linear measurements: a forward map and its adjoint."""

from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices, Matrix, hermitian_part
from cvxsimplex.core.memory import require_memory

_SMALL = 50_000  # entries, under which a whole product is cheaper than picking columns
_SPARSE = 1 / 20  # the share of columns under which picking them pays
_SPARSE_BY_COLUMNS = 1 / 4  # the same, where each column is contiguous
CONIC_BYTES_PER_ENTRY = 100  # of a dense matrix, through the copies that CVXPY makes of it


class Operator(Protocol):
    """A real-linear map to real vectors, with ⟨forward(x), r⟩ = ⟨x, adjoint(r)⟩."""

    def forward(self, x: Array) -> Array: ...

    def adjoint(self, r: Array) -> Array: ...

    def explicit(self) -> Matrix:
        """The map as a matrix on `coordinates`, for conic solvers."""
        ...


@dataclass(frozen=True, eq=False)
class Design:
    """x ↦ matrix @ x, for a vector x and a dense or compressed-column matrix."""

    matrix: Matrix

    def forward(self, x: Array) -> Array:
        """Where x is sparse, only the columns of its nonzeros are read."""
        matrix = self.matrix
        if matrix.size > _SMALL:
            (used,) = (x != 0).nonzero()
            by_columns = type(matrix) is np.ndarray and matrix.flags.f_contiguous
            if used.size < x.size * (_SPARSE_BY_COLUMNS if by_columns else _SPARSE):
                return matrix[:, used] @ x[used]
        return matrix @ x

    def adjoint(self, r: Array) -> Array:
        return self.matrix.T @ r

    def explicit(self) -> Matrix:
        return self.matrix

    def restrict(self, support: Indices) -> "Design":
        return Design(self.matrix[:, support])

    def with_rows_scaled(self, factors: Array) -> "Design":
        if isinstance(self.matrix, np.ndarray):
            return Design(factors[:, None] * self.matrix)
        return Design(sp.csc_array(sp.diags_array(factors) @ self.matrix))

    @cached_property
    def squared_norms(self) -> Array:
        """Those of the columns."""
        if isinstance(self.matrix, np.ndarray):
            return np.einsum("ij,ij->j", self.matrix, self.matrix)
        return self.matrix.multiply(self.matrix).sum(axis=0)


@dataclass(frozen=True, eq=False)
class MatrixDesign:
    """B ↦ matrix @ coordinates(B), for a symmetric or Hermitian B."""

    matrix: Matrix
    dim: int

    def forward(self, x: Array) -> Array:
        return self.matrix @ coordinates(x)

    def adjoint(self, r: Array) -> Array:
        return hermitian_from(self.matrix.T @ r, self.dim)

    def explicit(self) -> Matrix:
        return self.matrix


@dataclass(frozen=True, eq=False)
class RankOneOperator:
    """B ↦ the diagonal of X B Xᴴ, which for B = ββᴴ is |Xβ|². X is `matrix`."""

    matrix: Array
    is_complex: bool = False  # whether B is

    @cached_property
    def squared_norms(self) -> Array:
        """Those of the rows."""
        return np.linalg.vecdot(self.matrix, self.matrix).real

    def forward(self, x: Array) -> Array:
        return np.ascontiguousarray(np.linalg.vecdot(self.matrix, self.matrix @ x).real)

    def adjoint(self, r: Array) -> Array:
        matrix = hermitian_part((self.matrix.conj().T * r) @ self.matrix)
        return matrix.astype(complex, copy=False) if self.is_complex else matrix.real.copy()

    def explicit(self) -> Matrix:
        n, d = self.matrix.shape
        what = "The quadratic measurements as a matrix for a conic solver"
        require_memory(what, CONIC_BYTES_PER_ENTRY * n * d * d)
        effects = self.matrix.conj()[:, :, None] * self.matrix[:, None, :]
        return coordinates(effects.astype(complex) if self.is_complex else effects.real).reshape(
            n, -1
        )


@dataclass(frozen=True, eq=False)
class Mixed:
    """x ↦ matrix @ inner(x)."""

    matrix: Matrix
    inner: Operator

    def forward(self, x: Array) -> Array:
        return self.matrix @ self.inner.forward(x)

    def adjoint(self, r: Array) -> Array:
        return self.inner.adjoint(self.matrix.T @ r)

    def explicit(self) -> Matrix:
        return self.matrix @ self.inner.explicit()


def coordinates(x: Array) -> Array:
    """The entries in row order, with real and imaginary parts alternating when complex."""
    return np.ascontiguousarray(x).reshape(-1).view(float)


def hermitian_from(entries: Array, dim: int) -> Array:
    """The Hermitian part of the `dim` × `dim` matrix that has these `coordinates`."""
    entries = np.ascontiguousarray(entries)
    matrix = (entries if entries.size == dim * dim else entries.view(complex)).reshape(dim, dim)
    return hermitian_part(matrix)
