"""Solving a `SaddleProgramme` without curvature by the simplex method, from its last vertex.

A constraint is a kink with a steep but finite slope, so every point of the box is a start. The
offsets are perturbed, so that no vertex is degenerate, and the last vertex is then solved for the
true ones. The answer is only a proposal: a slope may have been too mild.
"""

import numpy as np
from scipy.linalg.lapack import dgetrf, dgetri

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.options import Options
from cvxsimplex.solvers.saddle.basis import Basis
from cvxsimplex.solvers.saddle.pivot_kernel import OPTIMAL, UNFINISHED, Scratch, Vertex, pivot
from cvxsimplex.solvers.saddle.programme import SaddleProgramme

_STEEP = 1e3  # the slope of a violated constraint, where a typical y is at most one
_PERTURBATION = 1e-9
_GOLDEN_RATIO = (1 + 5**0.5) / 2  # its multiples have evenly spread fractional parts
MAX_BASIS = 400
_PIVOTS_IN_A_RUN = 200  # after which the inverse is computed anew
_MAX_RUNS = 25
_ON_BOUND = 1e-13


class Pivoting:
    """Between solves, only the costs of the programme's columns may change."""

    def __init__(self, programme: SaddleProgramme, start: Array) -> None:
        """`start` is any z."""
        n_rows, n = programme.A.shape
        lower = np.append(programme.lower[:n], np.nan_to_num(programme.lower[n:], neginf=-_STEEP))
        upper = np.append(programme.upper[:n], np.nan_to_num(programme.upper[n:], posinf=_STEEP))
        z = np.clip(start, lower[:n], upper[:n])
        self._perturbation = _PERTURBATION * (1 + np.arange(n_rows) * _GOLDEN_RATIO % 1)
        u = programme.A @ z - programme.constant[n:] - self._perturbation
        self._vertex = Vertex(
            np.ascontiguousarray(programme.A),
            np.ascontiguousarray(programme.A.T),
            lower,
            upper,
            v=np.append(z, np.where(u > 0, upper[n:], lower[n:])),
            u=u,
            outer_costs=np.empty(n),
            is_basic=np.zeros(n + n_rows, dtype=bool),
            weights=np.ones(n + n_rows),
        )
        capacity = min(n_rows, n, MAX_BASIS) + 1
        self._basis = Basis.empty(capacity)
        self._scratch = Scratch.for_shape(n_rows, n, capacity)

    @property
    def v(self) -> Array:
        """Where the last solve ended."""
        return self._vertex.v

    def solve(self, programme: SaddleProgramme, max_basis: int, options: Options) -> Array | None:
        """The v of the best vertex, or None."""
        for _ in range(_MAX_RUNS):
            options.require_time()
            self._refresh_costs(programme)
            outcome = pivot(self._vertex, self._basis, self._scratch, max_basis, _PIVOTS_IN_A_RUN)
            if outcome not in (OPTIMAL, UNFINISHED) or not self._refresh_inverse():
                break
            if outcome == OPTIMAL:
                return self._unperturbed(programme)
        return None

    def _refresh_costs(self, programme: SaddleProgramme) -> None:
        vertex = self._vertex
        n = programme.n_columns
        y = np.where(vertex.is_basic[n:], 0.0, vertex.v[n:])
        vertex.outer_costs[:] = programme.constant[:n] + y @ vertex.by_row

    def _refresh_inverse(self) -> bool:
        """Whether there is one."""
        basis = self._basis
        if not (size := basis.size[0]):
            return True
        square = self._vertex.by_row[basis.rows[:size, None], basis.columns[:size]]
        factors, pivots, _ = dgetrf(square)
        basis.inverse[:size, :size], zero_pivot = dgetri(factors, pivots)
        return not zero_pivot

    def _unperturbed(self, programme: SaddleProgramme) -> Array:
        """One Newton step on F = 0 in the basis, which is linear."""
        basis = self._basis
        size = basis.size[0]
        columns = basis.columns[:size]
        rows = programme.n_columns + basis.rows[:size]
        inverse = basis.inverse[:size, :size]
        v = self._vertex.v.copy()
        F = programme.residual(v)
        v[columns] += inverse @ F[rows]
        v[rows] -= F[columns] @ inverse
        v = np.where(v < programme.lower + _ON_BOUND, programme.lower, v)
        return np.where(v > programme.upper - _ON_BOUND, programme.upper, v)
