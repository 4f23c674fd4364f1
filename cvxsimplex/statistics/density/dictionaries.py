"""Dictionaries of Gaussians that are made from the samples."""

from collections.abc import Callable
from typing import Any

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.statistics.density.gaussians import Gaussians, Turned

_MAX_NEIGHBOURS = 4000  # of the samples, from which widths are measured
_CORRELATED = 0.6  # the least eigenvalue of the correlations, under which whitening is worth a try
_SINGULAR = 1e-8
_MIN_GAPS = 30  # between a feature's values, to tell whether they lie on a grid
_UNEVEN = 0.3  # the lowest decile of gaps over their median: 1 on a grid, 0.15 or less off one

Maker = Callable[[Array], tuple[Any, Array]]  # from samples to components and their width numbers


def resolution(samples: Array) -> tuple[Array, Array]:
    """For each feature, a spread that outliers do not sway, and the step to which it is rounded."""
    spread = samples.std(axis=0)
    spread = np.where(np.ptp(samples, axis=0) == 0, np.maximum(np.abs(samples[0]), 1e-140), spread)
    core = 2 * np.subtract(*np.quantile(samples, [0.75, 0.25], axis=0))
    core = np.where(core > 0, np.minimum(core, spread), spread)
    steps = 1e-6 * core
    for feature, column in enumerate(samples.T):
        if 1 < (values := np.unique(column)).size < 0.8 * len(samples):
            steps[feature] = np.median(np.diff(values))
    return core, steps


def merged_copies(samples: Array, weights: Array) -> tuple[Array, Array]:
    """Each distinct sample once, with its copies' weight; unless rounding explains the ties.

    Copies, as from a bootstrap or a join, would be held out and trained on at the same time.
    """
    distinct, places = np.unique(samples, axis=0, return_inverse=True)
    if len(distinct) == len(samples) or not any(map(_is_continuous, distinct.T)):
        return samples, weights
    return distinct, np.bincount(places.ravel(), weights)


def _is_continuous(feature: Array) -> bool:
    gaps = np.diff(np.unique(feature))
    return gaps.size >= _MIN_GAPS and np.quantile(gaps, 0.1) < _UNEVEN * np.median(gaps)


def from_data(samples: Array, n_centers: int, n_scales: int) -> tuple[Gaussians, Array]:
    """Well-spread samples as centres, each with several widths; also each component's width number.

    A width is the root mean square distance from the centre to its nearest samples: all of them
    at first, then ever fewer. So it follows the local spacing, in clusters and tails alike. It is
    never finer than the step to which the data is rounded.
    """
    (n, d), (core, steps) = samples.shape, resolution(samples)
    distinct = np.unique(samples, axis=0)
    centres = distinct[_spread_out(distinct / core, n_centers)]
    some = samples[:: -(-n // _MAX_NEIGHBOURS)]
    fewest = min(len(some), max(3.0, 0.5 * len(some) / np.sqrt(n)))
    counts = np.geomspace(len(some), fewest, n_scales).round().astype(int)
    widths = np.array([_widths((some - centre) / core, counts) for centre in centres])
    local, clustered = widths.transpose(1, 2, 0, 3)
    # A few samples show where a cluster is, but not that it is narrower than all the others.
    least = np.minimum(local, np.quantile(local, 0.25, axis=1, keepdims=True))
    scales = np.maximum(core * np.maximum(clustered, least), steps)
    levels = np.repeat(np.arange(n_scales), len(centres))
    return Gaussians(np.tile(centres, (n_scales, 1)), scales.reshape(-1, d)), levels


def whitening(samples: Array, shares: Array) -> Array | None:
    """A map to uncorrelated features; None if they are nearly so already, or are dependent."""
    if samples.shape[1] < 2 or not np.ptp(samples, axis=0).all():
        return None
    offsets = samples - shares @ samples
    spread = np.sqrt(shares @ offsets**2)
    variances, axes = np.linalg.eigh((offsets / spread).T * shares @ (offsets / spread))
    if not _SINGULAR < variances[0] < _CORRELATED:
        return None
    return axes * np.copysign(1.0, axes[0]) / np.sqrt(variances) / spread[:, None]


def turned(make: Maker, matrix: Array, samples: Array) -> tuple[Turned, Array]:
    """What `make` gives in whitened coordinates."""
    aligned, levels = make(samples @ matrix)
    return Turned(aligned, matrix), levels


def _widths(offsets: Array, counts: Array) -> tuple[Array, Array]:
    """The spread of each count of nearest samples; and the same, stopping at a wide gap."""
    distances = np.einsum("ij,ij->i", offsets, offsets)
    order, sizes = np.argsort(distances), np.arange(1, len(offsets) + 1)
    distances, sums = distances[order], np.cumsum(offsets[order] ** 2, axis=0)
    wide = np.exp(np.minimum(2.2, 20 / sizes))  # after many samples, a small jump is already rare
    is_gap = (np.append(distances[1:], 0.0) > wide * distances) & (sizes >= 3) & (distances > 0)
    before_gap = np.maximum.accumulate(sizes * is_gap)[counts - 1]
    cut = np.where((before_gap > 0) & (counts < len(offsets)), before_gap, counts)
    return np.sqrt(sums[counts - 1] / counts[:, None]), np.sqrt(sums[cut - 1] / cut[:, None])


def _spread_out(points: Array, count: int) -> Array:
    """Half by even steps through the sorted points, to follow the mass, and half farthest-first."""
    if len(points) <= count:
        return np.arange(len(points))
    chosen = np.linspace(0, len(points) - 1, count // 2 + 1).round().astype(int).tolist()
    distances = np.full(len(points), np.inf)
    for position in range(count):
        if position == len(chosen):
            chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, ((points - points[chosen[position]]) ** 2).sum(axis=1))
    return np.unique(chosen)
