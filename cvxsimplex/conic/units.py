"""The size that each variable can be expected to have, from the sums that it appears in."""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.expressions.values import Evaluator

# Atoms with f(s · a, s · b, ...) = s · f(a, b, ...).
HOMOGENEOUS = (
    cp.norm1, cx.Pnorm, cp.norm_inf, cp.abs, cp.normNuc, cp.sigma_max, cp.lambda_max, cp.max,
    cp.min, cp.maximum, cp.minimum, cp.sum_largest, cp.rel_entr, cp.kl_div,
)  # fmt: skip
_NEAR_ONE = 8  # a factor that is not worth scaling away
_FAR = 100  # times its unit, or under it: a solution that calls for another unit
_ZERO = 1e-9  # of its unit, for a variable to count as zero


def power_of_two(size: Any) -> Any:
    """The nearest power of two, which scales without rounding; 1 where the size says nothing."""
    with np.errstate(all="ignore"):
        return np.where(np.isfinite(size) & (size > 0), 2.0 ** np.round(np.log2(size)), 1.0)[()]


def worthwhile(size: float) -> float:
    size = power_of_two(size)
    return 1.0 if 1 / _NEAR_ONE <= size <= _NEAR_ONE else float(size)


@dataclass(frozen=True)
class Units:
    """A power of two for each variable, by id.

    Attributes:
        fixed: The variables on a set, whose total is their unit, and those that cannot be scaled.
        anchored: Those whose unit goes back to a set's total. Any other may be a loose limit's.
    """

    geometry: Geometry
    of_variable: dict[int, float]
    fixed: frozenset[int]
    anchored: frozenset[int]

    @classmethod
    def ones(cls, geometry: Geometry) -> "Units":
        ids = frozenset(geometry.space.places)
        return cls(geometry, dict.fromkeys(geometry.space.places, 1.0), ids, ids)

    @classmethod
    def inferred(cls, roots: list[Any], geometry: Geometry, kept: set[int]) -> "Units":
        """Give each other variable the size at which its term balances the rest of a sum."""
        space = geometry.space
        units = {key: float(power_of_two(total)) for key, total in geometry.totals().items()}
        anchored = set(units)
        discrete = [key for key, place in space.places.items() if geometry.is_integer[place].any()]
        units |= dict.fromkeys([*kept, *discrete], 1.0)
        fixed = frozenset(units)
        while len(units) < len(space.variables):
            guesses = _guesses(_sums(roots), geometry, units)
            if not (guesses := guesses or _guesses(_pure_numbers(roots), geometry, units)):
                break
            for key, found in guesses.items():
                # A loose limit such as x <= 1e9 says less about the size of x than a tight one.
                size, others = min(found, key=lambda guess: guess[0])
                units[key] = worthwhile(size)
                anchored |= {key} if others & anchored else set()
        units = {key: units.get(key, 1.0) for key in space.places}
        return cls(geometry, units, fixed, frozenset(anchored))

    @property
    def vector(self) -> Array:
        return _spread(self.of_variable, self.geometry)

    def around(self, solution: Array) -> "Units":
        units = dict(self.of_variable)
        for key, place in self.geometry.space.places.items():
            size = np.abs(solution[place]).max()
            if key in self.fixed or 1 / _FAR < size / units[key] < _FAR:
                continue
            if size >= _ZERO * units[key]:
                units[key] = float(power_of_two(size))
            elif key not in self.anchored:  # zero says only that a loose limit's unit was too large
                units[key] = min(units[key], 1.0)
        return replace(self, of_variable=units)

    def resized(self, point: Array, solution: Array) -> Array:
        """`point`, with each free variable at a unit that no loose limit can have inflated."""
        point = point.copy()
        for key, place in self.geometry.space.places.items():
            if key not in self.fixed and (size := np.abs(point[place]).max()):
                unit = (
                    self.of_variable[key]
                    if key in self.anchored
                    else min(self.of_variable[key], 1.0)
                )
                point[place] *= max(unit, np.abs(solution[place]).max()) / size
        return point


def _spread(units: dict[int, float], geometry: Geometry) -> Array:
    places = geometry.space.places
    lengths = [place.stop - place.start for place in places.values()]
    return np.repeat([units.get(key, 1.0) for key in places], lengths)


def _sums(roots: list[Any]) -> list[list[cp.Expression]]:
    roots = [root.expr if isinstance(root, cx.Equality | cx.Inequality) else root for root in roots]
    return [n.args for root in roots for n in nodes(root) if isinstance(n, cx.AddExpression)]


def _pure_numbers(roots: list[Any]) -> list[list[cp.Expression]]:
    """The arguments of exponentials, each beside the 1 that it is measured against."""
    atoms = (
        n for n in nodes(roots) if isinstance(n, cp.exp | cp.logistic | cp.log_sum_exp | cp.log1p)
    )
    return [[atom.args[0], cp.Constant(1.0)] for atom in atoms]


def _guesses(
    sums: list[list[cp.Expression]], geometry: Geometry, units: dict[int, float]
) -> dict[int, list[tuple[float, set[int]]]]:
    """For variables without a unit: sizes, each with the variables that it was balanced against."""
    space = geometry.space
    point = geometry.random_point(np.random.default_rng(0), _spread(units, geometry))
    unknown_part = np.zeros(space.size)
    for key, place in space.places.items():
        if key not in units:  # at unit size, wherever its bounds are
            unknown_part[place] = np.linspace(0.5, 1.5, place.stop - place.start)
    at, at_unknown, at_zero = (
        Evaluator(space.unpack(own)) for own in (point, unknown_part, 0 * point)
    )
    guesses: dict[int, list[tuple[float, set[int]]]] = {}
    for terms in sums:
        ids = [{v.id for v in term.variables()} for term in terms]
        known = [(term, own) for term, own in zip(terms, ids) if own <= units.keys()]
        rest = max((_largest(at(term)) for term, _ in known), default=0.0)
        others = set().union(*(own for _, own in known))
        for term, own in zip(terms, ids):
            unknown = own - units.keys()
            degree = 2 if term.is_quadratic() and not term.is_affine() else 1
            is_scalable = degree == 2 or term.is_pwl() or isinstance(term, HOMOGENEOUS)
            # Only a term that vanishes with its variables has a size that follows theirs.
            if len(unknown) != 1 or not rest or not is_scalable or at_zero(term).any():
                continue
            if size := _largest(at_unknown(term)):
                guess = (rest / size) ** (1 / degree), others
                guesses.setdefault(unknown.pop(), []).append(guess)
    return guesses


def _largest(values: Array) -> float:
    return float(np.nan_to_num(np.abs(values), posinf=0).max(initial=0.0))
