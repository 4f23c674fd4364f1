"""Expressions in which each entry depends on one entry of the variable."""

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.expressions.affine import Affine
from cvxsimplex.expressions.matrices import Nonzeros, count_nonzero
from cvxsimplex.expressions.weights import Weights


def single_entries(weights: Weights, n_rows: int) -> Nonzeros:
    """The nonzeros that are alone in their rows."""
    matrix = weights.matrix
    if weights.scale == 0:
        return Nonzeros.none()
    if matrix is None:
        return Nonzeros(np.arange(n_rows), np.arange(n_rows), np.full(n_rows, float(weights.scale)))
    if isinstance(matrix, np.ndarray):
        rows = np.flatnonzero(np.count_nonzero(matrix, axis=1) == 1)
        columns = np.abs(matrix[rows]).argmax(axis=1)
        return Nonzeros(rows, columns, weights.scale * matrix[rows, columns])
    by_rows = sp.csr_array(matrix, copy=True)
    by_rows.eliminate_zeros()
    rows = np.flatnonzero(np.diff(by_rows.indptr) == 1)
    stored = by_rows.indptr[rows]
    values = weights.scale * by_rows.data[stored]
    return Nonzeros(rows, by_rows.indices[stored], values)  # type: ignore[arg-type]


def entrywise(affine: Affine) -> tuple[Indices, Array] | None:
    """Return (places, coefficients) if the expression is coefficients · x[places] + offset."""
    if affine.rest:
        return None
    matrix = affine.weights.matrix
    if isinstance(matrix, np.ndarray) and np.count_nonzero(matrix[0]) > 1:
        return None  # a design matrix is ruled out without a pass over it
    n_rows = affine.offset.size
    singles = single_entries(affine.weights, n_rows)
    if matrix is not None and count_nonzero(matrix) > singles.rows.size:
        return None
    places = np.zeros(n_rows, dtype=np.intp)
    places[singles.rows] = singles.columns
    coefficients = np.zeros(n_rows)
    coefficients[singles.rows] = singles.values
    return places, coefficients
