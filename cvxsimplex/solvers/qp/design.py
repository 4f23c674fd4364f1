"""The compiled loops of `lstsq_kernel` over a dense design X, and over its stored columns.

The kernels take X as `data`, which is X itself or, if `is_transposed`, its transpose. Each has a
loop for either case, so that it reads memory in order.
"""

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.runtime.jit import inlined_kernel, inner_kernel
from cvxsimplex.solvers.qp.workspace import add_multiple


@inlined_kernel
def sum_squares_of_columns(data: Array, is_transposed: bool, out: Array) -> None:
    """`out` must come as zeros."""
    if is_transposed:
        for j in range(out.size):
            total = 0.0
            for i in range(data.shape[1]):
                total += data[j, i] * data[j, i]
            out[j] = total
    else:
        for i in range(data.shape[0]):
            for j in range(out.size):
                out[j] += data[i, j] * data[i, j]


@inner_kernel
def transpose_times(data: Array, is_transposed: bool, vector: Array, out: Array) -> None:
    """out = Xᵀ vector."""
    if is_transposed:
        for j in range(out.size):
            total = 0.0
            for i in range(vector.size):
                total += data[j, i] * vector[i]
            out[j] = total
    else:
        for j in range(out.size):
            out[j] = 0.0
        for i in range(vector.size):
            for j in range(out.size):
                out[j] += vector[i] * data[i, j]


@inlined_kernel
def copy_columns(
    data: Array, is_transposed: bool, working_set: Indices, start: int, stop: int, columns: Array
) -> None:
    """Store the columns `working_set[start:stop]` of X as those rows of `columns`."""
    n_rows = columns.shape[1]
    if is_transposed:
        for a in range(start, stop):
            j = working_set[a]
            for i in range(n_rows):
                columns[a, i] = data[j, i]
    else:
        for i in range(n_rows):
            for a in range(start, stop):
                columns[a, i] = data[i, working_set[a]]


@inlined_kernel
def extend_gram(columns: Array, start: int, stop: int, gram: Array) -> None:
    """Add the rows and columns `start:stop` to the Gram matrix of the stored columns."""
    block = np.dot(columns[start:stop], columns[:stop].T)
    for a in range(start, stop):
        for b in range(stop):
            gram[a, b] = gram[b, a] = block[a - start, b]


@inlined_kernel
def combine_columns(columns: Array, x: Array, n_columns: int, fit: Array) -> None:
    """fit = Xβ, from the weights x of the working set."""
    for i in range(fit.size):
        fit[i] = 0.0
    for a in range(n_columns):
        if x[a] != 0:
            add_multiple(fit, x[a], columns[a])
