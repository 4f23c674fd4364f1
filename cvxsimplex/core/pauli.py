"""Pauli measurements, applied by a Walsh–Hadamard transform with no Pauli matrix formed.

A Pauli matrix is two bit masks, with a bit for each qubit: x marks its factors X and Y, and z its
factors Z and Y. Below, a·b is the number of bits that two masks share.
"""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Coefficients, Indices, Matrix
from cvxsimplex.core.memory import require_memory

_MAX_DIRECT_SIZE = 32  # up to this, the transform is one matrix product
_CACHED_SIZES = 16
_CONIC_BYTES_PER_ENTRY = 200.0  # of a sparse matrix, through the copies that CVXPY makes of it
_PHASE_SIGNS = np.array([1.0, -1.0, -1.0, 1.0])  # Re iᵏ − Im iᵏ, which has period 4 in k


@lru_cache(maxsize=_CACHED_SIZES)
def _hadamard(size: int) -> Array:
    return scipy.linalg.hadamard(size, dtype=float)


def walsh_hadamard(table: Array) -> Array:
    """out[z] = Σⱼ (−1)^(z·j) table[j] along the first axis, as two small matrix products."""
    size = len(table)
    if size <= _MAX_DIRECT_SIZE:
        return _hadamard(size) @ table
    # The transform factors into one over the high bits of j, and one over the low bits.
    low_size = 1 << (size.bit_length() // 2)
    high_size = size // low_size
    halfway = _hadamard(high_size) @ table.reshape(high_size, -1)
    return (_hadamard(low_size) @ halfway.reshape(high_size, low_size, -1)).reshape(table.shape)


@dataclass(frozen=True, eq=False)
class PauliOperator:
    """B ↦ scale · tr(PᵢB), for Hermitian B.

    With masks x and z, tr(PB) = i^(x·z) Σⱼ (−1)^(z·j) B[j, j xor x]. That sum is real or
    imaginary by the parity of x·z, so one real transform of Re B + Im B gives all of them.
    """

    x_masks: Array
    z_masks: Array
    dim: int
    is_complex: bool = True
    scale: Coefficients = 1.0

    @cached_property
    def n_y(self) -> Array:
        """The number of factors Y in each matrix, x·z."""
        return np.bitwise_count(self.x_masks & self.z_masks)

    @cached_property
    def _xor_places(self) -> Indices:
        """At [j, x], the flat index of [j, j xor x]. As a permutation it undoes itself."""
        j = np.arange(self.dim)[:, None]
        return j * self.dim + (j ^ j.T)

    @cached_property
    def _places(self) -> Indices:
        """The flat index of each matrix's [z, x] in the transformed table."""
        return self.z_masks * self.dim + self.x_masks

    @cached_property
    def _factors(self) -> Array:
        """The scale, with the sign from i^(x·z). A real B has no part along an imaginary P."""
        factors = _PHASE_SIGNS[self.n_y % _PHASE_SIGNS.size] * self.scale
        return factors if self.is_complex else np.where(self.n_y % 2 == 0, factors, 0.0)

    def forward(self, x: Array) -> Array:
        merged = x.real + x.imag if np.iscomplexobj(x) else x
        return self._factors * walsh_hadamard(merged.take(self._xor_places)).take(self._places)

    def adjoint(self, r: Array) -> Array:
        table = np.bincount(self._places, self._factors * r / 2, self.dim**2)
        half = walsh_hadamard(table.reshape(self.dim, self.dim)).take(self._xor_places)
        mirrored = half.T.copy()
        if not self.is_complex:
            return half + mirrored
        matrix = np.empty(half.shape, complex)
        np.add(half, mirrored, out=matrix.real)
        np.subtract(half, mirrored, out=matrix.imag)
        return matrix

    def explicit(self) -> Matrix:
        """The map as a sparse matrix on the `coordinates` of B, with `dim` entries in a row."""
        n_rows = self.x_masks.size
        dim = self.dim
        what = "The Pauli measurements as a matrix for a conic solver"
        require_memory(what, _CONIC_BYTES_PER_ENTRY * n_rows * dim)
        j = np.arange(dim)
        parity = np.bitwise_count(self.z_masks[:, None] & j) % 2
        entries = self._factors[:, None] * (1.0 - 2 * parity)
        columns = j * dim + (j ^ self.x_masks[:, None])
        n_columns = dim * dim
        if self.is_complex:  # real and imaginary parts alternate
            columns = 2 * columns + (self.n_y % 2)[:, None]
            n_columns *= 2
        row_starts = np.arange(n_rows + 1) * dim
        return sp.csr_array((entries.ravel(), columns.ravel(), row_starts), (n_rows, n_columns))


@dataclass(frozen=True, eq=False)
class BasisOperator:
    """B ↦ the probability of each outcome (first axis) in each basis (second), flattened."""

    paulis: PauliOperator

    @classmethod
    def of(cls, x_masks: Array, z_masks: Array, dim: int) -> "BasisOperator":
        """A basis measures each Pauli matrix that has its letters or I."""
        kept_qubits = np.arange(dim)[:, None]
        measured_x = (kept_qubits & x_masks).ravel()
        measured_z = (kept_qubits & z_masks).ravel()
        return cls(PauliOperator(measured_x, measured_z, dim))

    def forward(self, x: Array) -> Array:
        dim = self.paulis.dim
        return walsh_hadamard(self.paulis.forward(x).reshape(dim, -1)).ravel() / dim

    def adjoint(self, r: Array) -> Array:
        dim = self.paulis.dim
        return self.paulis.adjoint(walsh_hadamard(r.reshape(dim, -1)).ravel() / dim)

    def explicit(self) -> Matrix:
        """The map as a sparse matrix on the `coordinates` of B."""
        dim = self.paulis.dim
        n_bases = self.paulis.x_masks.size // dim
        transform = sp.kron(_hadamard(dim) / dim, sp.eye_array(n_bases), format="csr")
        return transform @ self.paulis.explicit()
