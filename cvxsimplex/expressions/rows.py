"""The linear constraints of a problem as bounds and rows, and the way back to their duals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxsimplex.core.arrays import Array, Indices, Mask, Matrix, dense
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.affine import (
    Affine,
    Coordinates,
    dtype_of,
    parts_of,
    read_affine,
    stack,
)
from cvxsimplex.expressions.bounds import BoundRows
from cvxsimplex.expressions.entrywise import single_entries
from cvxsimplex.expressions.linear import constant, is_linear
from cvxsimplex.expressions.matrices import Nonzeros, largest_by_row, nonzeros_by_row, rows_of
from cvxsimplex.expressions.noise import is_noise
from cvxsimplex.expressions.simplices import Simplices


class Oriented(NamedTuple):
    """The constraint sign · expr ≤ 0, or expr = 0."""

    expr: cp.Expression
    sign: float
    is_equality: bool


def oriented(constraint: cp.Constraint) -> Oriented | None:
    """None for a cone, or any other constraint that is not an equality or an inequality."""
    if isinstance(constraint, cx.Equality | cp.Zero):
        return Oriented(constraint.expr, 1.0, is_equality=True)
    if isinstance(constraint, cp.NonNeg):
        return Oriented(constraint.expr, -1.0, is_equality=False)
    if isinstance(constraint, cx.Inequality | cp.NonPos):
        return Oriented(constraint.expr, 1.0, is_equality=False)
    return None


def psd_variables(constraints: list[cp.Constraint]) -> list[cp.Variable]:
    """The variables B for which there is a constraint B ⪰ 0."""
    variables = []
    for constraint in constraints:
        if not isinstance(constraint, cp.PSD):
            continue
        expr = constraint.args[0]
        terms = expr.args if isinstance(expr, cx.AddExpression) else [expr]
        nonzero = [term for term in terms if not term.is_constant() or constant(term).any()]
        if len(nonzero) == 1 and isinstance(nonzero[0], cp.Variable) and nonzero[0].ndim == 2:
            variables.append(nonzero[0])
    return variables


@dataclass(frozen=True)
class Block:
    """Rows affine ≤ 0 (or = 0) from one constraint; row i belongs to its entry `entries[i]`.

    `source` is the constraint's place in its list. If it is complex, the rows are Re(part · expr).
    """

    source: int
    affine: Affine
    is_equality: bool
    entries: Indices
    part: complex = 1.0


def read_blocks(source: int, constraint: cp.Constraint, space: Coordinates) -> list[Block]:
    """The rows of a constraint; none if it is a cone. Atoms that are not linear stay in `rest`."""
    if (rows := oriented(constraint)) is None:
        return []
    return _without_noise(_read_rows(source, rows, space))


def _read_rows(source: int, rows: Oriented, space: Coordinates) -> list[Block]:
    expr = rows.expr
    entries = np.arange(expr.size)
    if expr.is_complex():
        return [
            Block(source, read_affine(expr, space, part), True, entries, part)
            for part in parts_of(expr)
        ]
    with np.errstate(invalid="ignore"):  # infinite limits
        affine = read_affine(expr, space, rows.sign)
    pieces = None if rows.is_equality else _linear_pieces(source, affine, space)
    return pieces or [Block(source, affine, rows.is_equality, entries)]


def _linear_pieces(source: int, affine: Affine, space: Coordinates) -> list[Block] | None:
    """Write |e| ≤ c, ‖e‖∞ ≤ c or max(e) ≤ c as rows in e."""
    if not affine.is_one_atom:
        return None
    atom, weights = affine.rest[0]
    is_entrywise = isinstance(atom, cp.abs) and weights.matrix is None
    is_scalar = atom.size == 1 and affine.offset.size == 1
    is_maximum = is_scalar and isinstance(atom, cp.norm_inf | cp.max)
    if not (is_entrywise or is_maximum):
        return None
    argument = atom.args[0]
    if not is_linear(argument) or argument.is_complex():
        return None
    weight = weights.row()[0].real
    if weight <= 0:
        return None
    entries = np.arange(argument.size) if is_entrywise else np.zeros(argument.size, dtype=np.intp)
    signs = (1,) if isinstance(atom, cp.max) else (1, -1)
    pieces = [read_affine(argument, space, sign * weight) for sign in signs]
    return [
        Block(source, replace(piece, offset=piece.offset + affine.offset), False, entries)
        for piece in pieces
    ]


def _without_noise(blocks: list[Block]) -> list[Block]:
    """The blocks of one constraint, with the rows that are rounding noise made 0 = 0."""
    affines = [block.affine for block in blocks]
    first_is_uniform = affines[0].weights.matrix is None or affines[0].offset.size == 1
    rows_have_one_size = len(blocks) == 1 and first_is_uniform
    if rows_have_one_size or any(affine.rest for affine in affines):
        return blocks
    sizes = np.concatenate([_largest_coefficients(affine) for affine in affines])
    limits = np.concatenate([affine.offset for affine in affines])
    is_nonzero = (sizes > 0) | (limits != 0)
    is_dropped = is_noise(sizes, limits) & is_nonzero
    if not is_dropped.any():
        return blocks
    return list(map(_with_rows_zeroed, blocks, np.split(is_dropped, len(blocks))))


def _largest_coefficients(affine: Affine) -> Array:
    scale = abs(affine.weights.scale)
    matrix = affine.weights.matrix
    if matrix is None:
        return np.full(affine.offset.size, scale)
    return scale * largest_by_row(matrix)


def _with_rows_zeroed(block: Block, is_zeroed: Mask) -> Block:
    weights = block.affine.weights.with_rows_scaled(np.where(is_zeroed, 0.0, 1.0))
    offset = np.where(is_zeroed, 0.0, block.affine.offset)
    return replace(block, affine=Affine(weights, offset, []))


class LinearSystem:
    """lower ≤ z ≤ upper and matrix @ z + offset ≤ 0, with equality in the rows `is_equality`.

    The blocks' rows with one nonzero become the bounds. The others are called general.
    """

    def __init__(self, blocks: list[Block], size: int, as_rows: Mask | None = None) -> None:
        """Limits on the coordinates in the mask `as_rows` stay rows, and do not become bounds."""
        self.blocks = blocks
        self.lower = np.full(size, -np.inf)
        self.upper = np.full(size, np.inf)
        self._bounds: list[tuple[Block, BoundRows]] = []
        self._general_rows: list[tuple[Block, Indices]] = []
        matrices: list[Matrix] = [np.empty((0, size))]
        for block in blocks:
            offset = block.affine.offset
            singles = _entries_of_bounds(block, size, as_rows)
            if singles.rows.size:
                bounds = BoundRows.of(singles, offset, block.is_equality)
                bounds.tighten(self.lower, self.upper)
                self._bounds.append((block, bounds))
            if singles.rows.size < offset.size:
                is_general = offset > -np.inf  # a row with an infinite limit says nothing
                is_general[singles.rows] = False
                self._general_rows.append((block, np.flatnonzero(is_general)))
                matrix = block.affine.weights.full(size)
                matrices.append(matrix if is_general.all() else rows_of(matrix, is_general))
        self.matrix = stack(matrices)
        self.offset = self.gather(lambda block: block.affine.offset)
        self.is_equality = self._rows_where(lambda block: block.is_equality)

    def gather(self, per_block: Callable[[Block], Array], empty: ArrayLike = ()) -> Array:
        """Stack, for the general rows, the arrays that a function gives for whole blocks."""
        pieces = [per_block(block)[rows] for block, rows in self._general_rows]
        return np.concatenate([empty, *pieces])

    def _rows_where(self, holds: Callable[[Block], bool]) -> Mask:
        pieces = [np.full(rows.size, holds(block)) for block, rows in self._general_rows]
        return np.concatenate([np.empty(0, dtype=bool), *pieces])

    def simplices(self) -> Simplices:
        """The equalities that fix a positive sum of nonnegative entries, at any scale."""
        is_linear_row = self._rows_where(lambda block: not block.affine.rest)
        rows = np.flatnonzero(self.is_equality & is_linear_row)
        return Simplices.among(rows, self.matrix, self.offset, self.lower)

    def trace_row(self, variable: cp.Variable, space: Coordinates) -> tuple[int, float] | None:
        """The equality that fixes a matrix variable's trace, and that trace if it is positive."""
        dim = variable.shape[0]
        coordinates_per_entry = 2 if variable.is_complex() else 1
        start = space.places[variable.id].start
        diagonal = start + np.arange(dim) * (dim + 1) * coordinates_per_entry
        for row in np.flatnonzero(self.is_equality & (nonzeros_by_row(self.matrix) == dim)):
            on_diagonal = dense(self.matrix[[row]][:, diagonal])
            coefficient = on_diagonal.max()
            if on_diagonal.min() == coefficient and self.offset[row] * coefficient < 0:
                return int(row), -self.offset[row] / coefficient
        return None

    def duals(self, constraints: list[cp.Constraint], reduced: Array, rows: Array) -> list[Array]:
        """Each constraint's dual value, from the multipliers of the bounds and of the rows."""
        duals: list[Array] = [np.zeros(c.size, dtype_of(c)) for c in constraints]

        def add(block: Block, block_rows: Indices, multipliers: Array) -> None:
            entries = block.entries[block_rows]
            np.add.at(duals[block.source], entries, multipliers * np.conj(block.part))

        unclaimed = reduced.copy()
        for block, bounds in self._bounds:
            multipliers = bounds.claim_multipliers(unclaimed, self.lower, self.upper)
            add(block, bounds.nonzeros.rows, multipliers)
        start = 0
        for block, general in self._general_rows:
            add(block, general, rows[start : start + general.size])
            start += general.size
        return [dual.reshape(c.shape)[()] for dual, c in zip(duals, constraints)]

    def pressure(self, duals: Sequence[ArrayLike | None]) -> Array:
        """Each coordinate's upper bound's multiplier less its lower bound's, from the `duals`."""
        multipliers = np.zeros(self.lower.size)
        for block, bounds in self._bounds:
            dual = duals[block.source] if block.source < len(duals) else None
            if dual is not None:
                singles = bounds.nonzeros
                of_rows = (np.ravel(dual)[block.entries[singles.rows]] * block.part).real
                np.add.at(multipliers, singles.columns, of_rows * singles.values)
        return multipliers


def _entries_of_bounds(block: Block, size: int, as_rows: Mask | None) -> Nonzeros:
    """The one nonzero of each row that is to become a bound."""
    may_be_a_simplex = block.is_equality and size == 1
    if block.affine.rest or may_be_a_simplex:
        return Nonzeros.none()
    singles = single_entries(block.affine.weights, block.affine.offset.size)
    return singles if as_rows is None else singles.where(~as_rows[singles.columns])
