"""Pauli labels as bit masks."""

from typing import Any

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.memory import require_memory


def require_qubits(n_qubits: int) -> None:
    """A solve holds about sixteen complex matrices."""
    require_memory(f"A state of {n_qubits} qubits", 16 * 16 * 4.0 ** min(n_qubits, 200))


def parse_labels(
    labels: Any, letters: str = "IXYZ", name: str = "label"
) -> tuple[Array, Array, int]:
    """Return the bit masks of the X and Z factors of each label, and the number of qubits.

    The leftmost letter is the highest bit. Case and spaces do not matter.
    """
    if isinstance(labels, str) or not hasattr(labels, "__iter__"):
        raise InputError(f"Pass the {name}s as a list of strings, such as ['XZ', 'YY'].")
    given = list(labels)
    if not given:
        raise InputError(f"There is no {name}; pass at least one.")
    cleaned = ["".join(own.split()).upper() if isinstance(own, str) else "" for own in given]
    for original, label in zip(given, cleaned):
        if not label or label.strip(letters):
            raise InputError(f"The {name} {original!r} must be a string of the letters {letters}.")
        if len(label) != len(cleaned[0]):
            raise InputError(f"The {name}s {given[0]!r} and {original!r} differ in length.")
    n_qubits = len(cleaned[0])
    require_qubits(n_qubits)
    codes = np.frombuffer("".join(cleaned).encode(), np.uint8).reshape(-1, n_qubits)
    bits, is_y = 1 << np.arange(n_qubits)[::-1], codes == ord("Y")
    return ((codes == ord("X")) | is_y) @ bits, ((codes == ord("Z")) | is_y) @ bits, n_qubits
