"""Pricing: which variables should come off their bounds.

With G the Gram matrix, let s be the rate at which the objective falls as variable j moves, by its
reduced gradient, and c = (eⱼ − x)ᵀ G (eⱼ − x) the curvature on the way to its vertex. Its merit is

    s² / (s + |c|).

That is within a factor of two of what a line search on that way would gain: s²/2c where the
curvature ends the step, and about s where the vertex does. An s within rounding has no merit.
"""

from typing import NamedTuple

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.runtime.jit import inlined_kernel, inner_kernel, kernel
from cvxsimplex.solvers.qp.workspace import Programme, Workspace, add_multiple

TOLERANCE = 1e-14  # on reduced gradients, relative to the terms that were summed
LEAST_BATCH = 32  # of columns that join a working set together
NO_VARIABLE = -1

_MAX_BISECTIONS = 40
_ENOUGH = 7 / 8  # of the count that was asked for: with so many, the bisection ends
_LEAST_THRESHOLD = 1e-30  # of the bracket's upper end; stands for zero in the geometric mean

_SAMPLE_SPACING = 8  # in a run of near copies, one in so many keeps its merit
_SMOOTH = 0.02  # of a merit: a second difference under this marks such a run
_DEMOTION = 1e-6  # the factor on the merits of the others


class Evaluation(NamedTuple):
    """The objective at x, and the sizes that set the rounding of its reduced gradient.

    Attributes:
        curvature: xᵀG x.
        magnitude: norms · |x|. Times norms[j], it bounds the terms of (G x)ⱼ.
        basic_magnitude: A bound on the terms of the basic variables' gradients.
    """

    value: float
    curvature: float
    magnitude: float
    basic_magnitude: float


@inlined_kernel
def evaluate(qp: Programme, state: Workspace) -> Evaluation:
    """Renew the product G x, and the reduced gradient g − Tᵀ g[basis] for g = G x + linear."""
    x = state.x
    product = state.product
    for j in range(x.size):
        product[j] = 0.0
    magnitude = 0.0
    for j in range(x.size):
        if x[j] != 0 and qp.norms[j] > 0:
            add_multiple(product, x[j], qp.gram[j])
            magnitude += qp.norms[j] * abs(x[j])

    curvature = 0.0
    linear_value = 0.0
    for j in range(x.size):
        curvature += x[j] * product[j]
        linear_value += x[j] * qp.linear[j]
        state.reduced_gradient[j] = product[j] + qp.linear[j]

    basic_magnitude = 0.0
    for i in range(state.basis.size):
        basic = state.basis[i]
        add_multiple(state.reduced_gradient, -product[basic] - qp.linear[basic], state.tableau[i])
        basic_magnitude += abs(qp.linear[basic]) + qp.norms[basic] * magnitude
    return Evaluation(linear_value + curvature / 2, curvature, magnitude, basic_magnitude)


@inlined_kernel
def set_merits(qp: Programme, state: Workspace, at_x: Evaluation, tolerance: float) -> None:
    """Give each variable its merit, for the better of the ways in which its bounds let it move."""
    x = state.x
    for j in range(x.size):
        by_rising = -state.reduced_gradient[j] if x[j] < qp.upper[j] else 0.0
        by_falling = state.reduced_gradient[j] if x[j] > qp.lower[j] else 0.0
        norm = qp.norms[j]
        rounding = tolerance * (abs(qp.linear[j]) + norm * at_x.magnitude + at_x.basic_magnitude)
        to_vertex = norm * norm - 2 * state.product[j] + at_x.curvature
        state.merit[j] = merit_of(max(by_rising, by_falling), rounding, to_vertex)


@inner_kernel
def merit_of(descent: float, rounding: float, curvature: float) -> float:
    """s² / (s + |c|), in a form that cannot overflow."""
    return descent / (1 + abs(curvature) / descent) if descent > rounding else 0.0


@inner_kernel
def take_best(merit: Array) -> int:
    """The place of the largest merit, which is then cleared; `NO_VARIABLE` if none is positive."""
    bits = merit.view(np.int64)  # positive floats order as integers, whose maximum vectorises
    largest = 0
    for j in range(bits.size):
        largest = max(largest, bits[j])
    if largest > 0:
        for j in range(bits.size):
            if bits[j] == largest:
                bits[j] = 0
                return j
    return NO_VARIABLE


@kernel
def best_few(merit: Array, count: int) -> Indices:
    """The places of up to `count` of the largest positive merits, in increasing order of place."""
    threshold = _threshold_for(merit, count)
    places = np.empty(count, dtype=np.intp)
    n_chosen = 0
    for j in range(merit.size):
        if merit[j] > threshold and n_chosen < count:
            places[n_chosen] = j
            n_chosen += 1
    return places[:n_chosen]


@inlined_kernel
def _threshold_for(merit: Array, count: int) -> float:
    """A value that about `count` merits exceed. Bisection needs no sort, and is vectorised."""
    low = 0.0
    high = 0.0
    for value in merit:
        high = max(high, value)
    trial = low
    for _ in range(_MAX_BISECTIONS):
        n_above = 0
        for j in range(merit.size):
            if merit[j] > trial:
                n_above += 1
        if n_above > count:
            low = trial
        elif trial == 0 or n_above >= _ENOUGH * count:
            low = trial
            break
        else:
            high = trial
        trial = np.sqrt(max(low, _LEAST_THRESHOLD * high)) * np.sqrt(high)
    return low


@kernel
def choose_entering(
    reduced_gradient: Array, product: Array, linear: Array, norms: Array, working_set: Indices,
    x: Array, basic_variables: Indices,
) -> Indices:  # fmt: skip
    """The variables that should join a working set, on which `x` is optimal.

    The first four arrays cover all variables: `product` is the Hessian times the point. A variable
    outside the working set is zero, and can only rise.
    """
    magnitude = 0.0
    curvature = 0.0
    n_nonzeros = 0
    for a in range(working_set.size):
        magnitude += norms[working_set[a]] * abs(x[a])
        curvature += product[working_set[a]] * x[a]
        if x[a] != 0:
            n_nonzeros += 1
    basic_magnitude = 0.0
    for j in basic_variables:
        basic_magnitude += abs(linear[j]) + norms[j] * magnitude

    merit = np.empty(reduced_gradient.size)
    for j in range(merit.size):
        rounding = TOLERANCE * (abs(linear[j]) + norms[j] * magnitude + basic_magnitude)
        to_vertex = norms[j] * norms[j] - 2 * product[j] + curvature
        merit[j] = merit_of(-reduced_gradient[j], rounding, to_vertex)
    for j in working_set:
        merit[j] = 0.0
    _thin_out_runs(merit)
    return best_few(merit, max(LEAST_BATCH, n_nonzeros))


@inlined_kernel
def _thin_out_runs(merit: Array) -> None:
    """Along a run of near copies, such as a grid, a sample and the local maxima tell enough."""
    before = 0.0
    for j in range(merit.size - 1):
        here = merit[j]
        after = merit[j + 1]
        if j % _SAMPLE_SPACING != 0:
            is_smooth = abs(before + after - 2 * here) < _SMOOTH * here
            if is_smooth and here < max(before, after):
                merit[j] *= _DEMOTION
        before = here
