"""Measurements of a Hermitian matrix by its inner products tr(EᵢB) with Hermitian effects Eᵢ."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix, dense_if_filled, hermitian_part
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.operators import CONIC_BYTES_PER_ENTRY, Operator

_MAX_MERGED = 1024  # entries, up to which two subsystems take less time as one


def along_axes(matrices: Sequence[Array], table: Array) -> Array:
    """The Kronecker product of the matrices, times a flat table, without forming it."""
    for matrix in matrices:  # each turn takes the first axis, and leaves its image last
        table = table.reshape(matrix.shape[1], -1).T @ matrix.T
    return table.ravel()


@dataclass(frozen=True, eq=False)
class TensorOperator:
    """B ↦ tr((E₁ ⊗ E₂ ⊗ …) B) for all choices of one effect from each stack, in Kronecker order.

    With B's entries grouped by subsystem, that is one small matrix along each axis.
    """

    stacks: tuple[Array, ...]
    is_complex: bool = True

    @cached_property
    def _merged(self) -> list[Array]:
        merged = [self.stacks[0]]
        for stack in self.stacks[1:]:
            if merged[-1].size * stack.size <= _MAX_MERGED:
                merged[-1] = np.kron(merged[-1], stack)
            else:
                merged.append(stack)
        return merged

    @cached_property
    def _sides(self) -> list[int]:
        return [stack.shape[1] for stack in self._merged]

    @cached_property
    def axis_matrices(self) -> list[Array]:
        """Their Kronecker product maps the `grouped` entries to the probabilities."""
        return [stack.conj().reshape(len(stack), -1) for stack in self._merged]

    @cached_property
    def _axis_adjoints(self) -> list[Array]:
        return [matrix.conj().T for matrix in self.axis_matrices]

    @cached_property
    def _grouping(self) -> Array:
        """The flat places of the entries, with each subsystem's row and column side by side."""
        n = len(self._sides)
        places = np.arange(math.prod(self._sides) ** 2).reshape(self._sides * 2)
        return places.transpose(np.arange(2 * n).reshape(2, n).T.ravel()).ravel()

    @cached_property
    def _ungrouping(self) -> Array:
        return np.argsort(self._grouping).reshape(math.prod(self._sides), -1)

    def grouped(self, x: Array) -> Array:
        return x.take(self._grouping)

    def ungrouped(self, entries: Array) -> Array:
        """The Hermitian part, and for a real B the real part of that."""
        matrix = hermitian_part(entries.take(self._ungrouping))
        return matrix.astype(complex, copy=False) if self.is_complex else matrix.real.copy()

    def forward(self, x: Array) -> Array:
        return np.ascontiguousarray(along_axes(self.axis_matrices, self.grouped(x)).real)

    def adjoint(self, r: Array) -> Array:
        return self.ungrouped(along_axes(self._axis_adjoints, r))

    def explicit(self) -> Matrix:
        n_nonzeros = math.prod(int(np.count_nonzero(stack)) for stack in self.stacks)
        what = "The effects as a matrix for a conic solver"
        require_memory(what, CONIC_BYTES_PER_ENTRY * n_nonzeros)
        factors = [sp.csr_array(matrix) for matrix in self.axis_matrices]
        product = reduce(lambda left, right: sp.kron(left, right, "csr"), factors)
        on_entries = product[:, self._ungrouping.ravel()]
        if self.is_complex:  # Re(w z) = Re w · Re z − Im w · Im z
            on_entries = sp.kron(on_entries, [[1, 1j]], "csr")
        matrix = sp.csr_array(on_entries.real)
        matrix.eliminate_zeros()
        return dense_if_filled(matrix)


@dataclass(frozen=True, eq=False)
class Congruent:
    """B ↦ inner(W B Wᴴ)."""

    W: Array
    inner: Operator

    def forward(self, x: Array) -> Array:
        return self.inner.forward(self.W @ x @ self.W.conj().T)

    def adjoint(self, r: Array) -> Array:
        return hermitian_part(self.W.conj().T @ self.inner.adjoint(r) @ self.W)

    def explicit(self) -> Matrix:
        raise NotImplementedError("Only native solvers are given this operator.")
