"""The plain relaxation, for any convex solver: drop the counts, and keep only the node's box.

The entries that are on pay their fees. Each concave square is replaced by its secant, which on
[l, u] lies under it: −x² ≥ −(l + u) x + l u, with the error (x − l)(u − x).

Once a limit is reached the other entries are off, and the box is a support. So at worst the tree
enumerates the supports, and it skips each family whose box is already too dear.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cvxsimplex.core.arrays import Array, Mask
from cvxsimplex.core.counts import ON, OPEN, Box, State
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.outer.boxes import BoxProblem
from cvxsimplex.solvers.outer.branching.nodes import Node, Outcome

_COORDINATES_PER_WORK = 100  # that are free to move: so many double the cost of a solve


class _Parent(NamedTuple):
    """Its relaxed point, and its bound without the fees."""

    point: Array
    bound: float

    @property
    def nbytes(self) -> int:
        return self.point.nbytes


class PlainRelaxation:
    def __init__(self, problem: BoxProblem) -> None:
        self._problem = problem
        self._counts = problem.counts
        concavity = problem.concavity
        self._concavity = concavity if concavity is not None and concavity.any() else None

    def explore(self, node: Node, cutoff: float) -> Outcome:
        counts = self._counts
        if (ranges := counts.box(node.state, node.box)) is None:
            return Outcome(math.inf, work=0.0)
        by_fees = self._problem.relaxed.lower_bound + self._paid(node)
        if by_fees >= cutoff:
            return Outcome(by_fees, work=0.0)
        n_moving = int(np.count_nonzero(ranges.lower < ranges.upper))
        work = self._problem.work_per_box * (1 + n_moving / _COORDINATES_PER_WORK)
        if isinstance(node.near, _Parent) and self._is_still_solution(node.near.point, ranges):
            children = self._children(node, ranges, node.near)
            return (
                Outcome(node.near.bound + self._paid(node), children, 0.0)
                if children
                else self.explore(replace(node, near=None), cutoff)
            )
        try:
            relaxed = self._solve(ranges)
        except Declined:
            return Outcome(by_fees, self._blind_children(node), work, is_unsolved=True)
        if relaxed is None:
            return Outcome(math.inf, work=work)
        x = relaxed.point
        bound = relaxed.lower_bound + self._paid(node)
        solution = self._problem.with_fees(relaxed) if counts.is_met_by(x) else None
        parent = _Parent(x, relaxed.lower_bound)
        children = [] if bound >= cutoff else self._children(node, ranges, parent)
        return Outcome(bound, children, work, solution, x)

    def _paid(self, node: Node) -> float:
        return float(self._counts.fees @ (node.state == ON))

    def _is_still_solution(self, x: Array, ranges: Box) -> bool:
        """As where an entry that was positive has only been paid for."""
        return self._concavity is None and bool(((ranges.lower <= x) & (x <= ranges.upper)).all())

    def _solve(self, ranges: Box) -> Solution | None:
        """The solver gets no bound that the constraints imply anyway."""
        problem = self._problem
        stated = problem.stated
        is_fixed = ranges.lower == ranges.upper
        box = Box(
            np.where(is_fixed | (ranges.lower > problem.implied.lower), ranges.lower, stated.lower),
            np.where(is_fixed | (ranges.upper < problem.implied.upper), ranges.upper, stated.upper),
        )
        return problem.solve_within(box, None if self._concavity is None else ranges)

    def _children(self, node: Node, ranges: Box, parent: _Parent) -> list[Node]:
        x = parent.point
        sizes = self._counts.sizes(x)
        is_unsettled = self._is_unsettled(node.state, sizes)
        if is_unsettled.any():
            entry = int(np.where(is_unsettled, sizes, -np.inf).argmax())
            return node.split_by_entry(self._counts, entry, parent)
        if self._concavity is None:
            return []
        errors = secant_errors(self._concavity, x, ranges)
        place = int(errors.argmax())
        is_exact = errors[place] <= self._problem.objective_tolerance / errors.size
        return [] if is_exact else node.split_by_range(place, x[place], ranges, None)

    def _is_unsettled(self, state: State, sizes: Array) -> Mask:
        """The open entries through which the relaxed point gains something that it should not."""
        counts = self._counts
        is_on = sizes > 0
        is_in_excess = counts.rows[counts.is_over(is_on)].any(axis=0)
        is_unpaid = (counts.fees > 0) | counts.tally_rows.any(axis=0)
        return is_on & (state == OPEN) & (is_in_excess | is_unpaid | counts.is_too_small(sizes))

    def _blind_children(self, node: Node) -> list[Node]:
        """Where there is no relaxed point, as when the relaxation is unbounded."""
        (undecided,) = np.nonzero(node.state == OPEN)
        return node.split_by_entry(self._counts, undecided[0], None) if undecided.size else []


def secant_errors(concavity: Array, x: Array, ranges: Box) -> Array:
    """For each coordinate, how far the secant is under −concavity · x²."""
    (curved,) = np.nonzero(concavity)
    errors = np.zeros(x.size)
    errors[curved] = concavity[curved] * (x - ranges.lower)[curved] * (ranges.upper - x)[curved]
    return errors
