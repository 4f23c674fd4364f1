"""Figures of merit of a density matrix."""

from typing import Any

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.inputs.arrays import as_array, as_hermitian


def root_of(target: Any, dim: int) -> Array:
    """A matrix R with RRᴴ equal to the normalised target."""
    target = as_array("target", target, (1, 2), complex_ok=True)
    if target.shape not in ((dim,), (dim, 1), (dim, dim)) or not target.any():
        raise ValueError(
            f"target must be a nonzero vector of length {dim}, or a {dim}×{dim} matrix."
        )
    if target.shape == (dim, dim):
        values, vectors = np.linalg.eigh(as_hermitian("target", target))
        if values[0] < -1e-6 * values[-1]:
            raise ValueError("target has a negative eigenvalue, so it is not a state.")
        kept = values > 1e-14 * values[-1]
        target = vectors[:, kept] * np.sqrt(values[kept])
    return target.reshape(dim, -1) / np.linalg.norm(target)


def fidelity_of(root: Array, state: Array) -> float:
    overlaps = np.linalg.eigvalsh(root.conj().T @ state @ root)
    return min(1.0, float(np.sqrt(overlaps[overlaps > 1e-15]).sum() ** 2))


def purity_of(state: Array) -> float:
    return float(np.vdot(state, state).real)
