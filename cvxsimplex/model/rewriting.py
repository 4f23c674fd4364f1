"""Constraints that are not convex as written, and that plain algebra removes or mends.

- An equality t = g(x) that defines a variable goes, and g takes the place of t.
- A limit f / g ≤ c on a ratio becomes f ≤ c g, which is the same where g is positive.
"""

import copy
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.solution import Duals
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.attributes import other_attributes
from cvxsimplex.expressions.calculus import Differentiator
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.linear import expand, is_linear
from cvxsimplex.expressions.products import as_ratio
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.trees import Node, nodes, without_constant
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.expressions.weights import Weights
from cvxsimplex.language.norm0 import is_count
from cvxsimplex.model.lifting import substituted
from cvxsimplex.model.statement import Statement


@dataclass(frozen=True)
class _Definition:
    """The constraint at `place` is sign · (variable − expr) = 0."""

    place: int
    variable: cp.Variable
    expr: cp.Expression
    sign: float


class Rewriting:
    """One such step. The rewritten statement may have more to take.

    Attributes:
        is_exact: Whether it has all the feasible points. It lacks those with a negative g.
    """

    def __init__(
        self, given: Statement, definition: _Definition | None, ratios: dict[int, "_RatioLimit"]
    ) -> None:
        self._given = given
        self._definition = definition
        self._ratios = ratios
        self.statement = statement = copy.copy(given)
        constraints = list(given.constraints)
        for place, ratio in ratios.items():
            constraints[place] = ratio.multiplied_out
        unsigned = [r.denominator for r in ratios.values() if not r.denominator.is_nonneg()]
        constraints += [g >= 0 for g in unsigned if g.is_concave()]
        self.is_exact = not unsigned
        if definition is not None:
            replacements = {id(definition.variable): definition.expr}
            del constraints[definition.place]
            constraints = [substituted(constraint, replacements) for constraint in constraints]
            statement.objective = substituted(given.objective, replacements)
            statement.whole_objective = substituted(given.whole_objective, replacements)
            statement.sets = [(s, _shifted(at, definition.place)) for s, at in given.sets]
            others = [x for x in given.space.variables if x is not definition.variable]
            statement.space = Coordinates(others)
        statement.constraints = constraints

    @classmethod
    def of(cls, given: Statement) -> "Rewriting | None":
        nonconvex = {place: c for place, c in enumerate(given.constraints) if not c.is_dcp()}
        for place, constraint in nonconvex.items():
            if (definition := _definition(given, place, constraint)) is not None:
                return cls(given, definition, {})
        limits = {place: _RatioLimit.of(constraint) for place, constraint in nonconvex.items()}
        ratios = {place: limit for place, limit in limits.items() if limit is not None}
        return cls(given, None, ratios) if ratios else None

    def rewritten_point(self, given: Array) -> Array:
        return self.statement.space.pack(self._given.space.unpack(given))

    def given_point(self, rewritten: Array) -> Array:
        values = self.statement.space.unpack(rewritten)
        if (definition := self._definition) is not None:
            values[definition.variable.id] = Evaluator(dict(values))(definition.expr)
        return self._given.space.pack(values)

    def given_duals(self, rewritten: Duals, point: Array) -> Duals:
        """`point` is the solution of the given statement."""
        at = Differentiator(self._given.space.unpack(point))
        duals = list(rewritten)
        for place, ratio in self._ratios.items():
            if duals[place] is not None:
                duals[place] = duals[place] * at(ratio.denominator)
        if (definition := self._definition) is not None:
            duals.insert(definition.place, None)
            duals[definition.place] = self._dual_of(definition, duals, at)
        return duals[: len(self._given.constraints)]

    def _dual_of(self, definition: _Definition, duals: Duals, at: Differentiator) -> Array | None:
        """The one that makes the Lagrangian stationary in the variable."""
        given = self._given
        variable = definition.variable
        gradient = at.gradient(given.objective, np.array([given.sign]), given.space)
        for place, (constraint, dual) in enumerate(zip(given.constraints, duals)):
            if place == definition.place or not _holds(constraint, variable):
                continue
            if dual is None or (row := oriented(constraint)) is None:
                return None
            gradient = gradient + at.gradient(row.expr, row.sign * np.ravel(dual), given.space)
        return -definition.sign * gradient[given.space.places[variable.id]].reshape(variable.shape)


@dataclass(frozen=True)
class _RatioLimit:
    multiplied_out: cp.Constraint
    denominator: cp.Expression

    @classmethod
    def of(cls, constraint: cp.Constraint) -> "_RatioLimit | None":
        """None unless all that varies is one ratio, or a multiple of one."""
        if not isinstance(constraint, cx.Inequality | cx.Equality):
            return None
        terms = [without_constant(side) for side in constraint.args]
        ratios = [None if side.is_constant() else scaled_ratio(side) for side, _ in terms]
        found = [ratio for ratio in ratios if ratio is not None]
        if len(found) != 1 or not any(side.is_constant() for side in constraint.args):
            return None
        ((numerator, denominator),) = found
        sides = [
            cp.multiply(side, denominator) if ratio is None else numerator
            for (side, _), ratio in zip(terms, ratios)
        ]
        for place, (_, offset) in enumerate(terms):
            if offset is not None:
                sides[place] = sides[place] + cp.multiply(offset, denominator)
        return cls(type(constraint)(*sides), denominator)


def scaled_ratio(expr: cp.Expression) -> tuple[cp.Expression, cp.Expression] | None:
    """(f, g) if the expression is f / g, with any constant factor in f."""
    if (ratio := as_ratio(expr)) is not None:
        return ratio
    varying = [arg for arg in expr.args if not arg.is_constant()]
    is_multiple = isinstance(expr, cx.NegExpression | cp.multiply | cx.DivExpression)
    if not is_multiple or len(varying) != 1 or (inner := scaled_ratio(varying[0])) is None:
        return None
    if isinstance(expr, cx.DivExpression) and varying[0] is expr.args[1]:
        return None
    numerator, denominator = inner
    return expr.copy([numerator if arg is varying[0] else arg for arg in expr.args]), denominator


def _definition(given: Statement, place: int, constraint: cp.Constraint) -> _Definition | None:
    if not isinstance(constraint, cx.Equality) or constraint.is_complex():
        return None
    for sign, (variable, expr) in ((1.0, constraint.args), (-1.0, constraint.args[::-1])):
        if not isinstance(variable, cp.Variable) or variable.shape != expr.shape:
            continue
        is_special = other_attributes(variable) or variable.id in given.hermitian
        if is_special or _holds(expr, variable) or any(map(is_count, nodes(expr))):
            continue
        if _stands_in_sums_only(given, variable):
            return _Definition(place, variable, expr, sign)
    return None


def _stands_in_sums_only(given: Statement, variable: cp.Variable) -> bool:
    """Whether it is in no set, count or cone, and under no nonlinear atom."""
    others = [*given.size_limits, *given.count_limits, *(s.argument for s, _ in given.sets)]
    rows = [oriented(c) for c in given.constraints if _holds(c, variable)]
    if any(_holds(other, variable) for other in others) or not all(rows):
        return False
    sums = [given.objective, *(row.expr for row in rows if row is not None)]
    terms = (term for expr in sums for term, _ in expand(expr, Weights(), is_linear))
    return all(is_linear(term) or not _holds(term, variable) for term in terms)


def _holds(root: Node, variable: cp.Variable) -> bool:
    return any(other is variable for other in root.variables())


def _shifted(place: slice, removed: int) -> slice:
    return place if place.start <= removed else slice(place.start - 1, place.stop - 1)
