"""Sparse regression on the simplex."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator

from cvxsimplex.core.arrays import Array, Matrix, dense
from cvxsimplex.core.errors import ModelWarning, warn
from cvxsimplex.estimators.inputs import (
    LabelledRegressor,
    new_data,
    remember_columns,
    training_data,
)
from cvxsimplex.inputs.arrays import as_array, as_row_weights
from cvxsimplex.inputs.labels import rows_like
from cvxsimplex.inputs.numbers import as_choice, as_count, as_number
from cvxsimplex.inputs.options import read_options
from cvxsimplex.results.path import Path
from cvxsimplex.results.result import Selection
from cvxsimplex.runtime.parallel import run_jobs
from cvxsimplex.solvers.native.lstsq import many_targets
from cvxsimplex.statistics.cross_validation import splits_of
from cvxsimplex.statistics.regression.fitting import FitSettings
from cvxsimplex.statistics.regression.methods import METHODS
from cvxsimplex.statistics.regression.problem import Regression

_FOLDS = 5
_MOST_CHECKED = 64  # targets
_SIGNIFICANT = 40.0  # a gain like χ² with two degrees of freedom
_PLAINLY = 2.0
_LEAST_SPARE = 6  # rows, under which no gain is significant


class SimplexRegression(LabelledRegressor, BaseEstimator):
    """Least squares with few weights that are nonnegative and sum to one.

    With R(β) = ‖y − Xβ‖² / n, a method proposes supports, the one with the least
    RIC = R(refit) + 2σ² log(p) · size / n is chosen, and R is minimised on it.

    Args:
        method: ``"auto"`` pools the supports of ``"threshold"``, ``"weighted_l1"`` and
            ``"neg_l2"``, and keeps the plain minimiser ``"erm"`` unless the choice stands
            clear of the noise. ``"shrunk"`` is not sparse: it minimises R + λ‖β − 1/p‖², with λ by
            generalised cross-validation, and never refits. The others are ``"dantzig"``,
            ``"iht"``, ``"normalized_l1"`` and ``"inv_linf"``.
        max_nonzeros: A limit on the size. With it, ``"auto"`` and ``"iht"`` give the least-loss
            fit that they find within the limit, and select no further.
        sigma: The noise's standard deviation; estimated if None.
        fit_intercept: Whether to add a free intercept.
        lam: The method's own parameter (λ, the threshold τ, or the size), as one value or several
            to choose from. By default a grid comes from the data.
        refit: Whether to refit on the chosen support, or return the method's own weights.
        cv: To choose by held-out error in place of RIC: a number of folds, a scikit-learn
            splitter, or pairs of training and test indices. One pair is a hold-out set.
        n_jobs: joblib workers for folds and targets. It does not change the answer.

    Attributes:
        coef_: The weights; of shape (k, p) for k targets.
        intercept_: The intercept, or 0.
        support_: The indices of the nonzero weights; for k targets, of those that any uses.
        sigma_: The noise level, as given or estimated; not estimated where several targets need
            no selection, and so share one Gram matrix.
        path_: The `Path` that was chosen from; None for several targets.
        lam_: The chosen value on that path.
    """

    path_: Path | None

    def __init__(
        self,
        method: str = "auto",
        max_nonzeros: int | None = None,
        sigma: float | None = None,
        fit_intercept: bool = False,
        *,
        lam: Any = None,
        refit: bool = True,
        cv: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.method = method
        self.max_nonzeros = max_nonzeros
        self.sigma = sigma
        self.fit_intercept = fit_intercept
        self.lam = lam
        self.refit = refit
        self.cv = cv
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit to y of shape (n,) or (n, k). It warns if y is plainly no mixture of X's columns.

        Args:
            sample_weight: Each row's importance w. R becomes the weighted mean, and n the
                effective number of rows, (Σw)² / Σw². So the scale of the weights does not matter.
            groups: A label for each row, where rows with one label are not independent. The choice
                is then by held-out error, on `cv` or five folds that keep each group together.
        """
        recipe = recipe_of(self, ["auto", "shrunk", *METHODS], "max_nonzeros")
        frame, groups = X, rows_like(X, "groups", groups)
        X, y = training_data(self, X, y, multi_output=True)
        weights = None if sample_weight is None else as_row_weights(frame, sample_weight, len(y))
        cv = _FOLDS if self.cv is None and groups is not None else self.cv
        splits = [] if cv is None else splits_of(cv, y, groups)
        if splits and weights is not None:
            splits = [pair for pair in splits if all(weights[rows].any() for rows in pair)]
            if not splits:
                raise ValueError("No split of cv has weight in both its training and test rows.")
        fit_one = partial(_fit_one, recipe, X, weights, bool(self.fit_intercept), splits)
        if y.ndim == 1:
            choice = fit_one(self.n_jobs, y)
            self.coef_, self.sigma_ = choice.solution, choice.sigma
            self.path_, self.lam_ = choice.path, choice.value
        elif not splits and (penalty := _shared_penalty(recipe)) is not None:
            self.coef_ = _fit_together(
                X, y, weights, bool(self.fit_intercept), penalty, recipe.max_size, self.n_jobs
            )
            self.sigma_, self.lam_, self.path_ = recipe.sigma, penalty, None
        else:
            brief = partial(_fit_briefly, fit_one)
            coefs, sigmas, lams = zip(*run_jobs(brief, list(y.T), self.n_jobs))
            self.coef_, self.sigma_, self.lam_ = map(np.array, (coefs, sigmas, lams))
            self.path_ = None
        self.support_ = np.flatnonzero(np.atleast_2d(self.coef_).any(axis=0))
        self.intercept_ = np.zeros(y.shape[1:])[()]
        shares = np.full(len(y), 1 / len(y)) if weights is None else weights / weights.sum()
        if self.fit_intercept:
            self.intercept_ = shares @ y - self.coef_ @ (X.T @ shares)
        some = slice(None, None, -(-y[0].size // _MOST_CHECKED))
        fitted = X @ np.atleast_2d(self.coef_)[some].T + np.atleast_1d(self.intercept_)[some]
        _warn_if_no_mixture(fitted, y.reshape(len(y), -1)[:, some], shares)
        remember_columns(self, frame)
        return self

    def predict(self, X: Any) -> Array:
        """`X @ coef_ + intercept_`. A frame's columns are matched by label."""
        return new_data(self, X) @ self.coef_.T + self.intercept_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.target_tags.multi_output = True
        tags.regressor_tags.poor_score = True  # weights that sum to one cannot fit any slope
        return tags


def recipe_of(estimator: Any, methods: list[str], limit_name: str) -> FitSettings:
    """The checked settings that the estimators on both domains share."""
    limit, sigma, values = getattr(estimator, limit_name), estimator.sigma, estimator.lam
    if values is not None:
        values = np.atleast_1d(as_array("lam", values, (0, 1)))
        if values.min() < 0:
            raise ValueError("lam must be nonnegative.")
    return FitSettings(
        as_choice("method", estimator.method, methods),
        None if limit is None else as_count(limit_name, limit),
        None if sigma is None else as_number("sigma", sigma, zero_ok=True),
        values,
        bool(estimator.refit),
    )


def _warn_if_no_mixture(fitted: Array, Y: Array, shares: Array) -> None:
    """For most targets, a free level and scale would plainly and significantly fit better."""
    fit_level, level = shares @ fitted, shares @ Y
    covariances = shares @ ((fitted - fit_level) * (Y - level))
    slopes = covariances / np.maximum(shares @ (fitted - fit_level) ** 2, 1e-300)
    risks, freed = (
        shares @ (Y - fitted) ** 2,
        shares @ (Y - level - slopes * (fitted - fit_level)) ** 2,
    )
    spare = 1 / (shares @ shares) - 2
    is_significant = (risks - freed) * spare > _SIGNIFICANT * freed + 1e-12 * (shares @ Y**2)
    is_plain = (freed < risks / _PLAINLY) | (slopes > _PLAINLY) | (slopes < 1 / _PLAINLY)
    if spare >= _LEAST_SPARE and np.mean(is_significant & is_plain) > 0.5:
        worst = np.argmax(is_significant & is_plain)
        offset = level[worst] - slopes[worst] * fit_level[worst]
        warn(
            f"y is no mixture of the columns of X: it is nearer to {slopes[worst]:.3g} times the "
            f"fit, plus {offset:.3g}. Check the units, or set fit_intercept=True for a level.",
            ModelWarning,
        )


def _fit_one(
    recipe: FitSettings,
    X: Matrix,
    weights: Array | None,
    intercept: bool,
    splits: list[Any],
    n_jobs: int | None,
    y: Array,
) -> Selection:
    folds = [partial(Regression.split, X, y, weights, intercept, *split) for split in splits]
    return recipe.fit(Regression.of(X, y, weights, intercept), folds, n_jobs)


def _shared_penalty(recipe: FitSettings) -> float | None:
    """The negative ℓ₂ weight, if the recipe is one solve that all targets can share."""
    if recipe.values is None and recipe.method == ("erm" if recipe.max_size is None else "auto"):
        return 0.0
    is_single = recipe.values is not None and recipe.values.size == 1 and not recipe.refit
    fits = is_single and recipe.method == "neg_l2" and recipe.max_size is None
    return float(recipe.values[0]) if fits else None  # type: ignore[index]


def _fit_together(
    X: Matrix,
    Y: Array,
    weights: Array | None,
    intercept: bool,
    penalty: float,
    limit: int | None,
    n_jobs: int | None,
) -> Array:
    if intercept:
        X, Y = (own - np.average(own, axis=0, weights=weights) for own in (dense(X), Y))
    if weights is not None:
        roots = np.sqrt(weights / weights.mean())[:, None]
        X, Y = X * roots, Y * roots
    return many_targets(X, penalty, limit, Y, read_options(n_jobs=n_jobs)).T


def _fit_briefly(fit_one: Any, y: Array) -> tuple[Array, float, float]:
    choice = fit_one(1, y)
    return choice.solution, choice.sigma, choice.value
