"""One small least-squares problem in one compiled call, which Python would only delay.

    minimise ½ ‖Xβ − y‖² + linear · β   on the unit simplex

The working set starts as the columns with the best vertices. Each round extends its Gram matrix,
minimises on it with the active-set kernel, and gets the whole gradient from one product Xᵀ(Xβ).
This is the method of `ActiveSet`, without bounds or rows. The loops over X are in `design`.
"""

import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Matrix
from cvxsimplex.runtime.jit import inlined_kernel, kernel
from cvxsimplex.solvers.qp.design import (
    combine_columns,
    copy_columns,
    extend_gram,
    sum_squares_of_columns,
    transpose_times,
)
from cvxsimplex.solvers.qp.hessian import NEAR
from cvxsimplex.solvers.qp.kernel import UNFINISHED, minimize
from cvxsimplex.solvers.qp.pricing import LEAST_BATCH, best_few, choose_entering
from cvxsimplex.solvers.qp.workspace import TINY, VECTOR_ROWS

_MAX_ENTRIES = 2_000_000  # of X, up to which one compiled call is the fastest way, and brief
_LEAST_SQUARED_DISTANCE = 1e-280  # from y to a column; under this, products underflow
_TIED_VERTICES = 1e-9  # of the best vertex's value: is added to each difference from that value

# The working set has room for so many columns for each row of X, and so many more.
_CAPACITY_PER_ROW = 4
_SPARE_CAPACITY = 8 * LEAST_BATCH

# Vectors of one length and type are the rows of one allocation. They are taken out by index, since
# unpacking gives them another Numba type, for which every kernel would be compiled again.
_NORMS, _LINEAR, _PRODUCT, _MERIT = range(4)  # over all the columns
_X, _LOWER, _UPPER, _SET_NORMS, _SET_LINEAR = range(5)  # over the working set
_WORKING_SET, _FREE, _BASIS = range(3)  # of indices


def try_small(X: Matrix, y: Array, linear: Array | None = None) -> Array | None:
    """argmin ½‖Xβ − y‖² + linear · β on the unit simplex, or None if the general solver must do it.

    That is so when X is large or sparse, is not finite, or shares a large offset with y.
    """
    if type(X) is not np.ndarray or X.size > _MAX_ENTRIES:
        return None
    is_transposed = X.flags.f_contiguous
    weights = np.zeros(X.shape[1]) if linear is None else linear.copy()
    data = _as_one_type(X.T if is_transposed else X)
    return weights if _solve_one(data, is_transposed, _as_one_type(y), weights) else None


def _as_one_type(array: Array) -> Array:
    """A contiguous read-only view, so that every input shares one compilation."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


@kernel
def _solve_one(data: Array, is_transposed: bool, y: Array, out: Array) -> bool:
    """Replace the linear term in `out` by the solution, and say whether that worked."""
    vectors = np.zeros((_MERIT + 1, out.size))
    norms = vectors[_NORMS]
    linear = vectors[_LINEAR]
    merit = vectors[_MERIT]
    sum_squares_of_columns(data, is_transposed, norms)
    transpose_times(data, is_transposed, y, linear)
    if not _set_up(y, out, norms, linear, merit):
        return False
    return _run_rounds(data, is_transposed, y.size, norms, linear, merit, vectors[_PRODUCT], out)


@inlined_kernel
def _run_rounds(
    data: Array, is_transposed: bool, n_rows: int, norms: Array, linear: Array, merit: Array,
    product: Array, out: Array,
) -> bool:  # fmt: skip
    """Write the solution into `out`, unless the working set outgrows its room."""
    dim = out.size
    capacity = min(dim, _CAPACITY_PER_ROW * n_rows + _SPARE_CAPACITY)
    on_set = np.zeros((_SET_LINEAR + 1, capacity))
    x = on_set[_X]
    indices = np.zeros((_BASIS + 1, capacity), dtype=np.intp)
    working_set = indices[_WORKING_SET]
    basis = indices[_BASIS, :1]
    columns = np.empty((capacity, n_rows))
    gram = np.empty((capacity, capacity))
    factor = np.empty((capacity, capacity))
    scratch = np.empty((VECTOR_ROWS + 1, capacity + 1))
    sum_row = np.empty((1, capacity))
    fit = np.empty(n_rows)

    # Numba would compile the kernels again for a literal False, and again for a literal 0.
    stop_if_indefinite = dim < 0
    n_columns = int(np.intp(0))
    n_free = n_columns

    entering = best_few(merit, dim if dim <= 2 * LEAST_BATCH else LEAST_BATCH)
    basis[0] = _place_of_best(merit, entering)
    reduced_gradient = merit  # takes over its memory
    while entering.size:
        n_old = n_columns
        n_columns += entering.size
        if n_columns > capacity:
            return False
        _admit(entering, n_old, norms, linear, working_set, on_set, sum_row)
        copy_columns(data, is_transposed, working_set, n_old, n_columns, columns)
        extend_gram(columns, n_old, n_columns, gram)
        status = UNFINISHED
        while status == UNFINISHED:
            status, n_free = minimize(
                gram, on_set[_SET_NORMS], on_set[_SET_LINEAR], sum_row, sum_row[0, :1],
                on_set[_LOWER], on_set[_UPPER], x[:n_columns], basis, indices[_FREE], n_free,
                factor, scratch, stop_if_indefinite,
            )  # fmt: skip
        if n_columns == dim:
            break
        combine_columns(columns, x, n_columns, fit)
        transpose_times(data, is_transposed, fit, product)
        basic = working_set[basis[0] : basis[0] + 1]
        _reduce_gradient(product, linear, basic[0], reduced_gradient)
        entering = choose_entering(
            reduced_gradient, product, linear, norms, working_set[:n_columns], x, basic
        )
    for a in range(n_columns):
        out[working_set[a]] = x[a]
    return n_columns > 0


@inlined_kernel
def _set_up(y: Array, out: Array, norms: Array, linear: Array, merit: Array) -> bool:
    """Make the terms of the programme, and say whether the data suit this way of solving it.

    Args:
        out: Comes as the caller's linear term, and is cleared.
        norms: Come as the squared norms of the columns, and lose the square.
        linear: Comes as Xᵀy, and becomes the whole linear term.
        merit: Becomes positive, and the larger the better the column's vertex is.
    """
    target_square = 0.0
    for i in range(y.size):
        target_square += y[i] * y[i]
    values = merit  # twice the objective at each vertex, until the last loop
    least_value = np.inf
    for j in range(out.size):
        squared_distance = norms[j] - 2 * linear[j] + target_square
        if not NEAR * target_square + _LEAST_SQUARED_DISTANCE <= squared_distance < np.inf:
            return False
        values[j] = squared_distance + 2 * out[j]
        least_value = min(least_value, values[j])
        norms[j] = np.sqrt(norms[j])
        linear[j] = out[j] - linear[j]
        out[j] = 0.0
    for j in range(out.size):
        merit[j] = 1 / (values[j] - least_value + _TIED_VERTICES * abs(least_value) + TINY)
    return True


@inlined_kernel
def _place_of_best(merit: Array, candidates: Indices) -> int:
    best = 0
    for a in range(candidates.size):
        if merit[candidates[a]] > merit[candidates[best]]:
            best = a
    return best


@inlined_kernel
def _admit(
    entering: Indices, start: int, norms: Array, linear: Array, working_set: Indices,
    on_set: Array, sum_row: Array,
) -> None:  # fmt: skip
    """Put the columns `entering` into the working set, from the place `start` on."""
    for a in range(start, start + entering.size):
        j = entering[a - start]
        working_set[a] = j
        on_set[_UPPER, a] = np.inf
        on_set[_SET_NORMS, a] = norms[j]
        on_set[_SET_LINEAR, a] = linear[j]
        sum_row[0, a] = 1.0


@inlined_kernel
def _reduce_gradient(product: Array, linear: Array, basic: int, out: Array) -> None:
    """With the sum as the only row, that is the gradient less its basic entry."""
    basic_gradient = product[basic] + linear[basic]
    for j in range(out.size):
        out[j] = product[j] + linear[j] - basic_gradient
