"""Many small simplex problems that share one Gram matrix."""

import numpy as np

from cvxsimplex.core.arrays import Array, Mask
from cvxsimplex.runtime.jit import kernel
from cvxsimplex.solvers.qp.kernel import SPARE_ROWS, UNFINISHED, minimize


def minimize_each(
    gram: Array, linears: Array, starts: Array | None = None, supports: Mask | None = None
) -> Array:
    """For each row of `linears`, argmin ½ xᵀ gram x + linear · x on the unit simplex.

    Args:
        starts: A point of the simplex for each row.
        supports: For each row, the entries that may be nonzero.
    """
    points = np.zeros(linears.shape) if starts is None else starts.copy()
    uppers = (
        np.full((1, len(gram)), np.inf) if supports is None else np.where(supports, np.inf, 0.0)
    )
    solve_many(gram, np.sqrt(np.abs(gram.diagonal())), linears, uppers, points)
    return points


@kernel
def solve_many(gram: Array, norms: Array, linears: Array, uppers: Array, points: Array) -> None:
    """For each row, descend on ½ xᵀ gram x + linear · x over the unit simplex, in place.

    `uppers` has one row of upper bounds for all, or one for each; a bound is 0 or infinite.
    A row of `points` that is zero starts from its best vertex or, with few columns, the last row.
    """
    p = norms.size
    factor, scratch = np.empty((p, p)), np.empty((SPARE_ROWS + 1, p + 1))
    ones, zeros, places = np.empty((1, p)), np.zeros(p), np.zeros(p + 1, dtype=np.intp)
    basis, free, total = places[:1], places[1:], ones[0, :1]
    for j in range(p):
        ones[0, j] = 1.0
    for row in range(len(points)):
        x, linear, upper = points[row], linears[row], uppers[min(row, len(uppers) - 1)]
        is_empty = row > 0 and p <= 16 and len(uppers) == 1
        for j in range(p if is_empty else 0):
            is_empty &= x[j] == 0
        for j in range(p if is_empty else 0):  # neighbouring targets tend to be alike
            x[j] = points[row - 1, j]
        largest, lowest = 0.0, np.inf
        for j in range(p):
            value = gram[j, j] / 2 + linear[j]
            if x[j] > largest or largest == 0 and value < lowest and upper[j] > 0:
                basis[0], largest, lowest = j, x[j], value
        status, size = UNFINISHED, np.intp(0)
        while status == UNFINISHED:
            status, size = minimize(
                gram, norms, linear, ones, total, zeros, upper, x, basis, free, size, factor,
                scratch, p < 0,
            )  # fmt: skip
