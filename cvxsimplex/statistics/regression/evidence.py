"""Whether the criterion's sparse choice promises a lower error than the risk minimiser.

RIC takes the truth to be exactly sparse. Real truths often are not, and the weights that it drops
then cost more than the noise that it spares. Such a truth leaves weights close to the cut, so the
choice is believed only if its weights stand well clear of it.
"""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.results.result import Selection
from cvxsimplex.statistics.regression import criteria as selection
from cvxsimplex.statistics.regression.problem import Regression

# benchmarks/tune.py derives these. A larger choice is itself more evidence.
_LEAST_MARGIN = 5.0  # of every weight; or else both of the following
_LOWER_MARGIN = 2.0  # three quarters of the weights have 1 + this / size
_CP_DEVIATIONS = 10.0  # Mallows' Cp favours the choice by ½ + this / size deviations
_MOST_DEVIATIONS = 3.5  # of χ², by which the choice may fit worse than the minimiser
_MOST_SHARE = 1 / 3  # of the rows; past this size the residuals say too little of the noise
_FEW_ROWS = 4  # margins shrink by 1 + this / spare rows, as the tails of t grow over the normal's
_BLIND_MARGIN = 2.0  # for those three quarters, where the minimiser cannot give σ
_EIGENVALUE_GAP = 2.0  # the least ratio of two eigenvalues between which a rank may end
_CP_FACTOR = 2.3  # Mallows' 2, with some room for the criterion's own noise


@dataclass(frozen=True)
class Evidence:
    """Risks are in units of σ² / n.

    Attributes:
        margins: For each weight, the least rise in risk from dropping it or from putting another
            column in its place, as a multiple of the criterion's price for one weight.
        saved: The minimiser's degrees of freedom, less the choice's.
        lost: The choice's risk, less the minimiser's.
    """

    margins: np.ndarray
    saved: float
    lost: float
    has_rows_to_spare: bool
    is_blind: bool

    @classmethod
    def of(cls, problem: Regression, choice: Selection, is_estimated: bool) -> "Evidence":
        risk, size = choice.path.objectives[choice.index], choice.path.sizes[choice.index]
        unit, spare = (choice.sigma or 0.0) ** 2 / problem.n, max(problem.n - size, 1.0)
        price = max(unit, risk / (spare + 1)) * problem.price(1) * (1 + _FEW_ROWS / spare)
        return cls(
            problem.margins(choice.solution) / (price or 1.0),
            max(
                problem.degrees_of_freedom(problem.erm) - problem.domain.degrees_of_freedom(size),
                0.0,
            ),
            (risk - problem.risk.value(problem.erm)) / unit,
            size <= _MOST_SHARE * problem.n + 1,
            is_estimated and np.isnan(selection.first_sigma(problem)),
        )

    def is_clear(self) -> bool:
        deviation = np.sqrt(2 * self.saved)
        fits = self.lost <= self.saved + _MOST_DEVIATIONS * deviation + 2
        if self.margins.min() >= _LEAST_MARGIN and fits:
            return self.has_rows_to_spare
        size = self.margins.size
        needed = max(1 + _LOWER_MARGIN / size, _BLIND_MARGIN * self.is_blind)
        is_mostly_clear = np.quantile(self.margins, 0.25, method="lower") >= needed
        wins_on_cp = 2 * self.saved - self.lost >= (0.5 + _CP_DEVIATIONS / size) * deviation > 0
        return bool(is_mostly_clear and wins_on_cp and self.has_rows_to_spare)


def is_trustworthy(problem: Regression, choice: Selection, is_estimated: bool) -> bool:
    risk, size = choice.path.objectives[choice.index], choice.path.sizes[choice.index]
    if not choice.sigma or risk <= problem.rounding:
        return True
    if problem.refit_keeps_frame:
        return Evidence.of(problem, choice, is_estimated).is_clear()
    weights = np.append(problem.domain.spectrum(problem.erm), 0.0)
    if weights[size - 1] < _EIGENVALUE_GAP * weights[size]:
        return False  # the cut runs through the eigenvalues of a mixed state
    saved = max(
        problem.degrees_of_freedom(problem.erm) - problem.domain.degrees_of_freedom(size), 0.0
    )
    lost = (risk - problem.risk.value(problem.erm)) * problem.n / choice.sigma**2
    return bool(lost <= _CP_FACTOR * saved + 1e-6)
