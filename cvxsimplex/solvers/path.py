"""Warm-started solves along a parameter, on a given grid or on one that adapts."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.errors import LimitWarning, ModelWarning, NoSolution, warn
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.parallel import progress
from cvxsimplex.core.path import Path
from cvxsimplex.core.result import USER_LIMIT, Outcome


@dataclass(frozen=True)
class Stop:
    """One solve of a path. Without a solution, `point` and `spectrum` are None."""

    value: float
    objective: float
    status: str
    point: Array | None = None
    solution: Array | None = None
    spectrum: Array | None = None
    message: str = ""

    @property
    def size(self) -> int:
        return 0 if self.spectrum is None else int(np.count_nonzero(self.spectrum))


@dataclass(frozen=True)
class Family:
    """Problems that differ in one number.

    Attributes:
        solve: From a value and a starting point to the minimisation's outcome.
        view: From a point to the solution that is reported, and its weights or eigenvalues.
        blank: A solution and a spectrum of NaN.
        is_public: Whether the user asked for this path, and so should hear if it is empty.
    """

    solve: Callable[[float, Array | None], Outcome]
    view: Callable[[Array], tuple[Array, Array]]
    blank: tuple[Array, Array]
    name: str = "λ"
    sign: float = 1.0
    verbose: bool = False
    is_public: bool = False

    def stop(self, value: float, start: Array | None) -> Stop:
        try:
            outcome = self.solve(float(value), start)
        except NoSolution as failure:
            return Stop(value, failure.value, failure.status, message=failure.message)
        return Stop(value, outcome.value, outcome.status, outcome.point, *self.view(outcome.point))

    def trace(self, values: Array, start: Array | None = None) -> Path:
        """Solve from the smallest value to the largest, and report in the order given."""
        stops = {}
        for value in progress(np.unique(values), self.name if self.verbose else None):
            stops[value] = stop = self.stop(value, start)
            start = start if stop.point is None else stop.point
        return self._path([stops[value] for value in values])

    def explore(self, scale_at: Callable[[Array], float], start: Array | None = None) -> Path:
        """Raise a penalty's weight from zero until the solution is a vertex or stops changing.

        `scale_at` gives, from the first solution, a weight at which the penalty rivals the loss.
        The step shrinks where the solution jumps, and grows where it does not move.
        """
        stops = [self.stop(0.0, start)]
        if stops[0].point is None:
            return self._path(stops)
        scale, ratio = scale_at(stops[0].point), 4.0
        reached, still, length = 1e-9 * scale, None, 0.0
        for _ in progress(range(2000), self.name if self.verbose else None, total=0):
            last, trial = stops[-1], self.stop(reached * ratio, stops[-1].point)
            if trial.solution is None or last.solution is None or trial.status == USER_LIMIT:
                stops.append(trial)
                break
            length = max(length, np.linalg.norm(last.solution), 1e-300)
            change = np.linalg.norm(trial.solution - last.solution) / length
            jump = abs(trial.size - last.size) > max(1, last.size // 16) or change > 0.1
            if jump and ratio > 1.004 and reached > 1e-9 * scale:
                ratio = np.sqrt(ratio)
                continue
            reached = trial.value
            if change < 2e-3 and trial.size >= last.size * 31 / 32:
                ratio, still = min(ratio * ratio, 4.0), trial
            else:
                stops += [trial] if still is None else [still, trial]
                ratio, still = min(ratio**1.5, 1.5), None
            if stops[-1].size <= 1 and len(stops) > 1 or reached > 1e5 * scale:
                break
        return self._path(stops if len(stops) > 1 else [*stops, self.stop(scale, stops[0].point)])

    def _path(self, stops: list[Stop]) -> Path:
        if limited := sum(stop.status == USER_LIMIT for stop in stops):
            message = f"{limited} of the path's solves stopped at max_iter or time_limit."
            warn(message, LimitWarning)
        elif failed := [stop for stop in stops if stop.status == "solver_error"]:
            warn(f"{len(failed)} of the path's solves failed. {failed[0].message}", LimitWarning)
        elif self.is_public and all(stop.point is None for stop in stops):
            warn(f"No value on the path has a solution. {stops[0].message}", ModelWarning)
        return Path(
            np.array([stop.value for stop in stops]),
            np.array([self.blank[0] if stop.solution is None else stop.solution for stop in stops]),
            np.array([stop.size for stop in stops]),
            np.array([self.sign * stop.objective for stop in stops]),
            [stop.status for stop in stops],
            np.array([self.blank[1] if stop.spectrum is None else stop.spectrum for stop in stops]),
            self.name,
        )
