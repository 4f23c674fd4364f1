"""What counting alone shows of one limit on the nonzeros of a simplex."""

import numpy as np

from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.counts import SLACK, Box, Counts
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.status import Status

_ROOM = 1 + SLACK


def as_max_size(counts: Counts, dim: int) -> MaxSize | None:
    """The counts, if they are one limit and one minimum on all the coordinates' positive parts."""
    is_on_all = np.array_equal(counts.places, np.arange(dim)) and (counts.sides > 0).all()
    if not is_on_all or counts.centres.any() or counts.has_fees or counts.tallies.size:
        return None
    if np.ptp(counts.least) or (counts.rows != 1).any():
        return None
    return MaxSize(int(counts.capacities.min(initial=dim)), float(counts.least[0]))


def largest_size(limit: MaxSize, box: Box, total: float) -> int:
    """The most nonzeros that a feasible point can have.

    Raises:
        NoSolution: If there is no such point.
    """
    size = limit.size
    if limit.min_weight:
        size = min(size, int(total * _ROOM / limit.min_weight))
    if cause := _conflict(size, limit.min_weight, box, total):
        raise NoSolution(Status.INFEASIBLE, cause, is_proved=True)
    return size


def _conflict(size: int, min_weight: float, box: Box, total: float) -> str:
    is_required = box.lower > 0
    if (n_required := np.count_nonzero(is_required)) > size:
        return (
            f"{n_required} entries have positive lower bounds, but at most {size} can be nonzero."
        )
    is_usable = box.upper * _ROOM >= min_weight
    if (min_weight and size == 0) or not is_usable.any() or not is_usable[is_required].all():
        return f"min_weight = {min_weight:.6g} is above the total or the upper bounds."
    most = np.sort(box.upper[is_usable])[::-1][:size].sum()
    if most * _ROOM < total:
        return f"With {size} nonzeros the upper bounds sum to {most:.12g}, under {total:.12g}."
    return ""
