"""The entries of a problem's variables as one real vector."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Mask, Matrix, dense
from cvxsimplex.core.operators import coordinates
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.linear import selection
from cvxsimplex.expressions.weights import Weights


class Coordinates:
    """The entries of some variables as one real vector; see `operators.coordinates`.

    Attributes:
        places: Each variable's slice of the vector, by variable id.
        size: The length of the vector.
    """

    def __init__(self, variables: Sequence[cp.Variable]) -> None:
        self.variables = list(variables)
        self.places: dict[int, slice] = {}
        self.size: int = 0
        for variable in variables:
            start = self.size
            self.size += 2 * variable.size if variable.is_complex() else variable.size
            self.places[variable.id] = slice(start, self.size)

    @cached_property
    def is_boolean(self) -> Mask:
        return self._mask(lambda variable: cx.discrete_entries(variable, "boolean"))

    @cached_property
    def is_integer(self) -> Mask:
        """The coordinates that must be whole numbers, booleans included."""
        is_declared = self._mask(lambda variable: cx.discrete_entries(variable, "integer"))
        return self.is_boolean | is_declared

    @cached_property
    def is_zero(self) -> Mask:
        """The coordinates that the attributes diag, sparsity and imag hold at zero."""
        return ~self._mask(_free_entries)

    def _mask(self, entries: Callable[[cp.Variable], Array]) -> Mask:
        return self.pack({variable.id: entries(variable) for variable in self.variables}) != 0

    def pack(self, values: Mapping[int, Matrix]) -> Array:
        """The point with these values, which are given by variable id."""
        parts: list[Array] = [np.empty(0)]
        for variable in self.variables:
            value: Array = np.asarray(dense(values[variable.id]), dtype_of(variable))
            parts.append(coordinates(value))
        return np.concatenate(parts)

    def unpack(self, point: Array) -> dict[int, Array]:
        """Views of `point`, by variable id."""
        values = {}
        for variable in self.variables:
            entries: Array = point[self.places[variable.id]].view(dtype_of(variable))
            values[variable.id] = entries.reshape(variable.shape)
        return values

    def embed(self, variable: cp.Variable, weights: Weights) -> Weights:
        """Real weights on the coordinates, from weights on one variable's entries."""
        if variable.is_complex():
            weights = _on_real_and_imaginary_parts(weights, variable.size)
        weights = weights.real()
        place = self.places[variable.id]
        if place.stop - place.start == self.size:
            return weights
        if isinstance(weights.matrix, np.ndarray):
            padded = np.zeros((len(weights.matrix), self.size))
            padded[:, place] = weights.matrix
            return Weights(weights.scale, padded)
        return weights.then(selection(np.arange(place.start, place.stop), self.size))


def dtype_of(node: cp.Expression | cp.Constraint) -> type:
    return complex if node.is_complex() else float


def _on_real_and_imaginary_parts(weights: Weights, n_entries: int) -> Weights:
    """By Re(w z) = Re w · Re z − Im w · Im z."""
    if isinstance(weights.matrix, np.ndarray):
        pairs = np.ascontiguousarray(np.conj(weights.scale * weights.matrix), complex)
        return Weights(1.0, pairs.view(float))
    return weights.then(sp.kron(sp.eye_array(n_entries), [[1, 1j]], "csr"))


def _free_entries(variable: cp.Variable) -> Array:
    """An array with ones in the real and imaginary parts that the variable's attributes allow."""
    if variable.is_imag():
        free = 1j
    elif variable.is_complex():
        free = 1 + 1j
    else:
        free = 1.0
    if variable.attributes["diag"]:
        return free * np.broadcast_to(np.eye(variable.shape[-1]), variable.shape)
    if variable.sparse_idx is None:
        return np.full(variable.shape, free)
    entries = np.zeros(variable.shape, dtype=type(free))
    entries[variable.sparse_idx] = free
    return entries
