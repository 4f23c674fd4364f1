"""Pauli measurements, applied by a Walsh–Hadamard transform with no Pauli matrix formed."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.core.memory import require_memory


@lru_cache(maxsize=16)
def _hadamard(size: int) -> Array:
    return scipy.linalg.hadamard(size, dtype=float)


def walsh_hadamard(table: Array) -> Array:
    """out[z] = Σⱼ (−1)^(z·j) table[j] along the first axis, as two small matrix products."""
    size = len(table)
    if size <= 32:
        return _hadamard(size) @ table
    low = 1 << (size.bit_length() // 2)
    halfway = _hadamard(size // low) @ table.reshape(size // low, -1)
    return (_hadamard(low) @ halfway.reshape(size // low, low, -1)).reshape(table.shape)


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
    scale: Any = 1.0

    @cached_property
    def n_y(self) -> Array:
        return np.bitwise_count(self.x_masks & self.z_masks)

    @cached_property
    def _plan(self) -> tuple[Array, Array, Array]:
        rows = np.arange(self.dim)[:, None]
        signs = np.array([1.0, -1.0, -1.0, 1.0])[self.n_y % 4] * self.scale
        signs = signs if self.is_complex else signs * (self.n_y % 2 == 0)
        return rows * self.dim + (rows ^ rows.T), self.z_masks * self.dim + self.x_masks, signs

    def forward(self, x: Array) -> Array:
        shuffle, places, signs = self._plan
        merged = x.real + x.imag if np.iscomplexobj(x) else x
        return signs * walsh_hadamard(merged.take(shuffle)).take(places)

    def adjoint(self, r: Array) -> Array:
        shuffle, places, signs = self._plan
        table = np.bincount(places, signs * r / 2, self.dim**2).reshape(self.dim, self.dim)
        half = walsh_hadamard(table).take(shuffle)
        mirrored = half.T.copy()
        if not self.is_complex:
            return half + mirrored
        matrix = np.empty(half.shape, complex)
        np.add(half, mirrored, out=matrix.real)
        np.subtract(half, mirrored, out=matrix.imag)
        return matrix

    def explicit(self) -> Matrix:
        n, dim = self.x_masks.size, self.dim
        require_memory("The Pauli measurements as a matrix for a conic solver", 200.0 * n * dim)
        j = np.arange(dim)
        parity = np.bitwise_count(self.z_masks[:, None] & j) % 2
        entries = self._plan[2][:, None] * (1.0 - 2 * parity)
        columns = j * dim + (j ^ self.x_masks[:, None])
        if self.is_complex:
            columns = 2 * columns + (self.n_y % 2)[:, None]
        shape = n, dim * dim * (1 + self.is_complex)
        return sp.csr_array((entries.ravel(), columns.ravel(), np.arange(n + 1) * dim), shape)


@dataclass(frozen=True, eq=False)
class BasisOperator:
    """B ↦ the probability of each outcome (first axis) in each basis (second), flattened."""

    paulis: PauliOperator

    @classmethod
    def of(cls, x_masks: Array, z_masks: Array, dim: int) -> "BasisOperator":
        """A basis measures each Pauli matrix that has its letters or I."""
        kept = np.arange(dim)[:, None]
        return cls(PauliOperator((kept & x_masks).ravel(), (kept & z_masks).ravel(), dim))

    def forward(self, x: Array) -> Array:
        dim = self.paulis.dim
        return walsh_hadamard(self.paulis.forward(x).reshape(dim, -1)).ravel() / dim

    def adjoint(self, r: Array) -> Array:
        dim = self.paulis.dim
        return self.paulis.adjoint(walsh_hadamard(r.reshape(dim, -1)).ravel() / dim)
