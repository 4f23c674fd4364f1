"""Families of regressions: a design, a kind of truth, a size and a level of noise."""

from dataclasses import dataclass

import numpy as np


def autoregressive(p, correlation):
    return correlation ** np.abs(np.subtract.outer(np.arange(p), np.arange(p)))


def blocks(p):
    return 0.3 * np.eye(p) + 0.7 * (np.arange(p)[:, None] // 5 == np.arange(p) // 5)


def factors(p, rng, count, own):
    loadings = rng.uniform(0.5, 1.5, (p, count)) / np.sqrt(count)
    return loadings @ loadings.T + own * np.eye(p)


# Each gives the covariance of a row.
DESIGNS = {
    "independent": lambda p, rng: np.eye(p),
    "chain": lambda p, rng: autoregressive(p, 0.6),
    "tight chain": lambda p, rng: autoregressive(p, 0.95),
    "common factor": lambda p, rng: factors(p, rng, 1, 0.1),
    "three factors": lambda p, rng: factors(p, rng, 3, 0.3),
    "blocks": lambda p, rng: blocks(p),
    "uneven scales": lambda p, rng: np.diag(rng.lognormal(0, 1, p)),
}
# Each gives weights before they are shuffled and normalised.
TRUTHS = {
    "one": lambda p, rng: np.arange(p) < 1,
    "three": lambda p, rng: (np.arange(p) < 3) * rng.uniform(0.5, 1.5, p),
    "five uneven": lambda p, rng: (np.arange(p) < 5) * rng.exponential(size=p),
    "a fifth": lambda p, rng: (np.arange(p) < p / 5) * rng.uniform(0.2, 1, p),
    "dense": lambda p, rng: rng.exponential(size=p),
    "equal": lambda p, rng: np.ones(p),
    "lumpy": lambda p, rng: rng.gamma(0.15, size=p) + 1e-12,
    "decaying": lambda p, rng: 1 / np.arange(1, p + 1) ** 1.5,
    "spikes on a floor": lambda p, rng: 1 / p + (np.arange(p) < 2),
}


@dataclass(frozen=True)
class Family:
    design: str
    truth: str
    n: int
    p: int
    noise: float

    def __str__(self):
        return f"{self.design} design, {self.truth} truth, {self.n}×{self.p}, σ = {self.noise:g}"

    def draw(self, rng):
        """X, y, and the excess risk as a function of the weights."""
        covariance = DESIGNS[self.design](self.p, rng)
        weights = rng.permutation(TRUTHS[self.truth](self.p, rng) * 1.0)
        weights /= weights.sum()
        X = rng.standard_normal((self.n, self.p)) @ np.linalg.cholesky(covariance).T
        y = X @ weights + self.noise * rng.standard_normal(self.n)
        return X, y, lambda found: (found - weights) @ covariance @ (found - weights)


def random_families(count, rng, sizes, noises):
    for _ in range(count):
        design, truth = rng.choice(list(DESIGNS)), rng.choice(list(TRUTHS))
        yield Family(str(design), str(truth), *map(int, rng.choice(sizes)), rng.choice(noises))
