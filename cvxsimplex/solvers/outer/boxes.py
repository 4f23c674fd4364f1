"""A problem with counts, as a family of problems without them: one for each box."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property

from cvxsimplex.core.arrays import Array, Mask
from cvxsimplex.core.counts import Box, Counts
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution


class BoxProblem(ABC):
    """The search over supports and branch and bound ask no more of a route than this.

    Attributes:
        counts: Without the entries that can never be positive.
        is_barred: For each entry, whether its minimum size is out of reach.
        stated: The bounds that the problem has.
        implied: Those, tightened by its other constraints.
        relaxed: The solution without the counts.
        concavity: The w for which the objective is convex less Σ w · x²; None if there is none.
        objective_tolerance: Differences in the objective below this mean nothing.
    """

    concavity: Array | None
    objective_tolerance: float

    def __init__(
        self, counts: Counts, stated: Box, implied: Box, relaxed: Solution, options: Options
    ) -> None:
        counts = counts.with_tallies_under(implied.upper)
        least, most = counts.size_range(implied)
        self.counts = counts.only(most > 0)
        self.is_barred = (counts.is_too_small(most) & (least <= 0))[most > 0]
        self.stated = stated
        self.implied = implied
        self.relaxed = relaxed
        self.options = options

    @abstractmethod
    def solve_within(self, box: Box, secants: Box | None = None) -> Solution | None:
        """The minimum without the counts on a part of `stated`, or None if that is infeasible.

        With `secants`, each −w · x² is replaced by its secant over that box for the solve and the
        lower bound, but not in the value.

        Raises:
            Declined: If the solver cannot tell.
        """

    @property
    def work_per_box(self) -> float:
        """What `solve_within` costs on a small box, in solves on a support."""
        return 1.0

    def give_up_on_box(self) -> None:
        """Hear that a box which may hold a better point stays unsolved.

        Raises:
            Declined: If another route can then take the whole problem.
        """
        return

    def with_fees(self, solution: Solution) -> Solution:
        if not self.counts.has_fees:
            return solution
        return replace(solution, value=solution.value + self.counts.cost(solution.point))

    @cached_property
    def size_range(self) -> tuple[Array, Array]:
        return self.counts.size_range(self.implied)

    @cached_property
    def is_required(self) -> Mask:
        return self.size_range[0] > 0
