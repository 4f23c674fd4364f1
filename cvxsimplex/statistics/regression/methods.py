"""The methods of the simplex paper, each as a path of candidates. All work on either domain."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq

from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.core.constraints import GradientBall
from cvxsimplex.core.penalties import LargestEntry, NegativeSquares
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.results.path import Path
from cvxsimplex.solvers.first_order.hard_thresholding import hard_threshold
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.solvers.outer.path import ParametricProblem, View
from cvxsimplex.statistics.regression.problem import Regression

Method = Callable[[Regression, float, Array | None], Path]


def family(problem: Regression, solve: Callable[[float, Any], Any], name: str) -> ParametricProblem:
    """`solve` gives an `Solution`, or just a point whose objective is then its risk."""

    def outcome_at(value: float, start: Array | None) -> Solution:
        found = solve(value, start)
        return found if isinstance(found, Solution) else Solution(found, problem.risk.value(found))

    blank = View(np.full_like(problem.erm, np.nan), np.full(problem.domain.dim, np.nan))
    return ParametricProblem(outcome_at, lambda x: View(x, problem.domain.spectrum(x)), blank, name)


def size_grid(largest: int, dense_up_to: int, growth: float = 0.02) -> Array:
    """Every size up to a point, and from there steps of about `growth`."""
    count = int(np.log(max(largest / dense_up_to, 1)) / growth) + 2
    tail = np.geomspace(min(dense_up_to, largest), largest, count).round().astype(int)
    return np.union1d(np.arange(1, min(dense_up_to, largest) + 1), tail)


def over_models(problem: Regression, model_at: Callable[[float], Problem]) -> ParametricProblem:
    solver = NativeSolver(problem.options)
    return family(problem, lambda lam, start: solver.solve(model_at(lam), start, False), "λ")


def erm(problem: Regression, sigma: float, values: Array | None) -> Path:
    """argmin R."""
    return family(problem, lambda *_: problem.erm, "λ").trace(np.zeros(1))


def threshold(problem: Regression, sigma: float, values: Array | None) -> Path:
    """(3.1): the minimiser's weights of at least τ, rescaled to their total."""
    _, weights, lift = problem.on_frame(problem.erm)

    if values is None:
        levels = np.sort(weights)[::-1]
        values = np.unique(levels[size_grid(levels.size, 200) - 1])
    kept = np.where(weights >= np.minimum(values, weights.max())[:, None], weights, 0.0)
    points = [lift(own * (problem.domain.total / own.sum())) for own in kept]
    found = dict(zip(values, map(Solution, points, problem.risks(points))))
    return family(problem, lambda tau, _: found[tau], "τ").trace(values)


def weighted_l1(problem: Regression, sigma: float, values: Array | None, count: int = 50) -> Path:
    """(3.2) and (5.3): argmin R + λ Σ βⱼ / β̂ⱼ, on the support or eigenvectors of the minimiser."""
    own, weights, lift = problem.on_frame(problem.erm)
    solver = NativeSolver(problem.options)

    def solve(lam: float, _: Any) -> Solution:
        model = Problem(own.risk.plus_linear(lam / weights), own.domain)
        found = solver.solve(model, finish=False)
        return replace(found, point=lift(found.point))

    if values is None:  # a weight leaves when λ is about the curvature times its square
        ends = max(weights.min(), 1e-4 * weights.max()), 2 * weights.max()
        values = (own.curvature or 1.0) * np.geomspace(*ends, count) ** 2
    return family(problem, solve, "λ").trace(values)


def neg_l2(problem: Regression, sigma: float, values: Array | None) -> Path:
    """(4.3) and (5.4): argmin R − λ‖β‖²."""

    def model_at(lam: float) -> Problem:
        return replace(problem.model, penalties=(NegativeSquares(lam),) * (lam > 0))

    models = over_models(problem, model_at)
    if values is None:
        return models.explore(lambda _: problem.curvature or 1.0)
    return models.trace(values, problem.erm)


def dantzig(problem: Regression, sigma: float, values: Array | None) -> Path:
    """(4.4) and (5.5): argmax ‖β‖² subject to ‖∇R(β)‖ ≤ λ."""

    def model_at(lam: float) -> Problem:
        ball = GradientBall(problem.risk, lam)
        return Problem(Quadratic(), problem.domain, (NegativeSquares(1.0),), (ball,))

    if values is None:
        slopes = problem.domain.decompose(problem.risk.gradient(problem.erm))[0]
        values = np.abs(slopes).max() * np.array([1.0001, 1.3, 1.7])
        values = np.sort(np.append(values, problem.noise_level(sigma) * np.linspace(0.5, 2, 16)))
        if problem.risk.value(problem.erm) <= problem.rounding:
            values = np.append(0.0, values[values > 1e-4 * problem.curvature])
    return over_models(problem, model_at).trace(values)


def inv_linf(problem: Regression, sigma: float, values: Array | None) -> Path:
    """argmin R + λ / ‖β‖∞."""
    if values is None:
        values = (problem.curvature or 1.0) * np.geomspace(1e-2 * problem.erm.max() ** 3, 4, 20)
    return over_models(
        problem, lambda lam: problem.model.plus(LargestEntry(lam)) if lam else problem.model
    ).trace(values)


def iht(problem: Regression, sigma: float, values: Array | None) -> Path:
    """Iterative hard thresholding from the minimiser, for each size."""
    if values is None:
        values = size_grid(problem.domain.size(problem.erm), 60).astype(float)

    def solve(size: float, _: Any) -> Array:
        return hard_threshold(problem.risk, problem.domain, int(size), problem.erm, problem.options)

    return family(problem, solve, "size").trace(values)


def normalized_l1(problem: Regression, sigma: float, values: Array | None) -> Path:
    """(3.3): argmin R + λ Σβ over β ≥ 0 (or B ⪰ 0, with the trace), divided by its sum.

    That minimiser is the simplex's for the total at which the sum's multiplier equals λ.
    """
    total = problem.domain.total

    def solve(lam: float, _: Any) -> Array:
        solver, fits = NativeSolver(problem.options), {}

        def excess(size: float) -> float:
            model = Problem(problem.risk, replace(problem.domain, total=size))
            x = fits[size] = solver.solve(model, finish=False).point
            return inner(problem.risk.gradient(x), x) / size + max(lam, 1e-9 * problem.curvature)

        low, high = 1e-6 * total, total
        while excess(high) < 0 and high < 1e9 * total:
            low, high = high, 4 * high
        # A lasso that is zero has no direction; its first entry to come stands in.
        size = low if excess(low) * excess(high) >= 0 else brentq(excess, low, high, rtol=1e-10)
        return fits[size] * (total / size)

    values = np.array([problem.noise_level(sigma)]) if values is None else values
    return family(problem, solve, "λ").trace(values)


METHODS: dict[str, Method] = {
    method.__name__: method
    for method in (erm, threshold, weighted_l1, neg_l2, dantzig, iht, normalized_l1, inv_linf)
}
