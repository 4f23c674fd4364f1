"""Calling Clarabel without the columns that the last step held firmly at zero."""

from types import SimpleNamespace
from typing import Any

import clarabel
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.inputs import Array
from cvxsimplex.modeling import internals as cx


class ScreenedClarabel:
    """Solves one compiled problem for a sequence of linear terms.

    Sparse solutions make most columns idle, and an interior-point method pays for each. Their
    multipliers are recovered afterwards, and any that turns negative brings its column back. So
    the answer is that of the whole problem.
    """

    def __init__(self, data: dict[str, Any]) -> None:
        self._A, self._b, self._dims = sp.csc_array(data["A"]), data["b"], data["dims"]
        size = self._A.shape[1]
        self._P = sp.csc_array(data.get("P", (size, size)))
        zero, rows = self._dims.zero, sp.csr_array(self._A)
        own = np.arange(zero, zero + self._dims.nonneg)
        own = own[(np.diff(rows.indptr)[own] == 1) & (self._b[own] == 0)]
        own = own[rows.data[rows.indptr[own]] < 0]
        self._columns, first = np.unique(rows.indices[rows.indptr[own]], return_index=True)
        self._rows = own[first]  # those that say: this column is nonnegative
        self._slopes = -rows.data[rows.indptr[self._rows]]
        self._idle = np.zeros(self._rows.size, dtype=bool)
        self._solver: Any = None

    def solve(self, q: Array, settings: dict[str, Any]) -> Any:
        while True:
            is_plain = self._solver is None and not self._idle.any()
            raw = self._solve_rest(q, settings)
            failed = str(raw.status) not in ("Solved", "AlmostSolved")
            if failed and is_plain:  # a reused solver keeps its old scaling, so is not believed
                self._solver = None
                return raw
            prices, weights = raw.z[self._rows] * self._slopes, raw.x[self._columns]
            size = np.abs(prices).max(initial=0.0)
            if not failed and prices[self._idle].min(initial=0.0) >= -1e-9 * size:
                break
            self._set_idle(self._idle & (prices > 0.05 * size) & (not failed))
        # A quarter as many again as are in use stay in, since the next step may want them.
        is_zero = prices > 1e4 * np.abs(weights) * size
        spare = np.count_nonzero(~is_zero) // 4 + 2
        is_zero[np.argsort(np.where(is_zero, prices, np.inf))[:spare]] = False
        if np.count_nonzero(~is_zero) < 0.7 * np.count_nonzero(~self._idle):
            self._set_idle(is_zero)
        return raw

    def _set_idle(self, idle: Array) -> None:
        self._idle, self._solver = idle, None

    def _solve_rest(self, q: Array, settings: dict[str, Any]) -> Any:
        columns, rows = np.ones(q.size, dtype=bool), np.ones(self._b.size, dtype=bool)
        columns[self._columns[self._idle]] = rows[self._rows[self._idle]] = False
        options = clarabel.DefaultSettings()
        for key, value in {"verbose": False, **settings}.items():
            setattr(options, key, value)
        if self._solver is not None and self._solver.is_data_update_allowed():
            self._solver.update(q=q[columns], settings=options)
        else:
            A, P, dims = self._A, self._P, SimpleNamespace(**vars(self._dims))
            if self._idle.any():
                A, P = A[:, columns][rows], P[:, columns][columns]
                dims.nonneg -= int(self._idle.sum())
            P, cones = sp.triu(P, format="csc"), cx.dims_to_solver_cones(dims)
            self._solver = clarabel.DefaultSolver(P, q[columns], A, self._b[rows], cones, options)
        found = self._solver.solve()
        x, z = np.zeros(q.size), np.zeros(rows.size)
        x[columns], z[rows] = found.x, found.z
        if self._idle.any():
            reduced = (q + self._P @ x + self._A.T @ z)[self._columns[self._idle]]
            z[self._rows[self._idle]] = reduced / self._slopes[self._idle]
        names = (
            "status",
            "obj_val",
            "obj_val_dual",
            "r_prim",
            "r_dual",
            "solve_time",
            "iterations",
        )
        return SimpleNamespace(
            x=x, z=z, s=self._b - self._A @ x, **{n: getattr(found, n) for n in names}
        )
