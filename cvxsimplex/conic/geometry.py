"""The simplices, spectraplices and linear rows in any problem, however they are spelled."""

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.expressions.affine import Coordinates
from cvxsimplex.expressions.attributes import other_attributes
from cvxsimplex.expressions.rows import LinearSystem, psd_variables, read_blocks


class Geometry:
    """The linear part of the feasible set, in the user's units.

    Attributes:
        members: The coordinates that lie on a simplex.
        groups: For each of them, the number of its simplex.
        sums: The total of each simplex.
    """

    def __init__(self, constraints: list[cp.Constraint], space: Coordinates, hermitian: set[int]):
        self.space, self.hermitian = space, hermitian
        blocks = [b for i, c in enumerate(constraints) for b in read_blocks(i, c, space)]
        mirrored = np.zeros(space.size, dtype=bool)  # clipping one entry would break the symmetry
        for key in hermitian:
            mirrored[space.places[key]] = True
        self.system = LinearSystem([b for b in blocks if not b.affine.rest], space.size, mirrored)
        self.is_integer = np.zeros(space.size, dtype=bool)
        if any(map(other_attributes, space.variables)):
            self.is_integer = space.is_integer
            self.system.lower[space.is_zero] = self.system.lower[space.is_zero].clip(0)
            self.system.upper[space.is_zero] = self.system.upper[space.is_zero].clip(max=0)
        simplices = self.system.simplices()
        if self.is_integer.any():  # whole numbers cannot be scaled to a total
            n_integers = np.bincount(simplices.groups, self.is_integer[simplices.members])
            simplices = simplices.where(n_integers == 0)
        simplices = simplices.disjoint()
        self.groups, self.members, self.sums = simplices.groups, simplices.members, simplices.totals
        self.spectraplices: dict[int, SpectraplexDomain] = {}
        for variable in psd_variables(constraints):
            found = self.system.trace_row(variable, space) if variable.id in hermitian else None
            if found is not None:
                domain = SpectraplexDomain(variable.shape[0], found[1], variable.is_complex())
                self.spectraplices[variable.id] = domain

    def totals(self) -> dict[int, float]:
        """For each variable with entries on a set, the largest total or trace."""
        found = {key: domain.total for key, domain in self.spectraplices.items()}
        for key, place in self.space.places.items():
            own = (self.members >= place.start) & (self.members < place.stop)
            if own.any():
                found[key] = self.sums[self.groups[own]].max()
        return found

    @property
    def is_bounded(self) -> bool:
        """Whether the sets and the bounds alone leave no coordinate free to grow."""
        is_held = np.isfinite(self.system.lower) & np.isfinite(self.system.upper)
        is_held[self.members] = True
        for key in self.spectraplices:
            is_held[self.space.places[key]] = True
        return bool(is_held.all())

    def on_simplex(self, variable: cp.Variable) -> bool:
        place = self.space.places[variable.id]
        return bool(np.isin(np.arange(place.start, place.stop), self.members).all())

    def random_point(self, rng: np.random.Generator, units: Array, spikes: float = 1.0) -> Array:
        """A point on the sets and within the other entries' bounds. Rows are not looked at."""
        lower, upper = self.system.lower, self.system.upper
        point = units * rng.standard_normal(units.size)
        point = np.where(lower > -units, lower + np.abs(point), point)
        inside = upper - np.minimum(upper - lower, units) * rng.random(units.size)
        point = np.where((point > upper) | (point < lower) & (upper < np.inf), inside, point)
        point[self.members] = rng.exponential(size=self.members.size) ** spikes
        for key, value in self.space.unpack(point).items():
            if key in self.spectraplices:
                value[...] = self.spectraplices[key].random_point(rng)
        return self.symmetrised(self.normalised(point))

    def centre(self) -> Array:
        """Equal weights on each set, and elsewhere the value nearest zero within the bounds."""
        point = np.clip(0.0, self.system.lower, self.system.upper)
        point[self.members] = 1.0
        for key, value in self.space.unpack(point).items():
            if key in self.spectraplices:
                value[...] = self.spectraplices[key].centre()
        return self.normalised(point)

    def normalised(self, point: Array) -> Array:
        """Scale each simplex's entries, in place, to their total."""
        sums = np.bincount(self.groups, point[self.members], self.sums.size)
        point[self.members] *= (self.sums / np.where(sums > 0, sums, 1.0))[self.groups]
        return point

    def symmetrised(self, point: Array) -> Array:
        """Replace each symmetric or Hermitian variable, in place, by its Hermitian part."""
        for key, value in self.space.unpack(point).items():
            if key in self.hermitian:
                value[...] = (value + value.conj().swapaxes(-1, -2)) / 2
        return point
