"""A few Gaussians with full covariances, fitted to weighted samples by EM.

With the samples' shares sᵢ, EM alternates

    E:  the responsibilities rⱼᵢ = wⱼ φⱼ(xᵢ) / Σₖ wₖ φₖ(xᵢ),
    M:  wⱼ = Σᵢ rⱼᵢ sᵢ, and φⱼ takes the mean and covariance of the samples under rⱼᵢ sᵢ / wⱼ.

Components are added by splitting the one that gains most from it, for as long as BIC falls. So no
start is random.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import logsumexp, softmax

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.statistics.density.gaussians import FullGaussians, diagonals
from cvxsimplex.statistics.density.samples import resolution
from cvxsimplex.statistics.rows import effective_count

_MAX_COMPONENTS = 25
_MAX_STEPS = 60
_SETTLED_GAIN = 0.1  # of the total log-likelihood: a step that gains less is the last
_PATIENCE = 2  # splits that do not lower BIC, before the search ends; benchmarks/tune.py derives it
_SPLIT_STEPS = 8  # of EM on the two halves of a component, before their gain is judged
_MAX_AXES = 3  # along which a component is tried split
_MIN_SPARE_SAMPLES = 3  # beyond the dimension, for a component to be trusted

_JITTER = 1e-10  # of each variance, so that features that are equal leave a Cholesky factor
_LEAST_RESPONSIBILITY = 1e-30  # so that a component without samples still has a mean
_LEAST_VARIANCE = 1e-300


@dataclass(frozen=True, eq=False)
class EMFit:
    components: FullGaussians
    weights: Array
    log_likelihood: float  # the mean for a sample


class GaussianEM:
    """`shares` sum to one. No component is narrower than the step to which the data is rounded.

    Responsibilities have a row for each component, and a column for each sample.
    """

    def __init__(self, samples: Array, shares: Array) -> None:
        self._samples = samples
        self._shares = shares
        self._n = effective_count(shares)
        self._spreads, self._steps = resolution(samples)
        self._varies = np.ptp(samples, axis=0) > 0
        self._dim = int(np.count_nonzero(self._varies))
        self._min_samples = self._dim + _MIN_SPARE_SAMPLES

    def by_bic(self) -> EMFit:
        last = self._iterate(np.ones((1, len(self._samples))))
        best = last
        while last.weights.size < min(best.weights.size + _PATIENCE, _MAX_COMPONENTS):
            responsibilities = self._split(last)
            if responsibilities is None:
                break
            last = self._iterate(responsibilities)
            if self._n * last.weights.min() >= self._min_samples:
                best = min(best, last, key=self._bic)
        return best

    def refitted(self, fit: EMFit) -> EMFit:
        """EM on these samples, from a fit to others."""
        return self._iterate(softmax(self._log_joint(fit.components, fit.weights), axis=0))

    def _bic(self, fit: EMFit) -> float:
        # A weight, a mean and a covariance for each component.
        n_parameters = fit.weights.size * (self._dim + 1) * (self._dim + 2) / 2
        return n_parameters * np.log(self._n) - 2 * self._n * fit.log_likelihood

    def _iterate(self, responsibilities: Array) -> EMFit:
        previous = -np.inf
        for _ in range(_MAX_STEPS):
            components, weights = self._maximise(responsibilities)
            log_joint = self._log_joint(components, weights)
            log_likelihood = float(self._shares @ logsumexp(log_joint, axis=0))
            if self._n * (log_likelihood - previous) < _SETTLED_GAIN:
                break
            previous = log_likelihood
            responsibilities = softmax(log_joint, axis=0)
        return EMFit(components, weights / weights.sum(), log_likelihood)

    def _log_joint(self, components: FullGaussians, weights: Array) -> Array:
        """log wⱼ φⱼ(xᵢ)."""
        return components.log_densities(self._samples).T + np.log(weights)[:, None]

    def _maximise(self, responsibilities: Array) -> tuple[FullGaussians, Array]:
        """The M step: the components, and their weights."""
        masses = (responsibilities + _LEAST_RESPONSIBILITY) * self._shares
        weights = masses.sum(axis=1)
        masses /= weights[:, None]
        means = masses @ self._samples
        offsets = self._samples.T - means[:, :, None]
        covariances = (offsets * masses[:, None]) @ offsets.transpose(0, 2, 1)
        variances = diagonals(covariances)
        variances += np.maximum(self._steps**2 - variances, 0.0) + _JITTER * variances
        return FullGaussians(means, covariances), weights

    def _split(self, fit: EMFit) -> Array | None:
        """Responsibilities with one component cut in two; None if no cut leaves two large halves.

        All the cuts are improved at once, each by EM within its parent's share of the samples.
        """
        log_densities = fit.components.log_densities(self._samples).T
        responsibilities = softmax(log_densities + np.log(fit.weights)[:, None], axis=0)
        parents, halves = self._cuts(fit.components)
        of_parents = responsibilities[parents]
        for _ in range(_SPLIT_STEPS):
            children, weights = self._maximise((halves * of_parents).reshape(2 * parents.size, -1))
            weights = weights.reshape(2, -1, 1)
            child_logs = children.log_densities(self._samples).T.reshape(halves.shape)
            log_joint = child_logs + np.log(weights / weights.sum(axis=0))
            halves = softmax(log_joint, axis=0)
        log_ratios = logsumexp(log_joint, axis=0) - log_densities[parents]
        gains = (of_parents * log_ratios) @ self._shares
        is_too_small = self._n * weights.min(axis=0)[:, 0] < self._min_samples
        gains[is_too_small] = -np.inf
        if gains.max() == -np.inf:
            return None
        cut = gains.argmax()
        others = np.delete(responsibilities, parents[cut], axis=0)
        return np.vstack([others, halves[:, cut] * of_parents[cut]])

    def _cuts(self, components: FullGaussians) -> tuple[Indices, Array]:
        """The component of each cut; and 1 or 0 by half, cut and sample.

        A component is cut across a few of its principal axes and, for heavy tails, into a core
        and the rest.
        """
        scores = self._principal_scores(components)
        axes = np.unique(np.linspace(0, self._dim - 1, _MAX_AXES).round().astype(int))
        is_core = np.sum(scores**2, axis=1, keepdims=True) < self._dim
        is_in_first = np.concatenate([scores[:, axes] < 0, is_core], axis=1)
        first = is_in_first.reshape(-1, len(self._samples)).astype(float)
        parents = np.repeat(np.arange(len(components.means)), axes.size + 1)
        return parents, np.stack([first, 1 - first])

    def _principal_scores(self, components: FullGaussians) -> Array:
        """Coordinates in standard deviations, by component, principal axis and sample."""
        spreads = self._spreads[self._varies]
        covariances = components.covariances[:, self._varies][:, :, self._varies]
        variances, axes = np.linalg.eigh(covariances / np.outer(spreads, spreads))
        offsets = self._samples.T - components.means[:, :, None]
        scaled_offsets = offsets[:, self._varies] / spreads[:, None]
        deviations = np.sqrt(variances.clip(_LEAST_VARIANCE))
        return axes.transpose(0, 2, 1) @ scaled_offsets / deviations[:, :, None]
