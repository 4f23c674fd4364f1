"""The arrays on which the active-set kernel works, and the limits that its parts share.

Throughout the kernel, j is a variable, i is a row, and a is a place in `free`.
"""

from typing import NamedTuple

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.runtime.jit import inlined_kernel, inner_kernel

WORK_PER_CALL = 3e8  # operations before Python gets to see Ctrl-C and the clock
TINY = 1e-290  # keeps a scale positive where all its terms are zero

# The rows of `scratch`. The tableau takes the rest, and its right-hand side one more column than x.
_PRODUCT, _REDUCED_GRADIENT, _MERIT, _IS_PLACED, _FORWARD, _SPARE, _PERTURBATION = range(7)
VECTOR_ROWS = _PERTURBATION + 1


class Programme(NamedTuple):
    """The objective ½ xᵀ gram x + linear · x, and the bounds.

    Attributes:
        norms: √gram[j, j], or a bound on it, from which rounding errors are estimated. Where it is
            zero, that row of `gram` is never read.
    """

    gram: Array
    norms: Array
    linear: Array
    lower: Array
    upper: Array


class Workspace(NamedTuple):
    """All that the kernel changes. The number of free variables, `size`, is passed beside it.

    Attributes:
        basis: The basic variable of each row.
        free: The free variables, in the order of the factor's columns.
        factor: R, the upper Cholesky factor of their reduced Hessian.
        tableau: The rows and their right-hand side, solved for the basic variables.
        product: gram @ x.
        merit: For each variable, about how much moving it would gain; zero if nothing.
        is_placed: 1 for the basic and free variables while others are being freed, else 0.
        forward: −R⁻ᵀ (the reduced gradient of the free variables).
        spare: Holds a new column of the reduced Hessian, or the Newton direction.
        perturbation: The infinitesimal shift of x that prevents cycling.
    """

    x: Array
    basis: Indices
    free: Indices
    factor: Array
    tableau: Array
    product: Array
    reduced_gradient: Array
    merit: Array
    is_placed: Array
    forward: Array
    spare: Array
    perturbation: Array


@inlined_kernel
def lay_out(x: Array, basis: Indices, free: Indices, factor: Array, scratch: Array) -> Workspace:
    """Name the rows of `scratch`, and clear those that are read before they are written."""
    is_placed = scratch[_IS_PLACED]
    perturbation = scratch[_PERTURBATION]
    for j in range(x.size):
        is_placed[j] = 0.0
        perturbation[j] = 0.0
    return Workspace(
        x=x,
        basis=basis,
        free=free,
        factor=factor,
        tableau=scratch[VECTOR_ROWS:],
        product=scratch[_PRODUCT, : x.size],
        reduced_gradient=scratch[_REDUCED_GRADIENT, : x.size],
        merit=scratch[_MERIT, : x.size],
        is_placed=is_placed,
        forward=scratch[_FORWARD],
        spare=scratch[_SPARE],
        perturbation=perturbation,
    )


@inner_kernel
def add_multiple(target: Array, multiple: float, source: Array) -> None:
    """target += multiple · source, where `source` may be the longer."""
    for j in range(target.size):
        target[j] += multiple * source[j]
