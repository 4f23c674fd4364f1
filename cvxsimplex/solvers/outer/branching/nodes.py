"""The parts into which branching divides a problem, and what a relaxation says of one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.counts import OFF, OPEN, Box, Counts, State
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.outer.boxes import BoxProblem

_LEAST_SHARE = 0.1  # of a range, that each of its two parts gets


@dataclass(frozen=True, slots=True)
class Node:
    """The points of `box` whose entries are as in `state`.

    Attributes:
        near: What the relaxation kept of the parent's solution. No other code reads it.
    """

    state: State
    box: Box
    near: object = None

    @classmethod
    def root(cls, problem: BoxProblem) -> "Node | None":
        """None if the entries that must be on are too many."""
        state = np.where(problem.is_barred, OFF, OPEN).astype(np.int8)
        required = problem.counts.with_on(state, np.flatnonzero(problem.is_required))
        return None if required is None else cls(required, problem.implied)

    def split_by_entry(self, counts: Counts, entry: int, near: object) -> list["Node"]:
        """With it off, and with it on."""
        off = self.state.copy()
        off[entry] = OFF
        states = off, counts.with_on(self.state, entry)
        return [Node(state, self.box, near) for state in states if state is not None]

    def split_by_range(self, place: int, at: float, within: Box, near: object) -> list["Node"]:
        """At a value of one coordinate, or a little way inside its range `within` a smaller box."""
        margin = _LEAST_SHARE * (within.upper[place] - within.lower[place])
        cut = np.clip(at, within.lower[place] + margin, within.upper[place] - margin)
        raised = self.box.lower.copy()
        lowered = self.box.upper.copy()
        raised[place] = lowered[place] = cut
        boxes = Box(self.box.lower, lowered), Box(raised, self.box.upper)
        return [replace(self, box=box, near=near) for box in boxes]


@dataclass(frozen=True, slots=True)
class Outcome:
    """The children hold all the node's points that are under the cutoff.

    Attributes:
        bound: On the node's points; infinite if it has none.
        children: The more promising one is last.
        work: In solves on a support, which are the search's unit.
        solution: A feasible one that turned up.
        point: The relaxation's, from which a local search may start.
        is_promising: Whether that point all but meets the counts.
        is_trimmed: Whether the children leave out points that are only known to reach the cutoff.
        is_unsolved: Whether the solver declined the node, which without children stays unknown.
    """

    bound: float
    children: Sequence[Node] = ()
    work: float = 1.0
    solution: Solution | None = None
    point: Array | None = None
    is_promising: bool = False
    is_trimmed: bool = False
    is_unsolved: bool = False


class Relaxation(Protocol):
    def explore(self, node: Node, cutoff: float) -> Outcome:
        """Bound a node. Once the bound reaches `cutoff`, no more is needed."""
        ...
