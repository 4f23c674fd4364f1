"""Users' data as clean float arrays, or an error that says what to change."""

import math
from collections.abc import Iterator, ValuesView
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.core.errors import InputError
from cvxsimplex.inputs.labels import rows_like


def as_array(
    name: str,
    data: Any,
    ndim: tuple[int, ...] | None = None,
    *,
    sparse: bool = False,
    complex_ok: bool = False,
    finite: bool = True,
) -> Matrix:
    """Return `data` in double precision, without a copy where it already is.

    With `finite=False` the caller checks for NaN itself, on a pass that it makes anyway.
    """
    if type(data) is not np.ndarray or data.dtype != np.float64:
        data = _convert(name, data, sparse, complex_ok)
    if ndim is not None and data.ndim not in ndim:
        wanted = " or ".join(map(str, ndim))
        raise InputError(f"{name} must have {wanted} dimension(s), but has shape {data.shape}.")
    if 0 in data.shape:
        raise InputError(f"{name} is empty (shape {data.shape}); pass at least one entry.")
    if finite:
        require_finite(name, data)
    return data


def _convert(name: str, data: Any, sparse: bool, complex_ok: bool) -> Matrix:
    require_unmasked(name, data)
    try:
        if sp.issparse(data):
            data = sp.csc_array(data, copy=True) if sparse and data.ndim == 2 else data.toarray()
        else:
            data = np.asarray(list(data) if isinstance(data, Iterator | ValuesView) else data)
        if data.dtype.kind in "USMm":
            raise TypeError(f"its entries have type {data.dtype}")
        data = data.astype(complex if data.dtype.kind == "c" else float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array of numbers: {error}.") from error
    if data.dtype.kind == "c" and not complex_ok:
        raise InputError(f"{name} must be real, but is complex.")
    return data


def require_unmasked(name: str, data: Any) -> None:
    """NumPy's conversions, and so scikit-learn's, would use the numbers under a mask."""
    parts = data if isinstance(data, list | tuple) else [data]
    if any(map(np.ma.is_masked, parts)):
        raise InputError(f"{name} has masked entries; drop or fill them.")


def is_finite(data: Matrix) -> bool:
    """Whether the sum of squares is finite, which takes one pass and no memory."""
    flat = np.ravel(data.data if sp.issparse(data) else data, order="K")
    return math.isfinite(abs(np.vdot(flat, flat)))


def require_finite(name: str, data: Matrix) -> None:
    """Raise an error that names the first NaN or infinite entry, if there is one."""
    if is_finite(data):
        return
    if sp.issparse(data):
        listed = data.tocoo()
        bad = np.transpose(listed.coords)[~np.isfinite(listed.data)]
    else:
        bad = np.argwhere(~np.isfinite(np.atleast_1d(data)))
    if not len(bad):
        raise InputError(f"The squares of {name} overflow; divide the data by a constant.")
    where = ", ".join(map(str, bad[0]))
    raise InputError(f"{name} contains NaN or infinity, first at [{where}]; drop or fill it.")


def require_same_rows(X: Matrix, name: str, data: Array) -> None:
    if X.shape[0] != data.shape[0]:
        raise InputError(
            f"X has {X.shape[0]} rows but {name} has {data.shape[0]}; they must be equal."
        )


def as_row_weights(X: Any, weights: Any, n_rows: int) -> Array:
    """Return nonnegative weights, one for each row of `X`, that are not all zero."""
    weights = as_array("sample_weight", rows_like(X, "sample_weight", weights), (0, 1))
    if weights.ndim == 1 and weights.size != n_rows:
        raise InputError(f"sample_weight has {weights.size} entries for {n_rows} rows.")
    if weights.min() < 0 or not weights.any():
        raise InputError("sample_weight must be nonnegative, with at least one non-zero weight.")
    return np.broadcast_to(weights, n_rows)


def as_hermitian(name: str, data: Any) -> Array:
    """Return the Hermitian part of a matrix that is Hermitian up to single-precision rounding."""
    matrix = as_array(name, data, (2,), complex_ok=True)
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"{name} must be square, but has shape {matrix.shape}.")
    adjoint = matrix.conj().T
    if np.abs(matrix - adjoint).max() > 1e-6 * np.abs(matrix).max():
        raise InputError(
            f"{name} is not symmetric or Hermitian; pass (A + A.conj().T) / 2 if that is meant."
        )
    return (matrix + adjoint) / 2
