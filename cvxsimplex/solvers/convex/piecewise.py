"""The solver for piecewise quadratic losses, and for variables that are not on one simplex.

It puts the problem in `SaddleForm`, scales that, and solves it by `ColumnGeneration`. It proves
nothing about a problem without a solution: it declines, and the conic route gives the verdict.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Mask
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
_NEGLIGIBLE_GAP = 1e-11  # of the terms or the least part; it serves where the value is about zero


@dataclass(frozen=True)
class _Face:
    """An unscaled solution, and the bounds that it is on."""

    v: Array
    at_lower: Mask
    at_upper: Mask

    def within(self, programme: SaddleProgramme) -> Array:
        """The same solution in another box."""
        v = np.where(self.at_lower & (programme.lower > -np.inf), programme.lower, self.v)
        v = np.where(self.at_upper & (programme.upper < np.inf), programme.upper, v)
        return np.clip(v, programme.lower, programme.upper)


class PiecewiseSolver(ProblemSolver):
    """A solution's `solver_state` is its v, in the scaled programme."""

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
        self._form: SaddleForm | None = None
        self._last: _Face | None = None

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
        """Where more than the linear term has changed, only the last solution is kept."""
        old = self.problem.loss
        new = problem.loss
        has_same_terms = getattr(old, "terms", None) == getattr(new, "terms", None)
        has_same_loss = has_same_terms and smooth_part(old).has_hessian_of(smooth_part(new))
        has_same_cost = problem.find(TradingCost) is self.problem.find(TradingCost)
        if not (has_same_loss and has_same_cost and problem.has_set_of(self.problem)):
            self._form = None
        self.problem = problem
        return True

    def minimize(self, majorant: Majorant) -> Solution:
        try:
            with np.errstate(over="raise", invalid="raise"):
                return self._minimize(majorant)
        except FloatingPointError:
            self._form = None
            raise Declined("the interior-point method overflowed") from None

    def _minimize(self, majorant: Majorant) -> Solution:
        form = self._form or self._build(majorant.linear)
        scaling = self._scaling
        self._columns.programme = programme = self._programme_under(majorant.linear)
        v = self._columns.solve(self.options)
        self._last = _Face(scaling.units * v, v == programme.lower, v == programme.upper)
        x = form.point(self._last.v)
        self.objective_tolerance = _ROUNDING * scaling.objective
        value = self.problem.objective(x)
        gap = scaling.objective * programme.gap(v)
        of_terms = scaling.objective * programme.magnitude(v, programme.residual(v))
        negligible = _NEGLIGIBLE_GAP * max(scaling.least_part, of_terms)
        tolerance = max(self.options.tol * abs(value), negligible)
        if not (gap <= tolerance and programme.is_stationary(v)):
            raise Declined("the interior-point method did not reach full accuracy")
        return Solution(x, value, solver_state=v)

    def nearly_exact_point(self) -> Array | None:
        """After `minimize` has declined, a point that is right to about six digits, if it met one.

        It may miss the constraints by as much.
        """
        if self._form is None or (v := self._columns.nearly_exact) is None:
            return None
        return self._form.point(self._scaling.units * v)

    def finish(self, solution: Solution) -> Solution:
        assert self._form is not None
        v = cast(Array, solution.solver_state)
        programme = self._programme_under(self.problem.concave_gradient(solution.point))
        scaling = self._scaling
        F = programme.residual(v) * scaling.objective / scaling.units
        solution = replace(solution, multipliers=self._form.multipliers(scaling.units * v, F))
        if not (self.problem.is_convex or isinstance(self.problem.domain, SimplexDomain)):
            return solution
        return self.with_gap(solution, scaling.objective * programme.gap(v))

    def _constant_under(self, linear: Coefficients) -> Array:
        """That of the unscaled programme, with `linear` added to the loss."""
        assert self._form is not None
        in_columns = self._form.in_columns(smooth_part(self.problem.loss).linear + linear)
        return self._form.programme.constant + in_columns

    def _programme_under(self, linear: Coefficients) -> SaddleProgramme:
        constant = self._scaling.linear_term(self._constant_under(linear))
        return replace(self._columns.programme, constant=constant)

    def _build(self, linear: Coefficients) -> SaddleForm:
        """The first linear term has a say in the objective's unit."""
        lower, upper = self.problem.linear_constraints.bounds
        if not (lower <= upper).all():
            raise Declined("some bounds contradict each other")
        self._form = form = SaddleForm(self.problem)
        unscaled = replace(form.programme, constant=self._constant_under(linear))
        self._scaling = scaling = Scaling.of(unscaled, form.limits)
        resting = form.resting / scaling.units[: form.resting.size]
        guess = None
        if self._last is not None and self._last.v.size == scaling.units.size:
            guess = self._last.within(unscaled) / scaling.units
        self._columns = ColumnGeneration(scaling.apply(unscaled), resting, guess)
        return form
