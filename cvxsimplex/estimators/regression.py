"""Sparse regression on the simplex."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from cvxsimplex.core.arrays import Array
from cvxsimplex.estimators.inputs import (
    LabelledRegressor,
    Table,
    new_data,
    read_fit_settings,
    remember_columns,
    training_data,
)
from cvxsimplex.inputs.arrays import as_row_weights
from cvxsimplex.inputs.labels import rows_like
from cvxsimplex.inputs.numbers import as_choice
from cvxsimplex.inputs.options import read_options
from cvxsimplex.statistics.cross_validation import (
    DEFAULT_FOLDS,
    RowSplit,
    splits_of,
    splits_with_weight,
)
from cvxsimplex.statistics.regression.fitting import ALL_METHODS
from cvxsimplex.statistics.regression.mixture_check import warn_if_no_mixture
from cvxsimplex.statistics.regression.robust import LOSSES
from cvxsimplex.statistics.regression.targets import TargetFitter
from cvxsimplex.statistics.rows import row_shares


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
        loss: For a y with outliers, ``"absolute_error"``, ‖r‖₁, or ``"huber"``, which is r² within
            ±1.345σ and linear beyond. σ is then 1.4826 times the median absolute residual of the
            least absolute deviations. The support is chosen under squares, with the robust fit's
            residuals clipped at 2.5σ, and the refit minimises the loss itself.
        lam: The method's parameter (λ, the threshold τ, or the size), as one value or several to
            choose from. By default a grid comes from the data.
        refit: Whether to refit on the chosen support, or return the weights that the method gave.
        cv: To choose by held-out error in place of RIC: a number of folds, a scikit-learn
            splitter, or pairs of training and test indices. One pair is a hold-out set.
        n_jobs: joblib workers for folds and targets. It does not change the answer.
        verbose: Whether a fit shows its progress.

    Attributes:
        coef_: The weights; of shape (k, p) for k targets.
        intercept_: The intercept, or 0.
        support_: The indices of the nonzero weights; for k targets, of those that any uses.
        sigma_: The noise level, as given or estimated; not estimated where several targets need
            no selection, and so share one Gram matrix.
        path_: The `Path` that was chosen from; None for several targets, or ``"erm"`` under a
            robust loss.
        lam_: The chosen value on that path.
    """

    def __init__(
        self,
        method: str = "auto",
        max_nonzeros: int | None = None,
        sigma: float | None = None,
        fit_intercept: bool = False,
        *,
        loss: str = "squared_error",
        lam: ArrayLike | None = None,
        refit: bool = True,
        cv: object = None,
        n_jobs: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.max_nonzeros = max_nonzeros
        self.sigma = sigma
        self.fit_intercept = fit_intercept
        self.loss = loss
        self.lam = lam
        self.refit = refit
        self.cv = cv
        self.n_jobs = n_jobs
        self.verbose = verbose

    def fit(
        self,
        X: Table,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Fit to y of shape (n,) or (n, k). It warns if y is plainly no mixture of X's columns.

        Args:
            sample_weight: Each row's importance w. R becomes the weighted mean, and n the
                effective number of rows, (Σw)² / Σw². So the scale of the weights does not matter.
            groups: A label for each row, where rows with one label are not independent. The choice
                is then by held-out error, on `cv` or five folds that keep each group together.
        """
        settings = read_fit_settings(self, ALL_METHODS, "max_nonzeros")
        groups = rows_like(X, "groups", groups)
        design, targets = training_data(self, X, y, multi_output=True)
        n_rows = len(targets)
        weights = None if sample_weight is None else as_row_weights(X, sample_weight, n_rows)
        splits = self._splits(targets, weights, groups)

        loss = as_choice("loss", self.loss, LOSSES)
        fitter = TargetFitter(settings, design, weights, bool(self.fit_intercept), splits, loss)
        fit = fitter.fit(targets, read_options(n_jobs=self.n_jobs, verbose=self.verbose))
        self.coef_ = fit.coef
        self.sigma_ = fit.sigma
        self.lam_ = fit.lam
        self.path_ = fit.path
        self.support_ = np.flatnonzero(np.atleast_2d(self.coef_).any(axis=0))
        self.intercept_ = fit.intercept
        shares = row_shares(weights, n_rows)
        warn_if_no_mixture(design, targets, self.coef_, self.intercept_, shares)
        remember_columns(self, X)
        return self

    def _splits(self, y: Array, weights: Array | None, groups: ArrayLike | None) -> list[RowSplit]:
        """Empty, if the criterion is to choose."""
        if self.cv is None and groups is None:
            return []
        splits = splits_of(DEFAULT_FOLDS if self.cv is None else self.cv, y, groups)
        if splits and weights is not None:
            return splits_with_weight(splits, weights)
        return splits

    def predict(self, X: Table) -> Array:
        """`X @ coef_ + intercept_`. A frame's columns are matched by label."""
        return new_data(self, X) @ self.coef_.T + self.intercept_

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.target_tags.multi_output = True
        tags.regressor_tags.poor_score = True  # weights that sum to one cannot fit any slope
        return tags
