"""What the search asks of a problem with a limit on its nonzeros, on any route."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Mask
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.outer.supports.feasibility import Polyhedron
from cvxsimplex.solvers.qp.hessian import CachedRows

_SLACK = 1 + 1e-12  # so that rounding in the user's numbers makes nothing infeasible


@dataclass(frozen=True, eq=False)
class CountedEntries:
    """The entries that a limit counts: their bounds, and their sum if they form one simplex."""

    lower: Array
    upper: Array
    total: float = math.inf

    @property
    def is_required(self) -> Mask:
        return self.lower > 0

    def range_in_use(self, min_weight: float) -> tuple[Array, Array]:
        """The least and the most that each entry can be, if it is in the support."""
        return np.maximum(self.lower, min_weight or -np.inf), np.minimum(self.upper, self.total)

    def tightened(self, limit: MaxSize) -> MaxSize:
        """The limit, at the most nonzeros that a feasible point can have.

        Raises:
            NoSolution: If counting alone shows that there is no such point.
        """
        if self.total == math.inf:
            return limit
        size = limit.size
        if limit.min_weight:
            size = min(size, int(self.total * _SLACK / limit.min_weight))
        if cause := self._conflict(size, limit.min_weight):
            raise NoSolution(Status.INFEASIBLE, cause, is_proved=True)
        return replace(limit, size=size)

    def _conflict(self, size: int, min_weight: float) -> str:
        n_required = np.count_nonzero(self.is_required)
        if n_required > size:
            return (
                f"{n_required} entries have positive lower bounds, "
                f"but at most {size} can be nonzero."
            )
        is_usable = self.upper * _SLACK >= min_weight
        if size == 0 or not is_usable.any() or not is_usable[self.is_required].all():
            return f"min_weight = {min_weight:.6g} is above the total or the upper bounds."
        most = np.sort(self.upper[is_usable])[::-1][:size].sum()
        if most * _SLACK < self.total:
            return (
                f"With {size} nonzeros the upper bounds sum to {most:.12g}, "
                f"under {self.total:.12g}."
            )
        return ""


@dataclass(frozen=True, eq=False)
class LocalModel:
    """A quadratic model of the Lagrangian in the counted entries, around the point x.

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


class SupportProblem(ABC):
    """A problem that can be solved on any support: a sorted array of places among the entries.

    Attributes:
        relaxed: The solution without the limit.
        objective_tolerance: Differences in the objective below this mean nothing.
        patience: How many perturbed restarts in a row may fail before the search ends.
        n_swaps: How many swaps are solved before a support counts as a local minimum.
        has_exact_model: Whether `local_model` is the objective itself, so that a swap which it
            finds no good need not be solved.
        is_plain: Whether the objective is convex, and the simplex the only constraint.
    """

    entries: CountedEntries
    limit: MaxSize
    relaxed: Solution
    options: Options
    objective_tolerance: float
    patience: int
    n_swaps: int
    has_exact_model: bool
    is_plain: bool

    @abstractmethod
    def counted(self, solution: Solution) -> Array:
        """The values of the counted entries."""

    @abstractmethod
    def solve_on(self, support: Indices, min_weight: float) -> Solution | None:
        """The minimum with the other counted entries at zero, or None if that is infeasible."""

    @abstractmethod
    def local_model(self, solution: Solution) -> LocalModel:
        """Around a solution of `solve_on`."""

    @abstractmethod
    def concavities(self) -> Array:
        """Increasing weights for −‖x‖², from slight to overwhelming; none where it is no use."""

    @abstractmethod
    def solve_with_concavity(self, concavity: float, start: Solution) -> Solution:
        """Without the limit, and with that weight of −‖x‖² added."""

    @abstractmethod
    def polyhedron(self) -> Polyhedron | None:
        """The other constraints, or None if they are not piecewise linear."""

    def more_starts(self, best: Solution | None) -> Iterator[Array]:
        """Further weights whose largest entries make promising supports, given the best so far."""
        yield from ()
