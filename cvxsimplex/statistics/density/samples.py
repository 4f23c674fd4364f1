"""What the samples show about their scale, their rounding and their correlation."""

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.statistics.rows import even_selection

_LEAST_SPREAD = 1e-140  # for a feature that is all zeros; its square must not underflow
_QUARTILES = (0.75, 0.25)
_FINEST_STEP = 1e-6  # of the spread, for a feature that is not rounded
_ROUNDED_SHARE = 0.8  # of the samples; a feature with fewer distinct values is rounded

_MIN_GAPS = 30  # between a feature's values, to tell whether they lie on a grid
_LOWEST_DECILE = 0.1
_UNEVEN_GAPS = 0.3  # the lowest decile of gaps over their median: 1 on a grid, 0.15 or less off one

# The least eigenvalue of the correlation matrix.
_CORRELATED = 0.6  # under this, whitening is worth a try; benchmarks/tune.py derives it
_SINGULAR = 1e-8  # under this, the features are dependent


def resolution(samples: Array) -> tuple[Array, Array]:
    """For each feature, a spread that outliers do not sway, and the step to which it is rounded."""
    is_constant = np.ptp(samples, axis=0) == 0
    magnitudes = np.maximum(np.abs(samples[0]), _LEAST_SPREAD)
    deviations = np.where(is_constant, magnitudes, samples.std(axis=0))
    upper, lower = np.quantile(samples, _QUARTILES, axis=0)
    spreads = 2 * (upper - lower)
    spreads = np.where(spreads > 0, np.minimum(spreads, deviations), deviations)
    steps = _FINEST_STEP * spreads
    for place, feature in enumerate(samples.T):
        values = np.unique(feature)
        if 1 < values.size < _ROUNDED_SHARE * len(samples):
            steps[place] = np.median(np.diff(values))
    return spreads, steps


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
    if gaps.size < _MIN_GAPS:
        return False
    return bool(np.quantile(gaps, _LOWEST_DECILE) < _UNEVEN_GAPS * np.median(gaps))


def representative_rows(samples: Array, limit: int) -> Indices:
    """An even selection from the sorted samples, so that their order is irrelevant."""
    return np.lexsort(samples.T)[even_selection(len(samples), limit)]


def whitening(samples: Array, shares: Array) -> Array | None:
    """A map to uncorrelated features; None if they are nearly so already, or are dependent."""
    if samples.shape[1] < 2 or not np.ptp(samples, axis=0).all():
        return None
    centred = samples - shares @ samples
    deviations = np.sqrt(shares @ centred**2)
    standardised = centred / deviations
    variances, axes = np.linalg.eigh((standardised.T * shares) @ standardised)
    if not _SINGULAR < variances[0] < _CORRELATED:
        return None
    axes = axes * np.copysign(1.0, axes[0])  # LAPACK's signs are arbitrary
    return axes / np.sqrt(variances) / deviations[:, None]
