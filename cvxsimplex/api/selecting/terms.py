"""Telling an objective's sparsity penalties from the rest of it."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from cvxsimplex.core.definiteness import convexity_shortfall
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.curvature import is_convex_term
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.terms import QuadraticForm, Squares, Summand, summands
from cvxsimplex.expressions.trees import depends_on, nodes, without_constant
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.language.dantzig_set import DantzigSet
from cvxsimplex.language.mixed_norm import MixedNorm
from cvxsimplex.language.norm0 import is_count
from cvxsimplex.model.statement import Statement

_SPARSE_NORMS = (cp.abs, cp.norm1, cp.normNuc, MixedNorm)


@dataclass(frozen=True, eq=False)
class Unpenalised:
    """A problem without its sparsity penalties, at one value of each Parameter.

    Attributes:
        terms: The terms that are left to minimise.
        constraints: The constraints that are left.
        had_penalty: Whether a term was dropped that a refit should do without.
    """

    terms: list[Summand]
    constraints: list[cp.Constraint]
    had_penalty: bool


def unpenalised(statement: Statement, parameter: cp.Parameter, x: cp.Variable) -> Unpenalised:
    """Drop the sparsity penalties on x, at the Parameters' current values.

    Where the objective holds nothing else, the loss is what the Parameter limits, as in a
    `DantzigSet`, and that limit is lifted.
    """
    all_terms = _varying_terms(statement.objective, statement.sign)
    unpriced = [term for term in all_terms if not is_count(term.atom)]
    terms = [term for term in unpriced if not _is_sparsity_penalty(term, x)]
    # A fixed cost shrinks nothing, and a refit without it would move the entries that it held.
    had_penalty = len(terms) < len(unpriced) == len(all_terms)
    if terms:
        return Unpenalised(terms, list(statement.written), had_penalty)
    constraints = []
    for constraint in statement.written:
        if isinstance(constraint, DantzigSet):
            terms += _varying_terms(constraint.loss)
            constraints += constraint.without_limits()
        elif (loss := _loss_limited_by(parameter, constraint)) is not None:
            terms += loss
        else:
            constraints.append(constraint)
    return Unpenalised(terms, constraints, had_penalty)


def _loss_limited_by(parameter: cp.Parameter, constraint: cp.Constraint) -> list[Summand] | None:
    """The terms of a nonlinear inequality with the Parameter in it; None for any other."""
    if type(constraint) is not cx.Inequality or not depends_on(constraint, parameter):
        return None
    rows = oriented(constraint)
    assert rows is not None
    expr, sign, _ = rows
    if is_linear(expr):
        return None
    loss, _ = without_constant(expr)
    return _varying_terms(cp.max(loss), sign)


def _varying_terms(expr: cp.Expression, sign: float = 1.0) -> list[Summand]:
    terms = summands(expr, sign)
    return [term for term in terms if not term.atom.is_constant() and term.weights.any()]


def _is_sparsity_penalty(term: Summand, x: cp.Variable) -> bool:
    """A function of x's own entries that is not convex, or that is a norm with a kink at zero."""
    atom = term.atom
    is_of_x_alone = [variable.id for variable in atom.variables()] == [x.id]
    mixes_entries = any(type(node) is cx.MulExpression for node in nodes(atom))
    if not is_of_x_alone or mixes_entries or is_linear(atom):
        return False
    if isinstance(term, QuadraticForm):
        return not convexity_shortfall(-term.weights[0] * term.matrix)  # so the form is concave
    if isinstance(atom, _SPARSE_NORMS):
        argument_at_zero = Evaluator({x.id: np.zeros(x.shape)})(atom.args[0])
        return not argument_at_zero.any()
    return not is_convex_term(atom, term.weights)


def sum_of_terms(terms: list[Summand]) -> cp.Expression:
    """The terms as one expression, with their weights as numbers."""
    if not terms:
        return cp.Constant(0.0)
    first, *others = [_as_scalar(_with_weights_on_atom(term)) for term in terms]
    total = sum(others, first)
    return cp.real(total) if total.is_complex() else total


def _as_scalar(term: Summand) -> cp.Expression:
    atom = term.atom
    if term.weights.size == atom.size > 1:
        return cp.sum(cp.multiply(term.weights.reshape(atom.shape), atom))
    summed = atom if atom.ndim == 0 else cp.sum(atom)
    return term.weights.item() * summed


def _with_weights_on_atom(term: Summand) -> Summand:
    """The weights of a square are on its argument's entries, which its atom may have summed."""
    if isinstance(term, QuadraticForm) and type(term.atom) is not cx.QuadForm:
        return Summand(cp.quad_form(term.argument, term.matrix), term.weights)
    if not isinstance(term, Squares):
        return term
    if term.weights.size == 1:
        return Summand(cp.sum_squares(term.argument), term.weights)
    real_argument = cp.abs(term.argument) if term.argument.is_complex() else term.argument
    return Summand(cp.square(real_argument), term.weights)
