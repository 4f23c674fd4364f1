"""The concave-convex procedure, for convex terms f plus concave and inverse terms h.

    xₖ₊₁ = argmin f(x) + (a convex majorant of h that touches it at xₖ)

This is Algorithm 1 of Li, Rangapuram and Slawski, "Methods for sparse and low-rank recovery under
simplex constraints". Each step lowers the objective, and the limit is a stationary point, which
need not be the global minimum. Two things are added to the paper's iteration:

- Steps are taken from a guess at their limit, and from xₖ only if that guess does not help.
- At a stationary point it looks for a way further down, since a saddle is stationary too.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from cvxsimplex.core.arrays import Array, norm
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.convex.base import CLEAR_GAIN, ConvexSolver
from cvxsimplex.solvers.outer.acceleration import AndersonAcceleration
from cvxsimplex.solvers.outer.multistart import Multistart
from cvxsimplex.solvers.outer.saddle import way_out_of_saddle

_FLAT_STEPS = 2  # in a row without a gain, after which the point counts as stationary
_ROUGH_STEPS = 3
_HORIZON = 1e12  # times the first point's size: an iterate beyond it has diverged


def minimize(
    make_solver: Callable[[], ConvexSolver],
    start: Array | None,
    options: Options,
    solver: ConvexSolver | None = None,
    finish: bool = True,
) -> Solution:
    """Descend from `start` and from any further random points; return the best.

    The first descent uses `solver`, if given. Each other has a new one, so order cannot matter.
    Without `finish`, multipliers and bounds may be left out.
    """
    solver = solver or make_solver()
    first = descend(solver, start, options)
    first = solver.finish(first) if finish else first
    n_starts = options.n_starts(start, solver.start_budget, first.point.size)
    if n_starts == 1 or solver.is_exact_in_one_step:
        return first
    restarts = Multistart(
        partial(_from_random_point, make_solver, options),
        options,
        tolerance=CLEAR_GAIN * solver.objective_tolerance,
        good_enough=first.lower_bound + CLEAR_GAIN * solver.objective_tolerance,
        is_portable=solver.is_portable,
    )
    best = restarts.improve(first, n_starts) or first
    nearby = solver.exchanges(best.point)
    from_nearby = replace(restarts, descend=partial(_from_listed, make_solver, options, nearby))
    return from_nearby.improve(best, 1 + len(nearby)) or best


def _from_listed(
    make_solver: Callable[[], ConvexSolver],
    options: Options,
    starts: list[Array],
    number: int,
    _: object,
) -> Solution | None:
    """`Multistart` numbers its further descents from one."""
    return _restart(make_solver(), starts[number - 1], options)


def _from_random_point(
    make_solver: Callable[[], ConvexSolver], options: Options, _: int, rng: np.random.Generator
) -> Solution | None:
    solver = make_solver()
    with suppress(*solver.breakdowns):
        return _restart(solver, solver.random_point(rng), options)
    return None


def _restart(solver: ConvexSolver, start: Array, options: Options) -> Solution | None:
    try:
        return solver.finish(descend(solver, start, options))
    except solver.breakdowns:  # the first descent's answer stands
        return None


def descend(solver: ConvexSolver, start: Array | None, options: Options) -> Solution:
    """Step until the point stops moving and no way down is left, or until a limit."""
    first = solver.step(start)
    if solver.is_exact_in_one_step:
        return replace(first, history=[first.value])
    descent = _Descent(solver, start, first, options)
    try:
        is_stationary = descent.run()
    except NoSolution as failure:
        if failure.status != Status.USER_LIMIT:
            raise
        is_stationary = False
    status = descent.best.status if is_stationary else Status.USER_LIMIT
    return replace(descent.best, history=descent.history, status=status)


class _Descent:
    """The steps after the first, which was taken `at` a point and gave `first`."""

    def __init__(
        self, solver: ConvexSolver, at: Array | None, first: Solution, options: Options
    ) -> None:
        self._solver = solver
        self._options = options
        self._acceleration = AndersonAcceleration()
        self._at = at
        self._last = first
        self._n_flat_steps = 0
        self.best = first
        self.history = [first.value]

    def run(self) -> bool:
        """Whether it reached a stationary point within `max_iter` and the time limit."""
        horizon = _HORIZON * (norm(self.best.point) + 1)
        way_out = None
        while not self._options.expired:
            was_fruitless = way_out is not None and self._n_flat_steps > 0
            way_out = None
            if self._is_stationary:
                way_out = None if was_fruitless else self._way_out()
                if way_out is None:
                    return not self._options.expired
                self._acceleration = AndersonAcceleration()
            is_unfinished = self._last.status == Status.INACCURATE
            if self._options.is_rough and (is_unfinished or len(self.history) >= _ROUGH_STEPS):
                return True  # the steps have had their ration
            if len(self.history) >= self._options.max_iter:
                break
            self._options.report("CCCP step %d", len(self.history))
            self._step(self._guess_at_limit() if way_out is None else way_out)
            if norm(self.best.point) > horizon:
                raise NoSolution(Status.DIVERGED, "The iterates grow without limit.")
        return False

    @property
    def _is_stationary(self) -> bool:
        if self._n_flat_steps >= _FLAT_STEPS:
            return True
        at = self._at
        return at is not None and norm(self._last.point - at) <= self._options.tol * norm(at)

    def _way_out(self) -> Array | None:
        solver = self._solver
        seed = self._options.seed + len(self.history)
        found = None if solver.detects_saddles else way_out_of_saddle(solver, self.best, seed)
        return solver.better_point(self.best, seed) if found is None else found

    def _guess_at_limit(self) -> Array:
        limit = self._solver.limit_of_steps()
        return self._acceleration.extrapolate(self.best.point) if limit is None else limit

    def _step(self, at: Array) -> None:
        solver = self._solver
        trial = solver.step(at)
        if trial.value > self.best.value + solver.objective_tolerance and at is not self.best.point:
            at = self.best.point
            self._acceleration = AndersonAcceleration()
            trial = solver.step(at)
        self._acceleration.add(at, trial.point)
        self._at = at
        self._last = trial
        gain = self.best.value - trial.value
        self._n_flat_steps = 0 if gain > solver.objective_tolerance else self._n_flat_steps + 1
        if trial.value <= self.best.value + solver.objective_tolerance:
            self.best = trial
        self.history.append(self.best.value)
