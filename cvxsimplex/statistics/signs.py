"""The sign or phase of a vector that the data determine only up to that."""

import numpy as np

from cvxsimplex.core.arrays import Array


def with_largest_positive(x: Array) -> Array:
    """x times the number of magnitude one that makes its largest entry positive."""
    largest = np.abs(x).argmax()
    turned = x * (np.conj(np.sign(x[largest])) or 1.0) + 0.0  # −0.0 + 0.0 is 0.0
    turned[largest] = abs(x[largest])
    return turned
