"""Looking at the entries of a matrix that may be dense or sparse.

SciPy's stubs mistype several operations on a `Matrix`, hence the comments for mypy.
"""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices, Mask, Matrix, dense


@dataclass(frozen=True)
class Nonzeros:
    """Some nonzero entries of a matrix, row by row."""

    rows: Indices
    columns: Indices
    values: Array

    @classmethod
    def none(cls) -> "Nonzeros":
        return cls(np.arange(0), np.arange(0), np.empty(0))

    @classmethod
    def of(cls, matrix: Matrix) -> "Nonzeros":
        if isinstance(matrix, np.ndarray):
            rows, columns = matrix.nonzero()
            return cls(rows, columns, matrix[rows, columns])
        stored = sp.csr_array(matrix).tocoo()
        entries = cls(stored.row, stored.col, stored.data)  # type: ignore[arg-type]
        return entries.where(stored.data != 0)

    def where(self, is_kept: Mask) -> "Nonzeros":
        return Nonzeros(self.rows[is_kept], self.columns[is_kept], self.values[is_kept])


def magnitudes(matrix: Matrix) -> Matrix:
    return abs(matrix)  # type: ignore[return-value]


def largest_by_row(matrix: Matrix) -> Array:
    """The largest magnitude in each row."""
    largest = magnitudes(matrix).max(axis=1)
    return np.ravel(dense(largest))


def only_entries_above(matrix: Matrix, floors: Matrix) -> Matrix:
    """The matrix with zeros wherever its magnitude is not above the floor."""
    is_above = magnitudes(matrix) > floors
    return matrix * is_above  # type: ignore[return-value]


def count_nonzero(matrix: Matrix) -> int:
    if isinstance(matrix, np.ndarray):
        return int(np.count_nonzero(matrix))
    return int(matrix.count_nonzero())


def nonzeros_by_row(matrix: Matrix) -> Indices:
    return np.ravel((matrix != 0).sum(axis=1))  # type: ignore[union-attr]


def rows_of(matrix: Matrix, is_kept: Mask) -> Matrix:
    if isinstance(matrix, np.ndarray):
        return matrix[is_kept]
    return sp.csr_array(matrix)[is_kept]
