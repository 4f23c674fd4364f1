"""Whether a Hermitian matrix is positive semidefinite, judged relative to its own scale."""

import numpy as np
import scipy.linalg
import scipy.sparse as sp
from scipy.linalg.lapack import dpotrf, zpotrf

from cvxsimplex.core.arrays import Array, Coefficients, Matrix, dense

_ROUNDING = 1e-8  # eigenvalues this far below zero, relative to the diagonal, are put down to it
_LEAST_SIZE = 1e-12  # of the largest diagonal entry, for a row of zeros
_PROOF_STRICTNESS = 1e-5  # of that allowance, where a proof of optimality rests on the answer
_MAX_DENSE_DIM = 5000


def is_semidefinite(matrix: Array, sizes: Array) -> bool:
    """Whether a Hermitian matrix is positive semidefinite, up to the rounding of its entries.

    Entry (i, j) was summed from terms of size √(sizes[i] · sizes[j]).
    """
    if not sizes.any():
        return not matrix.any()
    return has_cholesky_factor(matrix, _ROUNDING * np.maximum(sizes, _LEAST_SIZE * sizes.max()))


def is_convex_on_plane(hessian: Array, sizes: Array) -> bool:
    """Whether a quadratic is convex where Σx is fixed; `sizes` is as for `is_semidefinite`.

    The directions eⱼ − eₖ span that plane, for any one k. The smallest row adds least rounding.
    """
    k = sizes.argmin()
    on_plane = hessian - hessian[k] - hessian[k, :, None] + hessian[k, k]
    return is_semidefinite(on_plane, _PROOF_STRICTNESS * sizes)


def has_cholesky_factor(matrix: Array, shift: Coefficients) -> bool:
    """Whether a Hermitian matrix is positive definite once `shift` is added to its diagonal."""
    shifted = np.array(matrix, dtype=np.result_type(matrix, float))
    np.fill_diagonal(shifted, matrix.diagonal() + shift)
    cholesky = zpotrf if np.iscomplexobj(shifted) else dpotrf
    _, failed_pivot = cholesky(shifted.T, lower=True, overwrite_a=True, clean=False)
    return bool(failed_pivot == 0)


def convexity_shortfall(matrix: Matrix) -> float:
    """An s ≥ 0 for which the Hermitian matrix + sI is positive semidefinite, rounding apart.

    It is the least such s, except for large sparse matrices, where it is Gershgorin's bound.
    """
    diagonal = matrix.diagonal().real
    if not isinstance(matrix, np.ndarray):
        radii = abs(sp.csr_array(matrix)) @ np.ones(diagonal.size) - abs(diagonal)
        gershgorin = max(0.0, float((radii - diagonal).max()))
        if gershgorin == 0 or diagonal.size > _MAX_DENSE_DIM:
            return gershgorin
    if is_semidefinite(dense(matrix), np.abs(diagonal)):
        return 0.0
    (least_eigenvalue,) = scipy.linalg.eigvalsh(dense(matrix), subset_by_index=(0, 0))
    return max(0.0, -float(least_eigenvalue))
