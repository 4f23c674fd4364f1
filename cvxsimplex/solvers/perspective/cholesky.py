"""A Cholesky factor L, with L Lᵀ = H, under the addition and removal of one variable."""

import math

from cvxsimplex.core.arrays import Array
from cvxsimplex.runtime.jit import inlined_kernel, inner_kernel


@inner_kernel
def solve_lower(factor: Array, size: int, vector: Array) -> None:
    """Replace the vector by L⁻¹ vector."""
    for i in range(size):
        total = vector[i]
        for j in range(i):
            total -= factor[i, j] * vector[j]
        vector[i] = total / factor[i, i]


@inlined_kernel
def solve(factor: Array, size: int, vector: Array) -> None:
    """Replace the vector by H⁻¹ vector."""
    solve_lower(factor, size, vector)
    for i in range(size - 1, -1, -1):
        entry = vector[i] / factor[i, i]
        vector[i] = entry
        for j in range(i):
            vector[j] -= entry * factor[i, j]


@inlined_kernel
def append(factor: Array, size: int, diagonal: float, least_pivot: float) -> None:
    """Row `size` holds the new variable's entries of H. Rounding cannot void the pivot."""
    row = factor[size]
    solve_lower(factor, size, row)
    for j in range(size):
        diagonal -= row[j] * row[j]
    row[size] = math.sqrt(max(diagonal, least_pivot))


@inlined_kernel
def remove(factor: Array, size: int, place: int) -> None:
    """The later rows move up, and Givens rotations make them triangular again."""
    for i in range(place, size - 1):
        for j in range(i + 2):
            factor[i, j] = factor[i + 1, j]
    for j in range(place, size - 1):
        length = math.sqrt(factor[j, j] ** 2 + factor[j, j + 1] ** 2)
        cosine = factor[j, j] / length
        sine = factor[j, j + 1] / length
        for i in range(j, size - 1):
            left = factor[i, j]
            factor[i, j] = cosine * left + sine * factor[i, j + 1]
            factor[i, j + 1] = cosine * factor[i, j + 1] - sine * left
