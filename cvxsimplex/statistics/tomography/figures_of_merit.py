"""Figures of merit of a density matrix."""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.inputs.arrays import as_array, as_hermitian

_NEGATIVE_TOLERANCE = 1e-6  # of a target's largest eigenvalue; allows for single precision
_ZERO_EIGENVALUE = 1e-14  # of the same
_ZERO_OVERLAP = 1e-15  # under this it is rounding, which a square root would magnify


def root_of(target: object, dim: int) -> Array:
    """A matrix R with RRᴴ equal to the normalised target, which is a vector or a matrix."""
    array = as_array("target", target, (1, 2), complex_ok=True)
    if array.shape not in ((dim,), (dim, 1), (dim, dim)) or not array.any():
        raise ValueError(
            f"target must be a nonzero vector of length {dim}, or a {dim}×{dim} matrix."
        )
    root = _matrix_root(array) if array.shape == (dim, dim) else array
    return root.reshape(dim, -1) / np.linalg.norm(root)


def _matrix_root(target: Array) -> Array:
    eigenvalues, eigenvectors = np.linalg.eigh(as_hermitian("target", target))
    largest = eigenvalues[-1]
    if eigenvalues[0] < -_NEGATIVE_TOLERANCE * largest:
        raise ValueError("target has a negative eigenvalue, so it is not a state.")
    is_kept = eigenvalues > _ZERO_EIGENVALUE * largest
    return eigenvectors[:, is_kept] * np.sqrt(eigenvalues[is_kept])


@dataclass(frozen=True, eq=False)
class Fidelity:
    """ρ ↦ (tr √(Rᴴ ρ R))², the fidelity to the target RRᴴ."""

    root: Array

    def __call__(self, state: Array) -> float:
        overlaps = np.linalg.eigvalsh(self.root.conj().T @ state @ self.root)
        return min(1.0, float(np.sqrt(overlaps[overlaps > _ZERO_OVERLAP]).sum() ** 2))


def purity_of(state: Array) -> float:
    """tr(ρ²)."""
    return inner(state, state)
