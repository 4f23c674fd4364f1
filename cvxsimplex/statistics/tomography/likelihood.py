"""The likeliest state for counts, and a shrunk one for states that are very mixed."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.errors import LimitWarning, warn
from cvxsimplex.core.operators import Mixed
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.statistics.regression.trace import TraceRegression
from cvxsimplex.statistics.tomography.counted import Counted
from cvxsimplex.statistics.tomography.counts import Counts


def likeliest(data: Counted, options: Options, max_rank: int | None = None) -> Array:
    """The maximum-likelihood state. Under a limit on the rank, the maximum is a local one."""
    return data.state_of(maximise(data, options, max_rank))


def maximise(data: Counted, options: Options, max_rank: int | None = None) -> Array:
    """The point at which `data.likelihood()` is least."""
    constraints = () if max_rank is None else (MaxSize(max_rank),)
    problem = Problem(data.likelihood(), data.states, constraints=constraints)
    solution = NativeSolver(options).solve(problem, finish=False)
    if solution.status == Status.INACCURATE and max_rank is None:
        warn("The likelihood's maximum was not reached to full accuracy.", LimitWarning)
    return solution.point


def effective_parameters(data: Counted, maximum: Array) -> float:
    """The degrees of freedom of the least squares that agree with the likelihood to second order.

    With p̂ the probabilities at the maximum, those are Σ f (p / p̂ − 2)², for the frequencies f.
    """
    loss = data.likelihood()
    roots = np.sqrt(-loss.weights)
    fitted = np.where(roots > 0, loss.operator.forward(maximum), 1.0)
    operator = Mixed(sp.diags_array(roots / fitted, format="csr"), loss.operator)
    return TraceRegression.on(operator, 2 * roots, data.dim).degrees_of_freedom(maximum)


def posterior_mode(data: Counts, options: Options) -> tuple[Array, float]:
    """The mode under a normal prior on each expectation, and the share of them that it keeps.

    The prior's variance v is their mean square less the noise, as for James and Stein. Their
    squares sum to m‖ρ‖² − 1, so the prior adds m‖ρ‖² / v to −2 log-likelihood.
    """
    means = data.pooled.means
    noise = (1 - means**2) / data.pooled.shots
    standard_error = np.sqrt(2 * np.sum(noise**2)) / noise.size  # of v, were there no signal
    prior_variance = max(np.mean(means**2 - noise), standard_error)
    prior = Quadratic(ridge=data.dim / prior_variance / data.chi_squared_scale)
    problem = Problem(replace(data.likelihood(), rest=prior), data.states)
    state = NativeSolver(options).solve(problem, finish=False).point
    return state, np.mean(prior_variance / (prior_variance + noise))
