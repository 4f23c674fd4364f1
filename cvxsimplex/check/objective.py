"""The objective at a point, and the scale on which a difference in it is small or large.

For an objective Σ wₖ fₖ(x) + constant, the scale rests on these figures:

- The magnitude Σ |wₖ| |fₖ(x)|, at the point and at zero.
- The typical size of each term: the largest |wₖ| |fₖ| at a few typical points.
- The spread: how far the objective at those points is from its value here.

Each is computed only when a test needs it, and the tests try the cheapest figure first.
"""

from functools import cached_property

import cvxpy as cp
import numpy as np

from cvxsimplex.check.feasibility import TypicalPoints
from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions.linear import expand, is_linear
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.expressions.weights import Weights
from cvxsimplex.model.statement import Statement

_DISAGREEMENT = 1e-5  # of the objective's scale: past this, two figures contradict each other
_CANCELLATION = 1e-10  # of the terms' typical size: what a route may lose by expanding them
_ROUNDING = 1e-13  # of the objective: a difference that needs no scale to be called none
_ZERO_SCALE = 1e-3  # of the smallest term's typical size, for an optimum that has no size
_MOST_OVER_SPREAD = 100  # a larger term is mostly constant on the feasible set


class ObjectiveAtPoint:
    """The user's objective at one point, at which `at` evaluates."""

    def __init__(self, statement: Statement, point: Array, typical_points: TypicalPoints) -> None:
        self._statement = statement
        self._typical_points = typical_points
        self.point = point
        self.at = Evaluator(statement.space.unpack(point))

    @cached_property
    def value(self) -> float:
        """What the routes minimise: the signed objective without its constant."""
        return self._value_at(self.at)

    @property
    def whole_value(self) -> float:
        """The objective as the user wrote it."""
        return float(self.at(self._statement.whole_objective).real.item())

    @property
    def constant(self) -> float:
        constant = self._statement.constant
        return 0.0 if constant is None else float(self.at(constant).real.item())

    def is_negligible(self, difference: float, tol: float) -> bool:
        """Whether a difference in the objective is at most `tol` of its scale here.

        The scale is the sum of the terms' magnitudes. Constants have no part in it, and no more
        have terms that are huge but nearly constant.
        """
        difference = abs(difference)
        if not np.isfinite(difference):
            return False
        rounding = min(tol, _ROUNDING)
        if difference <= rounding * abs(self.value) or difference <= rounding * self._magnitude:
            return True
        needed_scale = difference / tol
        if needed_scale <= self._magnitude and needed_scale <= _MOST_OVER_SPREAD * self._spread:
            return True
        if needed_scale <= self._least_scale:
            return True
        return difference <= rounding**2 * self._magnitude_at_zero  # a square of rounding

    def is_contradiction(self, difference: float) -> bool:
        """Whether two figures for the objective differ by more than any solver's inaccuracy."""
        if self.is_negligible(difference, _DISAGREEMENT):
            return False
        is_cancellation = abs(difference) <= _CANCELLATION * self._typical_sizes.sum()
        return not (is_cancellation or self.is_rounding(difference))

    def is_rounding(self, difference: float) -> bool:
        """Whether a difference is no more than expanding ‖Xβ − y‖² around zero can lose."""
        if abs(difference) <= _ROUNDING * abs(self.value):
            return True
        return abs(difference) <= _ROUNDING * (self._magnitude + self._magnitude_at_zero)

    @property
    def is_near_zero(self) -> bool:
        """Whether the terms are too small beside their typical size for a solver to resolve."""
        return 0 < self._magnitude < _ZERO_SCALE * self._least_scale

    @cached_property
    def _magnitude(self) -> float:
        return float(self._term_sizes(self.at).sum())

    @cached_property
    def _magnitude_at_zero(self) -> float:
        at_zero = Evaluator(self._statement.space.unpack(np.zeros(self.point.size)))
        return self._term_sizes(at_zero).sum()

    @cached_property
    def _typical_sizes(self) -> Array:
        return np.max([self._term_sizes(at) for at in self._at_typical_points], axis=0)

    @cached_property
    def _spread(self) -> float:
        """How much the objective differs at typical points; infinite if it is constant."""
        spread = max(abs(self._value_at(at) - self.value) for at in self._at_typical_points)
        return spread if spread > _ROUNDING * self._magnitude else np.inf

    @cached_property
    def _least_scale(self) -> float:
        """The scale where the terms all but vanish, as at an exact fit."""
        sizes = self._typical_sizes
        smallest = sizes[sizes > 0].min() if sizes.any() else 1.0
        least = _ZERO_SCALE * min(smallest, _MOST_OVER_SPREAD * self._spread)
        # A steep term, such as an exponential, is astronomic at any typical point.
        return min(least, self._magnitude_at_zero or np.inf)

    @cached_property
    def _at_typical_points(self) -> list[Evaluator]:
        points = self._typical_points(self.point)
        return [Evaluator(self._statement.space.unpack(point)) for point in points]

    @cached_property
    def _terms(self) -> list[tuple[cp.Expression, Array]]:
        """Each atom that varies, with its weights' magnitudes."""
        leaves = expand(self._statement.objective, Weights(), stop=is_linear)
        return [(atom, np.abs(weights.row())) for atom, weights in leaves if not atom.is_constant()]

    def _term_sizes(self, at: Evaluator) -> Array:
        """|wₖ| |fₖ| for each term, without the entries that are not finite."""
        sizes = []
        for atom, weights in self._terms:
            entries = np.abs(at(atom)).ravel()
            sizes.append(weights @ np.where(entries < np.inf, entries, 0.0))
        return np.array(sizes)

    def _value_at(self, at: Evaluator) -> float:
        value = self._statement.sign * at(self._statement.objective).real.item()
        return np.inf if np.isnan(value) else value
