"""The default state from counts.

Outcomes that a pure state forbids carry most of what is known of its fidelity, and only the
likelihood weighs them so. The best of the `Candidates` is kept only if the likeliest of all states,
the full fit, does no better than its further parameters would by chance.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.statistics.regression.trace import TraceRegression, rank_penalty
from cvxsimplex.statistics.tomography.candidates import Candidates, FittedState
from cvxsimplex.statistics.tomography.counts import Counts
from cvxsimplex.statistics.tomography.floored_rank import FlooredFit, root_of_state
from cvxsimplex.statistics.tomography.likelihood import (
    effective_parameters,
    maximise,
    posterior_mode,
)
from cvxsimplex.statistics.tomography.shared_seed import without_shared_error

REFUTED = 0.01  # the p-value under which a simple state gives way to the best of all states

_ASYMMETRIC_STARTS = 3

# benchmarks/tune.py derives these.
_EIGENVALUE_GAP = 2.0  # the least ratio of two eigenvalues between which a rank may end
_CHANCE_DEVIATIONS = 1.5  # of χ², up to which a gain is put down to chance
_LOW_PURITY = 2.4  # times that of I / m; a state drawn uniformly has 2


@dataclass(frozen=True, eq=False)
class SharedSeed:
    """A candidate showed that all the bases were simulated with one seed; fit these instead."""

    corrected: Counts


class RankSearch:
    """For any counts."""

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates
        self._data = candidates.data
        self._domain = candidates.domain

    def run(self, max_rank: int | None) -> FittedState | SharedSeed:
        if max_rank is not None:
            return self._candidates.accepted(self._likeliest_within(max_rank))
        if not self._data.are_whole:  # without the numbers of shots, nothing can be tested
            return self._candidates.accepted(self._full)
        return self._select()

    @cached_property
    def _maximum(self) -> Array:
        return maximise(self._data, self._candidates.options)

    @cached_property
    def _full(self) -> FlooredFit:
        return self._candidates.full(self._data.state_of(self._maximum))

    @cached_property
    def _full_degrees_of_freedom(self) -> float:
        return effective_parameters(self._data, self._maximum)

    def _likeliest_within(self, rank: int) -> FlooredFit:
        """Truncating the full fit keeps its symmetries, so mixtures of its columns start too."""
        if self._full.rank <= rank:
            return self._full
        root = self._full.factor
        rng = np.random.default_rng(0)
        mixtures = [self._domain.random_columns(rng, rank) for _ in range(_ASYMMETRIC_STARTS)]
        starts = [root, *(root @ mixture[: self._full.rank] for mixture in mixtures)]
        fits = (self._candidates.plain(start, rank) for start in starts)
        return min(fits, key=lambda fit: fit.statistic)

    def _select(self) -> FittedState | SharedSeed:
        return self._verdict_on(self._best_from(self._candidates.of_rank(self._full.factor, 1)))

    def _verdict_on(self, best: FlooredFit) -> FittedState:
        if (
            best.rank in self._ranks_at_gaps
            and self._stands_against_full(best)
            and self._passes_test(best)
        ):
            return self._candidates.accepted(best)
        return self._in_place_of_candidates()

    def _in_place_of_candidates(self) -> FittedState:
        return self._candidates.accepted(self._full)

    @cached_property
    def _ranks_at_gaps(self) -> list[int]:
        """Those up to m / 2 after which the eigenvalues of the full fit drop."""
        eigenvalues = self._full.spectrum
        ranks = range(1, self._domain.dim // 2 + 1)
        return [r for r in ranks if eigenvalues[r - 1] > _EIGENVALUE_GAP * eigenvalues[r]]

    def _best_from(self, best: FlooredFit) -> FlooredFit:
        """Of the candidate of rank one, and those of higher ranks."""
        criterion = self._candidates.criterion
        for rank in self._ranks_at_gaps:
            if rank == 1:
                continue
            if rank_penalty(self._domain, rank) > criterion(best) - self._full.statistic:
                break  # it would lose even with the likelihood of the full fit
            best = min(best, self._candidates.of_rank(self._full.factor, rank), key=criterion)
        return best

    # The tests of a candidate.

    def _stands_against_full(self, fit: FlooredFit) -> bool:
        if fit.floor and self._is_very_mixed:
            return False  # a floor is then no simpler than the rest
        gain = fit.statistic - self._full.statistic
        n_fitted = self._candidates.n_parameters(fit)
        # Above a floor the boundary holds the full fit less, and more of its parameters count.
        if fit.floor and gain <= self._candidates.n_parameters(self._full) - n_fitted:
            return True
        return self._is_chance(gain, n_fitted)

    def _is_chance(self, gain: float, n_fitted: float) -> bool:
        return _is_like_chi_squared(gain, self._full_degrees_of_freedom - n_fitted)

    def _passes_test(self, fit: FlooredFit) -> bool:
        """A state with a parameter for each expectation cannot be tested, and may be invented."""
        n_fitted = self._candidates.n_parameters(fit)
        return n_fitted < self._data.n_measured and self._explains_counts(
            FittedState(fit.state, n_fitted)
        )

    def _explains_counts(self, fitted: FittedState) -> bool:
        p_value = self._data.p_value(fitted.state, fitted.n_fitted)
        return p_value is None or p_value >= REFUTED

    @property
    def _is_very_mixed(self) -> bool:
        """Whether the full fit lies well inside the states, where no boundary holds its noise."""
        dim = self._domain.dim
        purity = self._full.spectrum @ self._full.spectrum
        return self._full.rank > dim / 2 and dim * purity <= _LOW_PURITY


class PauliRankSearch(RankSearch):
    """`problem` is least squares on the same data. It often spares the full fit."""

    _data: Counts

    def __init__(self, candidates: Candidates, problem: TraceRegression) -> None:
        super().__init__(candidates)
        self._problem = problem

    @cached_property
    def _least_squares_freedom(self) -> float:
        return self._problem.degrees_of_freedom(self._problem.erm)

    def _is_chance(self, gain: float, n_fitted: float) -> bool:
        """With many rare outcomes, least squares understates the likelihood's freedom."""
        by_least_squares = _is_like_chi_squared(gain, self._least_squares_freedom - n_fitted)
        return by_least_squares or super()._is_chance(gain, n_fitted)

    def _select(self) -> FittedState | SharedSeed:
        best = self._candidates.of_rank(root_of_state(self._domain, self._problem.erm), rank=1)
        if not best.floor and self._fits_expectations(best) and self._passes_test(best):
            return self._candidates.accepted(best)  # nothing points to a mixed state
        if shared_seed := self._shared_seed(best):
            return shared_seed
        best = self._best_from(best)
        if best.rank > 1 and (shared_seed := self._shared_seed(best)):
            return shared_seed
        return self._verdict_on(best)

    def _shared_seed(self, fit: FlooredFit) -> SharedSeed | None:
        corrected = without_shared_error(self._data, fit.state)
        return None if corrected is None else SharedSeed(corrected)

    def _fits_expectations(self, fit: FlooredFit) -> bool:
        """Least squares is noisier than the likelihood, so this catches only a clear misfit."""
        gain = self._problem.risk.value(fit.state) - self._problem.least_risk
        n_fitted = self._candidates.n_parameters(fit)
        further = self._least_squares_freedom - n_fitted
        return _is_like_chi_squared(gain * self._data.pooled.shots.sum(), further)

    def _in_place_of_candidates(self) -> FittedState:
        """The full fit, shrunk if it is very mixed."""
        unshrunk = super()._in_place_of_candidates()
        if not self._is_very_mixed or not self._explains_counts(unshrunk):
            return unshrunk
        state, kept_share = posterior_mode(self._data, self._candidates.options)
        shrunk = FittedState(state, self._problem.n_parameters(state) * kept_share)
        if not self._explains_counts(shrunk):
            return unshrunk
        self._candidates.full(state)  # for the path
        return shrunk


def _is_like_chi_squared(gain: float, degrees_of_freedom: float) -> bool:
    """Whether a fit with so many further parameters gains only what it would by chance."""
    mean = max(degrees_of_freedom, 1.0)
    return bool(gain <= mean + _CHANCE_DEVIATIONS * np.sqrt(2 * mean))
