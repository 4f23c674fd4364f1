"""Reading a statement's `Cardinality` and `norm0` as `Counts` on its coordinates.

A counted entry that is not a single coordinate gets a variable of its own. So does a `norm0`
that shares a constraint with other terms: that variable is its *tally*.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, Indices, dense
from cvxsimplex.core.counts import Counts
from cvxsimplex.core.errors import Declined, InputError
from cvxsimplex.core.memory import require_memory
from cvxsimplex.expressions.affine import read_affine
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.entrywise import entrywise, single_entries
from cvxsimplex.expressions.linear import constant, expand, is_linear, selection
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.expressions.trees import Node, nodes
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.expressions.weights import Weights
from cvxsimplex.language.norm0 import Norm0, is_count
from cvxsimplex.language.size_sets import Cardinality
from cvxsimplex.model.lifting import Lifting

_BYTES_PER_COEFFICIENT = 64  # of the limits' rows, with both sides and the search's copies


@dataclass(frozen=True)
class _Entries:
    """The entries of an expression that vary, as slopes · (x[places] − centres).

    Attributes:
        used: Their places in the expression. Its other entries are always zero.
    """

    used: Indices
    places: Indices
    centres: Array
    slopes: Array

    @classmethod
    def read(cls, expr: cp.Expression, space: Coordinates) -> "_Entries | None":
        affine = read_affine(expr, space)
        if (found := entrywise(affine)) is None:
            return None
        places, slopes = found
        if affine.offset[slopes == 0].any():
            return None
        (used,) = np.nonzero(slopes)
        centres = -affine.offset[used] / slopes[used] + 0.0  # never −0.0
        entries = cls(used, places[used], centres, slopes[used])
        is_rounded = (np.abs(entries.slopes) != 1) & (centres != 0)
        return entries._with_exact_centres(expr, space) if is_rounded.any() else entries

    def _with_exact_centres(self, expr: cp.Expression, space: Coordinates) -> "_Entries":
        """In prices · (w − held), the centre is held itself, and not a neighbouring number."""
        centres = self.centres
        for toward in (-np.inf, np.inf, self.centres):
            point = np.zeros(space.size)
            point[self.places] = np.nextafter(self.centres, toward)
            is_zero = Evaluator(space.unpack(point))(expr).ravel()[self.used] == 0
            centres = np.where(is_zero, point[self.places], centres)
        return replace(self, centres=centres)


class CountReader:
    """It leaves the lifted statement without counts, and reads them at the Parameters' values."""

    def __init__(self, lifting: Lifting) -> None:
        self._given = given = lifting.statement
        self._limits = [limit for limit in given.size_limits if isinstance(limit, Cardinality)]
        self._atoms = _atoms_in([given.objective, *given.constraints, *given.count_limits])
        in_constraints = _atoms_in(given.constraints)
        self._tallies = {id(atom): lifting.add_variable(atom) for atom in in_constraints}
        lifting.add_constraints(*(tally >= 0 for tally in self._tallies.values()))
        lifting.substitute(
            in_objective={id(atom): cp.Constant(0.0) for atom in self._atoms},
            in_constraints=self._tallies,
        )
        lifting.drop_counts()
        arguments = [limit.argument for limit in self._limits]
        arguments += [atom.counted for atom in self._atoms]
        distinct = {id(argument): argument for argument in arguments}
        stand_ins = {key: _entrywise(argument, lifting) for key, argument in distinct.items()}
        self._arguments = [stand_ins[id(argument)] for argument in arguments]
        self._space = lifting.statement.space

    def read(self) -> Counts:
        entries = [_Entries.read(argument, self._space) for argument in self._arguments]
        parts = [part for part in entries if part is not None]
        if len(parts) < len(entries):
            raise Declined("what is counted has changed its form with a Parameter")
        places, centres, numbers = _merged(parts)
        n_limits = len(self._limits)
        least = np.zeros(places.size)
        rows = []
        limits = []
        for limit, part, number in zip(self._limits, parts, numbers):
            np.maximum.at(least, number, limit.min_weights[part.used] / np.abs(part.slopes))
            if limit.has_limit:
                rows.append(_rows_of_slices(limit, part.used, number, places.size))
                limits.append(np.full(len(rows[-1]), limit.limit))
        of_atoms = {
            id(atom): np.bincount(number, atom.weights[part.used], places.size)
            for atom, part, number in zip(self._atoms, parts[n_limits:], numbers[n_limits:])
        }
        for constraint in self._given.count_limits:
            matrix, offset = _in_counts(constraint, of_atoms, places.size)
            rows.append(matrix)
            limits.append(-offset)
        for constraint in self._given.constraints if self._tallies else ():
            if _atoms_in([constraint]):
                _in_counts(constraint, of_atoms, places.size)  # which checks their signs
        fees = np.zeros(places.size)
        for atom, weights in _weighted_atoms(self._given.objective, self._given.sign):
            fees += weights[0] * of_atoms[id(atom)]
        no_rows = np.empty((0, places.size))
        tallies = [self._space.places[variable.id].start for variable in self._tallies.values()]
        return Counts(
            places=np.tile(places, 2),
            centres=np.tile(centres, 2),
            sides=np.repeat([1.0, -1.0], places.size),
            least=np.tile(least, 2),
            fees=np.tile(fees, 2),
            rows=np.tile(np.vstack([no_rows, *rows]), 2),
            limits=np.concatenate([np.empty(0), *limits]),
            tallies=np.array(tallies, dtype=np.intp),
            tally_rows=np.tile(np.vstack([no_rows, *map(of_atoms.__getitem__, self._tallies)]), 2),
        )


def _atoms_in(roots: list[Node]) -> list[Norm0]:
    return list({id(node): node for node in nodes(roots) if is_count(node)}.values())


def _entrywise(argument: cp.Expression, lifting: Lifting) -> cp.Expression:
    """The argument, with a new variable in place of the entries that are not single coordinates."""
    space = lifting.statement.space
    if _Entries.read(argument, space) is not None:
        return argument
    affine = read_affine(argument, space)
    is_single = np.zeros(argument.size, dtype=bool)
    if not affine.rest:
        is_single[single_entries(affine.weights, argument.size).rows] = True
    (others,) = np.nonzero(~is_single)
    flat = cp.vec(argument, order="C")
    variable = lifting.add_variable(flat[others])
    lifting.add_constraints(variable == flat[others])
    placed = selection(others, argument.size).T @ variable
    return placed + cp.multiply(1.0 * is_single, flat) if is_single.any() else placed


def _merged(parts: list[_Entries]) -> tuple[Indices, Array, list[Indices]]:
    """The distinct places and centres, and for each part the numbers of its entries among them."""
    keys = np.concatenate([part.places + 1j * part.centres for part in parts])
    distinct, numbers = np.unique(keys, return_inverse=True)
    ends = np.cumsum([part.used.size for part in parts])
    return distinct.real.astype(np.intp), distinct.imag.copy(), np.split(numbers, ends[:-1])


def _rows_of_slices(limit: Cardinality, used: Indices, numbers: Indices, n_entries: int) -> Array:
    """One row for the whole argument, or one for each slice along its axis."""
    shape = limit.argument.shape
    axes = tuple(range(len(shape))) if limit.axis is None else (limit.axis,)
    kept = [1 if axis in axes else length for axis, length in enumerate(shape)]
    n_slices = int(np.prod(kept))
    slices = np.broadcast_to(np.arange(n_slices).reshape(kept), shape).ravel()
    require_memory(
        f"{describe(limit)}, with its axis,", _BYTES_PER_COEFFICIENT * n_slices * n_entries
    )
    rows = np.zeros((n_slices, n_entries))
    np.add.at(rows, (slices[used], numbers), 1.0)
    return rows


def _in_counts(
    constraint: cp.Constraint, of_atoms: dict[int, Array], n_entries: int
) -> tuple[Array, Array]:
    """The rows and the offset of an inequality's counts and constants, as rows @ z + offset ≤ 0."""
    row = oriented(constraint)
    if row is None or row.is_equality:
        raise _misplaced(constraint)
    matrix = np.zeros((row.expr.size, n_entries))
    for atom, weights in _weighted_atoms(row.expr, row.sign):
        matrix += weights[:, None] * of_atoms[id(atom)]
    leaves = expand(row.expr, Weights(row.sign), is_linear)
    constants = (
        weights.of(constant(leaf).ravel()) for leaf, weights in leaves if leaf.is_constant()
    )
    return matrix, sum(constants, np.zeros(row.expr.size))


def _weighted_atoms(expr: cp.Expression, sign: float) -> Iterator[tuple[Norm0, Array]]:
    """Each `norm0`, with its weight in each entry of sign · expr. They must all be nonnegative."""
    if not _atoms_in([expr]):
        return
    for leaf, weights in expand(expr, Weights(sign), is_linear):
        if not _atoms_in([leaf]):
            continue
        if not is_count(leaf) or (column := dense(weights.full(1))[:, 0]).min() < 0:
            raise _misplaced(expr)
        yield leaf, column


def _misplaced(root: Node) -> InputError:
    return InputError(
        "norm0 can only be minimised or bounded from above, as a term of a sum. "
        f"In {describe(root)} it is not."
    )
