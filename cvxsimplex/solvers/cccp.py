"""The concave-convex procedure: the one outer loop of every route."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import count

import numpy as np

from cvxsimplex.core.domains import inner
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.parallel import run_jobs
from cvxsimplex.core.result import DIVERGED, USER_LIMIT, Outcome

_MARGIN = 10  # times a step's noise: a gain that rounding cannot explain


def _norm(x: Array) -> float:
    return math.sqrt(inner(x, x))


class Step:
    """A convex step, and what it knows about the problem that it belongs to."""

    is_convex: bool
    is_portable = True  # whether a restart may run in another process
    noise = 0.0  # differences in the objective below this mean nothing

    def solve(self, at: Array | None) -> Outcome:
        """Minimise with the concave part linearised `at` a point, or left out at None.

        The outcome's value is the true objective at its point.
        """
        raise NotImplementedError

    def random_point(self, rng: np.random.Generator) -> Array:
        """A point to linearise at, for a restart."""
        raise NotImplementedError

    def shortcut(self) -> Array | None:
        """The limit of the steps from the last solution, where that has a closed form."""
        return None

    def escape(self, stationary: Outcome, seed: int) -> Array | None:
        """A better point than a stationary one, or None if it seems a local minimum.

        This general test is a power iteration on the step itself: at a saddle, some small
        disturbance grows.
        """
        x, rng = stationary.point, np.random.default_rng(seed)
        shift = rng.standard_normal(x.shape) * (np.abs(x) + 0.1 * (np.abs(x).max() or 1.0))
        if np.iscomplexobj(x):
            shift = shift * np.exp(2j * np.pi * rng.random(x.shape))
        shift = shift + shift.conj().T
        radius, growth = 0.01 * (_norm(x) or 1.0), 0.0
        for _ in range(8):
            trial = self.solve(x + shift * (radius / _norm(shift)))
            if trial.value < stationary.value - _MARGIN * self.noise:
                return trial.point
            shift, before = trial.point - x, growth
            growth = float(_norm(shift) / radius)
            if growth < 1e-3 or (before > 0 and growth < min(1.0, max(0.5, 1.05 * before))):
                break
        return None

    def finish(self, outcome: Outcome) -> Outcome:
        """Clean the final point, and add its multipliers and whatever can be proved about it."""
        return outcome


def run(
    make_step: Callable[[], Step],
    start: Array | None,
    options: Options,
    step: Step | None = None,
    finish: bool = True,
) -> Outcome:
    """Descend from `start` and from `options.starts − 1` random points; return the best.

    The first descent uses `step`, if given. Each other has a new one, so order cannot matter.
    """
    step = step or make_step()
    best = descend(step, start, options)
    best = step.finish(best) if finish else best
    if options.starts == 1 or step.is_convex or not best.can_improve(_MARGIN * step.noise):
        return best
    restart = partial(_restart, make_step, options)
    label = "starts" if options.verbose else None
    hints = {} if step.is_portable else {"require": "sharedmem"}
    numbers = range(1, options.starts)
    bound = best.bound
    for other in run_jobs(
        restart, numbers, options.n_jobs, label, lambda _: not options.expired, **hints
    ):
        if other is not None and other.value < best.value - step.noise:
            best = other
    return replace(
        best,
        bound=bound if best.bound is None else best.bound,
        status=USER_LIMIT if options.expired else best.status,
    )


def _restart(make_step: Callable[[], Step], options: Options, number: int) -> Outcome | None:
    if options.expired:
        return None
    step, rng = make_step(), np.random.default_rng([options.seed, number])
    try:
        return step.finish(descend(step, step.random_point(rng), options))
    except NoSolution as failure:
        if failure.status != USER_LIMIT:
            raise
        return None


def descend(step: Step, start: Array | None, options: Options) -> Outcome:
    """Repeat the convex step until the point stops moving and no way down is left."""
    first = best = step.solve(start)
    history = [first.value]
    if step.is_convex:
        return replace(best, history=history)
    is_stationary = False
    try:
        for best in _iterates(step, start, first, options):
            history.append(best.value)
        is_stationary = not options.expired
    except _Unfinished:
        pass
    except NoSolution as failure:
        if failure.status != USER_LIMIT:
            raise
    return replace(best, history=history, status=best.status if is_stationary else USER_LIMIT)


class _Unfinished(Exception):
    """Another step is due, but `max_iter` or `time_limit` forbids it."""


def _iterates(step: Step, at: Array | None, best: Outcome, options: Options) -> Iterator[Outcome]:
    """The best point after each further step, given the first step and where it was linearised."""
    trial, trail = best, _Trail()
    horizon = 1e12 * (_norm(best.point) + 1)
    flat_steps, escaped = 0, False
    for n_steps in count(1):
        if options.expired:
            raise _Unfinished
        way_out = None
        if flat_steps >= 2 or at is not None and _norm(trial.point - at) <= options.tol * _norm(at):
            if not (escaped and flat_steps):
                way_out = step.escape(best, options.seed + n_steps)
            if way_out is None:
                return
            trail = _Trail()
        if n_steps >= options.max_iter:
            raise _Unfinished

        escaped = way_out is not None
        at = way_out if escaped else step.shortcut()
        at = trail.extrapolate(best.point) if at is None else at
        trial = step.solve(at)
        if trial.value > best.value + step.noise and at is not best.point:
            at, trail = best.point, _Trail()
            trial = step.solve(at)
        trail.add(at, trial.point)
        flat_steps = flat_steps + 1 if trial.value >= best.value - step.noise else 0
        if trial.value <= best.value + step.noise:
            best = trial
        yield best
        if _norm(best.point) > horizon:
            raise NoSolution(DIVERGED, "The iterates grow without limit.")


class _Trail:
    """The last few steps, from which a slowly converging iteration's limit is guessed."""

    def __init__(self) -> None:
        self._points: list[Array] = []
        self._moves: list[Array] = []
        self._stride = 1.0

    def add(self, at: Array, reached: Array) -> None:
        self._points = [*self._points[-5:], reached]
        self._moves = [*self._moves[-5:], reached - at]

    def extrapolate(self, x: Array) -> Array:
        if len(self._moves) < 2:
            return x
        before, last = self._moves[-2:]
        lengths = _norm(before), _norm(last)
        aligned = inner(before, last) > 0.9 * lengths[0] * lengths[1]
        if lengths[1] >= 0.98 * lengths[0]:  # leaving a saddle: run ahead, ever further
            self._stride = 2 * self._stride if aligned else 1.0
            return x + (self._stride - 1) * last if aligned else x
        self._stride = 1.0
        if not aligned and lengths[1] > 0.5 * lengths[0]:
            return x
        # Anderson's mixing: the combination of the last steps whose move is shortest.
        moves, points = (
            np.diff([a.ravel() for a in s], axis=0) for s in (self._moves, self._points)
        )
        mixture = np.linalg.lstsq(moves.view(float).T, last.ravel().view(float), rcond=1e-6)[0]
        jump = -(mixture @ points).reshape(x.shape)
        return x + jump if inner(jump, last) > 0 else x
