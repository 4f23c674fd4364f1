"""From counts or expectations to one state."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import fdtri

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.options import Options
from cvxsimplex.results.path import Path
from cvxsimplex.statistics.regression.fitting import FitSettings
from cvxsimplex.statistics.regression.trace import TraceRegression
from cvxsimplex.statistics.tomography.counts import Counts
from cvxsimplex.statistics.tomography.expectations import Expectations
from cvxsimplex.statistics.tomography.floored_rank import Floored, FlooredFitter, leading_factor
from cvxsimplex.statistics.tomography.likelihood import (
    FLOOR_LEVEL,
    FLOOR_PRICE,
    REFUTED,
    SharedSeed,
    by_likelihood,
    likeliest,
)

Data = Counts | Expectations

_HEAVIEST = 100  # times the median shots; more would gain little, and would stall gradient steps
_ROUGH = Options(tol=1e-5)  # an error far below the noise is not worth the time


@dataclass(frozen=True, eq=False)
class Estimate:
    data: Data  # as it was fitted
    state: Array
    n_fitted: float  # free parameters
    sigma: float | None
    path: Path | None = None

    @cached_property
    def p_value(self) -> float | None:
        return self.data.p_value(self.state, self.n_fitted)


def estimate(recipe: FitSettings, data: Data) -> Estimate:
    problem, shot_noise = _least_squares(data)
    recipe = replace(recipe, sigma=shot_noise if recipe.sigma is None else recipe.sigma)
    if recipe.method == "mle":
        assert isinstance(data, Counts)
        state = likeliest(data, recipe.max_size)
        return Estimate(data, state, _freedom(problem, state), recipe.sigma)
    is_default = recipe.method == "auto" and recipe.refit and recipe.values is None
    problem = replace(problem, options=_ROUGH) if recipe.method == "auto" else problem
    if is_default and isinstance(data, Counts):
        try:
            state, n_fitted, path = by_likelihood(data, problem, recipe.max_size)
        except SharedSeed as found:
            return estimate(recipe, found.corrected)
        return Estimate(data, state, n_fitted, recipe.sigma, path)
    choice = recipe.fit(problem)
    state, n_fitted = choice.solution, _freedom(problem, choice.solution)
    if is_default and isinstance(data, Expectations) and recipe.max_size is None:
        state, n_fitted = _scrutinised(data, problem, state)
    return Estimate(data, state, n_fitted, choice.sigma, choice.path)


def _least_squares(data: Data) -> tuple[TraceRegression, float | None]:
    """The problem on the expectations; and their noise, if shots give it."""
    if isinstance(data, Expectations):
        return TraceRegression.on(data.paulis, data.values, data.paulis.dim), None
    paulis, y, shots = data.expectations
    shots = np.minimum(shots, _HEAVIEST * np.median(shots))
    noise = float(np.sqrt(np.mean(1 - y * y * shots / (shots + 2)) / shots.mean()))
    weights = np.sqrt(shots / shots.mean())
    problem = TraceRegression.on(replace(paulis, scale=weights), weights * y, paulis.dim)
    return problem, noise if data.are_whole else None


def _freedom(problem: TraceRegression, state: Array) -> float:
    return problem.domain.degrees_of_freedom(problem.domain.size(state))


def _scrutinised(data: Expectations, problem: TraceRegression, state: Array) -> tuple[Array, float]:
    """The choice of least squares, with a floor if the data shows one, unless it is refuted."""
    domain = problem.domain
    n_fitted, risk = _freedom(problem, state), problem.risk.value(state)
    spare = problem.n - n_fitted - 1
    is_selected = domain.size(state) < domain.size(problem.erm)
    if is_selected and spare >= 1 and risk > problem.rounding:
        variance = data.sigma**2 if data.sigma else risk * problem.n / (spare + 1)
        fitter = FlooredFitter(problem.risk, problem.n / variance)
        plain = Floored(
            leading_factor(domain, state, domain.size(state)), 0.0, risk * problem.n / variance
        )
        if (floored := fitter.with_floor(plain)) is not None:
            least_gain = FLOOR_PRICE
            if not data.sigma:  # an F-test, as the noise level is then the floored fit's own
                least_gain = fdtri(1, spare, 1 - FLOOR_LEVEL) * floored.statistic / spare
            if plain.statistic - floored.statistic > least_gain:
                state, n_fitted = floored.state, n_fitted + 1
    p_value = data.p_value(state, n_fitted)
    if p_value is not None and p_value < REFUTED:
        return problem.erm, _freedom(problem, problem.erm)
    return state, n_fitted
