"""How the user's objective depends on the predictions Xβ."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.api.selecting.refit import Values
from cvxsimplex.api.selecting.terms import total
from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.terms import Squares, Summand
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.expressions.values import Evaluator

_EXACT = 1e-9  # of a vector's length: what is left when others explain it exactly
_PROBES = 32  # random directions, for the trace of a loss's Hessian
_MOST_ROWS = 256  # whose slopes are measured, for the length of a loss's gradient


@dataclass(frozen=True, eq=False)
class _Row:
    """A node with one entry for each row: slope · Xβ + of_y · y + a level + any rest."""

    node: cp.Expression
    slope: float
    of_y: float | None  # None if there is a rest


class Predictions:
    """The terms of an objective that are functions of Xβ, as a loss on any rows."""

    def __init__(self, terms: list[Summand], x: cp.Variable, X: Matrix, y: Array) -> None:
        self._x, self._X, self._y = x, X, y
        rng = np.random.default_rng(0)
        variables = {own.id: own for term in terms for own in term.atom.variables()} | {x.id: x}
        self._anywhere = {key: rng.random(own.shape) for key, own in variables.items()}
        found = [(term, list(self._rows_in(term.atom))) for term in terms]
        self._terms = [term for term, rows in found if rows]
        self._rows = [row for _, rows in found for row in rows]
        self._loss = total(self._terms)
        self.has_other_variables = len(variables) > 1

    def _rows_in(self, expr: cp.Expression) -> Iterator[_Row]:
        if expr.size == self._y.size and is_linear(expr) and (row := self._read(expr)):
            yield row
        elif not expr.is_constant():
            for arg in expr.args:
                yield from self._rows_in(arg)

    def _read(self, node: cp.Expression) -> _Row | None:
        x, y = self._x, self._y
        at_zero = Evaluator(self._anywhere | {x.id: np.zeros(x.shape)})(node).ravel()
        change = Evaluator(self._anywhere)(node).ravel() - at_zero
        slope = _combination(change, [self._X @ self._anywhere[x.id].ravel(), np.ones(y.size)])
        if slope is None or node.is_complex() or np.ptp(change) <= _EXACT * np.abs(change).max():
            return None
        rest = _combination(at_zero, [y, np.ones(y.size)])
        return _Row(node, slope[0], None if rest is None else rest[0])

    @property
    def are_known(self) -> bool:
        return bool(self._rows)

    @property
    def extend_to_new_rows(self) -> bool:
        """Whether predictions are Xβ plus an intercept, and no more."""
        return self.are_known and all(row.of_y is not None for row in self._rows)

    @property
    def is_least_squares(self) -> bool:
        """Whether the loss is a multiple of ‖Xβ + intercept − y‖²."""
        term, row = self._terms[0], self._rows[0]
        if len(self._terms) > 1 or not isinstance(term, Squares) or row.of_y is None:
            return False
        return row.node is term.argument and self.has_residuals and term.weights.size == 1

    def residuals(self, values: Values) -> Array:
        """Predictions less y, where the loss is written in those."""
        return Evaluator(values)(self._rows[0].node).ravel() / self._rows[0].slope

    def on(self, values: Values, X: Matrix) -> Array:
        """Xβ plus the intercept."""
        fitted = X @ values[self._x.id].ravel()
        if not self.extend_to_new_rows:
            return fitted
        return fitted + self._intercept(self._rows[0], values) / self._rows[0].slope

    def _intercept(self, row: _Row, values: Values) -> float:
        """Its level, which depends on β too where the problem has centred X."""
        fitted = row.slope * (self._X @ values[self._x.id].ravel()) + row.of_y * self._y
        return float(np.mean(Evaluator(values)(row.node).ravel() - fitted))

    def has_level(self, values: Values) -> bool:
        if self.has_other_variables or not self.extend_to_new_rows:
            return True
        row = self._rows[0]
        return abs(self._intercept(row, values) / row.slope) > _EXACT * np.abs(self._y).max()

    @property
    def has_residuals(self) -> bool:
        """Whether the loss is written in predictions less y."""
        row = self._rows[0]
        return row.of_y is None or bool(np.isclose(row.of_y / row.slope, -1))

    @property
    def loss_extends_to_new_rows(self) -> bool:
        """Whether it treats all rows alike; row weights, say, have no value for new ones."""
        inside = {id(node) for row in self._rows for node in nodes(row.node)}
        outside = (n for term in self._terms for n in nodes(term.atom) if id(n) not in inside)
        has_data = any(not node.args and node.size > 1 for node in outside)
        is_uniform = all(np.ptp(term.weights) == 0 for term in self._terms)
        return self.extend_to_new_rows and is_uniform and not has_data

    def loss_on(self, values: Values, X: Matrix, y: Array) -> float:
        """The loss on new rows, with sums scaled as if there were as many as in the fit."""
        fitted = X @ values[self._x.id].ravel()
        given = [
            (row.node, row.slope * fitted + row.of_y * y + self._intercept(row, values))
            for row in self._rows
        ]
        numbers = (n for term in self._terms for n in nodes(term.atom) if type(n) is cx.Promote)
        at = Evaluator(values, [*given, *((n, Evaluator(values)(n.args[0])) for n in numbers)])
        parts = (
            term.weights[0]
            * np.sum(at(term.argument) ** 2 if type(term) is Squares else at(term.atom))
            for term in self._terms
        )
        return float(sum(parts)) * self._y.size / y.size

    def loss(self, values: Values) -> float:
        return float(Evaluator(values)(self._loss))

    def chance_gain(self, values: Values) -> float:
        """What one useless column is expected to take off the loss: ‖∇L‖² / (2 tr ∇²L).

        The derivatives are in the predictions. For a mean of squares this is σ² / n. The
        curvature is smoothed over the residuals' own spread, as for a loss with kinks it must be.
        """
        at, n, rng = Evaluator(values), self._y.size, np.random.default_rng(0)
        entries = [(row, at(row.node)) for row in self._rows]

        def moved(shift: Array) -> float:
            given = [(row.node, own + row.slope * shift.reshape(own.shape)) for row, own in entries]
            return float(Evaluator(values, given)(self._loss))

        residuals, here = self.residuals(values), self.loss(values)
        width = np.median(np.abs(residuals - np.median(residuals))) or np.abs(residuals).mean()
        shifts = width * rng.choice([-1.0, 1.0], (_PROBES, n))
        if not np.isfinite(moved(shifts[0]) + moved(-shifts[0])):  # a logarithm, near its pole
            shifts *= 0.1 * np.abs(residuals).min() / width
        bend = np.mean([moved(own) + moved(-own) - 2 * here for own in shifts])
        step = abs(shifts[0, 0])
        if not bend > 0:
            return 0.0
        rows = rng.permutation(n)[:_MOST_ROWS]
        nudges = (1e-3 * step * (np.arange(n) == row) for row in rows)
        rises = [(moved(own) - moved(-own)) / 2e-3 for own in nudges]
        return float(n * np.mean(np.square(rises)) / (2 * bend))


def _combination(vector: Array, columns: list[Array]) -> Any:
    """The coefficients that give `vector` exactly, or None."""
    matrix = np.column_stack(columns)
    lengths = np.linalg.norm(matrix, axis=0).clip(1e-300)
    found = np.linalg.lstsq(matrix / lengths, vector)[0] / lengths
    is_exact = np.linalg.norm(matrix @ found - vector) <= _EXACT * np.linalg.norm(vector)
    return found if is_exact else None
