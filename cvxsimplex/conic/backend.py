"""Calling a named solver on a compiled problem, as accurately as it will go."""

from collections.abc import Callable
from functools import partial

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.compiled import Compiled, RawAnswer
from cvxsimplex.conic.cone_program import ConeProgram
from cvxsimplex.conic.interfaces import answers, clarabel, highs, scip
from cvxsimplex.conic.psd_cones import largest_psd_side
from cvxsimplex.conic.screening import ScreenedClarabel
from cvxsimplex.conic.settings import Settings, full_settings, presets, rough_preset
from cvxsimplex.conic.solvers import SolverChoice, SolverUnavailable, name_of
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import OutOfTime
from cvxsimplex.core.options import Options
from cvxsimplex.core.status import Status
from cvxsimplex.expressions import internals as cx
from cvxsimplex.runtime.interrupt import interruptibly

_SETTLED = (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED, cx.INFEASIBLE_OR_UNBOUNDED)
_FAILED = (cp.SOLVER_ERROR, "UNKNOWN")
_INTEGER_ADVICE = "Integer variables with curved terms need a solver such as SCIP (pyscipopt)."


class Backend:
    """A solver, with the first of its presets that has worked on this model."""

    _compiled: Compiled  # of `_compiled_for`

    def __init__(
        self, solver: SolverChoice, options: Options, descends: bool = False, is_rough: bool = False
    ) -> None:
        """`descends` says that the solutions are the steps of a nonconvex descent.

        With `is_rough`, the solver keeps its default tolerances.
        """
        self.solver = solver
        self.name = name_of(solver)
        self._options = options
        self._descends = descends
        self._presets = [rough_preset(solver)] if is_rough else presets(self.name)
        self._compiled_for: cp.Problem | None = None
        self._screened: ScreenedClarabel | None = None
        self._compute_lower_bound: Callable[[], float | None] = lambda: None

    @property
    def accuracy(self) -> float:
        return self._presets[0].accuracy

    def solve(self, problem: cp.Problem, linear: Array | None = None) -> cx.Solution:
        """Minimise without writing to any variable. CVXPY compiles only the first time.

        Clarabel can add `linear` · point to the objective of one problem without Parameters, whose
        last constraint is then the probe of `ScreenedClarabel`.
        """
        options = self._options
        while True:
            options.require_time()
            solution = self._attempt(problem, linear)
            if self._is_nearly_optimal(solution):
                solution.status = cp.OPTIMAL
            if solution.status in _SETTLED or _met_users_limit(solution, options):
                return solution
            if options.expired and not solution.primal_vars:
                raise OutOfTime
            if len(self._presets) == 1 or options.expired:
                break
            self._presets.pop(0)
        if solution.status in _FAILED:
            raise cp.SolverError(f"Solver '{self.name}' failed. Try another solver.")
        return solution

    def lower_bound(self) -> float | None:
        """On the minimum of the last solve."""
        return self._compute_lower_bound()

    def compiled(self, problem: cp.Problem) -> ConeProgram:
        self._compile(problem)
        return ConeProgram.of(self._compiled.data)

    def _is_nearly_optimal(self, solution: cx.Solution) -> bool:
        if self.name != "CLARABEL" or solution.status != cp.OPTIMAL_INACCURATE:
            return False
        return clarabel.is_almost_solved_enough(self._presets[0])

    def _attempt(self, problem: cp.Problem, linear: Array | None) -> cx.Solution:
        """One solve, under the present preset."""
        self._compile(problem)
        self._options.require_time()
        compiled = self._compiled
        settings = self._settings()
        if not compiled.has_variables:
            solution = compiled.chain.solve_via_data(problem, compiled.data)
            self._compute_lower_bound = lambda: solution.opt_val
            return solution
        if self.name == "SCIP" and scip.would_miss_infeasibility(ConeProgram.of(compiled.data)):
            return _without_point(cp.INFEASIBLE, np.inf)
        try:
            raw = self._call(problem, linear, settings)
        except BaseException as error:
            if clarabel.is_panic(error):
                self._screened = None
                return _without_point(cp.SOLVER_ERROR, None)
            answers.raise_if_unlicensed(self.name, error)
            raise
        return self._read(raw)

    def _compile(self, problem: cp.Problem) -> None:
        is_new = problem is not self._compiled_for
        if not is_new and not problem.parameters():
            return
        try:
            if is_new:
                self._interface = cx.solver_interface(self.solver, problem)
                self._largest_psd_side = largest_psd_side([problem.objective, *problem.constraints])
            data, chain, inverse_data = problem.get_problem_data(
                self._interface,
                canon_backend=self._options.canon_backend,
                solver_opts=dict(self._options.solver_options),
            )
        except cp.SolverError as error:
            advice = _INTEGER_ADVICE if problem.is_mixed_integer() else ""
            raise SolverUnavailable(f"{error} {advice}") from None
        self._compiled = Compiled(data, chain, inverse_data)
        self._compiled_for = problem
        self._screened = None

    def _settings(self) -> Settings:
        settings = full_settings(self.name, self._presets[0], self._options)
        if self.name == "CLARABEL":
            clarabel.choose_factorisation(settings, self._largest_psd_side)
        return settings

    def _call(self, problem: cp.Problem, linear: Array | None, settings: Settings) -> RawAnswer:
        """A long call gets another thread, so that this one can take Ctrl-C."""
        compiled = self._compiled
        options = self._options
        if self.name == "HIGHS":  # that call starts a thread itself
            return highs.run(ConeProgram.of(compiled.data), settings, options)
        needs_thread = self.name != "SCIP" and compiled.may_take_long  # SCIP holds the GIL
        call: Callable[[], RawAnswer]
        if linear is not None:
            call = partial(self._screened_solver(problem).solve, linear, settings)
        elif self.name == "CLARABEL" and needs_thread:
            call = partial(clarabel.run, compiled.data, settings, options)
        else:
            data = dict(compiled.data)  # some interfaces write to it
            warm_start = self.name == "SCS"
            verbose = options.solver_verbose
            options.report("conic solves")
            call = partial(
                compiled.chain.solve_via_data, problem, data, warm_start, verbose, settings
            )
        return interruptibly(call, options) if needs_thread else call()

    def _screened_solver(self, problem: cp.Problem) -> ScreenedClarabel:
        if self._screened is None:
            compiled = self._compiled
            probe = cx.equality_rows(compiled.inverse_data, problem.constraints[-1])
            self._screened = ScreenedClarabel(compiled.data, probe, self._descends, self._options)
        return self._screened

    def _read(self, raw: RawAnswer) -> cx.Solution:
        if answers.was_interrupted(self.name, raw):
            raise KeyboardInterrupt
        if self.name == "SCIP":
            scip.correct_status(raw, self._options)
        compiled = self._compiled
        solution = compiled.read(raw)
        self._compute_lower_bound = partial(
            answers.lower_bound, self.name, compiled.data, raw, solution.copy()
        )
        return compiled.invert(solution)


def status_of(solution: cx.Solution, options: Options) -> Status:
    """The status of a solution that has a point. Only the user's limits are `user_limit`."""
    if solution.status == cp.OPTIMAL:
        return Status.OPTIMAL
    if options.expired or _met_users_limit(solution, options):
        return Status.USER_LIMIT
    return Status.INACCURATE


def _met_users_limit(solution: cx.Solution, options: Options) -> bool:
    """Without settings from the user, a limit that the solver met is a preset's."""
    return solution.status == cp.USER_LIMIT and bool(options.solver_options)


def _without_point(status: str, value: float | None) -> cx.Solution:
    return cx.Solution(status, value, {}, {}, {})
