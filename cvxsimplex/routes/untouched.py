"""The last route for a convex model: to the solver as the user wrote it, with no rewriting."""

import math
from functools import cached_property, partial

import cvxpy as cp
import numpy as np

from cvxsimplex.conic import polish
from cvxsimplex.conic.backend import Backend, status_of
from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.conic.magnitudes import N_TYPICAL_POINTS
from cvxsimplex.conic.memory import require_conic_memory
from cvxsimplex.conic.solvers import choose_solver, is_piecewise_linear, name_of
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.definiteness import convexity_shortfall
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Duals, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.attributes import is_hermitian
from cvxsimplex.expressions.trees import nodes, rebuilt
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.base import Route

_ZERO = 1e-9  # of a set's total, for a solver's weight or eigenvalue to count as none


def is_convex_as_written(statement: Statement) -> bool:
    """CVXPY's rules, but to them any tiny matrix is both positive and negative semidefinite."""
    if statement.has_size_limits:
        return False
    if not all(constraint.is_dcp() for constraint in statement.constraints):
        return False
    roots = [statement.objective, *statement.constraints]
    forms = (node for node in nodes(roots) if type(node) is cx.QuadForm)
    if any(map(_has_misjudged_curvature, forms)):
        return False
    return (statement.sign * statement.objective).is_convex()


class UntouchedRoute(Route):
    def __init__(
        self, statement: Statement, options: Options, reason: str, centre: Array | None = None
    ) -> None:
        """With a `centre`, free variables are measured from it, so that large offsets cancel."""
        self.solver = choose_solver(options.solver, statement)
        self._statement = statement
        self._options = options
        self._reason = reason
        self._is_refinement = centre is not None
        self._centre = {} if centre is None else _free_values(statement, centre)
        if self._is_refinement and options.solver is None and is_piecewise_linear(statement):
            self.solver = "HIGHS"  # the simplex method ends on an exact vertex

    @property
    def description(self) -> str:
        return f"conic ({name_of(self.solver)}, as written): {self._reason}"

    def typical_points(self, solution: Array) -> list[Array]:
        rng = np.random.default_rng(0)
        units = np.ones(self._statement.space.size)
        return [self._geometry.random_point(rng, units) for _ in range(N_TYPICAL_POINTS)]

    def solve(self, start: Array | None, finish: bool = True) -> Solution:
        statement = self._statement
        require_conic_memory(statement, self.solver)
        stated = [_with_values(constraint, self._centre) for constraint in statement.constraints]
        constraints = stated + _symmetries(statement)
        objective = cp.Minimize(statement.sign * _with_values(statement.objective, self._centre))
        backend = Backend(self.solver, self._options)
        answer = backend.solve(cp.Problem(objective, constraints))
        if answer.status == cx.INFEASIBLE_OR_UNBOUNDED:
            answer.status = _infeasible_or_unbounded(backend, constraints)
        duals = [answer.dual_vars.get(constraint.id) for constraint in stated]
        _raise_if_no_solution(answer.status, duals)
        point = self._point_of(answer)
        status = status_of(answer, self._options)
        value = float(np.real(answer.opt_val))
        bound = self._lower_bound(backend, status)
        return Solution(point, value, status, history=[value], lower_bound=bound, duals=duals)

    @cached_property
    def _geometry(self) -> Geometry:
        """Of our sets alone, where reading the other constraints may be what failed."""
        statement = self._statement
        constraints = statement.constraints
        if not self._is_refinement:
            of_sets = (limit for _, place in statement.sets for limit in constraints[place])
            constraints = [_with_values(limit, centre={}) for limit in of_sets]
        return Geometry(constraints, statement.space, statement.hermitian)

    def _point_of(self, answer: cx.Solution) -> Array:
        """On the sets, and with exact zeros. Variables that the solver was not given are zero."""
        space = self._statement.space
        defaults = {variable.id: np.zeros(variable.shape) for variable in space.variables}
        point = space.pack(defaults | answer.primal_vars) + space.pack(defaults | self._centre)
        geometry = self._geometry
        totals = geometry.simplex_totals[geometry.simplex_numbers]
        zeros = np.zeros(point.size, dtype=bool)
        zeros[geometry.simplex_entries] = point[geometry.simplex_entries] < _ZERO * totals
        return polish.clip_to_sets(geometry, point, zeros, _ZERO)

    def _lower_bound(self, backend: Backend, status: Status) -> float:
        """Branch and bound proves its bound all along; others' duals count only at the end."""
        if status != Status.OPTIMAL and not self._statement.space.is_integer.any():
            return -math.inf
        bound = backend.lower_bound()
        return -math.inf if bound is None else bound


def _has_misjudged_curvature(form: cx.QuadForm) -> bool:
    matrix = form.args[1]
    is_judged_convex = form.is_atom_convex() and not isinstance(matrix, cp.psd_wrap)
    if is_judged_convex and convexity_shortfall(matrix.value):
        return True
    return bool(form.is_atom_concave() and convexity_shortfall(-matrix.value))


def _symmetries(statement: Statement) -> list[cp.Constraint]:
    """For the variables that the statement holds to be Hermitian, though no attribute says so."""
    return [
        variable == variable.H
        for variable in statement.space.variables
        if variable.id in statement.hermitian and not is_hermitian(variable)
    ]


def _infeasible_or_unbounded(backend: Backend, constraints: list[cp.Constraint]) -> str:
    """Tell the two apart, by solving without the objective."""
    status = backend.solve(cp.Problem(cp.Minimize(0), constraints)).status
    return Status.UNBOUNDED if status == Status.OPTIMAL else status


def _raise_if_no_solution(status: str, duals: Duals) -> None:
    if status in (Status.INFEASIBLE, Status.NOT_FOUND):
        message = "No point meets all the constraints."
        raise NoSolution(Status(status), message, certificate=duals, is_proved=True)
    if status in (Status.UNBOUNDED, Status.DIVERGED):
        raise NoSolution(Status(status), "The objective falls without limit.", is_proved=True)


def _with_values(
    node: cp.Expression | cp.Constraint, centre: dict[int, Array]
) -> cp.Expression | cp.Constraint:
    """`node` with numbers for its Parameters, and each variable of `centre` measured from there."""
    if isinstance(node, cp.Parameter):
        return cp.Constant(node.value)
    if isinstance(node, cp.Variable) and node.id in centre:
        return node + centre[node.id]
    return rebuilt(node, partial(_with_values, centre=centre))


def _free_values(statement: Statement, point: Array) -> dict[int, Array]:
    """The values of the real variables that a shift leaves with the same attributes."""
    values = statement.space.unpack(point)
    return {
        variable.id: values[variable.id]
        for variable in statement.space.variables
        if _is_plain_or_integer(variable) and variable.id not in statement.hermitian
    }


def _is_plain_or_integer(variable: cp.Variable) -> bool:
    others = (value for name, value in variable.attributes.items() if name != "integer")
    return all(value is False or value is None for value in others)
