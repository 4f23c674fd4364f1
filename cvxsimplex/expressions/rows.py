"""A constraint as blocks of linear rows."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Mask
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.affine import Affine, parts_of, read_affine
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.linear import constant, is_linear
from cvxsimplex.expressions.matrices import largest_by_row
from cvxsimplex.expressions.noise import is_noise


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

    def has_rows_of(self, other: "Block") -> bool:
        """Whether both are linear, with the same dense coefficients and finite limits."""
        ours = self.affine.weights
        theirs = other.affine.weights
        if self.affine.rest or other.affine.rest or ours.scale != theirs.scale:
            return False
        if not (isinstance(ours.matrix, np.ndarray) and isinstance(theirs.matrix, np.ndarray)):
            return False
        is_finite = np.isfinite(self.affine.offset + other.affine.offset).all()
        return bool(is_finite) and np.array_equal(ours.matrix, theirs.matrix)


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
