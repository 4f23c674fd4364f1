"""Whether a point meets the user's constraints, in the user's own units.

A violation is measured against the terms that its row sums at the point, plus the change that a
small relative move of the variables makes. So it is a backward error, and no scale is assumed.
A row Σ gₖ(x) ≤ 0 holds if

    Σ gₖ(x) ≤ tolerance · (Σ |gₖ(x)| + sensitivity).

The sensitivity costs four more evaluations, so each test is first made without it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from cvxsimplex.check.cones import cone_violation
from cvxsimplex.core.arrays import Array, Mask
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.noise import is_noise
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.trees import addends, nodes
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.expressions.zeros import zero_levels
from cvxsimplex.language.norm0 import is_count
from cvxsimplex.language.size_sets import Cardinality, SizeLimit

# From a solution to a few other points on the sets, with the other variables at their expected
# sizes. It is asked only in doubtful cases.
TypicalPoints: TypeAlias = Callable[[Array], list[Array]]

LINEAR_TOLERANCE = 1e-9  # of a row's scale
CURVED_TOLERANCE = 1e-6  # likewise, for nonlinear rows and for cones
_ZERO_SHARE = 1e-4  # of a move, for entries that are exactly zero and so carry no rounding
_LEAST_UNIT = 1e-3  # of its typical size, for a variable that is itself all rounding
_N_RANDOM_MOVES = 2  # each is made in both directions


@dataclass(frozen=True)
class Violation:
    """A constraint, or a variable's attribute, that does not hold; by what share of its scale."""

    share: float
    constraint: cp.Constraint | cp.Variable


class Feasibility:
    """Tests one point, at which `at` evaluates."""

    def __init__(
        self, space: Coordinates, point: Array, at: Evaluator, typical_points: TypicalPoints
    ) -> None:
        self._space = space
        self._point = point
        self._at = at
        self._typical_points = typical_points
        self._neighbours: dict[tuple[float, float], list[Evaluator]] = {}

    def worst_violation(self, constraints: list[cp.Constraint]) -> Violation | None:
        worst = None
        for constraint in constraints:
            share = self._share(constraint)
            if share and (worst is None or share > worst.share):
                worst = Violation(share, constraint)
        return worst

    def meets(self, constraints: list[cp.Constraint]) -> bool:
        # Rows cost less to test than cones.
        rows_first = sorted(constraints, key=lambda constraint: oriented(constraint) is None)
        return not any(map(self._share, rows_first))

    def attribute_violation(self) -> Violation | None:
        """Whole numbers and patterns of zeros, which must hold exactly."""
        space = self._space
        point = self._point
        is_wrong = space.is_integer & (point != np.rint(point))
        is_wrong |= space.is_boolean & (point != 0) & (point != 1)
        is_wrong |= space.is_zero & (point != 0)
        for variable in space.variables:
            if is_wrong[space.places[variable.id]].any():
                return Violation(1.0, variable)
        return None

    def _share(self, constraint: cp.Constraint) -> float:
        """The violation relative to its scale, or 0 within the tolerance."""
        if (rows := oriented(constraint)) is not None:
            return self._share_of_rows(*rows)
        if isinstance(constraint, SizeLimit):
            return self._share_of_size_limit(constraint)
        return self._share_of_cone(constraint)

    def _share_of_rows(self, expr: cp.Expression, sign: float, is_equality: bool) -> float:
        value = self._at(expr)
        excesses = np.abs(value) if is_equality else sign * value.real
        largest = excesses.max()
        if largest <= 0:
            return 0.0
        if not largest < np.inf:  # or NaN
            return np.inf
        terms = addends(expr)
        magnitudes = sum(np.abs(self._at(term)) for term in terms)
        if (excesses <= LINEAR_TOLERANCE * magnitudes).all():
            return 0.0
        tolerance = LINEAR_TOLERANCE if is_linear(expr) else CURVED_TOLERANCE
        scales = magnitudes + self._sensitivity(expr, tolerance, _ZERO_SHARE)
        is_violated = excesses > tolerance * scales
        if is_violated.any():
            is_violated &= ~self._is_noise(expr, terms)
        return float(np.max(excesses[is_violated] / scales[is_violated], initial=0.0))

    def _is_noise(self, expr: cp.Expression, terms: list[cp.Expression]) -> Mask:
        """Which rows have only rounding for their coefficients."""
        limits = sum(np.abs(self._at(term)) for term in terms if term.is_constant())
        return is_noise(self._sensitivity(expr, CURVED_TOLERANCE), np.asarray(limits))

    def _share_of_cone(self, cone: cp.Constraint) -> float:
        args = [self._at(arg) for arg in cone.args]
        scale = max(np.abs(self._at(term)).max() for arg in cone.args for term in addends(arg))
        slack = CURVED_TOLERANCE * scale
        if cone_violation(cone, args, slack) <= slack:
            return 0.0
        scale += max(self._sensitivity(arg, CURVED_TOLERANCE).max() for arg in cone.args)
        slack = CURVED_TOLERANCE * scale
        excess = cone_violation(cone, args, slack)
        if excess <= slack:
            return 0.0
        return excess / (scale or excess)

    def _share_of_size_limit(self, limit: SizeLimit) -> float:
        value = self._at(limit.argument)
        if isinstance(limit, Cardinality):
            distances = limit.distances(value)
            if distances.any():
                distances[
                    distances <= zero_levels(limit.argument, self._space.unpack(self._point))
                ] = 0.0
            return float(distances.max() / (np.abs(value).max() or 1.0))
        rank = SpectraplexDomain(len(value), value.trace().real).size(value)
        return 1.0 if rank > limit.limit else 0.0

    def _sensitivity(self, expr: cp.Expression, step: float, zero_share: float = 1.0) -> Array:
        """How much each entry changes, per unit of a relative move of the variables."""
        neighbours = self._neighbours_at(step, zero_share)
        if counts := [(node, self._at(node)) for node in nodes(expr) if is_count(node)]:
            neighbours = [at.given(counts) for at in neighbours]  # a jump is no sensitivity
        with np.errstate(invalid="ignore"):
            changes = np.abs([at(expr) - self._at(expr) for at in neighbours])
        finite_changes = np.where(changes < np.inf, changes, 0.0)
        return finite_changes.max(axis=0) / step

    def _neighbours_at(self, step: float, zero_share: float) -> list[Evaluator]:
        """Random points, a relative `step` away. Entries that are zero move `zero_share` as far."""
        if (step, zero_share) not in self._neighbours:
            lengths = step * self._units * np.where(self._point == 0, zero_share, 1.0)
            rng = np.random.default_rng(0)
            moves = lengths * rng.standard_normal((_N_RANDOM_MOVES, lengths.size))
            points = [self._point + sign * move for move in moves for sign in (1, -1)]
            evaluators = [Evaluator(self._space.unpack(point)) for point in points]
            self._neighbours[step, zero_share] = evaluators
        return self._neighbours[step, zero_share]

    @cached_property
    def _units(self) -> Array:
        """For each coordinate the size of its variable; whole numbers do not move."""
        typical = self._typical_points(self._point)[0]
        units = np.empty(self._space.size)
        for place in self._space.places.values():
            least = _LEAST_UNIT * np.abs(typical[place]).max()
            units[place] = max(np.abs(self._point[place]).max(), least)
        return np.where(self._space.is_integer, 0.0, units)
