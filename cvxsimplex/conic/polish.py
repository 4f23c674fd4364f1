"""From a conic solver's nearly feasible point to one with exact zeros and exact linear rows."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions.curves import needs_nonnegative
from cvxsimplex.expressions.terms import rearranged_variable
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.model.statement import Statement

# Weights under these shares of their unit are tried as zeros, the boldest guess first.
_ZERO_LEVELS = (1e-5, 1e-7, 1e-9, 1e-11, 0.0)


def tidy(geometry: Geometry, point: Array, zeros: Array | None = None, level: float = 0.0) -> Array:
    """Clip to the bounds and the sets, with the coordinates `zeros` and small eigenvalues at 0."""
    point = np.clip(point, geometry.system.lower, geometry.system.upper)
    point[geometry.is_integer] = np.rint(point[geometry.is_integer]) + 0.0
    if zeros is not None:
        point[zeros] = 0.0
    point = geometry.symmetrised(geometry.normalised(point))
    for key, value in geometry.space.unpack(point).items():
        if domain := geometry.spectraplices.get(key):
            weights, frame = domain.decompose(value)
            weights = np.where(weights > level * domain.total, weights, 0.0)
            value[...] = domain.compose(weights * (domain.total / (weights.sum() or 1.0)), frame)
    return point


def into_domains(statement: Statement, point: Array) -> Array:
    """Lift a solver's −1e-14 to zero in a variable of which, say, the entropy is taken."""
    point = point.copy()
    for atom in filter(needs_nonnegative, nodes([statement.objective, *statement.constraints])):
        if (variable := rearranged_variable(atom.args[0])) is not None and variable.size:
            entries = point[statement.space.places[variable.id]]
            np.maximum(entries, 0.0, out=entries)
    return point


def zero_guesses(
    geometry: Geometry, point: Array, units: Array, pressure: Array
) -> Iterator[tuple[Array, float]]:
    """Yield shrinking guesses of the zeros, as a mask and a level for eigenvalues.

    `pressure` is each bound's multiplier, in scaled units. At an interior-point solver's answer
    it exceeds the weight wherever the true weight is zero.
    """
    share, at_floor = point / units, geometry.system.lower == 0
    largest = np.zeros(geometry.sums.size)
    np.maximum.at(largest, geometry.groups, point[geometry.members])
    at_floor[geometry.members] &= point[geometry.members] < largest[geometry.groups]
    last = None
    for level in _ZERO_LEVELS:
        cut = np.clip(1e3 * pressure, 1e-9, 10 * level) if level >= 1e-7 else level
        zeros = at_floor & (share <= cut)
        if geometry.spectraplices or last is None or (zeros != last).any():
            yield zeros, level
        last = zeros


def repair(geometry: Geometry, point: Array, units: Array) -> tuple[Array, float]:
    """Move the least, keeping zeros and ranks, so that the linear rows hold.

    Return the point and its largest relative violation.
    """
    system = geometry.system
    sizes = abs(system.matrix) @ np.abs(point) + np.abs(system.offset)
    sizes = np.maximum(sizes, 1e-3 * (abs(system.matrix) @ units) / max(units.size, 1))
    sizes[sizes == 0] = 1.0
    active = system.is_equality.copy()
    for attempt in range(5):
        point = np.where(geometry.is_integer, point, np.clip(point, system.lower, system.upper))
        excess = (system.matrix @ point + system.offset) / sizes
        misses = np.where(system.is_equality, excess, np.maximum(excess, 0.0))
        worst = np.abs(misses).max(initial=0.0)
        if worst <= 1e-13 or attempt == 4:
            break
        active |= excess > -100 * worst if attempt == 0 else excess > 0
        rows, room = system.matrix[np.flatnonzero(active)], _room(geometry, point, units)
        wanted = misses[active]
        scale = 1 / sizes[active]
        normal = LinearOperator(
            (wanted.size,) * 2,
            lambda v, A=rows, s=scale, D=room: s * (A @ D(A.T @ (s * v))) + 1e-12 * v,
            dtype=float,
        )
        prices = cg(normal, wanted, rtol=1e-6, maxiter=500)[0]
        point = _retract(geometry, point, -room(rows.T @ (scale * prices)))
    return (geometry.normalised(point) if worst > 1e-13 else point), worst


def _room(geometry: Geometry, point: Array, units: Array) -> LinearOperator:
    """The metric in which to move: nothing across a bound, and along the tangent of a rank."""
    system, space = geometry.system, geometry.space
    room = np.minimum(np.minimum(point - system.lower, system.upper - point), units) * units
    room[geometry.is_integer] = 0.0
    values = space.unpack(point)

    def apply(gradient: Array) -> Array:
        gradient = geometry.symmetrised(np.array(gradient, dtype=float).ravel())
        move = room * gradient
        gradients, moves = space.unpack(gradient), space.unpack(move)
        for key, domain in geometry.spectraplices.items():
            moves[key][...] = domain.total * gradients[key] @ values[key]
        return geometry.symmetrised(move)

    return LinearOperator((space.size,) * 2, apply, dtype=float)


def _retract(geometry: Geometry, point: Array, move: Array) -> Array:
    before, moved = geometry.space.unpack(point), point + move
    moved[geometry.members] = np.maximum(moved[geometry.members], 0.0)
    for key, value in geometry.space.unpack(moved).items():
        if domain := geometry.spectraplices.get(key):
            value[...] = domain.project(value, max(1, domain.size(before[key])))
    return geometry.normalised(moved)
