"""Putting a scaled model's failure to the test, on the model as the user wrote it."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.result import DIVERGED, INFEASIBLE, NOT_FOUND, UNBOUNDED, USER_LIMIT, Outcome
from cvxsimplex.modeling.check.verdict import Check, Verdict
from cvxsimplex.modeling.conic.program import Program
from cvxsimplex.modeling.sets import real_rows

Run = Callable[[Program, Array | None], Outcome]
_BOX = 1e4  # times a variable's size: room enough to show that an objective goes on falling


def second_opinion(
    failure: Exception, check: Check, program: Program, run: Run, start: Array | None
) -> Verdict:
    """A feasible point of the unscaled model, or else the failure again, proved if it can be."""
    claim = failure if isinstance(failure, NoSolution) else None
    is_final = claim is not None and (claim.is_proved or claim.status == USER_LIMIT)
    is_search = program.nonconvex and (claim is None or claim.status not in (INFEASIBLE, UNBOUNDED))
    if is_final or is_search:
        raise failure
    try:
        found = check.judge(run(Program(check.statement, as_written=True), start))
    except NoSolution as other:
        if (
            claim is None
            or claim.status in (NOT_FOUND, DIVERGED)
            and other.status == _SURE[claim.status]
        ):
            claim = other
        claim.is_proved = claim.status == other.status or _has_certificate(claim)
        raise claim from None
    except cp.SolverError:
        if claim is not None:
            claim.is_proved = _has_certificate(claim)
        raise failure from None
    if claim is None:
        if found.violation is not None:
            raise failure
        return found
    if claim.value > 0:
        # A solver that takes this point for feasible cannot see the rows that the claim is about.
        claim.is_proved = found.violation is not None
    else:
        claim.is_proved = found.violation is None and _falls_further(found, check, program, run)
    if claim.is_proved or found.violation is not None:
        raise claim
    return found


_SURE = {NOT_FOUND: INFEASIBLE, DIVERGED: UNBOUNDED}


def _has_certificate(claim: NoSolution) -> bool:
    """Scaling is by powers of two, so the scaled model's certificate is the user's too."""
    return claim.status == INFEASIBLE and any(dual is not None for dual in claim.certificate or ())


def _falls_further(found: Verdict, check: Check, program: Program, run: Run) -> bool:
    """Whether a far better point lies in a wide box; unscaled, a solver misses a tiny slope."""
    point, space = found.outcome.point, check.statement.space
    radii = _BOX * np.maximum(np.abs(point), program.units)
    box = [
        side * part <= radii[space.places[variable.id]].max()
        for variable in space.variables
        for part in real_rows(variable)
        for side in (1, -1)
    ]
    try:
        other = check.judge(run(Program(check.statement.changed(None, *box)), None))
    except (NoSolution, cp.SolverError):
        return False
    gain = found.outcome.value - other.outcome.value
    return other.violation is None and gain > 0 and found.inspection.is_contradiction(gain)
