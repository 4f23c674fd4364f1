"""A statement with further variables, which stand for terms that no rule reads as they are."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

import cvxpy as cp

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.solution import Duals, Solution
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.trees import Node, nodes, rebuilt
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.model.statement import Statement, is_in_convex_place

Replacements: TypeAlias = Mapping[int, cp.Expression]  # by the id of the node that each replaces


class Lifting:
    """The new variables and constraints come after the user's own.

    Attributes:
        statement: The lifted one. It is the user's, for as long as nothing is added.
    """

    def __init__(self, statement: Statement) -> None:
        self.statement = statement
        self._given = statement
        self._definitions: list[tuple[cp.Variable, cp.Expression]] = []

    def add_variable(self, definition: cp.Expression) -> cp.Variable:
        """One whose value at a start is that of `definition`. Nothing yet ties the two."""
        variable = cp.Variable(definition.shape)
        self._definitions.append((variable, definition))
        self.statement = copy.copy(self.statement)
        self.statement.space = Coordinates([*self.statement.space.variables, variable])
        return variable

    def add_defined_variable(self, definition: cp.Expression) -> cp.Variable:
        """One that a solver may set to `definition` at any time."""
        variable = self.add_variable(definition)
        self.statement.definitions = [*self.statement.definitions, (variable, definition)]
        return variable

    def add_constraints(self, *constraints: cp.Constraint) -> None:
        self.statement = copy.copy(self.statement)
        self.statement.constraints = [*self.statement.constraints, *constraints]

    def substitute(self, in_objective: Replacements, in_constraints: Replacements) -> None:
        self.statement = statement = copy.copy(self.statement)
        statement.objective = substituted(statement.objective, in_objective)
        if in_constraints:
            statement.constraints = [substituted(c, in_constraints) for c in statement.constraints]

    def drop_counts(self) -> None:
        self.statement = self.statement.without_counts()

    def lift(self, point: Array) -> Array:
        """A point of the user's statement, as one of the lifted."""
        if not self._definitions:
            return point
        values = self._given.space.unpack(point)
        at = Evaluator(values)
        for variable, expr in self._definitions:  # each may rest on earlier ones
            values[variable.id] = at(expr)
        return self.statement.space.pack(values)

    def given_point(self, lifted: Array) -> Array:
        return lifted[: self._given.space.size]

    def given_duals(self, lifted: Duals | None) -> Duals | None:
        return None if lifted is None else lifted[: len(self._given.constraints)]

    def given_solution(self, lifted: Solution) -> Solution:
        point = self.given_point(lifted.point)
        return replace(lifted, point=point, duals=self.given_duals(lifted.duals))


def substituted(node: Node, replacements: Replacements) -> Node:
    if id(node) in replacements:
        return replacements[id(node)]
    return rebuilt(node, lambda arg: substituted(arg, replacements))


def lift_running_maxima(lifting: Lifting) -> None:
    """Write cummax(c) as c + u, for drawdowns u ≥ 0 with uₜ ≥ uₜ₋₁ − (cₜ − cₜ₋₁)."""
    statement = lifting.statement
    found = {
        id(node): node
        for node in nodes([statement.objective, *statement.constraints])
        if type(node) is cp.cummax and node.ndim == 1 and node.size > 1 and is_linear(node.args[0])
    }
    parts = statement.objective, statement.sign, statement.constraints
    if not found or not is_in_convex_place(cp.cummax, *parts):
        return
    replacements = {}
    for key, node in found.items():
        (levels,) = node.args
        drawdowns = lifting.add_variable(node - levels)
        gains = levels.args[0][1:] if type(levels) is cp.cumsum else cp.diff(levels)
        lifting.add_constraints(drawdowns >= 0, drawdowns[1:] >= drawdowns[:-1] - gains)
        replacements[key] = levels + drawdowns
    lifting.substitute(replacements, replacements)
