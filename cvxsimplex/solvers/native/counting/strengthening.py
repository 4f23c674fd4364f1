"""Setting up the perspective relaxation, where it applies and its cost allows.

Beside quadratics it takes one Euclidean norm alone, through its square, and limits on quadratics,
through the incumbent's multipliers: f + Σ μ g is at most f wherever each g ≤ 0.
"""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import LossLimit
from cvxsimplex.core.counts import Box
from cvxsimplex.core.penalties import EuclideanNorm
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.native.counting.perspective import MAX_FREE, PerspectiveRelaxation
from cvxsimplex.solvers.native.counting.supports import NativeSupports
from cvxsimplex.solvers.outer.branching.nodes import Node
from cvxsimplex.solvers.perspective.form import PerspectiveForm
from cvxsimplex.solvers.perspective.split import balanced_split, specific_variances
from cvxsimplex.solvers.qp import hessian

_MAX_COLUMNS = 6000  # the form's matrices are dense
_EVEN_WEIGHT = 0.5  # in the split, that all the coordinates share; the relaxed solution's have one
_SHARE_OF_MULTIPLIER = 0.6  # that an unused coordinate may trade for curvature elsewhere
_LEAST_FLOOR = 1e-6  # of the diagonal, which allows for duplicates and for rounded data
_UNCOUNTED_RIDGE = 1e-9

# In solves on a support, for n coordinates.
_FIRST_WORK = 20
_SQUARES_PER_WORK = 8e3  # n², for the form
_CUBES_PER_WORK = 4e4  # n³, for a balanced split


def perspective_relaxation(
    supports: NativeSupports, incumbent: Solution, max_work: float
) -> tuple[PerspectiveRelaxation, float] | None:
    """With the work that it took."""
    counts = supports.counts
    dim = supports.problem.domain.dim
    work = _FIRST_WORK + dim**2 / _SQUARES_PER_WORK
    if work > max_work or max(dim, counts.n_entries) > _MAX_COLUMNS:
        return None
    if _n_moving(supports, incumbent.point) > MAX_FREE:
        return None
    if (found := _as_quadratic(supports, incumbent)) is None or Node.root(supports) is None:
        return None
    problem, norm_weight = found
    box = _box_of_better_points(supports, incumbent)
    if not np.isfinite(np.array(box)[:, supports.concavity > 0]).all():
        return None
    whole = hessian.whole(cast(Quadratic, problem.loss), dim)
    form = PerspectiveForm(problem, whole, counts, supports.implied, incumbent.point)
    split = specific_variances(form.quadratic)
    if split is None and work + dim**3 / _CUBES_PER_WORK <= max_work:
        work += dim**3 / _CUBES_PER_WORK
        split = _balanced(supports, form, box)
    if split is None:
        split = form.ridge
    return PerspectiveRelaxation(supports, form, split, box, incumbent.point, norm_weight), work


def _n_moving(supports: NativeSupports, x: Array) -> int:
    is_moving = (x > supports.stated.lower) & (x < supports.stated.upper)
    is_moving[supports.counts.places[supports.counts.sizes(x) == 0]] = False
    return int(np.count_nonzero(is_moving))


def _as_quadratic(
    supports: NativeSupports, incumbent: Solution
) -> tuple[Problem, float | None] | None:
    """With the weight of the norm, if the quadratic is its square."""
    problem = supports.problem
    loss = problem.loss
    if (norm := problem.find(EuclideanNorm)) is not None:
        is_zero = isinstance(loss, Quadratic) and loss.is_linear and not np.any(loss.linear)
        is_alone = len(problem.penalties) == 1 and not (
            problem.find_all(LossLimit) or supports.counts.has_fees
        )
        if not (is_zero and is_alone and isinstance(norm.squares, Quadratic)):
            return None
        if loss.value(incumbent.point):
            return None
        return replace(problem, loss=norm.squares, penalties=()), norm.weight
    loss = supports.lagrangian(incumbent).simplest()
    if not isinstance(loss, Quadratic):
        return None
    if supports.total < math.inf:
        loss = hessian.centred(loss, supports.total)
    return replace(problem.without(LossLimit), loss=loss), None


def _reduced_gradient(supports: NativeSupports) -> Array:
    """r, for which a convex objective is at least its minimum + r · (x − the minimiser)."""
    relaxed = supports.relaxed
    if relaxed.multipliers is None or supports.concavity.any() or not relaxed.has_bound:
        return np.zeros(relaxed.point.size)
    reduced = relaxed.multipliers.reduced_gradient
    is_on_bound = relaxed.point == np.where(reduced > 0, *supports.stated)
    return reduced * is_on_bound


def _box_of_better_points(supports: NativeSupports, incumbent: Solution) -> Box:
    reduced = _reduced_gradient(supports)
    slack = incumbent.value - supports.relaxed.lower_bound
    ends = supports.relaxed.point + slack / np.where(reduced == 0, np.nan, reduced)
    lower, upper = supports.implied
    return Box(
        np.where(reduced < 0, np.fmax(lower, ends), lower),
        np.where(reduced > 0, np.fmin(upper, ends), upper),
    )


def _balanced(supports: NativeSupports, form: PerspectiveForm, box: Box) -> Array | None:
    """A coordinate that its multiplier r holds at a bound may have d < 0, down to about −r / width.

    Its secant then keeps some of r, and the curvature that it gives up goes to those that matter.
    """
    units = form.coordinate_units
    Q = form.stiff_quadratic
    is_chosen = supports.concavity > 0
    is_chosen[supports.counts.places] = True
    (chosen,) = np.nonzero(is_chosen)
    np.fill_diagonal(Q, Q.diagonal() + _UNCOUNTED_RIDGE * ~is_chosen)
    widths = (box.upper - box.lower) / units
    slopes = np.abs(_reduced_gradient(supports)) * units / form.scale
    by_multiplier = _SHARE_OF_MULTIPLIER * slopes / np.where(widths > 0, widths, np.inf)
    floors = -np.maximum(
        by_multiplier, _LEAST_FLOOR * form.quadratic.diagonal() * (widths < np.inf)
    )
    sizes = np.sqrt(np.abs(supports.relaxed.point - form.layout.origin) / units)[chosen]
    weights = sizes / (sizes.sum() or 1.0) + _EVEN_WEIGHT / chosen.size
    return balanced_split(Q, chosen, weights, floors[chosen], supports.options)
