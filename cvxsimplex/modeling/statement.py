"""A user's problem with its sets and variable attributes written out as plain constraints."""

from collections.abc import Iterator
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.inputs import is_finite, require_finite
from cvxsimplex.modeling import internals as cx
from cvxsimplex.modeling.reading.affine import Coordinates
from cvxsimplex.modeling.reading.describe import describe
from cvxsimplex.modeling.reading.linear import constant
from cvxsimplex.modeling.sets import ConvexSet
from cvxsimplex.modeling.size_sets import SizeLimit


class Statement:
    """What every route reads. It holds no numbers, so it outlives changes of Parameters.

    Attributes:
        sign: 1 for `Minimize` and −1 for `Maximize`; routes minimise sign · objective.
        constraints: Plain constraints, with the user's own in their order first.
        hermitian: The ids of the variables that are symmetric or Hermitian.
        space: The variables, without the slacks that sets show to CVXPY.
    """

    def __init__(self, problem: cp.Problem) -> None:
        if not isinstance(problem, cp.Problem):
            raise ValueError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}.")
        self.problem = problem
        self.sign = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
        self.objective = problem.objective.expr
        self.constraints: list[cp.Constraint] = []
        self.size_limits: list[SizeLimit] = []
        self.sets: list[tuple[ConvexSet, slice]] = []
        roots = [self.objective, *(c for c in problem.constraints if not isinstance(c, ConvexSet))]
        hidden = [node.args for node in nodes(roots) if isinstance(node, cx.indicator)]
        for constraint in sum(hidden, problem.constraints):
            if isinstance(constraint, ConvexSet):
                start = len(self.constraints)
                self.constraints += constraint.plain()
                self.sets.append((constraint, slice(start, len(self.constraints))))
            elif isinstance(constraint, SizeLimit):
                self.size_limits.append(constraint)
            else:
                self.constraints.append(constraint)

        slacks = {slack.id for own, _ in self.sets for slack, _ in own.slacks}
        self.space = Coordinates([v for v in problem.variables() if v.id not in slacks])
        for variable in self.space.variables:
            cones = {own.conditions[0][0] for own, _ in self.sets if own.argument is variable}
            self.constraints += _attribute_constraints(variable, cones)
        self.hermitian = {v.id for v in self.space.variables if is_hermitian(v)}
        for matrix in (own.argument for own, _ in self.sets if own.conditions[0][0] == "PSD"):
            if isinstance(matrix, cp.Variable):
                self.hermitian.add(matrix.id)
            elif not matrix.is_hermitian():  # CVXPY's PSD bears only on the Hermitian part
                self.constraints.append(matrix == matrix.H)
        self._check_data()

    def _check_data(self) -> None:
        for parameter in self.problem.parameters():
            if parameter.value is None:
                raise ValueError(f"The Parameter {parameter.name()} has no value; set its .value.")
        for variable in self.space.variables:
            if variable.size == 0:
                raise ValueError(f"The variable {variable.name()} is empty; give it an entry.")
        for root in [self.objective, *self.problem.constraints]:
            check_data(getattr(root, "loss", getattr(root, "argument", root)))


def check_data(root: Any) -> None:
    """Refuse empty data, NaN, and infinity anywhere but as the limit of an inequality."""
    for side in root.args if isinstance(root, cx.Inequality) else [root]:
        if side is not root and side.is_constant():
            if np.isnan(constant(side)).any():
                raise ValueError(f"The limit in {describe(root)} contains NaN; fill it.")
            continue
        for leaf in nodes(side):
            if isinstance(leaf, cp.Constant | cp.Parameter):
                if leaf.size == 0:
                    raise ValueError(f"{describe(root)} holds empty data, of shape {leaf.shape}.")
                if not is_finite(leaf.value):
                    require_finite(f"{describe(leaf)} in {describe(root)}", leaf.value)


def nodes(root: Any) -> Iterator[Any]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += node if isinstance(node, list) else node.args


def _attribute_constraints(variable: cp.Variable, cones: set[str]) -> list[cp.Constraint]:
    attributes, found = variable.attributes, []
    # What a set already says is not repeated, or the two would share its multiplier.
    if (attributes["nonneg"] or attributes["pos"]) and "nonneg" not in cones:
        found.append(cp.NonNeg(variable))
    if attributes["nonpos"] or attributes["neg"]:
        found.append(cp.NonNeg(-variable))
    if attributes["PSD"] and "PSD" not in cones or attributes["NSD"]:
        found.append(cp.PSD(variable if attributes["PSD"] else -variable))
    if variable.bounds is not None:
        found += [variable >= variable.bounds[0], variable <= variable.bounds[1]]
    return found


def is_hermitian(variable: cp.Variable) -> bool:
    return any(variable.attributes[key] for key in ("symmetric", "hermitian", "PSD", "NSD"))


def other_attributes(variable: cp.Variable) -> dict[str, Any]:
    """The attributes that `Statement.constraints` and `is_hermitian` do not cover."""
    keys = ("imag", "diag", "boolean", "integer", "sparsity")
    return {key: variable.attributes[key] for key in keys if variable.attributes[key] is not False}
