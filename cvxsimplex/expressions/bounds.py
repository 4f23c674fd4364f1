"""Rows with one nonzero as bounds on the coordinates, and the way back to their multipliers."""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.arrays import Array, Mask
from cvxsimplex.expressions.matrices import Nonzeros


@dataclass(frozen=True)
class BoundRows:
    """Rows a · z[j] + b ≤ 0 (or = 0). Each bounds z[j] at the level −b / a.

    `nonzeros` holds each row's number, j and a. An equality is both a lower and an upper bound.
    """

    nonzeros: Nonzeros
    levels: Array
    is_lower: Mask
    is_upper: Mask

    @classmethod
    def of(cls, nonzeros: Nonzeros, offset: Array, is_equality: bool) -> "BoundRows":
        coefficients = nonzeros.values
        levels = -offset[nonzeros.rows] / coefficients + 0.0  # the sum turns −0 into 0
        is_lower = (coefficients < 0) | is_equality
        is_upper = (coefficients > 0) | is_equality
        return cls(nonzeros, levels, is_lower, is_upper)

    def tighten(self, lower: Array, upper: Array) -> None:
        """Impose these bounds too, in place."""
        places = self.nonzeros.columns
        np.maximum.at(lower, places[self.is_lower], self.levels[self.is_lower])
        np.minimum.at(upper, places[self.is_upper], self.levels[self.is_upper])

    def claim_multipliers(self, reduced_gradient: Array, lower: Array, upper: Array) -> Array:
        """The rows' multipliers. What they account for is zeroed in `reduced_gradient`, in place.

        A positive entry goes to a row that sets the `lower` bound, and a negative one to a row
        that sets the `upper` bound.
        """
        places = self.nonzeros.columns
        gradient = reduced_gradient[places]
        binds_below = self.is_lower & (gradient > 0) & (self.levels == lower[places])
        binds_above = self.is_upper & (gradient < 0) & (self.levels == upper[places])
        binds = binds_below | binds_above
        chosen_row = np.full(reduced_gradient.size, -1)
        chosen_row[places[binds]] = np.flatnonzero(binds)  # one row, where several say the same
        is_chosen = chosen_row[places] == np.arange(places.size)
        reduced_gradient[places[is_chosen]] = 0.0
        return np.where(is_chosen, -gradient / self.nonzeros.values, 0.0)
