"""A user's problem with its sets and variable attributes written out as plain constraints."""

import copy
from types import UnionType

import cvxpy as cp

from cvxsimplex.core.errors import InputError
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.attributes import attribute_constraints, is_hermitian, other_attributes
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.curvature import is_convex_term
from cvxsimplex.expressions.custom import as_written
from cvxsimplex.expressions.data import check_data, value_of
from cvxsimplex.expressions.terms import summands
from cvxsimplex.expressions.trees import Node, nodes, varying_arguments, without_constant
from cvxsimplex.language.norm0 import is_count
from cvxsimplex.language.sets import ConvexSet
from cvxsimplex.language.size_sets import Cardinality, SizeLimit
from cvxsimplex.model.simplification import needs_simplifying, simplified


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
        sets: Each convex set, with the slice of `constraints` that spells it out.
        size_limits: The limits on cardinality or rank, which are not among `constraints`.
        count_limits: Nor are these, which have only `norm0` and constants.
        definitions: Variables of our own, each with the expression that an equality ties it to.
        hermitian: The ids of the variables that are symmetric or Hermitian.
        space: The variables, without empty ones and the slacks that sets show to CVXPY.
        largest_leaf: The most entries in any Constant or Parameter.
    """

    def __init__(self, problem: cp.Problem) -> None:
        _require_complete(problem)
        self.problem = problem
        self.sign = -1.0 if isinstance(problem.objective, cp.Maximize) else 1.0
        self.whole_objective, self.written = _objective_and_constraints(problem, self.sign)
        self.objective, self.constant = without_constant(self.whole_objective)

        plain = [part for part in self.written if not isinstance(part, ConvexSet)]
        self.has_norm0 = any(map(is_count, nodes([self.objective, *plain])))
        self.constraints: list[cp.Constraint] = []
        self.size_limits: list[SizeLimit] = []
        self.count_limits: list[cp.Constraint] = []
        self.definitions: list[tuple[cp.Variable, cp.Expression]] = []
        self.sets: list[tuple[ConvexSet, slice]] = []
        for constraint in self.written:
            self._add(constraint)

        self.space = Coordinates(self._variables())
        self.hermitian: set[int] = set()
        self._add_attributes()

        roots = [self.whole_objective, *map(as_written, self.written)]
        leaf_sizes = [leaf.size for root in roots for leaf in check_data(root)]
        self.largest_leaf = max(leaf_sizes, default=0)

    @property
    def has_counts(self) -> bool:
        return self.has_norm0 or any(isinstance(limit, Cardinality) for limit in self.size_limits)

    @property
    def has_size_limits(self) -> bool:
        """Of any kind, `norm0` included."""
        return self.has_norm0 or bool(self.size_limits)

    @property
    def all_constraints(self) -> list[cp.Constraint]:
        return [*self.constraints, *self.size_limits, *self.count_limits]

    def without_counts(self) -> "Statement":
        """A copy for a caller that puts something else in place of each `norm0`."""
        other = copy.copy(self)
        other.size_limits = [part for part in self.size_limits if not isinstance(part, Cardinality)]
        other.count_limits = []
        other.has_norm0 = False
        return other

    def minimising(self, objective: cp.Expression) -> "Statement":
        """A copy with another objective, which has no constant."""
        other = copy.copy(self)
        other.objective = other.whole_objective = objective
        other.sign = 1.0
        other.constant = None
        return other

    def changed(self, term: cp.Expression | None, *more: cp.Constraint) -> "Statement":
        """A copy with another term to minimise or more constraints."""
        other = copy.copy(self)
        other.constraints = [*self.constraints, *more]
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
        elif self.has_norm0 and _has_only_counts(constraint):
            self.count_limits.append(constraint)
        else:
            self.constraints.append(constraint)

    def _variables(self) -> list[cp.Variable]:
        slack_ids = {slack.id for convex_set, _ in self.sets for slack, _ in convex_set.slacks}
        variables = self.problem.variables()
        return [
            variable for variable in variables if variable.size and variable.id not in slack_ids
        ]

    def _add_attributes(self) -> None:
        """Add the constraints and the symmetry that attributes and sets give the variables."""
        set_cones = []
        for convex_set, _ in self.sets:
            cone, _ = convex_set.conditions[0]
            set_cones.append((convex_set.argument, cone))
        for variable in self.space.variables:
            cones = {cone for argument, cone in set_cones if argument is variable}
            self.constraints += attribute_constraints(variable, cones)
            if is_hermitian(variable):
                self.hermitian.add(variable.id)
        for argument, cone in set_cones:
            if cone == "PSD":
                self._make_hermitian(argument)

    def _make_hermitian(self, matrix: cp.Expression) -> None:
        if isinstance(matrix, cp.Variable) and not other_attributes(matrix):
            self.hermitian.add(matrix.id)
        elif not matrix.is_hermitian():  # CVXPY's PSD bears only on the Hermitian part
            self.constraints.append(matrix == matrix.H)


def _has_only_counts(node: Node) -> bool:
    """Whether it has variables, and all of them are inside a `norm0`."""
    varying = varying_arguments(node)
    return is_count(node) or (bool(varying) and all(map(_has_only_counts, varying)))


def _require_complete(problem: object) -> None:
    """Raise unless it is a problem whose Parameters all have values."""
    if not isinstance(problem, cp.Problem):
        raise InputError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}.")
    for parameter in problem.parameters():
        if parameter.size and value_of(parameter) is None:
            name = parameter.name()
            raise MissingParameter(f"The Parameter {name} has no value; set its .value.")


def _objective_and_constraints(
    problem: cp.Problem, sign: float
) -> tuple[cp.Expression, list[cp.Constraint]]:
    """Those of the problem, `simplified` if they need to be."""
    objective = problem.objective.expr
    constraints = problem.constraints
    plain = [constraint for constraint in constraints if not isinstance(constraint, ConvexSet)]
    roots = [objective, *plain]
    if not any(map(needs_simplifying, nodes(roots))):
        return objective, constraints
    if any(type(node) is cx.PartialProblem for node in nodes(roots)):
        require_convex_place(cx.PartialProblem, "partial_optimize", objective, sign, plain)
    return simplified(objective, constraints)


def require_convex_place(
    kind: type | UnionType,
    name: str,
    objective: cp.Expression,
    sign: float,
    constraints: list[cp.Constraint],
) -> None:
    if not is_in_convex_place(kind, objective, sign, constraints):
        raise MisplacedTerm(
            f"{name} can only be minimised, or bounded from above; if it is concave, the reverse."
        )


def is_in_convex_place(
    kind: type | UnionType, objective: cp.Expression, sign: float, constraints: list[cp.Constraint]
) -> bool:
    """Whether the problem is convex in each node of this `kind`."""

    def is_of_kind(node: Node) -> bool:
        return isinstance(node, kind)

    def holds_one(root: Node) -> bool:
        return any(not node.is_constant() for node in filter(is_of_kind, nodes(root)))

    terms = summands(objective, sign, stop=is_of_kind)
    in_objective = (
        is_convex_term(term.atom, term.weights) for term in terms if holds_one(term.atom)
    )
    in_constraints = (constraint.is_dcp() for constraint in constraints if holds_one(constraint))
    return all(in_objective) and all(in_constraints)
