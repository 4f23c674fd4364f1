"""An objective as convex plus concave terms, with Parameters at their current values."""

from dataclasses import dataclass, field
from typing import TypeVar

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.core.errors import InputError
from cvxsimplex.expressions.advice import explain_unknown_curvature
from cvxsimplex.expressions.linear import expand, is_linear
from cvxsimplex.expressions.terms import Summand, entry_weights, reciprocal
from cvxsimplex.expressions.weights import Weights

_Weights = TypeVar("_Weights", bound=Matrix)


class CurvatureError(InputError, cp.DCPError):
    """A term is neither convex nor concave by CVXPY's rules."""


@dataclass
class Split:
    """Σ convex + Σ concave + Σ weight / g, each g being convex and nonnegative.

    `inverses` holds the pairs (weight, g). `domains` keeps the concave terms defined, and those
    of weight zero.
    """

    convex: list[Summand] = field(default_factory=list)
    concave: list[Summand] = field(default_factory=list)
    inverses: list[tuple[float, cp.Expression]] = field(default_factory=list)
    domains: list[cp.Constraint] = field(default_factory=list)

    @classmethod
    def of(cls, objective: cp.Expression, sign: float) -> "Split":
        split = cls()
        for atom, weights in expand(objective, Weights(sign), stop=is_linear):
            split._add(atom, entry_weights(atom, weights))
        return split

    @property
    def is_convex(self) -> bool:
        return not (self.concave or self.inverses)

    def _add(self, atom: cp.Expression, weights: Array) -> None:
        if atom.is_affine():
            self.convex.append(Summand(atom, weights))
        elif not weights.any():
            if atom.is_dcp():
                self.domains += atom.domain
        elif (inverse := _positive_inverse(atom, weights)) is not None:
            _, denominator = inverse
            self.inverses.append(inverse)
            self.domains += denominator.domain
        else:
            self._add_by_curvature(atom, weights)

    def _add_by_curvature(self, atom: cp.Expression, weights: Array) -> None:
        convex_weights, concave_weights = convex_and_concave(atom, weights)
        if convex_weights.any():
            self.convex.append(Summand(atom, convex_weights))
        if concave_weights.any():
            self.concave.append(Summand(atom, concave_weights))
            self.domains += atom.domain


def _positive_inverse(atom: cp.Expression, weights: Array) -> tuple[float, cp.Expression] | None:
    """Return (weight, g) if the term is weight / g, with a positive weight."""
    if (fraction := reciprocal(atom)) is None:
        return None
    numerator, denominator = fraction
    weight = numerator * weights[0]
    return (weight, denominator) if weight > 0 else None


def convex_and_concave(atom: cp.Expression, weights: _Weights) -> tuple[_Weights, _Weights]:
    """The weights under which a nonlinear atom is convex, and those under which it is concave."""
    if not atom.is_dcp():
        raise CurvatureError(explain_unknown_curvature(atom))
    positive = (weights + abs(weights)) / 2  # type: ignore[call-overload]
    negative = weights - positive
    return (positive, negative) if atom.is_convex() else (negative, positive)


def is_convex_term(atom: cp.Expression, weights: Array) -> bool:
    """Whether weights · atom is convex by CVXPY's rules. For concave, negate the weights."""
    if not atom.is_dcp():
        return False
    _, concave_weights = convex_and_concave(atom, weights)
    return atom.is_affine() or not concave_weights.any()


def weighted(atom: cp.Expression, weights: Matrix) -> cp.Expression:
    """Re(weights @ atom) over the atom's entries in row order; a scalar for a vector of weights."""
    is_plain_sum = weights.ndim == 1 and np.all(weights == weights[0])
    if is_plain_sum:
        total = weights[0] * (cp.sum(atom) if atom.ndim else atom)
    else:
        total = weights @ cp.vec(atom, order="C")
    return cp.real(total) if total.is_complex() else total
