"""The sparse methods, each as a path of candidates. All but `inv_linf` work on either domain.

Equation numbers are those of Li, Rangapuram and Slawski, "Methods for sparse and low-rank recovery
under simplex constraints". A method takes the problem, the noise level σ, and the values of its
parameter. Without values it makes a grid from the data; only such a grid can depend on σ.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np
from scipy.optimize import brentq

from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.core.constraints import GradientBall
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.penalties import LargestEntry, NegativeSquares
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.results.path import Path
from cvxsimplex.solvers.first_order.hard_thresholding import hard_threshold
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.statistics.regression.paths import (
    over_models,
    over_points,
    over_solutions,
    size_grid,
)
from cvxsimplex.statistics.regression.problem import Regression

Method: TypeAlias = Callable[[Regression, float, Array | None], Path]

# The default grids.
_THRESHOLD_DENSE_SIZES = 200  # up to this, every size is tried
_IHT_DENSE_SIZES = 60
_WEIGHTED_L1_COUNT = 50
_WEIGHTED_L1_LEAST_WEIGHT = 1e-4  # of the largest; smaller weights all leave at the first λ
_DANTZIG_GRADIENT_MULTIPLES = np.array([1.0001, 1.3, 1.7])  # of ‖∇R(β̂)‖, so β̂ is feasible
_DANTZIG_NOISE_MULTIPLES = np.linspace(0.5, 2, 16)  # of the noise level
_DANTZIG_ZERO = 1e-4  # of the curvature; for an exact fit, 0 replaces each λ under this
# Of the curvature. Under a weaker penalty, gradient steps crawl along a face of equal risk.
_FIRST_MATRIX_WEIGHT = 1e-3
_INV_LINF_FIRST = 1e-2  # times the curvature and ‖β̂‖∞³
_INV_LINF_LAST = 4  # times the curvature
_INV_LINF_COUNT = 20

# The search for the sum of the nonnegative lasso's weights.
_LEAST_SUM = 1e-6  # of the domain's total
_LARGEST_SUM = 1e9
_SUM_GROWTH = 4
_SUM_TOLERANCE = 1e-10  # relative
_LEAST_LASSO_PENALTY = 1e-9  # of the curvature


def erm(problem: Regression, sigma: float, values: Array | None) -> Path:
    """argmin R."""
    return over_points(problem, lambda _: problem.erm, "λ").trace(np.zeros(1))


def threshold(problem: Regression, sigma: float, values: Array | None) -> Path:
    """(3.1): the minimiser's weights of at least τ, rescaled to their total."""
    face = problem.face_of(problem.erm)
    if values is None:
        descending = np.sort(face.weights)[::-1]
        values = np.unique(descending[size_grid(descending.size, _THRESHOLD_DENSE_SIZES) - 1])
    thresholds = np.minimum(values, face.weights.max())  # the largest weight always stays
    kept = np.where(face.weights >= thresholds[:, None], face.weights, 0.0)
    points = [face.lift(weights * (problem.domain.total / weights.sum())) for weights in kept]
    solutions = dict(zip(values, map(Solution, points, problem.risks(points))))
    return over_solutions(problem, lambda tau: solutions[tau], "τ").trace(values)


def weighted_l1(
    problem: Regression, sigma: float, values: Array | None, count: int = _WEIGHTED_L1_COUNT
) -> Path:
    """(3.2) and (5.3): argmin R + λ Σ βⱼ / β̂ⱼ, on the support or eigenvectors of the minimiser."""
    face = problem.face_of(problem.erm)
    solver = NativeSolver(problem.options)

    def solution_at(lam: float) -> Solution:
        model = Problem(face.problem.risk.plus_linear(lam / face.weights), face.problem.domain)
        solution = solver.solve(model, finish=False)
        return replace(solution, point=face.lift(solution.point))

    if values is None:  # a weight leaves when λ is about the curvature times its square
        largest = face.weights.max()
        least = max(face.weights.min(), _WEIGHTED_L1_LEAST_WEIGHT * largest)
        values = (face.problem.curvature or 1.0) * np.geomspace(least, 2 * largest, count) ** 2
    return over_solutions(problem, solution_at, "λ").trace(values)


def neg_l2(problem: Regression, sigma: float, values: Array | None) -> Path:
    """(4.3) and (5.4): argmin R − λ‖β‖²."""

    def model_at(lam: float) -> Problem:
        return problem.model.plus(NegativeSquares(lam)) if lam > 0 else problem.model

    if values is not None:
        return over_models(problem, model_at).trace(values, problem.erm)
    models = over_models(problem, model_at, is_rough=True)
    if isinstance(problem.domain, SpectraplexDomain):
        models = replace(models, first_weight=_FIRST_MATRIX_WEIGHT)
    return models.explore(lambda _: problem.curvature or 1.0)


def dantzig(problem: Regression, sigma: float, values: Array | None) -> Path:
    """(4.4) and (5.5): argmax ‖β‖² subject to ‖∇R(β)‖ ≤ λ, in the maximum or spectral norm."""

    def model_at(lam: float) -> Problem:
        ball = GradientBall(problem.risk, lam)
        return Problem(Quadratic(), problem.domain, (NegativeSquares(1.0),), (ball,))

    if values is None:
        return over_models(problem, model_at, is_rough=True).trace(_dantzig_grid(problem, sigma))
    return over_models(problem, model_at).trace(values)


def _dantzig_grid(problem: Regression, sigma: float) -> Array:
    gradient_spectrum, _ = problem.domain.decompose(problem.risk.gradient(problem.erm))
    near_minimiser = np.abs(gradient_spectrum).max() * _DANTZIG_GRADIENT_MULTIPLES
    near_noise = problem.noise_level(sigma) * _DANTZIG_NOISE_MULTIPLES
    values = np.sort(np.append(near_minimiser, near_noise))
    if problem.least_risk <= problem.rounding:
        return np.append(0.0, values[values > _DANTZIG_ZERO * problem.curvature])
    return values


def inv_linf(problem: Regression, sigma: float, values: Array | None) -> Path:
    """argmin R + λ / ‖β‖∞."""

    def model_at(lam: float) -> Problem:
        return problem.model.plus(LargestEntry(lam)) if lam else problem.model

    if values is None:
        first = _INV_LINF_FIRST * problem.erm.max() ** 3
        values = (problem.curvature or 1.0) * np.geomspace(first, _INV_LINF_LAST, _INV_LINF_COUNT)
    return over_models(problem, model_at).trace(values)


def iht(problem: Regression, sigma: float, values: Array | None) -> Path:
    """Iterative hard thresholding from the minimiser, for each size.

    For a given rank it has further starts, since a symmetric minimiser leads to a saddle.
    """
    is_limit_on_rank = values is not None and isinstance(problem.domain, SpectraplexDomain)

    def point_at(size: float) -> Array:
        if is_limit_on_rank:
            return problem.best_within(int(size))
        return hard_threshold(problem.risk, problem.domain, int(size), problem.erm, problem.options)

    if values is None:
        values = size_grid(problem.domain.size(problem.erm), _IHT_DENSE_SIZES).astype(float)
    return over_points(problem, point_at, "size").trace(values)


def normalized_l1(problem: Regression, sigma: float, values: Array | None) -> Path:
    """(3.3): argmin R + λ Σβ over β ≥ 0 (or B ⪰ 0, with the trace), divided by its sum."""
    if values is None:
        values = np.array([problem.noise_level(sigma)])
    return over_points(problem, partial(_normalized_lasso, problem), "λ").trace(values)


def _normalized_lasso(problem: Regression, lam: float) -> Array:
    """The lasso's minimiser is the simplex's, for the total at which the sum's multiplier is λ."""
    solver = NativeSolver(problem.options)
    lam = max(lam, _LEAST_LASSO_PENALTY * problem.curvature)
    minimisers: dict[float, Array] = {}

    def derivative(total: float) -> float:
        """Of min R + λ · total, which is convex in the total."""
        model = Problem(problem.risk, replace(problem.domain, total=total))
        x = solver.solve(model, finish=False).point
        minimisers[total] = x
        return inner(problem.risk.gradient(x), x) / total + lam

    wanted_total = problem.domain.total
    low = _LEAST_SUM * wanted_total
    high = wanted_total
    while derivative(high) < 0 and high < _LARGEST_SUM * wanted_total:
        low = high
        high = _SUM_GROWTH * high
    if derivative(low) * derivative(high) >= 0:
        total = low  # a lasso that is zero has no direction; its first entry to come stands in
    else:
        total = brentq(derivative, low, high, rtol=_SUM_TOLERANCE)
    return minimisers[total] * (wanted_total / total)


METHODS: dict[str, Method] = {
    "erm": erm,
    "threshold": threshold,
    "weighted_l1": weighted_l1,
    "neg_l2": neg_l2,
    "dantzig": dantzig,
    "iht": iht,
    "normalized_l1": normalized_l1,
    "inv_linf": inv_linf,
}
