"""What may be said of a route's answer. Nothing else decides `certified`.

A solution is doubted if its point misses a constraint, if its value is not the objective at that
point, or if its lower bound is above that objective. A doubted solution loses its bound.
It is certified if its status is optimal and the gap to its bound is negligible.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import cvxpy as cp
import numpy as np

from cvxsimplex.check.feasibility import Feasibility, TypicalPoints, Violation
from cvxsimplex.check.objective import ObjectiveAtPoint
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.attributes import other_attributes
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.model.statement import Statement

_LEAST_GAP = 1e-12  # that a gap of zero is taken for


@dataclass(frozen=True)
class Verdict:
    """A solution that was checked. Its value and bound are still without the constant."""

    solution: Solution
    inspection: "Inspection"

    @cached_property
    def certified(self) -> bool:
        solution = self.solution
        return solution.status == Status.OPTIMAL and self.inspection.is_proof(solution.gap)

    @property
    def violation(self) -> Violation | None:
        return self.inspection.violation

    @property
    def doubt(self) -> str:
        return self.solution.doubt


class Check:
    """Holds solutions against a statement, at the Parameters' current values."""

    def __init__(
        self,
        statement: Statement,
        tol: float,
        typical_points: TypicalPoints,
        gap: float | None = None,
    ) -> None:
        """With a `gap`, that decides what is certified."""
        self.gap = gap
        self.statement = statement
        self.tol = tol
        self.typical_points = typical_points
        self.has_attributes = any(map(other_attributes, statement.space.variables))

    def at(self, point: Array) -> "Inspection":
        return Inspection(self, point)

    def judge(self, solution: Solution) -> Verdict:
        return Inspection(self, solution.point).judge(solution)


class Inspection(ObjectiveAtPoint):
    """The user's objective and constraints at one point."""

    def __init__(self, check: Check, point: Array) -> None:
        super().__init__(check.statement, point, check.typical_points)
        self._check = check
        self._feasibility = Feasibility(check.statement.space, point, self.at, check.typical_points)

    def judge(self, solution: Solution) -> Verdict:
        """The verdict on a solution whose point this is."""
        value = self.value
        bound = solution.lower_bound
        doubt = solution.doubt
        if self.violation is not None:
            constraint = describe(self.violation.constraint)
            doubt = f"its point misses {constraint} by {self.violation.share:.1g} of its scale"
        elif value == np.inf and solution.value < np.inf:
            doubt = "its point is outside the domain of the objective"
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
        return Verdict(replace(solution, value=value, lower_bound=bound, doubt=doubt), self)

    def is_proof(self, gap: float) -> bool:
        """A value of about zero has no relative gap, so there the objective's scale stands in."""
        check = self._check
        if check.gap is None:
            return self.is_negligible(gap, check.tol)
        if gap <= max(check.gap, _LEAST_GAP) * abs(self.whole_value):
            return True
        return self.is_negligible(abs(self.whole_value) + gap, check.tol)

    @cached_property
    def violation(self) -> Violation | None:
        """The worst one, or None if the point is feasible."""
        constraints = self._statement.all_constraints
        return self._variable_violation() or self._feasibility.worst_violation(constraints)

    @property
    def is_witness(self) -> bool:
        """Whether a point that no solver vouches for is feasible, and in each atom's domain."""
        constraints = self._statement.all_constraints
        if self._variable_violation() or not self._feasibility.meets(constraints):
            return False
        is_in_domains = self._feasibility.meets(_atom_domains(self._statement))
        return is_in_domains and bool(np.isfinite(self.value))

    def _variable_violation(self) -> Violation | None:
        if not np.isfinite(self.point).all():
            return Violation(np.inf, self._statement.space.variables[0])
        return self._feasibility.attribute_violation() if self._check.has_attributes else None


def _atom_domains(statement: Statement) -> list[cp.Constraint]:
    """The constraints that atoms imply, such as x ≥ 0 for log x."""
    domains: list[cp.Constraint] = []
    for node in nodes([statement.objective, *statement.constraints]):
        if isinstance(node, cx.Atom) and not node.is_constant():
            domains.extend(cx.atom_domain(node))
    return domains
