"""Measured expectations of Pauli matrices."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.pauli import PauliOperator


@dataclass(frozen=True, eq=False)
class Expectations:
    """`values` leave out those of the identity, which are 1 for every state."""

    paulis: PauliOperator
    values: Array
    sigma: float | None  # the noise level, if the user gave it
    of_identity: Array

    @property
    def n_measured(self) -> int:
        """The number of distinct Pauli matrices, other than I."""
        return np.unique(self.paulis.x_masks * self.paulis.dim + self.paulis.z_masks).size

    def p_value(self, state: Array, n_fitted: float) -> float | None:
        """By χ², which needs the noise level."""
        if not self.sigma:
            return None
        chi_squared = np.sum((self.paulis.forward(state) - self.values) ** 2) / self.sigma**2
        degrees_of_freedom = max(self.values.size - min(n_fitted, self.n_measured), 1)
        return float(chdtrc(degrees_of_freedom, chi_squared))

    def drawn_from(self, state: Array, sigma: float, rng: np.random.Generator) -> "Expectations":
        noise = sigma * rng.standard_normal(self.values.size)
        return replace(self, values=self.paulis.forward(state) + noise)
