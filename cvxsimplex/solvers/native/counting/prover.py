"""The global methods of the native route: over supports, and over ranges."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import GradientBall
from cvxsimplex.core.counts import Counts
from cvxsimplex.core.domains import SimplexDomain, WholeSpace
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.native.counting.quadratic import QuadraticSupports, is_quadratic
from cvxsimplex.solvers.native.counting.strengthening import perspective_relaxation
from cvxsimplex.solvers.native.counting.supports import NativeSupports, Solve
from cvxsimplex.solvers.outer.branching.plain import PlainRelaxation
from cvxsimplex.solvers.outer.branching.tree import BranchAndBound, Goal
from cvxsimplex.solvers.outer.supports.proof import best_support

_PATIENCE = 25  # of the search over supports


def has_concave_squares(problem: Problem) -> bool:
    """Whether they are all that keeps a problem in a vector from being convex."""
    is_vector = isinstance(problem.domain, SimplexDomain | WholeSpace)
    has_only_squares = not problem.is_convex and problem.concavity is not None
    return is_vector and has_only_squares and problem.find(GradientBall) is None


@dataclass(frozen=True)
class Prover:
    solve: Solve
    options: Options

    def over_supports(
        self,
        unlimited: Problem,
        counts: Counts,
        relaxed: Solution,
        start: Array | None,
        goal: Goal | None,
        patience: int = _PATIENCE,
    ) -> Solution:
        """`relaxed` is the solution without the counts."""
        supports = self._supports(unlimited, counts, relaxed, patience)
        solution = supports.enumerated()
        if solution is None:
            solution = best_support(
                supports, start, goal, partial(perspective_relaxation, supports)
            )
        return supports.finish(solution)

    def over_ranges(self, problem: Problem, local: Solution, goal: Goal) -> Solution:
        """From a local minimum under concave squares to a global one, if they have bounds."""
        if local.gap <= (self.options.gap or 0.0) * abs(local.value + goal.constant):
            return local
        no_counts = Counts.at_most(0, 0)
        boxes = self._supports(problem, no_counts, local, patience=0)
        has_ranges = np.isfinite(boxes.implied)[:, boxes.concavity > 0].all()
        if local.status != Status.OPTIMAL or not has_ranges:
            return local
        found = perspective_relaxation(boxes, local, math.inf)
        relaxation = PlainRelaxation(boxes) if found is None else found[0]
        tree = BranchAndBound(boxes, relaxation, partial(self._descend, problem), goal)
        best = tree.run(local, math.inf)
        return best if best.point is local.point else boxes.finish(best)

    def _descend(self, problem: Problem, start: Array) -> Solution | None:
        try:
            return self.solve(problem, start)
        except Declined:
            return None

    def _supports(
        self, unlimited: Problem, counts: Counts, relaxed: Solution, patience: int
    ) -> NativeSupports:
        kind = QuadraticSupports if is_quadratic(unlimited) else NativeSupports
        return kind(unlimited, counts, relaxed, self.solve, self.options, patience)
