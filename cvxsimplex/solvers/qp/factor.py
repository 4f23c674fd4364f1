"""The active-set kernel's linear algebra: its tableau, and its updated Cholesky factor."""

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.runtime.jit import inner_kernel

CURVED, FLAT, NEGATIVE = 0, 1, 2


@inner_kernel
def add_multiple(target: Array, factor: float, source: Array) -> None:
    for i in range(target.size):
        target[i] += factor * source[i]


@inner_kernel
def pivot(tableau: Array, row: int, column: int, width: int) -> None:
    scale = 1 / tableau[row, column]
    for j in range(width):
        tableau[row, j] *= scale
    for other in range(tableau.shape[0]):
        if other != row and tableau[other, column] != 0:
            add_multiple(tableau[other, :width], -tableau[other, column], tableau[row])


@inner_kernel
def eliminate(rows: Array, rhs: Array, basis: Array, tableau: Array, k: int) -> None:
    """Fill the tableau with the rows and their right-hand side, solved for the basic variables."""
    for i in range(basis.size):
        for j in range(k):
            tableau[i, j] = rows[i, j]
        tableau[i, k] = rhs[i]
    for i in range(basis.size):
        best = i
        for other in range(i + 1, basis.size):
            if abs(tableau[other, basis[i]]) > abs(tableau[best, basis[i]]):
                best = other
        if best != i:
            for j in range(k + 1):
                tableau[i, j], tableau[best, j] = tableau[best, j], tableau[i, j]
        pivot(tableau, i, basis[i], k + 1)


@inner_kernel
def append(
    gram: Array, norms: Array, tableau: Array, basis: Array, free: Array, size: int,
    factor: Array, forward: Array, column: Array, slope: float,
) -> int:  # fmt: skip
    """Extend the factor and `forward` = −factor⁻ᵀ gradient by the variable `free[size]`."""
    new = free[size]
    reach = norms[new]
    for a in range(size + 1):
        column[a] = gram[new, free[a]] if reach > 0 else 0.0
    for i in range(basis.size):
        basic = basis[i]
        if norms[basic] > 0:
            share, cross = tableau[i, new], gram[basic, new]
            reach += abs(share) * norms[basic]
            for other in range(basis.size):
                cross -= tableau[other, new] * gram[basic, basis[other]]
            for a in range(size + 1):
                column[a] -= share * gram[basic, free[a]] + cross * tableau[i, free[a]]
    ahead = -slope
    for a in range(size):
        entry = column[a] / factor[a, a]
        factor[a, size] = entry
        ahead -= entry * forward[a]
        add_multiple(column[a + 1 : size + 1], -entry, factor[a, a + 1 :])
    floor = 1e-15 * (reach * reach + abs(slope)) + 1e-290
    factor[size, size] = np.sqrt(max(column[size], floor))
    forward[size] = ahead / factor[size, size]
    if column[size] < -1e5 * floor:
        # Even at a saddle, where the slope is zero, the step must reach a bound.
        forward[size] += np.copysign(1e6 * factor[size, size], ahead)
        return NEGATIVE
    return CURVED if column[size] > floor else FLAT


@inner_kernel
def remove(factor: Array, forward: Array, free: Array, size: int, position: int) -> None:
    """Delete a column of the factor, and rotate it back to triangular."""
    for a in range(size):
        tail = factor[a, max(a - 1, position) : size]
        for b in range(tail.size - 1):
            tail[b] = tail[b + 1]
    for a in range(position, size - 1):
        free[a] = free[a + 1]
        top, bottom = factor[a, a : size - 1], factor[a + 1, a : size - 1]
        length = np.sqrt(top[0] * top[0] + bottom[0] * bottom[0])
        cos, sin = top[0] / length, bottom[0] / length
        for b in range(top.size):
            top[b], bottom[b] = cos * top[b] + sin * bottom[b], cos * bottom[b] - sin * top[b]
        first, second = forward[a], forward[a + 1]
        forward[a], forward[a + 1] = cos * first + sin * second, cos * second - sin * first
