"""Telling an objective's sparsity penalties from the rest of it."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.definiteness import convexity_shortfall
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.curvature import is_convex_term
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.terms import QuadraticForm, Squares, Summand, summands
from cvxsimplex.expressions.trees import nodes, without_constant
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.language.dantzig_set import DantzigSet
from cvxsimplex.language.mixed_norm import MixedNorm
from cvxsimplex.model.statement import Statement

_SPARSE_NORMS = (cp.abs, cp.norm1, cp.normNuc, MixedNorm)


class Unpenalised:
    """A problem without its sparsity penalties, at the Parameters' current values.

    Where the objective holds nothing else, the loss is what the Parameter limits, as in a
    `DantzigSet`, and that limit is lifted.

    Attributes:
        terms: The terms that are left to minimise.
        constraints: The constraints that are left.
        is_changed: Whether anything was dropped.
    """

    def __init__(self, problem: cp.Problem, parameter: cp.Parameter, x: cp.Variable) -> None:
        statement = Statement(problem)
        terms = [own for own in summands(statement.objective, statement.sign) if _counts(own)]
        self.terms = [own for own in terms if not _is_sparsity_penalty(own, x)]
        self.constraints = list(statement.written)
        self.is_changed = len(self.terms) < len(terms)
        if not self.terms:
            self.constraints = [
                c for own in statement.written for c in self._lifted(own, parameter)
            ]

    def _lifted(self, constraint: cp.Constraint, parameter: cp.Parameter) -> list[cp.Constraint]:
        if isinstance(constraint, DantzigSet):
            self.terms += filter(_counts, summands(constraint.loss))
            return constraint.plain()[:2]
        if type(constraint) is cx.Inequality and holds(constraint, parameter):
            expr, sign, _ = oriented(constraint)  # type: ignore[misc]
            if not is_linear(expr):
                self.terms += filter(_counts, summands(cp.max(without_constant(expr)[0]), sign))
                return []
        return [constraint]


def holds(root: Any, parameter: cp.Parameter) -> bool:
    return any(own is parameter for own in root.parameters())


def _counts(term: Summand) -> bool:
    return not term.atom.is_constant() and bool(term.weights.any())


def _is_sparsity_penalty(term: Summand, x: cp.Variable) -> bool:
    """A function of x's own entries that is not convex, or that is a norm with a kink at zero."""
    atom = term.atom
    mixes_entries = any(type(node) is cx.MulExpression for node in nodes(atom))
    if [own.id for own in atom.variables()] != [x.id] or mixes_entries or is_linear(atom):
        return False
    if isinstance(term, QuadraticForm):
        return not convexity_shortfall(-term.weights[0] * term.matrix)
    if isinstance(atom, _SPARSE_NORMS):
        return not Evaluator({x.id: np.zeros(x.shape)})(atom.args[0]).any()
    return not is_convex_term(atom, term.weights)


def total(terms: list[Summand]) -> cp.Expression:
    """The terms as one expression, with their weights as numbers."""
    parts = [
        cp.sum(cp.multiply(own.weights.reshape(own.atom.shape), own.atom))
        if own.weights.size == own.atom.size > 1
        else own.weights.item() * (own.atom if own.atom.ndim == 0 else cp.sum(own.atom))
        for own in map(_on_its_atom, terms)
    ]
    whole = sum(parts[1:], parts[0]) if parts else cp.Constant(0.0)
    return cp.real(whole) if whole.is_complex() else whole


def _on_its_atom(term: Summand) -> Summand:
    """The weights of a square are on its argument's entries, which its atom may have summed."""
    if isinstance(term, QuadraticForm) and type(term.atom) is not cx.QuadForm:
        return Summand(cp.quad_form(term.argument, term.matrix), term.weights)
    if not isinstance(term, Squares):
        return term
    argument = term.argument
    if term.weights.size == 1:
        return Summand(cp.sum_squares(argument), term.weights)
    return Summand(cp.square(cp.abs(argument) if argument.is_complex() else argument), term.weights)


def fingerprint(term: Summand) -> tuple[Any, ...]:
    """Equal for terms of two problems that are written alike on equal data, up to a factor."""
    weights = term.weights / np.abs(term.weights).max()
    parts = (
        (type(node), node.shape, _data(node.value) if type(node) is cp.Constant else None)
        for node in nodes(term.atom)
    )
    return _data(weights.round(12)), *parts


def _data(value: Any) -> int:
    return hash(np.asarray(value.data if sp.issparse(value) else value).tobytes())
