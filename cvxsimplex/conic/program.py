"""A problem in scaled form, from which the convex subproblems are made."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.conditions import Dual, read_condition
from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.conic.scaling import Scaling
from cvxsimplex.conic.units import Units
from cvxsimplex.core.arrays import Array, Coefficients
from cvxsimplex.core.solution import Duals
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.calculus import Differentiator
from cvxsimplex.expressions.curvature import Split, weighted
from cvxsimplex.expressions.dcp_forms import resolve
from cvxsimplex.expressions.linear import constant
from cvxsimplex.expressions.products import is_product, split_products
from cvxsimplex.expressions.trees import Node, nodes, rebuilt
from cvxsimplex.language.sets import real_rows
from cvxsimplex.model.statement import Statement

_LONG_RESIDUAL = 30  # entries, from which an absolute value is written with fewer rows


class Program:
    """The statement at its Parameters' current values. Points are in the scaling's units.

    With `near`, it is scaled around that solution. With `as_written`, every unit is one.

    Attributes:
        constraints: The `n_stated` of the statement, then those that keep its terms defined.
        conditions: The same constraints, each with its scale.
        units: Of the coordinates. A point times these is in the user's units.
        objective_unit: A solver is given the objective divided by this.
    """

    def __init__(
        self, statement: Statement, near: Array | None = None, as_written: bool = False
    ) -> None:
        self.space = statement.space
        self._definitions = statement.definitions
        self.n_given_coordinates = self.space.size - sum(t.size for t, _ in self._definitions)
        objective, *stated = _without_products(statement)
        self.split = Split.of(objective, statement.sign)
        self.n_stated = len(statement.constraints)
        constraints = [*stated, *self.split.domains]
        self.nonconvex_constraints = [limit for limit in constraints if not limit.is_dcp()]
        self.constraints = constraints + _convex_domains(self.nonconvex_constraints)
        self.geometry = Geometry(self.constraints, self.space, statement.hermitian)
        self.scaling = Scaling(self.split, self.constraints, self.geometry, near, as_written)
        self.magnitudes = self.scaling.magnitudes
        self.units = self.scaling.units.of_coordinates
        self.objective_unit = self.magnitudes.objective_unit
        self.conditions = [read_condition(limit, self.magnitudes) for limit in self.constraints]
        self._last_evaluated: tuple[bytes, Differentiator | None] = (b"", None)

    def at(self, point: Array) -> Differentiator:
        """The same evaluator while the point stays the same, so that no term is computed twice."""
        key = point.tobytes()
        last_key, evaluator = self._last_evaluated  # one pair, because threads share a program
        if key != last_key or evaluator is None:
            evaluator = Differentiator(self.space.unpack(point * self.units))
            self._last_evaluated = (key, evaluator)
        return evaluator

    def objective(self, point: Array) -> float:
        """In the user's units; infinite where it is not defined."""
        at = self.at(point)
        total = sum(weight / (at(below).item() or np.nan) for weight, below in self.split.inverses)
        for term in self.split.convex + self.split.concave:
            is_used = term.weights != 0
            total += (term.weights[is_used] @ at(term.atom).ravel()[is_used]).real
        return np.inf if np.isnan(total) else float(total)

    def largest_term(self, point: Array) -> float:
        """The magnitude of the objective's largest term."""
        return self.magnitudes.of_largest_term(self.at(point))

    def gradient(self, atom: cp.Expression, weights: Array, point: Array) -> Array:
        """That of weights · atom, in the scaled point."""
        return self.at(point).gradient(atom, weights, self.space) * self.units

    def violation(self, point: Array) -> float:
        """The largest violation of a constraint, relative to its scale."""
        at = self.at(point)
        return max([0.0, *(condition.violation(at) for condition in self.conditions)])

    def with_definitions(self, point: Array) -> Array:
        """With each variable that stands for an expression at that expression's value."""
        if not self._definitions:
            return point
        values = self.space.unpack(point * self.units)
        at = self.at(point)
        defined = {variable.id: at(expr) for variable, expr in self._definitions}
        return self.space.pack(values | defined) / self.units

    @property
    def has_only_definitions(self) -> bool:
        """Whether its nonconvex constraints are all of that kind."""
        return len(self.nonconvex_constraints) <= len(self._definitions)

    # With the next three, a program is a `NonconvexObjective`.

    @property
    def is_convex(self) -> bool:
        """Whether its objective is."""
        return self.split.is_convex

    def concave_gradient(self, x: Array) -> Coefficients:
        return sum(self.gradient(term.atom, term.weights, x) for term in self.split.concave)

    @property
    def inverse_terms(self) -> list["_InverseTerm"]:
        return [_InverseTerm(self, weight, below) for weight, below in self.split.inverses]

    # What a solver is given, and the way back from its answer.

    @cached_property
    def point_expr(self) -> cp.Expression:
        """The point, as an expression in the scaled variables."""
        return coordinates_of(self.scaling.scaled_variables.values())

    @cached_property
    def convex_part(self) -> cp.Expression:
        """The objective's convex terms that vary, in its unit."""
        terms = []
        for term in self.split.convex:
            if not term.atom.is_constant():
                atom = _with_fewer_rows(self.scaling.rewrite(term.atom))
                terms.append(weighted(atom, term.weights / self.objective_unit))
        return cx.AddExpression(terms) if terms else cp.Constant(0.0)

    @cached_property
    def constant(self) -> float:
        """The terms that `convex_part` leaves out, in the user's units."""
        terms = (term for term in self.split.convex if term.atom.is_constant())
        return sum(float((term.weights @ constant(term.atom).ravel()).real) for term in terms)

    @cached_property
    def scaled_constraints(self) -> list[cp.Constraint | None]:
        """The convex constraints on the scaled variables, with None in place of the others."""
        return [
            condition.scaled(self.scaling) if constraint.is_dcp() else None
            for constraint, condition in zip(self.constraints, self.conditions)
        ]

    def point_of(self, solution: cx.Solution) -> Array:
        """Variables that the solver was not given are zero."""
        space = self.scaling.scaled_space
        zeros = {variable.id: np.zeros(variable.shape) for variable in space.variables}
        return space.pack(zeros | solution.primal_vars)

    def user_duals(self, scaled_duals: Sequence[Dual | None]) -> Duals:
        """The constraints' dual values, from those of their scaled forms."""
        return [
            None if dual is None else condition.user_dual(dual, self.objective_unit)
            for condition, dual in zip(self.conditions, scaled_duals)
        ]


@dataclass(frozen=True)
class _InverseTerm:
    """weight / expr."""

    program: Program
    weight: float
    expr: cp.Expression

    def denominator(self, x: Array) -> tuple[float, Array]:
        value = self.program.at(x)(self.expr).item()
        gradient = self.program.gradient(self.expr, np.ones(1), x)
        return value, gradient


def _without_products(statement: Statement) -> list[Node]:
    """The objective and then the constraints, resolved."""
    roots = [resolve(root) for root in (statement.objective, *statement.constraints)]
    nonconvex = [root for root in roots if not root.is_dcp()]
    if not any(map(is_product, nodes(nonconvex))):
        return roots
    geometry = Geometry(roots[1:], statement.space, statement.hermitian)
    units = Units.inferred(roots, geometry, set()).of_variable
    return [split_products(root, units) for root in roots]


def _convex_domains(constraints: list[cp.Constraint]) -> list[cp.Constraint]:
    """Where the constraints' terms are defined, which their tangents forget."""
    sides = [side for constraint in constraints for side in constraint.args]
    return [limit for side in sides for limit in side.domain if limit.is_dcp()]


def coordinates_of(variables: Iterable[cp.Variable]) -> cp.Expression:
    """A real vector, in which a complex variable's real and imaginary parts alternate."""
    rows = map(real_rows, variables)
    flat = [parts[0] if len(parts) == 1 else cp.vec(cp.vstack(parts), order="F") for parts in rows]
    return flat[0] if len(flat) == 1 else cp.hstack(flat)


def _with_fewer_rows(term: cp.Expression) -> cp.Expression:
    """Write |r| as 2 max(r, 0) − r, so that a solver factors the data in r once and not twice."""
    if isinstance(term, cp.multiply):  # the scale of the atom
        return rebuilt(term, _with_fewer_rows)
    if not isinstance(term, cp.abs | cp.norm1):
        return term
    residual = term.args[0]
    if residual.size < _LONG_RESIDUAL or residual.is_complex() or not residual.is_affine():
        return term
    entries = 2 * cp.pos(residual) - residual
    if isinstance(term, cp.abs):
        return entries
    return cp.sum(entries, axis=term.axis, keepdims=term.keepdims)
