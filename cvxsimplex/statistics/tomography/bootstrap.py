"""Confidence intervals for a function of the state, from fits to data that is drawn anew.

Let t be the function's value at a scheme's fit to the real data, and q a quantile of its values at
the fits to the drawn data. The interval covers the basic interval, 2t − q, of every scheme, and
the percentile interval, q, of the first.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import LimitWarning, ModelWarning, warn
from cvxsimplex.core.options import Options
from cvxsimplex.runtime.parallel import run_jobs
from cvxsimplex.statistics.regression.fitting import FitSettings
from cvxsimplex.statistics.tomography.counts import Counts
from cvxsimplex.statistics.tomography.estimate import Data, Estimate, estimate
from cvxsimplex.statistics.tomography.expectations import Expectations
from cvxsimplex.statistics.tomography.few_shots import direct_interval
from cvxsimplex.statistics.tomography.figures_of_merit import Fidelity

Statistic: TypeAlias = Callable[[Array], float]
Draw: TypeAlias = Callable[[np.random.Generator], Data]

_LEAST_RESAMPLES = 2
_EXACT_SIGMA = 1e-6  # an estimate under this is the solver's error, and not noise


@dataclass(frozen=True, eq=False)
class _Scheme:
    """A way to draw new data, the settings that fit it, and their fit to the real data."""

    draw: Draw
    settings: FitSettings
    state: Array


@dataclass(frozen=True, eq=False)
class Bootstrap:
    """`fitted` is the estimate from the user's `data` under `settings`."""

    settings: FitSettings
    data: Data
    fitted: Estimate

    def check(self, rank: int) -> None:
        """Raise if the noise is unknown, and warn if the data does not determine the state."""
        data = self.data
        if isinstance(data, Expectations):
            if self.settings.sigma is None and (self.fitted.sigma or 0.0) < _EXACT_SIGMA:
                raise ValueError("The fit is exact, so the noise level is unknown; pass sigma.")
        elif not data.are_whole:
            raise ValueError("The bootstrap needs whole counts, not frequencies.")
        if data.n_measured < self.fitted.n_fitted:
            warn(
                f"{data.n_measured} expectations do not determine a state of rank {rank}. "
                "The interval covers the noise, but not the other states that fit as well.",
                ModelWarning,
            )

    def interval(
        self, statistic: Statistic, level: float, resamples: int, options: Options
    ) -> Array:
        """Its lower and upper end. At a time limit, they come from the resamples so far."""
        quiet = replace(options, verbose=False, n_jobs=1, seed=0)
        schemes = self._schemes(quiet)
        estimates = np.array([statistic(scheme.state) for scheme in schemes])
        for_few_shots = self._ends_for_few_shots(statistic, level, quiet)
        job = partial(_resample, schemes, statistic, options.seed, quiet)
        label = "resamples" if options.verbose else None
        answers = run_jobs(
            job, range(resamples), options.n_jobs, label, lambda _: not options.expired
        )
        values = [answer for answer in answers if answer is not None]
        if len(values) < _LEAST_RESAMPLES:
            raise TimeoutError("time_limit passed before two resamples were fitted.")
        if len(values) < resamples:
            warn(f"time_limit left {len(values)} of the {resamples} resamples.", LimitWarning)
        quantiles = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
        basic = 2 * estimates - quantiles
        percentile = quantiles[:, 0]
        ends = np.concatenate([basic.ravel(), percentile, for_few_shots])
        return np.array([ends.min(), ends.max()])

    def _ends_for_few_shots(self, statistic: Statistic, level: float, options: Options) -> Array:
        """The default can miss weak components, and the likeliest state invents some."""
        data = self.data
        if not (isinstance(data, Counts) and data.has_few_shots):
            return np.empty(0)
        if isinstance(statistic, Fidelity) and statistic.root.shape[1] == 1:
            return direct_interval(data, statistic.root[:, 0], level)
        fits = (estimate(FitSettings(method), data, options) for method in ("auto", "mle"))
        return np.array([statistic(fit.state) for fit in fits])

    def _schemes(self, options: Options) -> list[_Scheme]:
        """The first has the estimator's settings; the others guard against what it cannot see."""
        data = self.data
        settings = self.settings
        state = self.fitted.state
        if isinstance(data, Expectations):
            around_fit = partial(data.drawn_from, state, self.fitted.sigma or 0.0)
            return [
                _Scheme(around_fit, settings, state),
                *self._unselected(around_fit, "erm", options),
            ]
        from_fit = _Scheme(partial(data.drawn_from, state), settings, state)
        if isinstance(data, Counts) and data.has_few_shots:  # which give no frequencies to redraw
            return [from_fit]
        if settings.method != "auto":
            first = _Scheme(data.resampled, settings, state)
            return [first, *self._unselected(data.resampled, "erm", options)]
        # The default tests its fit, and in redrawn frequencies it would find the noise doubled.
        schemes = [from_fit, *self._unselected(data.resampled, "mle", options)]
        if isinstance(data, Counts) and data.has_equal_shots:
            schemes.append(_Scheme(partial(data.drawn_with_one_seed, state), settings, state))
        return schemes

    def _unselected(self, draw: Draw, method: str, options: Options) -> list[_Scheme]:
        """A scheme for the plain `method`, if the rank was selected; else none."""
        if self.settings.method in ("erm", "mle") or self.settings.max_size is not None:
            return []
        plain = FitSettings(method, sigma=self.fitted.sigma, refit=False)
        return [_Scheme(draw, plain, estimate(plain, self.data, options).state)]


def _resample(
    schemes: list[_Scheme], statistic: Statistic, seed: int, options: Options, number: int
) -> list[float] | None:
    """None if the time limit cut a fit short."""
    rng = np.random.default_rng([seed, number])
    fits = [estimate(scheme.settings, scheme.draw(rng), options) for scheme in schemes]
    return None if options.expired else [statistic(fit.state) for fit in fits]
