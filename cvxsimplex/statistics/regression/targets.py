"""Fitting one design to one target, or to many."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Matrix, dense
from cvxsimplex.core.options import Options
from cvxsimplex.results.path import Path
from cvxsimplex.results.result import Selection
from cvxsimplex.runtime.parallel import run_jobs
from cvxsimplex.solvers.native.lstsq import many_targets
from cvxsimplex.statistics.cross_validation import RowSplit
from cvxsimplex.statistics.regression.fitting import FitSettings
from cvxsimplex.statistics.regression.problem import Regression
from cvxsimplex.statistics.regression.robust import RobustRegression
from cvxsimplex.statistics.rows import row_shares


@dataclass(frozen=True, eq=False)
class TargetFit:
    """For several targets, `coef` has a row for each, and there is no `path`."""

    coef: Array
    intercept: Coefficients
    sigma: Coefficients | None
    lam: Coefficients
    path: Path | None = None


@dataclass(frozen=True, eq=False)
class TargetFitter:
    """All of a regression but its targets. Without `splits`, the criterion chooses."""

    settings: FitSettings
    X: Matrix
    row_weights: Array | None
    has_intercept: bool
    splits: list[RowSplit]
    loss: str = "squared_error"

    def fit(self, y: Array, options: Options) -> TargetFit:
        """For y of shape (n,) or (n, k)."""
        if y.ndim == 1:
            return self._fit_one(y, options)
        lam = self._lam_of_single_solve()
        if lam is None:
            return self._fit_separately(y, options)
        return self._fit_together(y, lam, options)

    def _fit_one(self, y: Array, options: Options) -> TargetFit:
        if self.loss != "squared_error":
            return self._fit_robustly(y, options)
        choice = self._choose(y, options)
        intercept = self._mean_residual(y, choice.solution)
        return TargetFit(choice.solution, intercept, choice.sigma, choice.value, choice.path)

    def _fit_robustly(self, y: Array, options: Options) -> TargetFit:
        settings = self.settings
        shares = row_shares(self.row_weights, len(y))
        robust = RobustRegression(self.X, y, shares, self.has_intercept, self.loss, settings.sigma)
        if settings.method == "erm" and settings.max_size is None:
            return TargetFit(
                robust.minimiser.weights, robust.minimiser.intercept, robust.sigma, 0.0
            )
        cleaned = robust.cleaned_target()
        choice = self._choose(cleaned, options)
        weights = choice.solution
        intercept = self._mean_residual(cleaned, weights)
        if settings.refit and settings.method != "shrunk":
            refit = robust.fit_on(np.flatnonzero(weights))
            weights = refit.weights
            intercept = refit.intercept
        return TargetFit(weights, intercept, robust.sigma, choice.value, choice.path)

    def _mean_residual(self, y: Array, coef: Array) -> Coefficients:
        """The intercept under squares, for each target; zero if there is none."""
        if not self.has_intercept:
            return np.zeros(y.shape[1:])[()]  # a scalar, for one target
        shares = row_shares(self.row_weights, len(y))
        return shares @ y - coef @ (self.X.T @ shares)

    def _choose(self, y: Array, options: Options) -> Selection:
        data = (self.X, y, self.row_weights, self.has_intercept)
        folds = [partial(Regression.split, *data, train, test) for train, test in self.splits]
        return self.settings.fit(replace(Regression.of(*data), options=options), folds)

    def _fit_separately(self, Y: Array, options: Options) -> TargetFit:
        label = "targets" if options.verbose else None
        fits = list(run_jobs(self._fit_without_path, list(Y.T), options.n_jobs, label))
        return TargetFit(
            coef=np.array([fit.coef for fit in fits]),
            intercept=np.array([fit.intercept for fit in fits]),
            sigma=np.array([fit.sigma for fit in fits]),
            lam=np.array([fit.lam for fit in fits]),
        )

    def _fit_without_path(self, y: Array) -> TargetFit:
        """A path is large, so a worker does not send it back."""
        return replace(self._fit_one(y, Options()), path=None)

    def _lam_of_single_solve(self) -> float | None:
        """The λ for which the fit is just argmin R − λ‖β‖²; None if it takes a selection."""
        settings = self.settings
        if self.splits or self.loss != "squared_error":
            return None
        if settings.values is None:
            plain_method = "erm" if settings.max_size is None else "auto"
            return 0.0 if settings.method == plain_method else None
        is_plain_neg_l2 = settings.method == "neg_l2" and settings.max_size is None
        if is_plain_neg_l2 and settings.values.size == 1 and not settings.refit:
            return float(settings.values[0])
        return None

    def _fit_together(self, Y: Array, lam: float, options: Options) -> TargetFit:
        """One solve for each target, which lets them share a Gram matrix."""
        X = self.X
        given = Y
        weights = self.row_weights
        if self.has_intercept:
            X = dense(X)
            X = X - np.average(X, axis=0, weights=weights)
            Y = Y - np.average(Y, axis=0, weights=weights)
        if weights is not None:
            roots = np.sqrt(weights / weights.mean())[:, None]
            X = X * roots
            Y = Y * roots
        coef = many_targets(X, lam, self.settings.max_size, Y, options).T
        return TargetFit(coef, self._mean_residual(given, coef), self.settings.sigma, lam)
