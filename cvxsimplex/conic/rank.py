"""A local method for `Rank` over conic steps: an exact penalty on the eigenvalues past the r-th.

Their sum, trace − (the sum of the r largest), is concave, and is zero just where the rank is at
most r. It is added to the objective with a weight that grows until it is zero.
"""

import math
from dataclasses import dataclass, replace

import cvxpy as cp

from cvxsimplex.conic.program import Program
from cvxsimplex.conic.supports import SolveStatement
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.errors import InputError, NoSolution, OutOfTime
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.language.size_sets import Rank
from cvxsimplex.model.statement import Statement

_FIRST_WEIGHT = 0.02  # of the objective's unit, over the trace
_WEIGHT_GROWTH = 4
_MAX_ROUNDS = 12
_FEASIBLE = 1e-9  # for a point that was truncated to the rank


@dataclass(frozen=True)
class RankPenalty:
    """`unlimited` is the statement without its `Rank`, and `program` is its scaled form."""

    unlimited: Statement
    limit: Rank
    program: Program
    relaxed: Solution
    solve: SolveStatement
    options: Options

    @property
    def domain(self) -> SpectraplexDomain:
        domain = self.program.geometry.spectraplices.get(self.limit.argument.id)
        if domain is None:
            raise InputError("Rank needs its argument to be a variable that is on a Spectraplex.")
        return domain

    def matrix_in(self, point: Array) -> Array:
        """A view of the limited matrix."""
        return self.program.space.unpack(point)[self.limit.argument.id]

    def is_met_at(self, point: Array) -> bool:
        return self.domain.size(self.matrix_in(point)) <= self.limit.limit

    def descend(self, start: Array) -> Solution:
        """From a matrix, with the other variables as in the solution without the limit."""
        B = self.limit.argument
        tail = self.domain.total - cp.lambda_sum_largest((B + B.H) / 2, self.limit.limit)
        weight = _FIRST_WEIGHT * self.program.objective_unit / self.domain.total
        solution = self._with_matrix(self.relaxed, start)
        for _ in range(_MAX_ROUNDS):
            if self.options.expired:
                break
            try:
                solution = self.solve(self.unlimited.changed(weight * tail), solution.point)
            except OutOfTime:
                break
            if self.is_met_at(solution.point):
                return self._without_penalty(solution)
            weight *= _WEIGHT_GROWTH
        return self._truncated(solution)

    def _truncated(self, solution: Solution) -> Solution:
        matrix = self.domain.project(self.matrix_in(solution.point), self.limit.limit)
        solution = self._with_matrix(solution, matrix)
        if self.program.violation(solution.point / self.program.units) > _FEASIBLE:
            raise NoSolution(Status.NOT_FOUND)
        status = self.options.status(has_converged=False)
        return replace(self._without_penalty(solution), status=status)

    def _with_matrix(self, solution: Solution, matrix: Array) -> Solution:
        point = solution.point.copy()
        self.matrix_in(point)[...] = matrix
        return replace(solution, point=point)

    def _without_penalty(self, solution: Solution) -> Solution:
        value = self.program.objective(solution.point / self.program.units)
        return replace(solution, value=value, history=[], lower_bound=-math.inf)
