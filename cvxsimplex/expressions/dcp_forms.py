"""Quadratics and limits on reciprocals, rewritten so that CVXPY's rules see their curvature."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix, dense, hermitian_part
from cvxsimplex.core.definiteness import convexity_shortfall
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.custom import is_opaque
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.roots import as_norm, squares_under_root
from cvxsimplex.expressions.terms import QuadraticForm, Squares, classify, reciprocal
from cvxsimplex.expressions.trees import Node, rebuilt
from cvxsimplex.expressions.weights import Weights

_MAYBE_QUADRATIC = (cx.MulExpression, cx.QuadForm, cx.Power)


def in_dcp_form(node: Node) -> Node:
    """The node rewritten, or else itself. Its arguments are left as they are."""
    if isinstance(node, cx.Inequality):
        return _without_reciprocal(node)
    if isinstance(node, cx.Power) and (terms := squares_under_root(node)) is not None:
        return cp.reshape(as_norm(terms), node.shape, order="C") if node.shape else as_norm(terms)
    if isinstance(node, _MAYBE_QUADRATIC) and not is_linear(node):
        return _as_squares(node)
    return node


def _without_reciprocal(inequality: cx.Inequality) -> cp.Constraint:
    """Compare c with c² g / t in place of t / g. That has the same multiplier, and a curvature."""
    smaller, larger = inequality.args
    if (mirrored := _mirrored(larger, limit=smaller)) is not None:
        return mirrored <= smaller.value
    if (mirrored := _mirrored(smaller, limit=larger)) is not None:
        return larger.value <= mirrored
    return inequality


def _mirrored(expr: cp.Expression, limit: cp.Expression) -> cp.Expression | None:
    """c² g / t, if `expr` is t / g and the limit is the number c, with t and c positive."""
    is_number = limit.is_constant() and limit.size == 1
    if not is_number or (fraction := reciprocal(expr)) is None:
        return None
    numerator, denominator = fraction
    if limit.value > 0 and numerator > 0:
        return limit.value**2 / numerator * denominator
    return None


def _as_squares(atom: cp.Expression) -> cp.Expression:
    term = classify(atom, Weights(1.0, np.ones((1, atom.size))))
    if isinstance(term, QuadraticForm):
        squares = term.weights[0] * _convex_minus_convex(term)
    elif isinstance(term, Squares) and atom.size == 1:
        squares = term.weights[0] * cp.sum_squares(term.argument)
    elif isinstance(term, Squares) and isinstance(atom, cp.multiply):
        squares = cp.square(term.argument)
    else:
        return atom
    return squares if squares.shape == atom.shape else cp.reshape(squares, atom.shape, order="C")


def _convex_minus_convex(form: QuadraticForm) -> cp.Expression:
    """The form as a convex one, a concave one, or their sum.

    A dense indefinite matrix is split by the signs of its eigenvalues. A sparse one Q is written
    as (Q + sI) − sI, which keeps it sparse.
    """
    argument = form.argument
    matrix = form.matrix
    shortfall = 0.0 if form.is_declared_psd else convexity_shortfall(matrix)
    if not shortfall:
        return _convex_form(argument, matrix)
    may_be_concave = (matrix.diagonal().real <= 0).all()
    if may_be_concave and not convexity_shortfall(-matrix):
        return -_convex_form(argument, -matrix)
    if sp.issparse(matrix):
        shifted = matrix + shortfall * sp.eye_array(matrix.shape[0])
        return _convex_form(argument, shifted) - shortfall * cp.sum_squares(argument)
    eigenvalues, eigenvectors = np.linalg.eigh(matrix)
    positive_part = _positive_part(eigenvalues, eigenvectors)
    negative_part = _positive_part(-eigenvalues, eigenvectors)
    return _convex_form(argument, positive_part) - _convex_form(argument, negative_part)


def _positive_part(eigenvalues: Array, eigenvectors: Array) -> Array:
    return hermitian_part((eigenvectors * np.maximum(eigenvalues, 0)) @ eigenvectors.conj().T)


def _convex_form(argument: cp.Expression, matrix: Matrix) -> cp.Expression:
    flat = cp.vec(argument, order="C")
    if not (flat.is_complex() or np.iscomplexobj(matrix)):
        return cp.quad_form(flat, matrix, assume_PSD=True)
    eigenvalues, eigenvectors = np.linalg.eigh(dense(matrix))  # CVXPY cannot wrap a complex matrix
    root = (eigenvectors * np.sqrt(eigenvalues.clip(0))).conj().T
    return cp.sum_squares(root @ flat)


def resolve(node: Node) -> Node:
    """Put in Parameters' values, expand our atoms, and give quadratics a curvature CVXPY sees."""
    if isinstance(node, cp.Parameter) or _is_function_of_parameters(node):
        return cp.Constant(node.value)
    if is_opaque(node):
        return node.copy([resolve(arg) for arg in node.args])  # the copy is a matrix product
    return in_dcp_form(rebuilt(node, resolve))


def _is_function_of_parameters(node: Node) -> bool:
    if not node.args or not isinstance(node, cp.Expression):
        return False
    return node.is_constant() and bool(node.parameters())
