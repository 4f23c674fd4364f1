"""Solving a statement by conic steps."""

from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np

from cvxsimplex.check.verdict import Check
from cvxsimplex.conic.convex_solver import ConicSolver
from cvxsimplex.conic.dccp_bridge import DccpBridge
from cvxsimplex.conic.maximum import PieceSolver, read_maximum
from cvxsimplex.conic.polish import into_domains
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.rescaling import solve_accurately
from cvxsimplex.conic.second_opinion import Attempts
from cvxsimplex.conic.size_limits import solve_within_size
from cvxsimplex.conic.solvers import choose_solver, name_of, require_conic_memory
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import EmptyDantzigSet, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions.describe import describe
from cvxsimplex.language.dantzig_set import DantzigSet
from cvxsimplex.model.diagnostics import warn_of_constant_norms
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.base import Route
from cvxsimplex.solvers.outer import cccp
from cvxsimplex.solvers.outer.maximum import Screening, best_over_pieces


class ConicRoute(Route):
    def __init__(self, statement: Statement, options: Options, reason: str = "") -> None:
        """Without a `reason` the problem is one of our own making, and gets no warnings."""
        self._statement, self._options, self._has_warned = statement, options, not reason
        self.solver = choose_solver(options.solver, statement)
        self._description = f"conic ({name_of(self.solver)}): {reason}"
        self._program: Program | None = None

    @property
    def description(self) -> str:
        return self._description

    def typical_points(self, solution: Array) -> list[Array]:
        return (self._program or Program(self._statement)).scaling.typical_points(solution)

    def solve(self, start: Array | None, finish: bool = True) -> Solution:
        require_conic_memory(self._statement, self.solver)
        self._program = None
        try:
            solution = self._solve(self._statement, start)
        except NoSolution as failure:
            if failure.status.startswith(Status.INFEASIBLE):
                self._require_dantzig_sets(failure)
            raise
        return replace(solution, point=into_domains(self._statement, solution.point))

    def _require_dantzig_sets(self, failure: NoSolution) -> None:
        for own in (own for own, _ in self._statement.sets if isinstance(own, DantzigSet)):
            radius = cp.Variable()
            alone = cp.Problem(cp.Minimize(radius), own.plain()[:2] + own.limits(radius))
            least = self._solve(Statement(alone), None)
            if least.value > own.lam.value:
                is_proved = failure.is_proved or least.lower_bound > own.lam.value
                raise EmptyDantzigSet(
                    own.lam.value, least.value, certificate=failure.certificate, is_proved=is_proved
                )

    def _solve(self, statement: Statement, start: Array | None, confirm: bool = True) -> Solution:
        if statement.size_limits:
            return solve_within_size(statement, start, self._solve, self._options)
        self._options.require_time()
        program = Program(statement)
        self._program = self._program or program
        if not self._has_warned:
            self._has_warned, geometry, variables = True, program.geometry, program.space.variables
            vectors = [v for v in variables if geometry.on_simplex(v)]
            matrices = [v for v in variables if v.id in geometry.spectraplices]
            warn_of_constant_norms(program.split.convex, vectors, matrices)
        check = Check(statement, self._options.tol, program.scaling.typical_points)
        attempts = Attempts(check, self._run, self.solver, self._options)
        solution = solve_accurately(attempts, program, start, confirm)
        return replace(solution, duals=(solution.duals or [])[: program.n_stated])

    def _run(self, program: Program, start: Array | None) -> Solution:
        start, options = None if start is None else start / program.units, self._options
        if program.nonconvex:
            self._description = (
                f"dccp ({name_of(self.solver)}): {describe(program.nonconvex[0])} is not convex"
            )
            return DccpBridge(program, self.solver, options).solve(start)
        if (maximum := read_maximum(program)) is not None:
            screening = Screening.none(maximum.offsets.size)
            return best_over_pieces(PieceSolver(program, self.solver, options), maximum, screening)
        make_solver = partial(ConicSolver, program, self.solver, options)
        solver = make_solver()
        if program.is_convex:
            start = None
        elif start is not None and np.isnan(start).any():
            start = np.where(np.isnan(start), solver.step(None).point, start)
        return cccp.minimize(make_solver, start, options, solver)
