"""A user's problem with its sets and variable attributes written out as plain constraints."""

import copy
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import InputError
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.affine import Coordinates
from cvxsimplex.expressions.attributes import attribute_constraints, is_hermitian, other_attributes
from cvxsimplex.expressions.curvature import is_convex_term
from cvxsimplex.expressions.data import check_data, value_of
from cvxsimplex.expressions.terms import summands
from cvxsimplex.expressions.trees import nodes, rebuilt, without_constant
from cvxsimplex.language.sets import ConvexSet
from cvxsimplex.language.size_sets import SizeLimit


class MissingParameter(InputError, cx.ParameterError):
    """A Parameter has no value."""


class MisplacedTerm(InputError, cp.DCPError):
    """A term that has only a convex form stands where the problem is not convex in it."""


class Statement:
    """What every route reads. It holds no numbers, so it outlives changes of Parameters.

    Attributes:
        sign: 1 for `Minimize` and −1 for `Maximize`; routes minimise sign · objective.
        objective: The user's objective without its constant, which so cannot sway any route.
        constant: That constant, or None.
        whole_objective: Their sum, as the user wrote it.
        written: The user's constraints, and those that the objective hid.
        constraints: Plain constraints, with the user's own in their order first.
        hermitian: The ids of the variables that are symmetric or Hermitian.
        space: The variables, without empty ones and the slacks that sets show to CVXPY.
        largest_leaf: The most entries in any Constant or Parameter.
    """

    def __init__(self, problem: cp.Problem) -> None:
        if not isinstance(problem, cp.Problem):
            raise InputError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}.")
        for parameter in problem.parameters():
            if parameter.size and value_of(parameter) is None:
                name = parameter.name()
                raise MissingParameter(f"The Parameter {name} has no value; set its .value.")
        self.problem = problem
        self.sign = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
        self.whole_objective, constraints = _simplified(problem, self.sign)
        self.written = constraints
        self.objective, self.constant = without_constant(self.whole_objective)
        self.constraints: list[cp.Constraint] = []
        self.size_limits: list[SizeLimit] = []
        self.sets: list[tuple[ConvexSet, slice]] = []
        for constraint in constraints:
            self._add(constraint)
        self._add_variables()
        roots = [self.whole_objective, *map(_as_written, constraints)]
        self.largest_leaf = max((leaf.size for own in roots for leaf in check_data(own)), default=0)

    def changed(self, term: cp.Expression | None, *more: cp.Constraint) -> "Statement":
        """A copy without size limits, with another term to minimise or more constraints."""
        other = copy.copy(self)
        other.size_limits, other.constraints = [], [*self.constraints, *more]
        if term is not None:
            other.objective = self.objective + self.sign * term
        return other

    def _add(self, constraint: cp.Constraint) -> None:
        if isinstance(constraint, ConvexSet):
            start = len(self.constraints)
            self.constraints += constraint.plain()
            self.sets.append((constraint, slice(start, len(self.constraints))))
        elif isinstance(constraint, SizeLimit):
            self.size_limits.append(constraint)
        else:
            self.constraints.append(constraint)

    def _add_variables(self) -> None:
        slacks = {slack.id for own, _ in self.sets for slack, _ in own.slacks}
        variables = [v for v in self.problem.variables() if v.size and v.id not in slacks]
        self.space = Coordinates(variables)
        for variable in variables:
            cones = {own.conditions[0][0] for own, _ in self.sets if own.argument is variable}
            self.constraints += attribute_constraints(variable, cones)
        self.hermitian = {v.id for v in variables if is_hermitian(v)}
        for matrix in (own.argument for own, _ in self.sets if own.conditions[0][0] == "PSD"):
            if isinstance(matrix, cp.Variable) and not other_attributes(matrix):
                self.hermitian.add(matrix.id)
            elif not matrix.is_hermitian():  # CVXPY's PSD bears only on the Hermitian part
                self.constraints.append(matrix == matrix.H)


def _as_written(constraint: cp.Constraint) -> Any:
    """The part of a constraint that holds the user's data."""
    return getattr(constraint, "loss", getattr(constraint, "argument", constraint))


def _simplified(problem: cp.Problem, sign: float) -> tuple[cp.Expression, list[cp.Constraint]]:
    """The objective and constraints, without empty parts, and with hidden constraints listed."""
    objective, constraints = problem.objective.expr, problem.constraints
    plain = [own for own in constraints if not isinstance(own, ConvexSet)]
    if not any(map(_needs_rewriting, nodes([objective, *plain]))):
        return objective, constraints
    hidden: list[cp.Constraint] = []
    if any(type(node) is cx.PartialProblem for node in nodes([objective, *plain])):
        require_convex_place(cx.PartialProblem, "partial_optimize", objective, sign, plain)

    def rewritten(node: Any) -> Any:
        if isinstance(node, ConvexSet | SizeLimit):
            return node
        if type(node) is cx.indicator:
            hidden.extend([rewritten(own) for own in node.args])
            return cp.Constant(0.0)
        if type(node) is cx.PartialProblem:  # min over x of a min over y is one min over both
            hidden.extend([rewritten(own) for own in node.args[0].constraints])
            return rewritten(node.args[0].objective.expr)
        if isinstance(node, cp.Expression) and node.size == 0:
            atoms = (own for own in nodes(node) if isinstance(own, cx.Atom) and own.size)
            hidden.extend(limit for atom in atoms for limit in cx.atom_domain(atom))
            return cp.Constant(np.zeros(node.shape))
        return rebuilt(node, rewritten)

    objective = rewritten(objective)
    constraints = [rewritten(own) for own in constraints if own.size]
    return objective, constraints + [own for own in hidden if own.size]


def _needs_rewriting(node: Any) -> bool:
    kind = type(node)
    return kind is cx.indicator or kind is cx.PartialProblem or 0 in getattr(node, "shape", ())


def require_convex_place(
    kind: Any, name: str, objective: cp.Expression, sign: float, constraints: list[cp.Constraint]
) -> None:
    """Raise unless the problem is convex in each node of this `kind`."""

    def holds_one(root: Any) -> bool:
        return any(isinstance(node, kind) and not node.is_constant() for node in nodes(root))

    terms = summands(objective, sign, lambda part: isinstance(part, kind))
    in_objective = (
        is_convex_term(term.atom, term.weights) for term in terms if holds_one(term.atom)
    )
    in_constraints = (own.is_dcp() for own in constraints if holds_one(own))
    if not (all(in_objective) and all(in_constraints)):
        raise MisplacedTerm(
            f"{name} can only be minimised, or bounded from above; if it is concave, the reverse."
        )
