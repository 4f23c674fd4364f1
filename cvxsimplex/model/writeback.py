"""Starting points from the user's variables, and results back into the user's problem."""

import copy
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, dense
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.inputs.arrays import require_finite
from cvxsimplex.model.statement import Statement

_LEFT = "_cvxsimplex_left"


def _mark_as_left(problem: cp.Problem) -> None:
    """Remember what a solve left in each variable, to tell it later from a start."""
    for variable in problem.variables():
        value = cx.stored_value(variable)
        setattr(variable, _LEFT, (value, copy.copy(value)))


cx.after_each_solve(_mark_as_left)


def _was_left(variable: cp.Variable) -> bool:
    value, (left, as_it_was) = cx.stored_value(variable), getattr(variable, _LEFT, (None, None))
    return value is left and np.array_equal(dense(value), dense(as_it_was))


def starting_point(statement: Statement, warm_start: bool) -> Array | None:
    """The variables' values, NaN where one has none; None if none has."""
    values, any_given = {}, False
    for variable in statement.space.variables:
        if cx.stored_value(variable) is None or not warm_start and _was_left(variable):
            value = np.full(variable.shape, np.nan)
        else:
            value = variable.value if variable.sparse_idx is None else variable.value_sparse
            require_finite(f"The starting value of {variable.name()}", value)
            any_given = True
        values[variable.id] = value
    return statement.space.pack(values) if any_given else None


def write(
    statement: Statement,
    status: str,
    value: float,
    point: Array | None,
    duals: list[Any] | None,
    stats: dict[str, Any],
) -> None:
    """Set values, duals, status and statistics, with the types that CVXPY's own solve gives them.

    Without a `point`, the duals are a certificate of infeasibility.
    """
    problem = statement.problem
    values = {} if point is None else _values(statement, point)
    by_id = {} if duals is None else _duals(statement, duals)
    for variable in problem.variables():
        variable.save_value(values.get(variable.id))
    for constraint in problem.constraints:
        if constraint.id in by_id:
            constraint.save_dual_value(by_id[constraint.id])
        else:
            for dual in constraint.dual_variables:
                dual.save_value(None)
    _mark_as_left(problem)
    solution = cx.Solution(status, value, values, by_id, stats)
    cx.store(problem, solution, stats["solver_specific_stats"]["solver"])


def _values(statement: Statement, point: Array) -> dict[int, Any]:
    values: dict[int, Any] = statement.space.unpack(point.copy())
    at = Evaluator(dict(values))
    for own, _ in statement.sets:
        values |= {slack.id: at(expr) for slack, expr in own.slacks}
    for variable in statement.problem.variables():
        if variable.size == 0:
            values[variable.id] = np.zeros(variable.shape)
        elif variable.attributes["diag"]:
            values[variable.id] = sp.diags_array(values[variable.id].diagonal())
    return values


def _duals(statement: Statement, duals: list[Any]) -> dict[int, Any]:
    by_id = {own.id: np.zeros(own.shape) for own in statement.problem.constraints if not own.size}
    for constraint, dual in zip(statement.constraints, duals):
        if dual is not None:
            is_number = not isinstance(dual, list) and np.ndim(dual) == 0
            by_id[constraint.id] = np.asarray(dual).item() if is_number else dual
    for own, place in statement.sets:
        if all(dual is not None for dual in duals[place]):
            by_id[own.id] = own.dual_from(duals[place])
    return by_id
