"""Counts from a simulator that gave every basis the same random seed.

Such a simulator, as Qiskit Aer with `seed_simulator`, sorts the same N uniform numbers into each
basis's outcomes. So if C is a cumulative probability and Ĉ its frequency, then in all bases

    Ĉ = F(C),   with F the empirical distribution function of those numbers.

The errors Ĉ − C then add up over the bases, and pass for a slightly mixed state. Where a candidate
state shows such an F, it is taken out of the counts.
"""

from dataclasses import replace

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.statistics.tomography.counts import Counts

# Von Neumann's ratio is near 1 for independent errors, and near 0 for a function of C.
MAX_VON_NEUMANN_RATIO = 0.35
MIN_POINTS = 80  # with fewer, independent errors reach that ratio by chance
TAIL = 0.02  # errors are far from normal at a C this near to 0 or 1
MAX_KOLMOGOROV_STATISTIC = 2.0  # √N max|F(C) − C| passes this once in 1500 times
POINTS_PER_KNOT = 12  # so that F follows what the bases share, and not the candidate
MAX_KNOTS = 32


def without_shared_error(data: Counts, state: Array) -> Counts | None:
    """The counts with F undone, or None unless the errors under `state` are one such F."""
    if data.is_corrected or not data.has_equal_shots:
        return None
    shots = data.table[:, 0].sum()
    frequencies = np.cumsum(data.table, axis=0) / shots
    probabilities = np.cumsum(data.probabilities(state), axis=0)
    is_inside = (probabilities > TAIL) & (probabilities < 1 - TAIL)
    order = np.argsort(probabilities[is_inside], kind="stable")
    expected = probabilities[is_inside][order]
    observed = frequencies[is_inside][order]
    if expected.size < MIN_POINTS:
        return None
    if von_neumann_ratio(expected, observed, shots) > MAX_VON_NEUMANN_RATIO:
        return None

    expected_knots, observed_knots = _knots(expected, observed)
    if np.sqrt(shots) * np.abs(observed_knots - expected_knots).max() > MAX_KOLMOGOROV_STATISTIC:
        return None
    undone = np.interp(frequencies, [0, *observed_knots, 1], [0, *expected_knots, 1])
    table = np.diff(np.rint(shots * undone), axis=0, prepend=0.0)
    return replace(data, table=table, is_corrected=True)


def von_neumann_ratio(expected: Array, observed: Array, shots: float) -> float:
    """Half the mean squared difference of successive errors, each scaled to variance one."""
    errors = (observed - expected) / np.sqrt(expected * (1 - expected) / shots)
    return float(np.mean(np.diff(errors) ** 2) / 2)


def _knots(expected: Array, observed: Array) -> tuple[Array, Array]:
    """Points on F: the means within cells of equal width.

    The cells are centred on the dyadic fractions, at which the C of stabiliser states gather.
    """
    n_cells = min(2 ** int(np.log2(expected.size / POINTS_PER_KNOT)), MAX_KNOTS)
    _, cells, sizes = np.unique(
        np.rint(n_cells * expected), return_inverse=True, return_counts=True
    )
    expected_means = np.bincount(cells, expected) / sizes
    observed_means = np.bincount(cells, observed) / sizes
    return expected_means, np.maximum.accumulate(observed_means)
