"""A cheap exact decomposition of a given matrix B, whose cost bounds its mixed norm from above.

The simple decompositions are improved by the method of multipliers for min ‖UVᵀ‖ with UVᵀ = B:

    U, V ← argmin ½ ‖UVᵀ − (B + λY)‖² + λ Σₖ θ(uₖ, vₖ),    Y ← Y + (B − UVᵀ) / λ

for a falling λ. Each minimisation is a short run of Algorithm 1. An iterate does not meet UVᵀ = B,
so it is completed before its cost is compared.
"""

import numpy as np

from cvxsimplex.core import mixed_norm as mixed
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Factors
from cvxsimplex.solvers.factored import rank_growth
from cvxsimplex.solvers.factored.losses import denoising_loss
from cvxsimplex.solvers.factored.problem import FactoredProblem

_MAX_IMPROVED_SIZE = 2500  # entries; a larger matrix gets only the simple decompositions
_CLOSED_GAP = 1e-9  # of the lower bound
_LAMBDAS = np.geomspace(0.3, 0.01, 8)  # of max|B| / (1 + γ)²
_INNER_TOLERANCE = 1e-5
_INNER_ITERATIONS = 2
_RANK_CUTOFF = 1e-3  # of V's largest singular value, in the least-squares correction of U


def decompose(B: Array, gamma: float) -> Factors:
    """U and V with UVᵀ = B."""
    scale = np.abs(B).max() or 1.0
    B = B / scale
    factors = mixed.simple_factors(B, gamma)
    if B.size <= _MAX_IMPROVED_SIZE and not _meets_lower_bound(B, factors, gamma):
        factors = _method_of_multipliers(B, factors, gamma)
    U, V = factors
    return U * scale, V


def _meets_lower_bound(B: Array, factors: Factors, gamma: float) -> bool:
    return mixed.cost(factors, gamma) <= mixed.lower_bound(B, gamma) * (1 + _CLOSED_GAP)


def _method_of_multipliers(B: Array, start: Factors, gamma: float) -> Factors:
    best = start
    U, V = start
    multiplier = np.zeros_like(B)
    for lam in _LAMBDAS / (1 + gamma) ** 2:
        U, V = _denoised(B + lam * multiplier, lam, gamma, (U, V))
        remainder = B - mixed.product((U, V))
        multiplier += remainder / lam
        corrected_U = U + np.linalg.lstsq(V.conj(), remainder.T, rcond=_RANK_CUTOFF)[0].T
        candidates = [mixed.completed(B, (left, V), gamma) for left in (U, corrected_U)]
        best = mixed.cheapest([best, *candidates], gamma)
    return best


def _denoised(target: Array, lam: float, gamma: float, start: Factors) -> Factors:
    """Roughly argmin ½ ‖UVᵀ − target‖² + λ Σₖ θ(uₖ, vₖ)."""
    problem = FactoredProblem(denoising_loss(target), lam, gamma)
    options = Options(tol=_INNER_TOLERANCE, max_iter=_INNER_ITERATIONS)
    factors = rank_growth.minimize(problem, options, start).factors
    assert factors is not None
    return factors
