"""Narrowing the ranges of concave squares, which brings their secants closer.

If v is a lower bound on the relaxation less t · xⱼ, every point under the cutoff U has
xⱼ ≤ (U − v) / t. Where the relaxation rises as r δ + c δ² with a move δ in xⱼ, the best t is
2 (U − bound) / δ − r at the δ that reaches U. With the present range in place of that δ, repeated
passes are Heron's method for it.

Source: Gleixner, Berthold, Müller and Weltge, "Three enhancements for optimization-based bound
tightening", Journal of Global Optimization 67 (2017).
"""

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.counts import State
from cvxsimplex.runtime.jit import bare_kernel
from cvxsimplex.solvers.perspective.active_set import Face, Pieces
from cvxsimplex.solvers.perspective.kernel import Columns, Duals, bound_at_multipliers

_HOPED_FOR = 0.7  # of the present range
_NEGLIGIBLE = 1e-4  # of the way to the cutoff: the error of a secant that is left alone


@bare_kernel
def tighten(
    columns: Columns, state: State, lower: Array, upper: Array, bound: float, cutoff: float,
    start: Array, slopes: Array, pieces: Pieces, face: Face, duals: Duals, first: int, last: int,
) -> int:  # fmt: skip
    """Narrow the ranges of the columns from `first` to `last`, and return the number of solves.

    `start` is the solution with that `bound`, and `slopes` its reduced gradient.
    """
    slack = cutoff - bound
    n_solves = 0
    for j in range(first, last):
        for side in (1.0, -1.0):
            width = upper[j] - start[j] if side > 0 else start[j] - lower[j]
            if width <= 0 or -columns.d[j] * (upper[j] - lower[j]) ** 2 <= _NEGLIGIBLE * slack:
                continue
            slope = max(side * slopes[j], 0.0)
            pull = max(2 * slack / (_HOPED_FOR * width) - slope, slope)
            for i in range(start.size):
                face.x[i] = start[i]
            linear = columns.q[j]
            columns.q[j] -= side * pull
            value, _ = bound_at_multipliers(columns, state, lower, upper, pieces, face, duals)
            columns.q[j] = linear
            n_solves += 1
            end = side * (cutoff - value) / pull
            if side > 0:
                upper[j] = max(min(upper[j], end), lower[j])
            else:
                lower[j] = min(max(lower[j], end), upper[j])
    return n_solves
