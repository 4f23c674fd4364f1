"""Dictionaries of Gaussians, over which a density's weights are fitted."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.statistics.density.gaussians import DiagonalGaussians, WhitenedGaussians
from cvxsimplex.statistics.density.samples import resolution
from cvxsimplex.statistics.rows import even_selection

_MAX_NEIGHBOURS = 4000  # of the samples, from which widths are measured
_MIN_NEIGHBOURS = 3  # for a width, or for a cluster
_NARROW_QUANTILE = 0.25  # of the widths at one level; a cluster's is not cut to under this

# A gap follows the k nearest samples if the logarithm of the squared distance then jumps by more
# than the lesser of these. After many samples, a small jump is already rare.
_GAP_JUMP = 2.2
_GAP_JUMP_TIMES_K = 20


@dataclass(frozen=True, eq=False)
class Dictionary:
    """`levels` number each component's width, from 0 for the widest."""

    components: DiagonalGaussians | WhitenedGaussians
    levels: Indices


DictionaryMaker: TypeAlias = Callable[[Array], Dictionary]  # from the samples


def given(components: DiagonalGaussians, samples: Array) -> Dictionary:
    """The user's components, all at one level."""
    return Dictionary(components, np.zeros(len(components.means), dtype=int))


def whitened(make: DictionaryMaker, whitening: Array, samples: Array) -> Dictionary:
    """What `make` gives in whitened coordinates."""
    dictionary = make(samples @ whitening)
    assert isinstance(dictionary.components, DiagonalGaussians)
    return Dictionary(WhitenedGaussians(dictionary.components, whitening), dictionary.levels)


def from_data(samples: Array, n_centers: int, n_scales: int) -> Dictionary:
    """Well-spread samples as centres, each with several widths.

    A width is the root mean square distance from the centre to its nearest samples: all of them
    at first, then ever fewer, down to √n / 2. So it follows the local spacing, in clusters and
    tails alike. It is never finer than the step to which the data is rounded.
    """
    n_samples, n_features = samples.shape
    spreads, steps = resolution(samples)
    distinct = np.unique(samples, axis=0)
    centres = distinct[_spread_out(distinct / spreads, n_centers)]
    neighbours = samples[even_selection(n_samples, _MAX_NEIGHBOURS)]
    most = len(neighbours)
    fewest = min(most, max(_MIN_NEIGHBOURS, 0.5 * most / np.sqrt(n_samples)))
    counts = np.geomspace(most, fewest, n_scales).round().astype(int)
    widths = [_widths((neighbours - centre) / spreads, counts) for centre in centres]
    plain, within_cluster = np.stack(widths, axis=2)  # each by level, centre and feature
    # A few samples show where a cluster is, but not that it is narrower than all the others.
    least = np.minimum(plain, np.quantile(plain, _NARROW_QUANTILE, axis=1, keepdims=True))
    scales = np.maximum(spreads * np.maximum(within_cluster, least), steps)
    components = DiagonalGaussians(np.tile(centres, (n_scales, 1)), scales.reshape(-1, n_features))
    return Dictionary(components, np.repeat(np.arange(n_scales), len(centres)))


def _widths(offsets: Array, counts: Array) -> tuple[Array, Array]:
    """The spread of each count of nearest samples; and the same, stopping at a wide gap."""
    squared_distances = np.einsum("ij,ij->i", offsets, offsets)
    order = np.argsort(squared_distances)
    sums_of_squares = np.cumsum(offsets[order] ** 2, axis=0)

    def spread_of_nearest(k: Array) -> Array:
        return np.sqrt(sums_of_squares[k - 1] / k[:, None])

    cluster_counts = _counts_before_gap(squared_distances[order], counts)
    return spread_of_nearest(counts), spread_of_nearest(cluster_counts)


def _counts_before_gap(squared_distances: Array, counts: Array) -> Array:
    """Each count, cut back to the last gap within it. One of all the samples is not cut."""
    k = np.arange(1, squared_distances.size + 1)
    wide_ratio = np.exp(np.minimum(_GAP_JUMP, _GAP_JUMP_TIMES_K / k))
    jumps = np.append(squared_distances[1:], 0.0) > wide_ratio * squared_distances
    is_gap = jumps & (k >= _MIN_NEIGHBOURS) & (squared_distances > 0)
    before_gap = np.maximum.accumulate(np.where(is_gap, k, 0))[counts - 1]
    is_cut = (before_gap > 0) & (counts < k.size)
    return np.where(is_cut, before_gap, counts)


def _spread_out(points: Array, count: int) -> Indices:
    """Half by even steps through the sorted points, to follow the mass, and half farthest-first."""
    if len(points) <= count:
        return np.arange(len(points))
    chosen = np.linspace(0, len(points) - 1, count // 2 + 1).round().astype(int).tolist()
    to_nearest_chosen = np.full(len(points), np.inf)
    for position in range(count):
        if position == len(chosen):
            chosen.append(int(to_nearest_chosen.argmax()))
        squared_distances = ((points - points[chosen[position]]) ** 2).sum(axis=1)
        to_nearest_chosen = np.minimum(to_nearest_chosen, squared_distances)
    return np.unique(chosen)
