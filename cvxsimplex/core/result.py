"""What solves return."""

from dataclasses import dataclass, field
from typing import Any

from cvxsimplex.core.inputs import Array
from cvxsimplex.core.path import Path

OPTIMAL = "optimal"
INACCURATE = "optimal_inaccurate"
USER_LIMIT = "user_limit"
INFEASIBLE = "infeasible"
NOT_FOUND = "infeasible_inaccurate"
UNBOUNDED = "unbounded"
DIVERGED = "unbounded_inaccurate"


@dataclass(frozen=True)
class Result:
    """The outcome of `solve`. The solution itself is in the variables' `value`.

    Attributes:
        value: The objective at the solution; infinite, as in CVXPY, when there is none.
        status: As in CVXPY. On a nonconvex problem ``"optimal"`` means that the method converged
            to a feasible point, and ``"infeasible_inaccurate"`` that it found none.
        certified: True only when the point meets the constraints and `bound` proves it globally
            optimal to `tol`.
        bound: A proved bound on the optimal value (a lower one when minimising), or None.
        route: Starts with ``"native"``, ``"conic"`` or ``"dccp"``, and says why when not native.
        history: The objective after each outer step of the run that gave the solution, as
            computed. A step that gained only rounding counts with the next one.
        message: The cause of a status other than ``"optimal"``, where it is known.
        factors: With `mixed_norm`, arrays ``(U, V)`` such that its argument is ``U @ V.T``.
    """

    value: float
    status: str
    certified: bool
    bound: float | None
    route: str
    history: list[float] = field(repr=False)
    message: str = ""
    factors: tuple[Array, Array] | None = field(default=None, repr=False)

    @property
    def iterations(self) -> int:
        """The number of outer steps."""
        return len(self.history)


@dataclass(frozen=True)
class Selection:
    """The solution chosen from a path.

    Attributes:
        index: Its place in the path.
        value: The parameter's value there.
        solution: The chosen solution, refitted if that was asked for.
        scores: The criterion at each place in the path; lower is better, infinite if unsolved.
        sigma: The noise level that the criterion used, if it used one.
        path: The path that was chosen from.
        variables: The value of each of the problem's variables there, such as an intercept, by
            its name.
    """

    index: int
    value: float
    solution: Array = field(repr=False)
    scores: Array = field(repr=False)
    sigma: float | None
    path: Path = field(repr=False)
    variables: dict[str, Array] = field(default_factory=dict, repr=False)


@dataclass
class Outcome:
    """A solver's answer to a minimisation, before it is checked and put in the user's terms.

    Attributes:
        bound: A lower bound on the minimum, as computed. Only the check turns it into a proof.
        doubt: How the check found it to contradict the user's problem; empty if it did not.
    """

    point: Array
    value: float
    status: str = OPTIMAL
    history: list[float] = field(default_factory=list)
    bound: float | None = None
    duals: Any = None
    factors: tuple[Array, Array] | None = None
    doubt: str = ""

    def can_improve(self, margin: float) -> bool:
        """Whether the bound leaves room for a point that is better by more than `margin`."""
        return self.bound is None or self.value - self.bound > margin
