"""How the user's objective depends on the predictions Xβ."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from cvxsimplex.api.selecting.data import Sample
from cvxsimplex.api.selecting.prediction_nodes import EXACT, NodeFinder, PredictionNode
from cvxsimplex.api.selecting.terms import sum_of_terms
from cvxsimplex.api.selecting.traced import Fit
from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.terms import Squares, Summand
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.expressions.values import Evaluator


class Predictions:
    """The terms of an objective that are functions of Xβ, as a loss on any rows.

    Attributes:
        has_other_variables: Whether the objective has any besides β, such as an intercept.
    """

    def __init__(self, terms: list[Summand], x: cp.Variable, sample: Sample) -> None:
        variables = {variable.id: variable for term in terms for variable in term.atom.variables()}
        variables[x.id] = x
        finder = NodeFinder(list(variables.values()), x, sample)
        self._terms: list[Summand] = []
        self._nodes: list[PredictionNode] = []
        for term in terms:
            if nodes_of_term := list(finder.find(term.atom)):
                self._terms.append(term)
                self._nodes += nodes_of_term
        self._loss = sum_of_terms(self._terms)
        self._x = x
        self._sample = sample
        self.has_other_variables = len(variables) > 1

    @property
    def are_known(self) -> bool:
        """Whether any term holds Xβ."""
        return bool(self._nodes)

    @property
    def extend_to_new_rows(self) -> bool:
        """Whether predictions are Xβ plus an intercept, and no more."""
        return self.are_known and all(node.y_scale is not None for node in self._nodes)

    @property
    def loss_extends_to_new_rows(self) -> bool:
        """Whether it treats all rows alike; row weights, say, have no value for new ones."""
        has_equal_weights = all(np.ptp(term.weights) == 0 for term in self._terms)
        return self.extend_to_new_rows and has_equal_weights and not self._has_other_arrays()

    def _has_other_arrays(self) -> bool:
        """Whether the loss holds an array outside the predictions."""
        inside = {id(part) for node in self._nodes for part in nodes(node.expr)}
        outside = (part for part in self._parts_of_loss() if id(part) not in inside)
        return any(not part.args and part.size > 1 for part in outside)

    def _parts_of_loss(self) -> list[cp.Expression]:
        return [part for term in self._terms for part in nodes(term.atom)]

    @property
    def has_residuals(self) -> bool:
        """Whether the loss is written in predictions less y."""
        node = self._nodes[0]
        return node.y_scale is None or bool(np.isclose(node.y_scale / node.scale, -1))

    @property
    def is_least_squares(self) -> bool:
        """Whether the loss is a multiple of ‖Xβ + intercept − y‖²."""
        term = self._terms[0]
        node = self._nodes[0]
        if len(self._terms) > 1 or not isinstance(term, Squares) or node.y_scale is None:
            return False
        return node.expr is term.argument and self.has_residuals and term.weights.size == 1

    def has_intercept(self, fit: Fit) -> bool:
        """True also where that cannot be ruled out."""
        if self.has_other_variables or not self.extend_to_new_rows:
            return True
        return abs(self._intercept(fit)) > EXACT * np.abs(self._sample.y).max()

    def residuals(self, fit: Fit) -> Array:
        """Predictions less y, where the loss is written in those."""
        node = self._nodes[0]
        return Evaluator(fit)(node.expr).ravel() / node.scale

    def predict(self, fit: Fit, sample: Sample) -> Array:
        """Xβ plus the intercept."""
        fitted = self._fitted(fit, sample)
        return fitted + self._intercept(fit) if self.extend_to_new_rows else fitted

    def loss(self, fit: Fit) -> float:
        return float(Evaluator(fit)(self._loss))

    def loss_around(self, fit: Fit) -> Callable[[Array], float]:
        """The loss as a function of a shift of the predictions."""
        at = Evaluator(fit)
        entries = [at(node.expr) for node in self._nodes]

        def shifted_loss(shift: Array) -> float:
            shifted = [
                (node.expr, values + node.scale * shift.reshape(values.shape))
                for node, values in zip(self._nodes, entries)
            ]
            return float(Evaluator(fit, shifted)(self._loss))

        return shifted_loss

    def loss_on(self, fit: Fit, sample: Sample) -> float:
        """The loss on new rows, with sums scaled as if there were as many as in the fit."""
        fitted = self._fitted(fit, sample)
        substitutes = [
            (node.expr, node.without_constant(fitted, sample.y) + self._constant(node, fit))
            for node in self._nodes
        ]
        for part in self._parts_of_loss():
            if type(part) is cx.Promote:  # it would repeat a number for the old count of rows
                substitutes.append((part, Evaluator(fit)(part.args[0])))
        at = Evaluator(fit, substitutes)
        loss = sum(_value_on_any_rows(term, at) for term in self._terms)
        return float(loss) * self._sample.y.size / sample.y.size

    def _fitted(self, fit: Fit, sample: Sample) -> Array:
        return sample.X @ fit[self._x.id].ravel()

    def _intercept(self, fit: Fit) -> float:
        node = self._nodes[0]
        return self._constant(node, fit) / node.scale

    def _constant(self, node: PredictionNode, fit: Fit) -> float:
        """That of one node. It depends on β too where the problem has centred X."""
        varying = node.without_constant(self._fitted(fit, self._sample), self._sample.y)
        return float(np.mean(Evaluator(fit)(node.expr).ravel() - varying))


def _value_on_any_rows(term: Summand, at: Evaluator) -> float:
    """For a term whose weights are all equal."""
    entries = at(term.argument) ** 2 if type(term) is Squares else at(term.atom)
    return term.weights[0] * np.sum(entries)
