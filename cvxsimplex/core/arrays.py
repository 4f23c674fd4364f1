"""The types of arrays, and the few operations that treat all their kinds alike."""

import math
from typing import Any, Protocol, TypeAlias, cast

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

SparseMatrix: TypeAlias = sp.csr_array | sp.csc_array
Array: TypeAlias = NDArray[Any]  # real or complex, in double precision
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
Matrix: TypeAlias = Array | SparseMatrix
Coefficients: TypeAlias = Array | float  # one for each entry, or one for all

DENSE_FROM = 1 / 4  # the share of stored entries from which dense products are the faster ones
_VERY_SPARSE = 1 / 20  # the share under which a sparse factorisation wins too
_LARGE = 40_000  # entries, up to which a dense solve is over before a sparse one is set up


def inner(a: Array, b: Array) -> float:
    """The real inner product of two vectors or Hermitian matrices."""
    return float(np.vdot(a, b).real)


def norm(x: Array) -> float:
    """The Euclidean or Frobenius norm, in a third of the time of NumPy's on a short vector."""
    return math.sqrt(inner(x, x))


def hermitian_part(x: Array) -> Array:
    """(x + xᴴ) / 2, which leaves a real vector as it is."""
    return (x + x.conj().T) / 2


class HasDenseForm(Protocol):
    """A sparse array of any format, as products and reductions give."""

    def toarray(self) -> Array: ...


def dense(matrix: Array | HasDenseForm) -> Array:
    return matrix.toarray() if hasattr(matrix, "toarray") else matrix


def is_mostly_filled(matrix: Matrix) -> bool:
    """The one rule for whether a matrix is better held dense. A dense one always is."""
    n_rows, n_columns = matrix.shape
    return matrix.size >= DENSE_FROM * n_rows * n_columns  # a sparse one's size is what it stores


def dense_if_filled(matrix: Matrix) -> Matrix:
    return dense(matrix) if is_mostly_filled(matrix) else matrix


def entries_at(coefficients: Coefficients, support: Indices) -> Coefficients:
    is_for_each_entry = isinstance(coefficients, np.ndarray) and coefficients.ndim > 0
    return cast(Array, coefficients)[support] if is_for_each_entry else coefficients


def unit_vector(dim: int, place: int) -> Array:
    vector = np.zeros(dim)
    vector[place] = 1.0
    return vector


def is_diagonal(matrix: Matrix) -> bool:
    if not isinstance(matrix, np.ndarray):
        return bool(matrix.count_nonzero() == np.count_nonzero(matrix.diagonal()))
    if matrix[0, 1:].any():  # which spares a covariance the whole pass
        return False
    return bool(np.count_nonzero(matrix) == np.count_nonzero(matrix.diagonal()))


def is_large_and_sparse(n_entries: float, n_nonzeros: float) -> bool:
    """Whether matrices with so many are better left to a sparse solver than to a dense one."""
    return n_entries > _LARGE and n_nonzeros < _VERY_SPARSE * n_entries


def powers_of_two(sizes: Coefficients) -> Array:
    """The nearest power of two to each size; 1 where the size says nothing."""
    with np.errstate(all="ignore"):
        nearest = 2.0 ** np.round(np.log2(sizes))
        return np.where(np.isfinite(sizes) & (sizes > 0), nearest, 1.0)[()]


def power_of_two(size: float) -> float:
    return float(powers_of_two(size))
