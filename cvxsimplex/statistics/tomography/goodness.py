"""How well probabilities explain multinomial counts.

The deviance G = 2 Σ n log(n / μ) is χ² only where every expected count μ is large, and in
tomography most are not. So G is held against a gamma law with its exact mean and variance for
Poisson counts, given each basis's total, less the fit's free parameters.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import gammaincc, gammaln, xlogy

from cvxsimplex.core.arrays import Array

_WHOLE_TOLERANCE = 1e-6  # within which a count is a whole number

# The table of moments, over expected counts.
_LEAST_COUNT = 1e-12
_LARGEST_COUNT = 200.0  # from here on, the moments are at their limits
_GRID_SIZE = 3200
_GRID_INTERIOR = slice(2, -2)  # where second differences are central ones


def are_whole(counts: Array) -> bool:
    return bool(np.abs(counts - np.rint(counts)).max() <= _WHOLE_TOLERANCE)


def deviance(table: Array, probabilities: Array) -> float:
    """For counts and probabilities with one column for each basis."""
    expected = np.maximum(probabilities, 0.0) * table.sum(axis=0)
    return float(_deviance_terms(table, expected).sum())


def p_value(
    table: Array, probabilities: Array, n_fitted: float, excesses: Sequence[float] = (0.0,)
) -> float:
    """The chance of a deviance at least as large, were the probabilities true.

    `excesses` are draws of what an error in the probabilities themselves adds to the deviance.
    """
    shots = table.sum(axis=0)
    moments = _poisson_moments().at(np.log(np.maximum(probabilities * shots, _LEAST_COUNT)))
    fixed_by_totals = np.sum(probabilities * moments.drop_per_total)
    n_fixed = fixed_by_totals + n_fitted * moments.drop_per_parameter.mean()
    mean = max(moments.mean.sum() - n_fixed, 1.0) + np.mean(excesses)
    explained_by_totals = np.sum(moments.covariance.sum(axis=0) ** 2 / shots)
    variance = moments.variance.sum() - explained_by_totals - 2 * n_fixed + np.var(excesses)
    least_scale = 1.0 if mean > 1 else 2.0  # 2 is the scale of χ²
    scale = max(variance / mean, least_scale)
    return float(gammaincc(mean / scale, max(deviance(table, probabilities), 0.0) / scale))


def _deviance_terms(counts: Array, expected: Array) -> Array:
    return 2 * (xlogy(counts, counts) - xlogy(counts, expected) - counts + expected)


@dataclass(frozen=True, eq=False)
class _Moments:
    """Of one term of the deviance, for a Poisson count of mean μ.

    Attributes:
        covariance: With the count.
        drop_per_total: How much fixing a total takes off the mean.
        drop_per_parameter: The same for fitting a parameter: 1 + μ · mean″(μ) / 2. Both drops tend
            to one for large counts, and to zero for small ones.
    """

    log_mu: Array
    mean: Array
    variance: Array
    covariance: Array
    drop_per_total: Array
    drop_per_parameter: Array

    def at(self, log_mu: Array) -> "_Moments":
        """At the nearest point of the grid, which is even."""
        spacing = self.log_mu[1] - self.log_mu[0]
        places = np.rint((log_mu - self.log_mu[0]) / spacing).astype(np.intp)
        return _Moments(*(column.take(places, mode="clip") for column in vars(self).values()))


@cache
def _poisson_moments() -> _Moments:
    """On a grid of log μ, by summing over the counts."""
    log_mu = np.linspace(np.log(_LEAST_COUNT), np.log(_LARGEST_COUNT), _GRID_SIZE)
    mu = np.exp(log_mu)[:, None]
    counts = np.arange(2 * _LARGEST_COUNT)
    probabilities = np.exp(counts * log_mu[:, None] - mu - gammaln(counts + 1))
    terms = _deviance_terms(counts, mu)
    mean = np.sum(probabilities * terms, axis=1)
    variance = np.sum(probabilities * terms**2, axis=1) - mean**2
    covariance = np.sum(probabilities * terms * (counts - mu), axis=1)
    drop_per_total = np.sum(probabilities[:, :-2] * np.diff(terms, 2) * mu, axis=1) / 2
    first_derivative = np.gradient(mean, log_mu)
    second_derivative = np.gradient(first_derivative, log_mu)
    drop_per_parameter = 1 + (second_derivative - first_derivative) / (2 * mu[:, 0])
    columns = (log_mu, mean, variance, covariance, drop_per_total, drop_per_parameter)
    return _Moments(*(column[_GRID_INTERIOR] for column in columns))
