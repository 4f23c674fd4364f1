"""Derivatives of expressions, without touching the variables' own values.

This is reverse-mode differentiation. `expand` carries weights W down through the linear atoms, and
a nonlinear atom with the Jacobian J hands its argument the weights W J.
"""

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.affine import total
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.derivatives import atom_jacobian, entry_derivatives
from cvxsimplex.expressions.linear import WeightedNode, expand, through_sum
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.expressions.weights import Weights


class Differentiator(Evaluator):
    """An `Evaluator` that also gives derivatives at its point."""

    def jacobian(self, expr: cp.Expression, weights: Weights, space: Coordinates) -> list[Weights]:
        """Terms whose sum is the Jacobian of weights @ expr; a subgradient where it has a kink."""
        terms = []
        for leaf, leaf_weights in expand(expr, weights):
            if isinstance(leaf, cp.Variable):
                terms.append(space.embed(leaf, leaf_weights))
            elif not leaf.is_constant():
                for arg, arg_weights in self._chain_rule(leaf, leaf_weights.real()):
                    terms += self.jacobian(arg, arg_weights, space)
        return terms

    def gradient(self, expr: cp.Expression, row: Array, space: Coordinates) -> Array:
        """The gradient of row @ expr."""
        terms = self.jacobian(expr, Weights(1.0, row[None]), space)
        return total(terms, 1, space.size).row()

    def _chain_rule(self, atom: cx.Atom, weights: Weights) -> list[WeightedNode]:
        """The atom's varying arguments, each with its weights."""
        first, *others = atom.args
        only_first_varies = all(arg.is_constant() for arg in others)
        if only_first_varies and (first_weights := self._by_formula(atom, weights)) is not None:
            return [(first, first_weights)]
        values = [self(arg) for arg in atom.args]
        return [
            (arg, weights.then(atom_jacobian(atom, values, position)))
            for position, arg in enumerate(atom.args)
            if not arg.is_constant()
        ]

    def _by_formula(self, atom: cx.Atom, weights: Weights) -> Weights | None:
        """The weights on the first argument, if we have a formula for the atom's derivative."""
        first = atom.args[0]
        u = self(first)
        if isinstance(atom, cx.QuadForm):
            matrix = self._value(atom.args[1])
            return weights.then(2 * np.conj(matrix @ u).reshape(1, -1))
        if (derivatives := entry_derivatives(atom, u, self)) is None:
            return None
        on_entries = weights if atom.size == first.size else through_sum(atom, weights)
        return on_entries.then_diagonal(derivatives.ravel())
