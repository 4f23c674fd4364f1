"""The mixed-norm poster's estimator, for given λ and γ.

Lifting β to B = ββᵀ makes the intensities linear, (xᵢ · β)² = xᵢᵀBxᵢ. Algorithm 1 is run on

    minimise  Σᵢ (yᵢ − xᵢᵀUVᵀxᵢ)² / 2n + λ Σₖ θ(uₖ, vₖ).

As in the poster, UVᵀ is not made to be symmetric. β is read from its symmetric part.
"""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.arrays import Array, Matrix, dense, hermitian_part
from cvxsimplex.core.errors import LimitWarning, warn
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Factors
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.factored import rank_growth
from cvxsimplex.solvers.factored.losses import PhaseLoss
from cvxsimplex.solvers.factored.problem import FactoredProblem
from cvxsimplex.statistics.phase_retrieval.selection import select_and_refit

_TOLERANCE = 1e-6
_MAX_ITERATIONS = 200


@dataclass(frozen=True, eq=False)
class ProgrammeFit:
    """β and the share of y's variance that it leaves; the programme's factors and its objective."""

    signal: Array
    unexplained: float
    factors: Factors
    objective: float


def fit_programme(X: Matrix, y: Array, lam: float, gamma: float, refit: bool) -> ProgrammeFit:
    """With `refit`, β is then refitted on a support chosen by the extended BIC."""
    dense_X = dense(X)
    problem = FactoredProblem(PhaseLoss(dense_X, y, weight=0.5 / y.size), lam, gamma)
    solution = rank_growth.minimize(problem, Options(tol=_TOLERANCE, max_iter=_MAX_ITERATIONS))
    if solution.status != Status.OPTIMAL:
        warn("Algorithm 1 stopped before its checks passed.", LimitWarning)
    assert solution.factors is not None
    signal = _leading_signal(*solution.factors)
    if refit:
        signal = _refitted(dense_X, y, signal)
    unexplained = np.mean((y - (X @ signal) ** 2) ** 2) / (np.var(y) or 1.0)
    return ProgrammeFit(signal, float(unexplained), solution.factors, solution.value)


def _leading_signal(U: Array, V: Array) -> Array:
    """The β for which ββᵀ is nearest to UVᵀ, computed within the span of the factors."""
    signal = np.zeros(len(U))
    support = np.flatnonzero(U.any(axis=1) | V.any(axis=1))
    if support.size:
        basis, _ = np.linalg.qr(np.hstack([U[support], V[support]]))
        in_basis = (basis.T @ U[support]) @ (V[support].T @ basis)
        eigenvalues, eigenvectors = np.linalg.eigh(hermitian_part(in_basis))
        signal[support] = basis @ eigenvectors[:, -1] * np.sqrt(max(eigenvalues[-1], 0.0))
    return signal


def _refitted(X: Array, y: Array, signal: Array) -> Array:
    mean_intensity = np.abs(y).mean()
    if mean_intensity == 0:
        return signal
    scale = mean_intensity**0.5
    return select_and_refit(X, y / mean_intensity, signal / scale).signal * scale
