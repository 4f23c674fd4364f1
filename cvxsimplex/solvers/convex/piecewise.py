"""The solver for piecewise quadratic losses, and for variables that are not on one simplex.

It puts the problem in `SaddleForm`, scales that, and solves it by `ColumnGeneration`. It proves
nothing about a problem without a solution: it declines, and the conic route gives the verdict.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import LinearConstraints
from cvxsimplex.core.domains import SimplexDomain, WholeSpace
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.majorant import Majorant
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import ConcavePenalty, TradingCost
from cvxsimplex.core.piecewise import Piecewise
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.convex.base import ProblemSolver
from cvxsimplex.solvers.convex.saddle_form import SaddleForm, smooth_part, why_too_large
from cvxsimplex.solvers.saddle.column_generation import ColumnGeneration
from cvxsimplex.solvers.saddle.programme import SaddleProgramme
from cvxsimplex.solvers.saddle.scaling import Scaling

_ROUNDING = 1e-13  # of the objective's unit


class PiecewiseSolver(ProblemSolver):
    """A solution's `solver_state` is the scaled programme that it solves, and its v."""

    description = "interior point on a working set, then exact on its face"
    accepts = (
        Piecewise,
        Quadratic,
        SimplexDomain,
        WholeSpace,
        ConcavePenalty,
        TradingCost,
        LinearConstraints,
    )

    def __init__(self, problem: Problem, options: Options, near: Array | None = None) -> None:
        super().__init__(problem, options)
        constraints = problem.linear_constraints
        if not (constraints.lower <= constraints.upper).all():
            raise Declined("some bounds contradict each other")
        self._form = SaddleForm(problem)
        self._columns: ColumnGeneration | None = None

    @classmethod
    def why_not(cls, problem: Problem) -> str | None:
        if (reason := super().why_not(problem)) is not None:
            return reason
        constraints = problem.linear_constraints
        is_one_sided = constraints.is_equality | (constraints.row_lower == -np.inf)
        if not (is_one_sided.all() and np.isfinite(constraints.row_upper).all()):
            return "a linear row has two limits, or none"
        return why_too_large(problem)

    def adopt(self, problem: Problem) -> bool:
        old = self.problem.loss
        new = problem.loss
        has_same_terms = getattr(old, "terms", None) == getattr(new, "terms", None)
        has_same_cost = problem.find(TradingCost) is self.problem.find(TradingCost)
        if not (has_same_terms and smooth_part(old).has_hessian_of(smooth_part(new))):
            return False
        if not (has_same_cost and problem.has_set_of(self.problem)):
            return False
        self.problem = problem
        return True

    def minimize(self, majorant: Majorant) -> Solution:
        form = self._form
        linear = form.in_columns(smooth_part(self.problem.loss).linear + majorant.linear)
        constant = form.programme.constant + linear
        if self._columns is None:
            self._columns = self._first_programme(constant)
        scaling = self._scaling
        programme = replace(self._columns.programme, constant=scaling.linear_term(constant))
        self._columns.programme = programme
        v = self._columns.solve(self.options)
        x = form.point(scaling.units * v)
        self.objective_tolerance = _ROUNDING * scaling.objective
        return Solution(x, self.problem.objective(x), solver_state=(programme, v))

    def finish(self, solution: Solution) -> Solution:
        programme, v = cast(tuple[SaddleProgramme, Array], solution.solver_state)
        scaling = self._scaling
        F = programme.residual(v) * scaling.objective / scaling.units
        solution = replace(solution, multipliers=self._form.multipliers(scaling.units * v, F))
        if not (self.problem.is_convex or isinstance(self.problem.domain, SimplexDomain)):
            return solution
        return self.with_gap(solution, scaling.objective * programme.gap(v))

    def _first_programme(self, constant: Array) -> ColumnGeneration:
        """The first linear term has a say in the objective's unit."""
        form = self._form
        unscaled = replace(form.programme, constant=constant)
        self._scaling = Scaling.of(unscaled, form.is_constraint)
        resting = form.resting / self._scaling.units[: form.resting.size]
        return ColumnGeneration(self._scaling.apply(unscaled), resting)
