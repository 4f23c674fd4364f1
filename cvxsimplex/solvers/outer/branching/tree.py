"""Branch and bound, over any `Relaxation`.

The open node of least bound is explored next, which raises the global bound the fastest. While no
feasible point is known, or the open nodes fill their memory, a whole subtree is explored depth
first instead, which holds only one node for each level. Better points are at the leaves, so now
and then a *dive* goes straight down to one near the incumbent. Dives have no part in the bound.

Source: Land and Doig, "An automatic method of solving discrete programming problems",
Econometrica 28 (1960).
"""

import heapq
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import NoSolution, OutOfTime
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.outer.boxes import BoxProblem
from cvxsimplex.solvers.outer.branching.nodes import Node, Outcome, Relaxation

MAX_BYTES = 2**28  # of the open nodes

_BYTES_PER_NODE = 1200  # beside its arrays
_SHARE_OF_GAP = 0.99  # that pruning allows, so that rounding cannot take the result past the gap
_SHARE_OF_TOLERANCE = 0.01  # the same for a value of about zero
_SHARE_IN_DIVES = 0.25  # of the tree's nodes
_SHARES_KEPT = (0.3, 0.9)  # of the incumbent's entries, in a dive
_NODES_PER_DESCENT = 200
_SECONDS_PER_LINE = 1.0


@dataclass(frozen=True)
class Goal:
    """The user's objective is sign · (the value + constant), and its gap is relative to that."""

    constant: float = 0.0
    sign: float = 1.0


class _Open(NamedTuple):
    bound: float
    order: int  # among equal bounds the latest comes first
    node: Node


class BranchAndBound:
    """`descend` is a local search from a point, which need not be feasible."""

    def __init__(
        self,
        problem: BoxProblem,
        relaxation: Relaxation,
        descend: Callable[[Array], Solution | None],
        goal: Goal,
    ) -> None:
        self._problem = problem
        self._options: Options = problem.options
        self._relaxation = relaxation
        self._descend = descend
        self._goal = goal
        self._best: Solution | None = None
        self._history: list[float] = []
        self._cutoff = math.inf
        self._heap: list[_Open] = []
        self._stack: list[_Open] = []
        self._orders = count(step=-1)
        self._closed_bound = math.inf  # the least among the parts that are done with
        self._n_nodes = 0
        self._n_diving_nodes = 0
        self._rng = np.random.default_rng(problem.options.seed)
        self._next_line = 0.0
        self._n_bytes = 0  # of the nodes in the heap

    def run(self, incumbent: Solution, max_work: float) -> Solution:
        """The best point, with the bound that the work and the time allow."""
        self._history = list(incumbent.history)
        self._take(incumbent)
        self._explore(max_work, until=lambda: False)
        assert self._best is not None
        bound = min(self._bound, self._best.value)  # a closed part may have a bound past it
        is_late = self._options.expired and bound < self._cutoff
        status = Status.USER_LIMIT if is_late else self._best.status
        return replace(self._best, status=status, history=self._history, lower_bound=bound)

    def find_point(self, max_work: float) -> Solution:
        """Any feasible one.

        Raises:
            NoSolution: If none turns up.
        """
        self._explore(max_work, until=lambda: self._best is not None)
        if self._best is not None:
            return self._best
        if self._bound == math.inf:
            message = "No choice of the nonzeros meets the other constraints."
            raise NoSolution(Status.INFEASIBLE, message, is_proved=True)
        if self._options.expired:
            raise OutOfTime
        message = "No feasible point was found. With gap=, the search tries every support."
        raise NoSolution(Status.NOT_FOUND, message)

    def _explore(self, max_work: float, until: Callable[[], bool]) -> None:
        if (root := Node.root(self._problem)) is None:
            return
        self._stack.append(_Open(self._problem.relaxed.lower_bound, 0, root))
        work = 0.0
        while (self._heap or self._stack) and work < max_work:
            if self._options.expired or until():
                break
            if self._options.verbose and time.monotonic() >= self._next_line:
                self._print_line()
            is_time_to_dive = self._n_diving_nodes < _SHARE_IN_DIVES * self._n_nodes
            try:
                work += (
                    self._dive(root) if is_time_to_dive and self._can_dive else self._explore_next()
                )
            except NoSolution as failure:
                if failure.status != Status.USER_LIMIT:
                    raise
                break
        if self._options.verbose:
            self._print_line()

    @property
    def _bound(self) -> float:
        open_bounds = (part.bound for part in (*self._heap[:1], *self._stack))
        return min(self._closed_bound, *open_bounds, math.inf)

    def _explore_next(self) -> float:
        """Return the work that it took."""
        self._stack = self._stack or [self._from_heap()]
        part = self._stack[-1]  # it stays open if time runs out
        cutoff = self._cutoff
        if part.bound >= cutoff:
            self._close(self._stack.pop().bound)
            return 0.0
        outcome = self._relaxation.explore(part.node, cutoff)
        self._look_for_points(outcome)
        self._stack.pop()
        self._n_nodes += 1
        bound = max(part.bound, outcome.bound)
        if outcome.is_trimmed:
            self._close(cutoff)
        if outcome.is_unsolved and not outcome.children and bound < self._cutoff:
            self._problem.give_up_on_box()
        if bound >= self._cutoff or not outcome.children:
            self._close(bound)
            return outcome.work
        goes_deep = self._best is None or self._n_bytes >= MAX_BYTES
        for child in outcome.children:
            self._stack.append(_Open(bound, next(self._orders), child))
        while self._stack and not goes_deep:
            self._n_bytes += self._size_of(self._stack[-1].node)
            heapq.heappush(self._heap, self._stack.pop())
        return outcome.work

    @property
    def _can_dive(self) -> bool:
        return self._best is not None and self._problem.counts.n_entries > 0

    def _dive(self, root: Node) -> float:
        """Keep some of the incumbent's entries, and follow the more promising children."""
        assert self._best is not None
        counts = self._problem.counts
        is_on = counts.sizes(self._best.point) > 0
        is_kept = self._rng.random(self._best.point.size) < self._rng.uniform(*_SHARES_KEPT)
        state = counts.with_on(root.state, np.flatnonzero(is_on & is_kept[counts.places]))
        children: Sequence[Node] = [root if state is None else replace(root, state=state)]
        work = 0.0
        while children and not self._options.expired:
            outcome = self._relaxation.explore(children[-1], self._cutoff)
            self._look_for_points(outcome)
            children = outcome.children
            self._n_diving_nodes += 1
            work += outcome.work
        return work

    def _from_heap(self) -> _Open:
        self._n_bytes -= self._size_of(self._heap[0].node)
        return heapq.heappop(self._heap)

    def _size_of(self, node: Node) -> int:
        """In bytes. Two children share what is kept of their parent."""
        in_box = 0 if node.box is self._problem.implied else 2 * node.box.lower.nbytes
        return _BYTES_PER_NODE + node.state.nbytes + in_box + getattr(node.near, "nbytes", 0) // 2

    def _look_for_points(self, outcome: Outcome) -> None:
        start = None
        if outcome.solution is not None and self._offer(outcome.solution):
            start = outcome.solution.point
        elif outcome.is_promising or self._n_nodes % _NODES_PER_DESCENT == _NODES_PER_DESCENT - 1:
            start = outcome.point
        if start is not None and (found := self._descend(start)) is not None:
            self._offer(found)

    def _offer(self, solution: Solution) -> bool:
        """Whether it is the new incumbent."""
        if self._best is not None and solution.value >= self._best.value - self._tolerance:
            return False
        self._history.append(solution.value)
        self._take(solution)
        return True

    def _take(self, solution: Solution) -> None:
        self._best = solution
        gap = self._options.tol if self._options.gap is None else self._options.gap
        allowed = _SHARE_OF_GAP * gap * abs(solution.value + self._goal.constant)
        self._cutoff = min(self._cutoff, solution.value - max(allowed, self._tolerance))

    @property
    def _tolerance(self) -> float:
        return _SHARE_OF_TOLERANCE * self._problem.objective_tolerance

    def _close(self, bound: float) -> None:
        self._closed_bound = min(self._closed_bound, bound)

    def _print_line(self) -> None:
        self._next_line = time.monotonic() + _SECONDS_PER_LINE
        goal = self._goal
        value = math.inf if self._best is None else self._best.value
        bound = min(self._bound, value)
        size = abs(value + goal.constant)
        gap = (value - bound) / size if 0 < size < math.inf else math.inf
        print(
            f"nodes {self._n_nodes:>8}  open {len(self._heap) + len(self._stack):>7}  "
            f"incumbent {goal.sign * (value + goal.constant):<14.8g}  "
            f"bound {goal.sign * (bound + goal.constant):<14.8g}  gap {gap:.3g}",
            flush=True,
        )
