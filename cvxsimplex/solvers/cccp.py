"""The concave-convex procedure: the one outer loop of every route."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from cvxsimplex.core.domains import inner
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.parallel import run_jobs
from cvxsimplex.core.result import USER_LIMIT, Outcome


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
            if trial.value < stationary.value - 10 * self.noise:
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
    if options.starts > 1 and not best.certified and not step.is_convex:
        restart = partial(_restart, make_step, options)
        label = "starts" if options.verbose else None
        hints = {} if step.is_portable else {"require": "sharedmem"}
        for other in run_jobs(restart, range(1, options.starts), options.n_jobs, label, **hints):
            if other is None or other.status == USER_LIMIT and options.expired:
                best = replace(best, status=USER_LIMIT)
            if other is not None and other.value < best.value - step.noise:
                best = other
    return best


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
    at, best = start, step.solve(start)
    trial, history, trail = best, [best.value], _Trail()
    horizon = 1e12 * (_norm(best.point) + 1)
    flat_steps, escaped = 0, False
    while not step.is_convex:
        way_out = None
        if flat_steps >= 2 or at is not None and _norm(trial.point - at) <= options.tol * _norm(at):
            if not (escaped and flat_steps):
                way_out = step.escape(best, options.seed + len(history))
            if way_out is None:
                break
            trail = _Trail()
        if len(history) >= options.max_iter or options.expired:
            return replace(best, history=history, status=USER_LIMIT)

        escaped = way_out is not None
        at = way_out if escaped else step.shortcut()
        at = trail.extrapolate(best.point) if at is None else at
        trial = step.solve(at)
        if trial.value > best.value + step.noise and at is not best.point:
            at, trail = best.point, _Trail()
            trial = step.solve(at)
        trail.add(at, trial.point)
        flat_steps = flat_steps + 1 if trial.value >= history[-1] - step.noise else 0
        if trial.value <= history[-1] + step.noise:
            best = trial
        history.append(min(best.value, history[-1]))
        if _norm(best.point) > horizon:
            raise NoSolution("unbounded_inaccurate", "The iterates grow without limit.")
    return replace(
        best, history=history, status=USER_LIMIT if trial.status == USER_LIMIT else best.status
    )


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
