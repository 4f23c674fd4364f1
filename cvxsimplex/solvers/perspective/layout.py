"""The coordinates of a problem with counts, as nonnegative columns.

Each coordinate has an *anchor* at its centre, or at a holding or a bound, and a column for each
side of it. A second centre or holding is one more anchor, which a row ties to the first. Absolute
values are then linear. An anchor is known by one complex number, place + i · anchor, which NumPy
can sort and compare.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Mask
from cvxsimplex.core.counts import Box, Counts


@dataclass(frozen=True, eq=False)
class Layout:
    """Column j is sides[j] · (x[places[j]] − anchors[j]) where that is positive, and else zero.

    The entries come first. Only the columns of a coordinate's first anchor make up x.
    """

    origin: Array
    places: Indices
    anchors: Array
    sides: Array
    is_first: Mask

    @classmethod
    def of(cls, counts: Counts, holdings: Array, box: Box) -> Self:
        """`holdings` is NaN where a coordinate has no kink."""
        dim = holdings.size
        (kinks,) = np.nonzero((holdings > box.lower) & (holdings < box.upper))
        origin = np.clip(0.0, *box)
        origin[kinks] = holdings[kinks]
        farthest_first = np.argsort(-np.abs(counts.centres))
        origin[counts.places[farthest_first]] = counts.centres[farthest_first]
        of_entries = counts.places + 1j * counts.centres
        of_origin = np.arange(dim) + 1j * origin
        keys = np.unique(np.concatenate([of_origin, kinks + 1j * holdings[kinks], of_entries]))
        has_room_up = box.upper[keys.real.astype(np.intp)] > keys.imag
        has_room_down = box.lower[keys.real.astype(np.intp)] < keys.imag
        up = np.setdiff1d(keys[has_room_up], of_entries[counts.sides > 0])
        down = np.setdiff1d(keys[has_room_down], of_entries[counts.sides < 0])
        keys = np.concatenate([of_entries, up, down])
        places = keys.real.astype(np.intp)
        sides = np.concatenate([counts.sides, np.ones(up.size), -np.ones(down.size)])
        return cls(origin, places, keys.imag.copy(), sides, keys.imag == origin[places])

    def lengths(self, x: Array) -> Array:
        return np.maximum(self.sides * (x[self.places] - self.anchors), 0.0)

    def of_linear(self, rows: Array) -> Array:
        """The coefficients of rows @ (x − origin)."""
        return rows[..., self.places] * (self.sides * self.is_first)

    def of_kinks(self, rows: Array, holdings: Array, box: Box) -> tuple[Array, Array]:
        """The coefficients and the constant of rows @ |x − holdings|."""
        signs = np.select([holdings <= box.lower, holdings >= box.upper], [1.0, -1.0])
        is_at_kink = (signs[self.places] == 0) & (self.anchors == holdings[self.places])
        coefficients = self.of_linear(rows * signs) + rows[..., self.places] * is_at_kink
        return coefficients, (rows * signs) @ (self.origin - holdings)

    def links(self) -> tuple[Array, Array]:
        """The rows and right-hand sides that tie each further anchor to its coordinate."""
        keys = self.places + 1j * self.anchors
        further = np.unique(keys[~self.is_first])
        places = further.real.astype(np.intp)
        of_first = (self.places == places[:, None]) & self.is_first
        rows = self.sides * (1.0 * of_first - (keys == further[:, None]))
        return rows, further.imag - self.origin[places]
