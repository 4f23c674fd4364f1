"""Paths over a Parameter of a CVXPY problem."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.api import grids
from cvxsimplex.api.source import Source
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.errors import InputError, NoSolution
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.inputs.options import read_options
from cvxsimplex.model import writeback
from cvxsimplex.model.statement import Statement
from cvxsimplex.results.path import Path
from cvxsimplex.routes.router import Router
from cvxsimplex.solvers.outer.path import ParametricProblem, View


def path(
    problem: cp.Problem,
    parameter: cp.Parameter,
    values: Any = None,
    *,
    variable: cp.Variable | None = None,
    **options: Any,
) -> Path:
    """Solve `problem` for each of the `values` of a scalar Parameter.

    The solves run from the smallest value to the largest, each starting from the last solution;
    the `Path` lists them in the order given. The problem and the Parameter are left as they were.

    Without `values`, a weight in the objective runs from zero until the solution is a vertex, on
    a grid that is refined where the size jumps. A limit in a constraint runs over the range in
    which it is both feasible and binding.

    Args:
        variable: The variable to report, where several are on sets.
        options: As for `solve`. `time_limit` is for the whole path.
    """
    settings = read_options(**options)
    if not isinstance(problem, cp.Problem):
        raise InputError(f"problem must be a cvxpy.Problem, not {type(problem).__name__}.")
    if not any(parameter is own for own in problem.parameters()) or parameter.size != 1:
        raise InputError("parameter must be a scalar Parameter that appears in the problem.")
    original = parameter.value

    def set_value(value: float) -> None:
        parameter.save_value(np.full(parameter.shape, value)[()])

    try:
        if values is not None:
            values = np.atleast_1d(as_array("values", values, (0, 1)))
            for end in (values.min(), values.max()):  # CVXPY checks the Parameter's sign
                parameter.value = np.full(parameter.shape, end)
        elif original is None:
            set_value(1.0)
        statement = Statement(problem)
        router = Router(statement, settings, parameter)
        points: dict[float, Array] = {}
        begun = False

        def solve_at(value: float, start: Array | None) -> Solution:
            nonlocal begun
            if begun and settings.expired:
                raise NoSolution(Status.USER_LIMIT)
            begun = True
            set_value(value)
            try:
                verdict = router.solve(start, finish=False)
            except cp.SolverError as error:  # one value must not cost all the others
                if isinstance(error, ValueError):
                    raise
                raise NoSolution(Status.SOLVER_ERROR, str(error)) from error
            points[value] = verdict.solution.point
            return replace(verdict.solution, value=statement.sign * verdict.inspection.whole_value)

        variable = _reported(statement, variable)
        name = parameter.name() if parameter.name() != f"param{parameter.id}" else "parameter"
        view, blank = _viewer(statement, variable)
        family = ParametricProblem(
            solve_at, view, blank, name, statement.sign, settings.verbose, True
        )
        start = writeback.starting_point(statement, settings.warm_start)
        if values is None and grids.is_in_constraints(statement, parameter):
            values = grids.limit_values(statement, parameter, lambda v: solve_at(v, None), settings)
        if values is not None:
            found = family.trace(values, start)
        elif parameter.is_nonpos() or grids.is_divisor(statement, parameter):
            raise InputError("Pass `values` for a Parameter that is a divisor, or is negative.")
        else:
            found = family.explore(partial(grids.weight_scale, statement, set_value), start)
        kept = [points.get(value) for value in found.values]
        return replace(found, _source=Source.of(problem, parameter, variable, kept, options))
    finally:
        parameter.save_value(original)


def _reported(statement: Statement, variable: cp.Variable | None) -> cp.Variable:
    variables = statement.space.variables
    if variable is not None:
        variables = [own for own in variables if own is variable]
    elif len(variables) > 1:
        variables = [v for v in variables if any(s.argument is v for s, _ in statement.sets)]
    if len(variables) != 1:
        raise InputError("Say which of the problem's variables to report, with `variable=`.")
    return variables[0]


def _viewer(statement: Statement, variable: cp.Variable) -> tuple[Callable[[Array], View], View]:
    is_matrix = variable.id in statement.hermitian

    def view(point: Array) -> View:
        value = statement.space.unpack(point)[variable.id]
        if not is_matrix:
            return View(value, value.ravel())
        return View(value, SpectraplexDomain(len(value), value.trace().real).spectrum(value))

    length = variable.shape[0] if is_matrix else variable.size
    return view, View(np.full(variable.shape, np.nan), np.full(length, np.nan))
