"""Putting a scaled model's failure to the test, before it becomes a verdict.

The witnesses are the unscaled solve (`unscaled.py`), the search for any feasible point
(`phase_one.py`) and, for a claim of no minimum, a solve within a wide box.
"""

from dataclasses import replace

import numpy as np

from cvxsimplex.check.verdict import Verdict
from cvxsimplex.conic.attempts import Attempts, Failure, claims, if_feasible
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.unscaled import UnscaledSolve
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.status import Status
from cvxsimplex.language.sets import real_rows
from cvxsimplex.model.statement import Statement

_BOX_RADIUS = 100  # times a variable's size: room enough to show that an objective goes on falling
_FAR_OUT = 10  # a point beyond the radius over this has gone out towards the box


def second_opinion(
    failure: Failure, attempts: Attempts, program: Program, start: Array | None
) -> Verdict:
    """A feasible point that refutes the failure, or else the failure again, proved if it can be."""
    if not _is_testable(failure, program):
        raise failure
    unscaled = UnscaledSolve.run(attempts, program, start)
    if isinstance(failure, NoSolution) and failure.is_unbounded:
        rival = if_feasible(unscaled.answer)
        return _test_unbounded(failure, rival, attempts, program, unscaled.confirms_unbounded)
    if (refutation := unscaled.refutation()) is not None:
        return refutation
    if claims(failure, Status.INFEASIBLE):
        failure.is_proved = unscaled.confirms_infeasible
        if _needs_no_phase_one(failure, attempts.check.statement, program):
            raise failure
    feasible = None if program.nonconvex_constraints else attempts.feasible_point(program)
    if feasible is None:
        raise failure
    if isinstance(unscaled.answer, NoSolution) and unscaled.confirms_unbounded:
        unscaled.answer.point = feasible.solution.point
        return _test_unbounded(unscaled.answer, feasible, attempts, program, is_confirmed=False)
    return feasible


def _is_testable(failure: Failure, program: Program) -> bool:
    """A proof is not, nor a limit, nor a local search that only came back without a point."""
    if isinstance(failure, NoSolution) and failure.is_proved:
        return False
    if claims(failure, Status.USER_LIMIT):
        return False
    if program.nonconvex_constraints:
        return claims(failure, Status.INFEASIBLE, Status.UNBOUNDED)
    return True


def _needs_no_phase_one(claim: NoSolution, statement: Statement, program: Program) -> bool:
    """Whether a claim of infeasibility is confirmed, complete, and about the constraints."""
    duals = claim.certificate if isinstance(claim.certificate, list) else []
    has_certificate = any(dual is not None for dual in duals)
    is_complete = has_certificate or bool(program.geometry.is_integer.any())  # those have no duals
    # An objective such as exp(x) can itself be past a solver's range.
    is_about_constraints = statement.objective.is_qpwa()
    return claim.is_proved and is_complete and is_about_constraints


def _test_unbounded(
    claim: NoSolution,
    rival: Verdict | None,
    attempts: Attempts,
    program: Program,
    is_confirmed: bool,
) -> Verdict:
    """Raise the claim, unless it stays unproved and another solve has a feasible point, `rival`.

    `is_confirmed` says that the other solve made the same claim.
    """
    point = claim.point if rival is None else rival.solution.point
    if point is not None and attempts.check.at(point).violation is not None:
        # The solver's first point proves nothing, so the problem may be infeasible instead.
        feasible = attempts.feasible_point(program)
        if feasible is None:
            raise claim
        point = feasible.solution.point
    if is_confirmed:
        _mark_proved(claim)
    elif point is not None:
        _test_in_box(claim, point, attempts, program)
    if rival is None or claim.is_proved:
        raise claim
    if rival.certified:  # the two solves disagree, so only a proof makes this point optimal
        return rival
    return attempts.check.judge(replace(rival.solution, status=Status.INACCURATE))


def _test_in_box(claim: NoSolution, point: Array, attempts: Attempts, program: Program) -> None:
    """A fall proves a solver's firm claim, and mere divergence only if the objective is convex."""
    if claim.status == Status.UNBOUNDED:
        claim.is_proved = _falls_further(point, attempts, program)
    elif program.is_convex and _falls_further(point, attempts, program):
        _mark_proved(claim)


def _mark_proved(claim: NoSolution) -> None:
    claim.status = Status.UNBOUNDED
    claim.is_proved = True


def _falls_further(point: Array, attempts: Attempts, program: Program) -> bool:
    """Whether the minimum within a wide box is far out, and far better than a feasible point."""
    radii = _BOX_RADIUS * np.maximum(np.abs(point), program.units)
    boxed = _within_box(attempts.check.statement, radii)
    minimum = if_feasible(attempts.answer(Program(boxed), None))
    if minimum is None:
        return False
    inspection = attempts.check.at(point)
    gain = inspection.value - minimum.solution.value
    is_far_out = (np.abs(minimum.solution.point) > radii / _FAR_OUT).any()
    return bool(is_far_out and gain > 0 and inspection.is_contradiction(gain))


def _within_box(statement: Statement, radii: Array) -> Statement:
    """With the entries of each variable held within the largest of their radii."""
    limits = []
    for variable in statement.space.variables:
        radius = radii[statement.space.places[variable.id]].max()
        limits += [sign * part <= radius for part in real_rows(variable) for sign in (1, -1)]
    return statement.changed(None, *limits)
