"""A warning for targets that are plainly no mixture of the columns, as when their units differ.

The fitted values ŷ are held against the line a + b ŷ, which is free of the simplex's level and
scale. A target fails if that line fits better both significantly, by an F-test, and plainly.
"""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Matrix
from cvxsimplex.core.errors import ModelWarning, warn
from cvxsimplex.statistics.rows import effective_count, even_selection

_MAX_TARGETS = 64  # of more, an even selection is checked
_SIGNIFICANT_GAIN = 40.0  # in a statistic that is like χ² with two degrees of freedom
_PLAIN_FACTOR = 2.0  # by which the risk must fall, or b must differ from 1
_MIN_SPARE_ROWS = 6  # under which no gain is significant
_ROUNDING = 1e-12  # of the mean square of y
_TINY = 1e-300  # the variance that stands in for that of a constant fit


def warn_if_no_mixture(
    X: Matrix, y: Array, coef: Array, intercept: Coefficients, shares: Array
) -> None:
    """Warn if most targets fail. `shares` weigh the rows."""
    checked = even_selection(y[0].size, _MAX_TARGETS)
    Y = y.reshape(len(y), -1)[:, checked]
    fitted = X @ np.atleast_2d(coef)[checked].T + np.atleast_1d(intercept)[checked]
    risks = shares @ (Y - fitted) ** 2
    lines = _fit_lines(fitted, Y, shares)

    spare_rows = effective_count(shares) - 2
    needed_gains = _SIGNIFICANT_GAIN * lines.risks + _ROUNDING * (shares @ Y**2)
    is_significant = (risks - lines.risks) * spare_rows > needed_gains
    is_off_scale = (lines.scales > _PLAIN_FACTOR) | (lines.scales < 1 / _PLAIN_FACTOR)
    is_plain = is_off_scale | (lines.risks < risks / _PLAIN_FACTOR)
    fails = is_significant & is_plain
    if spare_rows >= _MIN_SPARE_ROWS and np.mean(fails) > 0.5:
        first = np.argmax(fails)
        warn(
            f"y is no mixture of the columns of X: it is nearer to {lines.scales[first]:.3g} "
            f"times the fit, plus {lines.offsets[first]:.3g}. Check the units, or set "
            "fit_intercept=True for a level.",
            ModelWarning,
        )


@dataclass(frozen=True, eq=False)
class _Lines:
    """For each target a, b, and the mean squared residual of a + b ŷ."""

    offsets: Array
    scales: Array
    risks: Array


def _fit_lines(fitted: Array, Y: Array, shares: Array) -> _Lines:
    fitted_means = shares @ fitted
    means = shares @ Y
    centred_fit = fitted - fitted_means
    centred = Y - means
    variances = np.maximum(shares @ centred_fit**2, _TINY)
    scales = shares @ (centred_fit * centred) / variances
    risks = shares @ (centred - scales * centred_fit) ** 2
    return _Lines(means - scales * fitted_means, scales, risks)
