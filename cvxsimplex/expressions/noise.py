"""Telling rounding noise from a row that is truly small.

A row alone in its constraint always counts, since units can make it as small as they like. Noise
shows only beside other rows of the same constraint: (I − QQᵀ) x = 0 can have a row of 1e-17.
"""

import numpy as np

from cvxsimplex.core.arrays import Array, Mask

CANCELLATION = 1e-15  # of the terms of a sum: what rounding can leave when they cancel
ROUNDING = 1e-13  # of the largest row: what a few matrix products can leave of a zero
_GAP = 1e-10  # to the smallest true row; rows in mixed units come in smaller steps
_INVISIBLE = 1e-10  # under every solver's tolerance


def is_noise(sizes: Array, limits: Array) -> Mask:
    """Which rows of one constraint are noise, from the sizes of their coefficients and limits."""
    sizes = np.abs(sizes)
    limits = np.abs(limits)
    largest = sizes.max(initial=0.0)
    is_tiny = sizes <= ROUNDING * largest
    if is_tiny.all():
        return np.zeros_like(is_tiny)
    smallest_true = sizes[~is_tiny].min()
    stands_apart = is_tiny & (sizes <= _GAP * smallest_true)
    # A limit of the row's own size marks it as meant, unless both could be noise themselves.
    is_invisible = np.maximum(sizes, limits) <= min(_INVISIBLE, ROUNDING * largest)
    return stands_apart & ((limits == 0) | is_invisible)
