"""Where the power steps start: at the features that are likeliest to be in a sparse component.

Three rankings choose them: by variance, by weight in the leading eigenvector, and by Σⱼ Σᵢⱼ⁶ over
j ≠ i. The last follows a feature's few largest covariances, which mark a sparse component even
where all the variances are equal.
"""

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.mixed_norm import unit_columns
from cvxsimplex.solvers.factored.sparse_pca.covariance import Covariance

_STARTS_PER_RANKING = 16
_SUBSPACE_WIDTH = 4  # of the subspace iteration for the leading eigenvector
_SUBSPACE_STEPS = 3
_MAX_SCANNED = 2000  # features, of the largest variances, whose covariances are all formed
_ROWS_AT_ONCE = 128  # of Σ, in that scan
_LEAST_SQUARE = 1e-10  # its cube is still a normal single-precision number; denormal ones are slow


def starting_images(S: Covariance) -> Array:
    """As columns, multiples of Σeᵢ for the chosen features, and a nearly leading eigenvector."""
    rough = S.single_precision
    by_variance = np.argsort(-S.diagonal, kind="stable")

    eigenvector = _nearly_leading_eigenvector(rough, by_variance[:_SUBSPACE_WIDTH])
    by_eigenvector = np.argsort(-np.abs(eigenvector[:, 0]))

    scanned = np.sort(by_variance[:_MAX_SCANNED])
    among_scanned = rough.restrict(scanned) if scanned.size < S.n_features else rough
    by_covariances = scanned[np.argsort(-_sums_of_sixth_powers(among_scanned))]

    rankings = (by_variance, by_eigenvector, by_covariances)
    chosen = np.unique([ranking[:_STARTS_PER_RANKING] for ranking in rankings])
    return np.hstack([rough.times(unit_columns(S.n_features, chosen)), eigenvector])


def _nearly_leading_eigenvector(S: Covariance, features: Indices) -> Array:
    """As a column, by subspace iteration from these features."""
    images = S.times(unit_columns(S.n_features, features))
    for _ in range(_SUBSPACE_STEPS):
        images = S.times(np.linalg.qr(images).Q)
    return np.linalg.svd(images, full_matrices=False).U[:, :1]


def _sums_of_sixth_powers(S: Covariance) -> Array:
    """Of each row of Σ, off the diagonal. Only the blocks of the upper triangle are formed."""
    sums = np.zeros(S.n_features)
    for start in range(0, S.n_features, _ROWS_AT_ONCE):
        stop = start + _ROWS_AT_ONCE
        powers = np.square(S.block(slice(start, stop), slice(start, None)))
        np.fill_diagonal(powers, 0.0)
        np.maximum(powers, _LEAST_SQUARE, out=powers)
        powers *= powers * powers
        sums[start:stop] += powers.sum(axis=1)
        sums[stop:] += powers[:, _ROWS_AT_ONCE:].sum(axis=0)
    return sums
