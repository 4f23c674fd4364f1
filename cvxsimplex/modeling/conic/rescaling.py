"""Solving again in better units, when the solution is far from where the scaling was measured."""

from collections.abc import Callable
from dataclasses import replace

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import INACCURATE, OPTIMAL, Outcome
from cvxsimplex.modeling.conic.program import Program
from cvxsimplex.modeling.statement import Statement

Run = Callable[[Program, Array | None], Outcome]
_MAX_ROUNDS = 3


def solve_accurately(
    statement: Statement, program: Program, run: Run, start: Array | None, options: Options
) -> Outcome:
    """Solve `program`; then, while in doubt, scaled around the solution; and last as written.

    A solver sees little of a solution that is far better than a typical point, as under a heavy
    penalty or a loose bound. Exact penalties suit no scaling, and some solve only as written.
    """
    floor = program.floor
    try:
        best = run(program, start)
    except cp.SolverError:
        if program.nonconvex:
            raise
        program = Program(statement, floor=floor, as_written=True)
        best = run(program, start)
        if not Program(statement, best.point, floor).violation_at(best.point) <= 1e-6:
            raise
    if program.nonconvex:
        return best

    def improved(other: Program, judge: Program) -> Outcome:
        try:
            return _better(best, run(other, best.point), judge, options)
        except (NoSolution, cp.SolverError):
            return best

    for number in range(_MAX_ROUNDS):
        if options.expired or not _is_doubtful(program, best, is_first=number == 0):
            break
        program, before = Program(statement, best.point, floor), best.value
        best = improved(program, program)
        if not best.value < before - 1e-3 * abs(before):
            break
    if not program.split.is_convex or best.certified or options.expired:
        return best
    if best.status != OPTIMAL or best.bound is None or program.scaling.near is not None:
        best = improved(Program(statement, floor=floor, as_written=True), program)
    is_unproved = best.status == OPTIMAL and best.bound is None
    return replace(best, status=INACCURATE) if is_unproved else best


def _is_doubtful(program: Program, outcome: Outcome, is_first: bool) -> bool:
    if outcome.status == INACCURATE:
        return True
    share = program.size_at(outcome.point / program.units) / program.size
    if outcome.status != OPTIMAL or outcome.certified and (share < 1e-20 or not is_first):
        return False
    if program.split.is_convex and not outcome.certified:
        return not 1e-2 < share < 1e2
    return 0 < share < 1e-5


def _better(old: Outcome, new: Outcome, judge: Program, options: Options) -> Outcome:
    """The lower of the two points that are feasible by `judge`, with any proof that stands."""
    allowed = 1e-8 if old.status == OPTIMAL else 1e-6
    if new.status not in (OPTIMAL, INACCURATE) or not judge.violation_at(new.point) <= allowed:
        return old
    if not judge.violation_at(old.point) <= 1e-6 or old.status != OPTIMAL == new.status:
        return new
    best, other = (new, old) if new.value < old.value else (old, new)
    history = np.minimum.accumulate(old.history + new.history).tolist()
    best = replace(best, history=history[-options.max_iter :])
    if other.certified and other.bound is not None and other.bound <= best.value:
        best = best if best.certified else replace(best, bound=other.bound, certified=True)
    return replace(best, status=OPTIMAL) if other.status == OPTIMAL else best
