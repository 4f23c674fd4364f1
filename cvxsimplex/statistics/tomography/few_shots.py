"""Many bases with a shot or a few each, so that most outcomes are never seen.

The likeliest of all states then fits mostly noise, and no test has the power to refute a candidate.
So ranks are tried in turn, for as long as the criterion falls. Any fit is biased toward a lower
fidelity there, by more than resampling shows, so intervals also cover an estimate that has no bias.
"""

import numpy as np
from scipy.special import ndtri

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.pauli import walsh_hadamard
from cvxsimplex.statistics.tomography.candidates import Candidates, FittedState
from cvxsimplex.statistics.tomography.counts import Counts
from cvxsimplex.statistics.tomography.floored_rank import FlooredFit

_SPARE_COLUMNS = 6  # beyond a rank, in the fit that starts it; they remove false minima
_STEPS_OF_START = 25
_UNSEEN_SHOTS = 8.0  # two of the weightiest, each wrong by the most that it can be
_RANK_GROWTH = 1.5
_LARGEST_SHARE = 1 / 2  # of the dimension: a rank from which the full fit is taken


def select_by_criterion(candidates: Candidates, max_rank: int | None) -> FittedState:
    """With `max_rank`, the likeliest state that is found within that rank."""
    dim = candidates.domain.dim
    if max_rank is not None:
        rank = min(max_rank, dim)
        return candidates.accepted(candidates.plain(_start(candidates, rank), rank))
    root = _start(candidates, 1)
    best: FlooredFit = candidates.of_rank(root, 1)
    while not candidates.options.expired:
        rank = max(best.rank + 1, round(_RANK_GROWTH * best.rank))
        if rank > _LARGEST_SHARE * dim:
            return candidates.accepted(candidates.full())
        if 2 * rank > root.shape[1]:
            root = _start(candidates, 2 * rank)
        fit = candidates.of_rank(root, rank)
        if candidates.criterion(fit) >= candidates.criterion(best):
            break
        best = fit
    return candidates.accepted(best)


def _start(candidates: Candidates, rank: int) -> Array:
    """A rough root, with its longest columns first."""
    domain = candidates.domain
    columns = domain.random_columns(
        np.random.default_rng(0), min(rank + _SPARE_COLUMNS, domain.dim)
    )
    rough = candidates.fitter.fit(columns, floor=0.5, max_steps=_STEPS_OF_START)
    left, singular_values, _ = np.linalg.svd(rough.factor, full_matrices=False)
    return left * singular_values


def direct_interval(data: Counts, ket: Array, level: float) -> Array:
    """For the fidelity to a pure state, from the measured expectations alone.

    With t the target's expectations, and y the state's, F = (1 + (m − 1) R) / m for the ratio
    R = Σ t y / Σ t² over all Pauli matrices but I. Both sums are taken over the measured ones, each
    divided by its chance to be measured in so many random bases. The variance is taken between the
    bases.
    """
    dim = data.dim
    paulis = data.bases.paulis
    t = paulis.forward(np.outer(ket, ket.conj())).reshape(dim, -1)
    t[0] = 0.0  # the identity
    n_qubits = dim.bit_length() - 1
    n_bases_of_each = 3.0 ** (n_qubits - np.bitwise_count(np.arange(dim)))[:, None]
    chances = 1 - (1 - t.shape[1] / 3.0**n_qubits) ** n_bases_of_each
    weights = t / (chances * data.shots_of_paulis)
    numerators = np.sum(weights * walsh_hadamard(data.true_table), axis=0)
    denominators = np.sum(weights * t, axis=0) * data.shots
    if not denominators.any():
        return np.array([0.0, 1.0])
    ratio = numerators.sum() / denominators.sum()
    residuals = numerators - ratio * denominators
    # A few bases may carry most of the weight, and by chance show none of their errors.
    unseen = _UNSEEN_SHOTS * np.max(denominators / data.shots) ** 2
    error = np.sqrt(residuals @ residuals + unseen) / denominators.sum()
    ends = ratio + ndtri((1 + level) / 2) * error * np.array([-1, 1])
    return (1 + (dim - 1) * ends) / dim
