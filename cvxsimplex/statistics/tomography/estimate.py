"""From counts or expectations to one state."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
from scipy.special import fdtri

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.options import Options
from cvxsimplex.results.path import Path
from cvxsimplex.solvers.first_order.roots import at_roots
from cvxsimplex.statistics.regression.fitting import FitSettings
from cvxsimplex.statistics.regression.trace import TraceRegression
from cvxsimplex.statistics.tomography.candidates import (
    FLOOR_LEVEL,
    FLOOR_PENALTY,
    Candidates,
    FittedState,
)
from cvxsimplex.statistics.tomography.counted import Counted
from cvxsimplex.statistics.tomography.counts import Counts
from cvxsimplex.statistics.tomography.expectations import Expectations
from cvxsimplex.statistics.tomography.few_shots import select_by_criterion
from cvxsimplex.statistics.tomography.floored_rank import (
    FlooredFit,
    FlooredFitter,
    leading_columns,
    root_of_state,
)
from cvxsimplex.statistics.tomography.likelihood import likeliest
from cvxsimplex.statistics.tomography.rank_search import (
    REFUTED,
    PauliRankSearch,
    RankSearch,
    SharedSeed,
)

Data: TypeAlias = Counted | Expectations

_MAX_WEIGHT = 100  # times the median shots; more would gain little, and would stall gradient steps
_ROUGH_TOLERANCE = 1e-5  # an error far below the noise is not worth the time


@dataclass(frozen=True, eq=False)
class Estimate:
    data: Data  # as it was fitted, so with the error of a shared seed taken out
    state: Array
    n_fitted: float  # free parameters
    sigma: float | None
    path: Path | None = None

    @cached_property
    def p_value(self) -> float | None:
        return self.data.p_value(self.state, self.n_fitted)


def estimate(settings: FitSettings, data: Data, options: Options) -> Estimate:
    """See `StateTomography` for the meanings of the settings."""
    problem = None
    if isinstance(data, Counts | Expectations):
        problem, shot_noise = _least_squares(data)
        tol = _ROUGH_TOLERANCE if settings.method == "auto" else options.tol
        problem = replace(problem, options=replace(options, tol=tol))
        if settings.sigma is None:
            settings = replace(settings, sigma=shot_noise)
    if settings.method == "mle":
        assert isinstance(data, Counted)
        state = likeliest(data, options, settings.max_size)
        n_fitted = data.states.degrees_of_freedom(data.states.size(state))
        return Estimate(data, state, n_fitted, settings.sigma)
    is_default = settings.method == "auto" and settings.refit and settings.values is None
    if isinstance(data, Counted) and (is_default or problem is None):
        return _by_likelihood(settings, data, problem, options)
    assert problem is not None
    choice = settings.fit(problem)
    fitted = FittedState(choice.solution, problem.n_parameters(choice.solution))
    if is_default and isinstance(data, Expectations) and settings.max_size is None:
        fitted = _with_floor_if_shown(data, problem, fitted)
        fitted = _unless_refuted(data, problem, fitted)
    return Estimate(data, fitted.state, fitted.n_fitted, choice.sigma, choice.path)


def _least_squares(data: Counts | Expectations) -> tuple[TraceRegression, float | None]:
    """The problem on the expectations; and their noise level, if shots give it."""
    if isinstance(data, Expectations):
        return TraceRegression.on(data.paulis, data.values, data.paulis.dim), None
    y = data.pooled.means
    shots = np.minimum(data.pooled.shots, _MAX_WEIGHT * np.median(data.pooled.shots))
    weights = np.sqrt(shots / shots.mean())
    problem = TraceRegression.on(replace(data.pooled.paulis, scale=weights), weights * y, data.dim)
    if not data.are_whole:
        return problem, None
    # One shot has the variance 1 − y². Shrinking y² keeps that positive where all shots agree.
    variances = 1 - np.minimum(y * y, 1.0) * shots / (shots + 2)
    return problem, float(np.sqrt(np.mean(variances) / shots.mean()))


def _by_likelihood(
    settings: FitSettings, data: Counted, problem: TraceRegression | None, options: Options
) -> Estimate:
    candidates = Candidates(data, options)
    result: FittedState | SharedSeed
    if isinstance(data, Counts) and data.has_few_shots:
        result = select_by_criterion(candidates, settings.max_size)
    elif isinstance(data, Counts) and data.readout is None and problem is not None:
        result = PauliRankSearch(candidates, problem).run(settings.max_size)
    else:
        result = RankSearch(candidates).run(settings.max_size)
    if isinstance(result, SharedSeed):
        return estimate(settings, result.corrected, options)
    return Estimate(data, result.state, result.n_fitted, settings.sigma, candidates.path())


def _with_floor_if_shown(
    data: Expectations, problem: TraceRegression, fitted: FittedState
) -> FittedState:
    """Test a choice of low rank for a floor of white noise, by χ² or, if σ is unknown, by F."""
    domain = problem.domain
    rank = domain.size(fitted.state)
    risk = problem.risk.value(fitted.state)
    spare_rows = problem.n - fitted.n_fitted - 1
    is_selected = rank < domain.size(problem.erm)
    if not is_selected or spare_rows < 1 or risk <= problem.rounding:
        return fitted
    variance = data.sigma**2 if data.sigma else risk * problem.n / (spare_rows + 1)
    factor = leading_columns(root_of_state(domain, fitted.state), rank)
    plain = FlooredFit(factor, 0.0, risk * problem.n / variance)
    floored = FlooredFitter(
        at_roots(problem.risk), problem.n / variance, problem.options
    ).with_floor(plain)
    if floored is None:
        return fitted
    if data.sigma:
        needed_gain = FLOOR_PENALTY
    else:
        critical_value = float(fdtri(1, spare_rows, 1 - FLOOR_LEVEL))
        needed_gain = critical_value * floored.statistic / spare_rows
    if plain.statistic - floored.statistic > needed_gain:
        return FittedState(floored.state, fitted.n_fitted + 1)
    return fitted


def _unless_refuted(
    data: Expectations, problem: TraceRegression, fitted: FittedState
) -> FittedState:
    """The minimiser takes the place of a state that the data refutes."""
    p_value = data.p_value(fitted.state, fitted.n_fitted)
    if p_value is not None and p_value < REFUTED:
        return FittedState(problem.erm, problem.n_parameters(problem.erm))
    return fitted
