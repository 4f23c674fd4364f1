"""Running DCCP's penalty method on our backend, without its marks on the process.

Its `dccp` function swaps the warning filters, which threads can leave swapped, and importing it
sets the level of its logger.
"""

import logging
import math
from functools import cache
from types import ModuleType
from typing import Any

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
_AT_REST = 1e-3  # a relative change in the violation
_HASTE = 1.7  # on the penalty, besides its own growth
_STEP_METHOD = "cvxsimplex.step"


def run_penalty_method(problem: cp.Problem, backend: Backend, first_penalty: float) -> bool:
    """Leave the last iterate in the variables; return False if DCCP gave up."""
    dccp = _import_dccp()
    settings = dccp.utils.DCCPSettings(tau_ini=first_penalty, **_SCHEDULE)
    try:
        steps = _Steps(backend)
        iterate = dccp.problem.DCCP(problem, settings=settings, method=_STEP_METHOD, steps=steps)
        steps.state = iterate.iter
        iterate()
    except InputError:
        raise
    except (dccp.utils.NonDCCPError, cp.SolverError):
        return False
    except (OutOfTime, _Stalled):
        pass  # the last iterate may be feasible
    return True


@cache
def _import_dccp() -> ModuleType:
    logger = logging.getLogger("dccp")
    level = logger.level
    import dccp  # it is under the GPL, and only this route needs it

    logger.setLevel(level)
    return dccp


class _Steps:
    """Solves DCCP's subproblems, and hastens the penalty's growth while it changes nothing.

    Attributes:
        state: DCCP's record of its iteration, with the penalty and the slacks.
    """

    state: Any

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._total_slack = math.inf

    def solve(self, problem: cp.Problem) -> float | None:
        solution = self._backend.solve(problem)
        if solution.status == cx.INFEASIBLE_OR_UNBOUNDED:
            solution.status = cp.UNBOUNDED
        problem.unpack(solution)
        previous, self._total_slack = self._total_slack, self.state.slack_sum
        is_at_rest = abs(previous - self._total_slack) < _AT_REST * self._total_slack
        if is_at_rest and self._total_slack > FEASIBLE:
            if self.state.tau.value >= _SCHEDULE["tau_max"]:
                raise _Stalled
            self.state.tau.value *= _HASTE
        return problem.value


class _Stalled(Exception):
    """The violation stays as it is under the largest penalty."""


cp.Problem.register_solve(_STEP_METHOD, lambda problem, steps: steps.solve(problem))
