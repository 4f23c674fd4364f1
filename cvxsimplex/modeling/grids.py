"""The range that a path should cover, from the problem's own data."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.modeling.conic.calculus import Evaluator
from cvxsimplex.modeling.reading.linear import Weights, expand
from cvxsimplex.modeling.statement import Statement


def is_in_constraints(statement: Statement, parameter: cp.Parameter) -> bool:
    return any(p is parameter for c in statement.problem.constraints for p in c.parameters())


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


def limit_values(statement: Statement, parameter: cp.Parameter, options: Options) -> Array:
    raise NotImplementedError
