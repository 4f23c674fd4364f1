"""Solving again in other units, while the scaled model's answer is in doubt."""

from collections.abc import Callable
from dataclasses import replace

import cvxpy as cp

from cvxsimplex.core.errors import InputError, NoSolution
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import INACCURATE, OPTIMAL, USER_LIMIT, Outcome
from cvxsimplex.modeling.check.verdict import Check, Verdict
from cvxsimplex.modeling.conic.program import Program
from cvxsimplex.modeling.conic.second_opinion import second_opinion

Run = Callable[[Program, Array | None], Outcome]
_MAX_ROUNDS = 3
_LOOSE_GAP = 1e-4  # of the objective's scale; past this a solver's residuals prove nothing


def solve_accurately(
    check: Check, program: Program, run: Run, start: Array | None, options: Options, confirm: bool
) -> Outcome:
    """Solve `program`; then, while in doubt, scaled around the solution; and last as written.

    A solver sees little of a solution that is far better than a typical point, as under a heavy
    penalty or a loose bound. Exact penalties suit no scaling, and some solve only as written.
    With `confirm`, neither "infeasible" nor "unbounded" is believed of the scaled model alone.
    """
    statement = check.statement
    try:
        best = check.judge(run(program, start))
    except (NoSolution, cp.SolverError) as failure:
        if isinstance(failure, InputError) or isinstance(failure, NoSolution) and not confirm:
            raise
        best = second_opinion(failure, check, program, run, start)
    if program.nonconvex:
        return best.outcome

    def improved(other: Program) -> Verdict:
        try:
            return _better(best, check.judge(run(other, best.outcome.point)), check)
        except (NoSolution, cp.SolverError):
            return best

    def is_final() -> bool:
        """With settings of the user's own, a loose answer is what was asked for."""
        is_asked = bool(options.solver_options) and not best.doubt
        return options.expired or is_asked or best.outcome.status == USER_LIMIT

    for number in range(_MAX_ROUNDS):
        if is_final() or not _is_doubtful(program, best, is_first=number == 0):
            break
        program, before = Program(statement, best.outcome.point), best.outcome.value
        best = improved(program)
        if not best.outcome.value < before - 1e-3 * abs(before):
            break
    is_unproved = program.split.is_convex and not best.certified
    if (best.doubt or is_unproved) and not is_final():
        was_rescaled = program.scaling.near is not None
        if best.doubt or was_rescaled or not _is_nearly_proved(best, options.tol):
            best = improved(Program(statement, as_written=True))
    outcome = best.outcome
    if (
        outcome.bound is None
        or statement.space.is_integer.any()
        or _is_nearly_proved(best, options.tol)
    ):
        return outcome
    is_asked = outcome.status != OPTIMAL or options.solver_options
    return replace(outcome, bound=None, status=outcome.status if is_asked else INACCURATE)


def _is_nearly_proved(verdict: Verdict, tol: float) -> bool:
    outcome = verdict.outcome
    if verdict.certified or outcome.bound is None:
        return verdict.certified
    gap = outcome.value - outcome.bound
    return verdict.inspection.is_negligible(gap, max(_LOOSE_GAP, tol))


def _is_doubtful(program: Program, verdict: Verdict, is_first: bool) -> bool:
    outcome = verdict.outcome
    if outcome.status == INACCURATE or verdict.doubt:
        return True
    share = program.size_at(outcome.point / program.units) / program.size
    if verdict.certified and (share < 1e-20 or not is_first):
        return False
    if program.split.is_convex and not verdict.certified:
        return not 1e-2 < share < 1e2
    return 0 < share < 1e-5


def _better(old: Verdict, new: Verdict, check: Check) -> Verdict:
    """The point that is feasible and clearly lower, or else the surer one, with the best bound."""
    if new.violation is not None or new.outcome.status == USER_LIMIT:
        return old
    if old.violation is not None:
        return new
    lower, higher = sorted([old, new], key=lambda own: own.outcome.value)
    gain = higher.outcome.value - lower.outcome.value
    is_clear = not lower.inspection.is_negligible(gain, check.tol)
    is_as_sure = lower.outcome.status == OPTIMAL or higher.outcome.status != OPTIMAL
    is_worth_it = is_as_sure and is_clear or lower.inspection.is_contradiction(gain)
    best = lower if is_worth_it else max(lower, higher, key=_sureness)
    bounds = [own.outcome.bound for own in (old, new) if own.outcome.bound is not None]
    standing = [bound for bound in bounds if bound <= lower.outcome.value]
    return best.inspection.judge(replace(best.outcome, bound=max(standing, default=None)))


def _sureness(verdict: Verdict) -> tuple[bool, bool]:
    return verdict.certified, verdict.outcome.status == OPTIMAL
