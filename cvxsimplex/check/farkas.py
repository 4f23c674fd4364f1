"""Whether dual values prove that the user's constraints have no common point.

For multipliers yᵢ in the dual cones, L(x) = Σ ⟨yᵢ, gᵢ(x)⟩ is at most zero wherever every gᵢ(x) ≤ 0
holds. So a constant, positive L is a proof. For affine gᵢ, a few random points show whether it is.
"""

import cvxpy as cp
import numpy as np

from cvxsimplex.check.cones import cone_violation
from cvxsimplex.core.arrays import Array, hermitian_part, inner
from cvxsimplex.core.solution import Duals
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.model.statement import Statement

_N_RANDOM_POINTS = 3
_MAX_DRIFT = 0.01  # of L, between points as far apart as any two of the domain
_ROUNDING = 1e-14  # of the magnitudes that a sum was formed from


def proves_infeasibility(statement: Statement, duals: Duals, typical: Array) -> bool:
    """`typical` is a point of the bounded domain, which so gives its extent."""
    used = [
        (constraint, np.asarray(dual))
        for constraint, dual in zip(statement.constraints, duals)
        if dual is not None and np.any(dual)
    ]
    if not all(is_linear(constraint.expr) for constraint, _ in used):
        return False

    def terms_at(point: Array) -> list[float]:
        at = _evaluator(statement, point)
        return [_term(constraint, dual, at) for constraint, dual in used]

    extent = np.abs(typical).sum()
    directions = np.random.default_rng(0).standard_normal((_N_RANDOM_POINTS, statement.space.size))
    terms_at_zero = terms_at(0 * typical)
    at_zero = sum(terms_at_zero)
    elsewhere = [sum(terms_at(point)) for point in extent * directions]
    is_positive = at_zero > _ROUNDING * sum(map(abs, terms_at_zero))
    return bool(is_positive and np.ptp([at_zero, *elsewhere]) <= _MAX_DRIFT * at_zero)


def _evaluator(statement: Statement, point: Array) -> Evaluator:
    """At the nearest point whose Hermitian variables are Hermitian."""
    values = statement.space.unpack(point)
    for variable_id in statement.hermitian:
        values[variable_id] = hermitian_part(values[variable_id])
    return Evaluator(values)


def _term(constraint: cp.Constraint, dual: Array, at: Evaluator) -> float:
    """⟨dual, g⟩, with any part of the dual that has the wrong sign left out."""
    value = at(constraint.expr)
    rows = oriented(constraint)
    if rows is None:
        return _cone_term(constraint, dual, value)
    _, sign, is_equality = rows
    dual = dual.reshape(value.shape)
    is_used = dual != 0 if is_equality else dual > 0  # elsewhere a limit may be infinite
    return sign * inner(dual[is_used], value[is_used])


def _cone_term(constraint: cp.Constraint, dual: Array, value: Array) -> float:
    """NaN, which proves nothing, if the dual is outside the cone."""
    slack = _ROUNDING * len(dual) * np.abs(dual).max()
    is_in_cone = cone_violation(constraint, [dual], slack) <= slack
    return -inner(dual, value) if is_in_cone else np.nan
