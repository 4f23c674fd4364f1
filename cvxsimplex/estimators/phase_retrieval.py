"""Sparse phase retrieval."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from cvxsimplex.core.arrays import Array, dense
from cvxsimplex.core.errors import LimitWarning, ModelWarning, warn
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.options import Options
from cvxsimplex.core.status import Status
from cvxsimplex.estimators.inputs import (
    LabelledRegressor,
    new_data,
    remember_columns,
    training_data,
)
from cvxsimplex.inputs.numbers import as_count, as_number
from cvxsimplex.solvers.factored.growth import FactoredProblem
from cvxsimplex.solvers.factored.losses import PhaseLoss
from cvxsimplex.solvers.factored.phase_heuristic import entry_price, recover, select_and_refit

_MOST_UNEXPLAINED = 0.25


def _could_be_chance(unexplained: float, size: int, n: int, d: int) -> bool:
    """Whether the fit gains little more over a constant than the extended BIC charges for it."""
    return -n * np.log(max(unexplained, 1e-300)) < 1.5 * size * entry_price(n, d)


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
        random_state: Any = 0,
    ) -> None:
        self.lam = lam
        self.gamma = gamma
        self.refit = refit
        self.starts = starts
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        """Fit to the measurement vectors in the rows of X and the intensities y."""
        if (self.lam is None) != (self.gamma is None):
            raise ValueError("Give both lam and gamma for the convex programme, or neither.")
        starts = as_count("starts", self.starts)
        seed = check_random_state(self.random_state).randint(2**31)
        frame = X
        X, y = training_data(self, X, y)
        require_memory(f"Phase retrieval with X of shape {X.shape}", 8.0 * X.shape[0] * X.shape[1])
        self.factors_, self.objective_ = None, None
        if self.lam is None:
            found = recover(dense(X), y, starts, seed)
            signal, self.unexplained_ = found.signal, found.unexplained
        else:
            signal = self._solve_programme(dense(X), y)
            if self.refit and (mean := np.abs(y).mean()) > 0:
                signal = select_and_refit(dense(X), y / mean, signal / mean**0.5).signal * mean**0.5
            self.unexplained_ = float(np.mean((y - (X @ signal) ** 2) ** 2) / (np.var(y) or 1.0))
        self.coef_ = signal * np.copysign(1.0, signal[np.abs(signal).argmax()]) + 0.0
        self.support_ = np.flatnonzero(signal)
        remember_columns(self, frame)
        if self.unexplained_ > _MOST_UNEXPLAINED:
            warn(
                f"The fit does not explain the data: {self.unexplained_:.0%} of y's variance is "
                "left. Unless the noise is that strong, coef_ is wrong; more measurements help.",
                ModelWarning,
            )
        elif self.lam is None and _could_be_chance(self.unexplained_, self.support_.size, *X.shape):
            warn(
                f"The fit does not explain the data: with {len(y)} measurements, some "
                f"{self.support_.size} columns would fit almost any y this well. coef_ is "
                "probably wrong; more measurements help.",
                ModelWarning,
            )
        return self

    def _solve_programme(self, X: Array, y: Array) -> Array:
        lam, gamma = as_number("lam", self.lam), as_number("gamma", self.gamma, zero_ok=True)
        solution = FactoredProblem(PhaseLoss(X, y, 0.5 / y.size), lam, gamma).solve(
            Options(tol=1e-6, max_iter=200)
        )
        if solution.status != Status.OPTIMAL:
            warn("Algorithm 1 stopped before its checks passed.", LimitWarning)
        assert solution.factors is not None
        self.factors_, self.objective_ = solution.factors, solution.value  # type: ignore[assignment]
        U, V = solution.factors
        signal, used = np.zeros(len(U)), np.flatnonzero(U.any(axis=1) | V.any(axis=1))
        if used.size:
            basis = np.linalg.qr(np.hstack([U[used], V[used]]))[0]
            core = (basis.T @ U[used]) @ (V[used].T @ basis)
            values, vectors = np.linalg.eigh((core + core.T) / 2)
            signal[used] = basis @ vectors[:, -1] * np.sqrt(max(values[-1], 0.0))
        return signal

    def predict(self, X: Any) -> Array:
        """`(X @ coef_)²`."""
        return (new_data(self, X) @ self.coef_) ** 2

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.regressor_tags.poor_score = True
        return tags
