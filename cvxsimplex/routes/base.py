"""What the router asks of a route."""

from abc import ABC, abstractmethod
from typing import Any, Protocol

from cvxsimplex.check.verdict import Check, Verdict
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.expressions.linear import constant
from cvxsimplex.model.statement import Statement
from cvxsimplex.solvers.outer.branching.tree import Goal


class Route(ABC):
    """A route only proposes. Its solutions hold the statement's coordinates, and its `duals`.

    Attributes:
        solver: A name, or one of CVXPY's solver objects.
    """

    solver: Any = "CVXSIMPLEX"

    @property
    @abstractmethod
    def description(self) -> str:
        """For `Result.route`."""

    @abstractmethod
    def solve(self, start: Array | None, finish: bool = True) -> Solution:
        """`start` has NaN for the variables that have no value.

        Without `finish`, duals and bounds may be left out.

        Raises:
            Declined: If the route cannot account for the whole statement.
            NoSolution: As a claim, which the router puts to the test.
        """

    @abstractmethod
    def typical_points(self, solution: Array) -> list[Array]:
        """After a solve, a few other points of the expected sizes; see `Check`."""


def goal_of(statement: Statement, options: Options, finish: bool) -> Goal | None:
    """None where nobody will read a bound, as on a path without a gap."""
    if options.gap is None and not finish:
        return None
    value = 0.0 if statement.constant is None else constant(statement.constant).real.item()
    return Goal(statement.sign * value, statement.sign)


class Dispatcher(Protocol):
    """A `Router`, as the routes that it may choose see it."""

    route: Route
    check: Check

    def solve(self, start: Array | None, finish: bool = True) -> Verdict: ...


class NestedRoute(Route):
    """One that hands other statements to a router of their own."""

    def __init__(self, inner: Dispatcher) -> None:
        self._inner = inner

    @property
    def solver(self) -> Any:
        return self._inner.route.solver

    @property
    def description(self) -> str:
        return self._inner.route.description

    def typical_points(self, solution: Array) -> list[Array]:
        return self._inner.route.typical_points(solution)
