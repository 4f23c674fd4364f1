"""The spectral projected gradient method, for any smooth function and any projection."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cvxsimplex.core.domains import inner
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options

Evaluate = Callable[[Array], tuple[float, Array]]


class Prox(Protocol):
    """A projection, or the proximal map of a penalty that `Evaluate` includes in its value."""

    def __call__(self, x: Array, stride: float, /) -> Array: ...

    def accept(self) -> None:
        """The last result is the point that the steps go on from."""


@dataclass
class Iterate:
    """A point with its value and gradient; `stride` is the step length to try next."""

    point: Array
    value: float
    gradient: Array
    stride: float
    moved: float = np.inf


def begin(evaluate: Evaluate, point: Array, stride: float | None = None) -> Iterate:
    value, gradient = evaluate(point)
    if stride is None:
        stride = np.sqrt(inner(point, point) / (inner(gradient, gradient) or 1.0))
    return Iterate(point, value, gradient, stride)


def descend(
    evaluate: Evaluate,
    project: Prox,
    now: Iterate,
    is_done: Callable[[Iterate], bool],
    options: Options,
    max_steps: int = 20_000,
    noise: float = 0.0,
) -> tuple[Iterate, bool]:
    """Step until `is_done`, with Barzilai and Borwein's lengths. Also say whether it was.

    The value may rise for a while, but never above the highest of the last ten plus `noise`.
    """
    recent = deque([now.value], maxlen=10)
    for _ in range(max_steps):
        stride = now.stride
        for _ in range(60):
            move = now.gradient * -stride
            move += now.point
            point = project(move, stride)
            np.subtract(point, now.point, out=move)
            squared = inner(move, move)
            value, gradient = evaluate(point)
            if value <= max(recent) - 1e-4 * squared / stride + noise + 1e-15 * abs(now.value):
                break
            stride /= 4
        else:
            return now, is_done(Iterate(now.point, now.value, now.gradient, now.stride, 0.0))
        project.accept()
        bend = inner(move, gradient) - inner(move, now.gradient)
        stride = min(squared / bend, 1e4 * stride) if bend > 0 else stride * (4 if squared else 1)
        now = Iterate(point, value, gradient, stride, np.sqrt(squared))
        recent.append(value)
        if is_done(now):
            return now, True
        if options.expired or squared == 0:
            break
    return now, False
