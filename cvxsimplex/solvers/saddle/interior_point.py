"""Mehrotra's predictor-corrector method for a `SaddleProgramme`.

With multipliers α and β for the lower and the upper bounds, it follows the central path

    F(v) = α − β,    α (v − lower) = β (upper − v) = μ,    μ → 0,

from any point inside the box. A Newton step on these solves the `NormalEquations` with
α / (v − lower) + β / (upper − v) on the diagonal. The predictor aims at μ = 0. The corrector reuses
its factor, aims at a μ that depends on how far the predictor got, and adds its second-order term.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.options import Options
from cvxsimplex.runtime.jit import kernel
from cvxsimplex.solvers.saddle.normal_equations import NormalEquations
from cvxsimplex.solvers.saddle.programme import DIVERGED, SaddleProgramme

_REGULARISATION = 1e-9  # on the diagonal, for variables without bounds; it shortens only the step
_TO_BOUNDARY = 0.995  # the share of the way there that a step may go
_FIRST_MU = 2  # times the mean of |F| · distance; a μ under the residuals makes for short steps
_CENTRING_POWER = 3  # Mehrotra's, on the share of the gap that the predictor leaves
_MAX_STEPS = 60
_LEAST_MAGNITUDE = 1e-4  # that the objective is taken to have, as in an exact fit


@dataclass(frozen=True, eq=False)
class InteriorPoint:
    """`multipliers` has α and then β as rows, with zeros where there is no bound."""

    v: Array
    multipliers: Array

    @classmethod
    def first(cls, programme: SaddleProgramme, distances: Array) -> Self:
        """At these distances from the bounds, and with equal products α (v − lower)."""
        distances = np.minimum(distances, (programme.upper - programme.lower) / 2)
        v = well_inside(programme, distances)
        mu = _FIRST_MU * (np.mean(np.abs(programme.residual(v)) * distances) or 1.0)
        return cls(v, mu / room(programme, v))


def well_inside(programme: SaddleProgramme, distances: Array) -> Array:
    """As near to zero as it can be at these distances from the bounds, or midway between them."""
    distances = np.minimum(distances, (programme.upper - programme.lower) / 2)
    return np.clip(0.0, programme.lower + distances, programme.upper - distances)


def room(programme: SaddleProgramme, v: Array) -> Array:
    """The distances to the lower and to the upper bounds, as rows."""
    return np.array([v - programme.lower, programme.upper - v])


def follow_path(
    programme: SaddleProgramme, start: InteriorPoint, tolerance: float, options: Options
) -> tuple[InteriorPoint, bool]:
    """Step until the gap and the residuals are within a relative `tolerance`; say if they are."""
    box = programme.lower, programme.upper
    v = start.v.copy()
    multipliers = start.multipliers.copy()
    targets = np.empty(multipliers.shape)
    changes = np.empty(multipliers.shape)
    for _ in range(_MAX_STEPS):
        options.require_time()
        F = programme.residual(v)
        gap, n_bounds = _complementarity(*box, v, multipliers)
        magnitude = max(programme.magnitude(v, F), _LEAST_MAGNITUDE)
        infeasibility = np.abs(F - multipliers[0] + multipliers[1]).max()
        if max(gap, infeasibility) <= tolerance * magnitude:
            return InteriorPoint(v, multipliers), True
        if not np.abs(v).max() < DIVERGED:
            break
        equations = NormalEquations(programme, _barrier_diagonal(*box, v, multipliers))

        dv = equations.solve(-F)
        targets[:] = 0.0
        step_size = _changes_and_step_size(*box, v, multipliers, dv, targets, changes)
        predicted, _ = _complementarity(*box, v + step_size * dv, multipliers + step_size * changes)
        mu = (predicted / gap) ** _CENTRING_POWER * gap / n_bounds if gap else 0.0

        dv = equations.solve(_corrector(*box, v, dv, changes, mu, targets) - F)
        step_size = _changes_and_step_size(*box, v, multipliers, dv, targets, changes)
        v += step_size * dv
        multipliers += step_size * changes
    return InteriorPoint(v, multipliers), False


@kernel
def _complementarity(lower: Array, upper: Array, v: Array, multipliers: Array) -> tuple[float, int]:
    """Σ α (v − lower) + β (upper − v), and the number of finite bounds."""
    total = 0.0
    count = 0
    for j in range(v.size):
        if lower[j] > -np.inf:
            total += multipliers[0, j] * (v[j] - lower[j])
            count += 1
        if upper[j] < np.inf:
            total += multipliers[1, j] * (upper[j] - v[j])
            count += 1
    return total, count


@kernel
def _barrier_diagonal(lower: Array, upper: Array, v: Array, multipliers: Array) -> Array:
    diagonal = np.empty(v.size)
    for j in range(v.size):
        of_lower = multipliers[0, j] / (v[j] - lower[j])
        diagonal[j] = of_lower + multipliers[1, j] / (upper[j] - v[j]) + _REGULARISATION
    return diagonal


@kernel
def _corrector(
    lower: Array, upper: Array, v: Array, dv: Array, changes: Array, mu: float, targets: Array
) -> Array:
    """Set the multipliers that the step aims at, and return their part of its right-hand side."""
    rhs = np.empty(v.size)
    for j in range(v.size):
        targets[0, j] = (mu - dv[j] * changes[0, j]) / (v[j] - lower[j])
        targets[1, j] = (mu + dv[j] * changes[1, j]) / (upper[j] - v[j])
        rhs[j] = targets[0, j] - targets[1, j]
    return rhs


@kernel
def _changes_and_step_size(
    lower: Array, upper: Array, v: Array, multipliers: Array, dv: Array, targets: Array,
    changes: Array,
) -> float:  # fmt: skip
    """Set the multipliers' changes under Δv, and return a step size that stays inside."""
    steepest = _TO_BOUNDARY  # the largest relative fall of a distance or a multiplier
    for j in range(v.size):
        for side in range(2):
            fall = -dv[j] / (v[j] - lower[j]) if side == 0 else dv[j] / (upper[j] - v[j])
            multiplier = multipliers[side, j]
            changes[side, j] = targets[side, j] - multiplier * (1 - fall)
            steepest = max(steepest, fall)
            if multiplier > 0:
                steepest = max(steepest, -changes[side, j] / multiplier)
    return _TO_BOUNDARY / steepest
