"""The linear constraints of a problem as bounds and rows, and the way back to their duals."""

import copy
from collections.abc import Callable, Sequence

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike

from cvxsimplex.core.arrays import Array, Indices, Mask, Matrix, dense
from cvxsimplex.expressions.affine import stack
from cvxsimplex.expressions.bounds import BoundRows
from cvxsimplex.expressions.coordinates import Coordinates, dtype_of
from cvxsimplex.expressions.entrywise import single_entries
from cvxsimplex.expressions.matrices import Nonzeros, nonzeros_by_row, rows_of
from cvxsimplex.expressions.rows import Block
from cvxsimplex.expressions.simplices import Simplices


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

    def with_blocks(self, blocks: list[Block]) -> "LinearSystem | None":
        """The system of blocks that differ only in the finite limits of general rows, or None."""
        if len(blocks) != len(self.blocks):
            return None
        changed = {id(old): new for old, new in zip(self.blocks, blocks) if new is not old}
        if any(id(block) in changed for block, _ in self._bounds):
            return None
        if not all(old.has_rows_of(changed[id(old)]) for old in self.blocks if id(old) in changed):
            return None
        system = copy.copy(self)
        system.blocks = blocks
        system._general_rows = [(changed.get(id(old), old), at) for old, at in self._general_rows]
        system.offset = system.gather(lambda block: block.affine.offset)
        return system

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

    def bound_multipliers(self, duals: Sequence[ArrayLike | None]) -> Array:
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
