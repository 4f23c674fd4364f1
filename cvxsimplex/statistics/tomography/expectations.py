"""Measured expectations of Pauli matrices."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import chdtrc

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.pauli import PauliOperator
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.inputs.labels import rows_like
from cvxsimplex.inputs.paulis import parse_labels


@dataclass(frozen=True, eq=False)
class Expectations:
    """`values` leave out those of the identity, which are 1 for every state."""

    paulis: PauliOperator
    values: Array
    sigma: float | None
    of_identity: Array

    @classmethod
    def read(cls, labels: Any, expectations: Any, sigma: float | None) -> "Expectations":
        labels = list(labels) if isinstance(labels, Iterator) else labels
        x_masks, z_masks, n_qubits = parse_labels(labels)
        y = as_array("expectations", _by_label(labels, expectations), (1,), complex_ok=True)
        if np.abs(y.imag).max() > 1e-6:
            raise ValueError(
                "Expectations of Pauli matrices are real; these are not Hermitian data."
            )
        if np.abs(y).max() > max(4.0, 1 + 6 * (sigma or 0.0)):
            raise ValueError(
                "Expectations lie between −1 and 1; divide counts or percentages first."
            )
        if y.size != x_masks.size:
            raise ValueError(f"There are {x_masks.size} labels but {y.size} expectations.")
        informative = (x_masks | z_masks) > 0
        if not informative.any():
            raise ValueError("Every label is the identity, which says nothing about the state.")
        paulis = PauliOperator(x_masks[informative], z_masks[informative], 2**n_qubits)
        return cls(paulis, y.real[informative], sigma, y.real[~informative])

    @property
    def n_measured(self) -> int:
        return np.unique(self.paulis.x_masks * self.paulis.dim + self.paulis.z_masks).size

    def p_value(self, state: Array, n_fitted: float) -> float | None:
        """By χ², which needs the noise level."""
        if not self.sigma:
            return None
        misfit = np.sum((self.paulis.forward(state) - self.values) ** 2) / self.sigma**2
        return float(chdtrc(max(self.values.size - min(n_fitted, self.n_measured), 1), misfit))

    def drawn_from(self, state: Array, sigma: float, rng: np.random.Generator) -> "Expectations":
        noise = sigma * rng.standard_normal(self.values.size)
        return replace(self, values=self.paulis.forward(state) + noise)


def _by_label(labels: Any, expectations: Any) -> Any:
    """Match a Series to the labels: by Pauli label where its index holds those, else by row."""
    index = getattr(expectations, "index", None)
    own = list(index) if hasattr(expectations, "reindex") else []  # type: ignore[arg-type]
    if not own or not all(isinstance(key, str) and not key.upper().strip("IXYZ ") for key in own):
        return rows_like(labels, "expectations", expectations)
    wanted, given = (["".join(key.split()).upper() for key in keys] for keys in (labels, own))
    if wanted == given:
        return expectations
    if len(set(given)) < len(given) or sorted(wanted) != sorted(given):
        raise ValueError("The index of expectations does not match the labels one to one.")
    return expectations.set_axis(given)[wanted]
