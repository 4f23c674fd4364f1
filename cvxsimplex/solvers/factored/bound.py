"""A lower bound on min loss(B) + λ‖B‖, from the negative gradient Z at any point B.

If ⟨Z, A⟩ ≤ t‖A‖ for all A, then θZ is feasible in the dual problem for θ = min(λ / t, 1). With f
the loss at B and c a floor under it, the dual value there is at least

    θ (f + ⟨Z, B⟩) + (1 − θ) c,    plus θ (1 − θ) (f − c) for a quadratic.

Such a t comes from any split of Z into four parts whose spectral norm, longest row, longest column
and largest entry are at most t, γt, γt and γ²t. Those are the duals of the terms in
`mixed_norm.lower_bound`, so this bound is never above the minimum of that relaxation.
"""

import math
from collections.abc import Callable

import numpy as np

from cvxsimplex.core.arrays import Array, hermitian_part, inner
from cvxsimplex.core.floors import floor_under
from cvxsimplex.core.mixed_norm import soft_threshold
from cvxsimplex.core.options import Options
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Factors
from cvxsimplex.solvers.factored.problem import FactoredProblem

_TRIALS = 4  # values of t
_RISE = 0.3  # of the way from one trial to the least t so far
_MAX_SWEEPS = 30  # in a trial
_SWEEP_WORK = 2e7  # over rows · columns · the fewer of them, it gives their number
_CLOSED = 1e-9  # of λ


def lower_bound(problem: FactoredProblem, factors: Factors, options: Options) -> float:
    """−∞ where the loss has no floor that is known, and needs one."""
    U, V = factors
    loss, Z = problem.loss.at(U, V)
    tangent_at_zero = loss + inner(U, Z @ V)
    share = problem.lam / (problem.lam + _excess(Z[:], problem, options))
    if share == 1:
        return tangent_at_zero
    floor = floor_under(problem.loss.function)
    bound = share * tangent_at_zero + (1 - share) * floor
    if isinstance(problem.loss.function, Quadratic) and floor > -math.inf:
        bound += share * (1 - share) * (loss - floor)
    return bound


def _excess(Z: Array, problem: FactoredProblem, options: Options) -> float:
    """t − λ. By turns, each part takes what it can at a trial t, and the remainder adds to that.

    The first trial is λ. Later ones are higher, since a remainder costs more than its share.
    """
    lam = problem.lam
    gamma = problem.gamma
    is_large = np.abs(Z) > gamma**2 * lam  # the last part takes other lines whole
    if not is_large.any():
        return 0.0
    rows = is_large.any(axis=1)
    columns = is_large.any(axis=0)
    if problem.is_psd:
        rows = columns = rows | columns
    split = _Split(Z[np.ix_(rows, columns)], gamma, problem.is_psd)
    affordable = _SWEEP_WORK // (split.remainder.size * min(split.remainder.shape))
    n_sweeps = int(np.clip(affordable, 1, _MAX_SWEEPS))
    trial = 0.0
    least = math.inf
    for _ in range(_TRIALS):
        for _ in range(n_sweeps):
            split.sweep(lam + trial)
        least = min(least, trial + _dual_norm_ceiling(split.remainder, gamma))
        if least <= _CLOSED * lam or options.expired:
            break
        trial += _RISE * (least - trial)
    return least


class _Split:
    """A matrix as four parts and a remainder."""

    def __init__(self, Z: Array, gamma: float, is_psd: bool) -> None:
        self.remainder = Z
        self._shrinkages: list[Callable[[Array, float], Array]] = [
            lambda A, t: soft_threshold(A, gamma**2 * t),
            lambda A, t: _shrink_rows(A, gamma * t),
            lambda A, t: _shrink_rows(A.T, gamma * t).T,
            _shrink_eigenvalues if is_psd else _shrink_singular_values,
        ]
        self._parts = [np.zeros_like(Z) for _ in self._shrinkages]

    def sweep(self, t: float) -> None:
        for place, shrink in enumerate(self._shrinkages):
            available = self.remainder + self._parts[place]
            self.remainder = shrink(available, t)
            self._parts[place] = available - self.remainder


def _dual_norm_ceiling(Z: Array, gamma: float) -> float:
    """The t for four parts that are multiples of Z."""
    if not Z.any():
        return 0.0
    spectral = np.linalg.norm(Z, 2)
    longest_row = np.linalg.norm(Z, axis=1).max()
    longest_column = np.linalg.norm(Z, axis=0).max()
    of_lines = gamma / longest_row + gamma / longest_column
    return float(1 / (1 / spectral + of_lines + gamma**2 / np.abs(Z).max()))


def _shrink_rows(A: Array, radius: float) -> Array:
    lengths = np.linalg.norm(A, axis=1, keepdims=True)
    return A * (np.maximum(lengths - radius, 0.0) / np.where(lengths > 0, lengths, 1.0))


def _shrink_singular_values(A: Array, radius: float) -> Array:
    U, singular_values, Vh = np.linalg.svd(A, full_matrices=False)
    return (U * np.maximum(singular_values - radius, 0.0)) @ Vh


def _shrink_eigenvalues(A: Array, radius: float) -> Array:
    """Against B ⪰ 0, only the largest eigenvalue of the Hermitian part counts."""
    eigenvalues, U = np.linalg.eigh(hermitian_part(A))
    return (U * np.maximum(eigenvalues - radius, 0.0)) @ U.conj().T
