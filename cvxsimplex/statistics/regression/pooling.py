"""The default method: pool what several methods propose, and keep the best refit of each size."""

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import onto_simplex
from cvxsimplex.core.solution import Solution
from cvxsimplex.results.path import Path
from cvxsimplex.statistics.regression import criteria, methods
from cvxsimplex.statistics.regression.paths import over_solutions, size_grid
from cvxsimplex.statistics.regression.problem import Regression
from cvxsimplex.statistics.regression.trace import TraceRegression

# Short grids do for supports, since the methods complement each other.
_WEIGHTED_L1_COUNT = 10
_NEG_L2_GRID = np.geomspace(0.01, 0.5, 6)  # times the curvature

_DENSE_RANKS = 8  # up to this, every rank is tried
_RANK_GROWTH = 0.25  # from one rank to the next, after those
_CLEAR_GAIN = 4  # times its penalty: an eigenvalue that gains more is far above the noise
_NEARLY_EXACT = 1e3  # times the rounding of the risk
_TRIAL_STEPS = 20  # of a refit, after which the rank's gain is judged
_PROMISING_GAIN = 0.7  # of the rank's further penalty; under 1, as the refit is unfinished


def path(problem: Regression, sigma: float, values: Array | None) -> Path:
    """For each size, the least-risk refit of all that the methods propose up to that size."""
    if isinstance(problem, TraceRegression):
        fits = _fits_by_rank(problem)
    else:
        fits = _fits_by_support(problem)
    sizes = np.array([problem.domain.size(fit) for fit in fits])
    risks = problem.risks(fits)

    def best_within(size: float) -> Solution:
        is_allowed = sizes <= max(size, sizes.min())
        best = np.where(is_allowed, risks, np.inf).argmin()
        return Solution(fits[best], risks[best])

    if values is None:
        values = np.unique(sizes).astype(float)
    return over_solutions(problem, best_within, "size").trace(values)


def _fits_by_support(problem: Regression) -> list[Array]:
    paths = [
        methods.threshold(problem, 0.0, None),
        methods.weighted_l1(problem, 0.0, None, count=_WEIGHTED_L1_COUNT),
        methods.neg_l2(problem, 0.0, (problem.curvature or 1.0) * _NEG_L2_GRID),
    ]
    if problem.interpolates:
        exact = methods.dantzig(problem, 0.0, np.zeros(1))
        if exact.sizes[0] < problem.domain.size(problem.erm):  # or it is only a lumpier fit
            paths.append(exact)
    proposals = {problem.refit_key(x): x for path in paths for x in path.solutions[path.sizes > 0]}
    return problem.refit(list(proposals.values()))


def _fits_by_rank(problem: TraceRegression) -> list[Array]:
    """A matrix's refit depends on little but its rank, so thresholding alone proposes them all.

    Ranks are refitted from the last eigenvalue that is far above the noise. Lower ranks are only
    truncated.
    """
    domain = problem.domain
    eigenvalues, eigenvectors = domain.factor(problem.erm)
    full_rank = domain.size(problem.erm)
    unit = criteria.reliable_residual_sigma(problem) ** 2 / problem.n
    clear_rank = _clear_rank(problem, eigenvalues[:full_rank], unit)
    truncated = []
    if clear_rank > 1:
        for rank in size_grid(clear_rank - 1, _DENSE_RANKS, _RANK_GROWTH):
            kept = onto_simplex(eigenvalues, domain.total, rank)
            truncated.append(domain.compose(kept, eigenvectors))
    ranks = clear_rank - 1 + size_grid(full_rank - clear_rank + 1, _DENSE_RANKS, _RANK_GROWTH)
    refitted = _refit_while_promising(problem, ranks[:-1], unit)
    return [*truncated, *refitted, problem.erm]


def _clear_rank(problem: TraceRegression, eigenvalues: Array, unit: float) -> int:
    """How many eigenvalues are far above the noise; at least 1. `unit` is σ² / n, or NaN."""
    if problem.least_risk <= _NEARLY_EXACT * problem.rounding:
        return 1
    penalties = np.diff([problem.penalty(rank) for rank in range(eigenvalues.size + 1)])
    gains = problem.curvature * eigenvalues**2
    return max(1, int(np.count_nonzero(gains > _CLEAR_GAIN * penalties * unit)))


def _refit_while_promising(problem: TraceRegression, ranks: Array, unit: float) -> list[Array]:
    """Refit at rising ranks, until one gains less than its penalty or the fit is exact."""
    fits = []
    last_risk = np.inf
    last_rank = 0
    for rank in ranks:
        trial = problem.refit_rank(problem.erm, rank, _TRIAL_STEPS)
        trial_risk = problem.risk.value(trial)
        spare_rows = problem.n - problem.domain.degrees_of_freedom(rank)
        trial_unit = np.fmin(trial_risk / max(spare_rows, 1), unit)
        further_penalty = problem.penalty(rank) - problem.penalty(last_rank)
        if last_risk - trial_risk < _PROMISING_GAIN * trial_unit * further_penalty:
            fits.append(trial)
            break
        fits.append(problem.refit_rank(trial, rank))
        last_risk = problem.risk.value(fits[-1])
        last_rank = rank
        if last_risk <= problem.rounding or spare_rows <= 0:
            break
    return fits
