"""The counts of outcomes in Pauli bases, and ways to draw them anew."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.losses import Composite, negative_log_likelihood
from cvxsimplex.core.pauli import BasisOperator, PauliOperator, walsh_hadamard
from cvxsimplex.statistics.tomography import goodness

_WHOLE_TOLERANCE = 1e-6  # within which a count is a whole number


@dataclass(frozen=True, eq=False)
class PooledMeans:
    """Each measured Pauli matrix but I, with its mean and its shots over all the bases."""

    paulis: PauliOperator
    means: Array
    shots: Array


@dataclass(frozen=True, eq=False)
class Counts:
    """`table[outcome, basis]`, with the leftmost letter and bit on the first Kronecker factor."""

    bases: BasisOperator
    table: Array
    is_corrected: bool = False  # for a seed that all the bases shared

    @property
    def dim(self) -> int:
        return len(self.table)

    @property
    def shots(self) -> Array:
        """Of each basis."""
        return self.table.sum(axis=0)

    @property
    def has_equal_shots(self) -> bool:
        return bool(np.ptp(self.shots) == 0)

    @property
    def are_whole(self) -> bool:
        """Whether they are numbers of shots, as opposed to frequencies."""
        return bool(np.allclose(self.table, np.rint(self.table), rtol=0, atol=_WHOLE_TOLERANCE))

    @cached_property
    def pooled(self) -> PooledMeans:
        paulis = self.bases.paulis
        keys, places = np.unique(paulis.x_masks * self.dim + paulis.z_masks, return_inverse=True)
        # The identity has the least key.
        sums = np.bincount(places, walsh_hadamard(self.table).ravel())[1:]
        shots = np.bincount(places, np.tile(self.shots, self.dim))[1:]
        x_masks, z_masks = np.divmod(keys[1:], self.dim)
        return PooledMeans(PauliOperator(x_masks, z_masks, self.dim), sums / shots, shots)

    @property
    def n_measured(self) -> int:
        """The number of distinct Pauli matrices, other than I."""
        return self.pooled.means.size

    def likelihood(self) -> Composite:
        """The negative log-likelihood of a state, for one shot."""
        return negative_log_likelihood(self.bases, self.table.ravel() / self.table.sum())

    def probabilities(self, state: Array) -> Array:
        """Of each entry of the table, within its basis."""
        return self.bases.forward(state).reshape(self.table.shape)

    def p_value(self, state: Array, n_fitted: float) -> float | None:
        """By the deviance, which needs the numbers of shots."""
        if not self.are_whole:
            return None
        n_determined = min(n_fitted, self.n_measured)
        return goodness.p_value(self.table, self.probabilities(state), n_determined)

    def resampled(self, rng: np.random.Generator) -> "Counts":
        """Drawn from the observed frequencies."""
        # Half a shot is spread over all outcomes, since one that was never seen may still occur.
        return self._drawn(self.table + 0.5 / self.dim, rng)

    def drawn_from(self, state: Array, rng: np.random.Generator) -> "Counts":
        return self._drawn(np.maximum(self.probabilities(state), 0.0), rng)

    def drawn_with_one_seed(self, state: Array, rng: np.random.Generator) -> "Counts":
        """As a simulator draws them when all bases share their uniform random numbers."""
        cumulative = np.cumsum(np.maximum(self.probabilities(state), 0.0), axis=0)
        levels, places = np.unique(cumulative / cumulative[-1], return_inverse=True)
        n_shots = round(self.table[:, 0].sum())
        n_below_level = np.cumsum(rng.multinomial(n_shots, np.diff(levels, prepend=0)))
        cumulative_counts = n_below_level[places].reshape(cumulative.shape)
        return replace(self, table=np.diff(cumulative_counts, axis=0, prepend=0.0))

    def _drawn(self, weights: Array, rng: np.random.Generator) -> "Counts":
        shots = np.rint(self.shots).astype(np.int64)
        probabilities = weights / weights.sum(axis=0)
        table = rng.multinomial(shots, probabilities.T).T
        return replace(self, table=table.astype(float))
