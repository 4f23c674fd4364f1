"""A dictionary of atoms, to which the mixed norm can be restricted."""

from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.mixed_norm import gauge, joined, no_factors, unit_columns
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
        self.shape = (as_count("rows", shape[0]), as_count("columns", shape[1]))
        self.U, self.V = no_factors(self.shape)

    def __len__(self) -> int:
        n_rows, n_columns = self.shape
        return n_rows * n_columns + self.U.shape[1]

    def add(self, u: ArrayLike, v: ArrayLike) -> Self:
        """Add the atom uvᵀ, or one for each pair of columns; return the dictionary.

        An atom's scale does not matter. Expressions that were built earlier do not change.
        """
        U = _as_columns("u", u)
        V = _as_columns("v", v)
        if (len(U), len(V)) != self.shape or U.shape[1] != V.shape[1]:
            raise InputError(f"u and v must have lengths {self.shape}, and equally many columns.")
        is_nonzero = U.any(axis=0) & V.any(axis=0)
        if not is_nonzero.all():
            raise InputError("An atom must not be zero.")
        self.U, self.V = joined([(self.U, self.V), (U, V)])
        return self

    def best_atom(self, Z: ArrayLike, gamma: float) -> tuple[Array, Array, float]:
        """The atom (u, v), of either sign, with the largest ⟨Z, uvᵀ⟩ / θ(u, v), and that ratio."""
        matrix = as_array("Z", Z, (2,))
        gamma = as_number("gamma", gamma, zero_ok=True)
        if matrix.shape != self.shape:
            raise InputError(f"Z has shape {matrix.shape}, but the dictionary has {self.shape}.")
        n_rows, n_columns = self.shape
        i, j = np.unravel_index(np.abs(matrix).argmax(), self.shape)
        best_one_sparse = (unit_columns(n_rows, [i]), unit_columns(n_columns, [j]))
        U, V = joined([best_one_sparse, (self.U, self.V)])
        ratios = np.einsum("ik,ik->k", U, matrix @ V) / (gauge(U, gamma) * gauge(V, gamma))
        best = np.abs(ratios).argmax()
        sign = np.copysign(1.0, ratios[best])
        return sign * U[:, best], V[:, best], float(abs(ratios[best]))


def _as_columns(name: str, data: ArrayLike) -> Array:
    array = as_array(name, data, (1, 2))
    return array.reshape(len(array), -1)
