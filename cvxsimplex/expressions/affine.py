"""Affine expressions as matrices on the variables' real coordinates."""

from collections.abc import Sequence
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Coefficients, Matrix
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.operators import coordinates
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.custom import operator_on_variable
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.linear import WeightedNode, constant, expand, is_linear
from cvxsimplex.expressions.matrices import magnitudes, only_entries_above
from cvxsimplex.expressions.noise import CANCELLATION
from cvxsimplex.expressions.weights import Weights

_MAX_SHORT_LIST = 8  # expressions in an `hstack`; a longer one is read one expression at a time


@dataclass(frozen=True)
class Affine:
    """weights @ coordinates + offset + Σ W @ atom, over the pairs (atom, W) in `rest`."""

    weights: Weights
    offset: Array
    rest: list[WeightedNode]

    @property
    def is_one_atom(self) -> bool:
        """Whether all that varies is one atom in `rest`."""
        matrix = self.weights.matrix
        return len(self.rest) == 1 and matrix is not None and matrix.size == 0


def parts_of(expr: cp.Expression) -> tuple[complex, ...]:
    """The factors u for which Re(u · expr) is the real part and, if any, the imaginary part."""
    return (1, -1j) if expr.is_complex() else (1,)


def read_affine(expr: cp.Expression, space: Coordinates, part: complex = 1.0) -> Affine:
    """Read Re(part · expr)."""
    return _read(expr, Weights(part), expr.size, space)


def read_as_matrix(expr: cp.Expression, space: Coordinates, part: complex = 1.0) -> Affine:
    """`read_affine`, which is declined if any atom is left in `rest`."""
    affine = read_affine(expr, space, part)
    if affine.rest:
        atom, _ = affine.rest[0]
        raise _not_a_matrix(atom)
    return affine


def read_functional(
    expr: cp.Expression, row: Array, space: Coordinates
) -> tuple[Coefficients, float]:
    """Read Re(row @ expr), for an affine expression, as a gradient and an offset."""
    if expr.is_constant():
        return 0.0, float((row @ constant(expr).ravel()).real)
    affine = _read(expr, Weights(1.0, row[None]), 1, space)
    gradient = affine.weights.row()
    for atom, weights in affine.rest:
        if (operator := operator_on_variable(atom)) is None:
            raise _not_a_matrix(atom)
        place = space.places[atom.argument.id]
        gradient[place] += coordinates(operator.adjoint(weights.row().real))
    return gradient, float(affine.offset[0])


def _not_a_matrix(atom: cp.Expression) -> Declined:
    return Declined(f"{describe(atom)} cannot be read as a matrix")


def _read(expr: cp.Expression, root_weights: Weights, n_rows: int, space: Coordinates) -> Affine:
    terms = []
    offset = np.zeros(n_rows)
    rest = []
    variable_ids = set()
    for leaf, weights in expand(expr, root_weights, stop=_is_long_list):
        if leaf.is_constant():
            offset += weights.of(constant(leaf).ravel()).real
        elif isinstance(leaf, cp.Variable) and leaf.id in space.places:
            terms.append(space.embed(leaf, weights))
            variable_ids.add(leaf.id)
        elif _is_long_list(leaf) and (stacked := _read_list(leaf, weights, space)):
            terms.append(stacked.weights)
            offset += stacked.offset
        else:
            rest.append((leaf, weights))
    summed = total(terms, n_rows, space.size)
    may_cancel = len(terms) > max(1, len(variable_ids))  # a variable may have come twice
    if may_cancel:
        summed = _without_residue(summed, terms, space.size)
    return Affine(summed, offset, rest)


def _without_residue(summed: Weights, terms: list[Weights], size: int) -> Weights:
    """Zero the coefficients that are only what rounding left of terms that cancel."""
    if summed.matrix is None:
        residue = CANCELLATION * sum(abs(term.scale) for term in terms)
        return summed if abs(summed.scale) > residue else summed.times(0)
    first, *others = (magnitudes(term.full(size)) for term in terms)
    residues = CANCELLATION * sum(others, first)
    return Weights(1.0, only_entries_above(summed.full(size), residues))


def _is_long_list(expr: cp.Expression) -> bool:
    if not isinstance(expr, cx.Hstack):
        return False
    return expr.ndim == 1 and len(expr.args) > _MAX_SHORT_LIST and is_linear(expr)


def _read_list(expr: cx.Hstack, weights: Weights, space: Coordinates) -> Affine | None:
    """Read many stacked expressions, such as traces, one at a time, which is far cheaper."""
    terms = []
    offset: Coefficients = 0.0
    for part in parts_of(expr):
        part_weights = weights.times(np.conj(part)).real()
        if part_weights.scale == 0:
            continue
        pieces = [read_affine(arg, space, part) for arg in expr.args]
        if any(piece.rest for piece in pieces):
            return None
        matrix = stack([piece.weights.full(space.size) for piece in pieces])
        terms.append(part_weights.then(matrix))
        offset = offset + part_weights.of(np.concatenate([piece.offset for piece in pieces]))
    if not terms:
        return None
    return Affine(total(terms, 0, space.size), np.asarray(offset), [])


def total(parts: list[Weights], n_rows: int, size: int) -> Weights:
    """The sum of some weights with `size` columns; `n_rows` rows of zeros if there are none."""
    if len(parts) == 1:
        return parts[0]
    if not parts:
        return Weights(1.0, sp.csr_array((n_rows, size)))
    if all(part.matrix is None for part in parts):
        return Weights(sum(part.scale for part in parts))
    first, *others = (part.full(size) for part in parts)
    return Weights(1.0, sum(others, first))


def stack(matrices: Sequence[Matrix]) -> Matrix:
    """One above the other, and dense only if they all are."""
    dense_matrices = [matrix for matrix in matrices if isinstance(matrix, np.ndarray)]
    if len(dense_matrices) == len(matrices):
        return np.vstack(dense_matrices)
    return sp.vstack([sp.csr_array(matrix) for matrix in matrices], format="csr")
