"""Making variables free: first those that are off their bounds, then those of most merit.

Only the last pivot of the factor may be flat or negative, so nothing is appended after such a one.
The functions that append return the new size of the factor, and the kind of its last pivot.
"""

from cvxsimplex.runtime.jit import inlined_kernel
from cvxsimplex.solvers.qp.factor import FLAT, POSITIVE, append
from cvxsimplex.solvers.qp.pricing import NO_VARIABLE, take_best
from cvxsimplex.solvers.qp.workspace import WORK_PER_CALL, Programme, Workspace

# A round frees one variable, and one more for every so many that are free already.
_FREE_PER_EXTRA_IF_SMALL = 8
_FREE_PER_EXTRA_IF_LARGE = 3
_SMALL_FACTOR = 24  # variables


@inlined_kernel
def count_loose(qp: Programme, state: Workspace, size: int) -> int:
    """The number of loose variables: those that are off their bounds, but not basic or free."""
    x = state.x
    n_loose = 0
    for j in range(x.size):
        is_off_bounds = (x[j] != qp.lower[j]) & (x[j] != qp.upper[j])  # `&` vectorises
        if is_off_bounds:
            n_loose += 1
    for a in range(size + state.basis.size):
        j = state.free[a] if a < size else state.basis[a - size]
        if x[j] != qp.lower[j] and x[j] != qp.upper[j]:
            n_loose -= 1
    return n_loose


@inlined_kernel
def free_loose(qp: Programme, state: Workspace, size: int, is_linear: bool) -> tuple[int, int]:
    """Append the loose variables, until the work runs out. Those left out lose their merit.

    One without merit is left out if its direction is flat. That is taken for granted if the
    objective `is_linear` along x.
    """
    old_size = size
    last_pivot = POSITIVE
    _mark_placed(state, old_size, 1.0)
    for j in range(state.x.size):
        if not (qp.lower[j] < state.x[j] < qp.upper[j] and state.is_placed[j] == 0):
            continue
        has_merit = state.merit[j] > 0
        is_of_no_use = is_linear and not has_merit
        if last_pivot != POSITIVE or is_of_no_use:
            state.merit[j] = 0.0
            continue
        pivot = _append(qp, state, size, j)
        if pivot != FLAT or has_merit:
            size += 1
            last_pivot = pivot
            if pivot == POSITIVE and is_over_budget(old_size, size):
                break
    _mark_placed(state, old_size, 0.0)
    return size, last_pivot


@inlined_kernel
def is_over_budget(old_size: int, size: int) -> bool:
    """Whether growing the factor by so much has taken the work of a whole call."""
    return (size - old_size) * size * size > WORK_PER_CALL


@inlined_kernel
def clear_placed_merits(state: Workspace, size: int) -> bool:
    """Keep the basic and free variables from entering again. Say whether a free one had merit."""
    had_merit = False
    for a in range(size):
        had_merit |= state.merit[state.free[a]] > 0
        state.merit[state.free[a]] = 0.0
    for i in range(state.basis.size):
        state.merit[state.basis[i]] = 0.0
    return had_merit


@inlined_kernel
def free_best(qp: Programme, state: Workspace, size: int, is_stalled: bool) -> tuple[int, int]:
    """Append a batch of the variables of most merit, or only one if the descent `is_stalled`.

    A flat or negative pivot ends the batch, and is kept only if it is the first.
    """
    free_per_extra = _FREE_PER_EXTRA_IF_LARGE if size > _SMALL_FACTOR else _FREE_PER_EXTRA_IF_SMALL
    n_affordable = int(WORK_PER_CALL) // (1 + size * size)
    n_extra = 0 if is_stalled else min(size // free_per_extra, n_affordable)
    last_pivot = POSITIVE
    for n_appended in range(1 + n_extra):
        j = take_best(state.merit)
        if j == NO_VARIABLE:
            break
        pivot = _append(qp, state, size, j)
        if pivot == POSITIVE or n_appended == 0:
            size += 1
            last_pivot = pivot
        if pivot != POSITIVE:
            break
    return size, last_pivot


@inlined_kernel
def _append(qp: Programme, state: Workspace, size: int, j: int) -> int:
    """Put j after the free variables. It becomes one of them only if the caller raises `size`."""
    state.free[size] = j
    return append(
        qp.gram, qp.norms, state.tableau, state.basis, state.free, size,
        state.factor, state.forward, state.spare, state.reduced_gradient[j],
    )  # fmt: skip


@inlined_kernel
def _mark_placed(state: Workspace, size: int, mark: float) -> None:
    for a in range(size + state.basis.size):
        j = state.free[a] if a < size else state.basis[a - size]
        state.is_placed[j] = mark
