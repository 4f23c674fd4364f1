"""The spectral projected gradient method, for any smooth function and any projection.

    xₖ₊₁ = project(xₖ − α ∇f(xₖ))

The step size α starts at Barzilai and Borwein's, an inverse curvature along the last step. It is
cut back until f(xₖ₊₁) ≤ max(the last few values) − c ‖xₖ₊₁ − xₖ‖² / α. Letting the value rise for a
while is what makes those step sizes fast. With a proximal map in place of the projection, the same
loop is the proximal gradient method.
"""

import math
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol, TypeAlias

import numpy as np

from cvxsimplex.core.arrays import Array, inner, norm
from cvxsimplex.core.options import Options

_MEMORY = 10  # the number of past values that a step may rise to
_SUFFICIENT_DECREASE = 1e-4  # the c above
_BACKTRACK = 4.0  # divides the step size; it also undoes that where the function is flat
_MAX_BACKTRACKS = 60
_MAX_STEP_GROWTH = 1e4  # limits the step where the curvature is nearly zero
_ROUNDING = 1e-15  # of the value

SmoothFunction: TypeAlias = Callable[[Array], tuple[float, Array]]  # gives the value and gradient


class Prox(Protocol):
    """A projection, or the proximal map of a penalty that the function includes in its value."""

    def __call__(self, x: Array, step_size: float, /) -> Array: ...

    def accept(self) -> None:
        """The last result is the point that the steps go on from."""


@dataclass(frozen=True)
class Iterate:
    """A point with its value and gradient.

    Attributes:
        step_size: The one to try next.
        moved: The length of the step that led here.
    """

    point: Array
    value: float
    gradient: Array
    step_size: float
    moved: float = math.inf

    @property
    def stationarity(self) -> float:
        """About the length of the projected gradient, which is zero at a stationary point."""
        return self.moved / self.step_size


def begin(function: SmoothFunction, point: Array, step_size: float | None = None) -> Iterate:
    """By default the first step is as long as the point."""
    value, gradient = function(point)
    if step_size is None:
        step_size = norm(point) / (norm(gradient) or 1.0)
    return Iterate(point, value, gradient, step_size)


def descend(
    function: SmoothFunction,
    project: Prox,
    current: Iterate,
    is_done: Callable[[Iterate], bool],
    options: Options,
    max_steps: int = 20_000,
    objective_tolerance: float = 0.0,
) -> tuple[Iterate, bool]:
    """Step until `is_done`, and say whether it was. A rise under the tolerance counts as none."""
    recent = deque([current.value], maxlen=_MEMORY)
    for _ in range(max_steps):
        ceiling = max(recent) + objective_tolerance + _ROUNDING * abs(current.value)
        following = _backtrack(function, project, current, ceiling)
        if following is None:
            return current, is_done(replace(current, moved=0.0))
        current = following
        recent.append(current.value)
        options.report("gradient steps, stationarity %.1e", current.stationarity)
        if is_done(current):
            return current, True
        if options.expired or current.moved == 0:
            break
    return current, False


def barzilai_borwein_step(squared_length: float, curvature: float, step_size: float) -> float:
    """⟨s, s⟩ / ⟨s, y⟩, given those two for s = xₖ − xₖ₋₁ and y = ∇f(xₖ) − ∇f(xₖ₋₁)."""
    if squared_length == 0:
        return step_size
    if curvature <= 0:
        return _BACKTRACK * step_size
    return min(squared_length / curvature, _MAX_STEP_GROWTH * step_size)


def _backtrack(
    function: SmoothFunction, project: Prox, current: Iterate, ceiling: float
) -> Iterate | None:
    """The next iterate, or None if no step gets far enough under `ceiling`."""
    step_size = current.step_size
    for _ in range(_MAX_BACKTRACKS):
        buffer = current.gradient * -step_size  # one array serves twice, as matrices can be large
        buffer += current.point
        point = project(buffer, step_size)
        step = np.subtract(point, current.point, out=buffer)
        squared_length = inner(step, step)
        value, gradient = function(point)
        if value <= ceiling - _SUFFICIENT_DECREASE * squared_length / step_size:
            project.accept()
            curvature = inner(step, gradient) - inner(step, current.gradient)
            next_size = barzilai_borwein_step(squared_length, curvature, step_size)
            return Iterate(point, value, gradient, next_size, math.sqrt(squared_length))
        step_size /= _BACKTRACK
    return None
