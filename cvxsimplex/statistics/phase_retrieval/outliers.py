"""Measurements to leave out of a fit, such as hot and dead pixels."""

import numpy as np
from scipy.special import ndtri

from cvxsimplex.core.arrays import Array, Mask

_MAX_SHARE = 0.05  # of the measurements
_BRIGHT = 2.5  # times ln n and the mean; the largest of n squared normals is near 2 ln n
_DEVIATIONS = 6.0  # of the errors, from which one is an outlier
_LEAST_ERROR = 0.2  # of the mean intensity; it keeps rounding from making outliers
_DARK = 0.01  # of the mean intensity
_MEDIAN_OF_NORMAL_MAGNITUDE = ndtri(0.75)


def too_bright(y: Array) -> Mask:
    """Intensities far above what their mean makes likely. A fit may show them to be right."""
    ordered = np.sort(np.maximum(y, 0.0))
    n_kept = y.size - int(_MAX_SHARE * y.size)
    ceiling = ordered[n_kept - 1]
    winsorised_mean = np.minimum(ordered, ceiling).mean()
    if np.median(ordered) <= _DARK * winsorised_mean:  # most rows are dark, so the mean says little
        return np.zeros(y.size, bool)
    return np.abs(y) > max(_BRIGHT * np.log(y.size) * winsorised_mean, ceiling)


def lit_rows(fitted: Array) -> Mask:
    """Under a sparse X most rows see none of the signal, and so tell little of its noise."""
    return fitted >= min(_DARK, fitted.max())


def unexplained_by(errors: Array, fitted: Array, weights: Array) -> Mask:
    """Errors past six deviations, as the median gives those. Intensities have a mean of one."""
    sizes = np.abs(errors * weights)
    deviation = (
        max(np.median(sizes), np.median(sizes[lit_rows(fitted)])) / _MEDIAN_OF_NORMAL_MAGNITUDE
    )
    ceiling = np.quantile(sizes, 1 - _MAX_SHARE, method="higher")
    return (sizes > max(_DEVIATIONS * deviation, ceiling)) & (np.abs(errors) > _LEAST_ERROR)
