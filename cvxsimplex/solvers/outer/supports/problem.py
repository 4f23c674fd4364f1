"""What the search asks of a problem with counts, on any route."""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.counts import OFF, ON, OPEN, Box, Counts
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.outer.boxes import BoxProblem
from cvxsimplex.solvers.outer.supports.conflicts import as_max_size, largest_size
from cvxsimplex.solvers.outer.supports.feasibility import Polyhedron
from cvxsimplex.solvers.qp.hessian import CachedRows


@dataclass(frozen=True, eq=False)
class LocalModel:
    """A quadratic model of the Lagrangian in the coordinates, around the point x.

    Attributes:
        gradient: Of its smooth part, which includes −Σ concavity · x².
        hessian: Of its convex part.
        binding_rows: The linear rows that hold with equality at x.
        trading_rates: The cost of a unit of |x − holdings|, with the rows' share in it.
    """

    x: Array
    gradient: Array
    hessian: CachedRows
    binding_rows: Array
    concavity: Array
    holdings: Array
    trading_rates: Array


class SupportProblem(BoxProblem):
    """A problem that can be solved on any support: the sorted places of the entries that are on.

    Attributes:
        total: The coordinates' sum, if they form one simplex; otherwise infinite.
        limit: The counts, if they are no more than that on such a simplex.
        patience: How many perturbed restarts in a row may fail before the search ends.
        n_swaps: How many swaps are solved before a support counts as a local minimum.
        is_plain: Whether the objective is convex, and the simplex and `limit` the only constraints.
    """

    patience: int
    n_swaps: int
    is_plain: bool

    def __init__(
        self,
        counts: Counts,
        stated: Box,
        implied: Box,
        total: float,
        relaxed: Solution,
        options: Options,
    ) -> None:
        """Raises `NoSolution` if counting alone shows that no point is feasible."""
        self.total = total
        self.limit: MaxSize | None = None
        if total < math.inf:
            positive = counts.only((counts.sides > 0) | (counts.centres != 0))
            if (limit := as_max_size(positive, stated.lower.size)) is not None:
                self.limit = replace(limit, size=largest_size(limit, stated, total))
                counts = Counts.at_most(stated.lower.size, self.limit.size, limit.min_weight)
        super().__init__(counts, stated, implied, relaxed, options)

    @cached_property
    def has_exact_model(self) -> bool:
        """Whether `local_model` is the objective, so a swap that it rejects need not be solved."""
        return False

    def solve_on(self, support: Indices, is_final: bool = True) -> Solution | None:
        """The minimum with the other entries off, or None if none is found.

        Unless it `is_final`, the minimum sizes and the tallies are left out.
        """
        state = np.full(self.counts.n_entries, OFF, dtype=np.int8)
        state[support] = ON if is_final else OPEN
        if (box := self.counts.box(state, self.stated)) is None:
            return None
        try:
            found = self.solve_on_box(box)
        except Declined:  # one support must not end the search
            return None
        return None if found is None else self.with_fees(found)

    def solve_on_box(self, box: Box) -> Solution | None:
        """`solve_within` for the search, which needs no bound and leaves few coordinates free."""
        return self.solve_within(box)

    def support_of(self, solution: Solution) -> Indices:
        return np.flatnonzero(self.counts.sizes(solution.point) > 0)

    @abstractmethod
    def local_model(self, solution: Solution) -> LocalModel:
        """Around a solution of `solve_within`."""

    @abstractmethod
    def concavities(self) -> Array:
        """Increasing weights for −‖x‖², from slight to overwhelming; none where it is no use."""

    @abstractmethod
    def solve_with_concavity(self, concavity: float, start: Solution) -> Solution:
        """Without the counts, and with that weight of −‖x‖² added."""

    @abstractmethod
    def polyhedron(self) -> Polyhedron | None:
        """One that holds the feasible set without the counts, or None."""

    def more_starts(self, best: Solution | None) -> Iterator[Array]:
        """Further points whose largest entries make promising supports, given the best so far."""
        yield from ()
