"""The mixed atomic norm of a matrix: the parts of it that have a closed form.

    ‖B‖ = min Σₖ θ(uₖ, vₖ) over B = Σₖ uₖvₖᵀ,    θ(u, v) = g(u) g(v),    g(u) = ‖u‖₂ + γ‖u‖₁

It comes from the poster on McRae, Romberg and Davenport, "Optimal convex lifted sparse phase
retrieval and PCA with an atomic matrix norm regularizer". With ‖u‖₂ alone for g it would be the
nuclear norm, and with ‖u‖₁ alone the sum of the absolute entries. The mixture favours a low rank
whose factors are themselves sparse. For a complex matrix, read vᴴ for vᵀ, here and in the solver.

Here g is the gauge, a term uvᵀ is an atom, and Σₖ θ(uₖ, vₖ) is the cost of a decomposition. The
norm is believed intractable, so it is bracketed: from above by the cost of any decomposition, and
from below by `lower_bound`. Likewise any atom bounds the dual norm, max ⟨Z, uvᵀ⟩ / θ(u, v), from
below.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from cvxsimplex.core.arrays import Array, Coefficients, Indices, SparseMatrix
from cvxsimplex.core.solution import Factors

_MAX_ALTERNATIONS = 30
_LEAST_GAIN = 1e-6  # relative; an alternation that gains less is the last
_ROUNDING = 1e-14  # of the largest entry, or the largest singular value
_SMALL_RANKS = (0, 1, 2, 3)  # at which an SVD is always tried; 0 leaves everything to the lines
_SIGNIFICANT = 1e-6  # of the largest singular value: one more place at which to truncate


class LinearMap(Protocol):
    """A matrix that need not be formed."""

    def __matmul__(self, columns: Array, /) -> Array: ...


@dataclass(frozen=True, eq=False)
class Atom:
    """An atom uvᵀ, with its `ratio` ⟨Z, uvᵀ⟩ / θ(u, v) for the Z that it was chosen for."""

    u: Array
    v: Array
    ratio: float

    @property
    def factors(self) -> Factors:
        return self.u[:, None], self.v[:, None]


def gauge(U: Array, gamma: float) -> Array:
    """g of each column."""
    magnitudes = np.abs(U)
    lengths = np.sqrt(np.einsum("i...,i...->...", magnitudes, magnitudes))
    return lengths + gamma * magnitudes.sum(axis=0)


def product(factors: Factors) -> Array:
    """UVᴴ."""
    U, V = factors
    return U @ V.conj().T


def cost(factors: Factors, gamma: float) -> float:
    """Σₖ θ(uₖ, vₖ), which is an upper bound on the norm of UVᵀ."""
    U, V = factors
    return float(gauge(U, gamma) @ gauge(V, gamma))


def lower_bound(B: Array, gamma: float) -> float:
    """‖B‖∗ + γ (Σ row norms + Σ column norms) + γ² ‖B‖₁.

    This is a norm that equals θ on rank one, so by the triangle inequality no cost is under it.
    """
    line_norms = np.linalg.norm(B, axis=0).sum() + np.linalg.norm(B, axis=1).sum()
    return float(np.linalg.norm(B, "nuc") + gamma * line_norms + gamma**2 * np.abs(B).sum())


def soft_threshold(Z: Array, threshold: Coefficients) -> Array:
    if np.iscomplexobj(Z):
        return np.sign(Z) * np.maximum(np.abs(Z) - threshold, 0.0)
    return Z - np.clip(Z, -threshold, threshold)


def dual_gauge(Z: Array, gamma: float) -> Array:
    """g*(z) = max ⟨z, u⟩ / g(u), for each column: the t with ‖soft_threshold(z, γt)‖₂ = t.

    If the k largest magnitudes a₁ ... aₖ pass the threshold, t solves the quadratic

        (kγ² − 1) t² − 2γ (Σ a) t + Σ a² = 0.

    Dropping entries can only lower the root, so the answer is the largest root among the k for
    which aₖ does pass.
    """
    magnitudes = -np.sort(-np.abs(Z), axis=0)
    quadratic = gamma**2 * np.arange(1, len(Z) + 1)[:, None] - 1
    half_linear = gamma * np.cumsum(magnitudes, axis=0)
    constant = np.cumsum(magnitudes**2, axis=0)
    denominators = half_linear + np.sqrt(np.maximum(half_linear**2 - quadratic * constant, 0.0))
    roots = constant / np.where(denominators > 0, denominators, 1.0)
    return np.where(magnitudes >= gamma * roots, roots, 0.0).max(axis=0)


def best_direction(Z: Array, gamma: float) -> tuple[Array, Array]:
    """For each column z, argmax ⟨z, u⟩ over g(u) ≤ 1, and that maximum g*(z)."""
    maxima = dual_gauge(Z, gamma)
    U = soft_threshold(Z, gamma * maxima)
    return U / np.where(maxima > 0, gauge(U, gamma), 1.0), maxima


def alternating_maximum(Z: LinearMap, adjoint: LinearMap, V: Array, gamma: float) -> Atom:
    """Raise ⟨Z, uvᵀ⟩ / θ(u, v) in u and v by turns, from each column of V; return the best."""
    previous_ratio = 0.0
    for _ in range(_MAX_ALTERNATIONS):
        U, _ = best_direction(Z @ V, gamma)
        V, ratios = best_direction(adjoint @ U, gamma)
        if ratios.max() <= previous_ratio * (1 + _LEAST_GAIN):
            break
        previous_ratio = ratios.max()
    best = ratios.argmax()
    return Atom(U[:, best], V[:, best], float(ratios[best]))


def unit_columns(length: int, places: Indices | list[np.intp]) -> Array:
    """The columns of the identity at these places."""
    return (np.arange(length)[:, None] == places).astype(float)


def no_factors(shape: tuple[int, ...]) -> Factors:
    """The decomposition of a zero matrix."""
    n_rows, n_columns = shape
    return np.empty((n_rows, 0)), np.empty((n_columns, 0))


def joined(parts: list[Factors]) -> Factors:
    """The decomposition of the sum."""
    return np.hstack([U for U, _ in parts]), np.hstack([V for _, V in parts])


def cheapest(choices: Iterable[Factors], gamma: float) -> Factors:
    """The first of those that cost least."""
    return min(choices, key=lambda factors: cost(factors, gamma))


def by_lines(B: Array, gamma: float) -> Factors:
    """B row by row or column by column, whichever costs less. Neither is worse than by entries."""
    n_rows, n_columns = B.shape
    if gauge(B.T, gamma).sum() <= gauge(B, gamma).sum():
        rows = np.flatnonzero(B.any(axis=1))
        return unit_columns(n_rows, rows), B[rows].conj().T
    columns = np.flatnonzero(B.any(axis=0))
    return B[:, columns], unit_columns(n_columns, columns)


def completed(B: Array, factors: Factors, gamma: float) -> Factors:
    """`factors`, with whatever they leave of B added line by line."""
    remainder = B - product(factors)
    remainder[np.abs(remainder) <= _ROUNDING * np.abs(B).max()] = 0.0
    return joined([factors, by_lines(remainder, gamma)])


def simple_factors(B: Array, gamma: float) -> Factors:
    """For each connected block of B, the cheapest of its lines and a few truncated SVDs."""
    n_rows, n_columns = B.shape
    pattern = sp.csr_array(B != 0)
    bipartite: list[list[SparseMatrix | None]] = [[None, pattern], [pattern.T, None]]
    _, labels = connected_components(sp.block_array(bipartite))
    row_labels = labels[:n_rows]
    column_labels = labels[n_rows:]
    parts = [no_factors(B.shape)]
    for label in np.unique(row_labels[B.any(axis=1)]):
        rows = row_labels == label
        columns = column_labels == label
        block_U, block_V = _cheapest_truncation(B[np.ix_(rows, columns)], gamma)
        U = np.zeros((n_rows, block_U.shape[1]), B.dtype)
        V = np.zeros((n_columns, block_V.shape[1]), B.dtype)
        U[rows] = block_U
        V[columns] = block_V
        parts.append((U, V))
    return joined(parts)


def _cheapest_truncation(B: Array, gamma: float) -> Factors:
    U, singular_values, Vt = np.linalg.svd(B, full_matrices=False)
    full_rank = np.count_nonzero(singular_values > _ROUNDING * singular_values[0])
    significant_rank = np.count_nonzero(singular_values > _SIGNIFICANT * singular_values[0])
    ranks = {int(min(rank, full_rank)) for rank in (*_SMALL_RANKS, significant_rank, full_rank)}
    truncations = (
        (U[:, :rank] * singular_values[:rank], Vt[:rank].conj().T) for rank in sorted(ranks)
    )
    return cheapest((completed(B, factors, gamma) for factors in truncations), gamma)
