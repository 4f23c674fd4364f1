"""The declarative entry point."""

import time
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import LimitWarning, NoSolution, warn
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import INACCURATE, USER_LIMIT, Result
from cvxsimplex.modeling import writeback
from cvxsimplex.modeling.router import Router
from cvxsimplex.modeling.statement import Statement


def solve(problem: cp.Problem, **options: Any) -> Result:
    """Solve a CVXPY problem whose objective is a sum of convex and concave terms.

    Values, duals, status and solver statistics are written back as by ``problem.solve()``, and
    ``problem.solve(method="cccp", **options)`` is the same call. On a nonconvex problem the
    answer is a local one unless `Result.certified` says otherwise.

    The solve starts from the variables' values, and where they have none from the minimiser of
    the convex part. Values that an earlier solve left count only with `warm_start`.

    Keyword Args:
        solver: None for the fastest route that accounts for the whole problem, or the name of
            the CVXPY solver that is to take the convex steps.
        tol: The relative tolerance of the stopping tests and of certificates (1e-7).
        max_iter: The most outer steps from one start (1000).
        time_limit: Seconds after which the best feasible point so far is returned.
        warm_start: Whether to start from the values that an earlier solve left.
        starts: The number of starts (1); all but the first are random.
        seed: The seed of every random choice (0).
        n_jobs: The number of joblib workers for the starts (1). It does not change the answer.
        verbose: Whether to show progress, and print the result.
    """
    began = time.perf_counter()
    settings = Options.from_keywords(options)
    statement = Statement(problem)
    router = Router(statement, settings)
    start = writeback.starting_point(statement, settings.warm_start)

    def stats(iterations: int) -> dict[str, Any]:
        name = getattr(router.route, "solver", "CVXSIMPLEX")
        extra = {"solver": name, "route": router.route.description}
        seconds = time.perf_counter() - began
        return {"solve_time": seconds, "num_iters": iterations, "solver_specific_stats": extra}

    sign = statement.sign
    try:
        outcome = router.solve(start)
    except NoSolution as failure:
        value = sign * failure.value
        writeback.write_failure(statement, failure.status, value, stats(0))
        route = router.route.description
        result = Result(value, failure.status, False, None, route, [], failure.message)
    else:
        writeback.write_solution(statement, outcome, stats(len(outcome.history)))
        value = float(problem.value) if np.isfinite(problem.value) else sign * outcome.value
        history = [sign * max(earlier, sign * value) for earlier in outcome.history[:-1]]
        result = Result(
            value,
            outcome.status,
            bool(outcome.certified),
            None if outcome.bound is None else float(sign * min(outcome.bound, sign * value)),
            router.route.description,
            [*history, value],
            _MESSAGES.get(outcome.status, ""),
            outcome.factors,
        )
    if result.status == USER_LIMIT or result.status.endswith("inaccurate"):
        warn(f"The status is {result.status}. {result.message}", LimitWarning)
    if settings.verbose:
        print(result)
    return result


_MESSAGES = {
    USER_LIMIT: "The best feasible point so far is kept; raise max_iter or time_limit to go on.",
    INACCURATE: "The convex steps did not reach full accuracy, or the solution is huge.",
}


def _cccp(problem: cp.Problem, **options: Any) -> float:
    return solve(problem, **options).value


cp.Problem.register_solve("cccp", _cccp)
