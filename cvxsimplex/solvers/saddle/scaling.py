"""Units in which a `SaddleProgramme` has entries of order one, whatever those of the data.

A column's unit comes from a constraint with a right-hand side, such as a budget, or from its own
range. Any other column, such as an intercept, gets the size at which it balances the rest of its
rows. Each row is then divided by its typical term, and the objective by its own. All the factors
are powers of two, so that a variable on its bound stays exactly on it.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cvxsimplex.core.arrays import Array, power_of_two, powers_of_two
from cvxsimplex.solvers.saddle.programme import SaddleProgramme

_BALANCING_ROUNDS = 3  # a column that is so many rows away from any unit keeps a unit of one
_DWARFING = 100  # times the median column
_SHARE_OF_STEEPEST = 0.1  # of the costs: a mean over many columns would hide one that matters


@dataclass(frozen=True, eq=False)
class Scaling:
    """v = units · (the scaled v), and the objective is `objective` times the scaled one.

    Attributes:
        least_part: The size of the objective's smallest part, which a heavy one must not drown.
    """

    units: Array
    objective: float
    least_part: float

    @classmethod
    def of(cls, programme: SaddleProgramme, limits: Array) -> Self:
        """`limits` has the size of each constraint's right-hand side, and zero for other rows."""
        n = programme.n_columns
        squares = programme.A**2
        is_nonzero = programme.A != 0
        n_terms = np.maximum(is_nonzero.sum(axis=1), 1)
        offsets = programme.constant[n:] ** 2
        columns = _anchored_units(programme, limits, squares.sum(axis=1) / n_terms) ** 2
        columns = _without_dwarfing(columns, (limits == 0) @ squares)
        for _ in range(_BALANCING_ROUNDS):
            if not (unknown := np.flatnonzero(columns == 0)).size:
                break
            rows = squares @ columns / n_terms + offsets
            columns[unknown] = _typical_ratios(rows, squares[:, unknown])
        column_units = powers_of_two(np.sqrt(columns))
        row_sizes = powers_of_two(np.sqrt(squares @ column_units**2 / n_terms + offsets))
        largest, least = _sizes_of_parts(programme, column_units, row_sizes)
        objective = power_of_two(largest)
        return cls(np.append(column_units, objective / row_sizes), objective, least)

    def apply(self, programme: SaddleProgramme) -> SaddleProgramme:
        """The matrices are scaled in place."""
        units = self.units
        of_columns = units[: programme.n_columns]
        A = programme.A
        A *= of_columns
        A *= units[programme.n_columns :, None] / self.objective
        if (H := programme.H) is not None:
            H *= of_columns
            H *= of_columns[:, None] / self.objective
        return SaddleProgramme(
            A,
            H,
            self.linear_term(programme.constant),
            programme.diagonal * units**2 / self.objective,
            programme.lower / units,
            programme.upper / units,
        )

    def linear_term(self, unscaled: Array) -> Array:
        return unscaled * self.units / self.objective


def _anchored_units(programme: SaddleProgramme, limits: Array, mean_squares: Array) -> Array:
    """For a column with a bound, the size at which it would fill a constraint, or its range.

    Of equalities the largest counts, since terms may cancel. Only without any do inequalities
    count, and then the least, since a limit may be loose. It is zero where nothing tells.
    """
    n = programme.n_columns
    rows = np.flatnonzero((limits > 0) & (mean_squares > 0))
    is_equality = programme.lower[n:][rows] == -np.inf
    sizes = (programme.A[rows] != 0) * (limits[rows] / np.sqrt(mean_squares[rows]))[:, None]
    by_equality = sizes[is_equality].max(axis=0, initial=0.0)
    by_limit = np.where(sizes > 0, sizes, np.inf)[~is_equality].min(axis=0, initial=np.inf)
    by_limit = np.minimum(by_limit, programme.upper[:n] - programme.lower[:n])
    units = np.where(by_equality > 0, by_equality, by_limit)
    has_bound = np.isfinite(programme.lower[:n]) | np.isfinite(programme.upper[:n])
    return np.where(has_bound & (units < np.inf), units, 0.0)


def _without_dwarfing(squared_units: Array, squared_norms: Array) -> Array:
    """A column that dwarfs the others gets a smaller unit, as its weight is likely small."""
    sizes = squared_units * squared_norms
    if not sizes.any():
        return squared_units
    most = _DWARFING**2 * np.median(sizes[sizes > 0])
    return squared_units * most / np.maximum(sizes, most)


def _typical_ratios(rows: Array, columns: Array) -> Array:
    """For each column, the geometric mean of rows / column where both are positive, or zero."""
    counts = (rows > 0)[:, None] & (columns > 0)
    ratios = np.divide(rows[:, None], columns, out=np.ones(columns.shape), where=counts)
    n_counted = counts.sum(axis=0)
    return np.exp(np.log(ratios).sum(axis=0) / np.maximum(n_counted, 1)) * (n_counted > 0)


def _sizes_of_parts(
    programme: SaddleProgramme, column_units: Array, row_sizes: Array
) -> tuple[float, float]:
    """The largest and the least of the objective's parts, at a typical vertex."""
    n = programme.n_columns
    softness = programme.diagonal[n:]
    derivatives = np.maximum(-programme.lower[n:], programme.upper[n:])
    by_softness = np.divide(
        row_sizes, softness, out=np.full(softness.size, np.inf), where=softness > 0
    )
    derivatives = np.minimum(derivatives, by_softness)
    of_rows = np.where(derivatives < np.inf, derivatives, 0.0) * row_sizes
    curvatures = programme.diagonal[:n] + (0.0 if programme.H is None else programme.H.diagonal())
    costs = np.abs(programme.constant[:n]) * column_units
    of_columns = [np.mean(curvatures * column_units**2), costs.mean()]
    largest = max(of_rows.sum(), *of_columns, _SHARE_OF_STEEPEST * costs.max())
    sizes = np.append(of_rows.size * of_rows, of_columns)
    return float(largest), float(sizes[sizes > 0].min(initial=largest or 1.0))
