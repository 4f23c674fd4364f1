"""The values of a Parameter that sets a level in convex constraints, such as a required return.

The Parameter is made a variable. Its minimum and maximum are then the ends of the feasible range.
The point that is best over all levels is optimal at each level that allows it, so the solution
stands still there. Where those levels cover one end of the range, the grid leaves them out.
"""

import copy
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.dcp_forms import resolve
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.trees import depends_on, rebuilt
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.conic import ConicRoute

NO_FEASIBLE_VALUE = "No value of the Parameter is feasible."

_N_LEVELS = 50
_MARGIN = 1e-5  # of the range; at its very end, a curved set has no interior


@dataclass(frozen=True)
class _Interval:
    low: float
    high: float


def level_values(statement: Statement, parameter: cp.Parameter, options: Options) -> Array:
    """Evenly spaced levels, at which the constraints are both feasible and binding."""
    free = _FreeLevel(statement, parameter, options)
    feasible = _Interval(free.extreme_level(1.0), free.extreme_level(-1.0))
    if np.isinf(feasible.low) and np.isinf(feasible.high):
        raise InputError("Pass `values`: every value of the Parameter is feasible.")
    binding = _binding_part(feasible, slack=free.levels_allowing(free.best_point))
    low = binding.low
    high = binding.high
    if not np.isfinite([low, high]).all():
        raise InputError("Pass `values`: the Parameter has no end to its range.")
    margin = _MARGIN * (high - low) if free.is_curved else 0.0
    if low == feasible.low:
        low += margin
    if high == feasible.high:
        high -= margin
    return np.linspace(low, high, _N_LEVELS)


def _binding_part(feasible: _Interval, slack: _Interval) -> _Interval:
    is_floor = slack.low < slack.high < feasible.high and slack.low <= feasible.low
    if is_floor:  # it binds from there up
        return replace(feasible, low=slack.high)
    is_ceiling = feasible.low < slack.low < slack.high and feasible.high <= slack.high
    if is_ceiling:
        return replace(feasible, high=slack.low)
    return feasible


class _FreeLevel:
    """A statement without its size limits, and with a last variable in the Parameter's place.

    Attributes:
        best_point: Its solution.
    """

    def __init__(self, statement: Statement, parameter: cp.Parameter, options: Options) -> None:
        self._level = cp.Variable(parameter.shape)
        self._statement = _with_variable_for(parameter, self._level, statement)
        self._options = options
        if _is_in_objective_or_size_limit(parameter, statement) or not self._is_convex:
            raise InputError(
                "Pass `values`: a range cannot be found for a Parameter in this place."
            )
        self.best_point = ConicRoute(self._statement, options).solve(None).point
        self._step = abs(self.best_point[-1]) or 1.0  # for slopes: of the level's magnitude

    @property
    def _is_convex(self) -> bool:
        return all(resolve(constraint).is_dcp() for constraint in self._statement.constraints)

    @property
    def is_curved(self) -> bool:
        constraints = self._statement.constraints
        return not all(arg.is_pwl() for constraint in constraints for arg in constraint.args)

    def extreme_level(self, sign: float) -> float:
        """The least feasible level for a sign of 1, and the largest for −1."""
        statement = copy.copy(self._statement)
        statement.objective = cp.sum(self._level)
        statement.sign = sign
        try:
            point = ConicRoute(statement, self._options).solve(None).point
        except NoSolution as failure:
            if failure.is_unbounded:
                return -sign * np.inf
            raise InputError(NO_FEASIBLE_VALUE) from None
        levels = self.levels_allowing(point)
        return levels.low if sign > 0 else levels.high

    def levels_allowing(self, point: Array) -> _Interval:
        """The levels at which a point is feasible, exactly; the constraints are affine in it."""
        at_zero = self._evaluator(point, 0.0)
        at_step = self._evaluator(point, self._step)
        low = -np.inf
        high = np.inf
        for expr, sign, is_equality in filter(None, map(oriented, self._statement.constraints)):
            # Each row is intercept + slope · level ≤ 0, or = 0.
            intercepts = sign * np.real(at_zero(expr)).ravel()
            slopes = sign * np.real(at_step(expr) - at_zero(expr)).ravel() / self._step
            has_level = slopes != 0
            slopes = slopes[has_level]
            roots = -intercepts[has_level] / slopes
            low = roots[(slopes < 0) | is_equality].max(initial=low)
            high = roots[(slopes > 0) | is_equality].min(initial=high)
        return _Interval(low, high)

    def _evaluator(self, point: Array, level: float) -> Evaluator:
        values = self._statement.space.unpack(point)
        values[self._level.id] = np.full(self._level.shape, level)
        return Evaluator(values)


def _with_variable_for(
    parameter: cp.Parameter, level: cp.Variable, statement: Statement
) -> Statement:
    def substituted(node: cp.Expression | cp.Constraint) -> cp.Expression | cp.Constraint:
        return level if node is parameter else rebuilt(node, substituted)

    free = copy.copy(statement)
    free.constraints = list(map(substituted, statement.constraints))
    free.size_limits = []
    free.space = Coordinates([*statement.space.variables, level])
    if parameter.is_nonneg():
        free.constraints.append(level >= 0)
    return free


def _is_in_objective_or_size_limit(parameter: cp.Parameter, statement: Statement) -> bool:
    roots = [statement.objective, *statement.size_limits, *statement.count_limits]
    return any(depends_on(root, parameter) for root in roots)
