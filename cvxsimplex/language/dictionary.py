"""A dictionary of atoms, to which the mixed norm can be restricted."""

from typing import Any

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.mixed_norm import gauge, joined, unit_columns
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.inputs.numbers import as_count, as_number


class OneSparseDictionary:
    """All the atoms eᵢeⱼᵀ of matrices of a shape, never stored, and any atoms uvᵀ added to them.

    Attributes:
        U: The left factors of the added atoms, as columns.
        V: Their right factors.
    """

    def __init__(self, shape: tuple[int, int]) -> None:
        if np.shape(shape) != (2,):
            raise InputError(f"shape must be a pair (rows, columns), not {shape!r}.")
        self.shape = as_count("rows", shape[0]), as_count("columns", shape[1])
        self.U, self.V = np.empty((self.shape[0], 0)), np.empty((self.shape[1], 0))

    def __len__(self) -> int:
        return self.shape[0] * self.shape[1] + self.U.shape[1]

    def add(self, u: Any, v: Any) -> "OneSparseDictionary":
        """Add the atom uvᵀ, or one for each pair of columns; return the dictionary.

        An atom's scale does not matter. Expressions that were built earlier do not change.
        """
        U, V = (as_array(*own, (1, 2)) for own in (("u", u), ("v", v)))
        U, V = U.reshape(len(U), -1), V.reshape(len(V), -1)
        if (len(U), len(V)) != self.shape or U.shape[1] != V.shape[1]:
            raise InputError(f"u and v must have lengths {self.shape}, and equally many columns.")
        if not (U.any(axis=0) & V.any(axis=0)).all():
            raise InputError("An atom must not be zero.")
        self.U, self.V = joined([(self.U, self.V), (U, V)])
        return self

    def best_atom(self, Z: Any, gamma: float) -> tuple[Array, Array, float]:
        """The atom (u, v), of either sign, with the largest ⟨Z, uvᵀ⟩ / θ(u, v), and that ratio."""
        Z, gamma = as_array("Z", Z, (2,)), as_number("gamma", gamma, zero_ok=True)
        if Z.shape != self.shape:
            raise InputError(f"Z has shape {Z.shape}, but the dictionary has {self.shape}.")
        i, j = np.unravel_index(np.abs(Z).argmax(), Z.shape)
        U, V = joined(
            [(unit_columns(len(Z), [i]), unit_columns(Z.shape[1], [j])), (self.U, self.V)]
        )
        ratios = np.einsum("ik,ik->k", U, Z @ V) / (gauge(U, gamma) * gauge(V, gamma))
        best = np.abs(ratios).argmax()
        return np.copysign(1.0, ratios[best]) * U[:, best], V[:, best], float(abs(ratios[best]))
