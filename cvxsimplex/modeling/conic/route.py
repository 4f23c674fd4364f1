"""Solving a statement by conic steps."""

from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import EmptyDantzigSet, NoSolution
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import INFEASIBLE, Outcome
from cvxsimplex.modeling.check.verdict import Check
from cvxsimplex.modeling.conic.dccp_bridge import DccpBridge
from cvxsimplex.modeling.conic.peaks import best_piece, peak_pieces
from cvxsimplex.modeling.conic.polish import into_domains
from cvxsimplex.modeling.conic.program import Program
from cvxsimplex.modeling.conic.rescaling import solve_accurately
from cvxsimplex.modeling.conic.second_opinion import Attempts
from cvxsimplex.modeling.conic.size_limits import solve_within_size
from cvxsimplex.modeling.conic.solvers import choose_solver, name_of, require_conic_memory
from cvxsimplex.modeling.conic.step import ConicStep
from cvxsimplex.modeling.dantzig_set import DantzigSet
from cvxsimplex.modeling.diagnostics import warn_of_constant_norms
from cvxsimplex.modeling.reading.describe import describe
from cvxsimplex.modeling.statement import Statement
from cvxsimplex.solvers import cccp


class ConicRoute:
    """Outcomes hold the statement's coordinates, and one dual for each of its constraints."""

    def __init__(self, statement: Statement, options: Options, reason: str = "") -> None:
        """Without a `reason` the problem is one of our own making, and gets no warnings."""
        self._statement, self._options, self._has_warned = statement, options, not reason
        self.solver = choose_solver(options.solver, statement)
        self.description = f"conic ({name_of(self.solver)}): {reason}"
        self._program: Program | None = None

    def typical_points(self, solution: Array) -> list[Array]:
        return (self._program or Program(self._statement)).scaling.typical_points(solution)

    def solve(self, start: Array | None, finish: bool = True) -> Outcome:
        """`start` has NaN for the variables that have no value."""
        require_conic_memory(self._statement, self.solver)
        self._program = None
        try:
            outcome = self._solve(self._statement, start)
        except NoSolution as failure:
            if failure.status.startswith(INFEASIBLE):
                self._require_dantzig_sets(failure)
            raise
        return replace(outcome, point=into_domains(self._statement, outcome.point))

    def _require_dantzig_sets(self, failure: NoSolution) -> None:
        for own in (own for own, _ in self._statement.sets if isinstance(own, DantzigSet)):
            radius = cp.Variable()
            alone = cp.Problem(cp.Minimize(radius), own.plain()[:2] + own.limits(radius))
            least = self._solve(Statement(alone), None)
            if least.value > own.lam.value:
                is_proved = failure.is_proved or (least.bound or 0.0) > own.lam.value
                raise EmptyDantzigSet(
                    own.lam.value, least.value, certificate=failure.certificate, is_proved=is_proved
                )

    def _solve(self, statement: Statement, start: Array | None, confirm: bool = True) -> Outcome:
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
        outcome = solve_accurately(attempts, program, start, confirm)
        return replace(outcome, duals=outcome.duals[: program.n_stated])

    def _run(self, program: Program, start: Array | None) -> Outcome:
        start, options = None if start is None else start / program.units, self._options
        if program.nonconvex:
            self.description = (
                f"dccp ({name_of(self.solver)}): {describe(program.nonconvex[0])} is not convex"
            )
            return DccpBridge(program, self.solver, options).solve(start)
        if (pieces := peak_pieces(program)) is not None:
            return best_piece(program, pieces, self.solver, options)
        make_step = partial(ConicStep, program, self.solver, options)
        step = make_step()
        if start is not None and np.isnan(start).any() and not step.is_convex:
            start = np.where(np.isnan(start), step.solve(None).point, start)
        return cccp.run(make_step, None if step.is_convex else start, options, step)
