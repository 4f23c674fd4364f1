"""Solving one statement under any scaling, with a failure as an answer like any other."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import cvxpy as cp

from cvxsimplex.check.verdict import Check, Verdict
from cvxsimplex.conic.phase_one import least_violation
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.solvers import SolverChoice
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status

Failure: TypeAlias = NoSolution | cp.SolverError
Answer: TypeAlias = Verdict | Failure


@dataclass(frozen=True)
class Attempts:
    """`run` takes a scaling of the statement of `check`, and a start."""

    check: Check
    run: Callable[[Program, Array | None], Solution]
    solver: SolverChoice
    options: Options

    def answer(self, program: Program, start: Array | None) -> Answer:
        try:
            return self.check.judge(self.run(program, start))
        except InputError:
            raise
        except (NoSolution, cp.SolverError) as failure:
            return failure

    def feasible_point(self, program: Program) -> Verdict | None:
        """Any feasible point, under an honest status; raises if there is proof of none."""
        point = least_violation(program, self.solver, self.options)
        if point is None:
            return None
        inspection = self.check.at(point)
        if inspection.violation is not None:
            return None
        duals = [None] * len(program.constraints)
        return inspection.judge(Solution(point, inspection.value, Status.INACCURATE, duals=duals))


def if_feasible(answer: Answer) -> Verdict | None:
    """The answer, if it has a point that the check found feasible."""
    if isinstance(answer, Verdict) and answer.violation is None:
        return answer
    return None


def claims(answer: Answer, *statuses: Status) -> bool:
    """Whether the answer is that there is no solution, under one of these statuses."""
    return isinstance(answer, NoSolution) and answer.status in statuses
