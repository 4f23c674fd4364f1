"""Solving again in other units, while the scaled model's answer is in doubt.

The first scaling is measured at typical points. A solver then sees little of a solution that is far
better than those, as under a heavy penalty or a loose bound, so the model is scaled again around
the solution. Exact penalties suit no scaling, and some solve only as written.
"""

import math
from dataclasses import replace

from cvxsimplex.check.verdict import Verdict
from cvxsimplex.conic.attempts import Answer, Attempts, if_feasible
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.second_opinion import second_opinion
from cvxsimplex.conic.unscaled import UnscaledSolve
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status

_MAX_RESCALINGS = 3
_MIN_PROGRESS = 1e-3  # of the value: the gain that makes another rescaling worth a try
_FAR_FROM_FEASIBLE = 1e-3  # of a constraint's scale; any feasible point is better than that
_LOOSE_GAP = 1e-4  # of the objective's scale; past this a solver's residuals prove nothing

# These are for the objective's largest term at a solution, as a share of the objective's unit.
_WELL_SCALED = (1e-2, 1e2)  # outside this range, the scaling may be why there is no proof
_BARELY_SEEN = 1e-5  # under this, any answer is worth solving again
_EXACT_ZERO = 1e-20  # but under this, a proved one is not


def solve_accurately(
    attempts: Attempts, program: Program, start: Array | None, confirm: bool
) -> Solution:
    """Solve `program`; then, while in doubt, scaled around the solution; and last as written.

    With `confirm`, neither "infeasible" nor "unbounded" is believed of the scaled model alone.
    """
    options = attempts.options
    first = attempts.answer(program, start)
    if isinstance(first, NoSolution) and not confirm:
        raise first
    best = first if isinstance(first, Verdict) else second_opinion(first, attempts, program, start)
    if program.nonconvex_constraints or _may_be_unbounded(first, best):
        return best.solution

    fallback = None
    if best.violation is not None and confirm and not options.expired:
        fallback = attempts.feasible_point(program)  # or proof that there is none

    best, last_program = _solve_rescaled(attempts, program, best)

    unscaled = None
    if _needs_unscaled_solve(best, last_program, options.tol) and not _is_final(best, options):
        unscaled = UnscaledSolve.run(attempts, program, best.solution.point)
        unscaled = unscaled.without_unsafe_bound(attempts.check)
        best = _better(best, unscaled.answer, attempts.check.tol)

    if fallback is not None and _is_far_from_feasible(best):
        best = fallback
    if _has_loose_bound(best, attempts):
        return _without_bound(best, unscaled, options)
    return best.solution


def _solve_rescaled(attempts: Attempts, program: Program, best: Verdict) -> tuple[Verdict, Program]:
    """Scale around the best point while that helps. Return the best, and the last scaling."""
    check = attempts.check
    for _ in range(_MAX_RESCALINGS):
        if _is_final(best, attempts.options) or not _needs_rescaling(best, program):
            break
        before = best.solution
        program = Program(check.statement, near=before.point)
        best = _better(best, attempts.answer(program, before.point), check.tol)
        has_progressed = best.solution.value < before.value - _MIN_PROGRESS * abs(before.value)
        if not has_progressed:
            break
    return best, program


# When to solve again.


def _may_be_unbounded(first: Answer, best: Verdict) -> bool:
    """Whether the first solve found no minimum, and no proof has refuted that."""
    return isinstance(first, NoSolution) and first.is_unbounded and not best.certified


def _is_final(verdict: Verdict, options: Options) -> bool:
    """A limit ends the work. With solver settings from the user, so does any sound answer."""
    if options.expired or verdict.solution.status == Status.USER_LIMIT:
        return True
    return bool(options.solver_options) and not verdict.doubt


def _needs_rescaling(verdict: Verdict, program: Program) -> bool:
    solution = verdict.solution
    if solution.status == Status.INACCURATE or verdict.doubt:
        return True
    share = program.largest_term(solution.point / program.units) / program.objective_unit
    if verdict.certified:
        return not program.scaling.is_around_solution and _EXACT_ZERO <= share < _BARELY_SEEN
    if program.is_convex:  # so there should have been a proof
        least, most = _WELL_SCALED
        return not least < share < most
    return 0 < share < _BARELY_SEEN


def _needs_unscaled_solve(verdict: Verdict, last_program: Program, tol: float) -> bool:
    if verdict.doubt:
        return True
    if verdict.certified or not last_program.is_convex:
        return False
    return last_program.scaling.is_around_solution or not _is_nearly_proved(verdict, tol)


def _is_nearly_proved(verdict: Verdict, tol: float) -> bool:
    if verdict.certified:
        return True
    solution = verdict.solution
    loose_tol = max(_LOOSE_GAP, tol)
    return solution.has_bound and verdict.inspection.is_negligible(solution.gap, loose_tol)


# Which of two answers to keep.


def _better(old: Verdict, answer: Answer, tol: float) -> Verdict:
    """The point that is feasible and clearly lower, or else the surer one, with the best bound."""
    new = if_feasible(answer)
    if new is None or new.solution.status == Status.USER_LIMIT:
        return old
    if old.violation is not None:
        return new
    lower, higher = sorted([old, new], key=lambda verdict: verdict.solution.value)
    best = lower if _is_clearly_lower(lower, higher, tol) else max(lower, higher, key=_sureness)
    bounds = (old.solution.lower_bound, new.solution.lower_bound)
    unrefuted = [bound for bound in bounds if bound <= best.solution.value]
    best_bound = max(unrefuted, default=-math.inf)
    return best.inspection.judge(replace(best.solution, lower_bound=best_bound))


def _is_clearly_lower(lower: Verdict, higher: Verdict, tol: float) -> bool:
    """Against a proof, a small gain comes from violating a constraint within its tolerance.

    So against that, or against a better status, the gain must be more than any solver's inaccuracy.
    """
    gain = higher.solution.value - lower.solution.value
    has_better_status = _is_optimal(higher) and not _is_optimal(lower)
    is_higher_surer = higher.certified or has_better_status
    if not is_higher_surer and not lower.inspection.is_negligible(gain, tol):
        return True
    return lower.inspection.is_contradiction(gain)


def _sureness(verdict: Verdict) -> tuple[bool, bool]:
    return verdict.certified, _is_optimal(verdict)


def _is_optimal(verdict: Verdict) -> bool:
    return verdict.solution.status == Status.OPTIMAL


# What to say of the answer that was kept.


def _is_far_from_feasible(verdict: Verdict) -> bool:
    return verdict.violation is not None and verdict.violation.share > _FAR_FROM_FEASIBLE


def _has_loose_bound(verdict: Verdict, attempts: Attempts) -> bool:
    """Whether its bound proves nothing. That of branch and bound holds at any gap."""
    if not verdict.solution.has_bound or attempts.check.statement.space.is_integer.any():
        return False
    return not _is_nearly_proved(verdict, attempts.options.tol)


def _without_bound(best: Verdict, unscaled: UnscaledSolve | None, options: Options) -> Solution:
    """Without a proof, "optimal" stands if the unscaled solve agrees, or the user set the terms."""
    solution = replace(best.solution, lower_bound=-math.inf)
    is_confirmed = unscaled is not None and unscaled.confirms_optimal(best)
    if is_confirmed or options.solver_options or not _is_optimal(best):
        return solution
    return replace(solution, status=Status.INACCURATE)
