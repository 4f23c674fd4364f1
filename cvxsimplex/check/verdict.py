"""What may be said of a route's answer. Nothing else decides `certified`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxsimplex.check.feasibility import Feasibility, Violation
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.attributes import other_attributes
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.linear import Weights, expand, is_linear
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.model.statement import Statement

_DISAGREEMENT = 1e-5  # of the objective's scale: past this, two figures contradict each other
_CANCELLATION = 1e-10  # of the terms' typical size: what a route may lose by expanding them
_ROUNDING = 1e-13  # of the objective: a difference that needs no scale to be called none
_ZERO_SCALE = 1e-3  # of the smallest term's typical size, for an optimum that has no size
_MOST_OVER_SPREAD = 100  # a larger term is mostly constant on the feasible set


@dataclass(frozen=True)
class Verdict:
    """An solution that was checked. Its value and bound are still without the constant."""

    solution: Solution
    certified: bool
    inspection: "Inspection"

    @property
    def violation(self) -> Violation | None:
        return self.inspection.violation

    @property
    def doubt(self) -> str:
        return self.solution.doubt


class Check:
    """Holds outcomes against a statement, at the Parameters' current values.

    Given a solution, `typical_points` gives a few other points on the sets, with the other
    variables at their expected sizes. It is asked only in doubtful cases.
    """

    def __init__(
        self, statement: Statement, tol: float, typical_points: Callable[[Array], list[Array]]
    ) -> None:
        self.statement, self.tol, self.typical_points = statement, tol, typical_points
        self.has_attributes = any(map(other_attributes, statement.space.variables))

    def at(self, point: Array) -> "Inspection":
        return Inspection(self, point)

    def judge(self, solution: Solution, certify: bool = True) -> Verdict:
        return self.at(solution.point).judge(solution, certify)


class Inspection:
    """The user's objective and constraints at one point."""

    def __init__(self, check: Check, point: Array) -> None:
        self._check, self._statement, self.point = check, check.statement, point
        self.at = Evaluator(self._statement.space.unpack(point))
        self._feasibility = Feasibility(self._statement.space, point, self.at, check.typical_points)

    def judge(self, solution: Solution, certify: bool = True) -> Verdict:
        value, bound, doubt = self.value, solution.lower_bound, solution.doubt
        if self.violation is not None:
            share, constraint = self.violation.share, self.violation.constraint
            doubt = f"its point misses {describe(constraint)} by {share:.1g} of its scale"
        elif self.is_contradiction(value - solution.value):
            doubt = "its value is not that of the objective at its point"
        elif solution.has_bound:
            if self.is_rounding(value - solution.value):
                bound += value - solution.value  # a gap is more exact than an expanded square
            if bound > value and self.is_contradiction(bound - value):
                doubt = "its bound is beyond the objective at its point"
            bound = value - abs(value - bound)  # the two are known only as well as they agree
        if doubt or not np.isfinite(bound):
            bound = -np.inf
        certified = (
            certify
            and solution.status == Status.OPTIMAL
            and self.is_negligible(value - bound, self._check.tol)
        )
        checked = replace(solution, value=value, lower_bound=bound, doubt=doubt)
        return Verdict(checked, certified, self)

    @cached_property
    def value(self) -> float:
        """What the routes minimise: the signed objective without its constant."""
        return self._objective(self.at)

    @property
    def whole_value(self) -> float:
        """The objective as the user wrote it."""
        return float(self.at(self._statement.whole_objective).real.item())

    @property
    def constant(self) -> float:
        constant = self._statement.constant
        return 0.0 if constant is None else float(self.at(constant).real.item())

    @cached_property
    def violation(self) -> Violation | None:
        limits = self._statement.constraints + self._statement.size_limits
        return self._breaks_a_variable or self._feasibility.worst(limits)

    @property
    def _breaks_a_variable(self) -> Violation | None:
        if not np.isfinite(self.point).all():
            return Violation(np.inf, self._statement.space.variables[0])
        return self._feasibility.of_attributes() if self._check.has_attributes else None

    @property
    def is_witness(self) -> bool:
        """Whether a point that no solver vouches for is feasible, and in each atom's domain."""
        limits = self._statement.constraints + self._statement.size_limits
        if self._breaks_a_variable or not self._feasibility.meets(limits):
            return False
        roots = [self._statement.objective, *self._statement.constraints]
        atoms = (n for n in nodes(roots) if isinstance(n, cx.Atom) and not n.is_constant())
        domains = [limit for atom in atoms for limit in cx.atom_domain(atom)]
        return self._feasibility.meets(domains) and bool(np.isfinite(self.value))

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
        least = difference / tol  # the scale that the difference needs
        is_under_terms = least <= self._magnitude and least <= _MOST_OVER_SPREAD * self._spread
        if is_under_terms or least <= self._least_scale:
            return True
        return difference <= rounding**2 * self._sizes_at_zero.sum()  # a square of rounding

    @property
    def is_near_zero(self) -> bool:
        """Whether the terms are too small beside their typical size for a solver to resolve."""
        return 0 < self._magnitude < _ZERO_SCALE * self._least_scale

    def is_contradiction(self, difference: float) -> bool:
        """Whether two figures for the objective differ by more than any solver's inaccuracy."""
        if self.is_negligible(difference, _DISAGREEMENT):
            return False
        is_small = abs(difference) <= _CANCELLATION * self._typical_sizes.sum()
        return not (is_small or self.is_rounding(difference))

    def is_rounding(self, difference: float) -> bool:
        """Whether a difference is no more than expanding ‖Xβ − y‖² around zero can lose."""
        if abs(difference) <= _ROUNDING * abs(self.value):
            return True
        return abs(difference) <= _ROUNDING * (self._magnitude + self._sizes_at_zero.sum())

    @cached_property
    def _sizes_at_zero(self) -> Array:
        return self._term_sizes(Evaluator(self._statement.space.unpack(np.zeros(self.point.size))))

    def _objective(self, at: Evaluator) -> float:
        value = self._statement.sign * at(self._statement.objective).real.item()
        return np.inf if np.isnan(value) else value

    @cached_property
    def _terms(self) -> list[tuple[Any, Array]]:
        """Each atom that varies, with its weights' magnitudes."""
        leaves = expand(self._statement.objective, Weights(), stop=is_linear)
        return [(atom, np.abs(own.row())) for atom, own in leaves if not atom.is_constant()]

    def _term_sizes(self, at: Evaluator) -> Array:
        entries = (np.abs(at(atom)).ravel() for atom, _ in self._terms)
        finite = (np.where(own < np.inf, own, 0.0) for own in entries)
        return np.array([weights @ own for (_, weights), own in zip(self._terms, finite)])

    @cached_property
    def _magnitude(self) -> float:
        return float(self._term_sizes(self.at).sum())

    @cached_property
    def _spread(self) -> float:
        """How much the objective differs at typical points; infinite if it is constant."""
        spread = max(abs(self._objective(at) - self.value) for at in self._elsewhere)
        return spread if spread > _ROUNDING * self._magnitude else np.inf

    @cached_property
    def _typical_sizes(self) -> Array:
        return np.max([self._term_sizes(at) for at in self._elsewhere], axis=0)

    @cached_property
    def _least_scale(self) -> float:
        sizes = self._typical_sizes
        smallest = sizes[sizes > 0].min() if sizes.any() else 1.0
        return _ZERO_SCALE * min(smallest, _MOST_OVER_SPREAD * self._spread)

    @cached_property
    def _elsewhere(self) -> list[Evaluator]:
        points = self._check.typical_points(self.point)
        return [Evaluator(self._statement.space.unpack(point)) for point in points]
