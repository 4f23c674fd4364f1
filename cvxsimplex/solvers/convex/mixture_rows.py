"""A matrix of likelihoods, with one row for each observation, checked and at a safe scale."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Mask, Matrix, dense
from cvxsimplex.core.errors import InputError

_SAFE_RANGE = 1e100  # of a row's mean, above or below one


@dataclass(frozen=True, eq=False)
class MixtureRows:
    """The rows that count, their `shares` of the weight, and their likelihoods at equal weights."""

    likelihoods: Matrix
    shares: Array
    even_mixture: Array

    @classmethod
    def checked(cls, L: Matrix, row_weights: Array, name: str) -> "MixtureRows":
        """An error names the first bad row of the matrix, which the user knows as `name`."""
        even_mixture = L @ np.full(L.shape[1], 1 / L.shape[1])
        if not (np.isfinite(even_mixture).all() and L.min() >= 0):
            is_bad = ~np.isfinite(even_mixture) | (np.ravel(dense(L.min(axis=1))) < 0)
            raise InputError(
                f"Row {is_bad.argmax()} of {name} has a NaN, infinite or negative entry; "
                "fix or drop it."
            )
        is_used = row_weights > 0
        is_safe = even_mixture.min() > 1 / _SAFE_RANGE and even_mixture.max() < _SAFE_RANGE
        if is_used.all() and is_safe:
            return cls(L, row_weights / row_weights.sum(), even_mixture)
        return cls.checked(_normalised_rows(L, is_used, name), row_weights[is_used], name)


def from_logs(logs: Array) -> Array:
    """Likelihoods whose largest in each row is one. A row of −∞ gives zeros."""
    with np.errstate(invalid="ignore"):
        shifted = logs - np.maximum(logs.max(axis=1, keepdims=True), np.finfo(float).min)
    return np.exp(shifted, out=shifted)


def _normalised_rows(L: Matrix, is_used: Mask, name: str) -> Matrix:
    """The rows in use, each over its largest entry."""
    largest = np.ravel(dense(L.max(axis=1)))
    if (is_empty := is_used & (largest == 0)).any():
        raise InputError(
            f"Row {is_empty.argmax()} of {name} is all zero, so no mixture can explain it. If its "
            "likelihoods underflowed, pass their logarithms to mixture_weights with log=True."
        )
    if isinstance(L, np.ndarray):
        return L[is_used] / largest[is_used, None]
    rows = sp.csr_array(L[np.flatnonzero(is_used)])
    rows.data /= np.repeat(largest[is_used], np.diff(rows.indptr))  # 1 / largest could overflow
    return rows
