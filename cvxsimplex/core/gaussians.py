"""Dictionaries of Gaussian densities with diagonal covariances."""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.inputs import Array
from cvxsimplex.core.memory import require_memory

_MAX_NEIGHBOURS = 4000  # of the samples, from which widths are measured


@dataclass(frozen=True, eq=False)
class Gaussians:
    """Component j has the mean `means[j]` and the standard deviations `scales[j]`."""

    means: Array
    scales: Array

    def __getitem__(self, chosen: Array) -> "Gaussians":
        return Gaussians(self.means[chosen], self.scales[chosen])

    def log_densities(self, samples: Array) -> Array:
        """log φⱼ(sampleᵢ), of shape (samples, components)."""
        require_memory("The table of densities", 32.0 * len(samples) * len(self.means))
        peaks = -np.log(np.sqrt(2 * np.pi) * self.scales).sum(axis=1, keepdims=True)
        table = np.repeat(peaks, len(samples), axis=1)  # by component, as subsets are taken
        for column, means, scales in zip(samples.T, self.means.T, self.scales.T):
            distances = np.subtract.outer(means, column)
            distances /= np.sqrt(2) * scales[:, None]
            table -= np.square(distances, out=distances)
        return table.T

    def log_mixture(self, weights: Array, samples: Array) -> Array:
        """log Σⱼ wⱼ φⱼ(sampleᵢ)."""
        used = np.flatnonzero(weights)
        logs = self[used].log_densities(samples)
        top = np.maximum(logs.max(axis=1), -1e308)
        return top + np.log(np.exp(logs - top[:, None]) @ weights[used])

    def log_overlaps(self) -> Array:
        """log ∫ φⱼ φₖ, which is a Gaussian density of the difference of the means."""
        require_memory("The table of overlaps", 32.0 * len(self.means) ** 2)
        table = np.zeros((len(self.means),) * 2)
        for means, scales in zip(self.means.T, self.scales.T):
            variances = np.add.outer(scales**2, scales**2)
            table -= (
                np.subtract.outer(means, means) ** 2 / variances + np.log(2 * np.pi * variances)
            ) / 2
        return table


def from_data(samples: Array, n_centers: int, n_scales: int) -> tuple[Gaussians, Array]:
    """Well-spread samples as centres, each with several widths; also each component's width number.

    A width is the root mean square distance from the centre to its nearest samples: all of them
    at first, then ever fewer. So it follows the local spacing, in clusters and tails alike. It is
    never finer than the step to which the data is rounded.
    """
    (n, d), spread = samples.shape, samples.std(axis=0)
    is_constant = np.ptp(samples, axis=0) == 0
    spread = np.where(is_constant, np.maximum(np.abs(samples[0]), 1e-140), spread)
    core = 2 * np.subtract(*np.quantile(samples, [0.75, 0.25], axis=0))
    core = np.where(core > 0, np.minimum(core, spread), spread)
    distinct = np.unique(samples, axis=0)
    centres = distinct[_spread_out(distinct / core, n_centers)]
    steps = 1e-6 * core
    for feature, column in enumerate(samples.T):
        if 1 < (values := np.unique(column)).size < 0.8 * n:
            steps[feature] = np.median(np.diff(values))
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
