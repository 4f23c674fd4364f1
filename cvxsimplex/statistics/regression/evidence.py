"""Whether the criterion's sparse choice promises a lower error than the risk minimiser.

RIC takes the truth to be exactly sparse. Real truths often are not, and the weights that it drops
then cost more than the noise that it spares. Such a truth leaves weights close to the cut, so the
choice is believed only if its weights stand well clear of it.

Let d be the degrees of freedom that the choice saves, and Δ its excess risk in units of σ² / n.
Were the choice true, Δ would be about χ² with mean d and standard deviation √(2d). Mallows' Cp
favours the choice by 2d − Δ.
"""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.results.result import Selection
from cvxsimplex.statistics.regression import criteria
from cvxsimplex.statistics.regression.problem import Regression
from cvxsimplex.statistics.regression.trace import TraceRegression

# benchmarks/tune.py derives these. A larger choice is itself more evidence.
_CLEAR_MARGIN = 5.0  # every weight has this margin; or else both of the following hold
_QUARTILE_MARGIN = 2.0  # three quarters of the weights have a margin of 1 + this / size
_CP_DEVIATIONS = 10.0  # Mallows' Cp favours the choice by ½ + this / size deviations
_MAX_DEVIATIONS = 3.5  # of χ², by which the choice may fit worse than the minimiser
_MAX_SIZE_SHARE = 1 / 3  # of the rows; past this size the residuals say too little of the noise
_FEW_ROWS = 4  # margins shrink by 1 + this / spare rows, as the tails of t grow over the normal's
_MARGIN_WITHOUT_SIGMA = 2.0  # for those three quarters, where the minimiser cannot give σ
_EIGENVALUE_GAP = 2.0  # the least ratio of two eigenvalues between which a rank may end
_CP_FACTOR = 2.3  # Mallows' 2, with some room for the criterion's noise

_LOWER_QUARTILE = 0.25
_EXCESS_ROUNDING = 1e-6  # of σ² / n


def is_trustworthy(problem: Regression, choice: Selection, is_estimated: bool) -> bool:
    """Whether to keep `choice` in place of the minimiser. `is_estimated` is said of its σ."""
    risk = choice.path.objectives[choice.index]
    if not choice.sigma or risk <= problem.rounding:
        return True
    size = choice.path.sizes[choice.index]
    saved = problem.degrees_of_freedom(problem.erm) - problem.domain.degrees_of_freedom(size)
    unit = choice.sigma**2 / problem.n
    comparison = _Comparison(size, max(saved, 0.0), (risk - problem.least_risk) / unit)
    if isinstance(problem, TraceRegression):
        return _is_rank_clear(problem, comparison)
    if size > _MAX_SIZE_SHARE * problem.n + 1:
        return False
    margins = problem.margins(choice.solution) / _penalty_per_weight(problem, size, risk, unit)
    lacks_sigma = is_estimated and np.isnan(criteria.reliable_residual_sigma(problem))
    return _is_support_clear(margins, comparison, lacks_sigma)


@dataclass(frozen=True)
class _Comparison:
    """A choice of this `size`, against the minimiser."""

    size: int
    saved: float  # d
    excess: float  # Δ


def _penalty_per_weight(problem: Regression, size: int, risk: float, unit: float) -> float:
    """The criterion's, or more if the choice's residual shows more noise or has few rows."""
    spare_rows = max(problem.n - size, 1.0)
    cautious_unit = max(unit, risk / (spare_rows + 1))
    penalty = cautious_unit * problem.penalty(1) * (1 + _FEW_ROWS / spare_rows)
    return penalty or 1.0


def _is_support_clear(margins: Array, comparison: _Comparison, lacks_sigma: bool) -> bool:
    """A weight's margin is the least rise in risk from dropping or replacing its column.

    `margins` are multiples of the criterion's penalty for one weight.
    """
    deviation = np.sqrt(2 * comparison.saved)
    fits_well = comparison.excess <= comparison.saved + _MAX_DEVIATIONS * deviation + 2
    if fits_well and margins.min() >= _CLEAR_MARGIN:
        return True
    needed_margin = 1 + _QUARTILE_MARGIN / margins.size
    if lacks_sigma:
        needed_margin = max(needed_margin, _MARGIN_WITHOUT_SIGMA)
    is_mostly_clear = np.quantile(margins, _LOWER_QUARTILE, method="lower") >= needed_margin
    cp_gain = 2 * comparison.saved - comparison.excess
    needed_gain = (0.5 + _CP_DEVIATIONS / margins.size) * deviation
    return bool(is_mostly_clear and cp_gain >= needed_gain > 0)


def _is_rank_clear(problem: TraceRegression, comparison: _Comparison) -> bool:
    eigenvalues = np.append(problem.domain.spectrum(problem.erm), 0.0)
    if eigenvalues[comparison.size - 1] < _EIGENVALUE_GAP * eigenvalues[comparison.size]:
        return False  # the cut runs through the eigenvalues of a mixed state
    return bool(comparison.excess <= _CP_FACTOR * comparison.saved + _EXCESS_ROUNDING)
