"""The counts of outcomes in Pauli bases, and ways to draw them anew."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.losses import Composite, negative_log_likelihood
from cvxsimplex.core.operators import Operator, RankOneOperator
from cvxsimplex.core.pauli import BasisOperator, PauliOperator, walsh_hadamard
from cvxsimplex.statistics.tomography import goodness
from cvxsimplex.statistics.tomography.counted import Counted
from cvxsimplex.statistics.tomography.readout import Misread, Readout

_SEEN_PER_BASIS = 20  # outcomes, under which their kets take less time than the whole table
_MAX_KET_ENTRIES = 2**25
_CALIBRATION_DRAWS = 20
# By a basis letter's x and z bits, and then the outcome: the bra that it measures.
_HALF = np.sqrt(0.5)
_BRAS = np.array(
    [
        [np.eye(2), np.eye(2)],
        [[[_HALF, _HALF], [_HALF, -_HALF]], [[_HALF, -1j * _HALF], [_HALF, 1j * _HALF]]],
    ]
)


@dataclass(frozen=True, eq=False)
class PooledMeans:
    """Each measured Pauli matrix but I, with its mean and its shots over all the bases."""

    paulis: PauliOperator
    means: Array
    shots: Array


@dataclass(frozen=True, eq=False)
class Counts(Counted):
    """`table[outcome, basis]`, with the leftmost letter and bit on the first Kronecker factor."""

    bases: BasisOperator
    table: Array
    readout: Readout | None = None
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
    def has_few_shots(self) -> bool:
        """Whether there are fewer shots than outcomes."""
        return self.are_whole and bool(self.table.sum() < self.table.size)

    @property
    def true_table(self) -> Array:
        """With the mean effect of readout errors undone."""
        return self.table if self.readout is None else self.readout.inverse(self.table)

    @cached_property
    def _distinct_paulis(self) -> tuple[Array, Indices]:
        """Their keys, and the place among them of each that a basis measures."""
        paulis = self.bases.paulis
        keys = paulis.x_masks * self.dim + paulis.z_masks
        is_measured = np.bincount(keys) > 0
        return np.flatnonzero(is_measured), (np.cumsum(is_measured) - 1)[keys]

    @cached_property
    def _shots_of_distinct(self) -> Array:
        return np.bincount(self._distinct_paulis[1], np.tile(self.shots, self.dim))

    @property
    def shots_of_paulis(self) -> Array:
        """For each Pauli matrix that each basis measures, its shots over all the bases."""
        return self._shots_of_distinct[self._distinct_paulis[1]].reshape(self.table.shape)

    @cached_property
    def pooled(self) -> PooledMeans:
        keys, places = self._distinct_paulis
        # The identity has the least key.
        sums = np.bincount(places, walsh_hadamard(self.true_table).ravel())[1:]
        shots = self._shots_of_distinct[1:]
        x_masks, z_masks = np.divmod(keys[1:], self.dim)
        return PooledMeans(PauliOperator(x_masks, z_masks, self.dim), sums / shots, shots)

    @property
    def n_measured(self) -> int:
        """The number of distinct Pauli matrices, other than I."""
        return self.pooled.means.size

    @property
    def _operator(self) -> Operator:
        return self.bases if self.readout is None else Misread(self.bases, self.readout)

    def likelihood(self) -> Composite:
        frequencies = self.table / self.table.sum()
        n_seen = np.count_nonzero(self.table)
        is_sparse = n_seen < min(_SEEN_PER_BASIS, self.dim / 4) * self.table.shape[1]
        if self.readout is None and is_sparse and n_seen * self.dim <= _MAX_KET_ENTRIES:
            return negative_log_likelihood(self._seen_outcomes, frequencies[self.table > 0])
        return negative_log_likelihood(self._operator, frequencies.ravel())

    @cached_property
    def _seen_outcomes(self) -> RankOneOperator:
        outcomes, bases = self.table.nonzero()
        paulis = self.bases.paulis  # the last that a basis measures has all its letters
        x_masks = paulis.x_masks.reshape(self.table.shape)[-1, bases]
        z_masks = paulis.z_masks.reshape(self.table.shape)[-1, bases]
        bras = np.ones((outcomes.size, 1), complex)
        for bit in range(self.dim.bit_length() - 1):
            of_qubit = _BRAS[x_masks >> bit & 1, z_masks >> bit & 1, outcomes >> bit & 1]
            bras = (of_qubit[:, :, None] * bras[:, None, :]).reshape(outcomes.size, -1)
        return RankOneOperator(bras, is_complex=True)

    def probabilities(self, state: Array) -> Array:
        """Of each entry of the table, within its basis."""
        return self._operator.forward(state).reshape(self.table.shape)

    def p_value(self, state: Array, n_fitted: float) -> float | None:
        if not self.is_testable:
            return None
        n_determined = min(n_fitted, self.n_measured)
        probabilities = self.probabilities(state)
        return goodness.p_value(self.table, probabilities, n_determined, self._excesses(state))

    def _excesses(self, state: Array) -> list[float]:
        """Draws of the deviance that the calibration's own noise causes."""
        if self.readout is None or not self.readout.has_shots:
            return [0.0]
        true = self.bases.forward(state).reshape(self.table.shape).clip(0)
        expected = self.readout.forward(true) * self.shots
        rng = np.random.default_rng(0)
        draws = (self.readout.resampled(rng).forward(true) for _ in range(_CALIBRATION_DRAWS))
        return [goodness.deviance(expected, probabilities) for probabilities in draws]

    def resampled(self, rng: np.random.Generator) -> "Counts":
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
        readout = None if self.readout is None else self.readout.resampled(rng)
        return replace(self, table=table.astype(float), readout=readout)
