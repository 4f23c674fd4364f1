"""Many small simplex problems that share one Gram matrix."""

import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Mask
from cvxsimplex.runtime.jit import inlined_kernel, kernel
from cvxsimplex.solvers.qp.kernel import UNFINISHED, minimize
from cvxsimplex.solvers.qp.workspace import VECTOR_ROWS

_MAX_WARM_START_DIM = 4  # up to here, a problem starts from the solution of the one before


def minimize_each(
    gram: Array, linears: Array, starts: Array | None = None, supports: Mask | None = None
) -> Array:
    """For each row of `linears`, argmin ½ xᵀ gram x + linear · x on the unit simplex.

    Args:
        starts: A point of the simplex for each row.
        supports: For each row, the entries that may be nonzero.
    """
    points = np.zeros(linears.shape) if starts is None else starts.copy()
    uppers: Array
    if supports is None:
        uppers = np.full((1, len(gram)), np.inf)
    else:
        uppers = np.where(supports, np.inf, 0.0)
    solve_many(gram, np.sqrt(np.abs(gram.diagonal())), linears, uppers, points)
    return points


@kernel
def solve_many(gram: Array, norms: Array, linears: Array, uppers: Array, points: Array) -> None:
    """For each row, descend on ½ xᵀ gram x + linear · x over the unit simplex, in place.

    `uppers` has one row of upper bounds for all, or one for each. A row of `points` is a
    feasible start. Where each bound is 0 or infinite it may be zero, and then starts from its best
    vertex or, with few columns, the last row.
    """
    dim = norms.size
    factor = np.empty((dim, dim))
    scratch = np.empty((VECTOR_ROWS + 1, dim + 1))
    lower = np.zeros(dim)
    indices = np.zeros(dim + 1, dtype=np.intp)
    basis = indices[:1]
    free = indices[1:]
    sum_row = np.empty((1, dim))
    for j in range(dim):
        sum_row[0, j] = 1.0
    total = sum_row[0, :1]
    can_warm_start = dim <= _MAX_WARM_START_DIM and len(uppers) == 1

    # Numba would compile `minimize` again for a literal False, and again for a literal 0.
    stop_if_indefinite = dim < 0
    for row in range(len(points)):
        x = points[row]
        linear = linears[row]
        upper = uppers[min(row, len(uppers) - 1)]
        if can_warm_start and row > 0:
            _copy_previous_if_zero(points, row)
        _choose_basic(gram, linear, upper, x, basis)
        size = int(np.intp(0))
        status = UNFINISHED
        while status == UNFINISHED:
            status, size = minimize(
                gram, norms, linear, sum_row, total, lower, upper,
                x, basis, free, size, factor, scratch, stop_if_indefinite,
            )  # fmt: skip


@kernel
def solve_each(grams: Array, linears: Array, uppers: Array, points: Array) -> None:
    """`solve_many` with a Gram matrix for each row, or one for all."""
    norms = np.empty(points.shape[1])
    for row in range(len(points)):
        gram = grams[min(row, len(grams) - 1)]
        for j in range(norms.size):
            norms[j] = np.sqrt(gram[j, j])
        solve_many(gram, norms, linears[row : row + 1], uppers, points[row : row + 1])


@inlined_kernel
def _copy_previous_if_zero(points: Array, row: int) -> None:
    """Neighbouring targets tend to be alike."""
    dim = points.shape[1]
    is_zero = True
    for j in range(dim):
        is_zero &= points[row, j] == 0
    if is_zero:
        for j in range(dim):
            points[row, j] = points[row - 1, j]


@inlined_kernel
def _choose_basic(gram: Array, linear: Array, upper: Array, x: Array, basis: Indices) -> None:
    """The largest entry of x. If x is zero it is the best vertex, to which `minimize` moves x."""
    largest_entry = 0.0
    least_value = np.inf
    for j in range(x.size):
        value = gram[j, j] / 2 + linear[j]
        is_best_vertex = largest_entry == 0 and value < least_value and upper[j] > 0
        if x[j] > largest_entry or is_best_vertex:
            basis[0] = j
            largest_entry = x[j]
            least_value = value
