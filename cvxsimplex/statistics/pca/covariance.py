"""The covariance of samples, in the form that is cheapest to work with; or a given one, checked."""

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix, dense, is_mostly_filled
from cvxsimplex.core.definiteness import is_semidefinite
from cvxsimplex.solvers.factored.sparse_pca.covariance import Covariance

_FORMED_UNDER = 2000  # features; the covariance is formed if they are also fewer than the samples
_ROUNDING_OF_MEAN = 1e-12  # relative
_MAX_CHECKED = 2000  # features; a wider matrix is checked only on its leading block
_PRINTED_ROUNDING = 1e6  # widens the usual allowance, since printed correlations are rounded


def sample_covariance(X: Matrix, mean: Array) -> Covariance:
    """(X − mean)ᵀ (X − mean) / (n − 1), for n samples in the rows of X."""
    n, d = X.shape
    if sp.issparse(X) and not is_mostly_filled(X):  # centring would fill X in
        removed = mean[:, None] * np.sqrt(n / (n - 1))
        return Covariance(sp.csc_array(X) / np.sqrt(n - 1), is_root=True, removed=removed)
    root = _centred(dense(X), mean)
    root /= np.sqrt(n - 1)
    if d < min(n, _FORMED_UNDER):
        return Covariance.from_matrix(root.T @ root, is_root=False)
    return Covariance.from_matrix(root, is_root=True)


def _centred(X: Array, mean: Array) -> Array:
    """X − mean, with exact zeros for a constant feature whose mean was rounded."""
    centred = np.subtract(X, mean, order="F")
    suspects = np.flatnonzero(np.abs(centred[0]) <= _ROUNDING_OF_MEAN * np.abs(mean))
    is_constant = np.ptp(centred[:, suspects], axis=0) == 0
    centred[:, suspects[is_constant]] = 0.0
    return centred


def is_covariance(matrix: Array) -> bool:
    """Whether a Hermitian matrix is real and, as far as is checked, positive semidefinite."""
    if np.iscomplexobj(matrix) or matrix.diagonal().min() < 0:
        return False
    block = matrix[:_MAX_CHECKED, :_MAX_CHECKED]
    return is_semidefinite(block, _PRINTED_ROUNDING * block.diagonal())
