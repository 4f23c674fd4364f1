"""Calling Clarabel on a compiled problem, without the columns that stay firmly at zero.

    minimise ½ xᵀPx + (q + linear) · x   subject to   b − Ax in cones,   some of which say xⱼ ≥ 0

is solved for a sequence of linear terms. Its solutions are sparse, and an interior-point method
pays for every column. So this is column generation, with a set of idle columns held at zero:

1. Solve without the idle columns and their rows xⱼ ≥ 0, for x and the duals z.
2. Recover the multiplier of each idle column's bound, μⱼ = (Px + q + linear + Aᵀz)ⱼ.
3. If some μⱼ is negative, bring back the columns with the lowest, and go to 1. Otherwise x and z
   meet the optimality conditions of the whole problem.

Columns that end firmly at zero start the next solve idle.
"""

from dataclasses import dataclass
from types import SimpleNamespace
from typing import Self

import numpy as np
import scipy.sparse as sp
from clarabel import DefaultSettings, DefaultSolver

from cvxsimplex.conic.compiled import ProblemData
from cvxsimplex.conic.interfaces import clarabel
from cvxsimplex.conic.settings import Settings
from cvxsimplex.core.arrays import Array, Indices, Mask
from cvxsimplex.core.options import Options

WIDE = 800  # nonnegative columns, from which it pays to start with a few of them
_FEW = 48  # about how many it then starts with; so many may also come back at any time
_COLUMNS_PER_ROW = 3  # from which such a start is made

# These are for the multipliers μ of the bounds. A share is of the largest one.
_ALL_ZERO = 1e-8  # if all are smaller, the idle columns may lie on a face of minima
_NEGATIVE_SHARE = 1e-9  # this and the next add up to the tolerance of step 3
_NEGATIVE_ABSOLUTE = 1e-11
_RETURNING_SHARE = 0.05  # up to which a column may come back along with the negative ones
_FIRMLY_ZERO = 1e4  # the ratio of a multiplier's share to the weight, from which a column may idle

# Some zero columns stay in, since the next solve may want them.
_IN_USE_PER_SPARE = 4
_MIN_SPARES = 2
_WORTH_A_NEW_SOLVER = 0.7  # the share of the working set that it must shrink to


@dataclass(eq=False)
class ScreenedAnswer:
    """The fields of Clarabel's answer that CVXPY reads, for the whole problem."""

    x: Array
    z: Array
    status: object
    obj_val: float
    solve_time: float
    iterations: int
    added_to_q: Array

    @property
    def is_solved(self) -> bool:
        return str(self.status) == "Solved"

    @property
    def has_failed(self) -> bool:
        return str(self.status) not in ("Solved", "AlmostSolved")


@dataclass(frozen=True)
class _Bounds:
    """Row `rows[k]` says that `coefficients[k]` · x[`columns[k]`] ≥ 0. No column comes twice."""

    rows: Indices
    columns: Indices
    coefficients: Array

    @classmethod
    def among(cls, inequalities: Indices, A: sp.csr_array, b: Array, columns: Array) -> Self:
        """Those of the rows `inequalities` that keep one of `columns` nonnegative."""
        has_one_entry = np.diff(A.indptr)[inequalities] == 1
        rows = inequalities[has_one_entry & (b[inequalities] == 0)]
        entries = A.indptr[rows]
        rows = rows[(A.data[entries] < 0) & np.isin(A.indices[entries], columns)]
        bounded_columns, first = np.unique(A.indices[A.indptr[rows]], return_index=True)
        rows = rows[first]
        return cls(rows, bounded_columns, -A.data[A.indptr[rows]])


class ScreenedClarabel:
    """Solves one compiled problem, plus linear · point, for a sequence of linear terms.

    The rows `probe` are point = 1. They show how CVXPY laid out the point, and are not imposed.
    `wants_centre` asks for the centre of a face of minima, from which a descent has most choice.
    """

    _solver: DefaultSolver | None  # for the present idle columns, once it has been made

    def __init__(
        self, data: ProblemData, probe: slice, wants_centre: bool, options: Options
    ) -> None:
        self._probe = probe
        self._wants_centre = wants_centre
        self._options = options
        self._q: Array = data["c"]
        self._b: Array = data["b"]
        self._dims = data["dims"]
        by_rows = sp.csr_array(data["A"])
        self._A = data["A"].tocsc()
        self._A_transposed = by_rows.T
        self._P = sp.csc_array(data["P"]) if "P" in data else None
        shape = (self._q.size, self._q.size)
        self._upper_P = sp.csc_array(shape) if self._P is None else sp.triu(self._P, 0, "csc")
        self._layout = by_rows[probe].T
        inequalities = np.arange(self._dims.zero, self._dims.zero + self._dims.nonneg)
        self._bounds = _Bounds.among(inequalities, by_rows, self._b, self._layout.indices)
        # Iterative refinement takes a third of the time, and the status says when it was needed.
        self._refines = False
        self._set_idle(self._first_idle(by_rows))

    def solve(self, linear: Array, settings: Settings) -> ScreenedAnswer:
        q = self._q + self._layout @ (linear / self._b[self._probe])
        while True:
            # A reused solver keeps its old scaling, so its failure is not believed.
            is_last_resort = self._solver is None and self._refines and not self._idle.any()
            answer = self._solve_working_set(q, settings)
            is_unfinished = not answer.is_solved or self._idle.any()
            if self._options.expired and is_unfinished:
                answer.status = "MaxTime"  # no time is left to check the idle columns
                return answer
            if answer.has_failed and is_last_resort:
                self._solver = None
                return answer
            if not answer.is_solved and not self._refines:
                self._refines = True
                self._solver = None
                continue
            multipliers = answer.z[self._bounds.rows] * self._bounds.coefficients
            largest = np.abs(multipliers).max(initial=0.0)
            if answer.has_failed or self._may_miss_centre(largest):
                self._set_idle(np.zeros_like(self._idle))
            elif self._has_negative(multipliers, largest):
                self._bring_back(multipliers, largest)
            else:
                self._retire(answer.x[self._bounds.columns], multipliers, largest)
                return answer

    def _first_idle(self, A: sp.csr_array) -> Mask:
        """Without curvature, a solution needs no more of the columns than they have rows."""
        columns = self._bounds.columns
        none = np.zeros(columns.size, dtype=bool)
        if columns.size < WIDE:
            return none
        if self._P is not None and self._P.diagonal()[columns].any():
            return none
        holds_a_column = abs(A) @ np.bincount(columns, minlength=self._q.size) > 0
        n_rows = holds_a_column.sum() - 2 * columns.size  # but for the bounds and the probe
        if _COLUMNS_PER_ROW * n_rows > columns.size:
            return none
        spacing = columns.size // _FEW
        return np.arange(columns.size) % spacing > 0

    def _may_miss_centre(self, largest_multiplier: float) -> bool:
        has_ties = largest_multiplier < _ALL_ZERO and bool(self._idle.any())
        return self._wants_centre and has_ties

    def _has_negative(self, multipliers: Array, largest: float) -> bool:
        lowest = multipliers[self._idle].min(initial=0.0)
        return lowest < -_NEGATIVE_SHARE * largest - _NEGATIVE_ABSOLUTE

    def _bring_back(self, multipliers: Array, largest: float) -> None:
        """The idle columns with the lowest multipliers, up to as many as are in."""
        candidates = np.flatnonzero(self._idle & (multipliers <= _RETURNING_SHARE * largest))
        n_returning = max(_FEW, int(np.count_nonzero(~self._idle)))
        returning = candidates[np.argsort(multipliers[candidates])[:n_returning]]
        idle = self._idle.copy()
        idle[returning] = False
        self._set_idle(idle)

    def _retire(self, weights: Array, multipliers: Array, largest: float) -> None:
        """Make the columns idle that are firmly at zero, if they are many."""
        idle = multipliers > _FIRMLY_ZERO * np.abs(weights) * largest
        n_spares = np.count_nonzero(~idle) // _IN_USE_PER_SPARE + _MIN_SPARES
        spares = np.argsort(np.where(idle, multipliers, np.inf))[:n_spares]
        idle[spares] = False
        if np.count_nonzero(~idle) < _WORTH_A_NEW_SOLVER * np.count_nonzero(~self._idle):
            self._set_idle(idle)

    def _set_idle(self, idle: Mask) -> None:
        """`idle` has an entry for each of the bounds."""
        self._idle = idle
        self._solver = None
        self._has_column = np.ones(self._q.size, dtype=bool)
        self._has_column[self._bounds.columns[idle]] = False
        self._has_row = np.ones(self._b.size, dtype=bool)
        self._has_row[self._bounds.rows[idle]] = False
        self._has_row[self._probe] = False

    def _solve_working_set(self, q: Array, settings: Settings) -> ScreenedAnswer:
        """Steps 1 and 2."""
        settings = {"iterative_refinement_enable": self._refines, **settings}
        parsed = clarabel.parse(settings, self._options)
        if self._solver is not None and self._solver.is_data_update_allowed():
            self._solver.update(q=q[self._has_column].tolist(), settings=parsed)
        else:
            self._solver = self._new_solver(q[self._has_column], parsed)
        raw = self._solver.solve()
        x = np.zeros(q.size)
        x[self._has_column] = raw.x
        z = np.zeros(self._b.size)
        z[self._has_row] = raw.z
        if self._idle.any():
            bounds = self._bounds
            Px = 0.0 if self._P is None else self._P @ x
            multipliers = (q + self._A_transposed @ z + Px)[bounds.columns]
            z[bounds.rows[self._idle]] = (multipliers / bounds.coefficients)[self._idle]
        return ScreenedAnswer(
            x, z, raw.status, raw.obj_val, raw.solve_time, raw.iterations, added_to_q=q - self._q
        )

    def _new_solver(self, q: Array, settings: DefaultSettings) -> DefaultSolver:
        dims = SimpleNamespace(**vars(self._dims))
        dims.zero -= self._probe.stop - self._probe.start
        dims.nonneg -= int(self._idle.sum())
        upper_P = _submatrix(self._upper_P, self._has_column, self._has_column)
        A = _submatrix(self._A, self._has_row, self._has_column)
        b = self._b[self._has_row]
        return clarabel.new_solver(upper_P, q, A, b, dims, settings, self._options)


def _submatrix(matrix: sp.csc_array, has_row: Mask, has_column: Mask) -> sp.csc_array:
    """In a fraction of the time of SciPy's indexing."""
    is_kept = has_row[matrix.indices] & np.repeat(has_column, np.diff(matrix.indptr))
    n_kept_before = np.append(0, np.cumsum(is_kept))
    indptr = n_kept_before[matrix.indptr][np.append(True, has_column)]
    new_row_numbers = np.cumsum(has_row) - 1
    indices = new_row_numbers[matrix.indices[is_kept]]
    shape = (has_row.sum(), has_column.sum())
    return sp.csc_array((matrix.data[is_kept], indices, indptr), shape)
