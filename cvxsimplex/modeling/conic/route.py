"""Solving a statement by conic steps."""

from dataclasses import replace
from functools import partial

import cvxpy as cp

from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import OPTIMAL, Outcome
from cvxsimplex.modeling.conic.backend import choose_solver
from cvxsimplex.modeling.conic.peaks import best_piece, peak_pieces
from cvxsimplex.modeling.conic.program import Program
from cvxsimplex.modeling.conic.step import ConicStep
from cvxsimplex.modeling.diagnostics import warn_of_constant_norms
from cvxsimplex.modeling.statement import Statement
from cvxsimplex.solvers import cccp


class ConicRoute:
    """Outcomes hold the statement's coordinates, and one dual for each of its constraints."""

    def __init__(self, statement: Statement, options: Options, reason: str) -> None:
        self._statement, self._options, self._reason = statement, options, reason
        self.solver = choose_solver(options.solver, statement)
        self.description = f"conic ({self.solver}): {reason}"

    def solve(self, start: Array | None, finish: bool = True) -> Outcome:
        """`start` has NaN for the variables that have no value."""
        program = Program(self._statement)
        geometry = program.geometry
        on_sets = [v for v in program.space.variables if geometry.on_simplex(v)]
        matrices = [v for v in program.space.variables if v.id in geometry.spectraplices]
        warn_of_constant_norms(program.split.convex, on_sets, matrices)
        outcome = self._run(program, start)
        size = program.scaling.objective_size(program.split, program.at(outcome.point / program.units))
        if outcome.status == OPTIMAL and 0 < size < 1e-5 * program.size:
            # The solution is far better than a typical point, so the solver saw little of it.
            try:
                again = self._run(Program(self._statement, near=outcome.point), outcome.point)
            except (NoSolution, cp.SolverError):
                again = outcome
            if again.status == OPTIMAL and again.value < outcome.value:
                outcome = replace(again, history=outcome.history + again.history)
        return replace(outcome, duals=outcome.duals[: program.n_stated])

    def _run(self, program: Program, start: Array | None) -> Outcome:
        if (pieces := peak_pieces(program)) is not None:
            return best_piece(program, pieces, self.solver, self._options)
        make_step = partial(ConicStep, program, self.solver, self._options)
        return cccp.run(make_step, None if start is None else start / program.units, self._options)
