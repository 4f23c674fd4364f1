"""The compiled reduced-Hessian active-set method for a dense quadratic programme.

    minimise ½ xᵀ G x + linear · x   subject to   rows @ x = rhs,  lower ≤ x ≤ upper

Row 0 is the simplex's sum, and x is of order one. Each row eliminates one *basic* variable. The
*free* (superbasic) variables are those that Newton steps move, and the others stay where they are.
The tableau gives a null-space basis Z, with one column for each free variable. For the gradient g,
the minimum on their face is at

    x + Z d,   (ZᵀG Z) d = −Zᵀg.

Each round of the method does this:

1. Compute the reduced gradient, and from it the merit of moving each variable (`pricing`).
2. Free the *loose* variables, which are off their bounds but not yet *placed* as basic or free, and
   then a few of most merit (`entering`). Each adds a column to the Cholesky factor of ZᵀG Z
   (`factor`). If nothing has merit, x is stationary, and so optimal where G is semidefinite.
3. Step towards the minimum on the face (`newton`), as far as the bounds allow (`ratio_test`). A
   free variable that blocks leaves the factor, and a basic one leaves the basis (`tableau`).

G may be singular or indefinite: a direction without positive curvature is followed to a bound.
"""

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.runtime.jit import bare_kernel, inlined_kernel, inner_kernel
from cvxsimplex.solvers.qp.entering import (
    clear_placed_merits,
    count_loose,
    free_best,
    free_loose,
    is_over_budget,
)
from cvxsimplex.solvers.qp.factor import NEGATIVE, POSITIVE, substitute_forward
from cvxsimplex.solvers.qp.newton import take_newton_steps
from cvxsimplex.solvers.qp.pricing import TOLERANCE, evaluate, set_merits
from cvxsimplex.solvers.qp.ratio_test import renew_perturbation
from cvxsimplex.solvers.qp.tableau import eliminate, solve_for_basic
from cvxsimplex.solvers.qp.workspace import TINY, WORK_PER_CALL, Programme, Workspace, lay_out

SOLVED, UNFINISHED, INDEFINITE = range(3)

_LEAST_PROGRESS = 1e-15  # of the terms of the basic gradients: a round that gains less has stalled
_STALLED_BUDGET = 10  # times the usual work, as a new call forgets the stall and its perturbation
_WORK_PER_ROUND = 500  # operations that a round counts for, whatever its size
_WORK_PER_TABLEAU_ENTRY = 10
_SNAP_DISTANCE = 2e-12  # from a bound; less for a variable whose column is long


@bare_kernel
def minimize(
    gram: Array, norms: Array, linear: Array, rows: Array, rhs: Array, lower: Array, upper: Array,
    x: Array, basis: Indices, free: Indices, size: int, factor: Array, scratch: Array,
    stop_if_indefinite: bool,
) -> tuple[int, int]:  # fmt: skip
    """Descend in place from a feasible x. Return a status, and the number of free variables.

    `basis`, `free[:size]` and `factor` carry over to a later call with the same `gram`, which
    should follow if the status is `UNFINISHED`. `workspace` describes the arrays.

    Args:
        norms: The roots of G's diagonal, or bounds on them. They set the scale of rounding.
        scratch: Has `VECTOR_ROWS` more rows than `rows`, and at least one more column than x.
        stop_if_indefinite: Whether to return `INDEFINITE` on negative curvature among the
            variables that are off their bounds. The factor is then void, and the number is 0.
    """
    qp = Programme(gram, norms, linear, lower, upper)
    state = lay_out(x, basis, free, factor, scratch)
    eliminate(rows, rhs, basis, state.tableau, x.size)
    solve_for_basic(state.tableau, basis, lower, upper, x)

    work = 0.0
    n_stalled = 0
    best_value = np.inf
    while work < WORK_PER_CALL * (_STALLED_BUDGET if n_stalled else 1):
        at_x = evaluate(qp, state)
        has_gained = at_x.value < best_value - _LEAST_PROGRESS * at_x.basic_magnitude
        n_stalled = 0 if has_gained else n_stalled + 1
        best_value = min(best_value, at_x.value)
        if has_gained and basis.size > 1:
            renew_perturbation(lower, upper, x, basis, state.perturbation)
        # Stalled rounds loosen the test, so that rounding cannot make them endless. The caller
        # computes the duality gap afresh, so a loosened test cannot pass for a proof.
        set_merits(qp, state, at_x, TOLERANCE * (1 + (n_stalled / basis.size) ** 2))
        substitute_forward(factor, free, size, state.reduced_gradient, state.forward)

        old_size = size
        last_pivot = POSITIVE
        n_loose = count_loose(qp, state, size)
        if n_loose:
            size, last_pivot = free_loose(qp, state, size, at_x.curvature == 0)
            if last_pivot == NEGATIVE and stop_if_indefinite:
                return INDEFINITE, 0
            if last_pivot == POSITIVE and is_over_budget(old_size, size):
                return UNFINISHED, size
        had_merit_on_face = clear_placed_merits(state, size)
        can_descend = had_merit_on_face or last_pivot == NEGATIVE
        is_face_new = can_descend and size > old_size  # then its minimum comes first
        if last_pivot == POSITIVE and not is_face_new:
            old_size = size
            size, last_pivot = free_best(qp, state, size, n_stalled > 0)
            can_descend |= size > old_size
        if not can_descend:
            _snap_to_bounds(norms, rows[0], rhs[0], lower, upper, x)
            return SOLVED, size

        n_appended = size - old_size
        size, n_steps = _descend_on_face(qp, state, size, last_pivot)
        work += _work_of_round(state, size + n_steps + n_loose, n_appended + 2 * n_steps)
    return UNFINISHED, size


@inlined_kernel
def _descend_on_face(
    qp: Programme, state: Workspace, size: int, last_pivot: int
) -> tuple[int, int]:
    return take_newton_steps(
        qp.lower, qp.upper, state.x, state.tableau, state.basis, state.free, size,
        state.factor, state.forward, state.spare, state.perturbation, last_pivot != POSITIVE,
    )  # fmt: skip


@inlined_kernel
def _work_of_round(state: Workspace, n_used: int, n_passes_over_factor: int) -> int:
    """About how many operations a round took, in which `n_used` variables were off their bounds."""
    in_pricing = state.x.size * (n_used + _WORK_PER_TABLEAU_ENTRY * state.basis.size)
    return _WORK_PER_ROUND + in_pricing + n_passes_over_factor * n_used * n_used


@inner_kernel
def _snap_to_bounds(
    norms: Array, sum_row: Array, total: float, lower: Array, upper: Array, x: Array
) -> None:
    """Put on its bound each variable that rounding alone keeps off it, and restore the sum.

    The variable with the most room takes up the difference, if it can. Other rows keep it, as it is
    far under their tolerance. `sum_row` is 1 for the variables that add up to `total`, and 0
    for slacks.
    """
    magnitude = TINY
    for j in range(x.size):
        magnitude += norms[j] * abs(x[j])
    roomiest = -1
    most_room = 0.0
    excess = -total
    for j in range(x.size):
        room = min(x[j] - lower[j], upper[j] - x[j])
        if room > 0:
            if room * max(norms[j], magnitude) < _SNAP_DISTANCE * magnitude:
                x[j] = lower[j] if room == x[j] - lower[j] else upper[j]
            elif sum_row[j] * room > most_room:
                roomiest = j
                most_room = room
        excess += sum_row[j] * x[j]
    if most_room > abs(excess):
        x[roomiest] -= excess
