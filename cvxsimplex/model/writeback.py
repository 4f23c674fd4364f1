"""Starting points from the user's variables, and results back into the user's problem."""

import copy
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, dense
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.data import value_of
from cvxsimplex.expressions.values import Evaluator, Value
from cvxsimplex.inputs.arrays import require_finite
from cvxsimplex.model.statement import Statement

# The attribute of a variable that holds the value that the last solve left in it, and a copy.
# The copy shows whether the user has since changed that value in place.
_LEFT_BY_SOLVE = "_cvxsimplex_left"


def _mark_as_left_by_solve(problem: cp.Problem) -> None:
    """Remember what a solve left in each variable, to tell it later from a start."""
    for variable in problem.variables():
        value = cx.stored_value(variable)
        setattr(variable, _LEFT_BY_SOLVE, (value, copy.copy(value)))


cx.after_each_solve(_mark_as_left_by_solve)


def _was_left_by_solve(variable: cp.Variable) -> bool:
    if not hasattr(variable, _LEFT_BY_SOLVE):
        return False
    left, copy_of_left = getattr(variable, _LEFT_BY_SOLVE)
    value = cx.stored_value(variable)
    return value is left and np.array_equal(dense(value), dense(copy_of_left))


def starting_point(statement: Statement, warm_start: bool) -> Array | None:
    """The variables' values, NaN where one has none; None if none has.

    What a solve left in a variable counts only with `warm_start`.
    """
    values = {}
    any_given = False
    for variable in statement.space.variables:
        has_value = cx.stored_value(variable) is not None
        if has_value and (warm_start or not _was_left_by_solve(variable)):
            value = value_of(variable)
            require_finite(f"The starting value of {variable.name()}", value)
            any_given = True
        else:
            value = np.full(variable.shape, np.nan)
        values[variable.id] = value
    return statement.space.pack(values) if any_given else None


def write(
    statement: Statement,
    status: str,
    value: float,
    point: Array | None,
    duals: list[Value] | None,
    stats: dict[str, Any],
) -> None:
    """Set values, duals, status and statistics, with the types that CVXPY's own solve gives them.

    Without a `point`, the duals are a certificate of infeasibility.
    """
    problem = statement.problem
    values_by_id = {} if point is None else _values_by_id(statement, point)
    duals_by_id = {} if duals is None else _duals_by_id(statement, duals)
    for variable in problem.variables():
        variable.save_value(values_by_id.get(variable.id))
    for constraint in problem.constraints:
        if constraint.id in duals_by_id:
            constraint.save_dual_value(duals_by_id[constraint.id])
        else:
            for dual_variable in constraint.dual_variables:
                dual_variable.save_value(None)
    _mark_as_left_by_solve(problem)
    solution = cx.Solution(status, value, values_by_id, duals_by_id, stats)
    cx.store(problem, solution, stats["solver_specific_stats"]["solver"])


def _values_by_id(statement: Statement, point: Array) -> dict[int, Value]:
    """For all the problem's variables, also the empty ones and the sets' slacks."""
    values: dict[int, Value] = statement.space.unpack(point.copy())
    evaluate = Evaluator(dict(values))
    for convex_set, _ in statement.sets:
        for slack, expr in convex_set.slacks:
            values[slack.id] = evaluate(expr)
    for variable in statement.problem.variables():
        if variable.size == 0:
            values[variable.id] = np.zeros(variable.shape)
        elif variable.attributes["diag"]:
            values[variable.id] = sp.diags_array(values[variable.id].diagonal())
    return values


def _duals_by_id(statement: Statement, duals: list[Value]) -> dict[int, Value]:
    """From the duals of `statement.constraints`, each of which is None if it is not known."""
    by_id: dict[int, Value] = {}
    for constraint in statement.problem.constraints:
        if constraint.size == 0:
            by_id[constraint.id] = np.zeros(constraint.shape)
    for constraint, dual in zip(statement.constraints, duals):
        if dual is not None:
            is_number = not isinstance(dual, list) and np.ndim(dual) == 0
            by_id[constraint.id] = np.asarray(dual).item() if is_number else dual
    for convex_set, place in statement.sets:
        if all(dual is not None for dual in duals[place]):
            by_id[convex_set.id] = convex_set.dual_from(duals[place])
    return by_id
