"""Nonconvex constraints: DCCP's penalty method finds a feasible point, and our steps refine it.

    minimise f(x)   subject to   convex constraints,   g(x) + h(x) ≤ 0,   g convex and h concave

From each start, which need not be feasible, DCCP runs the penalty convex-concave procedure:

    xₖ₊₁ = argmin f(x) + τₖ Σ s
           subject to   the convex constraints,   g(x) + h(xₖ) + ∇h(xₖ) · (x − xₖ) ≤ s,   s ≥ 0
    τₖ₊₁ = min(μ τₖ, the largest penalty)

Its tolerances are absolute, so it is given the scaled program; see `dccp_form.py`. If it ends on a
feasible point, a few steps with s = 0 follow, which sharpen the point and give the duals; see
`feasible_steps.py`. The method is local: finding no point does not prove that there is none.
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
from cvxsimplex.conic.dccp_form import feasibility_problem, problem_with_objective
from cvxsimplex.conic.dccp_rows import read_nonconvex_rows
from cvxsimplex.conic.feasible_steps import FeasibleSolver
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.solvers import SolverChoice
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.outer import cccp
from cvxsimplex.solvers.outer.multistart import Multistart

_STARTS_FOR_A_POINT = 4  # that are tried before giving up
# τ₀ times the number of rows. The objective and each row are of order one, so at first the rows
# together hardly count.
_FIRST_TOTAL_PENALTY = 0.06
# Under too low a penalty the subproblem is unbounded, and DCCP gives up. So τ₀ is raised by these.
_PENALTY_FACTORS = 30.0 ** np.arange(4)
_FEASIBILITY_PENALTY = 1.0  # τ₀ where there is no objective to weigh it against
_OBJECTIVE_ROW_PENALTY = 10  # at τ₀, on a row that stands in for a term of the objective
_REFINING_STEPS = 8
_REFINING_TOLERANCE = 1e-6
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
        self._first_penalty = _FIRST_TOTAL_PENALTY / n_rows
        self._relaxed = ConicSolver(program, solver, options)  # it has only the convex constraints

    def solve(self, start: Array | None) -> Solution:
        options = replace(self._options, n_jobs=1)  # DCCP keeps its iterate in the variables
        starts = Multistart(partial(self._descend, start), options)
        best = starts.first()
        if best is None and not options.expired:
            self._require_feasible_relaxation()
        best = starts.improve(best, options.starts, patience=_STARTS_FOR_A_POINT)
        if best is None:
            message = "No feasible point was found, which does not prove that there is none."
            raise NoSolution(Status.USER_LIMIT if options.expired else Status.NOT_FOUND, message)
        return replace(best, status=Status.USER_LIMIT) if options.expired else best

    def _descend(
        self, start: Array | None, number: int, rng: np.random.Generator
    ) -> Solution | None:
        program = self._program
        point = program.geometry.random_point(rng, program.units) / program.units
        if number == 0 and start is not None:
            point = np.where(np.isnan(start), point, start)
        # The scaled variables in a perspective are the user's, whose values must not change.
        with _values_restored(program.scaling.scaled_space.variables):
            feasible = self._find_feasible(point)
        return None if feasible is None else self._finish(feasible)

    def _require_feasible_relaxation(self) -> None:
        solution = self._relaxed.backend.solve(self._relaxed.cvxpy_problem(0.0))
        if solution.status == Status.INFEASIBLE:
            message = "The convex constraints alone have no common point."
            raise NoSolution(Status.INFEASIBLE, message, certificate=self._relaxed.duals(solution))

    def _find_feasible(self, start: Array) -> Array | None:
        """The end of the first run that DCCP does not give up, if that is feasible."""
        program = self._program
        z = cp.Variable(start.size)
        for problem, first_penalty in self._runs(z):
            z.value = start
            for key, value in program.space.unpack(start).items():
                program.scaling.scaled_variables[key].save_value(value.copy())
            backend = Backend(self._solver, self._options, is_rough=True)
            if run_penalty_method(problem, backend, first_penalty) and z.value is not None:
                point = self._relaxed.on_sets(z.value)
                return point if program.violation(point) <= FEASIBLE else None
        return None

    def _runs(self, z: cp.Variable) -> Iterator[tuple[cp.Problem, float]]:
        """Each problem to try, with its τ₀. The last has no objective, so it is never unbounded."""
        all_rows = [rows for sides in self._sides.values() for rows in sides]
        row_weight = _OBJECTIVE_ROW_PENALTY / self._first_penalty
        problem = problem_with_objective(self._program, z, all_rows, row_weight)
        for factor in _PENALTY_FACTORS:
            yield problem, self._first_penalty * factor
        yield feasibility_problem(self._program, z, all_rows), _FEASIBILITY_PENALTY

    def _finish(self, point: Array) -> Solution:
        """The refined point if there is one; or else the penalty method's, without duals."""
        program = self._program
        value = program.objective(point)
        # The two tangents of a nonconvex equality leave no room to move.
        has_equality = any(len(sides) > 1 for sides in self._sides.values())
        if not has_equality and not self._options.expired:
            refined = self._refine(point, value)
            if refined is not None:
                return refined
        no_duals = [None] * len(program.constraints)
        solution = Solution(point, value, duals=no_duals, solver_state=point)
        self._relaxed.objective_tolerance = _PENALTY_METHOD_ACCURACY * program.objective_unit
        return self._relaxed.finish(solution, can_solve=False)

    def _refine(self, point: Array, value: float) -> Solution | None:
        """A few steps that stay feasible; None if they end clearly above `value`."""
        options = self._options
        inequalities = {place: rows for place, (rows,) in self._sides.items()}
        solver = FeasibleSolver(self._program, self._solver, options, inequalities)
        brief = replace(
            options,
            max_iter=min(options.max_iter, _REFINING_STEPS),
            tol=max(options.tol, _REFINING_TOLERANCE),
        )
        refined = cccp.descend(solver, point, brief)
        if not refined.value <= value + _COST_OF_FEASIBILITY * self._program.objective_unit:
            return None
        was_stopped = refined.status == Status.USER_LIMIT
        met_users_limit = was_stopped and len(refined.history) == options.max_iter
        status = Status.USER_LIMIT if met_users_limit else Status.OPTIMAL
        return solver.finish(replace(refined, status=status))


@contextmanager
def _values_restored(variables: list[cp.Variable]) -> Iterator[None]:
    values = [variable.value for variable in variables]
    try:
        yield
    finally:
        for variable, value in zip(variables, values):
            variable.save_value(value)
