"""Calling a named solver on a compiled problem, as accurately as it will go."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import cvxpy as cp

from cvxsimplex.core.inputs import Array, as_choice
from cvxsimplex.core.options import Options
from cvxsimplex.modeling import internals as cx
from cvxsimplex.modeling.conic.screening import ScreenedClarabel
from cvxsimplex.modeling.statement import Statement, nodes


class SolverUnavailable(cp.SolverError, ValueError):
    """The solver that was named cannot be used here."""


def _clarabel(aim: float, accept: float) -> dict[str, Any]:
    names = ("tol_gap_abs", "tol_gap_rel", "tol_feas")
    return {**dict.fromkeys(names, aim), **{f"reduced_{name}": accept for name in names}}


# For each solver: settings to try in turn, each with the accuracy that it gives.
_ATTEMPTS: dict[str, list[tuple[float, dict[str, Any]]]] = {
    "CLARABEL": [
        (1e-10, _clarabel(1e-11, 1e-8)),
        (1e-7, _clarabel(1e-8, 1e-6)),
        (1e-5, _clarabel(1e-6, 1e-4)),
    ],
    "SCS": [(1e-8, {"eps": 1e-9, "max_iters": 10_000}), (1e-5, {"eps": 1e-6})],
    "OSQP": [(1e-8, {"eps_abs": 1e-9, "eps_rel": 1e-9}), (1e-5, {"max_iter": 100_000})],
}
_TIME_LIMITS = {
    "CLARABEL": "time_limit",
    "SCS": "time_limit_secs",
    "OSQP": "time_limit",
    "HIGHS": "time_limit",
}
_MAX_INTERIOR_POINT_DIM = 64  # Clarabel's memory grows with the fourth power of a PSD cone's side
_SINGLE_CONES = (cp.PSD, cp.lambda_max, cp.tr_inv)
_DOUBLE_CONES = (cp.normNuc, cp.sigma_max, cp.log_det)
_GRACE = 1.0  # seconds that a solve may take past the deadline, so that there is a point to return


def choose_solver(name: Any, statement: Statement) -> str:
    """Always a name: left to itself, CVXPY would pick an installed MOSEK without a licence."""
    has_finite_set = any(isinstance(own, cp.FiniteSet) for own in statement.constraints)
    if name is not None:
        try:
            name = as_choice("solver", name, cx.INSTALLED_SOLVERS)
        except ValueError as error:
            raise SolverUnavailable(f"{error} Install that solver, or leave it out.") from None
        if has_finite_set and name not in cx.INSTALLED_MI_SOLVERS:  # CVXPY would relax the set
            raise SolverUnavailable(f"FiniteSet needs a mixed-integer solver, and {name} is not.")
        return name
    if has_finite_set or statement.problem.is_mixed_integer():
        return "SCIP" if "SCIP" in cx.INSTALLED_SOLVERS else "HIGHS"
    side = _largest_cone([statement.objective, *statement.constraints])
    return "SCS" if side > _MAX_INTERIOR_POINT_DIM else "CLARABEL"


def _largest_cone(roots: list[Any]) -> int:
    """The side of the largest real semidefinite cone that a solver will be given."""
    sides = [0]
    for node in nodes(roots):
        if isinstance(node, _DOUBLE_CONES + _SINGLE_CONES) and not node.args[0].is_constant():
            shape, is_double = node.args[0].shape, isinstance(node, _DOUBLE_CONES)
            sides.append(sum(shape[-1 - is_double :]) * (1 + node.args[0].is_complex()))
    return max(sides)


def _is_large(data: Any) -> bool:
    if not isinstance(data, dict):
        return False
    sides = getattr(data.get("dims"), "psd", ())
    return getattr(data.get("A"), "size", 0) + sum(side**4 // 4 for side in sides) > 100_000


def _interruptibly(call: Callable[[], Any]) -> Any:
    """Wait for a solver in another thread, since Ctrl-C cannot reach into its compiled code."""
    future: Future = Future()

    def work() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    thread = threading.Thread(target=work, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(0.1)
    return future.result()


class Backend:
    """A solver, with the first of its settings that has worked on this model."""

    def __init__(self, name: str, options: Options, descends: bool = False) -> None:
        """`descends` says that the solutions are the steps of a nonconvex descent."""
        self.name, self._options, self._descends = name, options, descends
        self.achieved = 1.0  # the last solve's duality gap or residual, whichever is larger
        self._screened: tuple[ScreenedClarabel, Any, Any, Any] | None = None
        self._has_large_cone: bool | None = None
        self._attempts = list(_ATTEMPTS.get(name, [(1e-8, {})]))

    @property
    def accuracy(self) -> float:
        return self._attempts[0][0]

    def settings(self, problem: cp.Problem, attempt: int = 0) -> dict[str, Any]:
        settings = dict(self._attempts[attempt][1])
        if self._has_large_cone is None:
            self._has_large_cone = _largest_cone([problem.objective, *problem.constraints]) > 8
        if self.name == "CLARABEL" and not self._has_large_cone:
            settings["direct_solve_method"] = "qdldl"  # measured faster, but not for those
        if self._options.time_limit is not None:
            seconds = min(max(self._options.time_left, _GRACE), 1e9)
            if self.name in _TIME_LIMITS:
                settings[_TIME_LIMITS[self.name]] = seconds
            elif self.name == "MOSEK":
                settings["mosek_params"] = {"MSK_DPAR_OPTIMIZER_MAX_TIME": seconds}
        return settings

    def solve(self, problem: cp.Problem, slope: Array | None = None) -> cx.Solution:
        """Solve without writing to any variable. CVXPY compiles the problem only the first time.

        Clarabel can add `slope` · point to the objective of one problem without Parameters, whose
        last constraint is then the probe of `ScreenedClarabel`.
        """
        while True:
            solution = self._attempt(problem, slope)
            if (
                solution.status == cp.OPTIMAL_INACCURATE
                and self.name == "CLARABEL"
                and self.accuracy < 1e-6
            ):
                solution.status = cp.OPTIMAL  # it met our reduced tolerances
            settled = solution.status in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED)
            if settled or len(self._attempts) == 1 or self._options.expired:
                break
            self._attempts.pop(0)
        if solution.status in (cp.SOLVER_ERROR, "UNKNOWN"):
            raise cp.SolverError(f"{self.name} failed on a convex step; name another solver.")
        return solution

    def _compile(self, problem: cp.Problem, settings: dict[str, Any]) -> tuple[Any, Any, Any]:
        try:
            return problem.get_problem_data(self.name, solver_opts=settings)
        except cp.SolverError as error:
            advice = "Integer variables with curved terms need a solver such as SCIP (pyscipopt)."
            raise SolverUnavailable(f"{error} {advice * problem.is_mixed_integer()}") from None

    def _attempt(self, problem: cp.Problem, slope: Array | None) -> cx.Solution:
        settings = self.settings(problem)
        if slope is None:
            data, chain, inverse = self._compile(problem, settings)
            call = partial(chain.solve_via_data, problem, data, self.name == "SCS", False, settings)
        else:
            if self._screened is None:
                data, chain, inverse = self._compile(problem, settings)
                probe = cx.equality_rows(inverse, problem.constraints[-1])
                self._screened = ScreenedClarabel(data, probe, self._descends), data, chain, inverse
            screened, data, chain, inverse = self._screened
            call = partial(screened.solve, slope, settings)
        try:
            raw = _interruptibly(call) if self.name != "SCS" and _is_large(data) else call()
        except Exception as error:
            if self.name == "MOSEK" and "license" in str(error).lower():
                raise SolverUnavailable(
                    "MOSEK is installed but has no valid licence; install one, or leave out "
                    f"`solver` to use a free solver. MOSEK said: {error}"
                ) from error
            raise
        self.achieved = self.accuracy
        if isinstance(raw, cx.Solution):  # without variables, CVXPY answers by itself
            self.achieved = 0.0
        elif self.name == "CLARABEL":
            self.achieved = max(abs(raw.obj_val - raw.obj_val_dual), raw.r_prim, raw.r_dual)
        elif self.name == "SCS":
            if "interrupted" in raw["info"]["status"]:  # SCS catches Ctrl-C
                raise KeyboardInterrupt
            self.achieved = max(raw["info"][key] for key in ("gap", "res_pri", "res_dual"))
        return chain.invert(raw, inverse)
