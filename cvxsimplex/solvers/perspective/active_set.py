"""A primal active-set method for xᵀPx + q · x + Σ φⱼ(xⱼ) on a box, from any start.

Each φ is convex, with two pieces: linear up to a *knee*, and d x² from there on. Every variable is
either held at a bound or the knee, or free on one piece. Newton steps on the free variables stop at
the first end of a piece. At the minimum on a face, the few variables of steepest slope are freed.
"""

from typing import NamedTuple

import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Mask
from cvxsimplex.runtime.jit import inlined_kernel, inner_kernel
from cvxsimplex.solvers.perspective import cholesky

FLAT = 1e-8  # a slope that counts as none, where the objective and x are of order one

_PROXIMAL = 1e-14  # of the diagonal, beside `FLAT`: it makes a singular face definite
_FREED_AT_ONCE = 3
_MAX_ROUNDS = 1000
_MAX_IDLE_ROUNDS = 10  # that free nothing: only rounding is then left, or the factor is full
_NONE = -1


class Pieces(NamedTuple):
    """φ′ is `slopes` from `lower` to `knees`, and 2 · curvatures · x from there to `upper`."""

    lower: Array
    knees: Array
    upper: Array
    slopes: Array
    curvatures: Array


class Face(NamedTuple):
    """`gradient` is 2Px + q. `factor` is that of the Hessian in the variables `free`."""

    x: Array
    gradient: Array
    is_free: Mask
    is_curved: Mask
    free: Indices
    factor: Array
    step: Array

    @classmethod
    def empty(cls, n_columns: int, capacity: int) -> "Face":
        x, gradient = np.zeros((2, n_columns))
        is_free, is_curved = np.zeros((2, n_columns), dtype=bool)
        free = np.zeros(capacity, dtype=np.intp)
        return cls(
            x, gradient, is_free, is_curved, free, np.empty((capacity,) * 2), np.empty(capacity)
        )


@inlined_kernel
def minimize(P: Array, q: Array, pieces: Pieces, face: Face) -> int:
    """Descend in place, and return the number of free variables. It may stop short."""
    x = face.x
    size = 0
    for j in range(x.size):
        x[j] = min(max(x[j], pieces.lower[j]), pieces.upper[j])
        face.is_free[j] = False
        if x[j] != pieces.lower[j] and x[j] != pieces.knees[j] and x[j] != pieces.upper[j]:
            size = _free(P, pieces, face, size, j, x[j] > pieces.knees[j])
    _set_gradient(P, q, face)
    size = _descend_on_face(pieces, face, size)
    n_idle = 0
    for _ in range(_MAX_ROUNDS):
        _set_gradient(P, q, face)
        old_size = size
        for _ in range(_FREED_AT_ONCE):
            j, is_curved = _steepest(pieces, face)
            if j == _NONE:
                break
            size = _free(P, pieces, face, size, j, is_curved)
        n_idle = n_idle + 1 if size == old_size else 0
        if n_idle and (n_idle > _MAX_IDLE_ROUNDS or _is_stationary(pieces, face, size)):
            return size
        size = _descend_on_face(pieces, face, size)
    _set_gradient(P, q, face)
    return size


@inner_kernel
def _free(P: Array, pieces: Pieces, face: Face, size: int, j: int, is_curved: bool) -> int:
    """The new size, which is the old one if the factor is full."""
    if size == face.free.size:
        return size
    for a in range(size):
        face.factor[size, a] = 2 * P[j, face.free[a]]
    diagonal = 2 * (P[j, j] + is_curved * pieces.curvatures[j])
    cholesky.append(face.factor, size, (1 + _PROXIMAL) * diagonal + FLAT, FLAT)
    face.free[size] = j
    face.is_free[j] = True
    face.is_curved[j] = is_curved
    return size + 1


@inner_kernel
def _set_gradient(P: Array, q: Array, face: Face) -> None:
    gradient = face.gradient
    for j in range(q.size):
        gradient[j] = q[j]
    for i in range(q.size):
        twice = 2 * face.x[i]
        if twice != 0:
            for j in range(q.size):
                gradient[j] += twice * P[i, j]


@inlined_kernel
def _slope(pieces: Pieces, face: Face, j: int, is_curved: bool) -> float:
    of_piece = 2 * pieces.curvatures[j] * face.x[j] if is_curved else pieces.slopes[j]
    return face.gradient[j] + of_piece


@inlined_kernel
def _is_stationary(pieces: Pieces, face: Face, size: int) -> bool:
    largest = 0.0
    for j in face.free[:size]:
        largest = max(largest, abs(_slope(pieces, face, j, face.is_curved[j])))
    return largest <= FLAT


@inlined_kernel
def _steepest(pieces: Pieces, face: Face) -> tuple[int, bool]:
    """The held variable whose move gains the fastest, and whether that is onto its curved piece."""
    best = _NONE
    is_best_curved = False
    merit = FLAT
    for j in range(face.x.size):
        x = face.x[j]
        if face.is_free[j]:
            continue
        gain_up = -_slope(pieces, face, j, x >= pieces.knees[j])
        if gain_up > merit and x < pieces.upper[j]:
            best = j
            is_best_curved = x >= pieces.knees[j]
            merit = gain_up
        gain_down = _slope(pieces, face, j, x > pieces.knees[j])
        if gain_down > merit and x > pieces.lower[j]:
            best = j
            is_best_curved = x > pieces.knees[j]
            merit = gain_down
    return best, is_best_curved


@inner_kernel
def _descend_on_face(pieces: Pieces, face: Face, size: int) -> int:
    """Newton steps until one is whole. Only the free variables' gradients are kept up to date."""
    x = face.x
    step = face.step
    while size:
        for a in range(size):
            step[a] = -_slope(pieces, face, face.free[a], face.is_curved[face.free[a]])
        cholesky.solve(face.factor, size, step)
        blocker = _NONE
        length = 1.0
        for a in range(size):
            room = _end_of_piece(pieces, face, face.free[a], step[a]) - x[face.free[a]]
            if abs(room) < length * abs(step[a]):
                blocker = a
                length = abs(room / step[a])
        for a in range(size):
            j = face.free[a]
            slope = _slope(pieces, face, j, face.is_curved[j])
            x[j] += length * step[a]
            face.gradient[j] += (1 - length) * slope - _slope(pieces, face, j, face.is_curved[j])
        if blocker == _NONE:
            break
        j = face.free[blocker]
        x[j] = _end_of_piece(pieces, face, j, step[blocker])
        face.is_free[j] = False
        cholesky.remove(face.factor, size, blocker)
        size -= 1
        for a in range(blocker, size):
            face.free[a] = face.free[a + 1]
    return size


@inlined_kernel
def _end_of_piece(pieces: Pieces, face: Face, j: int, direction: float) -> float:
    if face.is_curved[j]:
        return pieces.upper[j] if direction > 0 else pieces.knees[j]
    return pieces.knees[j] if direction > 0 else pieces.lower[j]
