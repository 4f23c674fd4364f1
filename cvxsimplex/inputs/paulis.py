"""Pauli labels as bit masks."""

from collections.abc import Iterable

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.memory import require_memory

_BYTES_PER_ENTRY = 16 * 16  # a solve holds about sixteen complex matrices
_MAX_COUNTED_QUBITS = 200  # so that the number of bytes stays finite


def parse_labels(
    labels: Iterable[object], letters: str = "IXYZ", name: str = "label"
) -> tuple[Array, Array, int]:
    """Return the bit masks of the X and Z factors of each label, and the number of qubits.

    The leftmost letter is the highest bit, and Y sets it in both. Case and spaces do not matter.
    """
    spellings = _checked_spellings(labels, letters, name)
    n_qubits = len(spellings[0])
    dim = 2.0 ** min(n_qubits, _MAX_COUNTED_QUBITS)
    require_memory(f"A state of {n_qubits} qubits", _BYTES_PER_ENTRY * dim**2)
    codes = np.frombuffer("".join(spellings).encode(), np.uint8).reshape(-1, n_qubits)
    bits = 1 << np.arange(n_qubits)[::-1]
    is_y = codes == ord("Y")
    x_masks = ((codes == ord("X")) | is_y) @ bits
    z_masks = ((codes == ord("Z")) | is_y) @ bits
    return x_masks, z_masks, n_qubits


def normal_spelling(label: str) -> str:
    """In capitals, without spaces."""
    return "".join(label.split()).upper()


def _checked_spellings(labels: Iterable[object], letters: str, name: str) -> list[str]:
    if isinstance(labels, str) or not hasattr(labels, "__iter__"):
        raise InputError(f"Pass the {name}s as a list of strings, such as ['XZ', 'YY'].")
    given = list(labels)
    if not given:
        raise InputError(f"There is no {name}; pass at least one.")
    spellings = [normal_spelling(label) if isinstance(label, str) else "" for label in given]
    for label, spelling in zip(given, spellings):
        if not spelling or spelling.strip(letters):
            raise InputError(f"The {name} {label!r} must be a string of the letters {letters}.")
        if len(spelling) != len(spellings[0]):
            raise InputError(f"The {name}s {given[0]!r} and {label!r} differ in length.")
    return spellings
