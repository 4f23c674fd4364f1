"""The mixed-norm poster's estimator, for given λ and γ.

Lifting β to B = ββᴴ makes the intensities linear: |Xβ|² is the diagonal of XBXᴴ. Algorithm 1 is
run on

    minimise  Σᵢ (yᵢ − Re (XUVᴴXᴴ)ᵢᵢ)² / 2n + λ Σₖ θ(uₖ, vₖ).

As in the poster, UVᴴ is not made to be Hermitian. β is read from its Hermitian part.
"""

from dataclasses import dataclass, replace

import numpy as np

from cvxsimplex.core.arrays import Array, Mask, hermitian_part
from cvxsimplex.core.errors import LimitWarning, warn
from cvxsimplex.core.options import Options
from cvxsimplex.core.sensing import FormedSensing, intensities
from cvxsimplex.core.solution import Factors
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.factored import rank_growth
from cvxsimplex.solvers.factored.losses import FactoredLoss, squared_distance
from cvxsimplex.solvers.factored.measurements import Bilinear
from cvxsimplex.solvers.factored.problem import FactoredProblem
from cvxsimplex.statistics.phase_retrieval.selection import select_and_refit

_TOLERANCE = 1e-6
_MAX_ITERATIONS = 200


@dataclass(frozen=True, eq=False)
class ProgrammeFit:
    """β and the share of y's variance that it leaves; the programme's factors and its objective."""

    signal: Array
    unexplained: float
    is_outlier: Mask
    factors: Factors
    objective: float


def fit_programme(
    X: Array, y: Array, lam: float, gamma: float, refit: bool, options: Options
) -> ProgrammeFit:
    """With `refit`, β is then refitted on a support chosen by the extended BIC."""
    n, d = X.shape
    dtype = complex if np.iscomplexobj(X) else float
    loss = FactoredLoss(squared_distance(y, 0.5 / n), (Bilinear(X, X, True),), (d, d), dtype)
    options = replace(options, tol=_TOLERANCE, max_iter=_MAX_ITERATIONS)
    solution = rank_growth.minimize(FactoredProblem(loss, lam, gamma), options)
    if solution.status != Status.OPTIMAL and not options.expired:
        warn("Algorithm 1 stopped before its checks passed.", LimitWarning)
    assert solution.factors is not None
    signal = _leading_signal(*solution.factors)
    is_outlier = np.zeros(n, bool)
    if refit and (mean := np.abs(y).mean()):
        recovery = select_and_refit(FormedSensing(X), y / mean, signal / np.sqrt(mean), options)
        signal = recovery.signal * np.sqrt(mean)
        is_outlier = recovery.is_outlier
    errors = (y - intensities(X @ signal))[~is_outlier]
    unexplained = float(np.mean(errors**2) / (np.var(y[~is_outlier]) or 1.0))
    return ProgrammeFit(signal, unexplained, is_outlier, solution.factors, solution.value)


def _leading_signal(U: Array, V: Array) -> Array:
    """The β for which ββᴴ is nearest to UVᴴ, computed within the span of the factors."""
    signal = np.zeros(len(U), U.dtype)
    support = np.flatnonzero(U.any(axis=1) | V.any(axis=1))
    if support.size:
        basis, _ = np.linalg.qr(np.hstack([U[support], V[support]]))
        in_basis = (basis.conj().T @ U[support]) @ (V[support].conj().T @ basis)
        eigenvalues, eigenvectors = np.linalg.eigh(hermitian_part(in_basis))
        signal[support] = basis @ eigenvectors[:, -1] * np.sqrt(max(eigenvalues[-1], 0.0))
    return signal
