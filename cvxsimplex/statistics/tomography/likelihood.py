"""The default state from counts.

Outcomes that a pure state forbids carry most of what is known of its fidelity, and only the
likelihood weighs them so. The candidates are the likeliest states of low rank, each with and
without a floor of white noise. One of them is kept only if the likeliest of all states does no
better than its further parameters would by chance.
"""

from dataclasses import replace
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.errors import LimitWarning, warn
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.results.path import Path
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.statistics.regression import methods
from cvxsimplex.statistics.regression.trace import TraceRegression
from cvxsimplex.statistics.tomography import goodness
from cvxsimplex.statistics.tomography.counts import Counts
from cvxsimplex.statistics.tomography.floored_rank import Floored, FlooredFitter, leading_factor
from cvxsimplex.statistics.tomography.shared_seed import without_shared_error

FLOOR_LEVEL = 0.01  # two-sided, so half of it is the chance of a floor under a state with none
FLOOR_PRICE = float(chdtri(1, FLOOR_LEVEL))
REFUTED = 0.01  # the p-value under which a simple state gives way to the best of all states
_GAP = 2.0  # the least ratio of two eigenvalues between which a rank may end
_DEVIATIONS = 1.5  # of χ², up to which a gain is put down to chance
_LOW_PURITY = 2.4  # times that of I / m; a state drawn uniformly has 2
_NOMINAL_SHOTS = 1e7  # for frequencies; it sets only how far a descent goes


def likeliest(data: Counts, rank: int | None = None) -> Array:
    domain = SpectraplexDomain(len(data.table), 1.0, True)
    outcome = NativeSolver(Options()).solve(
        Problem(data.likelihood(), domain, (), () if rank is None else (MaxSize(rank),))
    )
    if outcome.status != Status.OPTIMAL and rank is None:
        warn("The likelihood's maximum was not reached to full accuracy.", LimitWarning)
    return outcome.point


def least_deviance(data: Counts) -> float:
    return goodness.deviance(data.table, data.chances(likeliest(data)))


def by_likelihood(
    data: Counts, problem: TraceRegression, max_rank: int | None
) -> tuple[Array, float, Path]:
    """The state, its number of free parameters, and the candidates by rank.

    Raises:
        SharedSeed: With the counts to use in place of these.
    """
    search = _Search(data, problem)
    if max_rank is not None:
        state = search.within(max_rank)
    else:
        state = search.best() if data.are_whole else likeliest(data)
    return state, search.n_fitted or search.degrees_of_freedom(state), search.path(state)


class SharedSeed(Exception):
    """A candidate shows that all the bases were simulated with one seed."""

    def __init__(self, corrected: Counts) -> None:
        self.corrected = corrected


class _Search:
    """`problem` is least squares on the same data, which gives starts and degrees of freedom."""

    def __init__(self, data: Counts, problem: TraceRegression) -> None:
        self._data, self._problem, self._domain = data, problem, problem.domain
        self._loss = data.likelihood()
        self._unit = 2 * (data.table.sum() if data.are_whole else _NOMINAL_SHOTS)
        self._fitter = FlooredFitter(self._loss, self._unit)
        self._tried: list[Array] = []
        self.n_fitted = 0.0

    def degrees_of_freedom(self, state: Array) -> int:
        return self._domain.degrees_of_freedom(self._domain.size(state))

    def within(self, rank: int) -> Array:
        start = self._problem.best_within(min(rank, self._domain.dim))
        full = likeliest(self._data)
        if self._domain.size(full) <= rank:
            return full
        fits = (self._fitter.fit(leading_factor(self._domain, own, rank)) for own in (start, full))
        return min(fits, key=lambda fit: fit.statistic).state

    def best(self) -> Array:
        best = self._at_rank(self._problem.erm, 1)
        if not best.floor and self._fits_expectations(best) and self._passes_test(best):
            return self._taken(best)  # nothing points to a mixed state, so the rest is spared
        self._require_independent_shots(best)
        full = likeliest(self._data)
        self._tried.append(full)
        weights = np.append(self._domain.spectrum(full), 0.0)
        for rank in range(2, self._domain.dim // 2 + 1):
            if weights[rank - 1] > _GAP * weights[rank]:
                if self._problem.price(rank) > self._cost(best) - self._statistic(full):
                    break
                best = min(best, self._at_rank(full, rank), key=self._cost)
        if best.rank > 1:
            self._require_independent_shots(best)
        is_apart = weights[best.rank - 1] > _GAP * weights[best.rank]
        is_noise = best.floor and self._is_very_mixed(
            full
        )  # a floor is then no simpler than the rest
        if (
            is_apart
            and not is_noise
            and self._stands_against(full, best)
            and self._passes_test(best)
        ):
            return self._taken(best)
        return self._shrunk(full)

    def _require_independent_shots(self, fit: Floored) -> None:
        if (corrected := without_shared_error(self._data, fit.state)) is not None:
            raise SharedSeed(corrected)

    def _stands_against(self, full: Array, fit: Floored) -> bool:
        gain, n_fitted = fit.statistic - self._statistic(full), self._parameters(fit)
        # Above a floor the boundary holds the full fit less, and more of its parameters count.
        if fit.floor and gain <= self.degrees_of_freedom(full) - n_fitted:
            return True
        return self._is_chance(gain, n_fitted)

    def _at_rank(self, near: Array, rank: int) -> Floored:
        plain = self._fitter.fit(leading_factor(self._domain, near, rank))
        self._tried.append(plain.state)
        return min(filter(None, [plain, self._fitter.with_floor(plain)]), key=self._cost)

    def _statistic(self, state: Array) -> float:
        return self._unit * self._loss.value(state)

    def _cost(self, fit: Floored) -> float:
        return fit.statistic + self._problem.price(fit.rank) + FLOOR_PRICE * bool(fit.floor)

    def _parameters(self, fit: Floored) -> int:
        return self._domain.degrees_of_freedom(fit.rank) + bool(fit.floor)

    def _taken(self, fit: Floored) -> Array:
        self.n_fitted = self._parameters(fit)
        return fit.state

    def _is_chance(self, gain: float, n_fitted: float) -> bool:
        """Whether the unrestricted fit gains over one of `n_fitted` parameters only as χ² would."""
        further = max(self._full_freedom - n_fitted, 1.0)
        return gain <= further + _DEVIATIONS * np.sqrt(2 * further)

    @cached_property
    def _full_freedom(self) -> float:
        return self._problem.degrees_of_freedom(self._problem.erm)

    def _fits_expectations(self, fit: Floored) -> bool:
        """Least squares is noisier than the likelihood, so this catches only a clear misfit."""
        risk = self._problem.risk
        gain = risk.value(fit.state) - risk.value(self._problem.erm)
        shots = self._data.expectations[2]
        return self._is_chance(gain * shots.sum(), self._parameters(fit))

    def _passes_test(self, fit: Floored) -> bool:
        """A state with a parameter for each expectation cannot be tested, and may be invented."""
        n_fitted = self._parameters(fit)
        is_testable = n_fitted < self._data.n_measured
        return is_testable and (self._data.p_value(fit.state, n_fitted) or 0.0) >= REFUTED

    def _is_very_mixed(self, full: Array) -> bool:
        """Whether it lies well inside the set of states, where no boundary holds its noise."""
        dim = self._domain.dim
        return self._domain.size(full) > dim / 2 and dim * inner(full, full) <= _LOW_PURITY

    def _shrunk(self, full: Array) -> Array:
        """For a very mixed state, the posterior mode under a normal prior on each expectation.

        The prior's variance is their mean square less the noise, as for James and Stein.
        """
        dim, self.n_fitted = self._domain.dim, self.degrees_of_freedom(full)
        if (
            not self._is_very_mixed(full)
            or (self._data.p_value(full, self.n_fitted) or 0.0) < REFUTED
        ):
            return full
        _, means, shots = self._data.expectations
        noise = (1 - means**2) / shots
        error = (
            np.sqrt(2 * np.sum(noise**2)) / noise.size
        )  # of the mean square, were there no signal
        prior = max(np.mean(means**2 - noise), error)
        loss = replace(self._loss, rest=Quadratic(ridge=dim / prior / self._unit))
        state = NativeSolver(Options()).solve(Problem(loss, self._domain)).point
        n_fitted = self.degrees_of_freedom(state) * np.mean(prior / (prior + noise))
        if (self._data.p_value(state, n_fitted) or 0.0) < REFUTED:
            return full
        self.n_fitted = n_fitted
        return state

    def path(self, chosen: Array) -> Path:
        states = {float(self._domain.size(own)): own for own in [*self._tried, chosen]}

        def at(rank: float, _: object) -> Solution:
            return Solution(states[rank], self._loss.value(states[rank]))

        return methods.family(self._problem, at, "rank").trace(np.array(sorted(states)))
