"""Convex functions that lie above the nonconvex terms of an objective, and touch them at a point.

A concave term lies under its tangent. A term weight / g, with g convex and nonnegative, lies under
weight / (the tangent of g), which is convex where that tangent is positive. So a step that
minimises the convex terms plus a majorant can only lower the objective.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, inner


class InverseTerm(Protocol):
    """weight / g(x), for a positive weight and a convex, nonnegative g."""

    @property
    def weight(self) -> float: ...

    def denominator(self, x: Array) -> tuple[float, Array]:
        """g and its gradient."""
        ...


class NonconvexObjective(Protocol):
    """What the outer methods need to know of the terms that a convex solver cannot minimise."""

    @property
    def is_convex(self) -> bool: ...

    def concave_gradient(self, x: Array) -> Coefficients: ...

    @property
    def inverse_terms(self) -> Sequence[InverseTerm]: ...


@dataclass(frozen=True)
class Reciprocal:
    """weight / t, for t = direction · x + offset > 0. With a weight of zero it is left out.

    Attributes:
        typical: About the value of t at the minimum.
        ceiling: A value that t cannot pass.
    """

    weight: float
    direction: Array
    offset: float
    typical: float
    ceiling: float = math.inf

    def denominator(self, x: Array) -> float:
        return float(self.direction @ x + self.offset)


@dataclass(frozen=True)
class Majorant:
    """⟨linear, x⟩ + constant + Σ reciprocals, with one reciprocal for each inverse term."""

    linear: Coefficients = 0.0
    reciprocals: tuple[Reciprocal, ...] = ()
    constant: float = 0.0


CONVEX_PART_ONLY = Majorant()  # leaves the nonconvex terms out


def majorant_at(objective: NonconvexObjective, x: Array | None) -> Majorant:
    """The majorant that touches at x, up to a constant; without an x, `CONVEX_PART_ONLY`."""
    if x is None:
        return CONVEX_PART_ONLY
    reciprocals = tuple(_over_tangent(term, x) for term in objective.inverse_terms)
    return Majorant(objective.concave_gradient(x), reciprocals)


def _over_tangent(term: InverseTerm, x: Array) -> Reciprocal:
    value, gradient = term.denominator(x)
    if not value > 0:  # the term is infinite there, so nothing touches it
        return Reciprocal(0.0, np.zeros(x.shape), offset=1.0, typical=1.0)
    return Reciprocal(term.weight, gradient, offset=value - inner(gradient, x), typical=value)
