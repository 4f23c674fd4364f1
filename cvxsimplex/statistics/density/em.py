"""A few Gaussians with full covariances, fitted to weighted samples by EM.

Components are added by splitting the one that gains most from it, for as long as BIC falls
(after Verbeek, Vlassis and Kröse, 2003). So no start is random.
"""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.statistics.density.dictionaries import resolution
from cvxsimplex.statistics.density.gaussians import Correlated

_MOST_COMPONENTS = 25
_MOST_STEPS = 60
_SPLIT_STEPS = 8
_SETTLED = 0.1  # of the total log-likelihood: a step that gains less is the last
_PATIENCE = 2  # splits that do not lower BIC, before the search ends
_MOST_AXES = 3  # along which a component is tried split
_JITTER = 1e-10  # of each variance, so that features that are equal leave a Cholesky factor
_LEAST_SPARE = 3  # samples beyond the dimension, for a component to be trusted


@dataclass(frozen=True, eq=False)
class Mixture:
    components: Correlated
    weights: Array
    log_likelihood: float  # the mean for a sample


class GaussianEM:
    """`shares` sum to one. No component is narrower than the step to which the data is rounded."""

    def __init__(self, samples: Array, shares: Array) -> None:
        self._samples, self._shares, self._n = samples, shares, 1 / (shares @ shares)
        self._spread, self._steps = resolution(samples)
        self._varies = np.ptp(samples, axis=0) > 0
        self._dim = np.count_nonzero(self._varies)

    def by_bic(self) -> Mixture:
        best = last = self._improved(np.ones((1, len(self._samples))))
        while last.weights.size < min(best.weights.size + _PATIENCE, _MOST_COMPONENTS):
            if (memberships := self._split(last)) is None:
                break
            last = self._improved(memberships)
            if self._n * last.weights.min() >= self._dim + _LEAST_SPARE:
                best = min(best, last, key=self._bic)
        return best

    def refitted(self, mixture: Mixture) -> Mixture:
        return self._improved(self._expect(mixture.components, mixture.weights)[0])

    def _bic(self, mixture: Mixture) -> float:
        n_fitted = mixture.weights.size * (self._dim + 1) * (self._dim + 2) / 2
        return n_fitted * np.log(self._n) - 2 * self._n * mixture.log_likelihood

    def _improved(self, memberships: Array) -> Mixture:
        before = -np.inf
        for _ in range(_MOST_STEPS):
            components, weights = self._maximise(memberships)
            memberships, logs = self._expect(components, weights)
            log_likelihood = float(self._shares @ logs)
            if self._n * (log_likelihood - before) < _SETTLED:
                break
            before = log_likelihood
        return Mixture(components, weights / weights.sum(), log_likelihood)

    def _expect(self, components: Correlated, weights: Array) -> tuple[Array, Array]:
        """Each component's share of each sample, and each sample's log-density."""
        return _softmax(components.log_densities(self._samples).T + np.log(weights)[:, None])

    def _maximise(self, memberships: Array) -> tuple[Correlated, Array]:
        masses = (memberships + 1e-30) * self._shares
        weights = masses.sum(axis=1)
        masses /= weights[:, None]
        means = masses @ self._samples
        offsets = self._samples.T - means[:, :, None]
        covariances = (offsets * masses[:, None]) @ offsets.transpose(0, 2, 1)
        variances = np.einsum("jkk->jk", covariances)  # a view
        variances += np.maximum(self._steps**2 - variances, 0.0) + _JITTER * variances
        return Correlated(means, covariances), weights

    def _split(self, mixture: Mixture) -> Array | None:
        """Memberships with one component cut in two, by the best of all cuts along their axes."""
        memberships = self._expect(mixture.components, mixture.weights)[0]
        own_logs = mixture.components.log_densities(self._samples).T
        parents, sides = self._cuts(mixture.components)
        held = memberships[parents]
        for _ in range(_SPLIT_STEPS):
            children, weights = self._maximise((sides * held).reshape(2 * parents.size, -1))
            weights = weights.reshape(2, -1, 1)
            logs = children.log_densities(self._samples).T.reshape(sides.shape)
            sides, pair_logs = _softmax(logs + np.log(weights / weights.sum(axis=0)))
        gains = (held * (pair_logs - own_logs[parents])) @ self._shares
        gains[self._n * weights.min(axis=0)[:, 0] < self._dim + _LEAST_SPARE] = -np.inf
        if gains.max() == -np.inf:
            return None
        cut = gains.argmax()
        return np.vstack([np.delete(memberships, parents[cut], axis=0), sides[:, cut] * held[cut]])

    def _cuts(self, components: Correlated) -> tuple[Array, Array]:
        """For each cut its component, and each sample's share in either half."""
        spread, count = self._spread[self._varies], len(components.means)
        covariances = components.covariances[:, self._varies][:, :, self._varies]
        variances, axes = np.linalg.eigh(covariances / np.outer(spread, spread))
        offsets = (self._samples.T - components.means[:, :, None])[:, self._varies] / spread[
            :, None
        ]
        scores = axes.transpose(0, 2, 1) @ offsets / np.sqrt(variances.clip(1e-300))[:, :, None]
        tried = np.unique(np.linspace(0, self._dim - 1, _MOST_AXES).round().astype(int))
        is_core = np.sum(scores**2, axis=1, keepdims=True) < self._dim  # for heavy tails
        is_first = np.concatenate([scores[:, tried] < 0, is_core], axis=1)
        first = is_first.reshape(-1, len(self._samples)) * 1.0
        return np.repeat(np.arange(count), tried.size + 1), np.stack([first, 1 - first])


def _softmax(logs: Array) -> tuple[Array, Array]:
    """Shares along the first axis, and the logarithm of the sum."""
    top = logs.max(axis=0)
    heights = np.exp(logs - top)
    total = heights.sum(axis=0)
    return heights / total, top + np.log(total)
