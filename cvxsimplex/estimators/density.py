"""Sparse Gaussian mixtures."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.model_selection import KFold, ShuffleSplit, check_cv
from sklearn.utils.validation import check_is_fitted

from cvxsimplex.core import gaussians
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.gaussians import Gaussians
from cvxsimplex.core.inputs import (
    Array,
    as_array,
    as_choice,
    as_count,
    column_labels,
    columns_like,
)
from cvxsimplex.core.model import Model
from cvxsimplex.core.options import Options
from cvxsimplex.core.parallel import run_jobs
from cvxsimplex.core.quadratic import Form, Quadratic
from cvxsimplex.estimators.inputs import new_data, remember_columns, validated
from cvxsimplex.solvers.mixture import from_logs, likeliest_weights
from cvxsimplex.solvers.native import NativeSolver

_THRESHOLDS = (0.0, 0.003, 0.01, 0.02, 0.04, 0.08)  # weights under these are dropped before a refit
_MAX_SELECTING = 20_000


class MixtureDensity(DensityMixin, BaseEstimator):
    """A density Σⱼ wⱼ φⱼ with few nonzero weights, over a dictionary of Gaussians φⱼ.

    Held-out data chooses the narrowest width to allow, and a threshold under which weights are
    dropped before a refit. The final fit uses all the samples. Of more than 20000, an even
    selection chooses the components, unless `cv` is given. In the default dictionary the widest
    component gets one more sample's weight, for new samples beyond the range of those seen.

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
        scales_: Its standard deviations, of shape (p, d).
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

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to samples of shape (n,) or (n, d)."""
        frame, by_risk = X, as_choice("loss", self.loss, ["likelihood", "l2"]) == "l2"
        X = validated(self, _as_columns(X), ensure_min_samples=2)
        everything = X
        make = self._dictionary_maker(X.shape[1], column_labels(frame))
        if self.cv is None:  # splitting the sorted samples makes their order irrelevant
            X = X[np.lexsort(X.T)][:: -(-len(X) // _MAX_SELECTING)]
            folds = KFold(min(5, len(X)), shuffle=True, random_state=self.random_state)
            splitter = (
                folds
                if len(X) < 2000
                else ShuffleSplit(1, test_size=0.25, random_state=self.random_state)
            )
        else:
            splitter = check_cv(self.cv)
        score = partial(_held_out_losses, X, make, by_risk)
        losses = np.concatenate(
            list(run_jobs(score, list(splitter.split(X)), self.n_jobs)), axis=-1
        )
        level, cut = _simplest_good(losses)

        dictionary, levels = make(X)
        fitter = _Fitter(dictionary, X, by_risk, 1e-6)
        self.weights_ = fitter.thresholded(fitter.fit(levels <= level), _THRESHOLDS[cut])
        if len(X) < len(everything):
            used = np.flatnonzero(self.weights_)
            fitter = _Fitter(dictionary[used], everything, by_risk, 1e-6)
            self.weights_[used] = fitter.fit(np.ones(used.size, dtype=bool), self.weights_[used])
        if self.means is None:
            widest = np.log(dictionary.scales).sum(axis=1).argmax()
            self.weights_[widest] += 1 / len(everything)
            self.weights_ /= self.weights_.sum()
        self.means_, self.scales_ = dictionary.means, dictionary.scales
        remember_columns(self, frame)
        return self

    def _dictionary_maker(self, n_features: int, columns: Any) -> Any:
        if (self.means is None) != (self.scales is None):
            raise ValueError("Give both means and scales, or neither.")
        if self.means is None:
            counts = as_count("n_centers", self.n_centers), as_count("n_scales", self.n_scales)
            return partial(gaussians.from_data, n_centers=counts[0], n_scales=counts[1])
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
        return Gaussians(self.means_, self.scales_).log_mixture(self.weights_, X)

    def score(self, X: Any, y: Any = None) -> float:
        """The mean of `score_samples`."""
        return float(self.score_samples(X).mean())

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Array:
        """Draw an array of shape (n_samples, d)."""
        check_is_fitted(self)
        rng = np.random.default_rng(random_state)
        chosen = rng.choice(self.weights_.size, as_count("n_samples", n_samples), p=self.weights_)
        return rng.normal(self.means_[chosen], self.scales_[chosen])


def _as_columns(X: Any, columns: Any = None) -> Any:
    if hasattr(X, "columns"):
        return columns_like(columns, "the dictionary", X)
    is_flat = not hasattr(X, "toarray") and np.asanyarray(X).ndim == 1
    return np.asanyarray(X)[:, None] if is_flat else X


def _given(dictionary: Gaussians, samples: Array) -> tuple[Gaussians, Array]:
    return dictionary, np.zeros(len(dictionary.means), dtype=int)


class _Fitter:
    """Fits and scores weights on subsets of one dictionary."""

    def __init__(self, dictionary: Gaussians, samples: Array, by_risk: bool, tol: float) -> None:
        self._dictionary, self._logs = dictionary, dictionary.log_densities(samples)
        self._overlaps, self._tol = None, tol
        if by_risk:  # in many dimensions densities underflow, so measure them against the widest
            logs = dictionary.log_overlaps()
            self._unit = logs.diagonal().min()
            self._overlaps = np.exp(logs - self._unit)
            self._heights = np.exp(self._logs - self._unit).mean(axis=0)

    def fit(self, allowed: Array, near: Array | None = None) -> Array:
        weights = np.zeros(allowed.size)
        if self._overlaps is None:
            L, start = from_logs(self._logs[:, allowed]), None if near is None else near[allowed]
            weights[allowed] = likeliest_weights(L, np.ones(len(L)), self._tol, start)
        else:
            risk = Quadratic(((1.0, Form(self._overlaps)),), 0.0, -2 * self._heights)
            model = Model(risk.on(np.flatnonzero(allowed)), SimplexDomain(int(allowed.sum())))
            weights[allowed] = NativeSolver(Options()).solve(model, finish=False).point
        return weights

    def thresholded(self, weights: Array, level: float) -> Array:
        kept = (weights > 0) & (weights >= min(level, weights.max()))
        return weights if kept.sum() == np.count_nonzero(weights) else self.fit(kept, weights)

    def losses(self, weights: Array, samples: Array) -> Array:
        logs = self._dictionary.log_mixture(weights, samples)
        if self._overlaps is not None:
            return weights @ self._overlaps @ weights - 2 * np.exp(logs - self._unit)
        # One stray sample must not decide the whole choice, so its loss is capped.
        return -np.maximum(logs, np.median(logs) - 8 - np.log(len(self._logs)) - samples.shape[1])


def _held_out_losses(X: Array, make: Any, by_risk: bool, split: tuple[Array, Array]) -> Array:
    """The loss of each held-out sample, for each narrowest width and each threshold."""
    dictionary, levels = make(X[split[0]])
    fitter = _Fitter(dictionary, X[split[0]], by_risk, 1e-3)  # well under the held-out noise
    fits = [fitter.fit(levels == 0)]
    for level in range(1, levels.max() + 1):
        fits.append(fitter.fit(levels <= level, fits[-1]))
    return np.array(
        [
            [fitter.losses(fitter.thresholded(own, cut), X[split[1]]) for cut in _THRESHOLDS]
            for own in fits
        ]
    )


def _simplest_good(losses: Array) -> tuple[int, int]:
    """The best width, and there the highest threshold within half a standard error of the best."""
    level, cut = np.unravel_index(losses.mean(axis=-1).argmin(), losses.shape[:2])
    differences = losses[level] - losses[level, cut]
    errors = differences.std(axis=-1) / np.sqrt(losses.shape[-1])
    return int(level), int(np.flatnonzero(differences.mean(axis=-1) <= errors / 2).max())
