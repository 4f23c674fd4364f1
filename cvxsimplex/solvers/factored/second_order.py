"""The search for an atom that shows a first-order critical point not to be the minimum.

With Z = −∇loss(B), such a point is a global minimum exactly when

    ⟨Z, uvᵀ⟩ ≤ λ θ(u, v)    for all u and v.

An atom that violates this is a direction of descent. The largest ratio ⟨Z, uvᵀ⟩ / θ(u, v) is
believed intractable, so the search is local, and to find nothing proves nothing.

For u = eᵢ the largest ratio is g*(row i of Z) / (1 + γ). The best rows by that measure cover the
poster's check of one-sparse atoms, since g*(z) ≥ max|z| / (1 + γ). They then start alternating
maximisation, which ends at least as high. Where the atoms must be uuᵀ, they start power steps

    u ← argmax ⟨(Z + shift · I) u, w⟩ over g(w) ≤ 1.
"""

import math

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.mixed_norm import (
    Atom,
    alternating_maximum,
    best_direction,
    dual_gauge,
    no_factors,
    unit_columns,
)
from cvxsimplex.solvers.factored.gradients import NegativeGradient, adjoint
from cvxsimplex.solvers.factored.problem import FactoredProblem

_MAX_ROWS_CHECKED = 2000  # of a square Z; the likeliest ones if there are more
_ROWS_AT_ONCE = 200  # limits the memory where Z is not formed
_ROW_STARTS = 12
_DIAGONAL_STARTS = 6  # for atoms uuᵀ
_POWER_STEPS = 40
_CLEAR_VIOLATION = 100  # times tol: the share by which a ratio must exceed λ


def violating_atom(
    problem: FactoredProblem, atoms: Array, Z: NegativeGradient, tol: float
) -> Atom | None:
    """An atom with ⟨Z, uvᵀ⟩ > λ θ(u, v), if the search finds one."""
    best = _best_atom(problem, atoms, Z)
    return best if best.ratio > problem.lam * (1 + _CLEAR_VIOLATION * tol) else None


def weight_for_zero(problem: FactoredProblem) -> float:
    """The least λ at which the search finds no way down from B = 0."""
    atoms = problem.atoms(no_factors(problem.loss.shape))
    _, Z = problem.loss.at(*problem.factors(atoms))
    return max(_best_atom(problem, atoms, Z).ratio, 0.0)


def _best_atom(problem: FactoredProblem, atoms: Array, Z: NegativeGradient) -> Atom:
    n_rows, _ = problem.loss.shape
    gamma = problem.gamma
    rows = _rows_to_check(problem, atoms, Z)
    blocks = np.array_split(rows, math.ceil(rows.size / _ROWS_AT_ONCE))
    dual_gauges = np.concatenate([dual_gauge(Z[block].T, gamma) for block in blocks])
    best_rows = rows[np.argsort(-dual_gauges)[:_ROW_STARTS]]
    if problem.is_psd:
        places = np.union1d(best_rows, np.argsort(-Z.diagonal().real)[:_DIAGONAL_STARTS])
        shift = dual_gauges.max() * (1 + gamma)
        return _best_symmetric_atom(Z, unit_columns(n_rows, places), gamma, shift)
    starts = np.hstack([unit_columns(n_rows, best_rows), np.ones((n_rows, 1))])
    return alternating_maximum(Z, adjoint(Z), adjoint(Z) @ starts, gamma)


def _rows_to_check(problem: FactoredProblem, atoms: Array, Z: NegativeGradient) -> Indices:
    """All; or of a large square Z, those in use and then those of the largest diagonal entries."""
    n_rows, n_columns = problem.loss.shape
    if n_rows <= _MAX_ROWS_CHECKED or n_rows != n_columns:
        return np.arange(n_rows)
    U, _ = problem.factors(atoms)
    priorities = np.where(U.any(axis=1), np.inf, np.abs(Z.diagonal()))
    return np.argsort(-priorities)[:_MAX_ROWS_CHECKED]


def _best_symmetric_atom(Z: NegativeGradient, starts: Array, gamma: float, shift: float) -> Atom:
    """The best ⟨Z, uuᵀ⟩ / g(u)² along the power steps, from columns of the identity."""
    U = starts / (1 + gamma)  # so that g(u) = 1, as after every step
    best_u = U[:, 0]
    best_ratio = -math.inf
    for _ in range(_POWER_STEPS):
        images = Z @ U
        ratios = np.einsum("ik,ik->k", U.conj(), images).real
        ratio = float(ratios.max())
        if ratio > best_ratio:
            best_u = U[:, ratios.argmax()]
            best_ratio = ratio
        U, _ = best_direction(images + shift * U, gamma)
    return Atom(best_u, best_u, best_ratio)
