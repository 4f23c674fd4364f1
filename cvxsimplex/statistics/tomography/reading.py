"""Users' count dictionaries and lists of expectations, checked and put in arrays."""

import re
from collections.abc import Iterable, Iterator, Mapping
from numbers import Integral
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from cvxsimplex.core.errors import ModelWarning, warn
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.pauli import BasisOperator, PauliOperator
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.inputs.labels import rows_like
from cvxsimplex.inputs.numbers import as_number
from cvxsimplex.inputs.paulis import normal_spelling, parse_labels
from cvxsimplex.statistics.tomography.counts import Counts
from cvxsimplex.statistics.tomography.expectations import Expectations

OutcomeCounts: TypeAlias = Mapping[str, float] | Mapping[int, float]
CountsByBasis: TypeAlias = Mapping[str, OutcomeCounts]

_BYTES_PER_COUNT = 100.0  # through all the arrays that a fit keeps for the table
_HEXADECIMAL = 16
_IMAGINARY_ROUNDING = 1e-6
_MAX_EXPECTATION = 4.0  # in magnitude; noise, if its level is given, may explain more
_NOISE_DEVIATIONS = 6  # by which noise may move an expectation
_IDENTITY_TOLERANCE = 0.2  # by which the identity's expectation may miss 1, beside the noise


def read_counts(counts: CountsByBasis, reverse_bases: bool = False) -> Counts:
    """Bases that are spelled twice are added up, and those with no shots are left out."""
    is_nested = isinstance(counts, Mapping) and all(
        hasattr(outcomes, "items") for outcomes in counts.values()
    )
    if not is_nested:
        raise ValueError("counts must look like {'XZ': {'01': 512, '10': 488}, ...}.")
    x_masks, z_masks, n_qubits = parse_labels(counts, "XYZ", "basis label")
    if reverse_bases:
        x_masks, z_masks, _ = parse_labels([label[::-1] for label in counts])
    dim = 2**n_qubits
    require_memory(f"The table of {len(counts)} bases", _BYTES_PER_COUNT * dim * len(counts))
    keys, columns = np.unique(x_masks * dim + z_masks, return_inverse=True)
    table = np.zeros((dim, keys.size))
    row_of = _OutcomeRows(n_qubits)
    for column, (basis, outcomes) in zip(columns, counts.items()):
        numbers = _checked_counts(basis, outcomes)
        if numbers:
            rows = [row_of[outcome] for outcome, _ in outcomes.items()]
            table[:, column] += np.bincount(rows, numbers, dim)
    has_shots = table.any(axis=0)
    if not has_shots.any():
        raise ValueError("All the counts are zero.")
    x_masks, z_masks = np.divmod(keys[has_shots], dim)
    return Counts(BasisOperator.of(x_masks, z_masks, dim), table[:, has_shots])


def _checked_counts(basis: str, outcomes: OutcomeCounts) -> list[float]:
    numbers = [number for _, number in outcomes.items()]  # a pandas Series has no `values()`
    if all(type(number) is int and number >= 0 for number in numbers):
        return numbers
    return [as_number(f"A count in basis {basis!r}", number, zero_ok=True) for number in numbers]


class _OutcomeRows(dict[object, int]):
    """The number that each bit string spells, parsed once."""

    def __init__(self, n_qubits: int) -> None:
        self._n_qubits = n_qubits

    def __missing__(self, outcome: object) -> int:
        self[outcome] = self._parse(outcome)
        return self[outcome]

    def _parse(self, outcome: object) -> int:
        text = "".join(outcome.split()).lower() if isinstance(outcome, str) else ""
        if len(text) == self._n_qubits and not text.strip("01"):
            return int(text, 2)
        number = int(text, _HEXADECIMAL) if re.fullmatch("0x[0-9a-f]+", text) else outcome
        if isinstance(number, Integral) and 0 <= int(number) < 2**self._n_qubits:
            return int(number)
        raise ValueError(
            f"The outcome {outcome!r} must be a string of {self._n_qubits} bits, or the whole "
            "number that they spell in binary."
        )


def read_expectations(
    labels: Iterable[str], expectations: ArrayLike, sigma: float | None
) -> Expectations:
    labels = list(labels) if isinstance(labels, Iterator) else labels
    x_masks, z_masks, n_qubits = parse_labels(labels)
    y = as_array("expectations", _in_order_of(labels, expectations), (1,), complex_ok=True)
    if np.abs(y.imag).max() > _IMAGINARY_ROUNDING:
        raise ValueError("Expectations of Pauli matrices are real; these are not Hermitian data.")
    if np.abs(y).max() > max(_MAX_EXPECTATION, 1 + _NOISE_DEVIATIONS * (sigma or 0.0)):
        raise ValueError("Expectations lie between −1 and 1; divide counts or percentages first.")
    if y.size != x_masks.size:
        raise ValueError(f"There are {x_masks.size} labels but {y.size} expectations.")
    is_informative = (x_masks | z_masks) > 0
    if not is_informative.any():
        raise ValueError("Every label is the identity, which says nothing about the state.")
    paulis = PauliOperator(x_masks[is_informative], z_masks[is_informative], 2**n_qubits)
    return Expectations(paulis, y.real[is_informative], sigma, y.real[~is_informative])


def _in_order_of(labels: Iterable[str], expectations: Any) -> object:
    """Match a Series to the labels: by Pauli label where its index holds those, else by row."""
    index = list(expectations.index) if hasattr(expectations, "reindex") else []
    if not index or not all(map(_is_pauli_label, index)):
        return rows_like(labels, "expectations", expectations)
    wanted = [normal_spelling(label) for label in labels]
    given = [normal_spelling(label) for label in index]
    if wanted == given:
        return expectations
    has_repeats = len(set(given)) < len(given)
    if has_repeats or sorted(wanted) != sorted(given):
        raise ValueError("The index of expectations does not match the labels one to one.")
    return expectations.set_axis(given)[wanted]


def _is_pauli_label(key: object) -> bool:
    return isinstance(key, str) and not key.upper().strip("IXYZ ")


def warn_if_unnormalised(data: Expectations, sigma: float | None) -> None:
    """The identity's expectation is 1 in every state, so it shows a wrong scale."""
    tolerance = _IDENTITY_TOLERANCE + _NOISE_DEVIATIONS * (sigma or 0.0)
    if (np.abs(data.of_identity - 1) > tolerance).any():
        warn(
            f"The identity's expectation is {data.of_identity[0]:.3g}, and not 1. If all "
            "the expectations are scaled alike, divide them by it.",
            ModelWarning,
        )
