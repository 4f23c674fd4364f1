"""The simplices among some linear equalities."""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Mask, Matrix
from cvxsimplex.expressions.matrices import Nonzeros


@dataclass(frozen=True)
class Simplices:
    """Simplex k is fixed by `rows[k]` at `totals[k]`. Coordinate `places[i]` is on `groups[i]`."""

    rows: Indices
    totals: Array
    groups: Indices
    places: Indices

    @classmethod
    def among(cls, rows: Indices, matrix: Matrix, offset: Array, lower: Array) -> "Simplices":
        """Those that these `rows` of matrix @ z + offset = 0 define, given z ≥ lower.

        A row defines one if its nonzeros are equal, their coordinates are nonnegative, and the
        sum that it fixes is positive.
        """
        nonzeros = Nonzeros.of(matrix[rows])
        filled, starts, groups = np.unique(nonzeros.rows, return_index=True, return_inverse=True)
        least = np.minimum.reduceat(nonzeros.values, starts)
        most = np.maximum.reduceat(nonzeros.values, starts)
        totals = -offset[rows[filled]] / most
        is_nonnegative = np.minimum.reduceat(lower[nonzeros.columns], starts) >= 0
        candidates = cls(rows[filled], totals, groups, nonzeros.columns)
        return candidates.where((least == most) & (totals > 0) & is_nonnegative)

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.groups, minlength=self.totals.size)

    def where(self, is_kept: Mask) -> "Simplices":
        is_on_kept = is_kept[self.groups]
        new_numbers = np.cumsum(is_kept) - 1
        groups = new_numbers[self.groups[is_on_kept]]
        return Simplices(self.rows[is_kept], self.totals[is_kept], groups, self.places[is_on_kept])

    def disjoint(self) -> "Simplices":
        """Of those that overlap, the widest."""
        some_overlap = np.bincount(self.places).max(initial=0) > 1
        if not some_overlap:
            return self
        is_taken = np.zeros(self.places.max() + 1, dtype=bool)
        is_kept = np.zeros(self.totals.size, dtype=bool)
        coordinates = np.split(self.places, np.cumsum(self.sizes)[:-1])
        for simplex in np.argsort(-self.sizes, kind="stable"):
            if not is_taken[coordinates[simplex]].any():
                is_taken[coordinates[simplex]] = True
                is_kept[simplex] = True
        return self.where(is_kept)
