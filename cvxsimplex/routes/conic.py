"""Solving a statement by conic steps."""

from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np

from cvxsimplex.check.verdict import Check
from cvxsimplex.conic.attempts import Attempts
from cvxsimplex.conic.convex_solver import ConicSolver
from cvxsimplex.conic.dccp_bridge import DccpBridge
from cvxsimplex.conic.maximum import PieceSolver, read_maximum
from cvxsimplex.conic.memory import require_conic_memory
from cvxsimplex.conic.polish import into_domains
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.rescaling import solve_accurately
from cvxsimplex.conic.size_limits import solve_with_counts, solve_within_rank
from cvxsimplex.conic.solvers import choose_solver, is_large_linear_programme, name_of
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.counts import Counts
from cvxsimplex.core.errors import EmptyDantzigSet, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions.dcp_forms import resolve
from cvxsimplex.expressions.describe import describe
from cvxsimplex.language.dantzig_set import DantzigSet
from cvxsimplex.model.compositions import lift_compositions
from cvxsimplex.model.counting import CountReader
from cvxsimplex.model.diagnostics import warn_of_constant_norms
from cvxsimplex.model.lifting import Lifting
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.base import Route, goal_of
from cvxsimplex.solvers.outer import cccp
from cvxsimplex.solvers.outer.maximum import Screening, best_over_pieces


class ConicRoute(Route):
    """Three layers, of which each calls the next: size limits, scalings, and the outer method."""

    def __init__(self, statement: Statement, options: Options, reason: str = "") -> None:
        """Without a `reason` the problem is one of our making, and gets no warnings."""
        solver = choose_solver(options.solver, statement)
        may_switch = options.solver is None and solver != "HIGHS"
        # HiGHS is then the faster, but may omit the certificate of an infeasible model.
        self._has_switched_to_highs = may_switch and is_large_linear_programme(statement)
        self.solver = "HIGHS" if self._has_switched_to_highs else solver
        self._lifting = Lifting(statement)
        self._given = self._statement = statement
        # A search solves many problems, and has starts of its own.
        self._options = (
            replace(options, may_add_starts=False) if statement.has_size_limits else options
        )
        self._should_warn = bool(reason)
        self._description = f"conic ({name_of(self.solver)}): {reason}"
        self._first_program: Program | None = None  # of the last solve

    @property
    def description(self) -> str:
        return self._description

    def typical_points(self, solution: Array) -> list[Array]:
        if self._statement is self._given and self._first_program is None:  # before any solve
            self._lift(self._lifting)
            self._statement = self._lifting.statement
        program = self._first_program or Program(self._statement)
        points = program.magnitudes.typical_points(self._lifting.lift(solution))
        return [self._lifting.given_point(point) for point in points]

    def solve(self, start: Array | None, finish: bool = True) -> Solution:
        require_conic_memory(self._given, self.solver)
        self._first_program = None
        self._lifting = lifting = Lifting(self._given)
        counts = self._lift(lifting)
        self._statement = statement = lifting.statement
        start = None if start is None else lifting.lift(start)
        try:
            if counts is None:
                solution = self._solve(statement, start)
            else:
                goal = goal_of(statement, self._options, finish)
                solution = solve_with_counts(
                    statement, counts, start, self._solve, self._options, goal
                )
        except NoSolution as failure:
            if self._has_switched_to_highs and failure.status == Status.INFEASIBLE:
                failure.is_proved = False  # so that the next route gives a certificate
            if failure.status in (Status.INFEASIBLE, Status.NOT_FOUND):
                for convex_set, _ in self._statement.sets:
                    if isinstance(convex_set, DantzigSet):
                        self._raise_if_empty(convex_set, failure)
            raise
        return lifting.given_solution(
            replace(solution, point=into_domains(statement, solution.point))
        )

    def _lift(self, lifting: Lifting) -> Counts | None:
        counts = CountReader(lifting).read() if self._given.has_counts else None
        lift_compositions(lifting)
        return counts

    def _raise_if_empty(self, dantzig_set: DantzigSet, failure: NoSolution) -> None:
        """Blame the failure on a set whose radius is too small, and give the least that is not."""
        radius = cp.Variable()
        domain = dantzig_set.without_limits()
        problem = cp.Problem(cp.Minimize(radius), domain + dantzig_set.limits(radius))
        least = self._solve(Statement(problem), None)
        lam = dantzig_set.lam.value
        if least.value > lam:
            is_proved = failure.is_proved or least.lower_bound > lam
            raise EmptyDantzigSet(
                lam, least.value, certificate=failure.certificate, is_proved=is_proved
            )

    def _solve(self, statement: Statement, start: Array | None, confirm: bool = True) -> Solution:
        """Any statement without counts. A search calls this again for its subproblems."""
        if statement.size_limits:
            return solve_within_rank(statement, start, self._solve, self._options)
        self._options.require_time()
        program = Program(statement)
        if self._first_program is None:
            self._first_program = program
        if self._should_warn:
            self._should_warn = False
            _warn_of_constant_norms(program)
        check = Check(statement, self._options.tol, program.magnitudes.typical_points)
        attempts = Attempts(check, self._run_outer_method, self.solver, self._options)
        solution = solve_accurately(attempts, program, start, confirm)
        duals = solution.duals or []
        return replace(solution, duals=duals[: program.n_stated])

    def _run_outer_method(self, program: Program, start: Array | None) -> Solution:
        """On one scaling. The start and the solution are in the user's units."""
        if start is not None:
            start = start / program.units
        if program.nonconvex_constraints:
            self._describe_nonconvex_constraint()
            return DccpBridge(program, self.solver, self._options).solve(start)
        maximum = read_maximum(program)
        if maximum is not None:
            solver = PieceSolver(program, self.solver, self._options)
            return best_over_pieces(solver, maximum, Screening.none(maximum.offsets.size))
        return self._run_cccp(program, start)

    def _describe_nonconvex_constraint(self) -> None:
        """In the user's terms. Those of our own making leave the route's name as it is."""
        nonconvex = (c for c in self._given.constraints if not (c.is_dcp() or resolve(c).is_dcp()))
        if (constraint := next(nonconvex, None)) is not None:
            name = name_of(self.solver)
            self._description = f"dccp ({name}): {describe(constraint)} is not convex"

    def _run_cccp(self, program: Program, start: Array | None) -> Solution:
        """For a convex program, that is one solve."""
        make_solver = partial(ConicSolver, program, self.solver, self._options)
        solver = make_solver()
        if program.is_convex:
            start = None
        elif start is not None and np.isnan(start).any():
            convex_minimum = solver.step(None)
            start = np.where(np.isnan(start), convex_minimum.point, start)
        return cccp.minimize(make_solver, start, self._options, solver)


def _warn_of_constant_norms(program: Program) -> None:
    geometry = program.geometry
    variables = program.space.variables
    vectors = [variable for variable in variables if geometry.is_on_simplices(variable)]
    matrices = [variable for variable in variables if variable.id in geometry.spectraplices]
    warn_of_constant_norms(program.split.convex, vectors, matrices)
