"""The compiled active-set method for a dense quadratic programme.

    minimise ½ xᵀ gram x + linear · x   subject to   rows @ x = rhs,  lower ≤ x ≤ upper

Row 0 is the simplex's sum, and x is of order one. Each row eliminates one *basic* variable.
The *free* variables are those that Newton steps move; `factor` is the upper Cholesky factor of
their reduced Hessian, updated as they come and go. A flat direction gets a pivot at rounding
level, so that its step runs to a bound: duplicated columns and linear programmes then need no
code of their own. `norms[j]` is √gram[j, j]; where it is zero, that row is never read.
"""

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.runtime.jit import inner_kernel
from cvxsimplex.solvers.qp.factor import (
    CURVED,
    FLAT,
    NEGATIVE,
    add_multiple,
    append,
    eliminate,
    pivot,
    remove,
)
from cvxsimplex.solvers.qp.pricing import TOLERANCE, merit_of, take_best

SOLVED, UNFINISHED, INDEFINITE = 0, 1, 2
SPARE_ROWS = 7  # `scratch` has these rows, then the tableau; and one column more than x
_WORK_PER_CALL = 3e8  # operations before Python gets to see Ctrl-C and the clock


@inner_kernel
def _ratio_test(
    lower: Array, upper: Array, x: Array, ghost: Array, moving: Array, direction: Array,
    size: int, n_basic: int,
) -> tuple[float, int]:  # fmt: skip
    """The longest step up to 1 within the bounds, and the place in `moving` of what stops it.

    Variables that are already on a bound are ordered by `ghost`, an infinitesimal offset that
    moves with each step. So degenerate pivots make progress too, and cannot cycle.
    """
    longest = 0.0
    for a in range(size + n_basic):
        longest = max(longest, abs(direction[a]))
    length, blocker, ghost_length = 1.0, -1, np.inf
    for a in range(size + n_basic):
        j, speed = moving[a], abs(direction[a])
        # A basic variable that moves only by rounding would make a singular pivot.
        if speed > (0.0 if a < size else 1e-11 * longest):
            room = x[j] - lower[j] if direction[a] < 0 else upper[j] - x[j]
            if room == 0 or room < 1e-14 and a >= size and n_basic > 1:
                own = max(-ghost[j] / direction[a], 0.0) + 1e-9 / speed * (a >= size)
                if own < ghost_length:
                    length, blocker, ghost_length = 0.0, a, own
            elif room <= length * speed:
                length, blocker = room / speed, a
    if ghost_length < np.inf:
        for a in range(size + n_basic):
            ghost[moving[a]] += ghost_length * direction[a]
        ghost[moving[blocker]] = 0.0
    return length, blocker


@inner_kernel
def _walk(
    lower: Array, upper: Array, x: Array, tableau: Array, basis: Array, free: Array, size: int,
    factor: Array, forward: Array, direction: Array, ghost: Array, flat: bool,
) -> tuple[int, int]:  # fmt: skip
    """Take Newton steps, fixing each variable that meets a bound, to the minimum of a face.

    Return the number of variables left in the factor, and the number of steps. A long walk is
    cut short, and the next round goes on with it.
    """
    steps = 0
    while size > 0 and 2.0 * steps * size * size < _WORK_PER_CALL:
        steps += 1
        for a in range(size - 1, -1, -1):
            entries, known, entry = factor[a, a + 1 : size], direction[a + 1 : size], forward[a]
            for b in range(known.size):
                entry -= entries[b] * known[b]
            direction[a] = entry / factor[a, a]
        for i in range(basis.size):
            entry = 0.0
            for a in range(size):
                entry -= tableau[i, free[a]] * direction[a]
            direction[size + i] = entry
            free[size + i] = basis[i]

        length, blocker = _ratio_test(lower, upper, x, ghost, free, direction, size, basis.size)
        for a in range(size + basis.size):
            j = free[a]
            x[j] = min(max(x[j] + length * direction[a], lower[j]), upper[j])
        if blocker < 0:
            break
        j = free[blocker]
        x[j] = lower[j] if direction[blocker] < 0 else upper[j]

        if blocker >= size:
            row, heir, merit = blocker - size, 0, -1.0
            for a in range(size):
                j = free[a]
                own = abs(tableau[row, j]) * (0.01 + min(x[j] - lower[j], upper[j] - x[j], 1.0))
                if own > merit:
                    heir, merit = j, own
            pivot(tableau, row, heir, x.size + 1)
            basis[row] = heir
            return 0, steps
        for a in range(size):
            forward[a] *= 1 - length
        if flat and blocker < size - 1:
            remove(factor, forward, free, size - 1, blocker)
            return size - 2, steps
        remove(factor, forward, free, size, blocker)
        size, flat = size - 1, False
    return size, steps


@inner_kernel
def _snap(norms: Array, sums: Array, total: float, lower: Array, upper: Array, x: Array) -> None:
    """Put on its bound each variable that rounding alone keeps off it, and restore the sum."""
    reach = 1e-290
    for j in range(x.size):
        reach += norms[j] * abs(x[j])
    roomiest, most, excess = -1, 0.0, -total
    for j in range(x.size):
        room = min(x[j] - lower[j], upper[j] - x[j])
        if room > 0:
            if room * max(norms[j], reach) < 2e-12 * reach:
                x[j] = lower[j] if room == x[j] - lower[j] else upper[j]
            elif sums[j] * room > most:
                roomiest, most = j, room
        excess += sums[j] * x[j]
    if most > abs(excess):
        x[roomiest] -= excess


@inner_kernel
def minimize(
    gram: Array, norms: Array, linear: Array, rows: Array, rhs: Array, lower: Array, upper: Array,
    x: Array, basis: Array, free: Array, size: int, factor: Array, scratch: Array,
    stop_if_indefinite: bool,
) -> tuple[int, int]:  # fmt: skip
    """Descend in place from a feasible x. Return a status and the size of the factor.

    `basis`, `free[:size]` and `factor` carry over to a later call with the same `gram`.
    """
    k, m = x.size, basis.size
    product, reduced, merit, placed = scratch[0, :k], scratch[1, :k], scratch[2, :k], scratch[3]
    forward, column, ghost = scratch[4], scratch[5], scratch[6]
    tableau = scratch[SPARE_ROWS:]
    eliminate(rows, rhs, basis, tableau, k)
    for i in range(m):
        value = tableau[i, k]
        for j in range(k):
            value -= tableau[i, j] * x[j]
        x[basis[i]] = min(max(x[basis[i]] + value, lower[basis[i]]), upper[basis[i]])

    for j in range(k):
        placed[j] = ghost[j] = 0.0

    work, idle, best = 0.0, 0, np.inf
    while work < _WORK_PER_CALL * (10 if idle else 1):
        for j in range(k):
            product[j] = 0.0
        reach, n_inside = 0.0, 0
        for j in range(k):
            n_inside += (x[j] != lower[j]) & (x[j] != upper[j])
        for j in range(k):
            if x[j] != 0 and norms[j] > 0:
                add_multiple(product, x[j], gram[j])
                reach += norms[j] * abs(x[j])
        curvature, value = 0.0, 0.0
        for j in range(k):
            curvature += x[j] * product[j]
            value += x[j] * linear[j]
            reduced[j] = product[j] + linear[j]
        shared = 0.0
        for i in range(m):
            basic = basis[i]
            add_multiple(reduced, -product[basic] - linear[basic], tableau[i])
            shared += abs(linear[basic]) + norms[basic] * reach
        # Rounds without progress loosen the test, so that rounding cannot make them endless.
        value += curvature / 2
        idle = 0 if value < best - 1e-15 * shared else idle + 1
        best = min(best, value)
        tolerance = TOLERANCE * (1 + (idle / m) ** 2)
        if idle == 0 and m > 1:
            for j in range(k):
                ghost[j] = 0.0
            for j in basis:
                inward = np.sign(upper[j] - lower[j]) * (1 if x[j] - lower[j] < 1e-14 else -1)
                ghost[j] = inward * (1 + j * 0.618 % 1)

        for j in range(k):
            gain = -reduced[j] if x[j] < upper[j] else 0.0
            gain = max(gain, reduced[j] if x[j] > lower[j] else 0.0)
            noise = tolerance * (abs(linear[j]) + norms[j] * reach + shared)
            merit[j] = merit_of(gain, noise, norms[j] * norms[j] - 2 * product[j] + curvature)
        moving = False
        for a in range(size):
            forward[a] = -reduced[free[a]]
            moving |= merit[free[a]] > 0
        for a in range(size):
            forward[a] /= factor[a, a]
            add_multiple(forward[a + 1 : size], -forward[a], factor[a, a + 1 :])

        # Variables that are off their bounds join the factor first, then the best violators.
        before, shape = size, CURVED
        for a in range(size + m):
            j = free[a] if a < size else basis[a - size]
            n_inside -= x[j] != lower[j] and x[j] != upper[j]
            merit[j], placed[j] = 0.0, 1.0
        for j in range(k if n_inside else 0):
            if lower[j] < x[j] < upper[j] and placed[j] == 0:
                if shape == CURVED and (curvature != 0 or merit[j] > 0):
                    free[size] = j
                    shape = append(
                        gram, norms, tableau, basis, free, size, factor, forward, column, reduced[j]
                    )
                    if shape == NEGATIVE and stop_if_indefinite:
                        return INDEFINITE, 0
                    if shape == FLAT and merit[j] == 0:
                        shape = CURVED
                    else:
                        size += 1
                        moving |= merit[j] > 0 or shape == NEGATIVE
                        if shape == CURVED and (size - before) * size * size > _WORK_PER_CALL:
                            return UNFINISHED, size
                merit[j] = 0.0
        for a in range(before + m):
            placed[free[a] if a < before else basis[a - before]] = 0.0
        if shape == CURVED and (size == before or not moving):
            before = size
            batch = min(size // (3 if size > 24 else 8), int(_WORK_PER_CALL) // (1 + size * size))
            for _ in range(1 if idle > 0 else 1 + batch):
                j = take_best(merit)
                if j < 0:
                    break
                free[size] = j
                shape = append(
                    gram, norms, tableau, basis, free, size, factor, forward, column, reduced[j]
                )
                if shape != CURVED and size > before:
                    shape = CURVED
                    break
                size, moving = size + 1, True
                if shape != CURVED:
                    break
        if not moving:
            _snap(norms, rows[0], rhs[0], lower, upper, x)
            return SOLVED, size
        added = size - before
        size, steps = _walk(
            lower, upper, x, tableau, basis, free, size, factor, forward, column, ghost,
            shape != CURVED,
        )  # fmt: skip
        used = size + steps + n_inside
        work += 500 + k * (used + 10 * m) + (added + 2 * steps) * used * used
    return UNFINISHED, size
