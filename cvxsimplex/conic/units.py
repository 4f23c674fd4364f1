"""The size that each variable can be expected to have, from the sums that it appears in.

A variable on a simplex or a spectraplex has the total as its unit. The others get theirs in rounds.
Take a sum in the model, with a term f(y) of degree k in one variable y that has no unit yet. Let r
be the size of the largest term whose variables all have one, at a random point. Then f balances
the rest of the sum where y has the size

    u = (r / |f(y₁)|)^(1/k),   for a y₁ with entries near one.

The least such u over the sums becomes y's unit, which the next round can use. Where no sum gives
one, the argument of an exponential is balanced against 1. A variable that is left over gets 1.

Units are powers of two, which scale without rounding.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self, TypeAlias

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.core.arrays import Array, power_of_two
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.expressions.values import Evaluator

Root: TypeAlias = cp.Expression | cp.Constraint
_Sum: TypeAlias = list[cp.Expression]  # its terms

# Atoms with f(s · a, s · b, ...) = s · f(a, b, ...).
HOMOGENEOUS = (
    cp.norm1, cx.Pnorm, cp.norm_inf, cp.abs, cp.normNuc, cp.sigma_max, cp.lambda_max, cp.max,
    cp.min, cp.maximum, cp.minimum, cp.sum_largest, cp.rel_entr, cp.kl_div,
)  # fmt: skip
_EXPONENTIALS = (cp.exp, cp.logistic, cp.log_sum_exp, cp.log1p)
_NEAR_ONE = 8  # a factor that is not worth scaling away
_FAR = 100  # times its unit, or under it: a solution that calls for another unit
_ZERO = 1e-9  # of its unit, for a variable to count as zero
_TRIAL_RANGE = (0.5, 1.5)  # over which the entries of y₁ are spread


def unit_for(size: float) -> float:
    """The nearest power of two, or 1 if that is near enough."""
    unit = power_of_two(size)
    return 1.0 if 1 / _NEAR_ONE <= unit <= _NEAR_ONE else unit


@dataclass(frozen=True)
class Units:
    """A power of two for each variable, by id.

    Attributes:
        fixed: The variables on a set, whose total is their unit, and those that cannot be scaled.
        anchored: Those whose unit goes back to a set's total. Any other may be a loose limit's.
    """

    space: Coordinates
    of_variable: dict[int, float]
    fixed: frozenset[int]
    anchored: frozenset[int]

    @classmethod
    def ones(cls, space: Coordinates) -> Self:
        ids = frozenset(space.places)
        return cls(space, dict.fromkeys(space.places, 1.0), fixed=ids, anchored=ids)

    @classmethod
    def inferred(cls, roots: list[Root], geometry: Geometry, unscalable: set[int]) -> Self:
        """By the rounds described above. Integer variables, like `unscalable` ones, keep 1."""
        space = geometry.space
        units = {key: power_of_two(total) for key, total in geometry.largest_totals().items()}
        anchored = set(units)
        discrete = [key for key, place in space.places.items() if geometry.is_integer[place].any()]
        units |= dict.fromkeys([*unscalable, *discrete], 1.0)
        fixed = frozenset(units)
        while len(units) < len(space.variables):
            balancing = _Balancing(geometry, units)
            guesses = balancing.guesses(_sums(roots)) or balancing.guesses(_exponents(roots))
            if not guesses:
                break
            for key, guess in guesses.items():
                units[key] = unit_for(guess.size)
                if guess.balanced_against & anchored:
                    anchored.add(key)
        units = {key: units.get(key, 1.0) for key in space.places}
        return cls(space, units, fixed, frozenset(anchored))

    @property
    def of_coordinates(self) -> Array:
        return _spread(self.of_variable, self.space)

    def around(self, solution: Array) -> Self:
        """With a new unit for each variable that a solution puts far from its present one."""
        units = dict(self.of_variable)
        for key, place in self.space.places.items():
            size = np.abs(solution[place]).max()
            if key in self.fixed or 1 / _FAR < size / units[key] < _FAR:
                continue
            if size >= _ZERO * units[key]:
                units[key] = power_of_two(size)
            else:  # zero says only that a loose limit's unit was too large
                units[key] = self._uninflated(key)
        return replace(self, of_variable=units)

    def resized(self, point: Array, solution: Array) -> Array:
        """`point`, with each free variable at its uninflated unit, or at the solution's size."""
        point = point.copy()
        for key, place in self.space.places.items():
            if key in self.fixed:
                continue
            size = np.abs(point[place]).max()
            if size:
                expected = max(self._uninflated(key), np.abs(solution[place]).max())
                point[place] *= expected / size
        return point

    def _uninflated(self, key: int) -> float:
        """The unit, without what a loose limit may have added to it."""
        unit = self.of_variable[key]
        return unit if key in self.anchored else min(unit, 1.0)


@dataclass(frozen=True)
class _Guess:
    """A size for one variable, from a sum with the variables `balanced_against`."""

    variable_id: int
    size: float
    balanced_against: set[int]


class _Balancing:
    """One round, in which the variables of `units` have a unit."""

    def __init__(self, geometry: Geometry, units: dict[int, float]) -> None:
        space = geometry.space
        self._known = set(units)
        typical = geometry.random_point(np.random.default_rng(0), _spread(units, space))
        trial = np.zeros(space.size)
        for key, place in space.places.items():
            if key not in units:  # near one, wherever its bounds are
                trial[place] = np.linspace(*_TRIAL_RANGE, place.stop - place.start)
        self._at_typical = Evaluator(space.unpack(typical))
        self._at_trial = Evaluator(space.unpack(trial))
        self._at_zero = Evaluator(space.unpack(0 * typical))

    def guesses(self, sums: list[_Sum]) -> dict[int, _Guess]:
        """The least for each variable: a loose limit such as x ≤ 1e9 says less than a tight one."""
        least: dict[int, _Guess] = {}
        for terms in sums:
            for guess in self._guesses_from(terms):
                key = guess.variable_id
                if key not in least or guess.size < least[key].size:
                    least[key] = guess
        return least

    def _guesses_from(self, terms: _Sum) -> Iterator[_Guess]:
        ids_of_terms = [{variable.id for variable in term.variables()} for term in terms]
        rest = 0.0
        rest_ids: set[int] = set()
        for term, ids in zip(terms, ids_of_terms):
            if ids <= self._known:
                rest = max(rest, _largest(self._at_typical(term)))
                rest_ids |= ids
        if not rest:
            return
        for term, ids in zip(terms, ids_of_terms):
            unknown = ids - self._known
            degree = self._degree(term) if len(unknown) == 1 else None
            if degree is None:
                continue
            if size := _largest(self._at_trial(term)):
                yield _Guess(unknown.pop(), (rest / size) ** (1 / degree), rest_ids)

    def _degree(self, term: cp.Expression) -> int | None:
        """k; None unless the term's size follows that of its variables, and vanishes with them."""
        if term.is_quadratic() and not term.is_affine():
            degree = 2
        elif term.is_pwl() or isinstance(term, HOMOGENEOUS):
            degree = 1
        else:
            return None
        return None if self._at_zero(term).any() else degree


def _spread(units: dict[int, float], space: Coordinates) -> Array:
    """The unit of each coordinate; 1 for a variable that has none."""
    lengths = [place.stop - place.start for place in space.places.values()]
    return np.repeat([units.get(key, 1.0) for key in space.places], lengths)


def _sums(roots: list[Root]) -> list[_Sum]:
    """Every sum in the trees. The two sides of a comparison make one too."""
    sums = []
    for root in roots:
        tree = root.expr if isinstance(root, cx.Equality | cx.Inequality) else root
        sums += [node.args for node in nodes(tree) if isinstance(node, cx.AddExpression)]
    return sums


def _exponents(roots: list[Root]) -> list[_Sum]:
    """The arguments of exponentials, each beside the 1 that it is measured against."""
    atoms = (node for node in nodes(roots) if isinstance(node, _EXPONENTIALS))
    return [[atom.args[0], cp.Constant(1.0)] for atom in atoms]


def _largest(values: Array) -> float:
    """The largest magnitude that is finite."""
    return float(np.nan_to_num(np.abs(values), posinf=0).max(initial=0.0))
