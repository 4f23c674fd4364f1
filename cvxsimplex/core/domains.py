"""The sets that a variable lies in: the simplex, and its twin for the eigenvalues of a matrix."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import final

import numpy as np
from scipy.linalg.lapack import dpstrf, zpstrf

from cvxsimplex.core.arrays import Array, hermitian_part, inner

_PROJECTION_ROUNDING = 4e-16  # of the threshold: what subtracting it can leave of a zero
_CHOLESKY_CUTOFF = 1e-14  # of the trace: a pivot under this ends the factor
ZERO_EIGENVALUE = 1e-10  # of the trace
_TYPICAL_SIZE = 3  # the nonzeros of a random point; such points are far apart, and cheap to use
_TYPICAL_RANK = 2


@dataclass(frozen=True)
class Domain(ABC):
    """A closed convex set of nonnegative weights that sum to `total`.

    The weights of a vector are its `dim` entries, and those of a matrix are its eigenvalues.
    """

    dim: int
    total: float = 1.0

    @abstractmethod
    def project(self, x: Array) -> Array:
        """The nearest point of the domain."""

    @abstractmethod
    def linear_minimum(self, gradient: Array) -> float:
        """min ⟨gradient, x⟩ over the domain."""

    def centre(self) -> Array:
        """The point whose weights are the most nearly equal."""
        return self.project(np.full(self.dim, self.total / self.dim))

    def random_point(self, rng: np.random.Generator) -> Array:
        """A point far from the centre, for a restart."""
        concentration = min(1.0, _TYPICAL_SIZE / self.dim)
        return self.project(self.total * rng.dirichlet(np.full(self.dim, concentration)))

    def typical_point(self, rng: np.random.Generator) -> Array:
        """A random point at which a loss is cheap to evaluate."""
        return self.random_point(rng)

    def spectrum(self, x: Array) -> Array:
        """The weights of a point of the domain, with exact zeros."""
        return x

    def size(self, x: Array) -> int:
        """The number of nonzeros, or the rank."""
        return int(np.count_nonzero(self.spectrum(x)))


class SpectralDomain(Domain):
    """All the points with such weights, whatever their order or their eigenvectors.

    A method that acts on the weights alone, such as thresholding, is written once against this.
    A vector has no eigenvectors, and gets an empty array for them.
    """

    @abstractmethod
    def decompose(self, x: Array) -> tuple[Array, Array]:
        """The weights of any x, and their eigenvectors."""

    @abstractmethod
    def factor(self, x: Array) -> tuple[Array, Array]:
        """`decompose` for a point of the domain; weights of zero may be left out."""

    @abstractmethod
    def compose(self, weights: Array, eigenvectors: Array) -> Array:
        """The inverse of `decompose`."""

    @abstractmethod
    def degrees_of_freedom(self, size: int) -> int:
        """The number of free parameters of a point with `size` nonzero weights."""

    def project(self, x: Array, max_size: int | None = None) -> Array:
        """The nearest point of the domain that has at most `max_size` nonzero weights."""
        weights, eigenvectors = self.decompose(x)
        return self.compose(onto_simplex(weights, self.total, max_size), eigenvectors)


@final
@dataclass(frozen=True)
class WholeSpace(Domain):
    """Every vector of length `dim`, for a problem that its `LinearConstraints` alone confine.

    It is no set of weights, and its `total` is only a size.
    """

    def project(self, x: Array) -> Array:
        return x

    def linear_minimum(self, gradient: Array) -> float:
        return -math.inf if gradient.any() else 0.0


_NO_EIGENVECTORS = np.empty((0, 0))


@final
@dataclass(frozen=True)
class SimplexDomain(SpectralDomain):
    """Vectors of length `dim` that are nonnegative and sum to `total`."""

    def decompose(self, x: Array) -> tuple[Array, Array]:
        return x, _NO_EIGENVECTORS

    def factor(self, x: Array) -> tuple[Array, Array]:
        return x, _NO_EIGENVECTORS

    def compose(self, weights: Array, eigenvectors: Array) -> Array:
        return weights

    def degrees_of_freedom(self, size: int) -> int:
        return size - 1

    def linear_minimum(self, gradient: Array) -> float:
        return self.total * float(gradient.min())

    def typical_point(self, rng: np.random.Generator) -> Array:
        weights = rng.exponential(size=_TYPICAL_SIZE)
        vertices = rng.integers(self.dim, size=_TYPICAL_SIZE)
        return np.bincount(vertices, weights * (self.total / weights.sum()), self.dim)


@final
@dataclass(frozen=True)
class SpectraplexDomain(SpectralDomain):
    """`dim` × `dim` positive semidefinite matrices of trace `total`. Weights come largest first."""

    is_complex: bool = False

    def decompose(self, x: Array) -> tuple[Array, Array]:
        eigenvalues, eigenvectors = np.linalg.eigh(x)
        return eigenvalues[::-1], eigenvectors[:, ::-1]

    def factor(self, x: Array) -> tuple[Array, Array]:
        # A pivoted Cholesky factor costs m r² where an eigendecomposition costs m³.
        pivoted_cholesky = zpstrf if np.iscomplexobj(x) else dpstrf
        lower, order, rank, _ = pivoted_cholesky(x, tol=_CHOLESKY_CUTOFF * self.total, lower=True)
        root = np.tril(lower[:, : max(rank, 1)])[np.argsort(order)]
        eigenvectors, singular_values, _ = np.linalg.svd(root, full_matrices=False)
        return singular_values**2, eigenvectors

    def compose(self, weights: Array, eigenvectors: Array) -> Array:
        used = np.flatnonzero(weights)
        vectors = eigenvectors[:, used]
        return hermitian_part((vectors * weights[used]) @ vectors.conj().T)

    def degrees_of_freedom(self, size: int) -> int:
        if self.is_complex:
            return size * (2 * self.dim - size) - 1
        return size * self.dim - size * (size - 1) // 2 - 1

    def spectrum(self, x: Array) -> Array:
        eigenvalues, _ = self.factor(x)
        nonzero = eigenvalues[eigenvalues > ZERO_EIGENVALUE * self.total]
        return np.pad(nonzero, (0, self.dim - nonzero.size))

    def linear_minimum(self, gradient: Array) -> float:
        return self.total * float(np.linalg.eigvalsh(gradient)[0])

    def centre(self) -> Array:
        identity = np.eye(self.dim, dtype=complex if self.is_complex else float)
        return identity * (self.total / self.dim)

    def random_columns(self, rng: np.random.Generator, count: int) -> Array:
        """A Gaussian matrix of `count` columns, complex if the domain is."""
        real = rng.standard_normal((self.dim, count))
        return real + 1j * rng.standard_normal(real.shape) if self.is_complex else real

    def from_root(self, root: Array) -> Array:
        """The point that is a multiple of root · rootᴴ."""
        return self.compose(np.full(root.shape[1], self.total / inner(root, root)), root)

    def random_point(self, rng: np.random.Generator) -> Array:
        return self.from_root(self.random_columns(rng, _TYPICAL_RANK))


def onto_simplex(v: Array, total: float, max_size: int | None = None) -> Array:
    """Project along the last axis, without checks.

    The projection is max(v − τ, 0), where τ is the largest of (sum of the k largest − total) / k.
    Under `max_size`, it is that of the largest entries alone.
    """
    v = v - v.max(axis=-1, keepdims=True)  # so that a huge common offset costs no accuracy
    if max_size is not None and max_size < v.shape[-1]:
        smallest = np.argsort(-v, kind="stable")[..., max_size:]
        np.put_along_axis(v, smallest, -2 * total, axis=-1)  # τ is at least −total
    excesses = np.cumsum(np.sort(v)[..., ::-1], axis=-1) - total
    threshold = (excesses / np.arange(1, v.shape[-1] + 1)).max(axis=-1, keepdims=True)
    v -= threshold
    v[v <= _PROJECTION_ROUNDING * -threshold] = 0.0
    v *= total / v.sum(axis=-1, keepdims=True)
    return v
