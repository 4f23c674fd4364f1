"""The declarative entry point."""

import time
from dataclasses import replace

import cvxpy as cp
import numpy as np

from cvxsimplex.api import resolving
from cvxsimplex.api.types import Keywords, SolverObject
from cvxsimplex.check.verdict import Verdict
from cvxsimplex.conic.solvers import name_of
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import LimitWarning, NoSolution, warn
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Duals, Multipliers
from cvxsimplex.core.status import Status
from cvxsimplex.inputs.options import read_options
from cvxsimplex.model import writeback
from cvxsimplex.model.statement import Statement
from cvxsimplex.results.result import Result
from cvxsimplex.routes.base import Route

_CONSTANT_ROUNDING = 2  # units in the last place of the objective's constant
_NEGLIGIBLE_RISE = 1e-8  # of the objective's scale: the accuracy of a convex step
_MESSAGES = {
    Status.USER_LIMIT: (
        "The best feasible point so far is kept; raise max_iter or time_limit to go on."
    ),
    Status.INACCURATE: "The convex steps did not reach full accuracy, or the solution is huge.",
}
_NO_PROOF = (
    "No proof to that gap is implemented for this kind of model on this route, "
    "or its convex solves were not exact enough for one."
)
_STATUSES_WITH_WARNING = (Status.USER_LIMIT, Status.INACCURATE, Status.NOT_FOUND, Status.DIVERGED)
_STATUSES_WITH_CERTIFICATE = (Status.INFEASIBLE, Status.UNBOUNDED)


def solve(
    problem: cp.Problem,
    *,
    solver: str | SolverObject | None = None,
    tol: float = 1e-7,
    gap: float | None = None,
    max_iter: int = 1000,
    time_limit: float | None = None,
    warm_start: bool = False,
    starts: int | None = None,
    seed: int = 0,
    n_jobs: int | None = 1,
    verbose: bool = False,
    **solver_options: object,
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
        gap: Go on by branch and bound until ``abs(value - bound) <= gap * abs(value)``, or until
            `time_limit`. `Result.certified` then means proved to that gap.
        max_iter: The most outer steps from one start.
        time_limit: Seconds after which the best feasible point so far is returned.
        warm_start: Whether to start from the values that an earlier solve left.
        starts: The number of starts; all but the first are random. By default it is one if the
            variables have values, and otherwise up to 24 on a small problem.
        seed: The seed of every random choice.
        n_jobs: The number of joblib workers for the starts. It does not change the answer.
        verbose: Whether to show progress, and print the result.
        solver_options: As in CVXPY, any other keyword goes to the solver, which must be named.
    """
    began = time.perf_counter()
    other_keywords: Keywords = solver_options
    options = read_options(
        solver,
        tol=tol,
        gap=gap,
        max_iter=max_iter,
        time_limit=time_limit,
        warm_start=warm_start,
        starts=starts,
        seed=seed,
        n_jobs=n_jobs,
        verbose=verbose,
        **other_keywords,
    )
    options = replace(options, may_add_starts=starts is None)
    statement = Statement(problem)
    if other_keywords.get("enforce_dpp"):
        _require_dpp(problem, is_ignored=bool(other_keywords.get("ignore_dpp")))
    result = _solve_and_write_back(statement, options, began)
    if result.status in _STATUSES_WITH_WARNING:
        warn(f"The status is {result.status}. {result.message}", LimitWarning)
    if options.verbose:
        print(result)
    return result


def _require_dpp(problem: cp.Problem, is_ignored: bool) -> None:
    """DPP is a rule for convex problems, so any other passes."""
    if is_ignored or (problem.is_dcp() and not problem.is_dpp()):
        raise cp.DPPError("With enforce_dpp, the problem must be DPP and ignore_dpp must be off.")


def _solve_and_write_back(statement: Statement, options: Options, began: float) -> Result:
    router = resolving.router_for(statement, options)
    statement = router.check.statement
    start = writeback.starting_point(statement, options.warm_start)
    point: Array | None = None
    try:
        verdict = router.solve(start)
    except NoSolution as failure:
        result = _result_of_failure(statement, failure, router.route)
        value = result.value
        duals = _certificate(failure)
    else:
        result = _result_of_verdict(statement, verdict, router.route, options)
        value = np.float64(result.value)  # the type that CVXPY gives a solved problem's value
        point = verdict.solution.point
        duals = verdict.solution.duals
    stats = {
        "solve_time": time.perf_counter() - began,
        "num_iters": result.iterations,
        "solver_specific_stats": {"solver": name_of(router.route.solver), "route": result.route},
    }
    writeback.write(statement, result.status, value, point, duals, stats)
    resolving.keep(router, statement.problem)
    return result


def _certificate(failure: NoSolution) -> Duals | None:
    if failure.status not in _STATUSES_WITH_CERTIFICATE:
        return None
    assert not isinstance(failure.certificate, Multipliers), "a route gives the statement's duals"
    return failure.certificate


def _result_of_failure(statement: Statement, failure: NoSolution, route: Route) -> Result:
    return Result(
        value=statement.sign * failure.value,
        status=str(failure.status),
        certified=False,
        bound=None,
        route=route.description,
        history=[],
        message=failure.message,
    )


def _result_of_verdict(
    statement: Statement, verdict: Verdict, route: Route, options: Options
) -> Result:
    """The verdict, with the sign and the constant of the user's objective."""
    solution = verdict.solution
    sign = statement.sign
    value = verdict.inspection.whole_value
    constant = verdict.inspection.constant
    bound = None
    if solution.has_bound:
        # Adding the constant rounds the value, and must not round the bound past the optimum.
        rounding = _CONSTANT_ROUNDING * np.spacing(abs(constant))
        bound = float(value - sign * (solution.gap + rounding))
    message = _MESSAGES.get(solution.status, "")
    if options.gap is not None and not (verdict.certified or message):
        message = _NO_PROOF
    if solution.doubt:
        message = f"No route's answer passed the check; of the best one, {solution.doubt}."
    earlier_values = [float(sign * earlier + constant) for earlier in _earlier_values(verdict)]
    return Result(
        value=value,
        status=str(solution.status),
        certified=bool(verdict.certified),
        bound=bound,
        route=route.description,
        history=[*earlier_values, value],
        message=message,
        factors=solution.factors,
    )


def _earlier_values(verdict: Verdict) -> list[float]:
    """The history before its last entry. A step that rose by mere rounding joins the next."""
    latest_first = []
    following = verdict.solution.value
    for value in reversed(verdict.solution.history[:-1]):
        rise = following - value
        if value >= following or not verdict.inspection.is_negligible(rise, _NEGLIGIBLE_RISE):
            latest_first.append(value)
            following = value
    return latest_first[::-1]


def _cccp(
    problem: cp.Problem, solver: str | SolverObject | None = None, **options: object
) -> float:
    """What ``problem.solve(method="cccp")`` calls."""
    keywords: Keywords = options
    solve(problem, solver=solver, **keywords)
    return problem.value


cp.Problem.register_solve("cccp", _cccp)
