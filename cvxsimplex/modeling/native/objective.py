"""Reading an objective as a loss and concave penalties on one variable."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import Declined
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.operators import coordinates, hermitian_from
from cvxsimplex.core.penalties import NegativeSquares, Penalty, Separable
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.modeling.native.quadratics import Parts, QuadraticReader
from cvxsimplex.modeling.reading.affine import read_functional
from cvxsimplex.modeling.reading.describe import describe
from cvxsimplex.modeling.reading.entrywise import entrywise, read_kink
from cvxsimplex.modeling.reading.linear import Weights, constant, is_linear
from cvxsimplex.modeling.reading.terms import (
    QuadraticForm,
    Squares,
    Summand,
    exponent,
    rearranged_variable,
    reciprocal,
    summands,
)


class ObjectiveReader(QuadraticReader):
    """Adds each term of an objective to `Parts`.

    The variable is taken to be nonnegative, or positive semidefinite when `is_matrix`.
    """

    def read(self, terms: list[Summand]) -> Parts:
        parts = Parts()
        for summand in terms:
            if summand.weights.any():
                self._add(summand, parts)
        return parts

    def quadratic(self, parts: Parts) -> tuple[Quadratic, tuple[Penalty, ...]]:
        """The convex quadratic in `parts`, and all the concave penalties."""
        linear = parts.linear
        if self.is_matrix and np.ndim(linear):
            linear = hermitian_from(linear, self.variable.shape[0])
        loss = Quadratic(tuple(parts.terms), np.maximum(parts.squares, 0.0), linear, parts.constant)
        concavity = np.maximum(-parts.squares, 0.0)
        return loss, (*parts.penalties, *[NegativeSquares(concavity)] * bool(concavity.any()))

    def convex_quadratic(self, expr: cp.Expression) -> Quadratic:
        """Read an expression that has to be a convex quadratic everywhere."""
        terms = summands(expr)
        for term in terms:
            if type(term) is Summand and not is_linear(term.atom):
                raise Declined(f"it has the term {describe(term.atom)}")
        loss, penalties = self.quadratic(self.read(terms))
        if penalties:
            raise Declined("it has a concave term")
        return loss

    def _add(self, summand: Summand, parts: Parts) -> None:
        atom, weights = summand.atom, summand.weights
        if isinstance(summand, Squares):
            self._add_squares(summand, parts)
        elif isinstance(summand, QuadraticForm):
            self._add_form(summand, parts)
        elif is_linear(atom):
            slope, offset = self._functional(atom, weights)
            parts.linear = parts.linear + slope
            parts.constant += offset
        elif isinstance(atom, cp.normNuc) and self.is_matrix and atom.args[0] is self.variable:
            identity = np.eye(
                atom.args[0].shape[0], dtype=complex if atom.args[0].is_complex() else float
            )
            parts.linear = parts.linear + weights[0] * coordinates(identity)
        elif self.is_matrix or not self._add_vector_atom(summand, parts):
            raise Declined(f"the term {describe(atom)} is not one that the native route knows")

    def _functional(self, atom: cp.Expression, weights: Array) -> tuple[Any, float]:
        if weights.size > 1 or atom.is_complex():
            return read_functional(atom, weights, self.space)
        slope, offset = self._remembered(
            atom, "linear", lambda: read_functional(atom, np.ones(1), self.space)
        )
        return weights[0] * slope, weights[0] * offset

    def _add_vector_atom(self, summand: Summand, parts: Parts) -> bool:
        """Add a peak, a kink, a concave curve or a log-likelihood; False if it is none of them."""
        atom, weights = summand.atom, summand.weights
        if (inverse := reciprocal(atom)) and weights[0] * inverse[0] > 0:
            weight, below = weights[0] * inverse[0], inverse[1]
            if self._is_peak(below):
                parts.peak[0] += weight
                return True
            own = self.convex_quadratic(below)
            if own.terms or np.ndim(own.ridge) or np.any(own.linear) or own.constant:
                return False
            parts.inverse_squares += weight / own.ridge
            return True
        if self._is_peak(atom) and weights[0] < 0:
            parts.peak[1] -= weights[0]
            return True
        if (kink := read_kink(atom, Weights(1.0, weights[None]), self.space)) is not None:
            parts.linear = parts.linear + kink.linear[0]
            parts.constant += kink.constant[0]
            parts.kinks += [kink] * bool(kink.cost.any())
            return True
        return self._add_curve(summand, parts)

    def _is_peak(self, atom: cp.Expression) -> bool:
        is_max = isinstance(atom, cp.norm_inf | cp.max) and atom.size == 1
        return is_max and rearranged_variable(atom.args[0]) is self.variable

    def _add_curve(self, summand: Summand, parts: Parts) -> bool:
        atom, weights, power = summand.atom, summand.weights, exponent(summand.atom)
        if power is not None and power > 1 and (weights <= 0).all():
            curve, weights, setting = "negative_power", -weights, power
        elif power is not None and 0 < power < 1:
            curve, setting = "power", power
        elif isinstance(atom, cp.entr | cp.log):  # log1p is a kind of log
            curve, setting = "entr" if isinstance(atom, cp.entr) else "log", None
        elif isinstance(atom, cp.minimum) and len(atom.args) == 2 and atom.args[1].is_constant():
            curve, setting = "minimum", np.broadcast_to(constant(atom.args[1]), atom.shape).ravel()
        else:
            return False
        if not is_linear(atom.args[0]) or atom.args[0].size != atom.size:
            return False
        affine = self._remembered(atom, "curve", lambda: self.affine(atom.args[0]))
        offset = affine.offset + isinstance(atom, cp.log1p)
        if curve == "log" and (weights <= 0).all():
            matrix = self._remembered(atom, "log", lambda: affine.weights.full(self.space.size))
            if (
                offset.any()
                or affine.weights.matrix is None
                or self._remembered(atom, "least", matrix.min) < 0
            ):
                return False
            parts.logs.append((-weights, matrix))
            return True
        entries = entrywise(affine)
        if entries is None or min(weights.min(), entries[1].min(), offset.min()) < 0:
            return False
        if curve == "log" and offset.min() == 0:
            return False
        parts.penalties.append(Separable(curve, *entries, offset, weights, setting))
        return True
