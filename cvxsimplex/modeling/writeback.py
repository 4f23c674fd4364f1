"""Starting points from the user's variables, and results back into the user's problem."""

from types import SimpleNamespace
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.inputs import Array, dense, require_finite
from cvxsimplex.core.result import Outcome
from cvxsimplex.modeling import internals as cx
from cvxsimplex.modeling.reading.linear import constant
from cvxsimplex.modeling.statement import Statement

_LEFT = "_cvxsimplex_left"


def starting_point(statement: Statement, warm_start: bool) -> Array | None:
    """The variables' values, NaN where one has none; None if none has."""
    values, any_given = {}, False
    for variable in statement.space.variables:
        value = variable.value
        left, copy = getattr(variable, _LEFT, (None, None))
        if value is None or not warm_start and value is left and np.array_equal(value, copy):
            value = np.full(variable.shape, np.nan)
        else:
            require_finite(f"The starting value of {variable.name()}", value)
            any_given = True
        values[variable.id] = value
    return statement.space.pack(values) if any_given else None


def write_solution(statement: Statement, outcome: Outcome, stats: dict[str, Any]) -> None:
    """Set values, duals, status and statistics, as CVXPY's own solve does."""
    values = statement.space.unpack(outcome.point.copy())
    for variable in statement.space.variables:
        if variable.attributes["boolean"] or variable.attributes["integer"]:
            values[variable.id] = variable.project(values[variable.id])
        variable.save_value(values[variable.id])
        setattr(variable, _LEFT, (values[variable.id], values[variable.id].copy()))
    duals = outcome.duals or [None] * len(statement.constraints)
    _clear_duals(statement.problem)
    for own, place in statement.sets:
        values |= {slack.id: dense(constant(expr)) for slack, expr in own.slacks}
        if all(dual is not None for dual in duals[place]):
            own.save_multipliers(duals[place])
    by_id = {c.id: dual for c, dual in zip(statement.constraints, duals) if dual is not None}
    value = statement.sign * outcome.value
    _unpack(statement.problem, cx.Solution(outcome.status, value, values, by_id, stats))


def write_failure(statement: Statement, status: str, value: float, stats: dict[str, Any]) -> None:
    problem = statement.problem
    _clear_duals(problem)
    nothing = dict.fromkeys((variable.id for variable in problem.variables()), None)
    _unpack(problem, cx.Solution(status, value, nothing, {}, stats))


def _clear_duals(problem: cp.Problem) -> None:
    for constraint in problem.constraints:
        for dual in constraint.dual_variables:
            dual.save_value(None)


def _unpack(problem: cp.Problem, solution: cx.Solution) -> None:
    # `unpack_results` is the public way to set the statistics. It would add its own warning at a
    # limit, so it is shown a plain status, and `unpack` then sets the true one.
    solver = SimpleNamespace(name=lambda: solution.attr["solver_specific_stats"]["solver"])
    chain = SimpleNamespace(invert=lambda given, _: given, solver=solver)
    first = solution
    if solution.status not in (cp.OPTIMAL, cp.INFEASIBLE, cp.UNBOUNDED):
        first = cx.Solution(cp.INFEASIBLE, None, {}, {}, solution.attr)
    problem.unpack_results(first, chain, None)
    if first is not solution:
        problem.unpack(solution)
