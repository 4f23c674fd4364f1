"""Users' data as clean float arrays, or an error that says what to change."""

import math
from collections.abc import Iterator, ValuesView
from typing import Literal, cast, overload

import numpy as np
import scipy.sparse as sp
from scipy.sparse.linalg import LinearOperator

from cvxsimplex.core.arrays import Array, Indices, Matrix, SparseMatrix, unit_vector
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.memory import require_memory
from cvxsimplex.inputs.labels import rows_like

_TEXT_AND_TIME_KINDS = "USMm"  # of NumPy's types; it would convert these to numbers without a word
_BYTES_PER_ENTRY = 32.0  # of a complex matrix and its copy
_MAX_ASYMMETRY = 1e-6  # of the largest entry: rounding in single precision


@overload
def as_array(
    name: str,
    data: object,
    ndim: tuple[int, ...] | None = ...,
    *,
    sparse: Literal[False] = ...,
    complex_ok: bool = ...,
    finite: bool = ...,
) -> Array: ...


@overload
def as_array(
    name: str,
    data: object,
    ndim: tuple[int, ...] | None = ...,
    *,
    sparse: bool,
    complex_ok: bool = ...,
    finite: bool = ...,
) -> Matrix: ...


def as_array(
    name: str,
    data: object,
    ndim: tuple[int, ...] | None = None,
    *,
    sparse: bool = False,
    complex_ok: bool = False,
    finite: bool = True,
) -> Matrix:
    """Return `data` in double precision, without a copy where it already is.

    Args:
        name: What error messages call the data.
        ndim: The numbers of dimensions that are allowed; any by default.
        sparse: Whether a sparse matrix stays sparse. It then has compressed columns.
        finite: False if the caller checks for NaN itself, on a pass that it makes anyway.
    """
    array: Matrix
    if type(data) is np.ndarray and data.dtype == np.float64:
        array = data
    else:
        array = _converted(name, data, sparse, complex_ok)
    if ndim is not None and array.ndim not in ndim:
        wanted = " or ".join(map(str, ndim))
        raise InputError(f"{name} must have {wanted} dimension(s), but has shape {array.shape}.")
    if 0 in array.shape:
        raise InputError(f"{name} is empty (shape {array.shape}); pass at least one entry.")
    if finite:
        require_finite(name, array)
    return array


def _converted(name: str, data: object, keep_sparse: bool, complex_ok: bool) -> Matrix:
    require_unmasked(name, data)
    try:
        array = _of_any_type(data, keep_sparse)
        if array.dtype.kind in _TEXT_AND_TIME_KINDS:
            raise TypeError(f"its entries have type {array.dtype}")
        is_complex = array.dtype.kind == "c"
        array = array.astype(complex if is_complex else float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}.") from error
    if is_complex and not complex_ok:
        raise InputError(f"{name} must be real, but is complex.")
    return array


def _of_any_type(data: object, keep_sparse: bool) -> Matrix:
    """An array whose entries still have the type that they came with."""
    if sp.issparse(data):
        matrix = cast(SparseMatrix, data)  # every format has what is used here
        if keep_sparse and matrix.ndim == 2:
            return sp.csc_array(matrix, copy=True)
        return matrix.toarray()
    if isinstance(data, LinearOperator):
        require_memory(
            f"An operator of shape {data.shape} as a matrix",
            _BYTES_PER_ENTRY * math.prod(data.shape),
        )
        return operator_columns(data, np.arange(data.shape[1]))
    if isinstance(data, Iterator | ValuesView):
        return np.asarray(list(data))
    return np.asarray(data)


def operator_columns(operator: LinearOperator, places: Indices) -> Array:
    """By one product for each, since a user's `matvec` may take only vectors."""
    n_columns = operator.shape[1]
    return np.transpose([operator.matvec(unit_vector(n_columns, place)) for place in places])


def require_unmasked(name: str, data: object) -> None:
    """NumPy's conversions, and so scikit-learn's, would use the numbers under a mask."""
    parts = data if isinstance(data, list | tuple) else [data]
    if any(map(np.ma.is_masked, parts)):
        raise InputError(f"{name} has masked entries; drop or fill them.")


def is_finite(data: Matrix) -> bool:
    """Whether the sum of squares is finite, which takes one pass and no memory."""
    entries = np.ravel(data.data if sp.issparse(data) else data, order="K")
    return math.isfinite(abs(np.vdot(entries, entries)))


def require_finite(name: str, data: Matrix) -> None:
    """Raise an error that names the first NaN or infinite entry, if there is one."""
    if is_finite(data):
        return
    places = _places_not_finite(data)
    if len(places) == 0:
        raise InputError(f"The squares of {name} overflow; divide the data by a constant.")
    first = ", ".join(map(str, places[0]))
    raise InputError(f"{name} contains NaN or infinity, first at [{first}]; drop or fill it.")


def _places_not_finite(data: Matrix) -> Array:
    """One row of indices for each entry that is NaN or infinite."""
    if sp.issparse(data):
        stored = data.tocoo()
        return np.transpose(stored.coords)[~np.isfinite(stored.data)]
    return np.argwhere(~np.isfinite(np.atleast_1d(data)))


def require_same_rows(X: Matrix, name: str, data: Matrix) -> None:
    if X.shape[0] != data.shape[0]:
        raise InputError(
            f"X has {X.shape[0]} rows but {name} has {data.shape[0]}; they must be equal."
        )


def as_row_weights(X: object, weights: object, n_rows: int) -> Array:
    """Return nonnegative weights, one for each row of `X`, that are not all zero."""
    array = as_array("sample_weight", rows_like(X, "sample_weight", weights), (0, 1))
    if array.ndim == 1 and array.size != n_rows:
        raise InputError(f"sample_weight has {array.size} entries for {n_rows} rows.")
    if array.min() < 0 or not array.any():
        raise InputError("sample_weight must be nonnegative, with at least one non-zero weight.")
    return np.broadcast_to(array, n_rows)


def as_hermitian(name: str, data: object, ndim: int = 2) -> Array:
    """Return the Hermitian part of a matrix that is Hermitian up to single-precision rounding.

    With more dimensions, the last two hold such matrices.
    """
    matrix = as_array(name, data, (ndim,), complex_ok=True)
    if matrix.shape[-2] != matrix.shape[-1]:
        raise InputError(f"{name} must be square, but has shape {matrix.shape}.")
    adjoint = matrix.conj().mT
    asymmetry = np.abs(matrix - adjoint).max(axis=(-2, -1))
    if (asymmetry > _MAX_ASYMMETRY * np.abs(matrix).max(axis=(-2, -1))).any():
        raise InputError(
            f"{name} is not symmetric or Hermitian; pass (A + A.conj().T) / 2 if that is meant."
        )
    return (matrix + adjoint) / 2
