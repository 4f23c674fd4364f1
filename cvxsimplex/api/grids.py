"""The range that a path should cover, from the problem's own data."""

import copy
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SimplexDomain, SpectraplexDomain
from cvxsimplex.core.errors import InputError, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.affine import Coordinates
from cvxsimplex.expressions.curvature import resolve
from cvxsimplex.expressions.linear import Weights, expand
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.trees import nodes, rebuilt
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.language.dantzig_set import DantzigSet
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.conic import ConicRoute


def is_in_constraints(statement: Statement, parameter: cp.Parameter) -> bool:
    return any(p is parameter for c in statement.problem.constraints for p in c.parameters())


def is_divisor(statement: Statement, parameter: cp.Parameter) -> bool:
    quotients = (n for n in nodes(statement.objective) if isinstance(n, cx.DivExpression))
    return any(own.args[1] is parameter for own in quotients)


def weight_scale(statement: Statement, set_value: Callable[[float], None], point: Array) -> float:
    """The weight at which its terms change as much as the others, from `point` to a vertex."""
    space = statement.space
    points = [point, point.copy(), point.copy()]
    for pick, other in zip((np.argmax, np.argmin), points[1:]):
        for key, value in space.unpack(other).items():
            entries = np.einsum("ii->i", value) if key in statement.hermitian else value.reshape(-1)
            total, place = entries.sum(), pick(entries.real)
            value *= 0.1
            entries[place] += 0.9 * total

    def changes(weight: float) -> Array:
        set_value(weight)
        leaves = list(expand(statement.objective, Weights(), stop=_is_fixed))
        evaluators = [Evaluator(space.unpack(own)) for own in points]
        values = [[w.of(at(leaf).ravel()).real.sum() for leaf, w in leaves] for at in evaluators]
        return np.nan_to_num(np.array(values[1:]) - values[0], posinf=0.0, neginf=0.0)

    without = changes(0.0)
    loss, penalty = np.abs(without).sum(), np.abs(changes(1.0) - without).sum()
    return float(loss / penalty) if loss > 0 and penalty > 0 else 1.0


def _is_fixed(expr: cp.Expression) -> bool:
    return expr.is_affine() and not expr.parameters()


def limit_values(
    statement: Statement,
    parameter: cp.Parameter,
    solve_at: Callable[[float], Solution],
    options: Options,
) -> Array:
    """From the least feasible value to where the constraint stops binding, or the reverse."""
    if any(own.args[1] is parameter for own in statement.size_limits):
        limit = statement.size_limits[0].argument
        value = Evaluator(statement.space.unpack(solve_at(limit.size).point))(limit)
        is_matrix = limit.id in statement.hermitian
        size = (
            np.linalg.matrix_rank(value, 1e-10 * abs(value).max())
            if is_matrix
            else np.count_nonzero(value)
        )
        return np.unique(np.append(np.arange(min(size, 30)) + 1, np.geomspace(1, size, 40).round()))
    for own, _ in statement.sets:
        if isinstance(own, DantzigSet) and own.lam is parameter:
            return _radii(statement, own, solve_at)
    level, free = cp.Variable(parameter.shape), copy.copy(statement)

    def freed(node: Any) -> Any:
        return level if node is parameter else rebuilt(node, freed)

    free.constraints, free.size_limits = list(map(freed, statement.constraints)), []
    free.space = Coordinates([*statement.space.variables, level])
    if parameter.is_nonneg():
        free.constraints.append(level >= 0)
    in_objective = any(own is parameter for own in statement.objective.parameters())
    in_limits = any(own is parameter for c in statement.size_limits for own in c.parameters())
    if in_objective or in_limits or not all(resolve(own).is_dcp() for own in free.constraints):
        raise InputError("Pass `values`: a range cannot be found for a Parameter in this place.")

    def levels_at(point: Array) -> tuple[float, float]:
        """The levels at which a point is feasible, exactly; the constraints are affine in it."""
        low, high, values = -np.inf, np.inf, free.space.unpack(point)
        for expr, sign, is_equality in filter(None, map(oriented, free.constraints)):
            at = [
                Evaluator(values | {level.id: np.full(level.shape, own)})(expr)
                for own in (0.0, step)
            ]
            slopes = sign * np.real(at[1] - at[0]).ravel() / step
            ends = -sign * np.real(at[0]).ravel()[slopes != 0] / slopes[slopes != 0]
            low = ends[(slopes[slopes != 0] < 0) | is_equality].max(initial=low)
            high = ends[(slopes[slopes != 0] > 0) | is_equality].min(initial=high)
        return low, high

    def extreme(sign: float) -> float:
        own = copy.copy(free)
        own.objective, own.sign = cp.sum(level), sign
        try:
            found = levels_at(ConicRoute(own, options).solve(None).point)
        except NoSolution as failure:
            if failure.value > 0:
                raise InputError("No value of the Parameter is feasible.") from None
            return -sign * np.inf
        return found[0] if sign > 0 else found[1]

    loose = ConicRoute(free, options).solve(None).point
    step = abs(loose[-1]) or 1.0
    (low, high), (slack_from, slack_to) = (extreme(1.0), extreme(-1.0)), levels_at(loose)
    lowest, highest = low, high
    if np.isinf(low) and np.isinf(high):
        raise InputError("Pass `values`: every value of the Parameter is feasible.")
    if slack_from < slack_to < high and slack_from <= low:  # a floor, which binds from there up
        low = slack_to
    elif low < slack_from < slack_to and high <= slack_to:
        high = slack_from
    if not np.isfinite([low, high]).all():
        raise InputError("Pass `values`: the Parameter has no end to its range.")
    is_curved = not all(arg.is_pwl() for own in free.constraints for arg in own.args)
    margin = 1e-5 * (high - low) * is_curved  # at its very end, such a set has no interior
    return np.linspace(low + margin * (low == lowest), high - margin * (high == highest), 50)


def _radii(statement: Statement, own: DantzigSet, solve_at: Callable[[float], Solution]) -> Array:
    """From the least feasible radius to the one that takes in the solution of the largest."""
    try:
        solve_at(0.0)
        least = 0.0
    except NoSolution as failure:
        least = getattr(failure, "least", 0.0)
    x, rng = own.argument, np.random.default_rng(0)
    domain = (
        SpectraplexDomain(x.shape[0], 1.0, x.is_complex())
        if x.id in statement.hermitian
        else SimplexDomain(x.size)
    )

    def radius_at(value: Array) -> float:
        gradient = Evaluator({x.id: value.reshape(x.shape)})(own.gradient)
        return float(np.abs(domain.decompose(gradient)[0]).max())

    most = max(radius_at(domain.project(domain.random_point(rng), 1)) for _ in range(10))
    grid = np.geomspace(max(least, 1e-3 * most), 1.5 * most, 40)
    return grid if least > 1e-3 * most else np.append(least, grid)
