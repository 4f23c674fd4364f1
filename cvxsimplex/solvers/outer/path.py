"""Warm-started solves along a parameter, on a given grid or on one that adapts."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.arrays import Array, norm
from cvxsimplex.core.errors import LimitWarning, ModelWarning, NoSolution, warn
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.results.path import Path
from cvxsimplex.runtime.parallel import progress

_FIRST_WEIGHT = 1e-9  # of the scale at which the penalty rivals the loss
_LAST_WEIGHT = 1e5
_MAX_SOLVES = 2000

# The ratio of one weight to the next.
_MAX_RATIO = 4.0  # while the solution stands still
_MOVING_RATIO = 1.5  # the most while it moves
_MOVING_GROWTH = 1.5  # the power to which a step that moved raises it
_MIN_RATIO = 1.004  # under this, a jump is taken for a true discontinuity

# What one step may change, relative to the solution's length and to its size.
_JUMP = 0.1
_SIZE_JUMP = 1 / 16
_STILL = 2e-3
_SIZE_STILL = 1 / 32


@dataclass(frozen=True)
class View:
    """What a path reports of a point: one variable's value, and its weights or eigenvalues."""

    solution: Array
    spectrum: Array


@dataclass(frozen=True)
class PathPoint:
    """One solve of a path. Without a solution, `point` and `view` are None."""

    value: float
    objective: float
    status: Status
    point: Array | None = None
    view: View | None = None
    message: str = ""

    @property
    def size(self) -> int:
        return 0 if self.view is None else int(np.count_nonzero(self.view.spectrum))


@dataclass(frozen=True)
class ParametricProblem:
    """Problems that differ in one number.

    Attributes:
        solve: From a value and a starting point to the minimisation's solution.
        blank: A view of NaN, for the values that have no solution.
        sign: −1 if the user's problem is a maximisation.
        is_public: Whether the user asked for this path, and so should hear if it is empty.
        first_weight: The least that `explore` tries after zero, as a share of its scale.
    """

    solve: Callable[[float, Array | None], Solution]
    view: Callable[[Array], View]
    blank: View
    name: str = "λ"
    sign: float = 1.0
    verbose: bool = False
    is_public: bool = False
    first_weight: float = _FIRST_WEIGHT

    def trace(self, values: Array, start: Array | None = None) -> Path:
        """Solve from the smallest value to the largest, and report in the order given."""
        solved = {}
        for value in progress(np.unique(values), self._label):
            solved[value] = self._solve(value, start)
            if solved[value].point is not None:
                start = solved[value].point
        return self._path([solved[value] for value in values])

    def explore(self, scale_at: Callable[[Array], float], start: Array | None = None) -> Path:
        """Raise a penalty's weight from zero until the solution is a vertex or stops changing.

        `scale_at` gives, from the first solution, a weight at which the penalty rivals the loss.
        """
        first = self._solve(0.0, start)
        if first.point is None:
            return self._path([first])
        scale = scale_at(first.point)
        grid = _AdaptiveGrid(first, scale, self.first_weight * scale)
        for _ in progress(range(_MAX_SOLVES), self._label, total=0):
            grid.add(self._solve(grid.next_value, grid.kept[-1].point))
            if grid.is_complete:
                break
        if len(grid.kept) == 1:
            return self._path([first, self._solve(scale, first.point)])
        return self._path(grid.kept)

    @property
    def _label(self) -> str | None:
        return self.name if self.verbose else None

    def _solve(self, value: float, start: Array | None) -> PathPoint:
        try:
            solution = self.solve(float(value), start)
        except NoSolution as failure:
            return PathPoint(value, failure.value, failure.status, message=failure.message)
        view = self.view(solution.point)
        return PathPoint(value, solution.value, solution.status, solution.point, view)

    def _path(self, points: list[PathPoint]) -> Path:
        self._warn_of_failures(points)
        views = [point.view or self.blank for point in points]
        return Path(
            values=np.array([point.value for point in points]),
            solutions=np.array([view.solution for view in views]),
            sizes=np.array([point.size for point in points]),
            objectives=np.array([self.sign * point.objective for point in points]),
            statuses=[str(point.status) for point in points],
            spectra=np.array([view.spectrum for view in views]),
            name=self.name,
        )

    def _warn_of_failures(self, points: list[PathPoint]) -> None:
        if n_limited := sum(point.status == Status.USER_LIMIT for point in points):
            message = f"{n_limited} of the path's solves stopped at max_iter or time_limit."
            warn(message, LimitWarning)
        elif failed := [point for point in points if point.status == Status.SOLVER_ERROR]:
            warn(f"{len(failed)} of the path's solves failed. {failed[0].message}", LimitWarning)
        elif self.is_public and all(point.view is None for point in points):
            warn(f"No value on the path has a solution. {points[0].message}", ModelWarning)


class _AdaptiveGrid:
    """A geometric grid whose ratio shrinks where the solution jumps, and grows where it is still.

    Of a stretch on which the solution stands still, only the ends are `kept`.
    """

    def __init__(self, first: PathPoint, scale: float, least: float) -> None:
        self.kept = [first]
        self.is_complete = False
        self._scale = scale
        self._least = self._reached = least
        self._ratio = _MAX_RATIO
        self._end_of_stretch: PathPoint | None = None
        self._length = sys.float_info.min  # of the longest solution so far

    @property
    def next_value(self) -> float:
        return self._reached * self._ratio

    def add(self, trial: PathPoint) -> None:
        last = self.kept[-1]
        if trial.view is None or last.view is None or trial.status == Status.USER_LIMIT:
            self.kept.append(trial)
            self.is_complete = True
            return
        self._length = max(self._length, norm(last.view.solution))
        change = norm(trial.view.solution - last.view.solution) / self._length
        has_jumped = change > _JUMP or abs(trial.size - last.size) > max(1, _SIZE_JUMP * last.size)
        can_refine = self._ratio > _MIN_RATIO and self._reached > self._least
        if has_jumped and can_refine:
            self._ratio = math.sqrt(self._ratio)
            return
        self._reached = trial.value
        if change < _STILL and trial.size >= (1 - _SIZE_STILL) * last.size:
            self._ratio = min(self._ratio**2, _MAX_RATIO)
            self._end_of_stretch = trial
        else:
            self._ratio = min(self._ratio**_MOVING_GROWTH, _MOVING_RATIO)
            self.kept += [trial] if self._end_of_stretch is None else [self._end_of_stretch, trial]
            self._end_of_stretch = None
        is_vertex = len(self.kept) > 1 and self.kept[-1].size <= 1
        self.is_complete = is_vertex or self._reached > _LAST_WEIGHT * self._scale
