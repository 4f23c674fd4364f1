"""A covariance Σ that need not be formed, and its leading eigenvector on a support."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dsyevr
from scipy.sparse.linalg import LinearOperator, eigsh

from cvxsimplex.core.arrays import Array, Indices, Matrix, dense
from cvxsimplex.core.operators import Design

Features: TypeAlias = Indices | slice

_SPARSE_SHARE = 1 / 4  # of the features; with fewer in use, a product skips the others
_MAX_DENSE_SUPPORT = 500  # on a larger one, Lanczos steps find the eigenvector


@dataclass(frozen=True, eq=False)
class Component:
    """A unit vector u, and its variance uᵀΣu."""

    vector: Array
    variance: float


@dataclass(frozen=True, eq=False)
class Covariance:
    """Σ = M − removed · removedᵀ, where M is matrixᵀ matrix if `is_root`, and otherwise `matrix`.

    Only a root may be sparse. The columns of `removed` take out the mean of sparse data, and
    earlier components.
    """

    matrix: Matrix
    is_root: bool
    removed: Array

    @classmethod
    def from_matrix(cls, matrix: Array, *, is_root: bool) -> Self:
        """With nothing removed."""
        return cls(matrix, is_root, np.empty((matrix.shape[1], 0)))

    @property
    def n_features(self) -> int:
        return self.matrix.shape[1]

    @cached_property
    def diagonal(self) -> Array:
        variances = Design(self.matrix).squared_norms if self.is_root else self.matrix.diagonal()
        return np.maximum(variances - (self.removed**2).sum(axis=1), 0.0)

    def times(self, U: Array) -> Array:
        """ΣU, in the precision of `matrix`."""
        U = U.astype(self.matrix.dtype, copy=False)
        used = np.flatnonzero(U.any(axis=1))
        features = used if used.size < _SPARSE_SHARE * len(U) else slice(None)
        images = self._columns(features) @ U[features]
        if self.is_root:
            images = self.matrix.T @ images
        if self.removed.size:
            images = images - self.removed @ (self.removed.T @ U)
        return images

    def block(self, rows: Features, columns: Features) -> Array:
        """A submatrix of Σ, for two slices or two arrays of indices."""
        if self.is_root:
            product = self._columns(rows).T @ self._columns(columns)
            block = dense(product)
        else:
            assert isinstance(self.matrix, np.ndarray)
            rows_down = rows if isinstance(rows, slice) else rows[:, None]
            block = self.matrix[rows_down, columns]
        if self.removed.size:
            block = block - self.removed[rows] @ self.removed[columns].T
        return block

    def restrict(self, features: Indices) -> "Covariance":
        """The covariance of these features."""
        if self.is_root:
            return replace(self, matrix=self._columns(features), removed=self.removed[features])
        return Covariance.from_matrix(self.block(features, features), is_root=False)

    def deflated(self, u: Array) -> Self:
        """Σ − Σu uᵀΣ / uᵀΣu: what is left after regression on the component's scores."""
        image = self.times(u[:, None])
        variance = float(u @ image[:, 0])
        deviation = np.sqrt(max(variance, 0.0)) or np.inf  # no variance, nothing to remove
        return replace(self, removed=np.hstack([self.removed, image / deviation]))

    @cached_property
    def single_precision(self) -> "Covariance":
        """A multiple whose largest variance is one. It is accurate enough to find supports."""
        deviation = np.sqrt(self.diagonal.max()) or 1.0
        scale = 1 / deviation if self.is_root else 1 / deviation**2
        matrix: Matrix
        if sp.issparse(self.matrix):
            matrix = (self.matrix * scale).astype(np.float32)
        else:
            matrix = np.multiply(self.matrix, scale, out=np.empty_like(self.matrix, np.float32))
        return Covariance(matrix, self.is_root, (self.removed / deviation).astype(np.float32))

    def leading_component(self, support: Indices) -> Component:
        """The best vector that is zero outside `support`."""
        k = support.size
        if k > _MAX_DENSE_SUPPORT:
            eigenvalues, eigenvectors = self._lanczos(support)
        else:
            block = self.block(support, support)
            eigenvalues, eigenvectors, *_ = dsyevr(block, range="I", il=k, iu=k)
        u = np.zeros(self.n_features)
        u[support] = eigenvectors[:, 0]
        return Component(u, float(eigenvalues[0]))

    def _columns(self, features: Features) -> Matrix:
        return self.matrix[:, features]  # type: ignore[index]  # the stubs lack this for a union

    def _lanczos(self, support: Indices) -> tuple[Array, Array]:
        def product(v: Array) -> Array:
            padded = np.bincount(support, v.ravel(), self.n_features)
            return self.times(padded[:, None])[support]

        block = LinearOperator((support.size, support.size), product, dtype=float)
        return eigsh(block, 1, which="LA", v0=self.diagonal[support] + 1.0)
