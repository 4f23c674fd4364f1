"""Running DCCP's penalty method on our backend, without its marks on the process.

Its `dccp` function swaps the warning filters, which threads can leave swapped, and importing it
sets the level of its logger.
"""

import logging
from functools import cache
from types import ModuleType

import cvxpy as cp

from cvxsimplex.conic.backend import Backend
from cvxsimplex.core.errors import InputError, OutOfTime
from cvxsimplex.expressions import internals as cx

FEASIBLE = 1e-6  # the largest violation, relative to a constraint's scale, that counts as none
_SCHEDULE = {
    "mu": 1.2,  # the growth of the penalty in each step
    "tau_max": 1e5,  # the largest penalty
    "max_iter": 120,
    "max_slack": FEASIBLE / 10,  # it stops at a violation under this
    "ep": 1e-5,  # together with a change in the objective under this
}
_STEP_METHOD = "cvxsimplex.step"


def run_penalty_method(problem: cp.Problem, backend: Backend, first_penalty: float) -> bool:
    """Leave the last iterate in the variables; return False if DCCP gave up."""
    dccp = _import_dccp()
    settings = dccp.utils.DCCPSettings(tau_ini=first_penalty, **_SCHEDULE)
    try:
        iterate = dccp.problem.DCCP(
            problem, settings=settings, method=_STEP_METHOD, backend=backend
        )
        iterate()
    except InputError:
        raise
    except (dccp.utils.NonDCCPError, cp.SolverError):
        return False
    except OutOfTime:
        pass  # the last iterate may be feasible
    return True


@cache
def _import_dccp() -> ModuleType:
    logger = logging.getLogger("dccp")
    level = logger.level
    import dccp  # it is under the GPL, and only this route needs it

    logger.setLevel(level)
    return dccp


def _solve_step(problem: cp.Problem, backend: Backend) -> float | None:
    """In place of `Problem.solve`, for each of DCCP's convex subproblems."""
    solution = backend.solve(problem)
    if solution.status == cx.INFEASIBLE_OR_UNBOUNDED:
        solution.status = cp.UNBOUNDED
    problem.unpack(solution)
    return problem.value


cp.Problem.register_solve(_STEP_METHOD, _solve_step)
