"""Whether a point meets the user's constraints, in the user's own units.

A violation is measured against the terms that its row sums at the point, plus the change that a
small relative move of the variables makes. So it is a backward error, and no scale is assumed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.check.cones import cone_violation
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.expressions.affine import Coordinates
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.noise import is_noise
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.trees import addends
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.language.size_sets import Cardinality, SizeLimit

LINEAR_TOLERANCE = 1e-9
CURVED_TOLERANCE = 1e-6
_ZERO_SHARE = 1e-4  # of a move, for entries that are exactly zero and so carry no rounding
_LEAST_UNIT = 1e-3  # of its typical size, for a variable that is itself all rounding


@dataclass(frozen=True)
class Violation:
    """A constraint that does not hold, and by what share of its scale."""

    share: float
    constraint: Any


class Feasibility:
    """Tests one point. `typical` gives others near it, and is asked only in doubtful cases."""

    def __init__(
        self,
        space: Coordinates,
        point: Array,
        at: Evaluator,
        typical: Callable[[Array], list[Array]],
    ) -> None:
        self._space, self._point, self._at, self._typical = space, point, at, typical
        self._moved: dict[tuple[float, float], list[Evaluator]] = {}

    def worst(self, constraints: list[cp.Constraint]) -> Violation | None:
        found = [Violation(share, own) for own in constraints if (share := self._share(own))]
        return max(found, key=lambda violation: violation.share, default=None)

    def meets(self, constraints: list[cp.Constraint]) -> bool:
        rows_first = sorted(constraints, key=lambda own: oriented(own) is None)  # they cost least
        return not any(map(self._share, rows_first))

    def of_attributes(self) -> Violation | None:
        """Whole numbers and patterns of zeros, which must hold exactly."""
        space, point = self._space, self._point
        is_wrong = space.is_integer & (point != np.rint(point))
        is_wrong |= space.is_boolean & (point != 0) & (point != 1)
        is_wrong |= space.is_zero & (point != 0)
        wrong = (v for v in space.variables if is_wrong[space.places[v.id]].any())
        return next((Violation(1.0, variable) for variable in wrong), None)

    def _share(self, constraint: cp.Constraint) -> float:
        """The violation relative to its scale, or 0 within the tolerance."""
        if (rows := oriented(constraint)) is not None:
            return self._of_rows(*rows)
        if isinstance(constraint, SizeLimit):
            return self._of_size_limit(constraint)
        return self._of_cone(constraint)

    def _of_rows(self, expr: cp.Expression, sign: float, is_equality: bool) -> float:
        value = self._at(expr)
        miss = np.abs(value) if is_equality else sign * value.real
        if (largest := miss.max()) <= 0:
            return 0.0
        if not largest < np.inf:
            return np.inf
        parts = addends(expr)
        sizes = sum(np.abs(self._at(part)) for part in parts)
        if (miss <= LINEAR_TOLERANCE * sizes).all():
            return 0.0
        tolerance = LINEAR_TOLERANCE if is_linear(expr) else CURVED_TOLERANCE
        sizes = sizes + self._sensitivity(expr, tolerance, _ZERO_SHARE)
        is_missed = miss > tolerance * sizes
        if is_missed.any():
            limits = sum(np.abs(self._at(part)) for part in parts if part.is_constant())
            is_missed &= ~is_noise(self._sensitivity(expr, CURVED_TOLERANCE, 1.0), limits)
        return float(np.max(miss[is_missed] / sizes[is_missed], initial=0.0))

    def _of_cone(self, constraint: cp.Constraint) -> float:
        args = [self._at(arg) for arg in constraint.args]
        size = max(np.abs(self._at(part)).max() for arg in constraint.args for part in addends(arg))
        if cone_violation(constraint, args, CURVED_TOLERANCE * size) <= CURVED_TOLERANCE * size:
            return 0.0
        size += max(self._sensitivity(arg, CURVED_TOLERANCE, 1.0).max() for arg in constraint.args)
        miss = cone_violation(constraint, args, CURVED_TOLERANCE * size)
        return 0.0 if miss <= CURVED_TOLERANCE * size else miss / (size or miss)

    def _of_size_limit(self, limit: SizeLimit) -> float:
        value = self._at(limit.argument)
        if isinstance(limit, Cardinality):
            share = limit.misses(value).max() / (np.abs(value).max() or 1.0)
            return share if share > LINEAR_TOLERANCE else 0.0
        rank = SpectraplexDomain(len(value), value.trace().real).size(value)
        return float(rank > limit.limit)

    def _sensitivity(self, expr: cp.Expression, step: float, zero_share: float) -> Array:
        """How much each entry changes, per unit of a relative move of the variables."""
        if (step, zero_share) not in self._moved:
            scales = step * self._units * np.where(self._point == 0, zero_share, 1.0)
            moves = scales * np.random.default_rng(0).standard_normal((2, scales.size))
            points = [self._point + sign * move for move in moves for sign in (1, -1)]
            self._moved[step, zero_share] = [Evaluator(self._space.unpack(own)) for own in points]
        with np.errstate(invalid="ignore"):
            changes = np.abs([at(expr) - self._at(expr) for at in self._moved[step, zero_share]])
        return np.where(changes < np.inf, changes, 0.0).max(axis=0) / step

    @cached_property
    def _units(self) -> Array:
        """For each coordinate the size of its variable; whole numbers do not move."""
        units, typical = np.empty(self._space.size), self._typical(self._point)[0]
        for place in self._space.places.values():
            least = _LEAST_UNIT * np.abs(typical[place]).max()
            units[place] = max(np.abs(self._point[place]).max(), least)
        return np.where(self._space.is_integer, 0.0, units)
