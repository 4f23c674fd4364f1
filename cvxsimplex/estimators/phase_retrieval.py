"""Sparse phase retrieval."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, check_random_state

from cvxsimplex.core.arrays import Array, Matrix, SparseMatrix, dense
from cvxsimplex.core.errors import ModelWarning, warn
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.solution import Factors
from cvxsimplex.estimators.inputs import (
    LabelledRegressor,
    new_data,
    remember_columns,
    training_data,
)
from cvxsimplex.inputs.numbers import as_count, as_number
from cvxsimplex.statistics.phase_retrieval.heuristic import recover
from cvxsimplex.statistics.phase_retrieval.programme import fit_programme
from cvxsimplex.statistics.phase_retrieval.selection import could_be_chance
from cvxsimplex.statistics.signs import with_largest_positive

_MOST_UNEXPLAINED = 0.25  # of y's variance, without a warning
_SEED_LIMIT = 2**31
_BYTES_PER_ENTRY = 8.0  # of a dense copy of X


class SparsePhaseRetrieval(LabelledRegressor, BaseEstimator):
    """A sparse real β from y ≈ (Xβ)², up to its sign.

    By default a heuristic, which needs neither the sparsity nor the noise level, chooses the
    support by extended BIC and refits. Given `lam` and `gamma`, the estimator instead runs
    Algorithm 1 on the programme Σ (yᵢ − xᵢᵀUVᵀxᵢ)² / 2n + lam · Σₖ θ_gamma(uₖ, vₖ), and β is the
    leading eigenvector of the symmetric part of UVᵀ, times the root of its eigenvalue.

    It warns when the fit leaves more than a quarter of y's variance unexplained, or when the
    search among the columns alone could account for it.

    Args:
        lam: λ in that programme. The poster's authors use 4σ √(s (1 + ln(d / s)) / n).
        gamma: γ in that programme. They use 1 / √s.
        refit: Whether to refit the programme's β on a support chosen by extended BIC.
        starts: The most attempts of the heuristic.
        random_state: The seed of the attempts after the first.

    Attributes:
        coef_: β, with its largest entry positive.
        support_: The indices of its nonzeros.
        unexplained_: The residual variance over y's variance.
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
    ) -> None:
        self.lam = lam
        self.gamma = gamma
        self.refit = refit
        self.starts = starts
        self.random_state = random_state

    def fit(self, X: ArrayLike | SparseMatrix, y: ArrayLike) -> Self:
        """Fit to the measurement vectors in the rows of X and the intensities y."""
        if (self.lam is None) != (self.gamma is None):
            raise ValueError("Give both lam and gamma for the convex programme, or neither.")
        starts = as_count("starts", self.starts)
        seed = check_random_state(self.random_state).randint(_SEED_LIMIT)
        design, intensities = training_data(self, X, y)
        n, d = design.shape
        require_memory(f"Phase retrieval with X of shape {design.shape}", _BYTES_PER_ENTRY * n * d)
        self.factors_: Factors | None = None
        self.objective_: float | None = None
        if self.lam is None:
            recovery = recover(dense(design), intensities, starts, seed)
            self._store(recovery.signal, recovery.unexplained)
        else:
            self._fit_programme(design, intensities)
        remember_columns(self, X)
        self._warn_of_poor_fit(n, d)
        return self

    def _fit_programme(self, X: Matrix, y: Array) -> None:
        lam = as_number("lam", self.lam)
        gamma = as_number("gamma", self.gamma, zero_ok=True)
        fit = fit_programme(X, y, lam, gamma, self.refit)
        self.factors_ = fit.factors
        self.objective_ = fit.objective
        self._store(fit.signal, fit.unexplained)

    def _store(self, signal: Array, unexplained: float) -> None:
        self.coef_ = with_largest_positive(signal)
        self.support_ = np.flatnonzero(signal)
        self.unexplained_ = unexplained

    def _warn_of_poor_fit(self, n: int, d: int) -> None:
        size = self.support_.size
        if self.unexplained_ > _MOST_UNEXPLAINED:
            warn(
                f"The fit does not explain the data: {self.unexplained_:.0%} of y's variance is "
                "left. Unless the noise is that strong, coef_ is wrong; more measurements help.",
                ModelWarning,
            )
        elif self.lam is None and could_be_chance(self.unexplained_, size, n, d):
            warn(
                f"The fit does not explain the data: with {n} measurements, some "
                f"{size} columns would fit almost any y this well. coef_ is "
                "probably wrong; more measurements help.",
                ModelWarning,
            )

    def predict(self, X: ArrayLike | SparseMatrix) -> Array:
        """`(X @ coef_)²`."""
        return (new_data(self, X) @ self.coef_) ** 2

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.regressor_tags.poor_score = True
        return tags
