"""The simplices, spectraplices and linear rows in any problem, however they are spelled."""

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Mask
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.expressions.attributes import other_attributes
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.linear_system import LinearSystem
from cvxsimplex.expressions.rows import psd_variables, read_blocks
from cvxsimplex.expressions.simplices import Simplices


class Geometry:
    """The linear part of the feasible set, in the user's units.

    Its "sets" are its simplices, which do not overlap, and its spectraplices.

    Attributes:
        hermitian: The ids of the symmetric and Hermitian variables.
        system: The bounds and the linear rows.
        simplex_entries: The coordinates that lie on a simplex.
        simplex_numbers: For each of them, which simplex that is.
        simplex_totals: The total of each simplex.
        spectraplices: By the id of the variable.
    """

    def __init__(
        self, constraints: list[cp.Constraint], space: Coordinates, hermitian: set[int]
    ) -> None:
        self.space = space
        self.hermitian = hermitian
        self.system = self._read_system(constraints)
        self.is_integer: Mask = np.zeros(space.size, dtype=bool)
        if any(map(other_attributes, space.variables)):
            self.is_integer = space.is_integer
            self._hold_at_zero(space.is_zero)
        simplices = self._read_simplices()
        self.simplex_entries = simplices.places
        self.simplex_numbers = simplices.groups
        self.simplex_totals = simplices.totals
        self.spectraplices = self._read_spectraplices(constraints)

    def largest_totals(self) -> dict[int, float]:
        """For each variable with entries on a set, the largest total or trace."""
        totals = {key: domain.total for key, domain in self.spectraplices.items()}
        for key, place in self.space.places.items():
            is_inside = (self.simplex_entries >= place.start) & (self.simplex_entries < place.stop)
            if is_inside.any():
                totals[key] = self.simplex_totals[self.simplex_numbers[is_inside]].max()
        return totals

    @property
    def is_bounded(self) -> bool:
        """Whether the sets and the bounds alone leave no coordinate free to grow."""
        is_held = np.isfinite(self.system.lower) & np.isfinite(self.system.upper)
        is_held[self.simplex_entries] = True
        for key in self.spectraplices:
            is_held[self.space.places[key]] = True
        return bool(is_held.all())

    def is_on_simplices(self, variable: cp.Variable) -> bool:
        place = self.space.places[variable.id]
        return bool(np.isin(np.arange(place.start, place.stop), self.simplex_entries).all())

    def spectraplex_matrices(self, point: Array) -> list[tuple[SpectraplexDomain, Array]]:
        """Each spectraplex, with a view of its matrix in the point."""
        values = self.space.unpack(point).items()
        return [(self.spectraplices[key], X) for key, X in values if key in self.spectraplices]

    def random_point(self, rng: np.random.Generator, units: Array, power: float = 1.0) -> Array:
        """A point on the sets and within the other entries' bounds. Rows are not looked at.

        A simplex's weights are exponential draws to this `power`, which at 1 is uniform on it.
        """
        point = self._random_within_bounds(rng, units)
        self._set_free_weights(point, rng.exponential(size=self.simplex_entries.size) ** power)
        for domain, matrix in self.spectraplex_matrices(point):
            matrix[...] = domain.random_point(rng)
        return self.symmetrised(self.normalised(point))

    def centre(self) -> Array:
        """Equal weights on each set, and elsewhere the value nearest zero within the bounds."""
        point = np.clip(0.0, self.system.lower, self.system.upper)
        self._set_free_weights(point, 1.0)
        for domain, matrix in self.spectraplex_matrices(point):
            matrix[...] = domain.centre()
        return self.normalised(point)

    def _set_free_weights(self, point: Array, weights: Coefficients) -> None:
        """An entry of a simplex that its bounds fix gets that value instead."""
        entries = self.simplex_entries
        lower = self.system.lower[entries]
        point[entries] = np.where(lower == self.system.upper[entries], lower, weights)

    def normalised(self, point: Array) -> Array:
        """Scale each simplex's entries, in place, to their total. Those that are fixed stay."""
        entries = self.simplex_entries
        is_fixed = self.system.lower[entries] == self.system.upper[entries]
        numbers = self.simplex_numbers
        size = self.simplex_totals.size
        rooms = self.simplex_totals - np.bincount(numbers, point[entries] * is_fixed, size)
        sums = np.bincount(numbers, point[entries] * ~is_fixed, size)
        factors = np.maximum(rooms, 0.0) / np.where(sums > 0, sums, 1.0)
        point[entries] *= np.where(is_fixed, 1.0, factors[numbers])
        return point

    def symmetrised(self, point: Array) -> Array:
        """Replace each symmetric or Hermitian variable, in place, by its Hermitian part."""
        for key, value in self.space.unpack(point).items():
            if key in self.hermitian:
                value[...] = (value + value.conj().swapaxes(-1, -2)) / 2  # it may be a stack
        return point

    def _random_within_bounds(self, rng: np.random.Generator, units: Array) -> Array:
        """Normal draws; above a lower bound that is near, and under an upper one that they miss."""
        lower = self.system.lower
        upper = self.system.upper
        point = units * rng.standard_normal(units.size)
        point = np.where(lower > -units, lower + np.abs(point), point)
        under_upper = upper - np.minimum(upper - lower, units) * rng.random(units.size)
        is_outside = (point > upper) | (point < lower)
        return np.where(is_outside & (upper < np.inf), under_upper, point)

    def _read_system(self, constraints: list[cp.Constraint]) -> LinearSystem:
        linear_blocks = [
            block
            for number, constraint in enumerate(constraints)
            for block in read_blocks(number, constraint, self.space)
            if not block.affine.rest
        ]
        # Limits on these stay rows, since clipping one entry would break the symmetry.
        is_mirrored = np.zeros(self.space.size, dtype=bool)
        for key in self.hermitian:
            is_mirrored[self.space.places[key]] = True
        return LinearSystem(linear_blocks, self.space.size, is_mirrored)

    def _hold_at_zero(self, is_zero: Mask) -> None:
        self.system.lower[is_zero] = self.system.lower[is_zero].clip(min=0)
        self.system.upper[is_zero] = self.system.upper[is_zero].clip(max=0)

    def _read_simplices(self) -> Simplices:
        simplices = self.system.simplices()
        if self.is_integer.any():  # whole numbers cannot be scaled to a total
            n_integers = np.bincount(simplices.groups, self.is_integer[simplices.places])
            simplices = simplices.where(n_integers == 0)
        return simplices.disjoint()

    def _read_spectraplices(self, constraints: list[cp.Constraint]) -> dict[int, SpectraplexDomain]:
        domains = {}
        for variable in psd_variables(constraints):
            if variable.id not in self.hermitian:
                continue
            trace_row = self.system.trace_row(variable, self.space)
            if trace_row is not None:
                _, trace = trace_row
                side = variable.shape[0]
                domains[variable.id] = SpectraplexDomain(side, trace, variable.is_complex())
        return domains
