"""The diagonal d that is taken out of a quadratic Q, so that Q − diag d stays semidefinite.

The perspective bound grows with d. A factor model has its specific variances, and any other Q gets
a d from a small semidefinite programme.

Source: Frangioni and Gentile, "SDP diagonalizations and perspective cuts for a class of
nonseparable MIQP", Operations Research Letters 35 (2007).
"""

import numpy as np
from scipy.linalg.lapack import dpotrf, dpotri, dpotrs

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.options import Options

_SAMPLE = 60  # coordinates, which must be clearly more than the factors
_SPARE_RANK = 5
_RANK_CUTOFF = 1e-6  # of the largest singular value, which allows for single precision
_MOST_LOST = 0.01  # of the typical specific variance, to the error in the factors

_BARRIERS = (1.0, 0.2, 0.04, 0.008)  # the weights μ of log det, where the others average one
_MAX_NEWTON_STEPS = 12  # for each of them
_CENTRED = 0.05  # of μ · n: a Newton decrement that ends them
_TO_FLOOR = 0.9  # the share of the way there that a step may go
_MAX_HALVINGS = 40
_OFF_BOUNDARY = 0.7  # of a step that had to be halved
_SHARE_OF_TIME = 0.5


def specific_variances(Q: Array) -> Array | None:
    """The d for which Q − diag d has a low rank, or None if there is none.

    Off the diagonal Q is that matrix L. So for disjoint I and J, and any j in neither,
    Lⱼⱼ = Q[j, J] Q[I, J]⁺ Q[I, j]. What the factors of L then leave unexplained comes off d.
    """
    if len(Q) < 4 * _SAMPLE:
        return None
    samples = np.random.default_rng(0).permutation(len(Q))[: 4 * _SAMPLE].reshape(2, 2, _SAMPLE)
    first, second = (_common_variances(Q, *pair) for pair in samples)
    if first is None or second is None:
        return None
    first[samples[0]] = second[samples[0]]
    d = Q.diagonal() - first
    chosen = samples[0].ravel()
    rows = Q[chosen]
    rows[np.arange(chosen.size), chosen] -= d[chosen]
    eigenvalues, eigenvectors = np.linalg.eigh(rows[:, chosen])
    is_factor = eigenvalues > _RANK_CUTOFF * Q.diagonal()[chosen].max()
    loadings = (eigenvectors[:, is_factor] / np.sqrt(eigenvalues[is_factor])).T @ rows
    residual = loadings.T @ loadings
    residual -= Q
    np.fill_diagonal(residual, residual.diagonal() + d)
    error = np.linalg.norm(residual)
    return np.maximum(d - error, 0.0) if max(error, -d.min()) < _MOST_LOST * np.median(d) else None


def _common_variances(Q: Array, rows: Indices, columns: Indices) -> Array | None:
    U, singular_values, Vt = np.linalg.svd(Q[rows[:, None], columns])
    rank = np.count_nonzero(singular_values > _RANK_CUTOFF * singular_values[0])
    if rank > _SAMPLE - _SPARE_RANK:
        return None
    return (1 / singular_values[:rank]) @ ((U[:, :rank].T @ Q[rows]) * (Vt[:rank] @ Q[columns]))


def balanced_split(
    Q: Array, chosen: Indices, weights: Array, floors: Array, options: Options
) -> Array | None:
    """argmax Σ weights · log(d − floors) on the coordinates `chosen`, with zeros elsewhere.

    Newton's method follows the maxima with μ log det(Q − diag d) added, as μ falls. For
    S = (Q − diag d)⁻¹, that term has the gradient −μ diag S and the Hessian −μ S ∘ S. Each iterate
    is valid, so it may stop early. None if not even the floors leave Q definite.
    """
    d = np.zeros(len(Q))
    d[chosen] = floors
    if (factor := _factor(Q, d)) is None:
        return None
    step = 1 / (2 * _lower_inverse(factor).diagonal()[chosen])  # half of what each could alone
    if (moved := _moved(Q, d, chosen, step)) is None:
        return None
    d, factor = moved
    weights = weights / weights.mean()
    reserve = _SHARE_OF_TIME * options.time_left if options.has_deadline else 0.0
    for barrier in _BARRIERS:
        for _ in range(_MAX_NEWTON_STEPS):
            S = _lower_inverse(factor)[chosen][:, chosen]
            room = d[chosen] - floors
            gradient = weights / room - barrier * S.diagonal()
            root, failed = dpotrf(barrier * S * S + np.diag(weights / room**2), lower=True)
            if failed or options.time_left <= reserve:
                return d
            step = dpotrs(root, gradient, lower=True)[0]
            shortened = step * _TO_FLOOR / max((-step / room).max(), _TO_FLOOR)
            if (moved := _moved(Q, d, chosen, shortened)) is None:
                return d
            d, factor = moved
            if gradient @ step < _CENTRED * barrier * chosen.size:
                break
    return d


def _moved(Q: Array, d: Array, chosen: Indices, step: Array) -> tuple[Array, Array] | None:
    """The new d after as much of a step as leaves Q − diag d definite, and that one's factor."""
    move: Array = np.bincount(chosen, step, d.size)
    for n_halvings in range(_MAX_HALVINGS):
        factor = _factor(Q, d + move)
        if factor is not None and n_halvings:
            move *= _OFF_BOUNDARY
            factor = _factor(Q, d + move)
        if factor is not None:
            return d + move, factor
        move /= 2
    return None


def _factor(Q: Array, d: Array) -> Array | None:
    rest = Q.copy()
    np.fill_diagonal(rest, Q.diagonal() - d)
    factor, failed = dpotrf(rest.T, lower=True, overwrite_a=True)
    return None if failed else factor


def _lower_inverse(factor: Array) -> Array:
    return dpotri(factor, lower=True)[0]
