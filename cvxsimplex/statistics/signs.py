"""The sign of a vector that the data determine only up to its sign."""

import numpy as np

from cvxsimplex.core.arrays import Array


def with_largest_positive(x: Array) -> Array:
    """x or −x, whichever has a positive entry of largest magnitude."""
    sign = np.copysign(1.0, x[np.abs(x).argmax()])
    return x * sign + 0.0  # −0.0 + 0.0 is 0.0
