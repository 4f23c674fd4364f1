"""The bounds that linear rows imply. In a row a · x ≤ b, each aⱼ xⱼ is at most b less the least
that the other terms can be."""

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import LinearConstraints
from cvxsimplex.core.counts import Box

_ROUNDS = 2  # so that a variable which a row defines gets bounds from those of the weights
_WIDENING = 1e-13  # of the terms, so that rounding cuts off no point


def implied_bounds(constraints: LinearConstraints, total: float = np.inf) -> Box:
    """A box that holds the feasible set. With a finite `total`, x is also on that simplex."""
    lower = constraints.lower
    upper = np.minimum(constraints.upper, total)
    rows = constraints.rows
    if not len(rows):
        return Box(lower, upper)
    is_equality = constraints.is_equality
    signed = np.vstack([rows, -rows[is_equality]])
    limits = np.append(constraints.row_upper, -constraints.row_upper[is_equality])
    for _ in range(_ROUNDS):
        rooms = _rooms(signed, limits, Box(lower, upper))
        ends = np.divide(rooms, signed, out=np.zeros(signed.shape), where=signed != 0)
        upper = np.minimum(upper, np.where(signed > 0, ends, np.inf).min(axis=0))
        lower = np.maximum(lower, np.where(signed < 0, ends, -np.inf).max(axis=0))
        if (trades := constraints.trades) is not None:
            is_alone = (trades.rows > 0) & (rows == 0)
            reaches = np.divide(
                rooms[: len(rows)], trades.rows, out=np.full(rows.shape, np.inf), where=is_alone
            ).min(axis=0)
            lower = np.maximum(lower, trades.holdings - reaches)
            upper = np.minimum(upper, trades.holdings + reaches)
    return Box(lower, upper)


def _rooms(rows: Array, limits: Array, box: Box) -> Array:
    """For each term, the limit less the least of the row's other terms."""
    least = rows * np.where(rows > 0, box.lower, np.where(rows < 0, box.upper, 0.0))
    is_unbounded = ~np.isfinite(least)
    least[is_unbounded] = 0.0
    rooms = limits[:, None] - (least.sum(axis=1, keepdims=True) - least)
    has_other_unbounded = is_unbounded.sum(axis=1, keepdims=True) > is_unbounded
    return np.where(has_other_unbounded, np.inf, rooms + _WIDENING * np.abs(rooms))
