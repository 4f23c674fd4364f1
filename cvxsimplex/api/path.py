"""Paths over a Parameter of a CVXPY problem."""

from dataclasses import replace
from functools import partial

import cvxpy as cp
import numpy as np

from cvxsimplex.api.grids.limits import is_limit, limit_values
from cvxsimplex.api.grids.weights import is_weight, mixed_norm_weights, weight_scale
from cvxsimplex.api.parameters import set_value
from cvxsimplex.api.source import with_source
from cvxsimplex.api.types import Keywords
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.errors import InputError, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions.trees import depends_on
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.inputs.options import read_options
from cvxsimplex.inputs.types import Data
from cvxsimplex.model import writeback
from cvxsimplex.model.statement import Statement
from cvxsimplex.results.path import Path
from cvxsimplex.routes.router import Router
from cvxsimplex.solvers.outer.path import ParametricProblem, View


def path(
    problem: cp.Problem,
    parameter: cp.Parameter,
    values: Data | None = None,
    *,
    variable: cp.Variable | None = None,
    **options: object,
) -> Path:
    """Solve `problem` for each of the `values` of a scalar Parameter.

    The solves run from the smallest value to the largest, each starting from the last solution;
    the `Path` lists them in the order given. The problem and the Parameter are left as they were.

    Without `values`, a weight in the objective runs from zero until the solution is a vertex, on
    a grid that is refined where the size jumps; that of a `mixed_norm` on factors runs from a
    twentieth of the weight that gives zero. A limit in a constraint runs over the range in which
    it is both feasible and binding.

    Args:
        variable: The variable to report, where several are on sets.
        options: As for `solve`. `time_limit` is for the whole path.
    """
    keywords: Keywords = options
    checked_options = read_options(**keywords)
    _require_scalar_parameter_of(problem, parameter)
    original_value = parameter.value
    try:
        grid = None if values is None else _as_grid(values, parameter)
        if parameter.value is None:
            set_value(parameter, 1.0)  # a statement needs some value
        solver = _PathSolver(Statement(problem), parameter, checked_options)
        variable = _reported_variable(solver.statement, variable)
        traced = solver.trace(grid, variable)
        points = [solver.points.get(value) for value in traced.values]
        return with_source(traced, problem, parameter, variable, points, keywords)
    finally:
        parameter.save_value(original_value)


class _PathSolver:
    """Solves one statement at many values of a Parameter.

    Attributes:
        points: All the variables, at each value that had a solution.
    """

    def __init__(self, statement: Statement, parameter: cp.Parameter, options: Options) -> None:
        self.statement = statement
        self.points: dict[float, Array] = {}
        self._parameter = parameter
        self._options = options
        self._router = Router(statement, options, (parameter,))
        self._has_begun = False

    def trace(self, grid: Array | None, variable: cp.Variable) -> Path:
        """The path of one variable, on the grid or on one that suits the Parameter's role."""
        statement = self.statement
        parameter = self._parameter
        problems = self._parametric_problem(variable)
        start = writeback.starting_point(statement, self._options.warm_start)
        if grid is not None:
            return problems.trace(grid, start)
        if is_limit(statement, parameter):
            grid = limit_values(statement, parameter, self._solve, self._options)
            return problems.trace(grid, start)
        if is_weight(statement, parameter):
            if (grid := mixed_norm_weights(statement, parameter)) is not None:
                return problems.trace(grid, start)
            return problems.explore(partial(weight_scale, statement, parameter), start)
        raise InputError("Pass `values` for a Parameter that is a divisor, or is negative.")

    def _parametric_problem(self, variable: cp.Variable) -> ParametricProblem:
        return ParametricProblem(
            solve=self._solve,
            view=partial(_view, self.statement, variable),
            blank=_blank_view(self.statement, variable),
            name=_name(self._parameter),
            sign=self.statement.sign,
            verbose=self._options.verbose,
            is_public=True,
        )

    def _solve(self, value: float, start: Array | None = None) -> Solution:
        """The solution's value includes the objective's constant."""
        if self._has_begun and self._options.expired:
            raise NoSolution(Status.USER_LIMIT)
        self._has_begun = True
        set_value(self._parameter, value)
        try:
            verdict = self._router.solve(start, finish=False)
        except cp.SolverError as error:  # one value must not cost all the others
            if isinstance(error, ValueError):  # the input is at fault, whatever the value
                raise
            raise NoSolution(Status.SOLVER_ERROR, str(error)) from error
        self.points[value] = verdict.solution.point
        return replace(verdict.solution, value=self.statement.sign * verdict.inspection.whole_value)


def _require_scalar_parameter_of(problem: cp.Problem, parameter: cp.Parameter) -> None:
    if not isinstance(problem, cp.Problem):
        raise InputError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}.")
    if not depends_on(problem, parameter) or parameter.size != 1:
        raise InputError("parameter must be a scalar Parameter that appears in the problem.")


def _as_grid(values: Data, parameter: cp.Parameter) -> Array:
    """The Parameter is set to both ends, so that CVXPY checks them against its sign."""
    grid = np.atleast_1d(as_array("values", values, (0, 1)))
    for end in (grid.min(), grid.max()):
        parameter.value = np.full(parameter.shape, end)
    return grid


def _reported_variable(statement: Statement, requested: cp.Variable | None) -> cp.Variable:
    """The one requested, the only one, or the only one on a set."""
    candidates = statement.space.variables
    if requested is not None:
        candidates = [variable for variable in candidates if variable is requested]
    elif len(candidates) > 1:
        candidates = [variable for variable in candidates if _is_on_set(statement, variable)]
    if len(candidates) != 1:
        raise InputError("Say which of the problem's variables to report, with `variable=`.")
    return candidates[0]


def _is_on_set(statement: Statement, variable: cp.Variable) -> bool:
    return any(convex_set.argument is variable for convex_set, _ in statement.sets)


def _name(parameter: cp.Parameter) -> str:
    has_default_name = parameter.name() == f"param{parameter.id}"
    return "parameter" if has_default_name else parameter.name()


def _view(statement: Statement, variable: cp.Variable, point: Array) -> View:
    value = statement.space.unpack(point)[variable.id]
    if variable.id not in statement.hermitian:
        return View(value, value.ravel())
    return View(value, SpectraplexDomain(len(value), value.trace().real).spectrum(value))


def _blank_view(statement: Statement, variable: cp.Variable) -> View:
    n_weights = variable.shape[0] if variable.id in statement.hermitian else variable.size
    return View(np.full(variable.shape, np.nan), np.full(n_weights, np.nan))
