"""Whether dual values prove that the user's constraints have no common point.

For multipliers yᵢ in the dual cones, L(x) = Σ ⟨yᵢ, gᵢ(x)⟩ is at most zero wherever every gᵢ(x) ≤ 0
holds. So a constant, positive L is a proof. For affine gᵢ, a few random points show whether it is.
"""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.check.cones import cone_violation
from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.model.statement import Statement

_PROBES = 3
_MOST_DRIFT = 0.01  # of L, between points as far apart as any two of the domain
_ROUNDING = 1e-14


def proves_infeasibility(statement: Statement, duals: list[Any], typical: Array) -> bool:
    """`typical` is a point of the bounded domain, which so gives its extent."""
    space, rng = statement.space, np.random.default_rng(0)
    pairs = [
        (own, y) for own, y in zip(statement.constraints, duals) if y is not None and np.any(y)
    ]
    if not all(is_linear(own.expr) for own, _ in pairs):
        return False
    extent = np.abs(typical).sum()
    heights, sizes = [], []
    for point in [0 * typical, *extent * rng.standard_normal((_PROBES, space.size))]:
        values = space.unpack(point)
        values |= {key: (values[key] + values[key].conj().T) / 2 for key in statement.hermitian}
        at = Evaluator(values)
        terms = [_term(own, np.asarray(y), at) for own, y in pairs]
        heights.append(sum(terms))
        sizes.append(sum(map(abs, terms)))
    return bool(heights[0] > _ROUNDING * sizes[0] and np.ptp(heights) <= _MOST_DRIFT * heights[0])


def _term(constraint: cp.Constraint, dual: Array, at: Evaluator) -> float:
    """⟨dual, g⟩, with any part of the dual that has the wrong sign left out."""
    value = at(constraint.expr)
    if (rows := oriented(constraint)) is None:
        slack = _ROUNDING * len(dual) * np.abs(dual).max()
        return -inner(dual, value) if cone_violation(constraint, [dual], slack) <= slack else np.nan
    _, sign, is_equality = rows
    dual = dual.reshape(value.shape)
    used = dual != 0 if is_equality else dual > 0  # elsewhere a limit may be infinite
    return sign * inner(dual[used], value[used])
