"""Solving again in other units, while the scaled model's answer is in doubt."""

from dataclasses import replace

import numpy as np

from cvxsimplex.check.verdict import Check, Verdict
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.second_opinion import Attempts, is_visible, second_opinion
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status

_MAX_ROUNDS = 3
_FAR_OUT = 1e-3  # of a constraint's scale; any feasible point is better than that
_ROUGH_GAP = 0.1  # an exact penalty of weight 1e9 leaves a few percent
_LOOSE_GAP = 1e-4  # of the objective's scale; past this a solver's residuals prove nothing


def solve_accurately(
    attempts: Attempts, program: Program, start: Array | None, confirm: bool
) -> Solution:
    """Solve `program`; then, while in doubt, scaled around the solution; and last as written.

    A solver sees little of a solution that is far better than a typical point, as under a heavy
    penalty or a loose bound. Exact penalties suit no scaling, and some solve only as written.
    With `confirm`, neither "infeasible" nor "unbounded" is believed of the scaled model alone.
    """
    check, options = attempts.check, attempts.options
    statement = check.statement
    first = attempts.answer(program, start)
    if isinstance(first, NoSolution) and not confirm:
        raise first
    best = first if isinstance(first, Verdict) else second_opinion(first, attempts, program, start)
    is_disputed = isinstance(first, NoSolution) and first.value < 0 and not best.certified
    if program.nonconvex or is_disputed:
        return best.solution
    feasible, is_seen = None, is_visible(program)
    if best.violation is not None and confirm and not options.expired:
        feasible = attempts.feasible_point(program)  # or proof that there is none

    def is_final() -> bool:
        """With settings of the user's own, a loose answer is what was asked for."""
        is_asked = bool(options.solver_options) and not best.doubt
        return options.expired or is_asked or best.solution.status == Status.USER_LIMIT

    for number in range(_MAX_ROUNDS):
        if is_final() or not _is_doubtful(program, best, is_first=number == 0):
            break
        program, before = Program(statement, best.solution.point), best.solution.value
        best = _better(best, attempts.answer(program, best.solution.point), check)
        if not best.solution.value < before - 1e-3 * abs(before):
            break
    is_unproved = program.split.is_convex and not best.certified
    is_loose = not _is_nearly_proved(best, options.tol)
    was_rescaled = program.scaling.near is not None
    unscaled = None
    if (best.doubt or is_unproved and (is_loose or was_rescaled)) and not is_final():
        unscaled = attempts.as_written(best.solution.point)
        # A branching solver's gap, or that of a tiny objective, rests on absolute tolerances.
        if isinstance(unscaled, Verdict) and (not is_seen or statement.space.is_integer.any()):
            unscaled = check.judge(replace(unscaled.solution, lower_bound=-np.inf))
        best = _better(best, unscaled, check)
    if best.violation is not None and feasible is not None and best.violation.share > _FAR_OUT:
        best = feasible
    solution = best.solution
    if not solution.has_bound or statement.space.is_integer.any():
        return solution
    if _is_nearly_proved(best, options.tol):
        return solution
    # Without a proof, the solver's word counts if it gives the same on the user's own model.
    is_agreed = isinstance(unscaled, Verdict) and _agrees(unscaled, best) and is_seen
    keeps_status = is_agreed or options.solver_options or solution.status != Status.OPTIMAL
    return replace(
        solution, lower_bound=-np.inf, status=solution.status if keeps_status else Status.INACCURATE
    )


def _agrees(other: Verdict, best: Verdict) -> bool:
    is_sound = other.solution.status == Status.OPTIMAL and not other.doubt
    if other.solution.has_bound:  # or else the solver had another point in mind
        is_sound &= other.inspection.is_negligible(other.solution.gap, _ROUGH_GAP)
    return is_sound and not best.inspection.is_contradiction(
        other.solution.value - best.solution.value
    )


def _is_nearly_proved(verdict: Verdict, tol: float) -> bool:
    solution = verdict.solution
    if verdict.certified or not solution.has_bound:
        return verdict.certified
    gap = solution.value - solution.lower_bound
    return verdict.inspection.is_negligible(gap, max(_LOOSE_GAP, tol))


def _is_doubtful(program: Program, verdict: Verdict, is_first: bool) -> bool:
    solution = verdict.solution
    if solution.status == Status.INACCURATE or verdict.doubt:
        return True
    share = program.size_at(solution.point / program.units) / program.size
    if verdict.certified and (share < 1e-20 or not is_first):
        return False
    if program.split.is_convex and not verdict.certified:
        return not 1e-2 < share < 1e2
    return 0 < share < 1e-5


def _better(old: Verdict, new: object, check: Check) -> Verdict:
    """The point that is feasible and clearly lower, or else the surer one, with the best bound."""
    if (
        not isinstance(new, Verdict)
        or new.violation is not None
        or new.solution.status == Status.USER_LIMIT
    ):
        return old
    if old.violation is not None:
        return new
    lower, higher = sorted([old, new], key=lambda own: own.solution.value)
    gain = higher.solution.value - lower.solution.value
    is_as_sure = lower.solution.status == Status.OPTIMAL or higher.solution.status != Status.OPTIMAL
    is_clear = (
        is_as_sure and not higher.certified and not lower.inspection.is_negligible(gain, check.tol)
    )
    # Against a proof, a small gain comes from bending a constraint within its tolerance.
    best = (
        lower
        if is_clear or lower.inspection.is_contradiction(gain)
        else max(lower, higher, key=_sureness)
    )
    bounds = (old.solution.lower_bound, new.solution.lower_bound)
    standing = max((bound for bound in bounds if bound <= best.solution.value), default=-np.inf)
    return best.inspection.judge(replace(best.solution, lower_bound=standing))


def _sureness(verdict: Verdict) -> tuple[bool, bool]:
    return verdict.certified, verdict.solution.status == Status.OPTIMAL
