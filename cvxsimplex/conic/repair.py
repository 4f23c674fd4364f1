"""The least move that makes a nearly feasible point meet its linear rows, keeping zeros and ranks.

Let A be the active rows, each divided by its size, and v their violations. Each correction solves

    minimise ½ dᵀ D⁻¹ d   subject to   A d = −v

as d = −D Aᵀλ, with (A D Aᵀ + εI) λ = v by conjugate gradients. This is affine scaling: the metric
D vanishes where the point must not move.

- For a coordinate, D is its unit times the distance to its nearer bound, counted up to one unit.
  For an integer it is zero.
- For a matrix X on a spectraplex, D G = tr X · (G X + X G) / 2, which is tangent to X's rank.

The moved point is put back on the sets. The active rows are the equalities, the inequalities that
are nearly tight at first, and any that a correction violates.
"""

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.expressions.linear_system import LinearSystem

_MAX_CORRECTIONS = 4
_ROUNDING = 1e-13  # of a row's size: a violation that needs no correction
_NEARLY_TIGHT = 100  # times the largest violation: the slack under which a row starts active
_MIN_ROW_SIZE = 1e-3  # of a row's mean coefficient in scaled units, for one whose entries are zero
_REGULARISATION = 1e-12  # ε, since the rows may be dependent, or have no entry that can move
_CG_TOLERANCE = 1e-6
_CG_MAX_ITER = 500


def repair_rows(geometry: Geometry, point: Array, units: Array) -> tuple[Array, float]:
    """Return the moved point, and its largest violation relative to the row's size."""
    system = geometry.system
    sizes = _row_sizes(system, point, units)
    is_active = system.is_equality.copy()
    for n_corrections in range(_MAX_CORRECTIONS + 1):
        point = np.where(geometry.is_integer, point, np.clip(point, system.lower, system.upper))
        excess = (system.matrix @ point + system.offset) / sizes
        violations = np.where(system.is_equality, excess, np.maximum(excess, 0.0))
        worst = np.abs(violations).max(initial=0.0)
        if worst <= _ROUNDING or n_corrections == _MAX_CORRECTIONS:
            break
        least_active = -_NEARLY_TIGHT * worst if n_corrections == 0 else 0.0
        is_active |= excess > least_active
        rows = system.matrix[np.flatnonzero(is_active)]
        metric = _Metric(geometry, point, units)
        move = _correction(rows, sizes[is_active], violations[is_active], metric)
        point = _retract(geometry, point, move)
    if worst > _ROUNDING:  # the sums hold, at least
        point = geometry.normalised(point)
    return point, worst


class _Metric:
    """D at one point, as a map from gradients to moves."""

    def __init__(self, geometry: Geometry, point: Array, units: Array) -> None:
        self._geometry = geometry
        self._values = geometry.space.unpack(point)
        to_bound = np.minimum(point - geometry.system.lower, geometry.system.upper - point)
        self._diagonal = np.minimum(to_bound, units) * units
        self._diagonal[geometry.is_integer] = 0.0

    def __call__(self, gradient: Array) -> Array:
        geometry = self._geometry
        gradient = geometry.symmetrised(np.array(gradient, dtype=float).ravel())
        move = self._diagonal * gradient
        gradients = geometry.space.unpack(gradient)
        moves = geometry.space.unpack(move)
        for key, domain in geometry.spectraplices.items():
            moves[key][...] = domain.total * gradients[key] @ self._values[key]
        return geometry.symmetrised(move)


def _row_sizes(system: LinearSystem, point: Array, units: Array) -> Array:
    """The sum of the magnitudes of each row's terms; always positive."""
    magnitudes = abs(system.matrix)
    sizes = magnitudes @ np.abs(point) + np.abs(system.offset)
    sizes = np.maximum(sizes, _MIN_ROW_SIZE * (magnitudes @ units) / max(units.size, 1))
    sizes[sizes == 0] = 1.0
    return sizes


def _correction(rows: Matrix, sizes: Array, violations: Array, metric: _Metric) -> Array:
    """The move d, for rows that are not yet divided by their sizes."""
    scales = 1 / sizes

    def move_for(multipliers: Array) -> Array:
        return metric(rows.T @ (scales * multipliers))

    def normal_product(multipliers: Array) -> Array:
        return scales * (rows @ move_for(multipliers)) + _REGULARISATION * multipliers

    shape = (violations.size, violations.size)
    normal_matrix = LinearOperator(shape, normal_product, dtype=np.float64)
    multipliers, _ = cg(normal_matrix, violations, rtol=_CG_TOLERANCE, maxiter=_CG_MAX_ITER)
    return -move_for(multipliers)


def _retract(geometry: Geometry, point: Array, move: Array) -> Array:
    """point + move, back on the sets and at no higher rank than before."""
    moved = point + move
    moved[geometry.simplex_entries] = np.maximum(moved[geometry.simplex_entries], 0.0)
    before = geometry.space.unpack(point)
    after = geometry.space.unpack(moved)
    for key, domain in geometry.spectraplices.items():
        rank = max(1, domain.size(before[key]))
        after[key][...] = domain.project(after[key], rank)
    return geometry.normalised(moved)
