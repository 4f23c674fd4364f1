"""Calling Clarabel on a compiled problem, without the columns that stay firmly at zero."""

import threading
from types import SimpleNamespace
from typing import Any

import clarabel
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.core.options import Options
from cvxsimplex.expressions import internals as cx

WIDE = 800  # nonnegative columns, from which it pays to start with a few of them
_FEW = 48
_COPIED = ("status", "obj_val", "solve_time", "iterations")


def new_clarabel(
    upper: Matrix | None, q: Array, A: Matrix, b: Array, dims: Any, settings: Any, options: Options
) -> Any:
    """A solver that ends its run when Ctrl-C has stopped the clock."""
    upper = sp.csc_array((q.size, q.size)) if upper is None else upper
    cones = cx.dims_to_solver_cones(dims)
    solver = clarabel.DefaultSolver(upper, q.tolist(), A, b.tolist(), cones, settings)
    if threading.current_thread() is not threading.main_thread():  # there it would swallow Ctrl-C
        solver.set_termination_callback(lambda _: options.time_left == -np.inf)
    return solver


class ScreenedClarabel:
    """Solves one compiled problem, plus slope · point, for a sequence of slopes.

    Sparse solutions make most columns idle, and an interior-point method pays for each. Their
    multipliers are recovered afterwards, and any that turns negative brings its column back. So
    the answer is that of the whole problem.

    The rows `probe` are point = 1. They show how CVXPY laid out the point, and are not imposed.
    `wants_centre` asks for the centre of a face of minima, from which a descent has most choice.
    """

    _solver: Any

    def __init__(
        self, data: dict[str, Any], probe: slice, wants_centre: bool, options: Options
    ) -> None:
        self._options = options
        self._q, self._b, self._dims = data["c"], data["b"], data["dims"]
        rows, size = sp.csr_array(data["A"]), self._q.size
        self._A, self._transposed = data["A"].tocsc(), rows.T
        self._P = sp.csc_array(data["P"]) if "P" in data else None
        self._upper = sp.csc_array((size, size)) if self._P is None else sp.triu(self._P, 0, "csc")
        self._probe, self._layout = probe, rows[probe].T
        lengths, zero = np.diff(rows.indptr), self._dims.zero
        own = np.arange(zero, zero + self._dims.nonneg)
        own = own[(lengths[own] == 1) & (self._b[own] == 0)]
        first = rows.indptr[own]
        own = own[(rows.data[first] < 0) & np.isin(rows.indices[first], self._layout.indices)]
        self._columns, first = np.unique(rows.indices[rows.indptr[own]], return_index=True)
        self._rows = own[first]  # those that say: this column is nonnegative
        self._slopes = -rows.data[rows.indptr[self._rows]]
        self._set_idle(np.zeros(self._rows.size, dtype=bool))
        self._wants_centre, self._refines = wants_centre, False
        if (count := self._rows.size) >= WIDE:
            # Without curvature, a solution needs no more of these columns than they have rows.
            in_rows = abs(rows) @ np.bincount(self._columns, minlength=size) > 0
            is_flat = self._P is None or not self._P.diagonal()[self._columns].any()
            if is_flat and 3 * (in_rows.sum() - 2 * count) <= count:
                self._set_idle(np.arange(count) % (count // _FEW) > 0)

    def solve(self, slope: Array, settings: dict[str, Any]) -> Any:
        q = self._q + self._layout @ (slope / self._b[self._probe])
        while True:
            is_plain = self._solver is None and self._refines and not self._idle.any()
            raw = self._solve_rest(q, settings)
            if self._options.expired and (str(raw.status) != "Solved" or self._idle.any()):
                raw.status = "MaxTime"  # no time is left to check the idle columns
                return raw
            failed = str(raw.status) not in ("Solved", "AlmostSolved")
            if failed and is_plain:  # a reused solver keeps its old scaling, so is not believed
                self._solver = None
                return raw
            if str(raw.status) != "Solved" and not self._refines:
                self._refines, self._solver = True, None
                continue
            prices, weights = raw.z[self._rows] * self._slopes, raw.x[self._columns]
            size = np.abs(prices).max(initial=0.0)
            has_ties = size < 1e-8 and self._idle.any()
            if failed or has_ties and self._wants_centre:
                self._set_idle(np.zeros_like(self._idle))
            elif prices[self._idle].min(initial=0.0) < -1e-9 * size - 1e-11:
                self._admit(prices, size)
            else:
                break
        # A quarter as many again as are in use stay in, since the next step may want them.
        is_zero = prices > 1e4 * np.abs(weights) * size
        spare = np.count_nonzero(~is_zero) // 4 + 2
        is_zero[np.argsort(np.where(is_zero, prices, np.inf))[:spare]] = False
        if np.count_nonzero(~is_zero) < 0.7 * np.count_nonzero(~self._idle):
            self._set_idle(is_zero)
        return raw

    def _admit(self, prices: Array, size: float) -> None:
        """Bring back the cheapest idle columns, up to as many as are in."""
        wanted = np.flatnonzero(self._idle & (prices <= 0.05 * size))
        count, idle = max(_FEW, np.count_nonzero(~self._idle)), self._idle.copy()
        idle[wanted[np.argsort(prices[wanted])[:count]]] = False
        self._set_idle(idle)

    def _set_idle(self, idle: Array) -> None:
        self._idle = idle
        self._solver = None
        self._in_columns, self._in_rows = np.ones(self._q.size, bool), np.ones(self._b.size, bool)
        self._in_columns[self._columns[idle]] = False
        self._in_rows[self._rows[idle]] = self._in_rows[self._probe] = False

    def _new_solver(self, q: Array, settings: Any) -> Any:
        columns, rows = self._in_columns, self._in_rows
        dims = SimpleNamespace(**vars(self._dims))
        dims.zero -= self._probe.stop - self._probe.start
        dims.nonneg -= int(self._idle.sum())
        P, A = _part(self._upper, columns, columns), _part(self._A, rows, columns)
        return new_clarabel(P, q, A, self._b[rows], dims, settings, self._options)

    def _solve_rest(self, q: Array, settings: dict[str, Any]) -> Any:
        # Refinement takes a third of the time, and the status says when it was needed.
        settings = {"iterative_refinement_enable": self._refines, **settings}
        own = cx.CLARABEL.parse_solver_opts(self._options.solver_verbose, settings)
        if self._solver is not None and self._solver.is_data_update_allowed():
            self._solver.update(q=q[self._in_columns].tolist(), settings=own)
        else:
            self._solver = self._new_solver(q[self._in_columns], own)
        found = self._solver.solve()
        x, z = np.zeros(q.size), np.zeros(self._b.size)
        x[self._in_columns], z[self._in_rows] = found.x, found.z
        if self._idle.any():
            reduced = q + self._transposed @ z + (0.0 if self._P is None else self._P @ x)
            z[self._rows[self._idle]] = (reduced[self._columns] / self._slopes)[self._idle]
        copied = {name: getattr(found, name) for name in _COPIED}
        return SimpleNamespace(x=x, z=z, more_q=q - self._q, **copied)


def _part(matrix: Matrix, rows: Array, columns: Array) -> Matrix:
    """The masked rows and columns, in a fraction of the time of SciPy's indexing."""
    kept = rows[matrix.indices] & np.repeat(columns, np.diff(matrix.indptr))
    ends = np.append(0, np.cumsum(kept))[matrix.indptr][np.append(True, columns)]
    places = (np.cumsum(rows) - 1)[matrix.indices[kept]]
    return sp.csc_array((matrix.data[kept], places, ends), (rows.sum(), columns.sum()))
