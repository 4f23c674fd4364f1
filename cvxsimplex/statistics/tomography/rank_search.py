"""The default state from counts.

Outcomes that a pure state forbids carry most of what is known of its fidelity, and only the
likelihood weighs them so. The candidates are the likeliest states of low rank, each with and
without a floor of white noise. They are compared by

    −2 log-likelihood + the criterion's penalty for the rank (+ FLOOR_PENALTY, with a floor).

The best is kept only if the likeliest of all states, the full fit, does no better than its further
parameters would by chance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.solution import Solution
from cvxsimplex.results.path import Path
from cvxsimplex.statistics.regression.paths import over_solutions
from cvxsimplex.statistics.regression.trace import TraceRegression
from cvxsimplex.statistics.tomography.counts import Counts
from cvxsimplex.statistics.tomography.figures_of_merit import purity_of
from cvxsimplex.statistics.tomography.floored_rank import FlooredFit, FlooredFitter, leading_factor
from cvxsimplex.statistics.tomography.likelihood import chi_squared_scale, likeliest, posterior_mode
from cvxsimplex.statistics.tomography.shared_seed import without_shared_error

FLOOR_LEVEL = 0.01  # two-sided, so half of it is the chance of a floor under a state with none
FLOOR_PENALTY = float(chdtri(1, FLOOR_LEVEL))
REFUTED = 0.01  # the p-value under which a simple state gives way to the best of all states

# benchmarks/tune.py derives these.
_EIGENVALUE_GAP = 2.0  # the least ratio of two eigenvalues between which a rank may end
_CHANCE_DEVIATIONS = 1.5  # of χ², up to which a gain is put down to chance
_LOW_PURITY = 2.4  # times that of I / m; a state drawn uniformly has 2


@dataclass(frozen=True, eq=False)
class FittedState:
    state: Array
    n_fitted: float  # free parameters


@dataclass(frozen=True, eq=False)
class SharedSeed:
    """A candidate showed that all the bases were simulated with one seed; fit these instead."""

    corrected: Counts


class RankSearch:
    """`problem` is least squares on the same data, which gives starts and degrees of freedom."""

    def __init__(self, data: Counts, problem: TraceRegression) -> None:
        self._data = data
        self._problem = problem
        self._domain = problem.domain
        self._loss = data.likelihood()
        self._fitter = FlooredFitter(self._loss, chi_squared_scale(data))
        self._tried: list[Array] = []

    def run(self, max_rank: int | None) -> FittedState | SharedSeed:
        if max_rank is not None:
            return self._counted(self._likeliest_within(max_rank))
        if not self._data.are_whole:  # without the numbers of shots, nothing can be tested
            return self._counted(likeliest(self._data))
        return self._select()

    def path(self, chosen: Array) -> Path:
        """The candidates that were tried, by rank."""
        states = {float(self._domain.size(state)): state for state in [*self._tried, chosen]}

        def solution_at(rank: float) -> Solution:
            return Solution(states[rank], self._loss.value(states[rank]))

        return over_solutions(self._problem, solution_at, "rank").trace(np.array(sorted(states)))

    def _likeliest_within(self, rank: int) -> Array:
        full = likeliest(self._data)
        if self._domain.size(full) <= rank:
            return full
        starts = (self._problem.best_within(rank), full)
        fits = (self._fit_near(start, rank) for start in starts)
        return min(fits, key=lambda fit: fit.statistic).state

    def _select(self) -> FittedState | SharedSeed:
        best = self._candidate(self._problem.erm, rank=1)
        if not best.floor and self._fits_expectations(best) and self._passes_test(best):
            return self._accepted(best)  # nothing points to a mixed state, so the rest is spared
        if shared_seed := self._shared_seed(best):
            return shared_seed
        full = likeliest(self._data)
        self._tried.append(full)
        gap_ranks = self._ranks_at_gaps(full)
        best = self._best_of_higher_ranks(best, full, gap_ranks)
        if best.rank > 1 and (shared_seed := self._shared_seed(best)):
            return shared_seed
        if best.rank in gap_ranks and self._stands_against(full, best) and self._passes_test(best):
            return self._accepted(best)
        return self._shrunk_if_very_mixed(full)

    def _shared_seed(self, fit: FlooredFit) -> SharedSeed | None:
        corrected = without_shared_error(self._data, fit.state)
        return None if corrected is None else SharedSeed(corrected)

    def _ranks_at_gaps(self, full: Array) -> list[int]:
        """Those up to m / 2 after which the eigenvalues of the full fit drop."""
        eigenvalues = self._domain.spectrum(full)
        ranks = range(1, self._domain.dim // 2 + 1)
        return [r for r in ranks if eigenvalues[r - 1] > _EIGENVALUE_GAP * eigenvalues[r]]

    def _best_of_higher_ranks(self, best: FlooredFit, full: Array, ranks: list[int]) -> FlooredFit:
        for rank in ranks:
            if rank == 1:
                continue
            if self._problem.penalty(rank) > self._criterion(best) - self._fitter.statistic(full):
                break  # it would lose even with the likelihood of the full fit
            best = min(best, self._candidate(full, rank), key=self._criterion)
        return best

    def _candidate(self, start: Array, rank: int) -> FlooredFit:
        """The better of the fits with and without a floor."""
        plain = self._fit_near(start, rank)
        self._tried.append(plain.state)
        floored = self._fitter.with_floor(plain)
        return plain if floored is None else min(plain, floored, key=self._criterion)

    def _fit_near(self, start: Array, rank: int) -> FlooredFit:
        return self._fitter.fit(leading_factor(self._domain, start, rank))

    def _criterion(self, fit: FlooredFit) -> float:
        floor_penalty = FLOOR_PENALTY if fit.floor else 0.0
        return fit.statistic + self._problem.penalty(fit.rank) + floor_penalty

    def _n_parameters(self, fit: FlooredFit) -> int:
        of_rank = self._domain.degrees_of_freedom(fit.rank)
        return of_rank + 1 if fit.floor else of_rank

    def _accepted(self, fit: FlooredFit) -> FittedState:
        return FittedState(fit.state, self._n_parameters(fit))

    def _counted(self, state: Array) -> FittedState:
        """With the free parameters of its rank."""
        return FittedState(state, self._problem.n_parameters(state))

    # The tests of a candidate.

    def _stands_against(self, full: Array, fit: FlooredFit) -> bool:
        if fit.floor and self._is_very_mixed(full):
            return False  # a floor is then no simpler than the rest
        gain = fit.statistic - self._fitter.statistic(full)
        n_fitted = self._n_parameters(fit)
        # Above a floor the boundary holds the full fit less, and more of its parameters count.
        if fit.floor and gain <= self._problem.n_parameters(full) - n_fitted:
            return True
        return self._is_chance(gain, n_fitted)

    def _fits_expectations(self, fit: FlooredFit) -> bool:
        """Least squares is noisier than the likelihood, so this catches only a clear misfit."""
        gain = self._problem.risk.value(fit.state) - self._problem.least_risk
        return self._is_chance(gain * self._data.pooled.shots.sum(), self._n_parameters(fit))

    def _is_chance(self, gain: float, n_fitted: float) -> bool:
        """Whether the unrestricted fit gains over one of `n_fitted` parameters only as χ² would."""
        further = max(self._full_degrees_of_freedom - n_fitted, 1.0)
        return gain <= further + _CHANCE_DEVIATIONS * np.sqrt(2 * further)

    @cached_property
    def _full_degrees_of_freedom(self) -> float:
        return self._problem.degrees_of_freedom(self._problem.erm)

    def _passes_test(self, fit: FlooredFit) -> bool:
        """A state with a parameter for each expectation cannot be tested, and may be invented."""
        is_testable = self._n_parameters(fit) < self._data.n_measured
        return is_testable and self._explains_counts(self._accepted(fit))

    def _explains_counts(self, fitted: FittedState) -> bool:
        p_value = self._data.p_value(fitted.state, fitted.n_fitted)
        return p_value is not None and p_value >= REFUTED

    # When no candidate passes.

    def _is_very_mixed(self, full: Array) -> bool:
        """Whether it lies well inside the set of states, where no boundary holds its noise."""
        dim = self._domain.dim
        return self._domain.size(full) > dim / 2 and dim * purity_of(full) <= _LOW_PURITY

    def _shrunk_if_very_mixed(self, full: Array) -> FittedState:
        unshrunk = self._counted(full)
        if not self._is_very_mixed(full) or not self._explains_counts(unshrunk):
            return unshrunk
        state, kept_share = posterior_mode(self._data)
        shrunk = FittedState(state, self._problem.n_parameters(state) * kept_share)
        return shrunk if self._explains_counts(shrunk) else unshrunk
