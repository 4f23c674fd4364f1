"""How large a model's expressions are, measured at a few points.

The typical points are random ones on the sets, with each other variable at its unit. They give the
scales of the constraints. The objective and the atoms' arguments are measured at the local points.
Those are the typical ones too, unless the model is scaled around a solution x. The one local point
is then x + t (a typical point − x), with t raised tenfold from 1e-12 until the objective starts to
grow. So an atom that is zero at x gets the size at which it would matter.
"""

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.conic.units import Units
from cvxsimplex.core.arrays import Array, Mask, power_of_two, powers_of_two
from cvxsimplex.expressions.curvature import Split
from cvxsimplex.expressions.noise import is_noise
from cvxsimplex.expressions.trees import addends
from cvxsimplex.expressions.values import Evaluator

N_TYPICAL_POINTS = 2
_DISTANCES = 10.0 ** np.arange(-12, -1)  # the values of t
_GROWTH = 4  # of the objective's largest term over its size at the first t, which ends the search
_SMALL_ROW = 1 / 256  # of a constraint's largest row: under this, a row gets a scale of its own


class Magnitudes:
    """With `near`, the local point is by that solution. With `as_written`, every size is one.

    Attributes:
        objective_unit: The power of two nearest to the objective's largest term.
    """

    def __init__(
        self, split: Split, geometry: Geometry, units: Units, near: Array | None, as_written: bool
    ) -> None:
        self._split = split
        self._space = geometry.space
        self._units = units
        self._as_written = as_written
        rng = np.random.default_rng(0)
        unit_vector = units.of_coordinates
        self._points = [geometry.random_point(rng, unit_vector) for _ in range(N_TYPICAL_POINTS)]
        self._typical = [self._evaluator(point) for point in self._points]
        self._origin = self._evaluator(np.zeros(self._space.size))
        self._local = self._typical if near is None else [self._just_outside(near)]
        largest_term = np.max([self.of_largest_term(at) for at in self._local])
        self.objective_unit = 1.0 if as_written else power_of_two(largest_term)

    def typical_points(self, solution: Array) -> list[Array]:
        """Points of the variables' expected sizes, in the light of a solution."""
        return [self._units.resized(point, solution) for point in self._points]

    def local(self, *exprs: cp.Expression) -> Array:
        """The magnitude of each entry at the local points, the largest over the expressions."""
        return self._largest(exprs, self._local)

    def typical(self, *exprs: cp.Expression) -> Array:
        """The same at the typical points."""
        return self._largest(exprs, self._typical)

    def of_largest_term(self, at: Evaluator) -> float:
        """Of the objective, without the constant in an affine term."""
        split = self._split
        sizes = [weight / (at(below).item() or np.inf) for weight, below in split.inverses]
        for term in split.convex + split.concave:
            constant = self._origin(term.atom) if term.atom.is_affine() else 0
            entries = _finite_or_zero(np.abs(at(term.atom) - constant))
            sizes.append(float(np.abs(term.weights) @ entries.ravel()))
        return float(np.max(sizes, initial=0.0))

    def of_rows(self, constraint: cp.Constraint) -> Array:
        """A scale for each row of a constraint; one for all, unless they are far apart.

        A row of rounding noise gets an infinite one, since a solver may enforce even 1e-16 · x = 0.
        """
        parts = [part for side in constraint.args for part in addends(side)]
        sizes = self.typical(*parts)
        variables = [part for part in parts if isinstance(part, cp.Variable)]
        if variables:
            unit = max(self._units.of_variable[variable.id] for variable in variables)
            return powers_of_two(np.maximum(sizes, unit))
        largest = sizes.max()
        is_small = (sizes > 0) & (sizes < _SMALL_ROW * largest)
        scales = powers_of_two(np.where(is_small, sizes, largest))
        if not is_small.any():
            return scales
        return np.where(is_small & self._is_noise(parts, sizes.shape), np.inf, scales)

    def _is_noise(self, parts: list[cp.Expression], shape: tuple[int, ...]) -> Mask:
        zeros = cp.Constant(np.zeros(shape))  # gives the shape, even to a side without parts
        varying = self.typical(zeros, *(part for part in parts if not part.is_constant()))
        limits = self.typical(zeros, *(part for part in parts if part.is_constant()))
        return is_noise(varying, limits)

    def _largest(self, exprs: tuple[cp.Expression, ...], points: list[Evaluator]) -> Array:
        sizes = np.broadcast_arrays(*(np.abs(at(expr)) for at in points for expr in exprs))
        largest = np.max(_finite_or_zero(np.array(sizes)), axis=0)
        return np.ones_like(largest) if self._as_written else largest

    def _just_outside(self, solution: Array) -> Evaluator:
        """The last point on the way out from a solution before the objective has grown."""
        outward = self._points[0] - solution
        trials = (self._evaluator(solution + distance * outward) for distance in _DISTANCES)
        last = next(trials)
        first_size = self.of_largest_term(last)
        for trial in trials:
            if self.of_largest_term(trial) > _GROWTH * first_size:
                break
            last = trial
        return last

    def _evaluator(self, point: Array) -> Evaluator:
        return Evaluator(self._space.unpack(point))


def _finite_or_zero(magnitudes: Array) -> Array:
    return np.where(magnitudes < np.inf, magnitudes, 0.0)
