"""Choosing among candidate solutions, on either domain.

The criterion is the RIC, (3.5) in Li, Rangapuram and Slawski, or its counterpart for ranks:

    R(refit) + σ² / n · penalty(size),   with penalty(size) = 2 log(p) · size on the simplex.
"""

from collections.abc import Sequence

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.results.path import Path
from cvxsimplex.results.result import Selection
from cvxsimplex.statistics.regression.problem import Regression

# The residual degrees of freedom that an estimate of σ needs. Half of the rows always suffice.
_MIN_SPARE_ROWS = 5.0
_MIN_SPARE_SHARE = 0.15  # of the rows

_SIGNAL_RATIO = 5  # by which simulated noise must outweigh the real residual, to show it is signal


def refits(problem: Regression, path: Path) -> list[Array | None]:
    """The refit of each solution, or None where there is none. Equal ones are computed once."""
    solutions = _solutions(path)
    keys = [None if x is None else problem.refit_key(x) for x in solutions]
    distinct = {key: x for key, x in zip(keys, solutions) if x is not None}
    fits = problem.refit(list(distinct.values())) if distinct else []
    fit_by_key = dict(zip(distinct, fits))
    return [fit_by_key.get(key) for key in keys]


def _solutions(path: Path) -> list[Array | None]:
    return [x if size else None for x, size in zip(path.solutions, path.sizes)]


def residual_sigma(problem: Regression) -> float:
    """σ from the minimiser's residual."""
    return _sigma_from_risk(problem.least_risk, problem.n, _spare_rows(problem))


def reliable_residual_sigma(problem: Regression) -> float:
    """σ from the minimiser's residual, or NaN where that has too few degrees of freedom left."""
    needed = min(max(_MIN_SPARE_ROWS, _MIN_SPARE_SHARE * problem.n), problem.n / 2)
    return residual_sigma(problem) if _spare_rows(problem) >= needed else np.nan


def _spare_rows(problem: Regression) -> float:
    """The degrees of freedom of the minimiser's residual."""
    return problem.n - problem.degrees_of_freedom(problem.erm)


def _sigma_from_risk(risk: float, n: float, spare_rows: float) -> float:
    return float(np.sqrt(max(risk, 0.0) * n / max(spare_rows, 1.0)))


def estimate_sigma(
    problem: Regression,
    fits: Sequence[Array | None],
    risks: Array,
    sizes: Array,
    given: float | None,
) -> float:
    """σ as `given`, from the minimiser's residual or, if it interpolates, the candidates'."""
    if given is not None:
        return given
    sigma = reliable_residual_sigma(problem)
    return _sigma_from_candidates(problem, fits, risks, sizes) if np.isnan(sigma) else sigma


def _sigma_from_candidates(
    problem: Regression, fits: Sequence[Array | None], risks: Array, sizes: Array
) -> float:
    """From the fit with the least n log R + penalty, which is the criterion with σ profiled out."""
    spare_rows = problem.n - np.array([problem.domain.degrees_of_freedom(size) for size in sizes])
    is_exact = (risks <= problem.rounding) & (spare_rows > 1)
    if is_exact.any():
        return 0.0
    is_usable = np.isfinite(risks) & (spare_rows >= problem.n / 2)
    if not is_usable.any():
        return float(np.sqrt(max(risks.min(), 0.0)))
    profile = problem.n * np.log(np.maximum(risks, problem.rounding)) + _penalties(problem, sizes)
    best = int(np.where(is_usable, profile, np.inf).argmin())
    fit = fits[best]
    assert fit is not None  # as its risk is finite
    sigma = _sigma_from_risk(risks[best], problem.n, spare_rows[best])
    return residual_sigma(problem) if _is_residual_signal(problem, fit, sigma) else sigma


def _is_residual_signal(problem: Regression, fit: Array, sigma: float) -> bool:
    """Whether the minimiser fits the residual of `fit` far better than it could fit noise."""
    simulated = problem.simulated(fit, sigma)
    if _spare_rows(simulated) <= _MIN_SPARE_SHARE * simulated.n:
        return False
    return residual_sigma(simulated) > _SIGNAL_RATIO * residual_sigma(problem)


def criterion(problem: Regression, risks: Array, sizes: Array, sigma: float) -> Array:
    """RIC (3.5), or its counterpart for ranks. Among exact fits it prefers the smallest."""
    return risks + max(sigma**2 / problem.n, problem.rounding) * _penalties(problem, sizes)


def _penalties(problem: Regression, sizes: Array) -> Array:
    return np.array([problem.penalty(size) for size in sizes])


def by_criterion(problem: Regression, path: Path, sigma: float | None, refit: bool) -> Selection:
    """The solution whose refit has the least criterion; with `refit`, that refit."""
    fits = refits(problem, path)
    risks = problem.risks(fits)
    sigma = estimate_sigma(problem, fits, risks, path.sizes, sigma)
    scores = criterion(problem, risks, path.sizes, sigma)
    return select_least(path, scores, fits if refit else None, sigma)


def select_least(
    path: Path, scores: Array, fits: Sequence[Array | None] | None, sigma: float | None = None
) -> Selection:
    """The place with the least score. Its entry of `fits`, if any, replaces the path's solution."""
    if not np.isfinite(scores).any():
        raise InputError("The path has no solution to choose from; try other values.")
    index = int(np.where(np.isnan(scores), np.inf, scores).argmin())
    fit = None if fits is None else fits[index]
    solution = path.solutions[index] if fit is None else fit
    return Selection(index, float(path.values[index]), solution.copy(), scores, sigma, path)


def held_out_risks(train: Regression, test: Regression, path: Path, refit: bool) -> Array:
    """The risk on `test` of each solution of a path for `train`, or of its refit."""
    return test.risks(refits(train, path) if refit else _solutions(path))
