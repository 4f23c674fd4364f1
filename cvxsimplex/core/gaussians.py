"""Dictionaries of Gaussian densities with diagonal covariances."""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.inputs import Array, require_memory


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

    The widest is each feature's standard deviation. The others are fractions of a spread that
    ignores outliers, and never finer than the step to which the data is rounded.
    """
    (n, d), spread = samples.shape, samples.std(axis=0)
    spread = np.where(spread > 0, spread, np.maximum(1e-6 * np.abs(samples[0]), 1e-150))
    core = 2 * np.subtract(*np.quantile(samples, [0.75, 0.25], axis=0))
    core = np.where(core > 0, np.minimum(core, spread), spread)
    distinct = np.unique(samples, axis=0)
    centres = distinct[_spread_out(distinct / core, n_centers)]
    steps = np.zeros(d)
    for feature, column in enumerate(samples.T):
        if 1 < (values := np.unique(column)).size < 0.8 * n:
            steps[feature] = np.median(np.diff(values))
    widths = np.geomspace(1.0, max(0.15 * n ** (-2 / (d + 4)), 0.01), n_scales)
    scales = np.maximum(np.vstack([spread, widths[1:, None] * core]), steps)
    levels = np.repeat(np.arange(n_scales), len(centres))
    return Gaussians(np.tile(centres, (n_scales, 1)), scales[levels]), levels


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
