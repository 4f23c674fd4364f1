"""The simplex, and the spectraplex as the simplex applied to eigenvalues."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.linalg

from cvxsimplex.core.errors import InputError
from cvxsimplex.core.inputs import Array, as_array, as_count, as_hermitian, as_number


def project_simplex(
    v: Any, total: float = 1.0, max_nonzeros: int | None = None, axis: int = -1
) -> Array:
    """Return argmin ‖x − v‖₂ over x ≥ 0 with Σx = total, for each slice of `v` along `axis`.

    With `max_nonzeros`, x also has at most that many nonzeros. That projection is exact too:
    it keeps the largest entries (the first, among equals) and projects them.
    """
    v = as_array("v", v)
    if axis not in range(-v.ndim, v.ndim):
        raise InputError(f"axis must be an axis of v, whose shape is {v.shape}, not {axis!r}.")
    limit = None if max_nonzeros is None else as_count("max_nonzeros", max_nonzeros)
    projected = onto_simplex(np.moveaxis(v, axis, -1), as_number("total", total), limit)
    return np.moveaxis(projected, -1, axis)


def project_spectraplex(B: Any, trace: float = 1.0, max_rank: int | None = None) -> Array:
    """Return argmin ‖Z − B‖_F over Z ⪰ 0 with tr Z = trace and, if given, rank Z ≤ max_rank.

    `B` is real symmetric or complex Hermitian. Its eigenvalues are projected on the simplex.
    """
    B = as_hermitian("B", B)
    limit = None if max_rank is None else as_count("max_rank", max_rank)
    return SpectraplexDomain(len(B), as_number("trace", trace)).project(B, limit)


def onto_simplex(v: Array, total: float, limit: int | None = None) -> Array:
    """Project along the last axis, without checks."""
    # Measured from the largest entry, a huge common offset costs no accuracy.
    v = v - v.max(axis=-1, keepdims=True)
    if limit is not None and limit < v.shape[-1]:
        np.put_along_axis(v, np.argsort(-v, kind="stable")[..., limit:], -2 * total, axis=-1)
    sums = np.cumsum(np.sort(v)[..., ::-1], axis=-1) - total
    level = (sums / np.arange(1, v.shape[-1] + 1)).max(axis=-1, keepdims=True)
    v -= level
    v[v <= 4e-16 * -level] = 0.0
    v *= total / v.sum(axis=-1, keepdims=True)
    return v


def inner(a: Array, b: Array) -> float:
    """The real inner product of two vectors or Hermitian matrices."""
    return float(np.vdot(a, b).real)


@dataclass(frozen=True)
class SimplexDomain:
    """Vectors of length `dim` that are nonnegative and sum to `total`."""

    dim: int
    total: float = 1.0

    def decompose(self, x: Array) -> tuple[Array, Any]:
        """Return the weights of `x` and the frame that they refer to."""
        return x, None

    def compose(self, weights: Array, frame: Any) -> Array:
        return weights

    def factor(self, x: Array) -> tuple[Array, Any]:
        """`decompose` for a point of the domain; weights of zero may be left out."""
        return x, None

    def spectrum(self, x: Array) -> Array:
        """The weights of a point of the domain, with exact zeros."""
        return x

    def lowest(self, gradient: Array) -> float:
        """min ⟨gradient, x⟩ over the domain."""
        return self.total * float(gradient.min())

    def random_point(self, rng: np.random.Generator) -> Array:
        return self.total * rng.dirichlet(np.full(self.dim, min(1.0, 3 / self.dim)))

    def typical_point(self, rng: np.random.Generator) -> Array:
        """A mixture of three random vertices, at which a loss is cheap to evaluate."""
        weights = rng.exponential(size=3)
        vertices = rng.integers(self.dim, size=3)
        return np.bincount(vertices, weights * (self.total / weights.sum()), self.dim)

    def centre(self) -> Array:
        return np.full(self.dim, self.total / self.dim)

    def freedom(self, size: int) -> int:
        """The number of free parameters of a point with `size` nonzero weights."""
        return size - 1

    def project(self, x: Array, max_size: int | None = None) -> Array:
        weights, frame = self.decompose(x)
        return self.compose(onto_simplex(weights, self.total, max_size), frame)

    def size(self, x: Array) -> int:
        return int(np.count_nonzero(self.spectrum(x)))


@dataclass(frozen=True)
class SpectraplexDomain(SimplexDomain):
    """`dim` × `dim` positive semidefinite matrices of trace `total`."""

    is_complex: bool = False

    def decompose(self, x: Array) -> tuple[Array, Any]:
        weights, frame = np.linalg.eigh(x)
        return weights[::-1], frame[:, ::-1]

    def compose(self, weights: Array, frame: Any) -> Array:
        used = np.flatnonzero(weights)
        matrix = (frame[:, used] * weights[used]) @ frame[:, used].conj().T
        return (matrix + matrix.conj().T) / 2

    def factor(self, x: Array) -> tuple[Array, Any]:
        # A pivoted Cholesky factor costs m r² where an eigendecomposition costs m³.
        factorise = scipy.linalg.get_lapack_funcs("pstrf", (x,))
        lower, order, rank, _ = factorise(x, tol=1e-14 * self.total, lower=True)
        root = np.tril(lower[:, : max(rank, 1)])[np.argsort(order)]
        frame, lengths, _ = np.linalg.svd(root, full_matrices=False)
        return lengths**2, frame

    def spectrum(self, x: Array) -> Array:
        weights = self.factor(x)[0]
        return np.pad(weights[weights > 1e-10 * self.total], (0, self.dim))[: self.dim]

    def lowest(self, gradient: Array) -> float:
        return self.total * float(np.linalg.eigvalsh(gradient)[0])

    def random_frame(self, rng: np.random.Generator, rank: int) -> Array:
        frame = rng.standard_normal((self.dim, rank))
        return frame + 1j * rng.standard_normal(frame.shape) if self.is_complex else frame

    def random_point(self, rng: np.random.Generator) -> Array:
        frame = self.random_frame(rng, 2)
        return self.compose(np.full(2, self.total / inner(frame, frame)), frame)

    typical_point = random_point

    def centre(self) -> Array:
        identity = np.eye(self.dim, dtype=complex if self.is_complex else float)
        return identity * (self.total / self.dim)

    def freedom(self, size: int) -> int:
        if self.is_complex:
            return size * (2 * self.dim - size) - 1
        return size * self.dim - size * (size - 1) // 2 - 1


Domain = SimplexDomain
