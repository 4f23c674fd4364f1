"""The linear system of a Newton step on a `SaddleProgramme`, for positive diagonals D and E:

    (H + D) Δz + Aᵀ Δy = r,    −A Δz + E Δy = s.

One side is eliminated, and the other gets a Cholesky factor. Usually that is H + D + AᵀE⁻¹A, whose
size is the number of columns. Without H, and with fewer rows, it is E + A D⁻¹Aᵀ. So a factor model
with a dense solution costs time in proportion to its number of stocks.
"""

import numpy as np
from scipy.linalg.blas import dsyrk
from scipy.linalg.lapack import dpotrf, dpotrs

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import Declined
from cvxsimplex.solvers.saddle.programme import SaddleProgramme

_SHIFTS = (1e-15, 1e-13, 1e-11, 1e-8)  # of the diagonal, tried in turn until there is a factor


class NormalEquations:
    """`added` joins the programme's own diagonal, and must leave it positive."""

    def __init__(self, programme: SaddleProgramme, added: Array) -> None:
        self._A = A = programme.A
        n_rows, n_columns = A.shape
        diagonal = programme.diagonal + added
        self._D = diagonal[:n_columns]
        self._E = diagonal[n_columns:]
        self._is_by_rows = programme.H is None and n_rows < n_columns
        if self._is_by_rows:
            self._factor = _cholesky(_gram(A.T / np.sqrt(self._D)[:, None]), self._E)
        else:
            normal = _gram(A / np.sqrt(self._E)[:, None])
            if programme.H is not None:
                normal += programme.H.T
            self._factor = _cholesky(normal, self._D)

    def solve(self, rhs: Array) -> Array:
        """(Δz, Δy) for the right-hand side (r, s)."""
        A = self._A
        r = rhs[: self._D.size]
        s = rhs[self._D.size :]
        if self._is_by_rows:
            dy = self._solve_factored(s + A @ (r / self._D))
            return np.concatenate([(r - dy @ A) / self._D, dy])
        dz = self._solve_factored(r - (s / self._E) @ A)
        return np.concatenate([dz, (s + A @ dz) / self._E])

    def _solve_factored(self, rhs: Array) -> Array:
        return dpotrs(self._factor, rhs, lower=True)[0] if rhs.size else rhs


def _gram(B: Array) -> Array:
    """The lower triangle of BᵀB, in Fortran's order, without a copy of B."""
    if not B.size:
        return np.zeros((B.shape[1],) * 2, order="F")
    if B.flags.f_contiguous:
        return dsyrk(1.0, B, trans=True, lower=True)
    return dsyrk(1.0, B.T, lower=True)


def _cholesky(matrix: Array, added: Array) -> Array:
    if not matrix.size:
        return matrix
    diagonal = matrix.diagonal() + added
    for shift in _SHIFTS:
        np.fill_diagonal(matrix, (1 + shift) * diagonal)
        factor, failed_pivot = dpotrf(matrix, lower=True, clean=False)
        if not failed_pivot:
            return factor
    raise Declined("the interior-point method met a singular system")
