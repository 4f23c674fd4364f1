"""Compiled loops around the active-set kernel, for problems that Python would only delay."""

import numpy as np

from cvxsimplex.core.inputs import Array
from cvxsimplex.core.jit import kernel
from cvxsimplex.solvers.hessian import NEAR
from cvxsimplex.solvers.qp_kernel import (
    LEAST_BATCH,
    SPARE_ROWS,
    UNFINISHED,
    add_multiple,
    best_few,
    choose_entering,
    minimize,
)


@kernel
def _correlate(data: Array, transposed: bool, vector: Array, out: Array) -> None:
    """out = Xᵀ vector, where `data` is X or its transpose."""
    if transposed:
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


@kernel
def solve_one(data: Array, transposed: bool, y: Array, out: Array) -> bool:
    """Write argmin ‖Xβ − y‖ over the simplex to `out`, which is zero on entry.

    Return False where the general solver has to take over: the data is not finite, shares a
    large offset, or outgrows the working set.
    """
    n, p = y.size, out.size
    vectors = np.zeros((4, p))
    norms, linear, product, reduced = vectors[0], vectors[1], vectors[2], vectors[3]
    for a in range(data.shape[0]):
        if transposed:
            total = 0.0
            for i in range(n):
                total += data[a, i] * data[a, i]
            norms[a] = total
        else:
            for j in range(p):
                norms[j] += data[a, j] * data[a, j]
    _correlate(data, transposed, y, linear)
    target = 0.0
    for i in range(n):
        target += y[i] * y[i]
    for j in range(p):
        distance = norms[j] - 2 * linear[j] + target
        if not NEAR * target <= distance < np.inf:
            return False
        reduced[j], norms[j], linear[j] = 1 / (distance + 1e-300), np.sqrt(norms[j]), -linear[j]

    room = min(p, 4 * n + 8 * LEAST_BATCH)
    columns, gram, factor = np.empty((room, n)), np.empty((room, room)), np.empty((room, room))
    local, scratch = np.zeros((5, room)), np.empty((SPARE_ROWS + 1, room + 1))
    x, upper, ones = local[0], local[1], np.empty((1, room))
    places = np.zeros((3, room), dtype=np.intp)
    members, free, basis = places[0], places[1], places[2, :1]
    fit, k, size = np.empty(n), np.intp(0), np.intp(0)
    entering = best_few(reduced, p if p <= 2 * LEAST_BATCH else LEAST_BATCH)
    for a in range(entering.size):
        if reduced[entering[a]] > reduced[entering[basis[0]]]:
            basis[0] = a
    while entering.size:
        old, k = k, k + entering.size
        if k > room:
            return False
        for a in range(old, k):
            j = members[a] = entering[a - old]
            upper[a], ones[0, a], local[2, a], local[3, a] = np.inf, 1.0, norms[j], linear[j]
            if transposed:
                for i in range(n):
                    columns[a, i] = data[j, i]
        for i in range(0 if transposed else n):
            for a in range(old, k):
                columns[a, i] = data[i, members[a]]
        block = np.dot(columns[old:k], columns[:k].T)
        for a in range(old, k):
            for b in range(k):
                gram[a, b] = gram[b, a] = block[a - old, b]
        status = UNFINISHED
        while status == UNFINISHED:
            status, size = minimize(
                gram, local[2], local[3], ones, ones[0, :1], local[4], upper, x[:k], basis, free,
                size, factor, scratch, k < 0,
            )  # fmt: skip
        if k == p:
            break
        for i in range(n):
            fit[i] = 0.0
        for a in range(k):
            if x[a] != 0:
                add_multiple(fit, x[a], columns[a])
        _correlate(data, transposed, fit, product)
        basic = members[basis[0] : basis[0] + 1]
        level = product[basic[0]] + linear[basic[0]]
        for j in range(p):
            reduced[j] = product[j] + linear[j] - level
        entering = choose_entering(reduced, product, linear, norms, members[:k], x, basic)
    for a in range(k):
        out[members[a]] = x[a]
    return k > 0
