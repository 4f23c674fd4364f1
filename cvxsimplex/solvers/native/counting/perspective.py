"""The perspective relaxation, as branch and bound sees it.

It branches on the largest open entry. With none left, it branches on the range of a concave square,
or lets the plain relaxation settle the node by an exact solve. That also takes any node at which
the kernel falls short, as it can where columns have neither curvature nor bounds.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.counts import OPEN, Box, State
from cvxsimplex.solvers.outer.boxes import BoxProblem
from cvxsimplex.solvers.outer.branching.nodes import Node, Outcome
from cvxsimplex.solvers.outer.branching.plain import PlainRelaxation, secant_errors
from cvxsimplex.solvers.perspective.active_set import Face, Pieces
from cvxsimplex.solvers.perspective.form import PerspectiveForm
from cvxsimplex.solvers.perspective.kernel import Duals, relax
from cvxsimplex.solvers.perspective.tightening import tighten

MAX_FREE = 500  # columns at a node's solution

_ROOT_STEPS = 50  # on the counts' multipliers
_NODE_STEPS = 8
_WORK_PER_NODE = 0.4
_OPERATIONS_PER_WORK = 4e4
_TIGHTENED_AT_ONCE = 64  # columns, between looks at the clock
_LEAST_PROGRESS = 0.1  # of the way to the cutoff, for another pass of tightening
_RESOLVED = 1e-7  # of the objective's unit: a secant's error that only an exact solve can see


class _Start(NamedTuple):
    """A node's solution, from which its children start."""

    columns: Indices
    values: Array
    multipliers: Array

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self)


class PerspectiveRelaxation:
    """`box` holds all the points that are better than the incumbent, and `near` is a good one.

    With a `norm_weight`, the objective is that times the square root of the form's.
    """

    def __init__(
        self,
        problem: BoxProblem,
        form: PerspectiveForm,
        split: Array,
        box: Box,
        near: Array,
        norm_weight: float | None,
    ) -> None:
        self._problem = problem
        self._plain = PlainRelaxation(problem)
        self._form = form
        self._norm_weight = norm_weight
        self._columns = columns = form.columns(split)
        self._has_ranges = bool(form.concavity.any())
        self._whole_ranges = form.ranges(box)
        n = form.n_columns
        lower, knees, upper, slopes = np.zeros((4, n))
        self._pieces = Pieces(lower, knees, upper, slopes, columns.d)
        self._face = Face.empty(n, min(n, MAX_FREE))
        self._duals = Duals.empty(len(columns.rows), problem.counts.n_entries)
        self._first = self._solve_root(near)
        self._offset = form.offset

    def explore(self, node: Node, cutoff: float) -> Outcome:
        self._resume(node.near if isinstance(node.near, _Start) else self._first)
        ranges = self._ranges_of(node)
        in_kernel = self._in_kernel(cutoff)
        bound, n_steps = self._relax(node.state, ranges, in_kernel, _NODE_STEPS)
        if bound == -math.inf or np.count_nonzero(self._face.is_free) == MAX_FREE:
            return self._plain.explore(node, cutoff)
        is_trimmed = self._has_ranges and bound < in_kernel and not self._is_descending(in_kernel)
        if is_trimmed:
            bound = self._tighten(node.state, ranges, bound, in_kernel)
            node = replace(node, box=self._form.narrowed(node.box, ranges))
        start = self._start()
        n_free = start.values.size
        n_operations = n_steps * n_free * (n_free + ranges.lower.size)
        work = _WORK_PER_NODE + n_operations / _OPERATIONS_PER_WORK
        if bound >= in_kernel:
            return Outcome(max(self._from_kernel(bound), cutoff), work=work, is_trimmed=is_trimmed)
        outcome = self._branch(node, ranges, start, cutoff)
        bound = max(outcome.bound, self._from_kernel(bound))
        return replace(outcome, bound=bound, work=work + outcome.work, is_trimmed=is_trimmed)

    def _branch(self, node: Node, ranges: Box, start: _Start, cutoff: float) -> Outcome:
        """Its bound and its work are only those of any exact solve."""
        s = self._face.x
        shares = self._duals.shares
        open_sizes = s[: shares.size] * (node.state == OPEN)
        is_whole = self._duals.excesses.max(initial=0.0) <= 0 and not (shares % 1).any()
        x = self._form.point(s)
        if self._has_ranges and (is_whole or not open_sizes.any()):
            errors = self._secant_errors(ranges)
            column = int(errors.argmax())
            if errors[column] > _RESOLVED and not self._is_descending(self._in_kernel(cutoff)):
                place = self._form.layout.places[column]
                halves = node.split_by_range(place, x[place], node.box, start)
                return Outcome(-math.inf, halves, 0.0, point=x)
            return self._plain.explore(node, cutoff)
        if not open_sizes.any():
            return self._plain.explore(node, cutoff)
        children = node.split_by_entry(self._problem.counts, int(open_sizes.argmax()), start)
        return Outcome(-math.inf, children, 0.0, point=x, is_promising=is_whole)

    def _is_descending(self, cutoff: float) -> bool:
        """Whether the relaxed point meets the counts and beats the incumbent."""
        s = self._face.x
        columns = self._columns
        is_on = s[: columns.fees.size] > 0
        value = s @ ((self._face.gradient + columns.q) / 2 + columns.d * s) + columns.fees @ is_on
        return bool(value < cutoff and (columns.rows @ is_on <= columns.limits).all())

    def _secant_errors(self, ranges: Box) -> Array:
        s = self._face.x
        return secant_errors(np.maximum(-self._columns.d, 0.0), s, ranges)

    def _tighten(self, state: State, ranges: Box, bound: float, cutoff: float) -> float:
        """In place, for as long as the bound gains. Return the new bound."""
        face = self._face
        n = face.x.size
        while bound < cutoff:
            solution = face.x.copy()
            slopes = face.gradient + self._pieces.slopes * (solution < self._pieces.knees)
            for first in range(0, n, _TIGHTENED_AT_ONCE):
                self._problem.options.require_time()
                last = min(first + _TIGHTENED_AT_ONCE, n)
                tighten(
                    self._columns, state, ranges.lower, ranges.upper, bound, cutoff,
                    solution, slopes, self._pieces, face, self._duals, first, last,
                )  # fmt: skip
            face.x[:] = solution
            before = bound
            bound = max(before, self._relax(state, ranges, cutoff, _NODE_STEPS)[0])
            if bound - before < _LEAST_PROGRESS * (cutoff - before):
                break
        return bound

    def _solve_root(self, near: Array) -> _Start:
        """This also sets the rows' multipliers, which all the nodes then keep."""
        x = self._face.x
        x[:] = self._form.in_columns(near)
        gains = (np.abs(self._columns.d) * x * x)[: self._duals.shares.size]
        self._duals.multipliers[:] = gains[gains > 0].min() if gains.any() else 0.0
        root = Node.root(self._problem)
        assert root is not None
        self._relax(root.state, self._whole_ranges, math.inf, _ROOT_STEPS)
        self._form.shift_multipliers(self._columns, x)
        return self._start()

    def _relax(self, state: State, ranges: Box, cutoff: float, max_steps: int) -> tuple[float, int]:
        return relax(
            self._columns, state, ranges.lower, ranges.upper, cutoff, max_steps,
            self._pieces, self._face, self._duals,
        )  # fmt: skip

    def _ranges_of(self, node: Node) -> Box:
        """With concave squares they are the node's own, which it may change."""
        return self._form.ranges(node.box) if self._has_ranges else self._whole_ranges

    def _start(self) -> _Start:
        (used,) = self._face.x.nonzero()
        return _Start(used, self._face.x[used], self._duals.multipliers.copy())

    def _resume(self, start: _Start) -> None:
        self._face.x[:] = 0.0
        self._face.x[start.columns] = start.values
        self._duals.multipliers[:] = start.multipliers

    def _in_kernel(self, value: float) -> float:
        if self._norm_weight is not None:
            value = (max(value, 0.0) / self._norm_weight) ** 2
        return (value - self._offset) / self._form.scale

    def _from_kernel(self, value: float) -> float:
        value = self._offset + self._form.scale * value
        if self._norm_weight is None:
            return value
        return self._norm_weight * math.sqrt(max(value, 0.0))
