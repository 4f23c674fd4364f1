"""The simplex method for a `SaddleProgramme` without curvature, with long steps over its kinks.

    minimise  c · z + Σ max(lowerᵢ uᵢ, upperᵢ uᵢ)  over a box,  for u = A z + b and finite slopes

A `Basis` holds some rows on their kinks, u = 0, by as many columns. Each other row's y is its
slope, and the y of the basis make the reduced costs d = c + Aᵀy zero on its columns. An *edge*
moves one other column, or lets one row off its kink. The objective is convex and piecewise linear
along it, so a step passes kinks for as long as the slope is negative. The kink or the bound that
stops it changes the basis. Edges are chosen by slope² / weight, with Devex weights.

Sources: Fourer, "A simplex algorithm for piecewise-linear programming I", Mathematical Programming
33 (1985); Harris, "Pivot selection methods of the Devex LP code", ibid. 5 (1973).
"""

from typing import NamedTuple

import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Mask
from cvxsimplex.runtime.jit import bare_kernel, inlined_kernel, inner_kernel
from cvxsimplex.solvers.saddle.basis import Basis, add_multiple, extend, remove, replace_row

OPTIMAL, UNFINISHED, FAILED = range(3)

_FLAT = 1e-12  # a slope that counts as none
_LEAST_PIVOT = 1e-9  # a slower change of a row or a column does not stop a step
_STALE_WEIGHT = 1e4  # at which all the weights start afresh
_NONE = -1


class Vertex(NamedTuple):
    """The vectors of length n + m have the columns' entries, and then the rows'.

    Attributes:
        by_row: A, with contiguous rows; `by_column` is its transpose, likewise.
        v: z, and then y.
        outer_costs: c + Aᵀy over the rows outside the basis.
    """

    by_row: Array
    by_column: Array
    lower: Array
    upper: Array
    v: Array
    u: Array
    outer_costs: Array
    is_basic: Mask
    weights: Array


class Scratch(NamedTuple):
    reduced_costs: Array
    pivot_row: Array
    du: Array
    distances: Array
    kinks: Indices
    combination: Array

    @classmethod
    def for_shape(cls, n_rows: int, n_columns: int, capacity: int) -> "Scratch":
        of_columns = np.empty((2, n_columns))
        of_rows = np.empty((2, n_rows))
        kinks = np.empty(n_rows, dtype=np.intp)
        return cls(of_columns[0], of_columns[1], of_rows[0], of_rows[1], kinks, np.empty(capacity))


@bare_kernel
def pivot(vertex: Vertex, basis: Basis, scratch: Scratch, max_basis: int, max_pivots: int) -> int:
    """It has `FAILED` if an edge has no end, or if the basis grows too large."""
    n = vertex.outer_costs.size
    for _ in range(max_pivots):
        _price(vertex, basis, scratch)
        edge, direction, slope = _steepest_edge(vertex, basis, scratch)
        if edge == _NONE:
            return OPTIMAL
        if basis.size[0] >= min(max_basis, basis.columns.size):
            return FAILED
        b = _open_edge(vertex, basis, edge, direction)
        _changes_of_rows(vertex, basis, scratch, b, direction)
        a, room = _nearest_bound(vertex, basis, b, direction)
        row, step = _pass_kinks(vertex, scratch, slope, room)
        if step == np.inf:
            return FAILED
        _move(vertex, basis, scratch, b, direction, step)
        vertex.is_basic[edge] = edge < n
        if row == _NONE:
            _stop_at_bound(vertex, basis, scratch, edge, a, b, direction)
        else:
            _stop_at_kink(vertex, basis, scratch, edge, row, b)
    return UNFINISHED


@inlined_kernel
def _price(vertex: Vertex, basis: Basis, scratch: Scratch) -> None:
    """Set the y of the basis, and the reduced costs."""
    n = vertex.outer_costs.size
    size = basis.size[0]
    y = scratch.combination
    y[:size] = 0.0
    for a in range(size):
        add_multiple(y, -vertex.outer_costs[basis.columns[a]], basis.inverse[a], size)
    for j in range(n):
        scratch.reduced_costs[j] = vertex.outer_costs[j]
    for b in range(size):
        vertex.v[n + basis.rows[b]] = y[b]
        add_multiple(scratch.reduced_costs, y[b], vertex.by_row[basis.rows[b]], n)


@inlined_kernel
def _steepest_edge(vertex: Vertex, basis: Basis, scratch: Scratch) -> tuple[int, float, float]:
    """Its variable's place in v, the sign of the move in that z or u, and the slope."""
    n = vertex.outer_costs.size
    v = vertex.v
    edge = _NONE
    direction = 0.0
    slope = 0.0
    merit = 0.0
    for j in range(n):
        cost = scratch.reduced_costs[j]
        can_move = ((cost < -_FLAT) & (v[j] < vertex.upper[j])) | (
            (cost > _FLAT) & (v[j] > vertex.lower[j])
        )
        if can_move & (cost * cost > merit * vertex.weights[j]) and not vertex.is_basic[j]:
            edge = j
            direction = -np.sign(cost)
            slope = -abs(cost)
            merit = cost * cost / vertex.weights[j]
    for b in range(basis.size[0]):
        j = n + basis.rows[b]
        excess = max(v[j] - vertex.upper[j], vertex.lower[j] - v[j])
        if excess > _FLAT and excess * excess > merit * vertex.weights[j]:
            edge = j
            direction = np.sign(v[j] - vertex.upper[j])
            slope = -excess
            merit = excess * excess / vertex.weights[j]
    return edge, direction, slope


@inlined_kernel
def _open_edge(vertex: Vertex, basis: Basis, edge: int, direction: float) -> int:
    """The place b of the row that the edge lets go. Column b of the inverse is the change in z."""
    n = vertex.outer_costs.size
    if edge < n:
        extend(basis, edge, vertex.by_column[edge])
        return basis.size[0] - 1
    vertex.v[edge] = 0.0
    _set_slope(vertex, edge - n, vertex.upper[edge] if direction > 0 else vertex.lower[edge])
    b = 0
    while basis.rows[b] != edge - n:
        b += 1
    return b


@inner_kernel
def _set_slope(vertex: Vertex, row: int, slope: float) -> None:
    n = vertex.outer_costs.size
    add_multiple(vertex.outer_costs, slope - vertex.v[n + row], vertex.by_row[row], n)
    vertex.v[n + row] = slope


@inlined_kernel
def _changes_of_rows(
    vertex: Vertex, basis: Basis, scratch: Scratch, b: int, direction: float
) -> None:
    scratch.du[:] = 0.0
    for a in range(basis.size[0]):
        dz = direction * basis.inverse[a, b]
        add_multiple(scratch.du, dz, vertex.by_column[basis.columns[a]], scratch.du.size)


@inlined_kernel
def _nearest_bound(vertex: Vertex, basis: Basis, b: int, direction: float) -> tuple[int, float]:
    """The place of the column that first meets a bound, and the length of that step."""
    nearest = _NONE
    room = np.inf
    for a in range(basis.size[0]):
        j = basis.columns[a]
        dz = direction * basis.inverse[a, b]
        if abs(dz) > _LEAST_PIVOT:
            bound = vertex.upper[j] if dz > 0 else vertex.lower[j]
            distance = max((bound - vertex.v[j]) / dz, 0.0)
            if distance < room:
                nearest = a
                room = distance
    return nearest, room


@inlined_kernel
def _pass_kinks(vertex: Vertex, scratch: Scratch, slope: float, room: float) -> tuple[int, float]:
    """Turn the slopes of the rows that the step passes; give the row that ends it, and where."""
    n = vertex.outer_costs.size
    du = scratch.du
    n_kinks = 0
    for i in range(du.size):
        is_nearing = (du[i] > 0) == (vertex.v[n + i] < vertex.upper[n + i])
        is_in_reach = abs(vertex.u[i]) < room * abs(du[i])
        if is_nearing & is_in_reach & (abs(du[i]) > _LEAST_PIVOT) and not vertex.is_basic[n + i]:
            scratch.kinks[n_kinks] = i
            scratch.distances[n_kinks] = max(-vertex.u[i] / du[i], 0.0)
            n_kinks += 1
    for _ in range(n_kinks):
        nearest = 0
        for kink in range(n_kinks):
            if scratch.distances[kink] < scratch.distances[nearest]:
                nearest = kink
        i = scratch.kinks[nearest]
        slope += (vertex.upper[n + i] - vertex.lower[n + i]) * abs(du[i])
        if slope >= -_FLAT:
            return i, scratch.distances[nearest]
        _set_slope(vertex, i, vertex.upper[n + i] if du[i] > 0 else vertex.lower[n + i])
        scratch.distances[nearest] = np.inf
    return _NONE, room


@inlined_kernel
def _move(
    vertex: Vertex, basis: Basis, scratch: Scratch, b: int, direction: float, step: float
) -> None:
    add_multiple(vertex.u, step, scratch.du, vertex.u.size)
    for a in range(basis.size[0]):
        vertex.v[basis.columns[a]] += step * direction * basis.inverse[a, b]


@inlined_kernel
def _stop_at_bound(
    vertex: Vertex, basis: Basis, scratch: Scratch, edge: int, a: int, b: int, direction: float
) -> None:
    j = basis.columns[a]
    vertex.v[j] = vertex.upper[j] if direction * basis.inverse[a, b] > 0 else vertex.lower[j]
    vertex.is_basic[j] = False
    scratch.pivot_row[:] = 0.0
    _update_weights(vertex, basis, scratch, basis.inverse[a], edge, b, j)
    remove(basis, a, b)


@inlined_kernel
def _stop_at_kink(
    vertex: Vertex, basis: Basis, scratch: Scratch, edge: int, row: int, b: int
) -> None:
    n = vertex.outer_costs.size
    size = basis.size[0]
    _set_slope(vertex, row, 0.0)
    vertex.u[row] = 0.0
    vertex.is_basic[n + row] = True
    scratch.combination[:size] = 0.0
    for a in range(size):
        entry = vertex.by_row[row, basis.columns[a]]
        add_multiple(scratch.combination, entry, basis.inverse[a], size)
    for j in range(n):
        scratch.pivot_row[j] = vertex.by_row[row, j]
    _update_weights(vertex, basis, scratch, scratch.combination, edge, b, n + row)
    replace_row(basis, b, row, scratch.combination)


@inner_kernel
def _update_weights(
    vertex: Vertex, basis: Basis, scratch: Scratch, combination: Array, edge: int, b: int,
    blocker: int,
) -> None:  # fmt: skip
    """The blocker changes by `combination` of the basis's rows, and directly by `pivot_row`."""
    n = vertex.outer_costs.size
    weights = vertex.weights
    factor = weights[edge] / combination[b] ** 2
    if weights[edge] > _STALE_WEIGHT:
        weights[:] = 1.0
        return
    for other in range(basis.size[0] - (edge < n)):
        i = basis.rows[other]
        add_multiple(scratch.pivot_row, -combination[other], vertex.by_row[i], n)
        weights[n + i] = max(weights[n + i], factor * combination[other] ** 2)
    for j in range(n):
        weights[j] = max(weights[j], factor * scratch.pivot_row[j] ** 2)
    weights[blocker] = max(factor, 1.0)
