"""The perspective bound at one node, for nonnegative columns x and a semidefinite P.

    minimise  xᵀPx + q · x + Σ (dⱼ xⱼ² + feeⱼ zⱼ)   subject to   rows @ z ≤ limits

Here zⱼ says whether xⱼ is positive, and then it is at least leastⱼ. Under multipliers λ ≥ 0 an open
entry has the *price* π = fee + λ @ rows. Its cost d x² + π z has a convex envelope φ, which is
linear from zero to the knee clip(√(π / d), least, upper). That is the perspective relaxation; where
d ≤ 0 the knee is the upper bound, and φ is a secant. For any x and λ, with g = 2Px + q,

    −xᵀPx − λ · limits + Σ min over t of (gⱼ t + φⱼ(t))

is a lower bound, so a rough solve only loosens it. `minimize` finds the best x for each λ, and
Newton's method the best λ, at which the shares z = min(1, x / knee) meet the limits.

Source: Frangioni and Gentile, "Perspective cuts for a class of convex 0-1 mixed integer programs",
Mathematical Programming 106 (2006).
"""

import math
from typing import NamedTuple

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.counts import OFF, ON, OPEN, State
from cvxsimplex.runtime.jit import bare_kernel, inlined_kernel, inner_kernel
from cvxsimplex.solvers.perspective import cholesky
from cvxsimplex.solvers.perspective.active_set import FLAT, Face, Pieces, minimize

_LEAST_MULTIPLIER = 1e-6  # times a row's largest coefficient; a smaller one is zero
_ROUNDING = 1e-15
_MAX_FACTOR = 4.0  # on a multiplier in one step
_SWEEPS = 8  # of Gauss and Seidel's method, on the multipliers' Newton system
_SHARE_TO_GAIN = 0.05  # of the way to the cutoff: a step that promises less is not taken


class Columns(NamedTuple):
    """The first columns are the entries, as many as `fees` has."""

    P: Array
    q: Array
    d: Array
    least: Array
    fees: Array
    rows: Array
    limits: Array


class Duals(NamedTuple):
    """λ, the best one so far, and the dual function's gradient and negated Hessian."""

    multipliers: Array
    best: Array
    excesses: Array
    curvature: Array
    prices: Array
    shares: Array

    @classmethod
    def empty(cls, n_rows: int, n_entries: int) -> "Duals":
        multipliers, best, excesses = np.zeros((3, n_rows))
        prices, shares = np.zeros((2, n_entries))
        return cls(multipliers, best, excesses, np.zeros((n_rows, n_rows)), prices, shares)


@bare_kernel
def relax(
    columns: Columns, state: State, lower: Array, upper: Array, cutoff: float, max_steps: int,
    pieces: Pieces, face: Face, duals: Duals,
) -> tuple[float, int]:  # fmt: skip
    """The bound, and the work in steps on λ. It starts from `face.x` and `duals.multipliers`."""
    best = -np.inf
    for n_steps in range(1, max_steps + 1):
        bound, size = bound_at_multipliers(columns, state, lower, upper, pieces, face, duals)
        _set_shares(columns, state, pieces, face, duals)
        if bound >= cutoff:
            return bound, n_steps
        if bound < best:
            for r in range(duals.best.size):
                duals.multipliers[r] = (duals.multipliers[r] + duals.best[r]) / 2
            continue
        best = bound
        _set_curvature(columns, state, pieces, face, size, duals)
        gain = _step_on_multipliers(columns, duals)
        if gain <= max(_SHARE_TO_GAIN * min(cutoff - bound, _SHARE_TO_GAIN), FLAT**2):
            return best, n_steps
    for r in range(duals.best.size):
        duals.multipliers[r] = duals.best[r]
    return best, max_steps


@inner_kernel
def bound_at_multipliers(
    columns: Columns, state: State, lower: Array, upper: Array, pieces: Pieces, face: Face,
    duals: Duals,
) -> tuple[float, int]:  # fmt: skip
    """With the number of free columns."""
    _set_pieces(columns, state, lower, upper, pieces, duals)
    size = minimize(columns.P, columns.q, pieces, face)
    return _bound(columns, state, pieces, face, duals), size


@inlined_kernel
def _set_pieces(
    columns: Columns, state: State, lower: Array, upper: Array, pieces: Pieces, duals: Duals
) -> None:
    for j in range(state.size):
        duals.prices[j] = columns.fees[j]
    for r in range(columns.limits.size):
        for j in range(state.size):
            duals.prices[j] += duals.multipliers[r] * columns.rows[r, j]
    for j in range(lower.size):
        d = columns.d[j]
        low = lower[j]
        high = upper[j]
        price = least = 0.0
        if j < state.size:
            if state[j] == ON:
                low = max(low, columns.least[j])
            elif state[j] == OFF or high < columns.least[j]:
                high = 0.0
            else:
                price = duals.prices[j]
                least = columns.least[j]
        high = max(high, low)
        knee = min(max(math.sqrt(price / d), least, low), high) if d > 0 else high
        pieces.lower[j] = low
        pieces.knees[j] = knee
        pieces.upper[j] = high
        pieces.slopes[j] = (d * (low + knee) if d else 0.0) + (price / knee if knee > low else 0.0)


@inlined_kernel
def _bound(columns: Columns, state: State, pieces: Pieces, face: Face, duals: Duals) -> float:
    total = 0.0
    length = 0.0  # its square bounds the terms of xᵀPx
    for r in range(columns.limits.size):
        total -= duals.multipliers[r] * columns.limits[r]
    for j in range(face.x.size):
        g = face.gradient[j]
        d = columns.d[j]
        low = pieces.lower[j]
        knee = pieces.knees[j]
        total += (g + d * low) * low - face.x[j] * (g - columns.q[j]) / 2
        if face.x[j] != 0:
            length += face.x[j] * math.sqrt(abs(columns.P[j, j]))
        slope = g + pieces.slopes[j]
        if slope < 0 and knee > low and (knee < np.inf or slope < -FLAT):
            total += slope * (knee - low)
        if d > 0 and g + 2 * d * knee < 0:
            t = min(-g / (2 * d), pieces.upper[j])
            total += (t - knee) * (g + d * (t + knee))
        if j < state.size and state[j] == ON:
            total += duals.prices[j]
    total -= _ROUNDING * length**2
    return total if total < np.inf else -np.inf  # also for NaN


@inlined_kernel
def _set_shares(columns: Columns, state: State, pieces: Pieces, face: Face, duals: Duals) -> None:
    for j in range(state.size):
        is_open = state[j] == OPEN and face.x[j] > 0
        duals.shares[j] = min(face.x[j] / pieces.knees[j], 1.0) if is_open else state[j] == ON
    for r in range(columns.limits.size):
        total = -columns.limits[r]
        for j in range(state.size):
            total += columns.rows[r, j] * duals.shares[j]
        duals.excesses[r] = total


@inlined_kernel
def _set_curvature(
    columns: Columns, state: State, pieces: Pieces, face: Face, size: int, duals: Duals
) -> None:
    """−∂(rows @ z) / ∂λ. A price moves the x under a knee, and the knee too if that is free."""
    n_rows = columns.limits.size
    for r in range(n_rows):
        for a in range(size):
            j = face.free[a]
            is_priced = j < state.size and state[j] == OPEN and not face.is_curved[j]
            face.step[a] = columns.rows[r, j] / pieces.knees[j] if is_priced else 0.0
        cholesky.solve(face.factor, size, face.step)
        duals.curvature[r] = 0.0
        for a in range(size):
            j = face.free[a]
            if j < state.size and state[j] == OPEN and not face.is_curved[j]:
                knee = pieces.knees[j]
                fall = face.step[a] / knee
                if columns.least[j] < knee < pieces.upper[j]:
                    fall += columns.rows[r, j] * face.x[j] / (2 * columns.d[j] * knee**3)
                for other in range(n_rows):
                    duals.curvature[r, other] += columns.rows[other, j] * fall


@inlined_kernel
def _step_on_multipliers(columns: Columns, duals: Duals) -> float:
    """Maximise the dual function's quadratic model near λ, and return the gain that it predicts."""
    multipliers = duals.multipliers
    n_rows = multipliers.size
    for r in range(n_rows):
        duals.best[r] = multipliers[r]
    gain = 0.0
    for _ in range(_SWEEPS if n_rows > 1 else 1):
        for r in range(n_rows):
            slope = duals.excesses[r]
            for other in range(n_rows):
                slope -= duals.curvature[r, other] * (multipliers[other] - duals.best[other])
            curvature = max(duals.curvature[r, r], FLAT)
            floor = duals.best[r] / _MAX_FACTOR if duals.best[r] > _LEAST_MULTIPLIER else 0.0
            ceiling = _MAX_FACTOR * max(duals.best[r], _LEAST_MULTIPLIER)
            change = min(max(multipliers[r] + slope / curvature, floor), ceiling) - multipliers[r]
            multipliers[r] += change
            is_held_back = multipliers[r] == ceiling
            gain += np.inf if is_held_back else change * (slope - curvature * change / 2)
    return gain
