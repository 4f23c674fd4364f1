"""Choosing on held-out samples: the narrowest width, a threshold, and the EM mixture's share."""

from dataclasses import dataclass, fields

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.statistics.cross_validation import RowSplit
from cvxsimplex.statistics.density.dictionaries import DictionaryMaker
from cvxsimplex.statistics.density.em import EMFit, GaussianEM
from cvxsimplex.statistics.density.gaussians import log_mixture
from cvxsimplex.statistics.density.weights import WeightFitter, weight_fitter

_THRESHOLDS = (0.0, 0.003, 0.01, 0.02, 0.04, 0.08)  # weights under these are dropped for a refit
_EM_SHARES = np.array([1.0, 0.0, 0.8, 0.6, 0.4, 0.2])  # the simplest first
_ROUGH = 1e-3  # a tolerance well under the held-out noise

# benchmarks/tune.py derives these.
_FLOOR_DEPTH = 8.0  # nats under the median, beside log n + d, past which a sample is a stray
_STANDARD_ERRORS = 0.5  # within which the simpler of two fits is taken


@dataclass(frozen=True)
class Choice:
    level: int  # of the narrowest width to allow
    threshold: float
    em_share: float


@dataclass(frozen=True)
class HeldOutScores:
    """Each array has the held-out samples on its last axis.

    Attributes:
        losses: Of the dictionary's fits, by the level of the narrowest width and by threshold.
        log_densities: Under the same fits.
        em_log_densities: Under the EM mixture; −∞ without one.
        floors: Lower log-densities count as these, as one stray sample must not decide a choice.
        shares: The samples' weights.
    """

    losses: Array
    log_densities: Array
    em_log_densities: Array
    floors: Array
    shares: Array

    @classmethod
    def joined(cls, folds: list["HeldOutScores"]) -> "HeldOutScores":
        def join(name: str) -> Array:
            return np.concatenate([getattr(fold, name) for fold in folds], axis=-1)

        return cls(*(join(field.name) for field in fields(cls)))

    @property
    def best_log_likelihood(self) -> float:
        return float((np.maximum(self.log_densities, self.floors) @ self.shares).max())

    def choose(self, has_em: bool) -> Choice:
        """The best width, and there the highest threshold that is nearly as good as the best."""
        level = int((self.losses @ self.shares).min(axis=1).argmin())
        place = self._nearly_best(self.losses[level])[-1]
        em_share = self._em_share(self.log_densities[level, place]) if has_em else 0.0
        return Choice(level, _THRESHOLDS[place], em_share)

    def _em_share(self, log_densities: Array) -> float:
        """The simplest blend with the dictionary's fit that is nearly the likeliest."""
        with np.errstate(divide="ignore"):
            from_em = np.log(_EM_SHARES)[:, None] + self.em_log_densities
            from_dictionary = np.log(1 - _EM_SHARES)[:, None] + log_densities
        losses = -np.maximum(np.logaddexp(from_em, from_dictionary), self.floors)
        return float(_EM_SHARES[self._nearly_best(losses)[0]])

    def _nearly_best(self, losses: Array) -> Indices:
        """The rows whose mean is not clearly above the least."""
        shares = self.shares / self.shares.sum()
        differences = losses - losses[(losses @ shares).argmin()]
        means = differences @ shares
        standard_errors = np.sqrt((differences - means[:, None]) ** 2 @ shares**2)
        return np.flatnonzero(means <= _STANDARD_ERRORS * standard_errors)


def score_split(
    samples: Array,
    shares: Array,
    make_dictionary: DictionaryMaker,
    loss: str,
    em: EMFit | None,
    split: RowSplit,
) -> HeldOutScores:
    """Fit every candidate to the training rows, and score it on the test rows."""
    train_rows, test_rows = split
    train = samples[train_rows]
    train_shares = shares[train_rows]
    test = samples[test_rows]
    dictionary = make_dictionary(train)
    fitter = weight_fitter(loss, dictionary.components, train, train_shares, _ROUGH)
    fits = _fits_by_level(fitter, dictionary.levels)
    candidates = [fitter.thresholded(fit, threshold) for fit in fits for threshold in _THRESHOLDS]
    logs = np.array([log_mixture(dictionary.components, weights, test) for weights in candidates])
    floors = np.median(logs, axis=1) - _FLOOR_DEPTH - np.log(len(train)) - samples.shape[1]
    losses = np.array(list(map(fitter.losses, candidates, logs, floors)))
    em_logs = np.full(len(test), -np.inf)
    if em is not None:
        em = GaussianEM(train, train_shares / train_shares.sum()).refitted(em)
        em_logs = log_mixture(em.components, em.weights, test)
    shape = (len(fits), len(_THRESHOLDS), len(test))
    return HeldOutScores(
        losses=losses.reshape(shape),
        log_densities=logs.reshape(shape),
        em_log_densities=em_logs,
        floors=np.full(len(test), floors.max()),
        shares=shares[test_rows],
    )


def _fits_by_level(fitter: WeightFitter, levels: Indices) -> list[Array]:
    """With ever narrower components allowed, each from the fit before."""
    fits = [fitter.fit(levels == 0)]
    for level in range(1, levels.max() + 1):
        fits.append(fitter.fit(levels <= level, fits[-1]))
    return fits
