"""The mixed atomic norm: min Σ g(uₖ) g(vₖ) over B = Σ uₖvₖᵀ, with g(u) = ‖u‖₂ + γ‖u‖₁."""

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.sparse.csgraph import connected_components

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.solution import Factors


def gauge(U: Array, gamma: float) -> Array:
    """g of each column."""
    return np.sqrt(np.einsum("i...,i...->...", U, U)) + gamma * np.abs(U).sum(axis=0)


def cost(factors: Factors, gamma: float) -> float:
    return float(gauge(factors[0], gamma) @ gauge(factors[1], gamma))


def soft(Z: Array, level: Any) -> Array:
    return Z - np.clip(Z, -level, level)


def dual_gauge(Z: Array, gamma: float) -> Array:
    """g* of each column: the t with ‖soft(z, γt)‖₂ = t.

    If the k largest entries survive, t solves a quadratic. Dropping entries can only lower the
    root, so the answer is the largest root among the k for which the k-th entry does survive.
    """
    sizes = -np.sort(-np.abs(Z), axis=0)
    sums, squares = gamma * np.cumsum(sizes, axis=0), np.cumsum(sizes**2, axis=0)
    leading = gamma**2 * np.arange(1, len(Z) + 1)[:, None] - 1
    below = sums + np.sqrt(np.maximum(sums**2 - leading * squares, 0.0))
    roots = squares / np.where(below > 0, below, 1.0)
    return np.where(sizes >= gamma * roots, roots, 0.0).max(axis=0)


def best_direction(Z: Array, gamma: float) -> tuple[Array, Array]:
    """For each column z, argmax ⟨z, u⟩ over g(u) ≤ 1, and that maximum g*(z)."""
    values = dual_gauge(Z, gamma)
    U = soft(Z, gamma * values)
    return U / np.where(values > 0, gauge(U, gamma), 1.0), values


def alternate(
    times: Callable[[Array], Array], back: Callable[[Array], Array], V: Array, gamma: float
) -> tuple[Array, Array, float]:
    """The best ⟨Z, uvᵀ⟩ / θ(u, v) that alternating maximisation finds from the columns of V.

    `times` and `back` multiply by Z and its transpose. Return u, v and that ratio.
    """
    before = 0.0
    for _ in range(30):
        U, _ = best_direction(times(V), gamma)
        V, values = best_direction(back(U), gamma)
        if values.max() <= before * (1 + 1e-6):
            break
        before = values.max()
    return U[:, values.argmax()], V[:, values.argmax()], float(values.max())


def lower_bound(B: Array, gamma: float) -> float:
    """‖B‖∗ + γ (Σ row norms + Σ column norms) + γ² ‖B‖₁: a norm that equals θ on rank one."""
    lines = np.linalg.norm(B, axis=0).sum() + np.linalg.norm(B, axis=1).sum()
    return float(np.linalg.norm(B, "nuc") + gamma * lines + gamma**2 * np.abs(B).sum())


def by_lines(B: Array, gamma: float) -> Factors:
    """B row by row or column by column, whichever costs less. Neither is worse than by entries."""
    rows, columns = np.flatnonzero(B.any(axis=1)), np.flatnonzero(B.any(axis=0))
    if gauge(B.T, gamma).sum() <= gauge(B, gamma).sum():
        return unit_columns(len(B), rows), B[rows].T
    return B[:, columns], unit_columns(B.shape[1], columns)


def unit_columns(length: int, places: Any) -> Array:
    return 1.0 * (np.arange(length)[:, None] == places)


def completed(B: Array, factors: Factors, gamma: float) -> Factors:
    """`factors`, with whatever they leave of B added line by line."""
    rest = B - factors[0] @ factors[1].T
    rest[np.abs(rest) <= 1e-14 * np.abs(B).max()] = 0.0
    return joined([factors, by_lines(rest, gamma)])


def joined(parts: list[Factors]) -> Factors:
    return np.hstack([U for U, _ in parts]), np.hstack([V for _, V in parts])


def simple_factors(B: Array, gamma: float) -> Factors:
    """For each connected block of B, the cheapest of its lines and a few truncated SVDs."""
    pattern = sp.csr_array(B != 0)
    _, labels = connected_components(sp.block_array([[None, pattern], [pattern.T, None]]))
    parts = [(np.empty((len(B), 0)), np.empty((B.shape[1], 0)))]
    for label in np.unique(labels[: len(B)][B.any(axis=1)]):
        rows, columns = labels[: len(B)] == label, labels[len(B) :] == label
        block = B[np.ix_(rows, columns)]
        U, values, Vt = np.linalg.svd(block, full_matrices=False)
        rank = np.count_nonzero(values > 1e-14 * values[0])
        ranks = {
            min(own, rank)
            for own in (0, 1, 2, 3, np.count_nonzero(values > 1e-6 * values[0]), rank)
        }
        choices = (
            completed(block, (U[:, :r] * values[:r], Vt[:r].T), gamma) for r in sorted(ranks)
        )
        left, right = min(choices, key=lambda own: cost(own, gamma))
        parts.append((np.zeros((len(B), left.shape[1])), np.zeros((B.shape[1], left.shape[1]))))
        parts[-1][0][rows], parts[-1][1][columns] = left, right
    return joined(parts)
