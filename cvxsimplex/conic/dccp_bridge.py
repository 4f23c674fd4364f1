"""Nonconvex constraints: DCCP's penalty method finds a feasible point, and our steps refine it.

    minimise f(x)   subject to   convex constraints,   g(x) + h(x) ≤ 0,   g convex and h concave

From each start, which need not be feasible, DCCP runs the penalty convex-concave procedure:

    xₖ₊₁ = argmin f(x) + τₖ Σ s
           subject to   the convex constraints,   g(x) + h(xₖ) + ∇h(xₖ) · (x − xₖ) ≤ s,   s ≥ 0
    τₖ₊₁ = min(μ τₖ, the largest penalty)

Its tolerances are absolute, so it is given the scaled program; see `dccp_form.py`. Where it ends
infeasible, and from every second start, `restoration.py` seeks a point without the objective. From
a feasible point, `refinement.py` goes on to a stationary one and its duals.
The method is local: finding no point does not prove that there is none.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.backend import Backend
from cvxsimplex.conic.convex_solver import ConicSolver
from cvxsimplex.conic.dccp_call import FEASIBLE, run_penalty_method
from cvxsimplex.conic.dccp_form import problem_with_objective
from cvxsimplex.conic.dccp_rows import read_nonconvex_rows
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.refinement import refine
from cvxsimplex.conic.restoration import restore
from cvxsimplex.conic.solvers import SolverChoice
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options, StartBudget
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.outer.multistart import Multistart

_STARTS_FOR_A_POINT = 12  # that are tried before giving up
_BUDGET = StartBudget(most=8, coordinates=64)
_ROWS_PER_COORDINATE = 3
_POWERS = (1.0, 3.0, 10.0)  # of the exponential draws in a random point, in turn
_NUDGE = 0.01  # of the way to a random point
# τ₀ times the number of rows. The objective and each row are of order one, so at first the rows
# together hardly count.
_FIRST_TOTAL_PENALTY = 0.06
# Under too low a penalty the subproblem is unbounded, and DCCP gives up. So τ₀ is raised by these.
_PENALTY_FACTORS = 30.0 ** np.arange(4)
_OBJECTIVE_ROW_PENALTY = 10  # at τ₀, on a row that stands in for a term of the objective
# These are shares of the objective's unit.
_PENALTY_METHOD_ACCURACY = 1e-7
_COST_OF_FEASIBILITY = 1e-4  # what the penalty method may have gained by its small violation


class DccpBridge:
    """Starts are in the program's scaled units, and solutions in the user's."""

    def __init__(self, program: Program, solver: SolverChoice, options: Options) -> None:
        self._program = program
        self._solver = solver
        self._options = options
        self._sides = read_nonconvex_rows(program)
        n_rows = sum(sides[0].size for sides in self._sides.values())
        self._has_objective = (
            any(term.atom.variables() for term in program.split.convex)
            or not program.split.is_convex
        )
        self._first_penalty = _FIRST_TOTAL_PENALTY / n_rows
        self._relaxed = ConicSolver(program, solver, options)  # it has only the convex constraints
        self._relaxed.objective_tolerance = _PENALTY_METHOD_ACCURACY * program.objective_unit

    def solve(self, start: Array | None) -> Solution:
        options = replace(self._options, n_jobs=1)  # DCCP keeps its iterate in the variables
        tolerance = self._relaxed.objective_tolerance
        starts = Multistart(partial(self._descend, start), options, tolerance)
        best = starts.first()
        if best is None and not options.expired:
            self._require_feasible_relaxation()
        n_starts = options.n_starts(start, _BUDGET, self._size) if self._has_objective else 1
        best = starts.improve(best, n_starts, patience=_STARTS_FOR_A_POINT)
        if best is None:
            message = "No feasible point was found, which does not prove that there is none."
            raise NoSolution(Status.USER_LIMIT if options.expired else Status.NOT_FOUND, message)
        return replace(best, status=Status.USER_LIMIT) if options.expired else best

    @property
    def _size(self) -> int:
        """In coordinates, for the budget of starts."""
        n_rows = sum(constraint.size for constraint in self._program.constraints)
        return max(self._program.n_given_coordinates, n_rows // _ROWS_PER_COORDINATE)

    def _descend(
        self, start: Array | None, number: int, rng: np.random.Generator
    ) -> Solution | None:
        """Later starts have ever fewer large weights, since feasible sets are often in corners."""
        program = self._program
        power = _POWERS[number % len(_POWERS)]
        random = program.geometry.random_point(rng, program.units, power) / program.units
        if number > 0 or start is None:
            if number == 0 and program.has_only_definitions:
                random = _with_equal_weights(program, random)
            return self._from(program.with_definitions(random), is_blind=number % 2 == 1)
        point = program.with_definitions(np.where(np.isnan(start), random, start))
        found = self._from(point)
        if found is not None and len(found.history) > 1 or self._options.expired:
            return found
        # It has not moved, as at a centre of symmetry.
        other = self._from(program.with_definitions(point + _NUDGE * (random - point)))
        is_better = found is None or (
            other is not None and other.value < found.value - self._relaxed.objective_tolerance
        )
        return other if is_better else found

    def _from(self, point: Array, is_blind: bool = False) -> Solution | None:
        """If it `is_blind`, the objective has no say in the way to a feasible point."""
        program = self._program
        is_feasible = program.violation(point) <= FEASIBLE and program.objective(point) < np.inf
        if not is_feasible and program.has_only_definitions and (refined := self._refined(point)):
            return refined
        if not is_feasible:
            found = self._find_feasible(point, is_blind or not self._has_objective)
            if found is None:
                return None
            point = found
        value = program.objective(point)
        refined = self._refined(point)
        if (
            refined is not None
            and refined.value <= value + _COST_OF_FEASIBILITY * program.objective_unit
        ):
            return refined
        no_duals = [None] * len(program.constraints)
        solution = Solution(point, value, Status.INACCURATE, duals=no_duals, solver_state=point)
        return self._relaxed.finish(solution, can_solve=False)

    def _refined(self, point: Array) -> Solution | None:
        if self._options.expired:
            return None
        return refine(self._program, self._solver, self._options, self._sides, point)

    def _require_feasible_relaxation(self) -> None:
        solution = self._relaxed.backend.solve(self._relaxed.cvxpy_problem(0.0))
        if solution.status == Status.INFEASIBLE:
            message = "The convex constraints alone have no common point."
            raise NoSolution(Status.INFEASIBLE, message, certificate=self._relaxed.duals(solution))

    def _find_feasible(self, start: Array, is_blind: bool) -> Array | None:
        """The end of the first run that DCCP does not give up, with any violation restored."""
        program = self._program
        point = start
        if not is_blind:
            # The scaled variables in a perspective are the user's, whose values must not change.
            with _values_restored(program.scaling.scaled_space.variables):
                point = self._by_penalty_method(start)
        if program.violation(point) <= FEASIBLE:
            return point
        return restore(self._relaxed, self._sides, point)

    def _by_penalty_method(self, start: Array) -> Array:
        """The start itself, if every run is unbounded."""
        program = self._program
        z = cp.Variable(start.size)
        all_rows = [rows for sides in self._sides.values() for rows in sides]
        row_weight = _OBJECTIVE_ROW_PENALTY / self._first_penalty
        problem = problem_with_objective(program, z, all_rows, row_weight)
        for first_penalty in self._first_penalty * _PENALTY_FACTORS:
            z.value = start
            for key, value in program.space.unpack(start).items():
                program.scaling.scaled_variables[key].save_value(value.copy())
            backend = Backend(self._solver, self._options, is_rough=True)
            if run_penalty_method(problem, backend, first_penalty) and z.value is not None:
                return self._relaxed.on_sets(z.value)
        return start


def _with_equal_weights(program: Program, point: Array) -> Array:
    entries = program.geometry.simplex_entries
    point[entries] = (program.geometry.centre() / program.units)[entries]
    return point


@contextmanager
def _values_restored(variables: list[cp.Variable]) -> Iterator[None]:
    values = [variable.value for variable in variables]
    try:
        yield
    finally:
        for variable, value in zip(variables, values):
            variable.save_value(value)
