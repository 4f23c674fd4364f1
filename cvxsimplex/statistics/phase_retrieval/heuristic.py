"""Sparse phase retrieval with neither the sparsity nor the noise level known.

The columns of X are scaled to a mean square of one, and y to a mean of one. An attempt then

1. starts from a few one-sparse atoms, at columns j where Σᵢ a(yᵢ) xᵢⱼ² is large, for the
   amplitudes a(y);
2. fits the amplitudes with B = Σₖ uₖuₖᵀ of that rank;
3. cuts B to its leading eigenvector, and fits them again at rank one;
4. selects the support by the extended BIC, and refits the intensities.

The first attempt takes the best columns, and each later one draws from a longer list of them.
"""

from dataclasses import replace

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.mixed_norm import unit_columns
from cvxsimplex.solvers.factored.amplitudes import amplitudes, fit_amplitudes
from cvxsimplex.solvers.factored.losses import WeightedGram
from cvxsimplex.statistics.phase_retrieval.selection import Recovery, select_and_refit

_STARTING_RANK = 8
_SAME_BIC = 1e-3  # for each measurement: two attempts that differ by less agree
_GOOD_FIT = 0.02  # the unexplained share under which an attempt needs no confirmation
_FAIR_FIT = 0.2  # and under which one more attempt must agree with it
_CONFIRMATIONS_OF_POOR_FIT = 3


def recover(X: Array, y: Array, max_attempts: int, seed: int) -> Recovery:
    """The attempt of least BIC. The attempts stop when one fits well, or enough of them agree."""
    n, d = X.shape
    mean_intensity = np.maximum(y, 0.0).mean()
    if mean_intensity == 0:
        return Recovery(np.zeros(d), bic=0.0, unexplained=float(y.any()))
    column_scales = np.sqrt(np.einsum("ij,ij->j", X, X) / n)
    column_scales[column_scales == 0] = 1.0
    scaled_X = np.divide(X, column_scales, out=np.empty((n, d), order="F"))
    best = _best_attempt(scaled_X, y / mean_intensity, max_attempts, np.random.default_rng(seed))
    return replace(best, signal=best.signal * np.sqrt(mean_intensity) / column_scales)


def _best_attempt(X: Array, y: Array, max_attempts: int, rng: np.random.Generator) -> Recovery:
    n, d = X.shape
    ranking = np.argsort(-WeightedGram(X, amplitudes(y)).diagonal())
    best = _attempt(X, y, ranking[:_STARTING_RANK])
    n_confirmations = 0
    for attempt_number in range(2, max_attempts + 1):
        if n_confirmations >= _confirmations_needed(best):
            break
        pool = ranking[: _STARTING_RANK * attempt_number]
        recovery = _attempt(X, y, rng.choice(pool, min(_STARTING_RANK, d), replace=False))
        if recovery.bic < best.bic - _SAME_BIC * n:
            best = recovery
            n_confirmations = 0
        elif abs(recovery.bic - best.bic) < _SAME_BIC * n:
            n_confirmations += 1
    return best


def _confirmations_needed(recovery: Recovery) -> int:
    if recovery.unexplained < _GOOD_FIT:
        return 0
    if recovery.unexplained < _FAIR_FIT:
        return 1
    return _CONFIRMATIONS_OF_POOR_FIT


def _attempt(X: Array, y: Array, columns: Indices) -> Recovery:
    one_sparse_atoms = unit_columns(X.shape[1], columns).T / np.sqrt(columns.size)
    atoms = fit_amplitudes(X, y, one_sparse_atoms)
    _, eigenvectors = np.linalg.eigh(atoms @ atoms.T)
    leading_atom = eigenvectors[:, -1:].T @ atoms
    (signal,) = fit_amplitudes(X, y, leading_atom)
    return select_and_refit(X, y, signal)
