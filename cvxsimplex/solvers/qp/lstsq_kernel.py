"""Compiled loops around the active-set kernel, for problems that Python would only delay."""

import numpy as np

from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.runtime.jit import kernel
from cvxsimplex.solvers.qp.factor import add_multiple
from cvxsimplex.solvers.qp.hessian import NEAR
from cvxsimplex.solvers.qp.kernel import SPARE_ROWS, UNFINISHED, minimize
from cvxsimplex.solvers.qp.pricing import LEAST_BATCH, best_few, choose_entering

_MAX_ENTRIES = 2_000_000  # of X, up to which one compiled call is the fastest way, and brief


def try_small(X: Matrix, y: Array, tilt: Array | None = None) -> Array | None:
    """argmin ½‖Xβ − y‖² + tilt · β over the unit simplex, or None if the general solver must do it.

    That is so when X is large or sparse, is not finite, or shares a large offset with y.
    """
    if type(X) is not np.ndarray or X.size > _MAX_ENTRIES:
        return None
    transposed = X.flags.f_contiguous
    weights = np.zeros(X.shape[1]) if tilt is None else tilt.copy()
    data = _one_type(X.T if transposed else X)
    return weights if _solve_one(data, transposed, _one_type(y), weights) else None


def _one_type(array: Array) -> Array:
    """A contiguous read-only view, so that every input shares one compilation."""
    view = np.ascontiguousarray(array).view()
    view.setflags(write=False)
    return view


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
def _solve_one(data: Array, transposed: bool, y: Array, out: Array) -> bool:
    """Replace the tilt in `out` by the solution, and say whether that worked."""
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
    target, lowest = 0.0, np.inf
    for i in range(n):
        target += y[i] * y[i]
    for j in range(p):
        distance = norms[j] - 2 * linear[j] + target
        if not NEAR * target + 1e-280 <= distance < np.inf:
            return False
        product[j], norms[j], linear[j] = (
            distance + 2 * out[j],
            np.sqrt(norms[j]),
            out[j] - linear[j],
        )
        lowest, out[j] = min(lowest, product[j]), 0.0
    for j in range(p):
        reduced[j] = 1 / (product[j] - lowest + 1e-9 * abs(lowest) + 1e-290)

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
