"""An objective as convex plus concave terms, with Parameters at their current values."""

from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix, dense
from cvxsimplex.core.definiteness import convexity_shortfall
from cvxsimplex.core.errors import InputError
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.linear import Weights, expand, is_linear
from cvxsimplex.expressions.terms import (
    QuadraticForm,
    Squares,
    Summand,
    classify,
    exponent,
    reciprocal,
)
from cvxsimplex.expressions.trees import rebuilt


class CurvatureError(InputError, cp.DCPError):
    """A term is neither convex nor concave by CVXPY's rules."""


def resolve(node: Any) -> Any:
    """Put in Parameters' values, expand our atoms, and give quadratics a curvature CVXPY sees."""
    if isinstance(node, cp.Parameter):
        return cp.Constant(node.value)
    if node.args and isinstance(node, cp.Expression) and node.is_constant() and node.parameters():
        return cp.Constant(node.value)
    if getattr(node, "is_opaque", False):
        return node.copy([resolve(arg) for arg in node.args])
    node = rebuilt(node, resolve)
    if isinstance(node, cx.Inequality):
        return _without_reciprocal(node)
    if not isinstance(node, cx.MulExpression | cx.QuadForm | cx.Power) or is_linear(node):
        return node
    found = classify(node, Weights(1.0, np.ones((1, node.size))))
    if isinstance(found, QuadraticForm):
        square = found.weights[0] * _signed_form(found)
    elif isinstance(found, Squares) and node.size == 1:
        square = found.weights[0] * cp.sum_squares(found.argument)
    elif isinstance(found, Squares) and isinstance(node, cp.multiply):
        square = cp.square(found.argument)
    else:
        return node
    return square if square.shape == node.shape else cp.reshape(square, node.shape, order="C")


def _without_reciprocal(limit: cp.Constraint) -> cp.Constraint:
    """Compare c with c² g / t in place of t / g. That has the same multiplier, and a curvature."""
    for place, (side, other) in enumerate([limit.args, limit.args[::-1]]):
        if side.is_constant() and side.size == 1 and (inverse := reciprocal(other)):
            level, (top, below) = side.value, inverse
            if level > 0 < top:
                mirrored = level**2 / top * below
                return mirrored <= level if place == 0 else level <= mirrored
    return limit


def _signed_form(form: QuadraticForm) -> cp.Expression:
    """The form as a convex one, a concave one, or their sum."""

    def convex(matrix: Matrix) -> cp.Expression:
        flat = cp.vec(form.argument, order="C")
        if not (flat.is_complex() or np.iscomplexobj(matrix)):
            return cp.quad_form(flat, matrix, assume_PSD=True)
        values, vectors = np.linalg.eigh(dense(matrix))  # CVXPY cannot wrap a complex matrix
        return cp.sum_squares((vectors * np.sqrt(values.clip(0))).conj().T @ flat)

    matrix = form.matrix
    if form.is_declared_psd or not (shortfall := convexity_shortfall(matrix)):
        return convex(matrix)
    if (matrix.diagonal().real <= 0).all() and not convexity_shortfall(-matrix):
        return -convex(-matrix)
    if sp.issparse(matrix):
        shifted = matrix + shortfall * sp.eye_array(matrix.shape[0])
        return convex(shifted) - shortfall * cp.sum_squares(form.argument)
    values, vectors = np.linalg.eigh(matrix)
    halves = ((vectors * np.maximum(sign * values, 0)) @ vectors.conj().T for sign in (1, -1))
    upward, downward = ((half + half.conj().T) / 2 for half in halves)
    return convex(upward) - convex(downward)


@dataclass
class Split:
    """Σ convex + Σ concave + Σ weight / g, each g being convex and nonnegative.

    `domains` keeps the concave terms defined, and those of weight zero.
    """

    convex: list[Summand] = field(default_factory=list)
    concave: list[Summand] = field(default_factory=list)
    inverses: list[tuple[float, cp.Expression]] = field(default_factory=list)
    domains: list[cp.Constraint] = field(default_factory=list)

    @classmethod
    def of(cls, objective: cp.Expression, sign: float) -> "Split":
        split = cls()
        for atom, weights in expand(objective, Weights(sign), stop=is_linear):
            split._add(atom, weights.row() if atom.is_complex() else weights.row().real)
        return split

    def _add(self, atom: cp.Expression, weights: Array) -> None:
        if atom.is_affine():
            self.convex.append(Summand(atom, weights))
            return
        if not weights.any():
            self.domains += atom.domain if atom.is_dcp() else []
            return
        inverse = reciprocal(atom)
        if inverse and inverse[0] * weights[0] > 0:
            self.inverses.append((inverse[0] * weights[0], inverse[1]))
            self.domains += inverse[1].domain
            return
        upward, downward = convex_and_concave(atom, weights)
        if upward.any():
            self.convex.append(Summand(atom, upward))
        if downward.any():
            self.concave.append(Summand(atom, downward))
            self.domains += atom.domain

    @property
    def is_convex(self) -> bool:
        return not (self.concave or self.inverses)


def convex_and_concave(atom: cp.Expression, weights: Matrix) -> tuple[Matrix, Matrix]:
    """The weights under which a nonlinear atom is convex, and those under which it is concave."""
    if not atom.is_dcp():
        raise CurvatureError(_explain(atom))
    positive = (weights + abs(weights)) / 2
    return (positive, weights - positive) if atom.is_convex() else (weights - positive, positive)


def is_convex_term(atom: cp.Expression, weights: Array) -> bool:
    """Whether weights · atom is convex by CVXPY's rules. For concave, negate the weights."""
    if not atom.is_dcp():
        return False
    _, concave = convex_and_concave(atom, weights)
    return atom.is_affine() or not abs(concave).sum()


def weighted(atom: cp.Expression, weights: Matrix) -> cp.Expression:
    """Re(weights @ atom) over the atom's entries in row order; a scalar for a vector of weights."""
    if weights.ndim == 1 and (weights == weights[0]).all():
        total = weights[0] * (cp.sum(atom) if atom.ndim else atom)
    else:
        total = weights @ cp.vec(atom, order="C")
    return cp.real(total) if total.is_complex() else total


def _explain(term: Any) -> str:
    while unknown := [arg for arg in term.args if not arg.is_dcp()]:
        term = unknown[0]
    if isinstance(term, cx.MulExpression):
        advice = "Write a product a * b of affine terms as (square(a + b) - square(a - b)) / 4."
    elif reciprocal(term):
        advice = "An inverse norm, such as inv_l2, can be minimised, or compared with a number."
    elif isinstance(term, cx.DivExpression):
        advice = (
            "Write 1 / b as inv_pos(b) and a**2 / b as quad_over_lin(a, b), or bound the ratio by "
            "a new variable t and multiply out."
        )
    elif exponent(term) == 0.5 and isinstance(term.args[0], cp.quad_over_lin):
        advice = "Write sqrt(sum_squares(a)) as norm(a)."
    elif all(arg.is_affine() for arg in term.args) and not isinstance(term, cx.AffAtom):
        advice = "Write it as a sum of atoms that are each convex or concave."
    else:
        advice = (
            "Put a new variable t in place of the inner expression g, and add the constraint "
            "t >= g, t <= g or t == g: for sqrt(abs(x)), use sqrt(t) with t >= abs(x)."
        )
    return f"The term {describe(term)} is neither convex nor concave by CVXPY's rules. {advice}"
