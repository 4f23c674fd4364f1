"""Sparse Gaussian mixtures."""

from collections.abc import Hashable
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.utils.validation import check_is_fitted

from cvxsimplex.core.arrays import Array, dense
from cvxsimplex.estimators.inputs import new_data, remember_columns, validated
from cvxsimplex.inputs.arrays import as_array, as_row_weights
from cvxsimplex.inputs.labels import column_labels, columns_like
from cvxsimplex.inputs.numbers import as_choice, as_count
from cvxsimplex.inputs.options import read_options
from cvxsimplex.statistics.density import dictionaries
from cvxsimplex.statistics.density.dictionaries import DictionaryMaker
from cvxsimplex.statistics.density.fitting import DensitySettings, fit_density
from cvxsimplex.statistics.density.gaussians import DiagonalGaussians, Mixture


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
        verbose: Whether a fit shows its progress.

    Attributes:
        weights_: The weight of each component of the dictionary.
        means_: The dictionary's means, of shape (p, d).
        scales_: Its standard deviations along the axes, of shape (p, d).
    """

    def __init__(
        self,
        loss: str = "likelihood",
        *,
        means: ArrayLike | None = None,
        scales: ArrayLike | None = None,
        n_centers: int = 150,
        n_scales: int = 7,
        cv: object = None,
        random_state: int = 0,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.loss = loss
        self.means = means
        self.scales = scales
        self.n_centers = n_centers
        self.n_scales = n_scales
        self.cv = cv
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(self, X: ArrayLike, y: object = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit to samples of shape (n,) or (n, d).

        Args:
            sample_weight: Each sample's importance, as for `SimplexRegression`; the scale does not
                matter. For binned data, repeat each row by its count.
        """
        loss = as_choice("loss", self.loss, ["likelihood", "l2"])
        samples = validated(self, _as_columns(X), ensure_min_samples=2)
        n_samples, n_features = samples.shape
        weights = as_row_weights(X, 1.0 if sample_weight is None else sample_weight, n_samples)
        settings = DensitySettings(
            loss=loss,
            make_dictionary=self._dictionary_maker(n_features, column_labels(X)),
            is_dictionary_given=self.means is not None,
            cv=self.cv,
            random_state=self.random_state,
            options=read_options(n_jobs=self.n_jobs, verbose=self.verbose),
        )
        mixture = fit_density(settings, samples, weights)
        self._sets = mixture.sets
        self.weights_ = mixture.weights
        self.means_ = np.vstack([components.means for components in self._sets])
        self.scales_ = np.vstack([components.scales for components in self._sets])
        remember_columns(self, X)
        return self

    def _dictionary_maker(self, n_features: int, columns: list[Hashable] | None) -> DictionaryMaker:
        if self.means is None and self.scales is None:
            n_centers = as_count("n_centers", self.n_centers)
            n_scales = as_count("n_scales", self.n_scales)
            return partial(dictionaries.from_data, n_centers=n_centers, n_scales=n_scales)
        if self.means is None or self.scales is None:
            raise ValueError("Give both means and scales, or neither.")
        means = as_array("means", _as_columns(self.means, columns), (2,))
        scales = as_array("scales", _as_columns(self.scales, columns))
        scale_shapes = ((), (len(means), 1), means.shape)
        shapes_agree = means.shape[1] == n_features and scales.shape in scale_shapes
        if not shapes_agree or scales.min() <= 0:
            raise ValueError(
                f"means must have shape (p, {n_features}), and scales must be positive, of "
                "shape (), (p,) or the same."
            )
        components = DiagonalGaussians(means.copy(), np.broadcast_to(scales, means.shape).copy())
        return partial(dictionaries.given, components)

    @property
    def covariances_(self) -> Array:
        """The components' covariances, of shape (p, d, d)."""
        check_is_fitted(self)
        return np.concatenate([components.covariances for components in self._sets])

    def score_samples(self, X: ArrayLike) -> Array:
        """The logarithm of the density at each sample."""
        samples = dense(new_data(self, _as_columns(X), sparse=False))
        return Mixture(self._sets, self.weights_).log_density(samples)

    def score(self, X: ArrayLike, y: object = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def sample(
        self, n_samples: int = 1, random_state: int | np.random.Generator | None = None
    ) -> Array:
        """Draw an array of shape (n_samples, d)."""
        check_is_fitted(self)
        rng = np.random.default_rng(random_state)
        return Mixture(self._sets, self.weights_).draw(as_count("n_samples", n_samples), rng)


def _as_columns(X: ArrayLike, columns: list[Hashable] | None = None) -> ArrayLike:
    """A vector as one column, and a frame with its columns in the order of `columns`."""
    if hasattr(X, "columns"):
        return columns_like(columns, "the dictionary", X)
    is_sparse = hasattr(X, "toarray")
    if not is_sparse and np.asanyarray(X).ndim == 1:
        return np.asanyarray(X)[:, None]
    return X
