"""Weighting and thinning the rows of a data set. Shares are weights that sum to one."""

import math

import numpy as np

from cvxsimplex.core.arrays import Array


def row_shares(weights: Array | None, n_rows: int) -> Array:
    """Equal ones, if there are no weights."""
    return np.full(n_rows, 1 / n_rows) if weights is None else weights / weights.sum()


def effective_count(shares: Array) -> float:
    """Kish's effective number of rows, (Σw)² / Σw²."""
    return 1 / (shares @ shares)


def even_selection(n_items: int, limit: int) -> slice:
    """Every k-th item, for the least k that leaves at most `limit`."""
    return slice(None, None, math.ceil(n_items / limit))
