"""Finding the predictions Xβ in an expression, however it was written.

A linear node with one entry for each row is evaluated at a random point, and again with β = 0.
It holds the predictions if the difference is a multiple of Xβ, plus a constant.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from cvxsimplex.api.selecting.data import Sample
from cvxsimplex.api.selecting.traced import Fit
from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.values import Evaluator

EXACT = 1e-9  # of a vector's length: what is left when others explain it exactly
_TINY = 1e-300  # the length taken for a column of zeros


@dataclass(frozen=True, eq=False)
class PredictionNode:
    """A node that is scale · Xβ + y_scale · y + a constant.

    `y_scale` is None if the node holds more than that, such as a term in other regressors.
    """

    expr: cp.Expression
    scale: float
    y_scale: float | None

    def without_constant(self, fitted: Array, y: Array) -> Array:
        """The node's entries for any rows, on which Xβ is `fitted`."""
        assert self.y_scale is not None
        return self.scale * fitted + self.y_scale * y


class NodeFinder:
    """`variables` are those of all the expressions that it will search; x is β."""

    def __init__(self, variables: list[cp.Variable], x: cp.Variable, sample: Sample) -> None:
        rng = np.random.default_rng(0)
        self._random_fit: Fit = {variable.id: rng.random(variable.shape) for variable in variables}
        self._x = x
        self._sample = sample

    def find(self, expr: cp.Expression) -> Iterator[PredictionNode]:
        """The outermost nodes that hold the predictions."""
        is_candidate = expr.size == self._sample.y.size and is_linear(expr)
        if is_candidate and (node := self._read(expr)) is not None:
            yield node
        elif not expr.is_constant():
            for arg in expr.args:
                yield from self.find(arg)

    def _read(self, expr: cp.Expression) -> PredictionNode | None:
        x = self._x
        at_zero = Evaluator(self._random_fit | {x.id: np.zeros(x.shape)})(expr).ravel()
        change = Evaluator(self._random_fit)(expr).ravel() - at_zero
        scale = _multiple_of(self._sample.X @ self._random_fit[x.id].ravel(), change)
        if scale is None or expr.is_complex():
            return None
        is_same_for_all_rows = np.ptp(change) <= EXACT * np.abs(change).max()
        if is_same_for_all_rows:
            return None
        return PredictionNode(expr, scale, _multiple_of(self._sample.y, at_zero))


def _multiple_of(base: Array, vector: Array) -> float | None:
    """The a for which vector = a · base + a constant, or None if there is none."""
    columns = np.column_stack([base, np.ones(base.size)])
    lengths = np.linalg.norm(columns, axis=0).clip(_TINY)
    coefficients = np.linalg.lstsq(columns / lengths, vector)[0] / lengths
    is_exact = np.linalg.norm(columns @ coefficients - vector) <= EXACT * np.linalg.norm(vector)
    return coefficients[0] if is_exact else None
