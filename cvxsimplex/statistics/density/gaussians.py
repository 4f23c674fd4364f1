"""Dictionaries of Gaussian densities."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.memory import require_memory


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

    @property
    def covariances(self) -> Array:
        return self.scales[:, :, None] ** 2 * np.eye(self.scales.shape[1])

    def draw(self, chosen: Array, rng: np.random.Generator) -> Array:
        return rng.normal(self.means[chosen], self.scales[chosen])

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


@dataclass(frozen=True, eq=False)
class Turned:
    """Gaussians that are axis-aligned in the coordinates `samples @ whitening`."""

    aligned: Gaussians
    whitening: Array

    def __getitem__(self, chosen: Array) -> "Turned":
        return Turned(self.aligned[chosen], self.whitening)

    @cached_property
    def _back(self) -> Array:
        return np.linalg.inv(self.whitening)

    @property
    def means(self) -> Array:
        return self.aligned.means @ self._back

    @property
    def scales(self) -> Array:
        return np.sqrt(self.aligned.scales**2 @ self._back**2)

    @property
    def covariances(self) -> Array:
        return self._back.T @ self.aligned.covariances @ self._back

    def log_densities(self, samples: Array) -> Array:
        logs = self.aligned.log_densities(samples @ self.whitening)
        return logs + np.linalg.slogdet(self.whitening)[1]

    def log_overlaps(self) -> Array:
        return self.aligned.log_overlaps() + np.linalg.slogdet(self.whitening)[1]

    def draw(self, chosen: Array, rng: np.random.Generator) -> Array:
        return self.aligned.draw(chosen, rng) @ self._back


@dataclass(frozen=True, eq=False)
class Correlated:
    """Gaussians with full covariances."""

    means: Array
    covariances: Array

    def __getitem__(self, chosen: Array) -> "Correlated":
        return Correlated(self.means[chosen], self.covariances[chosen])

    @property
    def scales(self) -> Array:
        return np.sqrt(np.einsum("jkk->jk", self.covariances))

    def log_densities(self, samples: Array) -> Array:
        """log φⱼ(sampleᵢ), of shape (samples, components)."""
        require_memory("The table of densities", 24.0 * samples.size * len(self.means))
        roots = np.linalg.cholesky(self.covariances)
        whitened = np.linalg.inv(roots) @ (samples.T - self.means[:, :, None])
        peaks = -np.log(np.sqrt(2 * np.pi) * np.einsum("jkk->jk", roots)).sum(axis=1)
        return (peaks[:, None] - np.einsum("jki,jki->ji", whitened, whitened) / 2).T

    def draw(self, chosen: Array, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((chosen.size, self.means.shape[1], 1))
        return self.means[chosen] + (np.linalg.cholesky(self.covariances)[chosen] @ noise)[..., 0]


def log_mixture(
    components: Gaussians | Turned | Correlated, weights: Array, samples: Array
) -> Array:
    """log Σⱼ wⱼ φⱼ(sampleᵢ)."""
    used = np.flatnonzero(weights)
    logs = components[used].log_densities(samples)
    top = np.maximum(logs.max(axis=1), -1e308)
    return top + np.log(np.exp(logs - top[:, None]) @ weights[used])
