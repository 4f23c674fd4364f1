"""A feasible point of a standard form, or a proof that there is none.

The segments are filled greedily up to their sum, which leaves only slacks outside their bounds.
Each pass then solves a linear programme with the active-set kernel:

    minimise  Σ (slacks that are too high) − Σ (slacks that are too low)

Those slacks may move up to the bound that they violate, and all other variables stay within
theirs. If none arrives, the multipliers of that programme are a Farkas certificate.
"""

import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Mask
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.qp import kernel
from cvxsimplex.solvers.qp.standard_form import StandardForm
from cvxsimplex.solvers.qp.workspace import VECTOR_ROWS

_FEASIBILITY = 1e-11  # relative to a row's largest coefficient
_SUM_TOLERANCE = 1e-14  # a shortfall of the segments that is left to the kernel


def feasible_start(
    form: StandardForm, costs: Array, near: Array | None, options: Options
) -> tuple[Array, Indices]:
    """A feasible z and its basis: close to the point `near`, or on the entries of low cost."""
    n_slacks = form.n_slacks
    z = np.zeros(form.n_variables)
    segments = z[n_slacks:]
    widths = form.upper[n_slacks:]
    if near is not None:
        _fill_towards(form, near, widths, segments)
    shortfall = form.rhs[0] - segments.sum()
    if shortfall > _SUM_TOLERANCE:
        _fill_cheapest(costs[form.owner], shortfall, widths, segments)

    rooms = np.where(segments > 0, np.minimum(segments, widths - segments), -1.0)
    basis = np.append(n_slacks + rooms.argmax(), np.arange(n_slacks))
    if n_slacks:
        z[:n_slacks] = form.rows[1:, n_slacks:] @ segments
        _remove_violations(form, z, basis, options)
    return z, basis


def _fill_towards(form: StandardForm, near: Array, widths: Array, segments: Array) -> None:
    """Fill each entry's first segment and then its second, but not past the sum in all."""
    dim = form.dim
    wanted = np.maximum(near - form.base, 0.0) / form.unit
    segments[:dim] = np.minimum(wanted, widths[:dim])
    left_over = (wanted - segments[:dim])[form.owner[dim:]]
    segments[dim:] = np.minimum(left_over, widths[dim:])
    segments *= min(1.0, form.rhs[0] / (segments.sum() or 1.0))


def _fill_cheapest(costs: Array, shortfall: float, widths: Array, segments: Array) -> None:
    rooms = np.minimum(widths - segments, shortfall)
    order = costs.argmin(axis=0, keepdims=True)
    if rooms[order[0]] < shortfall:  # otherwise the cheapest takes all, and nothing is sorted
        order = np.argsort(costs, kind="stable")
    taken_by_cheaper = np.cumsum(rooms[order]) - rooms[order]
    segments[order] += np.clip(shortfall - taken_by_cheaper, 0.0, rooms[order])
    np.minimum(segments, widths, out=segments)


def _remove_violations(form: StandardForm, z: Array, basis: Indices, options: Options) -> None:
    """Push each violated slack towards its range, and keep it there once it is in."""
    n_violated_before = None
    while True:
        is_low = z < form.lower - _FEASIBILITY
        is_high = z > form.upper + _FEASIBILITY
        n_violated = np.count_nonzero(is_low | is_high)
        if n_violated == 0:
            np.clip(z, form.lower, form.upper, out=z)
            return
        cost = np.zeros(z.size)
        cost[is_high] += 1.0
        cost[is_low] -= 1.0
        if n_violated == n_violated_before:
            message = _explain(form, z, is_low, is_high)
            row_multipliers = form.row_multipliers(basis, cost)
            certificate = form.multipliers_in_x(row_multipliers, -row_multipliers @ form.rows)
            raise NoSolution(Status.INFEASIBLE, message, certificate=certificate)
        n_violated_before = n_violated

        lower = np.where(is_high, form.upper, form.lower)
        upper = np.where(is_low, form.lower, form.upper)
        lower[is_low] = -np.inf
        upper[is_high] = np.inf
        np.clip(z, lower, upper, out=z)
        _minimize_linear(form, cost, lower, upper, z, basis, options)


def _minimize_linear(
    form: StandardForm, cost: Array, lower: Array, upper: Array, z: Array, basis: Indices,
    options: Options,
) -> None:  # fmt: skip
    """With all norms zero, the kernel reads no Gram matrix. Its factor stays small."""
    no_gram = np.zeros((1, 1))
    norms = np.zeros(z.size)
    free = np.empty(z.size, dtype=np.intp)
    capacity = min(z.size, 2 * basis.size + 2)
    factor = np.empty((capacity, capacity))
    scratch = np.empty((VECTOR_ROWS + basis.size, z.size + 1))
    status = kernel.UNFINISHED
    while status == kernel.UNFINISHED:
        options.require_time()
        status, _ = kernel.minimize(
            no_gram, norms, cost, form.rows, form.rhs, lower, upper,
            z, basis, free, 0, factor, scratch, False,
        )  # fmt: skip


def _explain(form: StandardForm, z: Array, is_low: Mask, is_high: Mask) -> str:
    is_violated = (is_low | is_high)[: form.n_slacks]
    if np.count_nonzero(is_violated) > 1:
        return "No weights meet all the linear constraints together."
    row = int(is_violated.argmax())
    if is_low[row]:
        limit = form.constraints.row_lower[row]
        slack_bound = form.lower[row]
    else:
        limit = form.constraints.row_upper[row]
        slack_bound = form.upper[row]
    violation = abs((slack_bound - z[row]) * form.row_scale[row]) * form.unit
    return (
        f"A linear constraint with the limit {abs(limit):.6g} is out of reach: under the "
        f"other constraints it is missed by {violation:.6g}."
    )
