"""Putting a scaled model's failure to the test, before it becomes a verdict."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.check.verdict import Check, Verdict
from cvxsimplex.conic.phase_one import least_violation
from cvxsimplex.conic.program import Program
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.language.sets import real_rows

_LEAST_VISIBLE = 1e-4
_BOX = 100  # times a variable's size: room enough to show that an objective goes on falling


@dataclass(frozen=True)
class Attempts:
    """Ways to solve one statement: `run` takes a scaling of it, and a start."""

    check: Check
    run: Callable[[Program, Array | None], Solution]
    solver: Any
    options: Options

    def answer(
        self, program: Program, start: Array | None
    ) -> Verdict | NoSolution | cp.SolverError:
        try:
            return self.check.judge(self.run(program, start))
        except (NoSolution, cp.SolverError) as failure:
            if isinstance(failure, InputError):
                raise
            return failure

    def as_written(self, start: Array | None) -> Verdict | NoSolution | cp.SolverError:
        return self.answer(Program(self.check.statement, as_written=True), start)

    def feasible_point(self, program: Program) -> Verdict | None:
        """Any feasible point, under an honest status; raises if there is proof of none."""
        point = least_violation(program, self.solver, self.options)
        if point is None or (inspection := self.check.at(point)).violation is not None:
            return None
        duals = [None] * len(program.constraints)
        return inspection.judge(Solution(point, inspection.value, Status.INACCURATE, duals=duals))


def second_opinion(
    failure: NoSolution | cp.SolverError, attempts: Attempts, program: Program, start: Array | None
) -> Verdict:
    """A feasible point that refutes the failure, or else the failure again, proved if it can be."""
    status = _status(failure)
    is_search = program.nonconvex and status not in (Status.INFEASIBLE, Status.UNBOUNDED)
    if is_search or status == Status.USER_LIMIT or getattr(failure, "is_proved", False):
        raise failure
    unscaled = attempts.as_written(start)
    if isinstance(failure, NoSolution) and failure.value < 0:
        return _test_unbounded(failure, unscaled, attempts, program)
    if isinstance(unscaled, Verdict) and unscaled.violation is None:
        is_sure = (
            unscaled.certified or unscaled.solution.status != Status.OPTIMAL or is_visible(program)
        )
        solution = (
            unscaled.solution if is_sure else replace(unscaled.solution, status=Status.INACCURATE)
        )
        return replace(unscaled, solution=solution)
    if isinstance(failure, NoSolution) and status == Status.INFEASIBLE:
        # A solver that takes a wrong point for feasible cannot see the rows in question.
        failure.is_proved = isinstance(unscaled, Verdict) or _status(unscaled) == Status.INFEASIBLE
        has_duals = any(dual is not None for dual in failure.certificate or ())
        # An objective such as exp(x) can itself be past a solver's range.
        is_about_constraints = attempts.check.statement.objective.is_qpwa()
        is_complete = has_duals or program.geometry.is_integer.any()
        if failure.is_proved and is_complete and is_about_constraints:
            raise failure
    found = None if program.nonconvex else attempts.feasible_point(program)
    if found is None:
        raise failure
    if isinstance(unscaled, NoSolution) and unscaled.status == Status.UNBOUNDED:
        unscaled.point = found.solution.point
        return _test_unbounded(unscaled, found, attempts, program)
    return found


def is_visible(program: Program) -> bool:
    """Whether a solver, with its absolute tolerances, can see the objective unscaled."""
    return program.size >= _LEAST_VISIBLE


def _status(answer: object) -> str | None:
    return answer.status if isinstance(answer, NoSolution) else None


def _test_unbounded(
    claim: NoSolution, unscaled: object, attempts: Attempts, program: Program
) -> Verdict:
    check = attempts.check
    found = unscaled if isinstance(unscaled, Verdict) and unscaled.violation is None else None
    point = claim.point if found is None else found.solution.point
    if point is not None and check.at(point).violation is not None:
        # The solver's first point proves nothing, so the problem may be infeasible instead.
        feasible = attempts.feasible_point(program)
        point = None if feasible is None else feasible.solution.point
        if point is None:
            raise claim
    if _status(unscaled) == Status.UNBOUNDED:
        claim.status, claim.is_proved = Status.UNBOUNDED, True
    elif point is not None and claim.status == Status.UNBOUNDED:
        claim.is_proved = _falls_further(point, attempts, program)
    elif point is not None and program.split.is_convex and _falls_further(point, attempts, program):
        claim.status, claim.is_proved = Status.UNBOUNDED, True
    if found is None or claim.is_proved:
        raise claim
    # The two scalings disagree, so only a proof makes this point optimal.
    return (
        found if found.certified else check.judge(replace(found.solution, status=Status.INACCURATE))
    )


def _falls_further(point: Array, attempts: Attempts, program: Program) -> bool:
    """Whether a far better point lies in a wide box; unscaled, a solver misses a tiny slope."""
    statement, here = attempts.check.statement, attempts.check.at(point)
    radii = _BOX * np.maximum(np.abs(point), program.units)
    box = [
        side * part <= radii[statement.space.places[variable.id]].max()
        for variable in statement.space.variables
        for part in real_rows(variable)
        for side in (1, -1)
    ]
    other = attempts.answer(Program(statement.changed(None, *box)), None)
    if not isinstance(other, Verdict) or other.violation is not None:
        return False
    gain = here.value - other.solution.value
    reaches_box = (np.abs(other.solution.point) > radii / 10).any()
    return bool(reaches_box and gain > 0 and here.is_contradiction(gain))
