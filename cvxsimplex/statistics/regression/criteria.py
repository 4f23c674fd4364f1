"""Choosing among candidate solutions, on either domain."""

from typing import Any

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.results.path import Path
from cvxsimplex.results.result import Selection
from cvxsimplex.statistics.regression.problem import Regression


def refits(problem: Regression, path: Path) -> list[Any]:
    """The refit of each solution, or None where there is none. Equal ones are computed once."""
    keys = [problem.key(x) if size else None for x, size in zip(path.solutions, path.sizes)]
    distinct = {key: x for key, x in zip(keys, path.solutions) if key is not None}
    found = dict(zip(distinct, problem.refit(list(distinct.values())))) if distinct else {}
    return [found.get(key) for key in keys]


def residual_sigma(problem: Regression) -> float:
    left = max(problem.n - problem.degrees_of_freedom(problem.erm), 1.0)
    return float(np.sqrt(max(problem.risk.value(problem.erm), 0.0) * problem.n / left))


def first_sigma(problem: Regression) -> float:
    """σ from the minimiser's residual, or NaN where that has too few degrees of freedom left."""
    left = problem.n - problem.degrees_of_freedom(problem.erm)
    enough = left >= min(max(5.0, 0.15 * problem.n), problem.n / 2)
    return residual_sigma(problem) if enough else np.nan


def estimate_sigma(
    problem: Regression, fits: list[Any], risks: Array, sizes: Array, given: float | None
) -> float:
    """σ as `given`, from the minimiser's residual or, if it interpolates, the candidates'."""
    if given is not None:
        return given
    if not np.isnan(sigma := first_sigma(problem)):
        return sigma
    left = problem.n - np.array([problem.domain.degrees_of_freedom(size) for size in sizes])
    if ((risks <= problem.rounding) & (left > 1)).any():
        return 0.0
    usable = np.isfinite(risks) & (left >= problem.n / 2)
    if not usable.any():
        return float(np.sqrt(max(risks.min(), 0.0)))
    # The criterion with σ profiled out.
    prices = np.array([problem.price(size) for size in sizes])
    profile = problem.n * np.log(np.maximum(risks, problem.rounding)) + prices
    best = np.where(usable, profile, np.inf).argmin()
    sigma = float(np.sqrt(max(risks[best], 0.0) * problem.n / max(left[best], 1.0)))
    # That may be signal taken for noise. If it were noise, the minimiser could not fit it so well.
    like, own = problem.simulated(fits[best], sigma), residual_sigma(problem)
    is_signal = (
        like.n - like.degrees_of_freedom(like.erm) > 0.15 * like.n
        and residual_sigma(like) > 5 * own
    )
    return own if is_signal else sigma


def criterion(problem: Regression, risks: Array, sizes: Array, sigma: float) -> Array:
    """RIC (3.5), or its counterpart for ranks."""
    prices = np.array([problem.price(size) for size in sizes])
    return risks + max(sigma**2 / problem.n, problem.rounding) * prices


def by_criterion(problem: Regression, path: Path, sigma: float | None, refit: bool) -> Selection:
    fits = refits(problem, path)
    risks = problem.risks(fits)
    sigma = estimate_sigma(problem, fits, risks, path.sizes, sigma)
    return chosen(
        path, criterion(problem, risks, path.sizes, sigma), fits if refit else None, sigma
    )


def chosen(
    path: Path, scores: Array, fits: list[Any] | None, sigma: float | None = None
) -> Selection:
    if not np.isfinite(scores).any():
        raise InputError("The path has no solution to choose from; try other values.")
    index = int(np.where(np.isnan(scores), np.inf, scores).argmin())
    fit = None if fits is None else fits[index]
    solution = path.solutions[index] if fit is None else fit
    return Selection(index, float(path.values[index]), solution.copy(), scores, sigma, path)


def held_out_risks(train: Regression, test: Regression, path: Path, refit: bool) -> Array:
    own = [x if size else None for x, size in zip(path.solutions, path.sizes)]
    return test.risks(refits(train, path) if refit else own)
