"""The last route for a convex model: to the solver as the user wrote it, with no rewriting."""

from functools import cached_property, partial
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.conic import polish
from cvxsimplex.conic.backend import Backend, status_of
from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.conic.solvers import (
    choose_solver,
    is_piecewise_linear,
    name_of,
    require_conic_memory,
)
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.definiteness import convexity_shortfall
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.attributes import is_hermitian
from cvxsimplex.expressions.trees import nodes, rebuilt
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.base import Route

_ZERO = 1e-9  # of a simplex's total, for a solver's weight to count as none


def is_convex_as_written(statement: Statement) -> bool:
    """CVXPY's rules, but to them any tiny matrix is both positive and negative semidefinite."""
    if statement.size_limits or not all(own.is_dcp() for own in statement.constraints):
        return False
    forms = (
        n for n in nodes([statement.objective, *statement.constraints]) if type(n) is cx.QuadForm
    )
    for form in forms:
        matrix, is_declared = form.args[1].value, isinstance(form.args[1], cp.psd_wrap)
        if form.is_atom_convex() and not is_declared and convexity_shortfall(matrix):
            return False
        if form.is_atom_concave() and convexity_shortfall(-matrix):
            return False
    return (statement.sign * statement.objective).is_convex()


class UntouchedRoute(Route):
    def __init__(
        self, statement: Statement, options: Options, reason: str, centre: Array | None = None
    ) -> None:
        """With a `centre`, free variables are measured from it, so that large offsets cancel."""
        self._statement, self._options = statement, options
        self.solver = choose_solver(options.solver, statement)
        self._is_refinement = centre is not None
        self._centre = {} if centre is None else _free_values(statement, centre)
        if centre is not None and options.solver is None and is_piecewise_linear(statement):
            self.solver = "HIGHS"  # the simplex method ends on an exact vertex
        self._reason = reason

    @property
    def description(self) -> str:
        return f"conic ({name_of(self.solver)}, as written): {self._reason}"

    def typical_points(self, solution: Array) -> list[Array]:
        rng, units = np.random.default_rng(0), np.ones(self._statement.space.size)
        return [self._sets.random_point(rng, units) for _ in range(2)]

    def solve(self, start: Array | None, finish: bool = True) -> Solution:
        statement, space = self._statement, self._statement.space
        require_conic_memory(statement, self.solver)
        constraints = [_with_values(own, self._centre) for own in statement.constraints]
        symmetries = [
            v == v.H for v in space.variables if v.id in statement.hermitian and not is_hermitian(v)
        ]
        objective = cp.Minimize(statement.sign * _with_values(statement.objective, self._centre))
        backend = Backend(self.solver, self._options)
        solution = backend.solve(cp.Problem(objective, constraints + symmetries))
        if solution.status == cx.INFEASIBLE_OR_UNBOUNDED:
            feasible = backend.solve(cp.Problem(cp.Minimize(0), constraints + symmetries))
            solution.status = (
                Status.UNBOUNDED if feasible.status == Status.OPTIMAL else feasible.status
            )
        duals = [solution.dual_vars.get(own.id) for own in constraints]
        if solution.status in (Status.INFEASIBLE, Status.NOT_FOUND):
            message = "No point meets all the constraints."
            raise NoSolution(Status(solution.status), message, certificate=duals, is_proved=True)
        if solution.status in (Status.UNBOUNDED, Status.DIVERGED):
            raise NoSolution(
                Status(solution.status), "The objective falls without limit.", is_proved=True
            )
        unused = {variable.id: np.zeros(variable.shape) for variable in space.variables}
        moves = space.pack(unused | solution.primal_vars)
        point = self._on_sets(moves + space.pack(unused | self._centre))
        status, value = status_of(solution, self._options), float(np.real(solution.opt_val))
        bound = (
            backend.lower_bound() if status == Status.OPTIMAL or space.is_integer.any() else None
        )
        bound = -np.inf if bound is None else bound
        return Solution(point, value, status, [value], bound, duals=duals)

    @cached_property
    def _sets(self) -> Geometry:
        """Only our own sets, where reading the other constraints may be what failed."""
        statement = self._statement
        if self._is_refinement:
            return Geometry(statement.constraints, statement.space, statement.hermitian)
        plain = [
            _with_values(c, {}) for _, place in statement.sets for c in statement.constraints[place]
        ]
        return Geometry(plain, statement.space, statement.hermitian)

    def _on_sets(self, point: Array) -> Array:
        sets, zeros = self._sets, np.zeros(point.size, dtype=bool)
        zeros[sets.members] = point[sets.members] < _ZERO * sets.sums[sets.groups]
        return polish.tidy(sets, point, zeros, _ZERO)


def _with_values(node: Any, centre: dict[int, Array]) -> Any:
    """`node` with numbers for its Parameters, and each variable of `centre` measured from there."""
    if isinstance(node, cp.Parameter):
        return cp.Constant(node.value)
    if isinstance(node, cp.Variable) and node.id in centre:
        return node + centre[node.id]
    return rebuilt(node, partial(_with_values, centre=centre))


def _free_values(statement: Statement, point: Array) -> dict[int, Array]:
    """The values of the real variables that a shift leaves with the same attributes."""

    def is_free(variable: cp.Variable) -> bool:
        others = (own for name, own in variable.attributes.items() if name != "integer")
        return all(own is False or own is None for own in others)

    values, taken = statement.space.unpack(point), statement.hermitian
    return {
        v.id: values[v.id] for v in statement.space.variables if is_free(v) and v.id not in taken
    }
