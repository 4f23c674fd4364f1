"""`MixtureDensity()` against a Gaussian mixture by BIC and a kernel estimate, on new samples."""

import numpy as np
from harness import study
from scipy.stats import gaussian_kde
from sklearn.mixture import GaussianMixture

from cvxsimplex.estimators import MixtureDensity

SIZES, TRIALS, FRESH = (200, 1500), 3, 4000


def mixing(rng, d):
    """A random linear map with strong correlations."""
    return np.linalg.qr(rng.standard_normal((d, d)))[0] * np.geomspace(1, 0.1, d)[:, None]


def clusters(rng, n, d, count, apart):
    labels, centres = rng.integers(count, size=n), apart * rng.standard_normal((count, d))
    maps = np.array([mixing(rng, d) for _ in range(count)])
    return centres[labels] + np.einsum("ij,ijk->ik", rng.standard_normal((n, d)), maps[labels])


def banana(rng, n, d):
    points = rng.standard_normal((n, d))
    points[:, -1] = 0.4 * points[:, -1] + points[:, 0] ** 2
    return points


def shell(rng, n, d):
    points = rng.standard_normal((n, d))
    return points / np.linalg.norm(points, axis=1, keepdims=True) * rng.normal(1, 0.15, (n, 1))


SHAPES = {
    "correlated normal": lambda rng, n, d: rng.standard_normal((n, d)) @ mixing(rng, d),
    "two clusters": lambda rng, n, d: clusters(rng, n, d, 2, 2.0),
    "five clusters": lambda rng, n, d: clusters(rng, n, d, 5, 3.0),
    "Student's t": lambda rng, n, d: (
        rng.standard_normal((n, d)) / np.sqrt(rng.chisquare(4, (n, 1))) @ mixing(rng, d)
    ),
    "uniform": lambda rng, n, d: rng.random((n, d)) @ mixing(rng, d),
    "banana": banana,
    "shell": shell,
    "skewed, lognormal": lambda rng, n, d: np.exp(rng.standard_normal((n, d)) @ mixing(rng, d)),
    "skewed, exponential": lambda rng, n, d: rng.exponential(size=(n, d)),
}


def by_bic(samples):
    fits = [GaussianMixture(count, random_state=0).fit(samples) for count in range(1, 11)]
    return min(fits, key=lambda fit: fit.bic(samples))


def scores(rng, shape, n, d):
    """The mean log-density of fresh samples: ours, the mixture's and the kernel estimate's."""
    samples, fresh = np.split(shape(rng, n + FRESH, d), [n])
    kernel = gaussian_kde(samples.T).logpdf(fresh.T).mean()
    return MixtureDensity().fit(samples).score(fresh), by_bic(samples).score(fresh), kernel


@study
def held_out_likelihood(rng):
    leads = {}
    for name, shape in SHAPES.items():
        for d, n in ((d, n) for d in (1, 2, 3) for n in SIZES):
            ours, *peers = np.mean([scores(rng, shape, n, d) for _ in range(TRIALS)], axis=0)
            leads[f"{name}, {n}×{d}"] = lead = ours - max(peers)
            print(f"    {name}, {n}×{d}: {lead:+.3f}")
    worst, skewed = min(leads, key=leads.get), [leads[own] for own in leads if "skewed" in own]
    yield (
        f"`MixtureDensity` against the better of GaussianMixture with BIC and a kernel estimate, "
        f"{len(leads)} shapes and sizes in 1 to 3 dimensions: {np.mean(list(leads.values())):+.3f} "
        f"nats on average, {np.mean(skewed):+.3f} on skewed data, and at worst {leads[worst]:+.3f} "
        f"({worst})"
    )
