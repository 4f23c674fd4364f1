"""Minimising a ratio f / g, with g positive, through the problems min f − q g.

Dinkelbach's method sets q to the ratio at the last solution, and the ratio falls superlinearly.
Here q is taken a little under that ratio, by the gap that is wanted. Once the minimum of f − q g is
proved to be at least zero, so is the bound f / g ≥ q. Where it has no minimum, q is bisected.

Those problems are convex where a concave return is maximised over a convex risk, since f and q are
then both negated. They keep the statement's constraints and counts, and so its route.

Source: Dinkelbach, "On nonlinear fractional programming", Management Science 13 (1967).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from cvxsimplex.check.verdict import Verdict
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions.trees import Parameters
from cvxsimplex.model.rewriting import scaled_ratio
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.base import Dispatcher, NestedRoute, goal_of

_SHARE_OF_GAP = 0.5  # by which q is under the ratio
_INNER_GAP = 0.9  # a proof to this gap shows that a positive minimum is at least zero
_ROUNDING = 1e-10  # of f: a minimum this far under zero counts as zero
_FACTOR = 4.0  # on q, in the search for one whose problem has a useful solution
_MAX_STEPS = 60

Dispatch = Callable[[Statement, Options, Parameters], Dispatcher]


def is_ratio(statement: Statement) -> bool:
    return scaled_ratio(statement.objective) is not None


@dataclass(frozen=True)
class _Step:
    """The solution of min f − q g, with its f and g."""

    q: float
    solution: Solution
    f: float
    g: float

    @property
    def ratio(self) -> float:
        return self.f / self.g if self.g > 0 else math.inf


class RatioRoute(NestedRoute):
    def __init__(
        self, statement: Statement, options: Options, varying: Parameters, dispatch: Dispatch
    ) -> None:
        ratio = scaled_ratio(statement.objective)
        assert ratio is not None
        self._statement = statement
        self._options = options
        self._f = statement.sign * ratio[0]
        self._g = ratio[1]
        self._dispatch = dispatch
        self._q = cp.Parameter(value=0.0)
        difference = statement.minimising(self._f - self._q * self._g)
        gap = None if options.gap is None else _INNER_GAP
        inner_options = replace(options, gap=gap, verbose=False)
        super().__init__(dispatch(difference, inner_options, (*varying, self._q)))

    def solve(self, start: Array | None, finish: bool = True) -> Solution:
        best = last = self._first_step(start)
        history = [best.ratio]
        too_high = math.inf  # the least q at which the difference had no minimum
        too_low = -math.inf  # the largest at which its minimum was not negative
        status = Status.INACCURATE
        for _ in range(min(self._options.max_iter, _MAX_STEPS)):
            q = wanted = self._under(best.ratio)
            self._options.report("Dinkelbach steps, %d so far", len(history))
            if q >= too_high:
                q = (too_low + too_high) / 2 if too_low > -math.inf else _FACTOR * -abs(too_high)
            if self._options.expired or not too_low < q < too_high:
                break
            if (step := self._step(q, best.solution.point)) is None:
                too_high = q
                continue
            self._require_minimum(last := step)
            if step.ratio < best.ratio:
                best = step
                history.append(best.ratio)
            if step.ratio >= q:
                too_low = q
            if too_low == wanted:
                status = last.solution.status
                break
        if self._options.expired or len(history) > self._options.max_iter:
            status = Status.USER_LIMIT
        duals = last.solution.duals if status == Status.OPTIMAL else None
        return Solution(
            best.solution.point,
            best.ratio,
            status,
            history,
            lower_bound=self._bound(last, best) if finish else -math.inf,
            duals=duals and [_divided(dual, best.g) for dual in duals],
        )

    def _under(self, ratio: float) -> float:
        options = self._options
        if options.gap is None:
            return ratio - _SHARE_OF_GAP * options.tol * abs(ratio)
        goal = goal_of(self._statement, options, finish=True)
        assert goal is not None
        return ratio - _SHARE_OF_GAP * max(options.gap, _ROUNDING) * abs(ratio + goal.constant)

    def _first_step(self, start: Array | None) -> _Step:
        """A feasible point with a positive g: the start, the least f, or one with q far out."""
        if start is not None and (at_start := self._inner.check.at(start)).is_witness:
            step = self._as_step(math.nan, at_start.judge(Solution(start, at_start.value)))
            if step.g > 0:
                return step
        q = 0.0
        for _ in range(_MAX_STEPS // 2):
            if (found := self._step(q, None)) is not None and found.g > 0:
                return found
            if found is None:
                q = _FACTOR * q if q < 0 else -1.0
            elif found.f < 0 or q < 0:
                raise NoSolution(Status.DIVERGED, "The ratio's denominator is not always positive.")
            else:
                q = _FACTOR * q or found.f / (-found.g or 1.0) or 1.0
        raise NoSolution(Status.NOT_FOUND, "No point was found at which the ratio is defined.")

    def _step(self, q: float, start: Array | None) -> _Step | None:
        """None if the difference has no minimum."""
        self._q.save_value(np.float64(q))
        try:
            verdict = self._inner.solve(start)
        except NoSolution as failure:
            if failure.is_unbounded:
                return None
            raise NoSolution(failure.status, failure.message, is_proved=True) from None
        is_all_but_unbounded = (
            verdict.solution.status == Status.INACCURATE and not verdict.solution.has_bound
        )
        return None if is_all_but_unbounded and q < 0 else self._as_step(q, verdict)

    def _as_step(self, q: float, verdict: Verdict) -> _Step:
        at = verdict.inspection.at
        return _Step(q, verdict.solution, at(self._f).item(), at(self._g).item())

    def _require_minimum(self, step: _Step) -> None:
        if step.g <= 0 and step.f < 0:
            message = "The ratio grows without limit, as its denominator falls to zero."
            raise NoSolution(Status.DIVERGED, message)

    def _bound(self, last: _Step, best: _Step) -> float:
        """From f − q g ≥ v, by f / g ≥ q + min(v, 0) / (the least g)."""
        shortfall = min(last.solution.lower_bound, 0.0)
        is_none = shortfall >= -_ROUNDING * abs(best.f)
        if math.isnan(last.q) or shortfall == -math.inf:
            return -math.inf
        if is_none and self._g.is_nonneg():
            return last.q
        least = self._least_denominator()
        if is_none and least >= -_ROUNDING * best.g:
            return last.q
        return last.q + shortfall / least if least > 0 else -math.inf

    def _least_denominator(self) -> float:
        """A lower bound, from the problem without its counts."""
        if self._statement.has_norm0:
            return -math.inf
        relaxed = self._statement.without_counts().minimising(self._g)
        try:
            options = replace(self._options.with_grace(), gap=None, verbose=False)
            return self._dispatch(relaxed, options, ()).solve(None).solution.lower_bound
        except NoSolution:
            return -math.inf


def _divided(dual: object, divisor: float) -> object:
    if isinstance(dual, list):
        return [_divided(part, divisor) for part in dual]
    return None if dual is None else np.asarray(dual) / divisor
