"""Exchanges of single entries of a support, for as long as they raise the variance.

Let u be the leading eigenvector on the support, with variance μ. Without entry i, and scaled back
to unit length, it is w = (u − uᵢeᵢ) / √(1 − uᵢ²). If j then enters, the new support holds the plane
of w and eⱼ, so its variance is at least the larger eigenvalue of

    [[wᵀΣw, wᵀΣeⱼ], [wᵀΣeⱼ, Σⱼⱼ]],    wᵀΣw  = (μ (1 − 2uᵢ²) + uᵢ² Σᵢᵢ) / (1 − uᵢ²),
                                       wᵀΣeⱼ = ((Σu)ⱼ − uᵢ Σᵢⱼ) / √(1 − uᵢ²).

The exchanges for which that is largest are refitted, and the first that gains is taken.
"""

from collections.abc import Iterator

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.solvers.factored.sparse_pca.covariance import Component, Covariance

_MAX_EXCHANGES = 50
_CANDIDATES = 30  # to enter, and as many to leave
_REFITS = 3  # for one exchange
_LARGE_SUPPORT = 50  # from this size, there is one refit for an exchange
_LEAST_GAIN = 1e-12  # of the variance
_LEAST_SQUARED_LENGTH = 1e-12  # of u without an entry, which may have been its only one


def improve_by_exchanges(S: Covariance, support: Indices, visited: set[bytes]) -> Component:
    """Stop at a support in `visited`, which earlier searches went on from; add the others to it."""
    component = S.leading_component(support)
    if support.size == S.n_features:
        return component
    for _ in range(_MAX_EXCHANGES):
        key = np.sort(support).tobytes()
        if key in visited:
            break
        visited.add(key)
        for trial_support in _promising_supports(S, support, component):
            trial = S.leading_component(trial_support)
            if trial.variance > component.variance * (1 + _LEAST_GAIN):
                support = trial_support
                component = trial
                break
        else:
            break
    return component


def _promising_supports(S: Covariance, support: Indices, component: Component) -> Iterator[Indices]:
    """Those after one exchange, the best estimate first."""
    u = component.vector
    image = S.times(u[:, None])[:, 0]
    entering = _best_additions(S, support, component.variance, image)
    leaving_places = np.argsort(np.abs(u[support]))[:_CANDIDATES]
    estimates = _variances_in_planes(S, component, image, support[leaving_places], entering)
    n_refits = _REFITS if support.size < _LARGE_SUPPORT else 1
    for exchange in np.argsort(-estimates, axis=None)[:n_refits]:
        row, column = divmod(exchange, entering.size)
        exchanged = support.copy()
        exchanged[leaving_places[row]] = entering[column]
        yield exchanged


def _best_additions(S: Covariance, support: Indices, variance: float, image: Array) -> Indices:
    """The j outside the support that gain most in the plane of u and eⱼ; `image` is Σu."""
    half_differences = (S.diagonal - variance) / 2
    gains = np.hypot(half_differences, image) + half_differences
    gains[support] = -np.inf
    count = min(_CANDIDATES, S.n_features - support.size)
    return np.argpartition(-gains, count - 1)[:count]


def _variances_in_planes(
    S: Covariance, component: Component, image: Array, leaving: Indices, entering: Indices
) -> Array:
    """The eigenvalue above, with a row for each i in `leaving` and a column for each j."""
    u_i = component.vector[leaving, None]
    variance_i = S.diagonal[leaving, None]
    variance_j = S.diagonal[entering]
    squared_length = np.maximum(1 - u_i**2, _LEAST_SQUARED_LENGTH)
    variance_w = (component.variance * (1 - 2 * u_i**2) + u_i**2 * variance_i) / squared_length
    covariance = (image[entering] - u_i * S.block(leaving, entering)) / np.sqrt(squared_length)
    return (variance_w + variance_j) / 2 + np.hypot((variance_w - variance_j) / 2, covariance)
