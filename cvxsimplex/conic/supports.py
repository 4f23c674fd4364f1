"""A statement with `Counts`, for the search and for branch and bound. Each box is a conic solve.

Those solves are slow, so the search is brief. It makes up for that with one more start: the best
support of a quadratic `Surrogate`, which the native search finds at full strength.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol, cast

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.conic.backend import Backend
from cvxsimplex.conic.program import Program, coordinates_of
from cvxsimplex.conic.surrogate import Surrogate
from cvxsimplex.core.arrays import Array, Indices, dense
from cvxsimplex.core.constraints import LinearConstraints
from cvxsimplex.core.counts import Box, Counts
from cvxsimplex.core.domains import SimplexDomain, WholeSpace
from cvxsimplex.core.errors import Declined, InputError, NoSolution
from cvxsimplex.core.implied_bounds import implied_bounds
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.solution import Duals, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions.linear import selection
from cvxsimplex.expressions.matrices import magnitudes
from cvxsimplex.model.statement import Statement
from cvxsimplex.solvers.outer.branching.tree import Goal
from cvxsimplex.solvers.outer.supports.feasibility import Polyhedron
from cvxsimplex.solvers.outer.supports.problem import LocalModel, SupportProblem
from cvxsimplex.solvers.qp import hessian

_TOLERANCE = 1e-8  # of the objective's unit
_CONCAVITIES = np.geomspace(0.03, 30, 6)  # in that unit, over the total squared
_SWAP_BUDGET = 600  # swaps times entries, for each local minimum
_EMPHASIS = 1e3  # on the multipliers of the curved constraints
_PATIENCE = 3
_SWAPS = (8, 30)
_MAX_DENSE_ROWS = 200  # of the linear rows, for the surrogate; past this it goes without


class SolveStatement(Protocol):
    def __call__(self, statement: Statement, start: Array | None, confirm: bool = True) -> Solution:
        """Without `confirm`, a claim that there is no solution is not put to the test."""


class ConicSupports(SupportProblem):
    """`unlimited` is the statement without its counts.

    A solution's `solver_state` holds the multipliers of the constraints that made its box.
    """

    is_plain = False

    def __init__(
        self,
        unlimited: Statement,
        counts: Counts,
        relaxed: Solution,
        solve: SolveStatement,
        options: Options,
    ) -> None:
        self._statement = unlimited
        self._program = program = Program(unlimited)
        self._solve = solve
        self._last: tuple[bytes, Solution | None] = b"", None
        self._x = coordinates_of(program.space.variables)
        self._everywhere = np.arange(program.space.size)
        geometry = program.geometry
        stated = Box(geometry.system.lower, geometry.system.upper)
        self._constraints = self._linear_constraints(self._everywhere)
        ceilings = np.full(program.space.size, np.inf)
        ceilings[geometry.simplex_entries] = geometry.simplex_totals[geometry.simplex_numbers]
        implied = implied_bounds(
            replace(self._constraints, upper=np.minimum(stated.upper, ceilings))
        )
        super().__init__(
            counts, stated, implied, self._total_of(self._everywhere), relaxed, options
        )
        self._require_room_for_simplices()
        is_convex = program.is_convex and not (
            program.nonconvex_constraints or unlimited.size_limits
        )
        self.concavity = np.zeros(program.space.size) if is_convex else None
        self.objective_tolerance = _TOLERANCE * program.objective_unit
        self.n_swaps = int(np.clip(_SWAP_BUDGET // max(self.counts.n_entries, 1), *_SWAPS))
        self.patience = 1 if program.nonconvex_constraints else _PATIENCE  # many solves for each

    def solve_within(self, box: Box, secants: Box | None = None) -> Solution | None:
        key = box.lower.tobytes() + box.upper.tobytes()
        if key != self._last[0]:  # a start is often the last box that it solved
            self._last = key, self._solve_anew(box)
        return self._last[1]

    def _solve_anew(self, box: Box) -> Solution | None:
        limits = list(self._limits_of(box))
        statement = self._statement.changed(None, *(constraint for *_, constraint in limits))
        try:
            solution = self._solve(statement, None, confirm=False)
        except NoSolution as failure:
            if failure.status == Status.USER_LIMIT:
                raise
            if failure.status == Status.INFEASIBLE:
                return None
            if not (failure.is_unbounded and self._meets_counts(box)):
                raise Declined("a box has no known solution") from None
            solution = self._solve(statement, None)  # if that confirms it, so is the whole problem
        except cp.SolverError as error:
            if isinstance(error, InputError):
                raise
            raise Declined("the solver failed on a box") from None
        if solution.doubt or not math.isfinite(solution.value):
            raise Declined("the solution on a box is in doubt")
        n_stated = len(self._statement.constraints)
        duals = solution.duals or []
        of_box = np.zeros(self._everywhere.size)
        for (places, sign, _), dual in zip(limits, duals[n_stated:]):
            of_box[places] += np.nan if dual is None else sign * dual
        point = np.clip(solution.point, *box)
        return replace(solution, point=point, duals=duals[:n_stated], solver_state=of_box)

    def _limits_of(self, box: Box) -> Iterator[tuple[Indices, float, cp.Constraint]]:
        """What the box adds to the stated bounds, with the sign of each constraint's dual."""
        is_raised = box.lower > self.stated.lower
        is_lowered = box.upper < self.stated.upper
        is_fixed = (box.lower == box.upper) & (is_raised | is_lowered)
        if (fixed := np.flatnonzero(is_fixed)).size:
            yield fixed, 1.0, self._x[fixed] == box.lower[fixed]
        if (raised := np.flatnonzero(is_raised & ~is_fixed)).size:
            yield raised, -1.0, self._x[raised] >= box.lower[raised]
        if (lowered := np.flatnonzero(is_lowered & ~is_fixed)).size:
            yield lowered, 1.0, self._x[lowered] <= box.upper[lowered]

    def _meets_counts(self, box: Box) -> bool:
        """Whether all its points do."""
        counts = self.counts
        least, most = counts.size_range(box)
        may_be_small = (most > 0) & (counts.least > 0) & ((least <= 0) | counts.is_too_small(least))
        is_untallied = counts.tally_rows @ (most > 0) > box.lower[counts.tallies]
        return not (counts.is_over(most > 0).any() or may_be_small.any() or is_untallied.any())

    def local_model(self, solution: Solution) -> LocalModel:
        """Its gradient comes from the multipliers, and so is right at a kink too."""
        x = solution.point
        surrogate = Surrogate(self._program, x, self._everywhere).quadratic(solution.duals or [])
        of_bounds = self._program.geometry.system.bound_multipliers(solution.duals or [])
        gradient = -of_bounds - cast(Array, solution.solver_state)
        if not np.isfinite(gradient).all():  # the solver gave none
            gradient = np.nan_to_num(surrogate.gradient(x), posinf=0.0, neginf=0.0)
            gradient -= gradient[x != 0].sum() / max(np.count_nonzero(x), 1)
        rows = self._constraints
        none = np.zeros(x.size)
        curvature = hessian.CachedRows(surrogate, x.size)
        return LocalModel(x, gradient, curvature, rows.rows[rows.is_equality], none, none, none)

    def concavities(self) -> Array:
        geometry = self._program.geometry
        counts = self.counts
        is_on_simplices = np.isin(counts.places, geometry.simplex_entries).all()
        if self.relaxed.value == -math.inf or not is_on_simplices or counts.centres.any():
            return np.empty(0)
        return _CONCAVITIES * self._program.objective_unit / geometry.simplex_totals.max() ** 2

    def solve_with_concavity(self, concavity: float, start: Solution) -> Solution:
        squares = cp.sum_squares(self._x[self.counts.places])
        return self._solve(self._statement.changed(-concavity * squares), start.point)

    def polyhedron(self) -> Polyhedron | None:
        program = self._program
        if program.nonconvex_constraints:
            return None
        entries = cp.Variable(program.space.size)
        constraints = [*program.scaled_constraints, entries == program.point_expr]
        problem = cp.Problem(cp.Minimize(0), constraints)
        if not problem.is_lp():
            return None
        compiled = Backend("HIGHS", replace(self.options, solver_options={})).compiled(problem)
        picked = sp.csr_array(selection(compiled.columns_of(entries), compiled.q.size))
        return Polyhedron(compiled.for_highs(), picked, 0.0, program.units)

    def more_starts(self, best: Solution | None) -> Iterator[Array]:
        """Until there is a feasible point, the surrogate has little but the curved constraints."""
        around = best or self.relaxed
        duals = around.duals or []
        for emphasis in (1.0,) if best is not None else (1.0, _EMPHASIS):
            weighted = [
                dual if np.ndim(dual) or dual is None else emphasis * dual for dual in duals
            ]
            if (found := self._best_of_surrogate(around.point, weighted)) is not None:
                yield found

    def _best_of_surrogate(self, x: Array, duals: Duals) -> Array | None:
        """The coordinates that have neither a count nor curvature are held."""
        from cvxsimplex.solvers.native.solver import NativeSolver  # importing Numba takes a while

        loss = Surrogate(self._program, x, self._everywhere).quadratic(duals)
        is_moving = hessian.diagonal(loss, x.size) > 0
        is_moving[self.counts.places] = True
        places = np.flatnonzero(is_moving)
        if places.size < x.size:
            loss = Surrogate(self._program, x, places).quadratic(duals)
        if self.counts.tallies.size or not np.isfinite(loss.linear).all():
            return None
        total = self._total_of(places)
        rows = self._linear_constraints(places)
        counts = replace(self.counts, places=np.searchsorted(places, self.counts.places))
        domain = SimplexDomain(places.size, total) if total < math.inf else WholeSpace(places.size)
        problem = Problem(loss, domain, (), (counts,))
        if total == math.inf or len(rows.rows) > 1 or rows.lower.any() or rows.upper.min() < total:
            problem = problem.plus(rows)
        found = x.copy()
        quiet = replace(self.options, gap=None, verbose=False)
        try:
            found[places] = NativeSolver(quiet).solve(problem, goal=Goal()).point
        except (NoSolution, Declined):  # the conic solves have the last word on feasibility
            return None
        return found

    def _total_of(self, places: Indices) -> float:
        """That of the simplex that these coordinates form, or else infinity."""
        geometry = self._program.geometry
        is_one = geometry.simplex_totals.size == 1
        is_whole = is_one and np.array_equal(np.sort(geometry.simplex_entries), places)
        return geometry.simplex_totals[0] if is_whole else math.inf

    def _require_room_for_simplices(self) -> None:
        geometry = self._program.geometry
        counts = self.counts
        for row, limit in zip(counts.rows, counts.limits):
            counted = counts.places[(row >= 1) & (counts.centres == 0)]
            is_outside = ~np.isin(geometry.simplex_entries, counted)
            n_covered = np.count_nonzero(np.bincount(geometry.simplex_numbers, is_outside) == 0)
            if n_covered > max(limit, 1):
                message = f"{n_covered} simplices need a nonzero each; did you mean axis=?"
                raise NoSolution(Status.INFEASIBLE, message, is_proved=True)

    def _linear_constraints(self, places: Indices) -> LinearConstraints:
        """The bounds of these coordinates, and the rows that hold no other."""
        system = self._program.geometry.system
        is_other = np.ones(self._program.space.size)
        is_other[places] = 0.0
        kept = np.flatnonzero(magnitudes(system.matrix) @ is_other == 0)
        kept = kept if kept.size <= _MAX_DENSE_ROWS else kept[:0]
        limits = -system.offset[kept]
        return LinearConstraints(
            system.lower[places],
            system.upper[places],
            dense(system.matrix[kept][:, places]),
            np.where(system.is_equality[kept], limits, -np.inf),
            limits,
        )
