"""Running DCCP's penalty method on our backend, without its marks on the process.

Its `dccp` function swaps the warning filters, which threads can leave swapped, and importing it
sets the level of its logger.
"""

import logging
from functools import cache
from typing import Any

import cvxpy as cp

from cvxsimplex.conic.backend import Backend
from cvxsimplex.core.errors import InputError, OutOfTime
from cvxsimplex.expressions import internals as cx

FEASIBLE = 1e-6  # the largest violation, relative to a constraint's scale, that counts as none
_SCHEDULE = {"mu": 1.2, "tau_max": 1e5, "max_iter": 120, "max_slack": FEASIBLE / 10, "ep": 1e-5}
_STEP_METHOD = "cvxsimplex.step"


@cache
def _dccp() -> Any:
    logger = logging.getLogger("dccp")
    level = logger.level
    import dccp  # it is under the GPL, and only this route needs it

    logger.setLevel(level)
    return dccp


def _step(problem: cp.Problem, backend: Backend) -> Any:
    solution = backend.solve(problem)
    if solution.status == cx.INFEASIBLE_OR_UNBOUNDED:
        solution.status = cp.UNBOUNDED
    problem.unpack(solution)
    return problem.value


cp.Problem.register_solve(_STEP_METHOD, _step)


def run_penalty_method(problem: cp.Problem, backend: Backend, penalty: float) -> bool:
    """Leave the last iterate in the variables; return False if DCCP gave up."""
    dccp = _dccp()
    settings = dccp.utils.DCCPSettings(tau_ini=penalty, **_SCHEDULE)
    try:
        dccp.problem.DCCP(problem, settings=settings, method=_STEP_METHOD, backend=backend)()
    except InputError:
        raise
    except (dccp.utils.NonDCCPError, cp.SolverError):
        return False
    except OutOfTime:
        pass
    return True
