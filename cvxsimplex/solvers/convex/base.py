"""What the outer methods ask of a convex solver, native or conic."""

import heapq
import inspect
from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cache
from typing import ClassVar

import numpy as np

from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.majorant import Majorant, NonconvexObjective, majorant_at
from cvxsimplex.core.options import Options, StartBudget
from cvxsimplex.core.problem import Part, Problem
from cvxsimplex.core.solution import Solution

_MAX_EXCHANGES = 100  # moves of one weight, up to which all are evaluated
_EXCHANGES_TRIED = 5  # the best of them, from which a descent starts
CLEAR_GAIN = 10  # times a solver's objective tolerance: a gain that rounding cannot explain


class ConvexSolver(ABC):
    """Minimises the convex terms of one problem, plus a majorant of the others, again and again.

    Only `objective`, `minimize` and `random_point` are needed. With the other methods, a solver
    that knows more of its problem can save steps, leave saddles and prove bounds.

    Attributes:
        objective_tolerance: Differences in the objective below this mean nothing. Each solve
            renews it.
    """

    is_portable: ClassVar[bool] = True  # whether a restart may run in another process
    start_budget = StartBudget(most=24, coordinates=400)
    breakdowns: ClassVar[tuple[type[Exception], ...]] = ()

    def __init__(self, options: Options) -> None:
        self.options = options
        self.objective_tolerance = 0.0

    @property
    @abstractmethod
    def objective(self) -> NonconvexObjective: ...

    @abstractmethod
    def minimize(self, majorant: Majorant) -> Solution:
        """Minimise with `majorant` in place of the nonconvex terms.

        The solution's value is the true objective at its point.

        Raises:
            NoSolution: If there is no feasible point, or no minimum.
        """

    @abstractmethod
    def random_point(self, rng: np.random.Generator) -> Array:
        """A point at which to majorise, for a restart."""

    def exchanges(self, x: Array) -> list[Array]:
        """A few promising starts near a local minimum of a small problem."""
        return []

    def minimize_with_bound(self, majorant: Majorant, cutoff: float) -> Solution:
        """`minimize`, with a lower bound on the majorised problem. It may stop at `cutoff`."""
        return self.minimize(majorant)

    def step(self, at: Array | None) -> Solution:
        """One step of CCCP from a point; without one, the minimum of the convex terms."""
        return self.minimize(majorant_at(self.objective, at))

    @property
    def is_exact_in_one_step(self) -> bool:
        return self.objective.is_convex

    def limit_of_steps(self) -> Array | None:
        """The point that further steps from the last solution tend to, if that is cheap to find."""
        return None

    @property
    def detects_saddles(self) -> bool:
        """Whether `better_point` finds the way down from a saddle. If not, CCCP probes for one."""
        return False

    def better_point(self, stationary: Solution, seed: int) -> Array | None:
        """A point that is clearly better than a stationary one, if one is easy to find."""
        return None

    def finish(self, solution: Solution) -> Solution:
        """Clean one of this solver's solutions, and add its multipliers and any lower bound."""
        return solution

    def clearly_under(self, value: float) -> float:
        """The value that a point must beat, to be better by more than rounding."""
        return value - CLEAR_GAIN * self.objective_tolerance


class ProblemSolver(ConvexSolver):
    """A native solver. It refuses a `Problem` with any part that it does not list in `accepts`.

    An abstract class in that list stands for all its subclasses, and a concrete one only for
    itself, since a subclass may mean something else.
    """

    description: ClassVar[str]
    accepts: ClassVar[tuple[type, ...]]

    def __init__(self, problem: Problem, options: Options, near: Array | None = None) -> None:
        """`near` is a guess at the solution, which may save time."""
        if (reason := self.why_not(problem)) is not None:
            raise Declined(reason)
        super().__init__(options)
        self.problem = problem

    @classmethod
    def takes(cls, part: Part) -> bool:
        kind: type = type(part)
        return _is_among(kind, cls.accepts)

    @classmethod
    def why_not(cls, problem: Problem) -> str | None:
        """The reason why this solver cannot take the problem, or None if it can."""
        for part in problem.parts:
            if not cls.takes(part):
                return f"{cls.description} does not take {type(part).__name__}"
        return None

    @property
    def objective(self) -> Problem:
        return self.problem

    def adopt(self, problem: Problem) -> bool:
        """Go on with the next problem of a path, if the work done so far still applies to it."""
        return False

    def random_point(self, rng: np.random.Generator) -> Array:
        return self.problem.domain.random_point(rng)

    def exchanges(self, x: Array) -> list[Array]:
        """The best of the points at which one weight has moved, whole, to another entry."""
        is_small = np.count_nonzero(x) * x.size <= _MAX_EXCHANGES
        if not (is_small and isinstance(self.problem.domain, SimplexDomain)):
            return []
        units = np.eye(x.size)
        moves = (
            x[i] * (units[j] - units[i]) for i in np.flatnonzero(x) for j in range(x.size) if j != i
        )
        return heapq.nsmallest(
            _EXCHANGES_TRIED, (x + move for move in moves), self.problem.objective
        )

    def with_gap(self, solution: Solution, gap: float) -> Solution:
        """Add the bound that follows from the duality gap of the step majorised at the solution.

        The penalty −w‖z‖² lies at most w‖z − x‖² ≤ w (total² + ‖x‖²) under its tangent at x. For
        other nonconvex terms no such bound is known.
        """
        concavity = self.problem.concavity
        if concavity is None:
            return solution
        if not self.problem.is_convex:
            x = solution.point
            gap += float(np.max(concavity)) * (self.problem.domain.total**2 + inner(x, x))
        return replace(solution, lower_bound=solution.value - gap)


@cache
def _is_among(kind: type, accepted: tuple[type, ...]) -> bool:
    families = tuple(filter(inspect.isabstract, accepted))
    return kind in accepted or issubclass(kind, families)
