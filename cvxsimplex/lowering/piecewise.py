"""Lowering the atoms that are piecewise linear or quadratic in an affine argument.

A rule may take its term to be convex, so the sign of the weights follows from the atom's kind.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self, TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Coefficients, Matrix, dense_if_filled
from cvxsimplex.core.operators import Design
from cvxsimplex.core.piecewise import Hinges, LargestSum, PiecewiseTerm
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.affine import read_functional, stack
from cvxsimplex.expressions.linear import constant, is_linear, through_sum
from cvxsimplex.expressions.quadratics import QuadraticReader
from cvxsimplex.expressions.terms import Summand, exponent
from cvxsimplex.expressions.trees import by_class
from cvxsimplex.expressions.weights import Weights


@dataclass(frozen=True)
class Pieces:
    """Σ terms + linear · x + constant."""

    terms: list[PiecewiseTerm]
    linear: Coefficients = 0.0
    constant: float = 0.0


@dataclass(frozen=True)
class _Argument:
    """matrix @ x + offset, flat in row order."""

    matrix: Matrix
    offset: Array

    @classmethod
    def read(cls, expr: cp.Expression, reader: QuadraticReader, sign: float = 1.0) -> Self | None:
        """sign · expr; None unless it is real and affine."""
        if not is_linear(expr) or expr.is_complex():
            return None
        affine = reader.affine(expr, sign)
        return cls(affine.weights.full(reader.space.size), affine.offset)

    @property
    def design(self) -> Design:
        matrix = dense_if_filled(self.matrix)
        is_dense = isinstance(matrix, np.ndarray)
        return Design(np.asarray(matrix, float) if is_dense else sp.csc_array(matrix, dtype=float))

    def hinges(self, weights: Array, lower: float, upper: float, softness: float = 0.0) -> Hinges:
        """Σ weights · (the hinge with this range and softness), without the rows of weight zero."""
        is_used = weights != 0
        used = (
            self if is_used.all() else _Argument(self.design.matrix[is_used], self.offset[is_used])
        )
        weights = weights[is_used]
        return Hinges(
            used.design, used.offset, weights * lower, weights * upper, softness / weights
        )


def _entry_weights(term: Summand) -> Array:
    """For an atom that sums a function of its argument's entries, the weight of each."""
    if term.atom.size == term.atom.args[0].size:
        return term.weights
    return through_sum(term.atom, Weights(1.0, term.weights[None])).row()


def _absolute(term: Summand, reader: QuadraticReader) -> Pieces | None:
    argument = _Argument.read(term.atom.args[0], reader)
    return None if argument is None else Pieces([argument.hinges(_entry_weights(term), -1.0, 1.0)])


def _huber(term: Summand, reader: QuadraticReader) -> Pieces | None:
    """u² up to the threshold M, where its derivative is 2M."""
    if (argument := _Argument.read(term.atom.args[0], reader)) is None:
        return None
    steepest = 2 * float(term.atom.M.value)
    return Pieces([argument.hinges(term.weights, -steepest, steepest, softness=1 / 2)])


def _larger_of_two(term: Summand, reader: QuadraticReader) -> Pieces | None:
    """max(a, b) = b + max(a − b, 0), and −min(a, b) = max(−a, −b)."""
    atom = term.atom
    if len(atom.args) != 2:
        return None
    sign = 1.0 if isinstance(atom, cp.maximum) else -1.0
    a, b = sorted(atom.args, key=lambda arg: arg.is_constant())
    zeros = np.zeros(atom.shape)
    excess = _Argument.read(a - b + zeros, reader, sign)
    if excess is None:
        return None
    linear, at_zero = read_functional(b + zeros, term.weights, reader.space)
    return Pieces([excess.hinges(sign * term.weights, 0.0, 1.0)], linear, at_zero)


def _squared_hinge(term: Summand, reader: QuadraticReader) -> Pieces | None:
    """The square of pos(u) or of neg(u), as in a semivariance."""
    atom = term.atom
    if isinstance(atom, cp.quad_over_lin) and atom.args[1].is_constant():
        weights = _entry_weights(term) / constant(atom.args[1]).item()
    elif exponent(atom) == 2:
        weights = term.weights
    else:
        return None
    hinge = atom.args[0]
    hinge = hinge.args[0] if isinstance(hinge, cx.NegExpression) else hinge
    if not isinstance(hinge, cp.maximum | cp.minimum) or len(hinge.args) != 2:
        return None
    u, level = sorted(hinge.args, key=lambda arg: arg.is_constant())
    if not level.is_constant() or constant(level).any() or u.size != hinge.size:
        return None
    argument = _Argument.read(u, reader, 1.0 if isinstance(hinge, cp.maximum) else -1.0)
    if argument is None or weights.min() < 0:
        return None
    return Pieces([argument.hinges(weights, 0.0, np.inf, softness=1 / 2)])


def _largest(term: Summand, reader: QuadraticReader) -> Pieces | None:
    """sum_largest, and so CVaR; max, −min and the ℓ∞ norm are its case of one entry."""
    atom = term.atom
    if atom.size > 1:
        return None
    sign = -1.0 if isinstance(atom, cp.min) else 1.0
    entries = atom.args[0]
    is_absolute = isinstance(atom, cp.norm_inf)
    if isinstance(atom, cp.max) and isinstance(entries, cp.abs):
        is_absolute = True
        entries = entries.args[0]
    if (argument := _Argument.read(entries, reader, sign)) is None:
        return None
    if is_absolute:
        matrix = stack([argument.matrix, -argument.matrix])
        argument = _Argument(matrix, np.append(argument.offset, -argument.offset))
    count = float(atom.k) if isinstance(atom, cp.sum_largest) else 1.0
    if count >= argument.offset.size:
        return Pieces(
            [], *read_functional(entries, np.full(entries.size, term.weights[0]), reader.space)
        )
    return Pieces([LargestSum(argument.design, argument.offset, sign * term.weights[0], count)])


PiecewiseRule: TypeAlias = Callable[[Summand, QuadraticReader], Pieces | None]
PIECEWISE_RULES: dict[type, PiecewiseRule] = {
    cp.abs: _absolute,
    cp.norm1: _absolute,
    cx.HuberAtom: _huber,
    cp.maximum: _larger_of_two,
    cp.minimum: _larger_of_two,
    cx.Power: _squared_hinge,
    cp.quad_over_lin: _squared_hinge,
    cp.sum_largest: _largest,
    cp.max: _largest,
    cp.min: _largest,
    cp.norm_inf: _largest,
}
_rule_for = by_class(PIECEWISE_RULES, lambda term, reader: None)


def read_pieces(term: Summand, reader: QuadraticReader) -> Pieces | None:
    """A convex term as pieces, or None if no rule reads it."""
    return _rule_for(type(term.atom))(term, reader)
