"""Lowering an objective: one rule for each kind of atom that is not linear or quadratic.

A rule adds its term to the `Objective` and returns True, or returns False to pass it on. The
constraints were read first, so a rule may rely on lower bounds, or on a matrix being semidefinite.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.loss_sum import LossSum
from cvxsimplex.core.losses import Loss
from cvxsimplex.core.operators import coordinates
from cvxsimplex.core.penalties import (
    EuclideanNorm,
    InverseSquares,
    LargestEntry,
    NegativeSquares,
    Penalty,
    Separable,
    TradingCost,
)
from cvxsimplex.core.piecewise import PiecewiseTerm
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.curvature import is_convex_term
from cvxsimplex.expressions.curves import curve_of
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.entrywise import entrywise
from cvxsimplex.expressions.kinks import Kink, are_common, read_kink
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.quadratics import QuadraticReader, QuadraticSum
from cvxsimplex.expressions.roots import squares_under_root
from cvxsimplex.expressions.terms import Summand, reciprocal, summands
from cvxsimplex.expressions.weights import Weights
from cvxsimplex.lowering.piecewise import read_pieces
from cvxsimplex.lowering.smooth import SmoothTerm, read_smooth


@dataclass
class Objective:
    """The running sum of the terms that were read.

    Attributes:
        lower: The lower bound of each coordinate.
        links: The smooth terms of the loss. Their linear parts are in `quadratic`.
        holdings: Those of the kinks so far, the constraints' included.
        kinks: Absolute values of single entries. Their linear parts are in `quadratic`.
    """

    reader: QuadraticReader
    lower: Array
    holdings: list[Array]
    quadratic: QuadraticSum = field(default_factory=QuadraticSum)
    links: list[SmoothTerm] = field(default_factory=list)
    pieces: list[PiecewiseTerm] = field(default_factory=list)
    penalties: list[Penalty] = field(default_factory=list)
    kinks: list[Kink] = field(default_factory=list)

    @classmethod
    def read(
        cls,
        terms: list[Summand],
        reader: QuadraticReader,
        lower: Coefficients = 0.0,
        holdings: Sequence[Array] = (),
    ) -> "Objective":
        objective = cls(reader, np.broadcast_to(lower, reader.space.size), list(holdings))
        rules = MATRIX_RULES if reader.is_matrix else VECTOR_RULES
        for term in terms:
            if not term.weights.any() or reader.add(term, objective.quadratic):
                continue
            if not any(rule(term, objective) for rule in rules):
                name = describe(term.atom)
                raise Declined(f"the term {name} is not one that the native route knows")
        return objective

    @property
    def is_quadratic(self) -> bool:
        return not (self.links or self.pieces or self.penalties or self.kinks)

    def loss(self) -> Loss:
        quadratic = self.reader.convex_part(self.quadratic)
        links = tuple(term.link for term in self.links)
        if len(links) == 1 and self.links[0].is_safe and not self.pieces:
            return replace(links[0], rest=quadratic)
        return LossSum(links, tuple(self.pieces), quadratic).simplest()

    def all_penalties(self) -> tuple[Penalty, ...]:
        """With the concave squares and the kinks, and with like terms merged."""
        penalties = _merged(self.penalties)
        if (concavity := self.quadratic.concavity).any():
            penalties.append(NegativeSquares(concavity))
        if self.kinks:
            kink = Kink.sum(self.kinks, 1, self.reader.space.size)
            if kink.cost.min() < 0:
                raise Declined("an absolute value has a negative weight")
            penalties.append(TradingCost(np.nan_to_num(kink.holdings), kink.cost[0]))
        return tuple(penalties)


def _merged(penalties: list[Penalty]) -> list[Penalty]:
    inverses = [part for part in penalties if isinstance(part, InverseSquares)]
    largest = [part for part in penalties if isinstance(part, LargestEntry)]
    merged = [part for part in penalties if not isinstance(part, InverseSquares | LargestEntry)]
    if inverses:
        merged.append(InverseSquares(sum(part.weight for part in inverses)))
    if largest:
        inverse_weight = sum(part.inverse_weight for part in largest)
        merged.append(LargestEntry(inverse_weight, sum(part.weight for part in largest)))
    return merged


def _nuclear_norm(term: Summand, objective: Objective) -> bool:
    """On the semidefinite cone it is the trace."""
    variable = objective.reader.variable
    if not isinstance(term.atom, cp.normNuc) or term.atom.args[0] is not variable:
        return False
    identity = np.eye(variable.shape[0], dtype=complex if variable.is_complex() else float)
    quadratic = objective.quadratic
    quadratic.linear = quadratic.linear + term.weights[0] * coordinates(identity)
    return True


def _largest_entry(term: Summand, objective: Objective) -> bool:
    """−b · max(x), and a / max(x)."""

    def is_largest_entry(atom: cp.Expression) -> bool:
        is_maximum = isinstance(atom, cp.norm_inf | cp.max) and atom.size == 1
        return is_maximum and objective.reader.is_whole_variable(atom.args[0])

    weight = term.weights[0]
    if is_largest_entry(term.atom) and weight < 0:
        objective.penalties.append(LargestEntry(0.0, -weight))
        return True
    if (inverse := _inverse(term)) is not None and is_largest_entry(inverse[1]):
        objective.penalties.append(LargestEntry(inverse[0]))
        return True
    return False


def _inverse_squares(term: Summand, objective: Objective) -> bool:
    """a / ‖x‖²."""
    if (inverse := _inverse(term)) is None:
        return False
    weight, denominator = inverse
    squares = objective.reader.convex_quadratic(denominator)
    if squares.terms or np.ndim(squares.ridge) or np.any(squares.linear) or squares.constant:
        return False
    objective.penalties.append(InverseSquares(float(weight / squares.ridge)))
    return True


def _inverse(term: Summand) -> tuple[float, cp.Expression] | None:
    """The term as weight / g, if that weight is positive."""
    if (found := reciprocal(term.atom)) is None:
        return None
    numerator, denominator = found
    weight = term.weights[0] * numerator
    return (weight, denominator) if weight > 0 else None


def _kink(term: Summand, objective: Objective) -> bool:
    """abs, norm1, pos and neg of single entries."""
    reader = objective.reader
    inputs = term.weights.tobytes(), objective.lower.tobytes()
    weights = Weights(1.0, term.weights[None])
    kink = reader.remembered(
        term.atom,
        "kink",
        lambda: read_kink(term.atom, weights, reader.space, objective.lower),
        inputs,
    )
    if kink is None or not are_common([kink.holdings, *objective.holdings]):
        return False  # an entry's second kink is read as a piece
    objective.holdings.append(kink.holdings)
    objective.quadratic.add_affine(kink.linear[0], kink.constant[0])
    if kink.cost.any():
        objective.kinks.append(kink)
    return True


def _concave_curve(term: Summand, objective: Objective) -> bool:
    """A concave curve of single entries, which is finite wherever they are nonnegative."""
    atom = term.atom
    curve = curve_of(atom)
    if curve is None or not (is_linear(atom.args[0]) and is_convex_term(atom, -term.weights)):
        return False
    reader = objective.reader
    argument = reader.remembered(atom, "argument", lambda: reader.affine(atom.args[0]))
    if (entries := entrywise(argument)) is None:
        return False
    places, slopes = entries
    if slopes.min() < 0 or objective.lower[places].min() < 0:
        return False
    if argument.offset.min() < curve.least_argument:
        return False
    with np.errstate(divide="ignore"):
        if not np.isfinite(curve.value(argument.offset)).all():
            return False
    objective.penalties.append(Separable(curve, places, slopes, argument.offset, term.weights))
    return True


def _link(term: Summand, objective: Objective) -> bool:
    """A smooth convex curve of any affine expression."""
    if (smooth := read_smooth(term, objective.reader)) is None:
        return False
    if smooth.link.weights.any():
        objective.links.append(smooth)
    objective.quadratic.add_affine(smooth.linear, smooth.constant)
    return True


def _euclidean_norm(term: Summand, objective: Objective) -> bool:
    """norm(u), and so std(u); and the square root of a sum of squares."""
    atom = term.atom
    if atom.size != 1 or term.weights[0] <= 0:
        return False

    squares = objective.reader.remembered(
        atom, "norm", partial(_squares_of, atom, objective.reader)
    )
    if squares is None:
        return False
    objective.penalties.append(EuclideanNorm(float(term.weights[0]), squares))
    return True


def _squares_of(norm: cp.Expression, reader: QuadraticReader) -> Loss | None:
    is_euclidean = isinstance(norm, cx.Pnorm) and norm.p == 2 and norm.is_convex()
    terms = summands(cp.sum_squares(norm.args[0])) if is_euclidean else squares_under_root(norm)
    if terms is None:
        return None
    squares = Objective.read(terms, QuadraticReader(reader.space, reader.is_matrix))
    return None if squares.all_penalties() else squares.loss()


def _piecewise(term: Summand, objective: Objective) -> bool:
    """The atoms of `PIECEWISE_RULES`, of any affine expressions."""
    reader = objective.reader
    if not is_convex_term(term.atom, term.weights):
        return False
    inputs = term.weights.tobytes()
    pieces = reader.remembered(term.atom, "pieces", lambda: read_pieces(term, reader), inputs)
    if pieces is None:
        return False
    objective.pieces += pieces.terms
    objective.quadratic.add_affine(pieces.linear, pieces.constant)
    return True


Rule: TypeAlias = Callable[[Summand, Objective], bool]
VECTOR_RULES: list[Rule] = [
    _largest_entry,
    _inverse_squares,
    _kink,
    _concave_curve,
    _link,
    _piecewise,
    _euclidean_norm,
]
MATRIX_RULES: list[Rule] = [_nuclear_norm, _link]
