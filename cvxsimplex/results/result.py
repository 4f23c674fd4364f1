"""What `solve` and `select` return."""

import math
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.solution import Factors
from cvxsimplex.results.path import Path

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False)
class Result:
    """What `solve` returns. The solution itself is in the variables' `value`.

    Attributes:
        value: The objective at the solution; infinite, as in CVXPY, when there is none.
        status: As in CVXPY. On a nonconvex problem ``"optimal"`` means that the method converged
            to a feasible point, and ``"infeasible_inaccurate"`` that it found none.
        certified: True only when the point meets the constraints and `bound` proves it globally
            optimal to `tol`, or to `gap` if that was given.
        bound: A proved bound on the optimal value (a lower one when minimising), or None.
        route: Starts with ``"native"``, ``"conic"`` or ``"dccp"``, and says why when not native.
        history: The objective after each outer step of the run that gave the solution, as
            computed. A step that gained only rounding counts with the next one.
        message: The cause of a status other than ``"optimal"``, where it is known.
        factors: With `mixed_norm`, arrays ``(U, V)`` such that its argument is ``U @ V.conj().T``.
    """

    value: float
    status: str
    certified: bool
    bound: float | None
    route: str
    history: list[float]
    message: str = ""
    factors: Factors | None = None

    @property
    def gap(self) -> float | None:
        """``abs(value - bound) / abs(value)``, or None without a bound."""
        if self.bound is None:
            return None
        difference = abs(self.value - self.bound)
        return difference / abs(self.value) if self.value else (math.inf if difference else 0.0)

    @property
    def iterations(self) -> int:
        """The number of outer steps."""
        return len(self.history)

    def __repr__(self) -> str:
        proof = "certified to the gap below" if self.certified else "not certified as global"
        lines = {
            "status": f"{self.status}, {proof}" if math.isfinite(self.value) else self.status,
            "value": f"{self.value:.7g}",
            "bound": "none" if self.bound is None else f"{self.bound:.7g}",
            "gap": "unknown" if self.gap is None else f"{self.gap:.2g}",
            "route": self.route,
            "message": self.message,
        }
        return "\n".join(f"{name:<8}{text}" for name, text in lines.items() if text)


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

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the scores and the sizes against the parameter, with the choice marked."""
        from cvxsimplex.results.plotting import plot_selection  # importing Matplotlib takes a while

        return plot_selection(self, ax)
