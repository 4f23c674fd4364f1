"""Sparse phase retrieval."""

from typing import Any, Self, TypeGuard

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from scipy.sparse.linalg import LinearOperator
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from cvxsimplex.core.arrays import Array, Mask, Matrix
from cvxsimplex.core.errors import InputError, ModelWarning, warn
from cvxsimplex.core.options import Options
from cvxsimplex.core.sensing import intensities
from cvxsimplex.core.solution import Factors
from cvxsimplex.estimators.inputs import (
    LabelledRegressor,
    Table,
    in_fitted_order,
    new_data,
    remember_columns,
    training_data,
    warn_of_time_limit,
)
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.inputs.labels import rows_like
from cvxsimplex.inputs.numbers import as_number
from cvxsimplex.inputs.options import read_options
from cvxsimplex.statistics.phase_retrieval.design import ScaledDesign, formed
from cvxsimplex.statistics.phase_retrieval.heuristic import Attempts, recover
from cvxsimplex.statistics.phase_retrieval.programme import fit_programme
from cvxsimplex.statistics.phase_retrieval.selection import could_be_chance
from cvxsimplex.statistics.signs import with_largest_positive

_MOST_UNEXPLAINED = 0.25  # of y's variance, without a warning
_SEED_LIMIT = 2**31


class SparsePhaseRetrieval(LabelledRegressor, BaseEstimator):
    """A sparse β from y ≈ abs(Xβ)², up to its sign or phase.

    X is real or complex, and dense, sparse or a SciPy `LinearOperator`. A complex X gives a
    complex β. An operator of over 2²⁴ entries is never formed; it needs `rmatvec`, and columns of
    about equal length.

    By default a heuristic, which needs neither the sparsity nor the noise level, chooses the
    support by extended BIC and refits. It leaves out up to 5% of y as outliers. Given `lam` and
    `gamma`, the estimator instead forms X and runs Algorithm 1 on the programme
    Σ (yᵢ − Re (XUVᴴXᴴ)ᵢᵢ)² / 2n + lam · Σₖ θ_gamma(uₖ, vₖ). β is then the leading eigenvector of
    the Hermitian part of UVᴴ, times the root of its eigenvalue.

    It warns when the fit leaves more than a quarter of y's variance unexplained, when the search
    among the columns alone could account for it, when another signal fits about as well or may do
    so, and when only one of several attempts came to an inexact fit.

    Args:
        lam: λ in that programme. The poster's authors use 4σ √(s (1 + ln(d / s)) / n).
        gamma: γ in that programme. They use 1 / √s.
        refit: Whether to refit the programme's β on a support chosen by extended BIC.
        starts: The most attempts of the heuristic.
        random_state: The seed of the attempts.
        time_limit: Seconds after which a fit returns its best signal so far, with a warning.
        verbose: Whether a fit shows its progress.

    Attributes:
        coef_: β, with its largest entry positive.
        support_: The indices of its nonzeros.
        outliers_: The indices of the measurements that were left out.
        unexplained_: The residual variance over y's variance, without those, and with any
            rows of X that are far longer than the others scaled down.
        factors_: (U, V) for the programme; None for the heuristic.
        objective_: The programme's objective there, an upper bound on its minimum; or None.
    """

    def __init__(
        self,
        lam: float | None = None,
        gamma: float | None = None,
        *,
        refit: bool = True,
        starts: int = 12,
        random_state: int | np.random.RandomState | None = 0,
        time_limit: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.lam = lam
        self.gamma = gamma
        self.refit = refit
        self.starts = starts
        self.random_state = random_state
        self.time_limit = time_limit
        self.verbose = verbose

    def fit(self, X: Table | LinearOperator, y: ArrayLike) -> Self:
        """Fit to the measurement vectors in the rows of X and the intensities y."""
        if (self.lam is None) != (self.gamma is None):
            raise ValueError("Give both lam and gamma for the convex programme, or neither.")
        options = read_options(
            starts=self.starts,
            seed=check_random_state(self.random_state).randint(_SEED_LIMIT),
            time_limit=self.time_limit,
            verbose=self.verbose,
        )
        design, measured = self._training_data(X, y)
        self.factors_: Factors | None = None
        self.objective_: float | None = None
        fit = self._fit_heuristic if self.lam is None else self._fit_programme
        doubt = fit(design, measured, options)
        remember_columns(self, X)
        if options.expired:
            warn_of_time_limit()
        if self.unexplained_ > _MOST_UNEXPLAINED:
            doubt = (
                f"The fit does not explain the data: {self.unexplained_:.0%} of y's variance is "
                "left. Unless the noise is that strong, coef_ is wrong; more measurements help."
            )
        if doubt:
            warn(doubt, ModelWarning)
        return self

    def _training_data(
        self, X: Table | LinearOperator, y: ArrayLike
    ) -> tuple[Matrix | LinearOperator, Array]:
        if _is_real_table(X):
            return training_data(self, X, y)
        design = _as_design(X)
        measured = as_array("y", rows_like(X, "y", y), (1, 2))
        n = design.shape[0]
        if measured.shape not in ((n,), (n, 1)):
            raise InputError(
                f"y must have one entry for each of X's {n} rows, not {measured.shape}."
            )
        validate_data(self, X if hasattr(X, "columns") else design, skip_check_array=True)
        return design, measured.ravel()

    def _fit_heuristic(self, X: Matrix | LinearOperator, y: Array, options: Options) -> str:
        """Return the reason to doubt the fit, if there is one."""
        design = ScaledDesign.of(X)
        attempts = recover(design.sensing, y / design.row_scales**2, options)
        best = attempts.best
        self._store(best.signal / design.column_scales, best.unexplained, best.is_outlier)
        return _doubt(attempts)

    def _fit_programme(self, X: Matrix | LinearOperator, y: Array, options: Options) -> str:
        lam = as_number("lam", self.lam)
        gamma = as_number("gamma", self.gamma, zero_ok=True)
        fit = fit_programme(formed(X), y, lam, gamma, self.refit, options)
        self.factors_ = fit.factors
        self.objective_ = fit.objective
        self._store(fit.signal, fit.unexplained, fit.is_outlier)
        return ""

    def _store(self, signal: Array, unexplained: float, is_outlier: Mask) -> None:
        self.coef_ = with_largest_positive(signal)
        self.support_ = np.flatnonzero(signal)
        self.outliers_ = np.flatnonzero(is_outlier)
        self.unexplained_ = unexplained

    def predict(self, X: Table | LinearOperator) -> Array:
        """`abs(X @ coef_)²`."""
        if _is_real_table(X):
            return intensities(new_data(self, X) @ self.coef_)
        check_is_fitted(self)
        design = _as_design(in_fitted_order(self, X))
        if design.shape[1] != self.coef_.size:
            raise InputError(f"X has {design.shape[1]} columns, but the fit had {self.coef_.size}.")
        return intensities(design @ self.coef_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.regressor_tags.poor_score = True
        return tags


def _is_real_table(X: Any) -> TypeGuard[Table]:
    """scikit-learn's validation takes nothing else."""
    if isinstance(X, LinearOperator):
        return False
    entries: Any = X if sp.issparse(X) else np.asarray(X)
    return entries.dtype.kind != "c"


def _as_design(X: Table | LinearOperator) -> Matrix | LinearOperator:
    if isinstance(X, LinearOperator):
        return X
    return as_array("X", X, (2,), sparse=True, complex_ok=True)


def _doubt(attempts: Attempts) -> str:
    best = attempts.best
    n = best.is_outlier.size
    size = int(np.count_nonzero(best.signal))
    if could_be_chance(best.unexplained, size, n, best.signal.size):
        return (
            f"The fit does not explain the data: with {n} measurements, some {size} columns "
            "would fit almost any y this well. coef_ is probably wrong; more measurements help."
        )
    if attempts.is_ambiguous:
        return (
            "The data do not determine the signal: a quite different one fits about as well as "
            "coef_. More measurements, or another mask, help."
        )
    if attempts.may_be_hologram:
        return (
            "The fit has a few strong entries and many weak ones. Behind a few masks, such a fit "
            "can imitate a far sparser signal, so coef_ may be wrong; more masks help."
        )
    if best.rests_on_few_rows and best.is_outlier.any():
        return (
            "Few rows of X see the signal, and the fit leaves out some. Unless those in outliers_ "
            "are faulty, the relative signs or phases in coef_ are wrong."
        )
    if attempts.is_unconfirmed:
        return (
            f"Only one of {len(attempts.recoveries)} attempts came to this fit, which leaves "
            f"{best.unexplained:.0%} of y's variance. Unless the noise is that strong, coef_ is "
            "wrong; more starts or measurements help."
        )
    return ""
