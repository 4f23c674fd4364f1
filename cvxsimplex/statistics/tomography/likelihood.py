"""The likeliest state for counts, and a shrunk one for states that are very mixed."""

from dataclasses import replace

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.errors import LimitWarning, warn
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.statistics.tomography.counts import Counts

_NOMINAL_SHOTS = 1e7  # for frequencies; it sets only how far a descent goes


def likeliest(data: Counts, max_rank: int | None = None) -> Array:
    """The maximum-likelihood state. Under a limit on the rank, the maximum is a local one."""
    constraints = () if max_rank is None else (MaxSize(max_rank),)
    problem = Problem(data.likelihood(), _states(data), constraints=constraints)
    solution = NativeSolver(Options()).solve(problem)
    if solution.status != Status.OPTIMAL and max_rank is None:
        warn("The likelihood's maximum was not reached to full accuracy.", LimitWarning)
    return solution.point


def chi_squared_scale(data: Counts) -> float:
    """The factor from `Counts.likelihood` to −2 log-likelihood."""
    return 2 * (data.table.sum() if data.are_whole else _NOMINAL_SHOTS)


def posterior_mode(data: Counts) -> tuple[Array, float]:
    """The mode under a normal prior on each expectation, and the share of them that it keeps.

    The prior's variance v is their mean square less the noise, as for James and Stein. Their
    squares sum to m‖ρ‖² − 1, so the prior adds m‖ρ‖² / v to −2 log-likelihood.
    """
    means = data.pooled.means
    noise = (1 - means**2) / data.pooled.shots
    standard_error = np.sqrt(2 * np.sum(noise**2)) / noise.size  # of v, were there no signal
    prior_variance = max(np.mean(means**2 - noise), standard_error)
    prior = Quadratic(ridge=data.dim / prior_variance / chi_squared_scale(data))
    problem = Problem(replace(data.likelihood(), rest=prior), _states(data))
    state = NativeSolver(Options()).solve(problem).point
    return state, np.mean(prior_variance / (prior_variance + noise))


def _states(data: Counts) -> SpectraplexDomain:
    return SpectraplexDomain(data.dim, is_complex=True)
