"""The square root of a sum of squares, which is a norm although CVXPY's rules do not see it."""

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import dense
from cvxsimplex.core.definiteness import convexity_shortfall
from cvxsimplex.expressions.linear import constant
from cvxsimplex.expressions.terms import QuadraticForm, Squares, Summand, exponent, summands


def squares_under_root(atom: cp.Expression) -> list[Summand] | None:
    """The terms under it, if each is squares, a semidefinite form or a nonnegative constant."""
    if atom.size != 1 or exponent(atom) != 1 / 2 or atom.is_constant():
        return None
    terms = summands(atom.args[0])
    return terms if all(map(_is_square, terms)) else None


def _is_square(term: Summand) -> bool:
    if term.atom.is_constant():
        return bool(term.weights @ constant(term.atom).ravel() >= 0)
    if term.weights.min() < 0:
        return False
    if isinstance(term, QuadraticForm):
        return term.is_declared_psd or not convexity_shortfall(term.matrix)
    return isinstance(term, Squares) or _squares_of_convex(term) is not None


def _squares_of_convex(term: Summand) -> Squares | None:
    """Those of a nonnegative convex argument, as in a semivariance."""
    atom = term.atom
    weights = term.weights
    if isinstance(atom, cp.quad_over_lin) and atom.size == 1 and atom.args[1].is_constant():
        weights = weights / constant(atom.args[1]).item()
    elif exponent(atom) != 2:
        return None
    argument = atom.args[0]
    return (
        Squares(atom, weights, argument) if argument.is_convex() and argument.is_nonneg() else None
    )


def as_norm(terms: list[Summand]) -> cp.Expression:
    """The norm whose square is the sum of these `squares_under_root`."""
    parts = [cp.vec(_root(term), order="C") for term in terms]
    return cp.norm(parts[0] if len(parts) == 1 else cp.hstack(parts))


def _root(term: Summand) -> cp.Expression:
    if type(term) is Summand and not term.atom.is_constant():
        term = _squares_of_convex(term) or term
    if isinstance(term, Squares):
        return cp.multiply(np.sqrt(term.weights).squeeze(), cp.vec(term.argument, order="C"))
    if isinstance(term, QuadraticForm):
        eigenvalues, eigenvectors = np.linalg.eigh(term.weights[0] * dense(term.matrix))
        root = (eigenvectors * np.sqrt(eigenvalues.clip(0))).conj().T
        return root @ cp.vec(term.argument, order="C")
    return cp.Constant(np.sqrt(term.weights @ constant(term.atom).ravel()))
