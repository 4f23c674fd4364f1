"""Count dictionaries from measurements in Pauli bases."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.losses import Composite, negative_log_likelihood
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.pauli import BasisOperator, PauliOperator, walsh_hadamard
from cvxsimplex.inputs.numbers import as_number
from cvxsimplex.inputs.paulis import parse_labels
from cvxsimplex.statistics.tomography import goodness


@dataclass(frozen=True, eq=False)
class Counts:
    """`table[outcome, basis]`, with the leftmost letter and bit on the first Kronecker factor."""

    bases: BasisOperator
    table: Array
    is_corrected: bool = False  # for a seed that all the bases shared

    @classmethod
    def read(cls, counts: Any, reverse_bases: bool = False) -> "Counts":
        """Bases that are spelled twice are added up, and those with no shots are left out."""
        if not isinstance(counts, Mapping) or not all(
            hasattr(own, "items") for own in counts.values()
        ):
            raise ValueError("counts must look like {'XZ': {'01': 512, '10': 488}, ...}.")
        x_masks, z_masks, n_qubits = parse_labels(counts, "XYZ", "basis label")
        if reverse_bases:
            x_masks, z_masks, _ = parse_labels([label[::-1] for label in counts])
        dim = 2**n_qubits
        require_memory(f"The table of {len(counts)} bases", 100.0 * dim * len(counts))
        keys, columns = np.unique(x_masks * dim + z_masks, return_inverse=True)
        table, outcomes = np.zeros((dim, keys.size)), _Outcomes(n_qubits)
        for column, (basis, own) in zip(columns, counts.items()):
            values = [count for _, count in own.items()]
            if not all(type(count) is int and count >= 0 for count in values):
                values = [as_number(f"A count in basis {basis!r}", n, zero_ok=True) for n in values]
            table[:, column] += np.bincount(
                [outcomes[bits] for bits, _ in own.items()] or [0], values or [0], dim
            )
        used = table.any(axis=0)
        if not used.any():
            raise ValueError("All the counts are zero.")
        return cls(BasisOperator.of(keys[used] // dim, keys[used] % dim, dim), table[:, used])

    @cached_property
    def expectations(self) -> tuple[PauliOperator, Array, Array]:
        """Each Pauli matrix that was measured but I, its pooled mean, and its number of shots."""
        paulis, dim = self.bases.paulis, len(self.table)
        keys, places = np.unique(paulis.x_masks * dim + paulis.z_masks, return_inverse=True)
        sums = np.bincount(places, walsh_hadamard(self.table).ravel())[1:]
        shots = np.bincount(places, np.tile(self.table.sum(axis=0), dim))[1:]
        return PauliOperator(keys[1:] // dim, keys[1:] % dim, dim), sums / shots, shots

    @property
    def are_whole(self) -> bool:
        return bool(np.allclose(self.table, np.rint(self.table), rtol=0, atol=1e-6))

    def likelihood(self) -> Composite:
        return negative_log_likelihood(self.bases, self.table.ravel() / self.table.sum())

    @property
    def n_measured(self) -> int:
        return self.expectations[1].size

    def chances(self, state: Array) -> Array:
        return self.bases.forward(state).reshape(self.table.shape)

    def p_value(self, state: Array, n_fitted: float) -> float | None:
        """By the deviance, which needs the numbers of shots."""
        if not self.are_whole:
            return None
        return goodness.p_value(self.table, self.chances(state), min(n_fitted, self.n_measured))

    def resampled(self, rng: np.random.Generator) -> "Counts":
        # Half a shot is spread over all outcomes, since one that was never seen may still occur.
        return self._drawn(self.table + 0.5 / len(self.table), rng)

    def drawn_from(self, state: Array, rng: np.random.Generator) -> "Counts":
        return self._drawn(np.maximum(self.chances(state), 0.0), rng)

    @property
    def has_equal_shots(self) -> bool:
        return bool(np.ptp(self.table.sum(axis=0)) == 0)

    def drawn_with_one_seed(self, state: Array, rng: np.random.Generator) -> "Counts":
        """As a simulator draws them when all bases share their uniform random numbers."""
        ends = np.cumsum(np.maximum(self.chances(state), 0.0), axis=0)
        levels, places = np.unique(ends / ends[-1], return_inverse=True)
        below = np.cumsum(
            rng.multinomial(round(self.table[:, 0].sum()), np.diff(levels, prepend=0))
        )
        return replace(self, table=np.diff(below[places].reshape(ends.shape), axis=0, prepend=0.0))

    def _drawn(self, weights: Array, rng: np.random.Generator) -> "Counts":
        shots = np.rint(self.table.sum(axis=0)).astype(np.int64)
        table = rng.multinomial(shots, (weights / weights.sum(axis=0)).T).T
        return replace(self, table=table.astype(float))


class _Outcomes(dict):
    """The number of each bit string, parsed once."""

    def __init__(self, n_qubits: int) -> None:
        self._n_qubits = n_qubits

    def __missing__(self, key: Any) -> int:
        self[key] = self._number(key)
        return self[key]

    def _number(self, key: Any) -> int:
        text = "".join(key.split()).lower() if isinstance(key, str) else ""
        if len(text) == self._n_qubits and not text.strip("01"):
            return int(text, 2)
        number = int(text, 16) if re.fullmatch("0x[0-9a-f]+", text) else key
        if isinstance(number, Integral) and 0 <= int(number) < 2**self._n_qubits:
            return int(number)
        raise ValueError(
            f"The outcome {key!r} must be a string of {self._n_qubits} bits, or the whole number "
            "that they spell in binary."
        )
