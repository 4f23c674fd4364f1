"""The inverse of A[rows, columns], as that square part of a matrix grows, changes and shrinks.

Row a of the inverse belongs to `columns[a]`, and its column b to `rows[b]`. Each change is one
rank-one update. The arrays have room to spare, and only their first `size` places count.
"""

from typing import NamedTuple

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.runtime.jit import inlined_kernel, inner_kernel


class Basis(NamedTuple):
    columns: Indices
    rows: Indices
    inverse: Array
    size: Indices  # one entry, so that kernels can change it

    @classmethod
    def empty(cls, capacity: int) -> "Basis":
        columns, rows = np.zeros((2, capacity), dtype=np.intp)
        return cls(columns, rows, np.empty((capacity, capacity)), np.zeros(1, dtype=np.intp))


@inner_kernel
def add_multiple(target: Array, factor: float, source: Array, size: int) -> None:
    for j in range(size):
        target[j] += factor * source[j]


@inlined_kernel
def extend(basis: Basis, column: int, entries: Array) -> None:
    """Add a column, which has these entries in A, and with it a row that only holds it in place.

    That row is none of A's, so the next change must replace or remove it.
    """
    size = basis.size[0]
    inverse = basis.inverse
    for a in range(size):
        total = 0.0
        for b in range(size):
            total += inverse[a, b] * entries[basis.rows[b]]
        inverse[a, size] = -total
        inverse[size, a] = 0.0
    inverse[size, size] = 1.0
    basis.columns[size] = column
    basis.size[0] = size + 1


@inlined_kernel
def replace_row(basis: Basis, b: int, row: int, combination: Array) -> None:
    """Put a row in place b. On the basis's columns, it is this combination of the basis's rows."""
    size = basis.size[0]
    for a in range(size):
        ratio = basis.inverse[a, b] / combination[b]
        add_multiple(basis.inverse[a], -ratio, combination, size)
        basis.inverse[a, b] = ratio
    basis.rows[b] = row


@inlined_kernel
def remove(basis: Basis, a: int, b: int) -> None:
    """Take out the column in place a, and the row in place b. The last ones take their places."""
    last = basis.size[0] - 1
    inverse = basis.inverse
    for other in range(last + 1):
        if other != a:
            add_multiple(inverse[other], -inverse[other, b] / inverse[a, b], inverse[a], last + 1)
    for other in range(last + 1):
        inverse[a, other] = inverse[last, other]
    for other in range(last):
        inverse[other, b] = inverse[other, last]
    basis.columns[a] = basis.columns[last]
    basis.rows[b] = basis.rows[last]
    basis.size[0] = last
