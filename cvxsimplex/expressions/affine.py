"""Affine expressions as matrices on the variables' real coordinates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix, dense
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.operators import coordinates
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.linear import Weights, constant, expand, is_linear, selection
from cvxsimplex.expressions.noise import CANCELLATION


class Coordinates:
    """The entries of some variables as one real vector; see `operators.coordinates`."""

    def __init__(self, variables: Sequence[cp.Variable]) -> None:
        self.variables = list(variables)
        ends = list(accumulate((v.size * (1 + v.is_complex()) for v in variables), initial=0))
        self.places = {v.id: slice(a, b) for v, a, b in zip(variables, ends, ends[1:])}
        self.size = ends[-1]

    @cached_property
    def is_boolean(self) -> Array:
        return self._mask(lambda variable: cx.discrete_entries(variable, "boolean"))

    @cached_property
    def is_integer(self) -> Array:
        """The coordinates that must be whole numbers, booleans included."""
        return self.is_boolean | self._mask(lambda own: cx.discrete_entries(own, "integer"))

    @cached_property
    def is_zero(self) -> Array:
        """The coordinates that the attributes diag, sparsity and imag hold at zero."""
        return ~self._mask(_free_entries)

    def _mask(self, entries: Callable[[cp.Variable], Array]) -> Array:
        return self.pack({variable.id: entries(variable) for variable in self.variables}) != 0

    def pack(self, values: dict[int, Any]) -> Array:
        kinds = (complex if v.is_complex() else float for v in self.variables)
        parts = (np.asarray(dense(values[v.id]), kind) for v, kind in zip(self.variables, kinds))
        return np.concatenate([np.empty(0), *map(coordinates, parts)])

    def unpack(self, point: Array) -> dict[int, Array]:
        """Views of `point`, by variable id."""
        return {
            v.id: point[self.places[v.id]]
            .view(complex if v.is_complex() else float)
            .reshape(v.shape)
            for v in self.variables
        }

    def embed(self, variable: cp.Variable, weights: Weights) -> Weights:
        """Real weights on the coordinates, from weights on one variable's entries."""
        if variable.is_complex():
            if isinstance(weights.matrix, np.ndarray):
                pairs = np.ascontiguousarray(np.conj(weights.scale * weights.matrix), complex)
                weights = Weights(1.0, pairs.view(float))
            else:
                weights = weights.then(sp.kron(sp.eye_array(variable.size), [[1, 1j]], "csr"))
        place, weights = self.places[variable.id], weights.real()
        if place.stop - place.start == self.size:
            return weights
        if isinstance(weights.matrix, np.ndarray) and len(weights.matrix) == 1:
            padded = np.zeros((1, self.size))
            padded[:, place] = weights.matrix
            return Weights(weights.scale, padded)
        return weights.then(selection(np.arange(place.start, place.stop), self.size))


def _free_entries(variable: cp.Variable) -> Array:
    """An array with ones in the real and imaginary parts that the variable's attributes allow."""
    unit = 1j if variable.is_imag() else 1 + 1j if variable.is_complex() else 1.0
    if variable.attributes["diag"]:
        return unit * np.broadcast_to(np.eye(variable.shape[-1]), variable.shape)
    entries = np.full(variable.shape, unit * (variable.sparse_idx is None))
    if variable.sparse_idx is not None:
        entries[variable.sparse_idx] = unit
    return entries


@dataclass(frozen=True)
class Affine:
    """weights @ coordinates + offset + Σ own weights @ atom, for the atoms in `rest`."""

    weights: Weights
    offset: Array
    rest: list[tuple[cp.Expression, Weights]]


def read_affine(expr: cp.Expression, space: Coordinates, part: complex = 1.0) -> Affine:
    """Read Re(part · expr)."""
    return _read(expr, Weights(part), expr.size, space)


def read_functional(expr: cp.Expression, row: Array, space: Coordinates) -> tuple[Any, float]:
    """Read Re(row @ expr), for an affine expression, as a slope and an offset."""
    if expr.is_constant():
        return 0.0, float((row @ constant(expr).ravel()).real)
    affine = _read(expr, Weights(1.0, row[None]), 1, space)
    slope = affine.weights.row()
    for atom, weights in affine.rest:
        variable = getattr(atom, "argument", None)
        if not isinstance(variable, cp.Variable) or atom.operator is None:
            raise Declined(f"{describe(atom)} cannot be read as a matrix")
        pulled = atom.operator.adjoint(weights.row().real)
        slope[space.places[variable.id]] += coordinates(pulled)
    return slope, float(affine.offset[0])


def _read(expr: cp.Expression, top: Weights, n_rows: int, space: Coordinates) -> Affine:
    found, offset, rest, seen = [], np.zeros(n_rows), [], set()
    for leaf, weights in expand(expr, top, stop=_is_long_list):
        if leaf.is_constant():
            offset += weights.of(constant(leaf).ravel()).real
        elif isinstance(leaf, cp.Variable) and leaf.id in space.places:
            found.append(space.embed(leaf, weights))
            seen.add(leaf.id)
        elif _is_long_list(leaf) and (stacked := _read_list(leaf, weights, space)):
            found.append(stacked.weights)
            offset += stacked.offset
        else:
            rest.append((leaf, weights))
    summed = total(found, n_rows, space.size)
    if len(found) > max(1, len(seen)):  # a variable that comes twice may cancel
        summed = _without_residue(summed, found, space.size)
    return Affine(summed, offset, rest)


def _without_residue(summed: Weights, parts: list[Weights], size: int) -> Weights:
    """Zero the coefficients that are only what rounding left of parts that cancel."""
    if summed.matrix is None:
        is_left = abs(summed.scale) > CANCELLATION * sum(abs(part.scale) for part in parts)
        return summed.times(is_left)
    first, *others = (abs(part.full(size)) for part in parts)
    matrix = summed.full(size)
    return Weights(1.0, matrix * (abs(matrix) > CANCELLATION * sum(others, first)))


def _is_long_list(expr: cp.Expression) -> bool:
    return isinstance(expr, cx.Hstack) and expr.ndim == 1 and len(expr.args) > 8 and is_linear(expr)


def _read_list(expr: cp.Expression, weights: Weights, space: Coordinates) -> Affine | None:
    """Read many stacked expressions, such as traces, one at a time, which is far cheaper."""
    found, offset = [], 0.0
    for part in (1, -1j) if expr.is_complex() else (1,):
        own = weights.times(np.conj(part)).real()
        if own.scale == 0:
            continue
        pieces = [read_affine(arg, space, part) for arg in expr.args]
        if any(piece.rest for piece in pieces):
            return None
        found.append(own.then(stack([piece.weights.full(space.size) for piece in pieces])))
        offset = offset + own.of(np.concatenate([piece.offset for piece in pieces]))
    return Affine(total(found, 0, space.size), np.asarray(offset), []) if found else None


def total(parts: list[Weights], n_rows: int, size: int) -> Weights:
    if len(parts) == 1:
        return parts[0]
    if not parts:
        return Weights(1.0, sp.csr_array((n_rows, size)))
    if all(part.matrix is None for part in parts):
        return Weights(sum(part.scale for part in parts))
    first, *others = (part.full(size) for part in parts)
    return Weights(1.0, sum(others, first))


def stack(matrices: list[Matrix]) -> Matrix:
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        return np.vstack(matrices)
    return sp.vstack([sp.csr_array(matrix) for matrix in matrices], format="csr")
