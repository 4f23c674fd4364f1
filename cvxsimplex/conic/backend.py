"""Calling a named solver on a compiled problem, as accurately as it will go."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.conic import solvers
from cvxsimplex.conic.cone_program import ConeProgram
from cvxsimplex.conic.screening import ScreenedClarabel, new_clarabel
from cvxsimplex.conic.solvers import Settings, SolverUnavailable
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import OutOfTime
from cvxsimplex.core.options import Options
from cvxsimplex.core.status import Status
from cvxsimplex.expressions import internals as cx
from cvxsimplex.runtime.interrupt import interruptibly
from cvxsimplex.solvers import highs

_SETTLED = (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED, cx.INFEASIBLE_OR_UNBOUNDED)
_FAILED = (cp.SOLVER_ERROR, "UNKNOWN")
_SMALL_CONE = 8  # up to this side, qdldl is measured faster than Clarabel's own choice
_BRIEF = 100_000  # stored entries, up to which a solver's call is over before Ctrl-C is missed
_INTEGER_COSTS = 2.0**10  # so that HiGHS's tolerance hides no difference between like costs
_SCIPY_CUTOFF = 1e-6  # SciPy drops branches that promise less, and has no option for that
_OWN_WAITING = ("HIGHS", "SCIP")  # ours has its own thread, and SCIP holds the GIL


class Backend:
    """A solver, with the first of its settings that has worked on this model."""

    def __init__(
        self, solver: Any, options: Options, descends: bool = False, is_rough: bool = False
    ) -> None:
        """`descends` says that the solutions are the steps of a nonconvex descent.

        With `is_rough`, the solver keeps its own tolerances.
        """
        self.solver, self.name = solver, solvers.name_of(solver)
        self._options, self._descends = options, descends
        self._attempts = solvers.attempts(self.name)
        if is_rough:  # those steps' tangents are stored dense
            self._attempts = [
                (1e-5, {"input_sparse_dropzeros": True} if solver == "CLARABEL" else {})
            ]
        self._compiled_for: cp.Problem | None = None
        self._screened: ScreenedClarabel | None = None
        self.lower_bound: Callable[[], float | None] = lambda: None  # of the last solve's minimum

    @property
    def accuracy(self) -> float:
        return self._attempts[0][0]

    def solve(self, problem: cp.Problem, slope: Array | None = None) -> cx.Solution:
        """Minimise without writing to any variable. CVXPY compiles only the first time.

        Clarabel can add `slope` · point to the objective of one problem without Parameters, whose
        last constraint is then the probe of `ScreenedClarabel`.
        """
        options = self._options
        while True:
            options.require_time()
            solution = self._attempt(problem, slope)
            is_tight = self.name == "CLARABEL" and self.accuracy < 1e-6
            if solution.status == cp.OPTIMAL_INACCURATE and is_tight:
                solution.status = cp.OPTIMAL  # it met our reduced tolerances
            met_users_limit = solution.status == cp.USER_LIMIT and options.solver_options
            if solution.status in _SETTLED or met_users_limit:
                return solution
            if options.expired and not solution.primal_vars:
                raise OutOfTime
            if len(self._attempts) == 1 or options.expired:
                break
            self._attempts.pop(0)
        if solution.status in _FAILED:
            raise cp.SolverError(f"Solver '{self.name}' failed. Try another solver.")
        return solution

    def compiled(self, problem: cp.Problem) -> ConeProgram:
        self._compile(problem)
        return ConeProgram.of(self._compiled[0])

    def _attempt(self, problem: cp.Problem, slope: Array | None) -> cx.Solution:
        self._compile(problem)
        self._options.require_time()
        settings = solvers.completed(self.name, self._attempts[0][1], self._options)
        if self.name == "CLARABEL" and not self._has_large_cone:
            settings.setdefault("direct_solve_method", "qdldl")
        data, chain, inverse = self._compiled
        if not isinstance(data, dict):  # without variables, CVXPY answers by itself
            solution = chain.solve_via_data(problem, data)
            self.lower_bound = lambda: solution.opt_val
            return solution
        if self.name == "SCIP" and ConeProgram.of(data).has_false_constant_row():
            return cx.Solution(cp.INFEASIBLE, np.inf, {}, {}, {})  # CVXPY would drop that row
        try:
            raw = self._call(problem, slope, settings)
        except BaseException as error:
            if type(error).__name__ == "PanicException":  # from Rust; it cannot be imported
                self._screened = None
                return cx.Solution(cp.SOLVER_ERROR, None, {}, {}, {})
            if self.name == "MOSEK" and "license" in str(error).lower():
                raise SolverUnavailable(
                    "MOSEK is installed but has no valid licence; install one, or leave out "
                    f"`solver` to use a free solver. MOSEK said: {error}"
                ) from error
            raise
        if _was_interrupted(self.name, raw):
            raise KeyboardInterrupt
        if self.name == "SCIP":
            _read_scip_limits(raw, self._options)
        solution = chain.solver.invert(raw, inverse[-1])
        self.lower_bound = partial(_lower_bound, self.name, data, raw, solution.copy())
        return _inverted(solution, chain, inverse)

    def _compile(self, problem: cp.Problem) -> None:
        if not problem.parameters() and problem is self._compiled_for:
            return
        options = self._options
        try:
            if problem is not self._compiled_for:
                self._interface = cx.solver_interface(self.solver, problem)
                cone = solvers.largest_cone([problem.objective, *problem.constraints])
                self._has_large_cone = cone > _SMALL_CONE
            self._compiled = problem.get_problem_data(
                self._interface,
                canon_backend=options.canon_backend,
                solver_opts=dict(options.solver_options),
            )
        except cp.SolverError as error:
            advice = "Integer variables with curved terms need a solver such as SCIP (pyscipopt)."
            raise SolverUnavailable(f"{error} {advice * problem.is_mixed_integer()}") from None
        self._compiled_for, self._screened = problem, None

    def _call(self, problem: cp.Problem, slope: Array | None, settings: Settings) -> Any:
        """The solver's raw answer, in the form that CVXPY's interface to it reads."""
        (data, chain, inverse), options = self._compiled, self._options
        if self.name == "HIGHS":
            return _run_highs(ConeProgram.of(data), settings, options)
        is_long = self.name not in _OWN_WAITING and _is_long(data)
        call: Callable[[], Any]
        if slope is not None:
            if self._screened is None:
                probe = cx.equality_rows(inverse, problem.constraints[-1])
                self._screened = ScreenedClarabel(data, probe, self._descends, options)
            call = partial(self._screened.solve, slope, settings)
        elif self.name == "CLARABEL" and is_long:
            call = partial(_run_clarabel, data, settings, options)
        else:
            data = dict(data)  # some interfaces write to it
            warm_start, verbose = self.name == "SCS", options.solver_verbose
            call = partial(chain.solve_via_data, problem, data, warm_start, verbose, settings)
        return interruptibly(call, options) if is_long else call()


def status_of(solution: cx.Solution, options: Options) -> Status:
    """The status of a solution that has a point. Only the user's own limits are `user_limit`."""
    if solution.status == cp.OPTIMAL:
        return Status.OPTIMAL
    met_users_limit = solution.status == cp.USER_LIMIT and options.solver_options
    return Status.USER_LIMIT if options.expired or met_users_limit else Status.INACCURATE


def _is_long(data: dict[str, Any]) -> bool:
    if data["param_prob"].is_mixed_integer():
        return True
    entries = sum(getattr(data.get(key), "size", 0) for key in "PAFG")
    return entries + sum(side**4 // 4 for side in data["param_prob"].cone_dims.psd) > _BRIEF


def _run_clarabel(data: dict[str, Any], settings: Settings, options: Options) -> Any:
    own = cx.CLARABEL.parse_solver_opts(options.solver_verbose, settings)
    upper = sp.triu(data["P"], format="csc") if "P" in data else None
    return new_clarabel(upper, data["c"], data["A"], data["b"], data["dims"], own, options).solve()


def _run_highs(program: ConeProgram, settings: Settings, options: Options) -> dict[str, Any]:
    settings = {**settings, **settings.get("highs_options", {})}
    for name in ("highs_options", "use_quad_obj"):
        settings.pop(name, None)
    programme = program.for_highs()
    factor = _INTEGER_COSTS if programme.is_integer.any() else 1.0
    solver = highs.run(replace(programme, cost=factor * programme.cost), settings, options)
    status, solution, info = solver.getModelStatus().name, solver.getSolution(), solver.getInfo()
    info.objective_function_value /= factor
    info.mip_dual_bound /= factor
    has_nothing = status in ("kTimeLimit", "kInterrupt") and not solution.value_valid
    return {
        "model_status": "kNotset" if has_nothing else status.replace("kInterrupt", "kTimeLimit"),
        "solution": solution,
        "info": info,
        "run_time": solver.getRunTime(),
        "dual_ray": highs.dual_ray(solver),
    }


def _was_interrupted(name: str, raw: Any) -> bool:
    """Some solvers catch Ctrl-C themselves."""
    if name == "SCS":
        return "interrupted" in raw["info"]["status"]
    if name == "OSQP":
        return "interrupted" in raw.info.status
    return name == "SCIP" and raw["scip_status"] == "userinterrupt"


def _read_scip_limits(raw: dict[str, Any], options: Options) -> None:
    """CVXPY calls each of SCIP's limits inaccurate, and expects a point from it."""
    if raw["scip_status"] == "gaplimit" and not options.solver_options:
        raw["status"] = cp.OPTIMAL  # the gap is ours
    elif raw["status"] == cp.OPTIMAL_INACCURATE and "primal" not in raw:
        raw["status"] = cp.SOLVER_ERROR


def _lower_bound(name: str, data: dict[str, Any], raw: Any, solution: cx.Solution) -> float | None:
    """As a branch-and-bound solver reports it; otherwise computed from the duals."""
    program = ConeProgram.of(data)
    if name == "SCIP":
        reported = raw["model"].getDualbound()
        return None if raw["model"].isInfinity(abs(reported)) else reported + program.offset
    if not program.source.is_mixed_integer():
        return program.lower_bound(solution, getattr(raw, "more_q", 0.0))
    if name == "HIGHS":
        return raw["info"].mip_dual_bound + program.offset
    return raw["mip_dual_bound"] - _SCIPY_CUTOFF + program.offset if name == "SCIPY" else None


def _inverted(solution: cx.Solution, chain: Any, inverse: list[Any]) -> cx.Solution:
    """`chain.invert` after the solver's own step, with complex semidefinite duals put right."""
    for reduction, record in reversed(list(zip(chain.reductions[:-1], inverse))):
        if isinstance(reduction, cx.Complex2Real):
            for key, constraint in record.id2cons.items():
                is_dilated = isinstance(constraint, cp.PSD) and constraint.is_complex()
                if is_dilated and key in solution.dual_vars:
                    solution.dual_vars[key] = _with_complex_structure(solution.dual_vars[key])
        solution = reduction.invert(solution, record)
    return solution


def _with_complex_structure(dual: Array) -> Array:
    """The dual of [[Re, −Im], [Im, Re]] ⪰ 0, averaged into that form.

    CVXPY reads only its left half, which is right only if a solver happens to keep the form.
    """
    n = len(dual) // 2
    real = (dual[:n, :n] + dual[n:, n:]) / 2
    imaginary = (dual[n:, :n] - dual[:n, n:]) / 2
    return np.block([[real, -imaginary], [imaginary, real]])
