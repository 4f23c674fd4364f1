"""All that a problem says of nonzeros: limits on their number, minimum sizes, and fixed costs.

What is counted is an *entry*: one side of a coordinate's distance from a centre,

    sizeⱼ = sideⱼ · (x[placeⱼ] − centreⱼ),    sideⱼ = ±1,

which is *on* where it is positive. So a purchase and a sale are two entries, and so are a long and
a short position. A choice of the entries that are on leaves x in a box.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self, TypeAlias, final

import numpy as np
from numpy.typing import NDArray

from cvxsimplex.core.arrays import Array, Indices, Mask

# What is decided of each entry. One that is ON is paid for, and has at least its minimum size.
State: TypeAlias = NDArray[np.int8]
OFF, OPEN, ON = range(3)

SLACK = 1e-12  # relative, so that rounding in the user's numbers makes nothing infeasible


class Box(NamedTuple):
    lower: Array
    upper: Array


@final
@dataclass(frozen=True, eq=False)
class Counts:
    """With z = 1 for the entries that are on: rows @ z ≤ limits, and the objective has fees · z.

    Attributes:
        least: The minimum size of an entry that is on.
        tallies: Coordinates that stand for `tally_rows @ z` in other constraints.
    """

    places: Indices
    centres: Array
    sides: Array
    least: Array
    fees: Array
    rows: Array
    limits: Array
    tallies: Indices
    tally_rows: Array

    @classmethod
    def at_most(cls, dim: int, size: float, min_weight: float = 0.0) -> Self:
        """Positive entries among `dim`."""
        zeros = np.zeros(dim)
        ones = np.ones(dim)
        no_tallies = np.empty(0, dtype=np.intp), np.empty((0, dim))
        limits = np.array([float(size)])
        return cls(
            np.arange(dim), zeros, ones, min_weight * ones, zeros, ones[None], limits, *no_tallies
        )

    @property
    def n_entries(self) -> int:
        return self.places.size

    def only(self, is_kept: Mask) -> Self:
        if is_kept.all():
            return self
        names = "places", "centres", "sides", "least", "fees", "rows", "tally_rows"
        return replace(self, **{name: getattr(self, name)[..., is_kept] for name in names})

    def with_tallies_under(self, upper: Array) -> Self:
        """With a limit for each tally whose coordinate has a finite bound."""
        ceilings = upper[self.tallies]
        if not (is_finite := ceilings < np.inf).any():
            return self
        rows = np.vstack([self.rows, self.tally_rows[is_finite]])
        return replace(self, rows=rows, limits=np.append(self.limits, ceilings[is_finite]))

    def sizes(self, x: Array) -> Array:
        return self.sides * (x[self.places] - self.centres)

    def size_range(self, box: Box) -> tuple[Array, Array]:
        """The least and the most that each entry's size can be."""
        ends = self.sizes(box.lower), self.sizes(box.upper)
        return np.minimum(*ends), np.maximum(*ends)

    def is_too_small(self, sizes: Array) -> Mask:
        return (sizes > 0) & (sizes < self._least_but_for_rounding)

    def is_over(self, is_on: Mask) -> Mask:
        """For each row."""
        return self.rows @ is_on > self.capacities

    def is_met_by(self, x: Array) -> bool:
        sizes = self.sizes(x)
        is_on = sizes > 0
        is_untallied = self.tally_rows @ is_on > (1 + SLACK) * x[self.tallies]
        return not (
            self.is_over(is_on).any() or self.is_too_small(sizes).any() or is_untallied.any()
        )

    def cost(self, x: Array) -> float:
        return float(self.fees @ (self.sizes(x) > 0)) if self.has_fees else 0.0

    def box(self, state: State, within: Box) -> Box | None:
        """The part of a box that a state leaves, or None if that is empty."""
        lower = within.lower.copy()
        upper = within.upper.copy()
        is_on = state == ON
        ends = self.centres + self.sides * self.least * is_on
        is_floor = is_on == (self.sides > 0)
        is_decided = state != OPEN
        floors = np.flatnonzero(is_decided & is_floor)
        ceilings = np.flatnonzero(is_decided & ~is_floor)
        np.maximum.at(lower, self.places[floors], ends[floors])
        np.minimum.at(upper, self.places[ceilings], ends[ceilings])
        lower[self.tallies] = upper[self.tallies] = self.tally_rows @ is_on
        if not (lower > upper).any():
            return Box(lower, upper)
        if (lower - upper > SLACK * np.abs(lower)).any():
            return None
        met = np.clip(np.minimum(lower, upper), *within)
        return Box(np.minimum(lower, met), np.maximum(upper, met))

    def with_on(self, state: State, entries: Indices | int) -> State | None:
        """With these entries on, and those off that then cannot be; None if a limit is passed."""
        state = state.copy()
        state[self.opposites[entries]] = OFF
        state[entries] = ON
        room = self.capacities - self.rows @ (state == ON)
        if (room < 0).any():
            return None
        if (room < self._heaviest).any():
            state[(state == OPEN) & (self.rows > room[:, None]).any(axis=0)] = OFF
        return state

    def after_moves(self, is_on: Mask, leaving: Indices, entering: Indices) -> Mask:
        """The entries that are on once some have gone to their centres, and others left theirs."""
        is_on = is_on.copy()
        if self.has_shared_places:
            for entry in (*leaving, *entering):
                is_beside = self.places == self.places[entry]
                is_on[is_beside] = (self.sides * (self.centres[entry] - self.centres) > 0)[
                    is_beside
                ]
        is_on[leaving] = False
        is_on[entering] = True
        return is_on

    @cached_property
    def capacities(self) -> Array:
        return self.limits + SLACK * np.abs(self.limits)

    @cached_property
    def has_fees(self) -> bool:
        return bool(self.fees.any())

    @cached_property
    def has_shared_places(self) -> bool:
        return bool(np.bincount(self.places).max(initial=0) > 1)

    @cached_property
    def opposites(self) -> Indices:
        """For each entry the one on the other side of its centre, or itself if there is none."""
        opposites = np.arange(self.n_entries)
        order = np.lexsort((self.centres, self.places))
        first = order[:-1]
        second = order[1:]
        is_pair = (self.places[first] == self.places[second]) & (
            self.centres[first] == self.centres[second]
        )
        opposites[first[is_pair]] = second[is_pair]
        opposites[second[is_pair]] = first[is_pair]
        return opposites

    @cached_property
    def _heaviest(self) -> Array:
        return self.rows.max(axis=1, initial=0.0)

    @cached_property
    def _least_but_for_rounding(self) -> Array:
        return self.least - SLACK * (self.least + np.abs(self.centres))
