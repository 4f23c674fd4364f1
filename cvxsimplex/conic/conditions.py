"""A constraint together with its scale: its violation, its scaled form, and its dual value."""

from dataclasses import dataclass
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from cvxsimplex.check.cones import cone_violation
from cvxsimplex.conic.magnitudes import Magnitudes
from cvxsimplex.conic.scaling import Scaling
from cvxsimplex.core.arrays import Array, Coefficients, power_of_two
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.linear import constant
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.values import Evaluator

Dual: TypeAlias = Coefficients | list[Array]  # some cones have one for each argument


@dataclass(frozen=True)
class RowCondition:
    """expr ≤ 0 or expr = 0 in the user's variables, with the scale of each entry."""

    expr: cp.Expression
    is_equality: bool
    sizes: Array

    def violation(self, at: Evaluator) -> float:
        excess = np.nan_to_num(at(self.expr) / self.sizes, nan=np.inf)
        violations = np.abs(excess) if self.is_equality else excess
        return float(violations.max(initial=0.0))

    def scaled(self, scaling: Scaling) -> cp.Constraint:
        expr = self._divided_by_sizes(scaling.rewrite(self.expr))
        return cp.Zero(expr) if self.is_equality else cp.NonNeg(-expr)

    def user_dual(self, dual: Dual, objective_unit: float) -> Dual:
        entries = np.reshape(dual, self.sizes.shape, order="F")
        return (entries * objective_unit / self.sizes)[()]

    def _divided_by_sizes(self, expr: cp.Expression) -> cp.Expression:
        if np.ptp(self.sizes):
            return cp.multiply(1 / self.sizes.reshape(expr.shape), expr)
        common_size = self.sizes.flat[0]
        return expr if common_size == 1 else expr / common_size


@dataclass(frozen=True)
class ConeCondition:
    """Any other constraint, with one scale for all its arguments."""

    constraint: cp.Constraint
    size: float

    def violation(self, at: Evaluator) -> float:
        values = [at(argument) / self.size for argument in self.constraint.args]
        return cone_violation(self.constraint, values)

    def scaled(self, scaling: Scaling) -> cp.Constraint:
        arguments = [scaling.rewrite(argument) / self.size for argument in self.constraint.args]
        return self.constraint.copy(arguments)

    def user_dual(self, dual: Dual, objective_unit: float) -> Dual:
        factor = objective_unit / self.size
        if isinstance(dual, list | tuple):
            return [factor * part for part in dual]
        return factor * np.asarray(dual)


Condition: TypeAlias = RowCondition | ConeCondition


def read_condition(constraint: cp.Constraint, magnitudes: Magnitudes) -> Condition:
    if isinstance(constraint, cp.FiniteSet):
        return ConeCondition(constraint, 1.0)
    rows = oriented(constraint)
    if rows is None:
        size = max(magnitudes.typical(argument).max() for argument in constraint.args)
        return ConeCondition(constraint, power_of_two(size))
    expr, sign, is_equality = rows
    sizes = np.broadcast_to(magnitudes.of_rows(constraint), expr.shape)
    if isinstance(constraint, cx.Inequality):
        expr = _without_infinite_limits(constraint, sizes)
    return RowCondition(expr if sign == 1 else -expr, is_equality, sizes)


def _without_infinite_limits(inequality: cx.Inequality, sizes: Array) -> cp.Expression:
    """left − right, in which a row with an infinite limit is a negative constant instead."""
    left, right = inequality.args
    left_limit = constant(left) if left.is_constant() else 0.0
    right_limit = constant(right) if right.is_constant() else 0.0
    if np.any(left_limit == np.inf) or np.any(right_limit == -np.inf):
        message = "An infinite limit is on the wrong side."
        raise NoSolution(Status.INFEASIBLE, message, is_proved=True)
    if not (np.isinf(left_limit).any() or np.isinf(right_limit).any()):
        return inequality.expr
    is_kept = np.broadcast_to(np.isfinite(left_limit) & np.isfinite(right_limit), sizes.shape)
    difference = _finite_part(left) - _finite_part(right)
    slack = np.where(is_kept, 0.0, np.nan_to_num(sizes, posinf=1.0))
    return cp.multiply(is_kept.astype(float), difference) - slack


def _finite_part(side: cp.Expression) -> cp.Expression | Array:
    return np.nan_to_num(constant(side), posinf=0, neginf=0) if side.is_constant() else side
