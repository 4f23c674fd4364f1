"""The likeliest states of low rank, each with and without a floor of white noise.

They are compared by

    −2 log-likelihood + the criterion's penalty for the rank (+ FLOOR_PENALTY, with a floor).
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtri

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.status import Status
from cvxsimplex.results.path import Path
from cvxsimplex.statistics.regression.trace import rank_penalty
from cvxsimplex.statistics.tomography.counted import Counted
from cvxsimplex.statistics.tomography.floored_rank import (
    FlooredFit,
    FlooredFitter,
    leading_columns,
    root_of_state,
)
from cvxsimplex.statistics.tomography.likelihood import likeliest

FLOOR_LEVEL = 0.01  # two-sided, so half of it is the chance of a floor under a state with none
FLOOR_PENALTY = float(chdtri(1, FLOOR_LEVEL))


@dataclass(frozen=True, eq=False)
class FittedState:
    state: Array
    n_fitted: float  # free parameters


class Candidates:
    """Fits them, and remembers each for the path."""

    def __init__(self, data: Counted, options: Options) -> None:
        self.data = data
        self.domain = data.states
        self.options = options
        self.fitter = FlooredFitter(data.at_root(), data.chi_squared_scale, options)
        self._tried: dict[int, FlooredFit] = {}

    def of_rank(self, root: Array, rank: int) -> FlooredFit:
        """The better of the fits with and without a floor, from a root's leading columns."""
        plain = self.plain(root, rank)
        floored = self.fitter.with_floor(plain)
        if floored is None or self.criterion(plain) <= self.criterion(floored):
            return plain
        return self._remembered(floored)

    def plain(self, root: Array, rank: int) -> FlooredFit:
        return self._remembered(self.fitter.fit(leading_columns(root, rank)))

    def full(self, solution: Array | None = None) -> FlooredFit:
        """The likeliest of all states, which `solution` may give."""
        state = likeliest(self.data, self.options) if solution is None else solution
        root = root_of_state(self.domain, state)[:, : self.domain.size(state)]
        return self._remembered(FlooredFit(root, 0.0, self.fitter.statistic(root)))

    def criterion(self, fit: FlooredFit) -> float:
        floor_penalty = FLOOR_PENALTY if fit.floor else 0.0
        return fit.statistic + rank_penalty(self.domain, fit.rank) + floor_penalty

    def n_parameters(self, fit: FlooredFit) -> int:
        of_rank = self.domain.degrees_of_freedom(fit.rank)
        return of_rank + 1 if fit.floor else of_rank

    def accepted(self, fit: FlooredFit) -> FittedState:
        return FittedState(self._remembered(fit, is_new=False).state, self.n_parameters(fit))

    def path(self) -> Path:
        """The last that was tried or accepted at each rank. One with a floor has full rank."""
        ranks = np.array(sorted(self._tried))
        fits = [self._tried[rank] for rank in ranks]
        return Path(
            values=ranks.astype(float),
            solutions=np.array([fit.state for fit in fits]),
            sizes=ranks,
            objectives=np.array([fit.statistic for fit in fits]) / self.data.chi_squared_scale,
            statuses=[str(Status.OPTIMAL)] * ranks.size,
            spectra=np.array([fit.spectrum for fit in fits]),
            name="rank",
        )

    def _remembered(self, fit: FlooredFit, is_new: bool = True) -> FlooredFit:
        self._tried[self.domain.dim if fit.floor else fit.rank] = fit
        if self.options.verbose and is_new:
            print(f"rank {fit.rank}, floor {fit.floor:.3g}: −2 log-likelihood {fit.statistic:.1f}")
        return fit
