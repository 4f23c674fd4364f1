"""Sparse Gaussian mixtures."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.model_selection import KFold, ShuffleSplit
from sklearn.utils.validation import check_is_fitted

from cvxsimplex.core.arrays import Array
from cvxsimplex.estimators.inputs import new_data, remember_columns, validated
from cvxsimplex.inputs.arrays import as_array, as_row_weights
from cvxsimplex.inputs.labels import column_labels, columns_like
from cvxsimplex.inputs.numbers import as_choice, as_count
from cvxsimplex.statistics.cross_validation import held_out_scores, splits_of
from cvxsimplex.statistics.density import dictionaries
from cvxsimplex.statistics.density.em import GaussianEM, Mixture
from cvxsimplex.statistics.density.gaussians import Gaussians, log_mixture
from cvxsimplex.statistics.density.held_out import THRESHOLDS, Fitter, HeldOut

_MAX_SELECTING = 20_000
_MANY = 2000  # samples, from which one held-out quarter is enough
_MAX_EM_SAMPLES = 4000
_MAX_EM_FEATURES = 30


class MixtureDensity(DensityMixin, BaseEstimator):
    """A density Σⱼ wⱼ φⱼ with few nonzero weights, over a dictionary of Gaussians φⱼ.

    Held-out data chooses the narrowest width to allow, and a threshold under which weights are
    dropped before a refit. The final fit uses all the samples. Of more than 20000, an even
    selection chooses the components, unless `cv` is given. In the default dictionary the widest
    component gets one more sample's weight, for new samples beyond the range of those seen.

    Those components are axis-aligned. For up to 30 features, the default also tries them along the
    principal axes, and fits a mixture with full covariances by EM and BIC. Held-out likelihood
    chooses the axes, and that mixture's share of the whole.

    Args:
        loss: ``"likelihood"``, or ``"l2"`` for the risk ∫ f² − 2 · mean f(sample).
        means: The dictionary's means, of shape (p,) or (p, d). By default they are `n_centers`
            well-spread samples, each with `n_scales` widths from the distances to its neighbours.
        scales: With `means`, the standard deviations: one number, (p,) or (p, d).
        cv: A number of folds, a scikit-learn splitter, or pairs of training and test indices.
            By default five folds or, from 2000 samples, a quarter held out once.
        random_state: The seed of the default splits.
        n_jobs: joblib workers for the folds. It does not change the answer.

    Attributes:
        weights_: The weight of each component of the dictionary.
        means_: The dictionary's means, of shape (p, d).
        scales_: Its standard deviations along the axes, of shape (p, d).
    """

    def __init__(
        self,
        loss: str = "likelihood",
        *,
        means: Any = None,
        scales: Any = None,
        n_centers: int = 150,
        n_scales: int = 7,
        cv: Any = None,
        random_state: int = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.loss = loss
        self.means = means
        self.scales = scales
        self.n_centers = n_centers
        self.n_scales = n_scales
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit to samples of shape (n,) or (n, d).

        Args:
            sample_weight: Each sample's importance, as for `SimplexRegression`; the scale does not
                matter. For binned data, repeat each row by its count.
        """
        frame, by_risk = X, as_choice("loss", self.loss, ["likelihood", "l2"]) == "l2"
        X = validated(self, _as_columns(X), ensure_min_samples=2)
        weights = as_row_weights(frame, 1.0 if sample_weight is None else sample_weight, len(X))
        make = self._dictionary_maker(X.shape[1], column_labels(frame))
        everything, all_shares = X[weights > 0], weights[weights > 0] / weights.sum()
        if len(everything) < 2:
            raise ValueError("sample_weight leaves 1 sample; a density needs at least two.")
        if self.cv is None:
            everything, all_shares = dictionaries.merged_copies(everything, all_shares)
        rows, splits = self._selecting_rows(everything, weights > 0)
        X, shares = everything[rows], all_shares[rows] / all_shares[rows].sum()
        em = self._em_mixture(X, shares)
        makers = [make]
        if em is not None and (matrix := dictionaries.whitening(X, shares)) is not None:
            makers.append(partial(dictionaries.turned, make, matrix))
        scorers = (partial(HeldOut.of, X, shares, own, by_risk, em) for own in makers)
        tried = [held_out_scores(own, splits, self.n_jobs, HeldOut.joined) for own in scorers]
        held, make = max(zip(tried, makers), key=lambda pair: pair[0].best_likelihood)
        level, cut = held.width_and_threshold()
        blend = 0.0 if em is None else held.blend(level, cut)

        dictionary, levels = make(X)
        own = np.zeros(levels.size)
        if blend < 1:
            fitter = Fitter(dictionary, X, shares, by_risk)
            own = fitter.thresholded(fitter.fit(levels <= level), THRESHOLDS[cut])
        if blend < 1 and len(X) < len(everything):
            used = np.flatnonzero(own)
            fitter = Fitter(dictionary[used], everything, all_shares, by_risk)
            own[used] = fitter.fit(np.ones(used.size, dtype=bool), own[used])
        own *= 1 - blend
        if self.means is None:
            own[np.log(dictionary.scales).sum(axis=1).argmax()] += all_shares @ all_shares
        parts: list[tuple[Any, Array]] = [(dictionary, own)]
        if em is not None and blend:
            em = GaussianEM(everything, all_shares).refitted(em)
            parts.append((em.components, blend * em.weights))
        self._keep(parts)
        remember_columns(self, frame)
        return self

    def _selecting_rows(self, X: Array, is_kept: Array) -> tuple[Array, list[Any]]:
        """The rows that choose the components, and their splits. `is_kept` marks X among all."""
        if self.cv is not None:
            places = np.cumsum(is_kept) - 1
            given = splits_of(self.cv, is_kept)
            splits = [[places[rows][is_kept[rows]] for rows in split] for split in given]
            return np.arange(len(X)), [split for split in splits if all(map(len, split))]
        rows = np.lexsort(X.T)[:: -(-len(X) // _MAX_SELECTING)]  # so that their order is irrelevant
        splitter = KFold(min(5, rows.size), shuffle=True, random_state=self.random_state)
        if rows.size >= _MANY:
            splitter = ShuffleSplit(1, test_size=0.25, random_state=self.random_state)
        return rows, list(splitter.split(rows))

    def _em_mixture(self, X: Array, shares: Array) -> Mixture | None:
        varying = np.count_nonzero(np.ptp(X, axis=0))
        if self.means is not None or not 0 < varying <= min(_MAX_EM_FEATURES, len(X) / 5):
            return None
        some = np.lexsort(X.T)[:: -(-len(X) // _MAX_EM_SAMPLES)]
        return GaussianEM(X[some], shares[some] / shares[some].sum()).by_bic()

    def _keep(self, parts: list[tuple[Any, Array]]) -> None:
        self._dictionaries = [dictionary for dictionary, _ in parts]
        self.weights_ = np.concatenate([weights for _, weights in parts])
        self.weights_ /= self.weights_.sum()
        self.means_ = np.vstack([own.means for own in self._dictionaries])
        self.scales_ = np.vstack([own.scales for own in self._dictionaries])

    @property
    def covariances_(self) -> Array:
        """The components' covariances, of shape (p, d, d)."""
        check_is_fitted(self)
        return np.concatenate([own.covariances for own in self._dictionaries])

    def _parts(self) -> Iterator[tuple[Any, Array]]:
        ends = np.cumsum([len(own.means) for own in self._dictionaries])
        return zip(self._dictionaries, np.split(self.weights_, ends[:-1]))

    def _dictionary_maker(self, n_features: int, columns: Any) -> Any:
        if (self.means is None) != (self.scales is None):
            raise ValueError("Give both means and scales, or neither.")
        if self.means is None:
            counts = as_count("n_centers", self.n_centers), as_count("n_scales", self.n_scales)
            return partial(dictionaries.from_data, n_centers=counts[0], n_scales=counts[1])
        means, scales = (
            as_array("means", _as_columns(self.means, columns), (2,)),
            as_array("scales", _as_columns(self.scales, columns)),
        )
        if (
            means.shape[1] != n_features
            or scales.shape not in ((), (len(means), 1), means.shape)
            or scales.min() <= 0
        ):
            raise ValueError(
                f"means must have shape (p, {n_features}), and scales must be positive, of "
                "shape (), (p,) or the same."
            )
        return partial(_given, Gaussians(means.copy(), np.broadcast_to(scales, means.shape).copy()))

    def score_samples(self, X: Any) -> Array:
        """The logarithm of the density at each sample."""
        X = new_data(self, _as_columns(X), sparse=False)
        return np.logaddexp.reduce([log_mixture(*part, X) for part in self._parts()])

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """Draw an array of shape (n_samples, d)."""
        check_is_fitted(self)
        rng = np.random.default_rng(random_state)
        chosen = rng.choice(self.weights_.size, as_count("n_samples", n_samples), p=self.weights_)
        samples, first = np.empty((chosen.size, self.means_.shape[1])), 0
        for dictionary, weights in self._parts():
            is_own = (first <= chosen) & (chosen < first + weights.size)
            samples[is_own] = dictionary.draw(chosen[is_own] - first, rng)
            first += weights.size
        return samples


def _as_columns(X: Any, columns: Any = None) -> Any:
    if hasattr(X, "columns"):
        return columns_like(columns, "the dictionary", X)
    is_flat = not hasattr(X, "toarray") and np.asanyarray(X).ndim == 1
    return np.asanyarray(X)[:, None] if is_flat else X


def _given(dictionary: Gaussians, samples: Array) -> tuple[Gaussians, Array]:
    return dictionary, np.zeros(len(dictionary.means), dtype=int)
