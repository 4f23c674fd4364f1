"""The declarative entry point."""

import time
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.check.verdict import Verdict
from cvxsimplex.conic.solvers import name_of
from cvxsimplex.core.errors import LimitWarning, NoSolution, warn
from cvxsimplex.core.status import Status
from cvxsimplex.inputs.options import read_options
from cvxsimplex.model import writeback
from cvxsimplex.model.statement import Statement
from cvxsimplex.results.result import Result
from cvxsimplex.routes.router import Router

_ULPS = 2
_IDLE = 1e-8  # of the objective's scale: the accuracy of a convex step
_MESSAGES = {
    Status.USER_LIMIT: (
        "The best feasible point so far is kept; raise max_iter or time_limit to go on."
    ),
    Status.INACCURATE: "The convex steps did not reach full accuracy, or the solution is huge.",
}


def solve(
    problem: cp.Problem,
    *,
    solver: Any = None,
    tol: float = 1e-7,
    max_iter: int = 1000,
    time_limit: float | None = None,
    warm_start: bool = False,
    starts: int = 1,
    seed: int = 0,
    n_jobs: int | None = 1,
    verbose: bool = False,
    **solver_options: Any,
) -> Result:
    """Solve a CVXPY problem whose objective is a sum of convex and concave terms.

    Values, duals, status and solver statistics are written back as by ``problem.solve()``, and
    ``problem.solve(method="cccp", **options)`` is the same call. On a nonconvex problem the
    answer is a local one unless `Result.certified` says otherwise.

    The solve starts from the variables' values, and where they have none from the minimiser of
    the convex part. Values that an earlier solve left, ours or CVXPY's own, count only with
    `warm_start`.

    Args:
        solver: None for the fastest route that accounts for the whole problem, or the CVXPY
            solver that is to take the convex steps.
        tol: The relative tolerance of the stopping tests and of certificates.
        max_iter: The most outer steps from one start.
        time_limit: Seconds after which the best feasible point so far is returned.
        warm_start: Whether to start from the values that an earlier solve left.
        starts: The number of starts; all but the first are random.
        seed: The seed of every random choice.
        n_jobs: The number of joblib workers for the starts. It does not change the answer.
        verbose: Whether to show progress, and print the result.
        solver_options: As in CVXPY, any other keyword goes to the solver, which must be named.
    """
    began = time.perf_counter()
    settings = read_options(
        solver,
        tol=tol,
        max_iter=max_iter,
        time_limit=time_limit,
        warm_start=warm_start,
        starts=starts,
        seed=seed,
        n_jobs=n_jobs,
        verbose=verbose,
        **solver_options,
    )
    statement = Statement(problem)
    if solver_options.get("enforce_dpp") and (
        solver_options.get("ignore_dpp") or problem.is_dcp() and not problem.is_dpp()
    ):
        raise cp.DPPError("With enforce_dpp, the problem must be DPP and ignore_dpp must be off.")
    router = Router(statement, settings)
    start = writeback.starting_point(statement, settings.warm_start)

    def write(status: str, value: float, point: Any, duals: Any, iterations: int) -> None:
        solver = name_of(router.route.solver)
        stats = {
            "solve_time": time.perf_counter() - began,
            "num_iters": iterations,
            "solver_specific_stats": {"solver": solver, "route": router.route.description},
        }
        writeback.write(statement, status, value, point, duals, stats)

    try:
        verdict = router.solve(start)
    except NoSolution as failure:
        value = statement.sign * failure.value
        certificate = (
            failure.certificate if failure.status in (Status.INFEASIBLE, Status.UNBOUNDED) else None
        )
        write(str(failure.status), value, None, certificate, 0)
        route = router.route.description
        result = Result(value, str(failure.status), False, None, route, [], failure.message)
    else:
        result, solution = _result(statement, verdict, router.route.description), verdict.solution
        write(
            result.status,
            np.float64(result.value),
            solution.point,
            solution.duals,
            result.iterations,
        )
    if result.status == Status.USER_LIMIT or result.status.endswith("inaccurate"):
        warn(f"The status is {result.status}. {result.message}", LimitWarning)
    if settings.verbose:
        print(result)
    return result


def _result(statement: Statement, verdict: Verdict, route: str) -> Result:
    """The verdict with the objective's own sign and constant."""
    solution, sign = verdict.solution, statement.sign
    value, offset = verdict.inspection.whole_value, verdict.inspection.constant
    bound = None
    if solution.has_bound:
        # Adding the constant rounds the value, and must not round the bound past the optimum.
        bound = value - sign * (
            solution.value - solution.lower_bound + _ULPS * np.spacing(abs(offset))
        )
    message = _MESSAGES.get(solution.status, "")
    if solution.doubt:
        message = f"No route's answer passed the check; of the best one, {solution.doubt}."
    return Result(
        value=value,
        status=str(solution.status),
        certified=bool(verdict.certified),
        bound=None if bound is None else float(bound),
        route=route,
        history=[*(float(sign * earlier + offset) for earlier in _earlier_steps(verdict)), value],
        message=message,
        factors=solution.factors,
    )


def _earlier_steps(verdict: Verdict) -> list[float]:
    """The history before its last entry. A step that gained only rounding counts with the next."""
    kept = [verdict.solution.value]
    for value in reversed(verdict.solution.history[:-1]):
        if value >= kept[-1] or not verdict.inspection.is_negligible(value - kept[-1], _IDLE):
            kept.append(value)
    return kept[:0:-1]


def _cccp(problem: cp.Problem, solver: Any = None, **options: Any) -> Any:
    solve(problem, solver=solver, **options)
    return problem.value


cp.Problem.register_solve("cccp", _cccp)
