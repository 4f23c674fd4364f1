"""Limited-memory BFGS, for a smooth function of a real vector.

A step is taken if it meets Armijo's condition or, where the value changes only by rounding, Hager
and Zhang's condition on the slope. So the gradient can fall to 1e-12 of its size. SciPy's line
search, on values alone, ends near 1e-8, which is too soon for a duality gap.

Source: Nocedal and Wright, "Numerical Optimization", Algorithm 7.4.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.runtime.jit import kernel
from cvxsimplex.solvers.first_order.projected_gradient import SmoothFunction

_MEMORY = 20  # steps
_MAX_STORED = 2e7  # numbers, which shortens the memory of a very long vector
_LEAST_MEMORY = 4
_SUFFICIENT_DECREASE = 1e-4
_SLOPE_AT_END = 0.8  # of the first slope's size
_ROUNDING = 1e-13  # of the value
_BACKTRACK = 3.0
_MAX_BACKTRACKS = 30
_FIRST_STEP = 0.3  # of the point's length


@dataclass(slots=True)
class Step:
    point: Array
    value: float
    gradient: Array


def steps(
    function: SmoothFunction, start: Array, rounding: float = 0.0, memory: int = _MEMORY
) -> Iterator[Step]:
    """The start, and then each iterate until no step gains. `rounding` is the value's."""
    current = Step(start, *function(start))
    memory = int(np.clip(_MAX_STORED / (2 * start.size), _LEAST_MEMORY, memory))
    moves = np.empty((memory, start.size))
    changes = np.empty((memory, start.size))
    n_pairs = 0
    while True:
        yield current
        gradient = current.gradient
        if n_pairs:
            direction = _direction(moves, changes, n_pairs, gradient)
        elif squared_length := gradient @ gradient:
            direction = -_FIRST_STEP * np.sqrt(start @ start / squared_length) * gradient
        else:
            return
        following = _line_search(function, current, direction, rounding)
        if following is None and not n_pairs:
            return
        if following is None:
            n_pairs = 0
            continue
        move = following.point - current.point
        change = following.gradient - gradient
        if move @ change > 0:
            moves[n_pairs % memory] = move
            changes[n_pairs % memory] = change
            n_pairs += 1
        current = following


def _line_search(
    function: SmoothFunction, current: Step, direction: Array, rounding: float
) -> Step | None:
    slope = direction @ current.gradient
    ceiling = current.value + rounding + _ROUNDING * abs(current.value)
    for _ in range(_MAX_BACKTRACKS):
        point = current.point + direction
        value, gradient = function(point)
        if value < current.value + _SUFFICIENT_DECREASE * slope:
            return Step(point, value, gradient)
        if value <= ceiling and direction @ gradient <= -_SLOPE_AT_END * slope:
            return Step(point, value, gradient)
        direction = direction / _BACKTRACK
        slope /= _BACKTRACK
    return None


@kernel
def _direction(moves: Array, changes: Array, n_pairs: int, gradient: Array) -> Array:
    """The two-loop recursion. Pair k is in row k modulo the memory."""
    memory = len(moves)
    oldest = max(n_pairs - memory, 0)
    direction = -gradient
    curvatures = np.empty(memory)
    shares = np.empty(memory)
    for k in range(n_pairs - 1, oldest - 1, -1):
        row = k % memory
        curvatures[row] = np.dot(moves[row], changes[row])
        shares[row] = np.dot(moves[row], direction) / curvatures[row]
        for j in range(direction.size):
            direction[j] -= shares[row] * changes[row, j]
    last = (n_pairs - 1) % memory
    scale = curvatures[last] / np.dot(changes[last], changes[last])
    for j in range(direction.size):
        direction[j] *= scale
    for k in range(oldest, n_pairs):
        row = k % memory
        share = shares[row] - np.dot(changes[row], direction) / curvatures[row]
        for j in range(direction.size):
            direction[j] += share * moves[row, j]
    return direction
