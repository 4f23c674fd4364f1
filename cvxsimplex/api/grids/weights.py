"""The scale of a Parameter λ that weighs terms of the objective.

Move from the solution at λ = 0 most of the way to two vertices. With Δₖ(λ) for the change of each
term on each move, the loss and the penalty change equally at

    λ = Σ |Δₖ(0)| / Σ |Δₖ(1) − Δₖ(0)|.
"""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from cvxsimplex.api.parameters import set_value
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import Declined
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.linear import expand
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.expressions.weights import Weights
from cvxsimplex.lowering.mixed import lower_to_factors
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.mixed import find_mixed_norm

_KEPT_SHARE = 0.1  # of the point, on the move to a vertex
_MIXED_NORM_SHARES = np.geomspace(0.05, 1.05, 20)  # of the weight that gives zero


def is_weight(statement: Statement, parameter: cp.Parameter) -> bool:
    """Whether a Parameter of the objective can be raised from zero."""
    if parameter.is_nonpos():
        return False
    quotients = (node for node in nodes(statement.objective) if isinstance(node, cx.DivExpression))
    return not any(quotient.args[1] is parameter for quotient in quotients)


def weight_scale(statement: Statement, parameter: cp.Parameter, point: Array) -> float:
    """The weight at which its terms change as much as the others, from `point` to a vertex."""
    ends = [_near_vertex(statement, point, pick) for pick in (np.argmax, np.argmin)]
    set_value(parameter, 0.0)
    at_zero = _term_changes(statement, point, ends)
    set_value(parameter, 1.0)
    at_one = _term_changes(statement, point, ends)
    loss_change = np.abs(at_zero).sum()
    penalty_change = np.abs(at_one - at_zero).sum()
    if loss_change > 0 and penalty_change > 0:
        return float(loss_change / penalty_change)
    return 1.0


def _near_vertex(statement: Statement, point: Array, pick: Callable[[Array], np.intp]) -> Array:
    """Move most of each variable's sum, or trace, to the entry that `pick` chooses."""
    moved = point.copy()
    for variable_id, view in statement.space.unpack(moved).items():
        is_matrix = variable_id in statement.hermitian
        entries = np.einsum("ii->i", view) if is_matrix else view.reshape(-1)  # both are views
        total = entries.sum()
        vertex = pick(entries.real)
        view *= _KEPT_SHARE
        entries[vertex] += (1 - _KEPT_SHARE) * total
    return moved


def _term_changes(statement: Statement, start: Array, ends: list[Array]) -> Array:
    """A row for each end, and a column for each term. Changes that are not finite count as 0."""
    terms = list(expand(statement.objective, Weights(), stop=_is_affine_without_parameters))

    def values_at(point: Array) -> list[float]:
        at = Evaluator(statement.space.unpack(point))
        return [weights.of(at(atom).ravel()).real.sum() for atom, weights in terms]

    changes = np.array([values_at(end) for end in ends]) - values_at(start)
    return np.nan_to_num(changes, posinf=0.0, neginf=0.0)


def _is_affine_without_parameters(expr: cp.Expression) -> bool:
    return expr.is_affine() and not expr.parameters()


def mixed_norm_weights(statement: Statement, parameter: cp.Parameter) -> Array | None:
    """Up to about where the solution is zero, if the Parameter weighs a mixed norm on factors.

    Weights near zero are left out: their solutions have full rank, and take the longest.
    """
    if (norm := find_mixed_norm(statement)) is None:
        return None
    from cvxsimplex.solvers.factored.second_order import weight_for_zero  # this imports Numba

    try:
        set_value(parameter, 2.0)
        doubled = lower_to_factors(statement, norm)
        set_value(parameter, 1.0)
        problem = lower_to_factors(statement, norm)
    except Declined:
        return None
    if not np.isclose(doubled.lam, 2 * problem.lam):
        return None
    return (weight_for_zero(problem) / problem.lam or 1.0) * _MIXED_NORM_SHARES
