"""The longest step within the bounds, and the perturbation that keeps null steps from cycling.

    length = min(1, minⱼ roomⱼ / |dⱼ|),   roomⱼ = the distance from xⱼ to the bound that dⱼ faces

At a degenerate point some room is zero, the length is too, and only the basis changes. To keep such
steps from returning to an earlier basis, the point is taken to be x + ε p for an infinitesimal ε.
The perturbation p starts with each basic variable inside its bounds, by a different amount. Among
the variables without room, the same test on p finds the one that blocks, and p takes that step in
place of x. So degenerate steps make progress too.
"""

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.runtime.jit import inlined_kernel, inner_kernel

UNBLOCKED = -1

_LEAST_PIVOT = 1e-11  # of the largest speed; a basic variable that is slower moves only by rounding
_ON_BOUND = 1e-14  # the room under which a basic variable counts as having none
_TIE_BREAK = 1e-9  # extra room in p for a basic variable: ties go to a free one, then the fastest
_GOLDEN_SECTION = 0.618  # the fractional parts of its multiples are evenly spread


@inner_kernel
def longest_step(
    lower: Array, upper: Array, x: Array, perturbation: Array, moving: Indices, direction: Array,
    n_free: int, n_basic: int,
) -> tuple[float, int]:  # fmt: skip
    """Return the length, and the place in `moving` of the variable that blocks, or `UNBLOCKED`.

    `moving` and `direction` list the free variables, then the basic ones. A degenerate step is
    applied to `perturbation`.
    """
    n_moving = n_free + n_basic
    largest_speed = 0.0
    for a in range(n_moving):
        largest_speed = max(largest_speed, abs(direction[a]))

    length = 1.0
    perturbed_length = np.inf
    blocker = UNBLOCKED
    for a in range(n_moving):
        j = moving[a]
        speed = abs(direction[a])
        is_basic = a >= n_free
        least_speed = _LEAST_PIVOT * largest_speed if is_basic else 0.0
        if speed > least_speed:
            room = x[j] - lower[j] if direction[a] < 0 else upper[j] - x[j]
            is_nearly_on_bound = room < _ON_BOUND and is_basic and n_basic > 1
            if room == 0 or is_nearly_on_bound:
                ratio = max(-perturbation[j] / direction[a], 0.0)
                if is_basic:
                    ratio += _TIE_BREAK / speed
                if ratio < perturbed_length:
                    length = 0.0
                    perturbed_length = ratio
                    blocker = a
            elif room <= length * speed:
                length = room / speed
                blocker = a

    if perturbed_length < np.inf:
        for a in range(n_moving):
            perturbation[moving[a]] += perturbed_length * direction[a]
        perturbation[moving[blocker]] = 0.0
    return length, blocker


@inlined_kernel
def renew_perturbation(
    lower: Array, upper: Array, x: Array, basis: Indices, perturbation: Array
) -> None:
    """Shift each basic variable inward by between 1 and 2, unless its two bounds are equal."""
    for j in range(x.size):
        perturbation[j] = 0.0
    for j in basis:
        is_on_lower = x[j] - lower[j] < _ON_BOUND
        inward = np.sign(upper[j] - lower[j]) * (1 if is_on_lower else -1)
        perturbation[j] = inward * (1 + j * _GOLDEN_SECTION % 1)
