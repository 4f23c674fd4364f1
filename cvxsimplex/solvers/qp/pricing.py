"""Which variables should come off their bounds."""

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.runtime.jit import inner_kernel, kernel

TOLERANCE = 1e-14  # on reduced gradients, relative to the terms that were summed
LEAST_BATCH = 32  # of columns that join a working set together


@inner_kernel
def merit_of(gain: float, noise: float, distance: float) -> float:
    """About how much a variable would gain, given its slope and the curvature towards it."""
    return gain / (1 + abs(distance) / gain) if gain > noise else 0.0


@inner_kernel
def take_best(merit: Array) -> int:
    """The place of the largest merit, which is then cleared; −1 if none is positive."""
    bits, top = merit.view(np.int64), 0  # positive floats order as integers, whose max vectorises
    for j in range(bits.size):
        top = max(top, bits[j])
    for j in range(bits.size if top else 0):
        if bits[j] == top:
            bits[j] = 0
            return j
    return -1


@kernel
def best_few(merit: Array, count: int) -> Array:
    """The places of up to `count` of the largest positive merits, in increasing order of place."""
    # Bisection on the threshold needs no sort, and each pass is vectorised.
    low, high = 0.0, 0.0
    for value in merit:
        high = max(high, value)
    cut = low
    for _ in range(40):
        above = 0
        for j in range(merit.size):
            above += merit[j] > cut
        if above > count:
            low = cut
        elif cut == 0 or 8 * above >= 7 * count:
            low = cut
            break
        else:
            high = cut
        cut = np.sqrt(max(low, 1e-30 * high)) * np.sqrt(high)
    places, found = np.empty(count, dtype=np.intp), 0
    for j in range(merit.size):
        if merit[j] > low and found < count:
            places[found] = j
            found += 1
    return places[:found]


@kernel
def choose_entering(
    reduced: Array, product: Array, linear: Array, norms: Array, members: Array, x: Array,
    basic: Array,
) -> Array:  # fmt: skip
    """The variables that should join a working set `members`, on which `x` is optimal.

    The first four arrays cover all variables: `product` is the Hessian times the point.
    """
    reach, curvature, shared, n_used = 0.0, 0.0, 0.0, 0
    for a in range(members.size):
        reach += norms[members[a]] * abs(x[a])
        curvature += product[members[a]] * x[a]
        n_used += x[a] != 0
    for j in basic:
        shared += abs(linear[j]) + norms[j] * reach
    merit = np.empty(reduced.size)
    for j in range(reduced.size):
        noise = TOLERANCE * (abs(linear[j]) + norms[j] * reach + shared)
        merit[j] = merit_of(-reduced[j], noise, norms[j] * norms[j] - 2 * product[j] + curvature)
    for j in members:
        merit[j] = 0.0
    # Along a run of near copies, such as a grid, a sample tells as much as the whole run.
    before = 0.0
    for j in range(merit.size - 1):
        own, after = merit[j], merit[j + 1]
        if j % 8 and abs(before + after - 2 * own) < 0.02 * own and own < max(before, after):
            merit[j] *= 1e-6
        before = own
    return best_few(merit, max(LEAST_BATCH, n_used))
