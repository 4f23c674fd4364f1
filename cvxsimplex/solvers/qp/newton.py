"""Newton steps to the minimum of a face, fixing each variable that meets a bound on the way.

The direction is Z d, for R d = f in the terms of `factor`. A step of length α along it multiplies
the reduced gradient, and so f, by 1 − α. The next step therefore needs no new gradient.
"""

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.runtime.jit import inlined_kernel, inner_kernel
from cvxsimplex.solvers.qp.factor import remove, substitute_back
from cvxsimplex.solvers.qp.ratio_test import UNBLOCKED, longest_step
from cvxsimplex.solvers.qp.tableau import exchange_basic
from cvxsimplex.solvers.qp.workspace import WORK_PER_CALL


@inner_kernel
def take_newton_steps(
    lower: Array, upper: Array, x: Array, tableau: Array, basis: Indices, free: Indices, size: int,
    factor: Array, forward: Array, direction: Array, perturbation: Array,
    is_last_pivot_replaced: bool,
) -> tuple[int, int]:  # fmt: skip
    """Return the number of variables left in the factor, and the number of steps.

    It stops short of the minimum when the work runs out, or the factor no longer holds. The next
    round of the kernel then goes on.
    """
    n_steps = 0
    while size > 0 and 2.0 * n_steps * size * size < WORK_PER_CALL:
        n_steps += 1
        substitute_back(factor, size, forward, direction)
        _extend_to_basic(tableau, basis, free, size, direction)
        length, blocker = longest_step(
            lower, upper, x, perturbation, free, direction, size, basis.size
        )
        for a in range(size + basis.size):
            j = free[a]
            x[j] = min(max(x[j] + length * direction[a], lower[j]), upper[j])
        if blocker == UNBLOCKED:
            break
        j = free[blocker]
        x[j] = lower[j] if direction[blocker] < 0 else upper[j]

        if blocker >= size:  # a new basis changes Z, and so the whole factor
            exchange_basic(tableau, basis, blocker - size, free[:size], lower, upper, x)
            return 0, n_steps
        for a in range(size):
            forward[a] *= 1 - length
        if is_last_pivot_replaced and blocker < size - 1:
            # That pivot must not be rotated into the others, so the last variable leaves too.
            remove(factor, forward, free, size - 1, blocker)
            return size - 2, n_steps
        remove(factor, forward, free, size, blocker)
        size -= 1
        is_last_pivot_replaced = False
    return size, n_steps


@inlined_kernel
def _extend_to_basic(
    tableau: Array, basis: Indices, free: Indices, size: int, direction: Array
) -> None:
    """List the basic variables after the free ones, and their moves −T d after d."""
    for i in range(basis.size):
        move = 0.0
        for a in range(size):
            move -= tableau[i, free[a]] * direction[a]
        direction[size + i] = move
        free[size + i] = basis[i]
