"""The number of nonzeros k of a sparse component, chosen from the data.

With n samples of d features, k minimises an extended BIC for the spiked model Σ = σ²I + θuuᵀ:

    2 ln C(d, k) + c k − n (ρ − 1 − ln ρ),    ρ = max(uᵀΣu / σ², 1)

The last term is twice the log-likelihood that the spike gains, and the first counts the supports.
σ² is taken as the median of the features' positive variances. Where n is unknown, k is the least
size that keeps 90% of the leading eigenvalue.

Not every size is tried. The size doubles until it is well past the best one, and a pattern search
then refines that.
"""

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.special import gammaln

from cvxsimplex.solvers.factored.sparse_pca.covariance import Component, Covariance
from cvxsimplex.solvers.factored.sparse_pca.search import ComponentSearch

Criterion: TypeAlias = Callable[[int, float], float]  # of a size and its variance; less is better

_PENALTY_PER_NONZERO = 3.5  # c
_KEPT_SHARE = 0.9  # of the leading eigenvalue
_ZERO_VARIANCE = 1e-12  # of the largest
_ALWAYS_TRIED = 32  # the doubling goes at least to this size
_LOOK_AHEAD = 8  # and to this multiple of the best size so far
_MAX_FRESH_SIZE = 64  # a larger size starts only from the component of the size before it


def component_of_chosen_size(S: Covariance, n_samples: int | None) -> Component:
    d = S.n_features
    variances = S.diagonal[S.diagonal > _ZERO_VARIANCE * S.diagonal.max()]
    if variances.size == 0 or d == 1:
        return ComponentSearch(S).best(1)
    criterion: Criterion
    if n_samples is None:
        leading_eigenvalue = S.leading_component(np.arange(d)).variance
        criterion = partial(_size_if_enough_variance, d, leading_eigenvalue)
    else:
        criterion = partial(_extended_bic, d, n_samples, float(np.median(variances)))
    return _SizeSearch(S, criterion).run()


def _extended_bic(d: int, n: int, noise_variance: float, k: int, variance: float) -> float:
    if 2 * k < d:
        log_supports = gammaln(d + 1) - gammaln(k + 1) - gammaln(d - k + 1)
    else:  # C(d, k) falls again from here, so all 2ᵈ supports are counted
        log_supports = d * np.log(2)
    rho = max(variance / noise_variance, 1.0)
    return 2 * log_supports + _PENALTY_PER_NONZERO * k - n * (rho - 1 - np.log(rho))


def _size_if_enough_variance(d: int, leading_eigenvalue: float, k: int, variance: float) -> float:
    """k; or for too little variance a score above d, which falls as the variance rises."""
    if variance >= _KEPT_SHARE * leading_eigenvalue:
        return k
    return d + 1 - variance / leading_eigenvalue


class _SizeSearch:
    """Fits each size at most once, and keeps the one that scores least."""

    def __init__(self, S: Covariance, criterion: Criterion) -> None:
        self._n_features = S.n_features
        self._criterion = criterion
        self._search = ComponentSearch(S)
        self._components = {1: self._search.best(1)}
        self._best_size = 1

    def run(self) -> Component:
        self._double()
        self._refine()
        return self._components[self._best_size]

    def _double(self) -> None:
        size = 1
        while size < min(self._n_features, max(_LOOK_AHEAD * self._best_size, _ALWAYS_TRIED)):
            previous = self._components[size]
            size = min(2 * size, self._n_features)
            self._try(size, near=previous if size > _MAX_FRESH_SIZE else None)

    def _refine(self) -> None:
        step = self._best_size // 2
        while step > 0:
            centre = self._best_size
            for size in (centre - step, centre + step):
                if 1 <= size <= self._n_features:
                    self._try(size, near=self._components[centre])
            if self._best_size == centre:
                step //= 2

    def _try(self, size: int, near: Component | None) -> None:
        if size not in self._components:
            self._components[size] = self._search.best(size, near)
        self._best_size = min(self._best_size, size, key=self._score)

    def _score(self, size: int) -> float:
        return self._criterion(size, self._components[size].variance)
