"""Sets of Gaussian densities φⱼ, with three kinds of covariance, and mixtures of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.special import logsumexp

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.memory import require_memory

# For each entry of a table, with the temporary arrays that go into it.
_DIAGONAL_BYTES = 32.0
_FULL_BYTES = 24.0  # for each feature


@dataclass(frozen=True, eq=False)
class DiagonalGaussians:
    """Component j has the mean `means[j]` and the standard deviations `scales[j]`."""

    means: Array
    scales: Array

    def __getitem__(self, chosen: Indices) -> "DiagonalGaussians":
        return DiagonalGaussians(self.means[chosen], self.scales[chosen])

    @property
    def covariances(self) -> Array:
        return self.scales[:, :, None] ** 2 * np.eye(self.scales.shape[1])

    def log_densities(self, samples: Array) -> Array:
        """log φⱼ(sampleᵢ), of shape (samples, components)."""
        require_memory("The table of densities", _DIAGONAL_BYTES * len(samples) * len(self.means))
        at_means = _log_densities_at_means(self.scales)
        table = np.repeat(at_means, len(samples), axis=1)  # by component, as subsets are taken
        for feature, means, scales in zip(samples.T, self.means.T, self.scales.T):
            distances = np.subtract.outer(means, feature)
            distances /= np.sqrt(2) * scales[:, None]
            table -= np.square(distances, out=distances)
        return table.T

    def log_overlaps(self) -> Array:
        """log ∫ φⱼ φₖ, which is a Gaussian density of the difference of the means."""
        count = len(self.means)
        require_memory("The table of overlaps", _DIAGONAL_BYTES * count**2)
        table = np.zeros((count, count))
        for means, scales in zip(self.means.T, self.scales.T):
            variances = np.add.outer(scales**2, scales**2)
            squared_distances = np.subtract.outer(means, means) ** 2 / variances
            table -= (squared_distances + np.log(2 * np.pi * variances)) / 2
        return table

    def draw(self, chosen: Indices, rng: np.random.Generator) -> Array:
        """One sample from each of the `chosen` components."""
        return rng.normal(self.means[chosen], self.scales[chosen])


@dataclass(frozen=True, eq=False)
class WhitenedGaussians:
    """Gaussians that are `diagonal` in the coordinates `samples @ whitening`."""

    diagonal: DiagonalGaussians
    whitening: Array

    def __getitem__(self, chosen: Indices) -> "WhitenedGaussians":
        return WhitenedGaussians(self.diagonal[chosen], self.whitening)

    @cached_property
    def _inverse(self) -> Array:
        return np.linalg.inv(self.whitening)

    @property
    def _log_jacobian(self) -> float:
        return np.linalg.slogdet(self.whitening).logabsdet

    @property
    def means(self) -> Array:
        return self.diagonal.means @ self._inverse

    @property
    def scales(self) -> Array:
        return np.sqrt(self.diagonal.scales**2 @ self._inverse**2)

    @property
    def covariances(self) -> Array:
        return self._inverse.T @ self.diagonal.covariances @ self._inverse

    def log_densities(self, samples: Array) -> Array:
        return self.diagonal.log_densities(samples @ self.whitening) + self._log_jacobian

    def log_overlaps(self) -> Array:
        return self.diagonal.log_overlaps() + self._log_jacobian

    def draw(self, chosen: Indices, rng: np.random.Generator) -> Array:
        return self.diagonal.draw(chosen, rng) @ self._inverse


@dataclass(frozen=True, eq=False)
class FullGaussians:
    """Gaussians with full covariances."""

    means: Array
    covariances: Array

    def __getitem__(self, chosen: Indices) -> "FullGaussians":
        return FullGaussians(self.means[chosen], self.covariances[chosen])

    @property
    def scales(self) -> Array:
        return np.sqrt(diagonals(self.covariances))

    def log_densities(self, samples: Array) -> Array:
        require_memory("The table of densities", _FULL_BYTES * samples.size * len(self.means))
        roots = np.linalg.cholesky(self.covariances)
        whitened = np.linalg.inv(roots) @ (samples.T - self.means[:, :, None])
        squared_distances = np.einsum("jki,jki->ji", whitened, whitened)
        return (_log_densities_at_means(diagonals(roots)) - squared_distances / 2).T

    def draw(self, chosen: Indices, rng: np.random.Generator) -> Array:
        noise = rng.standard_normal((chosen.size, self.means.shape[1], 1))
        roots = np.linalg.cholesky(self.covariances)
        return self.means[chosen] + (roots[chosen] @ noise)[..., 0]


Gaussians: TypeAlias = DiagonalGaussians | WhitenedGaussians | FullGaussians


def diagonals(matrices: Array) -> Array:
    """Those of a stack of matrices, as a view that can be written to."""
    return np.einsum("jkk->jk", matrices)


def _log_densities_at_means(scales: Array) -> Array:
    """A column, from the diagonals of the covariances' Cholesky factors."""
    return -np.log(np.sqrt(2 * np.pi) * scales).sum(axis=1, keepdims=True)


def log_mixture(components: Gaussians, weights: Array, samples: Array) -> Array:
    """log Σⱼ wⱼ φⱼ(sampleᵢ)."""
    used = np.flatnonzero(weights)
    return logsumexp(components[used].log_densities(samples) + np.log(weights[used]), axis=1)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Σⱼ wⱼ φⱼ, where j runs through several sets of Gaussians in turn."""

    sets: list[Gaussians]
    weights: Array

    def log_density(self, samples: Array) -> Array:
        logs = [
            log_mixture(components, self.weights[places], samples)
            for components, places in zip(self.sets, self._places())
        ]
        return np.logaddexp.reduce(logs)

    def draw(self, n_samples: int, rng: np.random.Generator) -> Array:
        chosen = rng.choice(self.weights.size, n_samples, p=self.weights)
        samples = np.empty((n_samples, self.sets[0].means.shape[1]))
        for components, places in zip(self.sets, self._places()):
            is_in_set = (places.start <= chosen) & (chosen < places.stop)
            samples[is_in_set] = components.draw(chosen[is_in_set] - places.start, rng)
        return samples

    def _places(self) -> list[slice]:
        """Of each set, among the weights."""
        sizes = [len(components.means) for components in self.sets]
        return [slice(end - size, end) for size, end in zip(sizes, np.cumsum(sizes))]
