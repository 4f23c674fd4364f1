"""The Cholesky factor of the reduced Hessian, updated as free variables come and go.

Let G be the Gram matrix, g the gradient, and Z the null-space vectors of the free variables, as
`tableau` defines them. The factor R is upper triangular, and `forward` is the vector f, with

    RᵀR = ZᵀG Z,    Rᵀf = −Zᵀg.

The Newton direction is then Z d for R d = f. To append a variable with the vector z, border both:

    Rᵀr = ZᵀG z,    ρ² = zᵀG z − rᵀr,    R⁺ = [R r; 0 ρ],    f⁺ = [f; (−zᵀg − rᵀf) / ρ].

The pivot ρ² is the curvature along z when the other free variables adapt. Where it is not positive
it is replaced by one at rounding level. The step along that direction is then so long that it runs
to a bound, and duplicated columns, linear programmes and saddles need no other code.

To remove a variable, delete its column. That leaves one diagonal under the main one, which Givens
rotations of neighbouring rows take away. The same rotations apply to f.
"""

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.runtime.jit import inlined_kernel, inner_kernel
from cvxsimplex.solvers.qp.workspace import TINY, add_multiple

POSITIVE, FLAT, NEGATIVE = range(3)  # the kinds of pivot

_ROUNDING = 1e-15  # of the terms that a pivot sums, and of the gradient: the least pivot
_CLEARLY_NEGATIVE = 1e5  # times the least pivot; between the two, a pivot counts as flat
_SADDLE_STEP = 1e6  # in units of x: is added to the step along a direction of negative curvature


@inner_kernel
def append(
    gram: Array, norms: Array, tableau: Array, basis: Indices, free: Indices, size: int,
    factor: Array, forward: Array, column: Array, reduced_gradient: float,
) -> int:  # fmt: skip
    """Extend R and f by the variable `free[size]`, and return the kind of its pivot.

    Args:
        column: Is overwritten.
        reduced_gradient: zᵀg, for that variable.
    """
    magnitude = _reduced_hessian_column(gram, norms, tableau, basis, free, size, column)
    descent = -reduced_gradient
    for a in range(size):
        entry = column[a] / factor[a, a]
        factor[a, size] = entry
        descent -= entry * forward[a]
        add_multiple(column[a + 1 : size + 1], -entry, factor[a, a + 1 :])
    pivot = column[size]
    least_pivot = _ROUNDING * (magnitude * magnitude + abs(reduced_gradient)) + TINY
    factor[size, size] = np.sqrt(max(pivot, least_pivot))
    forward[size] = descent / factor[size, size]
    if pivot < -_CLEARLY_NEGATIVE * least_pivot:
        # Even at a saddle, where the gradient is zero, the step must run to a bound.
        forward[size] += np.copysign(_SADDLE_STEP * factor[size, size], descent)
        return NEGATIVE
    return POSITIVE if pivot > least_pivot else FLAT


@inlined_kernel
def _reduced_hessian_column(
    gram: Array, norms: Array, tableau: Array, basis: Indices, free: Indices, size: int,
    column: Array,
) -> float:  # fmt: skip
    """Set `column` to [Z z]ᵀ G z, for the z of `free[size]`. Return norms · |z|."""
    new = free[size]
    magnitude = norms[new]
    for a in range(size + 1):
        column[a] = gram[new, free[a]] if magnitude > 0 else 0.0
    for i in range(basis.size):
        basic = basis[i]
        if norms[basic] > 0:
            share = tableau[i, new]
            magnitude += abs(share) * norms[basic]
            product = gram[basic, new]  # becomes (G z)[basic]
            for other in range(basis.size):
                product -= tableau[other, new] * gram[basic, basis[other]]
            for a in range(size + 1):
                column[a] -= share * gram[basic, free[a]] + product * tableau[i, free[a]]
    return magnitude


@inner_kernel
def remove(factor: Array, forward: Array, free: Indices, size: int, place: int) -> None:
    """Take the variable `free[place]` out of R, f and `free`."""
    for a in range(size):
        tail = factor[a, max(a - 1, place) : size]
        for b in range(tail.size - 1):
            tail[b] = tail[b + 1]
    for a in range(place, size - 1):
        free[a] = free[a + 1]
        top = factor[a, a : size - 1]
        bottom = factor[a + 1, a : size - 1]
        length = np.sqrt(top[0] * top[0] + bottom[0] * bottom[0])
        cos = top[0] / length
        sin = bottom[0] / length
        for b in range(top.size):
            above = top[b]
            below = bottom[b]
            top[b] = cos * above + sin * below
            bottom[b] = cos * below - sin * above
        above = forward[a]
        below = forward[a + 1]
        forward[a] = cos * above + sin * below
        forward[a + 1] = cos * below - sin * above


@inlined_kernel
def substitute_forward(
    factor: Array, free: Indices, size: int, reduced_gradient: Array, forward: Array
) -> None:
    """Solve Rᵀf = −Zᵀg."""
    for a in range(size):
        forward[a] = -reduced_gradient[free[a]]
    for a in range(size):
        forward[a] /= factor[a, a]
        add_multiple(forward[a + 1 : size], -forward[a], factor[a, a + 1 :])


@inlined_kernel
def substitute_back(factor: Array, size: int, forward: Array, direction: Array) -> None:
    """Solve R d = f."""
    for a in range(size - 1, -1, -1):
        row = factor[a, a + 1 : size]
        known = direction[a + 1 : size]
        entry = forward[a]
        for b in range(known.size):
            entry -= row[b] * known[b]
        direction[a] = entry / factor[a, a]
