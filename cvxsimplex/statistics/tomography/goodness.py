"""How well probabilities explain multinomial counts.

The deviance G = 2 Σ n log(n / μ) is χ² only where every expected count μ is large, and in
tomography most are not. So G is held against a gamma law with its exact mean and variance for
Poisson counts, given each basis's total (McCullagh, 1986), less the fit's free parameters.
"""

from functools import cache

import numpy as np
from scipy.special import gammaincc, gammaln, xlogy

from cvxsimplex.core.arrays import Array

_LARGE = 200.0  # an expected count from which the moments are at their limits
_TINY = 1e-12


def deviance(table: Array, chances: Array) -> float:
    """For counts and probabilities with one column for each basis."""
    return float(_terms(table, np.maximum(chances, 0.0) * table.sum(axis=0)).sum())


def p_value(table: Array, chances: Array, n_fitted: float) -> float:
    """The chance of a deviance at least as large, were the probabilities true."""
    shots = table.sum(axis=0)
    logs = np.log(np.maximum(chances * shots, _TINY))
    grid, *moments = _poisson_moments()
    means, variances, covariances, of_total, of_fit = (np.interp(logs, grid, m) for m in moments)
    n_fixed = np.sum(chances * of_total) + n_fitted * of_fit.mean()
    mean = max(means.sum() - n_fixed, 1.0)
    variance = variances.sum() - np.sum(covariances.sum(axis=0) ** 2 / shots) - 2 * n_fixed
    scale = max(variance / mean, 1.0 if mean > 1 else 2.0)
    return float(gammaincc(mean / scale, max(deviance(table, chances), 0.0) / scale))


def _terms(counts: Array, expected: Array) -> Array:
    return 2 * (xlogy(counts, counts) - xlogy(counts, expected) - counts + expected)


@cache
def _poisson_moments() -> tuple[Array, ...]:
    """On a grid of log μ: one term's mean m, its variance, and its covariance with the count.

    Then how much fixing a total, and fitting a parameter, take off the mean. Both tend to one for
    large counts, and to zero for small ones.
    """
    grid, counts = np.linspace(np.log(_TINY), np.log(_LARGE), 800), np.arange(2 * _LARGE)
    expected = np.exp(grid)[:, None]
    chances = np.exp(counts * grid[:, None] - expected - gammaln(counts + 1))
    terms = _terms(counts, expected)
    means = np.sum(chances * terms, axis=1)
    variances = np.sum(chances * terms**2, axis=1) - means**2
    covariances = np.sum(chances * terms * (counts - expected), axis=1)
    of_total = np.sum(chances[:, :-2] * np.diff(terms, 2) * expected, axis=1) / 2
    slopes = np.gradient(means, grid)
    of_fit = 1 + (np.gradient(slopes, grid) - slopes) / (2 * expected[:, 0])  # 1 + μ m″ / 2
    return tuple(own[2:-2] for own in (grid, means, variances, covariances, of_total, of_fit))
