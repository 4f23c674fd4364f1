"""The linear constraints of a problem as bounds and rows, and the way back to their duals."""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices, Mask, Matrix, dense
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.affine import Affine, Coordinates, read_affine, stack
from cvxsimplex.expressions.entrywise import single_entries
from cvxsimplex.expressions.linear import Weights, constant, is_linear
from cvxsimplex.expressions.noise import is_noise


def oriented(constraint: cp.Constraint) -> tuple[cp.Expression, float, bool] | None:
    """Return (expr, sign, is_equality), for a constraint sign · expr ≤ 0 or expr = 0."""
    if isinstance(constraint, cx.Equality | cp.Zero):
        return constraint.expr, 1.0, True
    if isinstance(constraint, cx.Inequality | cp.NonPos | cp.NonNeg):
        return constraint.expr, -1.0 if isinstance(constraint, cp.NonNeg) else 1.0, False
    return None


def psd_variables(constraints: list[cp.Constraint]) -> list[cp.Variable]:
    """The variables B for which there is a constraint B ⪰ 0."""
    found = []
    for expr in (c.args[0] for c in constraints if isinstance(c, cp.PSD)):
        parts = expr.args if isinstance(expr, cx.AddExpression) else [expr]
        parts = [part for part in parts if not part.is_constant() or constant(part).any()]
        if len(parts) == 1 and isinstance(parts[0], cp.Variable) and parts[0].ndim == 2:
            found.append(parts[0])
    return found


@dataclass(frozen=True)
class Block:
    """Rows affine ≤ 0 (or = 0) from one constraint; row i belongs to its entry `entries[i]`."""

    source: int
    affine: Affine
    is_equality: bool
    entries: Array
    part: complex = 1.0


def read_blocks(source: int, constraint: cp.Constraint, space: Coordinates) -> list[Block]:
    """The rows of a constraint; none if it is a cone. Atoms that are not linear stay in `rest`."""
    if (found := oriented(constraint)) is None:
        return []
    return _without_noise(_read_rows(source, *found, space))


def _without_noise(blocks: list[Block]) -> list[Block]:
    """The blocks of one constraint, with the rows that are rounding noise made 0 = 0."""
    affines = [block.affine for block in blocks]
    is_uniform = len(blocks) == 1 and (
        affines[0].weights.matrix is None or affines[0].offset.size == 1
    )
    if is_uniform or any(affine.rest for affine in affines):
        return blocks
    sizes = np.concatenate([_largest_coefficients(affine) for affine in affines])
    limits = np.concatenate([affine.offset for affine in affines])
    noise = is_noise(sizes, limits) & ((sizes > 0) | (limits != 0))
    if not noise.any():
        return blocks
    cleaned = []
    for block, kept in zip(blocks, np.split(1.0 - noise, len(blocks))):
        weights = block.affine.weights
        matrix = sp.diags_array(kept, format="csr")
        matrix = matrix if weights.matrix is None else matrix @ weights.matrix
        affine = Affine(Weights(weights.scale, matrix), np.where(kept, block.affine.offset, 0), [])
        cleaned.append(replace(block, affine=affine))
    return cleaned


def _largest_coefficients(affine: Affine) -> Array:
    scale, matrix = abs(affine.weights.scale), affine.weights.matrix
    if matrix is None:
        return np.full(affine.offset.size, scale)
    return scale * np.ravel(dense(abs(matrix).max(axis=1)))


def _read_rows(
    source: int, expr: cp.Expression, sign: float, is_equality: bool, space: Coordinates
) -> list[Block]:
    entries = np.arange(expr.size)
    if expr.is_complex():
        return [Block(source, read_affine(expr, space, u), True, entries, u) for u in (1, -1j)]
    with np.errstate(invalid="ignore"):  # infinite limits
        affine = read_affine(expr, space, sign)
    pieces = None if is_equality else _linear_pieces(affine, space)
    if pieces is not None:
        return [Block(source, piece, False, owners) for piece, owners in pieces]
    return [Block(source, affine, is_equality, entries)]


def _linear_pieces(affine: Affine, space: Coordinates) -> list[tuple[Affine, Array]] | None:
    """Write |e| ≤ c, ‖e‖∞ ≤ c or max(e) ≤ c as rows in e."""
    if len(affine.rest) != 1 or affine.weights.matrix is None or affine.weights.matrix.size:
        return None
    atom, weights = affine.rest[0]
    elementwise = isinstance(atom, cp.abs) and weights.matrix is None
    reducing = isinstance(atom, cp.norm_inf | cp.max) and atom.size == 1 == affine.offset.size
    if not (elementwise or reducing) or not is_linear(atom.args[0]) or atom.args[0].is_complex():
        return None
    weight = weights.row()[0].real
    if weight <= 0:
        return None
    owners = np.arange(atom.args[0].size) * elementwise
    signs = (1,) if isinstance(atom, cp.max) else (1, -1)
    reads = [read_affine(atom.args[0], space, sign * weight) for sign in signs]
    return [(Affine(own.weights, own.offset + affine.offset, own.rest), owners) for own in reads]


@dataclass(frozen=True)
class Simplices:
    """Simplex k is fixed by `rows[k]` at `totals[k]`. Coordinate `members[i]` is on `groups[i]`."""

    rows: Indices
    totals: Array
    groups: Indices
    members: Indices

    @property
    def sizes(self) -> Indices:
        return np.bincount(self.groups, minlength=self.totals.size)

    def where(self, is_kept: Mask) -> "Simplices":
        is_member = is_kept[self.groups]
        groups = (np.cumsum(is_kept) - 1)[self.groups[is_member]]
        return Simplices(self.rows[is_kept], self.totals[is_kept], groups, self.members[is_member])

    def disjoint(self) -> "Simplices":
        """Of those that overlap, the widest."""
        if np.bincount(self.members).max(initial=0) <= 1:
            return self
        is_taken = np.zeros(self.members.max() + 1, dtype=bool)
        is_kept = np.zeros(self.totals.size, dtype=bool)
        members = np.split(self.members, np.cumsum(self.sizes)[:-1])
        for group in np.argsort(-self.sizes, kind="stable"):
            if not is_taken[members[group]].any():
                is_taken[members[group]] = is_kept[group] = True
        return self.where(is_kept)


class LinearSystem:
    """lower ≤ z ≤ upper and matrix @ z + offset ≤ 0, with equality in the rows `is_equality`."""

    def __init__(self, blocks: list[Block], size: int, as_rows: Array | None = None) -> None:
        """Limits on the coordinates in the mask `as_rows` stay rows, and do not become bounds."""
        self.lower, self.upper = np.full(size, -np.inf), np.full(size, np.inf)
        self.blocks = blocks
        self._bounds: list[tuple[Block, Array, Array, Array, Array]] = []
        self._rows: list[tuple[Block, Array]] = []
        matrices = [np.empty((0, size))]
        for block in blocks:
            weights, offset = block.affine.weights, block.affine.offset
            single, places, slopes = single_entries(weights, offset.size)
            if block.affine.rest or block.is_equality and size == 1:
                single, places, slopes = single[:0], places[:0], slopes[:0]
            if as_rows is not None:
                kept = ~as_rows[places]
                single, places, slopes = single[kept], places[kept], slopes[kept]
            if single.size:
                levels = -offset[single] / slopes + 0.0
                from_below, from_above = _sides(block, slopes)
                np.maximum.at(self.lower, places[from_below], levels[from_below])
                np.minimum.at(self.upper, places[from_above], levels[from_above])
                self._bounds.append((block, single, places, slopes, levels))
            if single.size < offset.size:
                general = offset > -np.inf
                general[single] = False
                self._rows.append((block, np.flatnonzero(general)))
                matrix = weights.full(size)
                matrices.append(matrix if general.all() else _by_rows(matrix)[general])
        self.matrix = stack(matrices)
        self.offset = self.gather(lambda block: block.affine.offset)
        self.is_equality = self.gather(lambda b: np.full(b.entries.size, b.is_equality)) > 0

    def gather(self, per_block: Any, empty: Any = ()) -> Array:
        """Stack, for the general rows, the arrays that a function gives for whole blocks."""
        return np.concatenate([empty, *(per_block(block)[rows] for block, rows in self._rows)])

    def simplices(self) -> Simplices:
        """The equalities that fix a positive sum of nonnegative entries, at any scale."""
        is_plain = self.gather(lambda block: np.full(block.entries.size, not block.affine.rest)) > 0
        rows = np.flatnonzero(self.is_equality & is_plain)
        places, members, coefficients = _nonzeros(self.matrix[rows])
        filled, starts, groups = np.unique(places, return_index=True, return_inverse=True)
        least = np.minimum.reduceat(coefficients, starts)
        most = np.maximum.reduceat(coefficients, starts)
        totals = -self.offset[rows[filled]] / most
        is_nonnegative = np.minimum.reduceat(self.lower[members], starts) >= 0
        sums = Simplices(rows[filled], totals, groups, members)
        return sums.where((least == most) & (totals > 0) & is_nonnegative)

    def trace_row(self, variable: cp.Variable, space: Coordinates) -> tuple[int, float] | None:
        """The equality that fixes a matrix variable's trace, and that trace if it is positive."""
        dim, place = variable.shape[0], space.places[variable.id]
        diagonal = place.start + np.arange(dim) * (dim + 1) * (1 + variable.is_complex())
        counts = np.ravel((self.matrix != 0).sum(axis=1))
        for row in np.flatnonzero(self.is_equality & (counts == dim)):
            entries = dense(self.matrix[[row]][:, diagonal])
            if entries.min() == entries.max() and self.offset[row] * entries.max() < 0:
                return row, -self.offset[row] / entries.max()
        return None

    def duals(self, constraints: list[cp.Constraint], reduced: Array, rows: Array) -> list[Any]:
        """Each constraint's dual value, from the multipliers of the bounds and of the rows."""
        duals = [np.zeros(c.size, complex if c.is_complex() else float) for c in constraints]
        unclaimed = reduced.copy()
        for block, single, places, slopes, levels in self._bounds:
            from_below, from_above = _sides(block, slopes)
            own = unclaimed[places]
            claims = from_below & (own > 0) & (levels == self.lower[places])
            claims |= from_above & (own < 0) & (levels == self.upper[places])
            winner = np.full(unclaimed.size, -1)
            winner[places[claims]] = np.flatnonzero(claims)  # one row, where several say the same
            claims = winner[places] == np.arange(places.size)
            unclaimed[places[claims]] = 0.0
            share = np.where(claims, -own / slopes, 0.0) * np.conj(block.part)
            np.add.at(duals[block.source], block.entries[single], share)
        start = 0
        for block, general in self._rows:
            share = rows[start : start + general.size] * np.conj(block.part)
            np.add.at(duals[block.source], block.entries[general], share)
            start += general.size
        return [dual.reshape(c.shape)[()] for dual, c in zip(duals, constraints)]

    def pressure(self, duals: list[Any]) -> Array:
        """How hard each entry pushes up against its bounds, given each constraint's dual value."""
        total = np.zeros(self.lower.size)
        for block, single, places, slopes, _ in self._bounds:
            if block.source < len(duals) and duals[block.source] is not None:
                own = np.ravel(duals[block.source])[block.entries[single]]
                np.add.at(total, places, (own * block.part).real * slopes)
        return total


def _sides(block: Block, slopes: Array) -> tuple[Array, Array]:
    return (slopes < 0) | block.is_equality, (slopes > 0) | block.is_equality


def _by_rows(matrix: Matrix) -> Matrix:
    return sp.csr_array(matrix) if sp.issparse(matrix) else matrix


def _nonzeros(matrix: Matrix) -> tuple[Indices, Indices, Array]:
    """Their rows, columns and values, row by row."""
    if isinstance(matrix, np.ndarray):
        rows, columns = matrix.nonzero()
        return rows, columns, matrix[rows, columns]
    entries = sp.csr_array(matrix).tocoo()
    is_nonzero = entries.data != 0
    return entries.row[is_nonzero], entries.col[is_nonzero], entries.data[is_nonzero]
