"""The solver for piecewise quadratic losses, and for variables that are not on one simplex.

It puts the problem in `SaddleForm`, scales that, and gives it to a `SaddleSolver`. Of the
problems without a solution, it only recognises infeasible ones, and declines the others.
"""

from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Mask
from cvxsimplex.core.constraints import LinearConstraints
from cvxsimplex.core.domains import SimplexDomain, WholeSpace
from cvxsimplex.core.errors import Declined, NoSolution
from cvxsimplex.core.majorant import Majorant
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import ConcavePenalty, TradingCost
from cvxsimplex.core.piecewise import Piecewise
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.convex.base import ProblemSolver
from cvxsimplex.solvers.convex.saddle_form import SaddleForm, smooth_part, why_too_large
from cvxsimplex.solvers.saddle.infeasibility import contradiction
from cvxsimplex.solvers.saddle.programme import SaddleProgramme
from cvxsimplex.solvers.saddle.scaling import Scaling
from cvxsimplex.solvers.saddle.solver import SaddleSolver

# Up to these, a test of feasibility costs far less than a failed solve.
_FEW_CONSTRAINTS = 32
_FEW_COLUMNS = 1000  # its pivots may move every column to a cap, one at a time

_ROUNDING = 1e-13  # of the objective's unit
_NEGLIGIBLE_GAP = 1e-11  # of the terms or the least part; it serves where the value is about zero


@dataclass(frozen=True)
class _Face:
    """An unscaled solution, and the bounds that it is on."""

    v: Array
    at_lower: Mask
    at_upper: Mask
    n_columns: int

    def fits(self, programme: SaddleProgramme) -> bool:
        return self.n_columns == programme.n_columns

    def within(self, programme: SaddleProgramme) -> Array:
        """The same solution in another box. If the rows are others, only its z is kept."""
        v = np.zeros(programme.lower.size)
        kept = slice(v.size if v.size == self.v.size else self.n_columns)
        lower = programme.lower[kept]
        upper = programme.upper[kept]
        v[kept] = np.where(self.at_lower[kept] & (lower > -np.inf), lower, self.v[kept])
        v[kept] = np.where(self.at_upper[kept] & (upper < np.inf), upper, v[kept])
        return np.clip(v, programme.lower, programme.upper)


class PiecewiseSolver(ProblemSolver):
    """A solution's `solver_state` is its v, in the scaled programme."""

    description = "pivots or interior points, then exact on a face"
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
        except Declined:
            if self._form is not None and not _is_cheap_to_test(self._form):
                self._raise_if_infeasible(self._form)
            raise

    def _minimize(self, majorant: Majorant) -> Solution:
        form = self._form or self._build(majorant.linear)
        scaling = self._scaling
        self._solver.programme = programme = self._programme_under(majorant.linear)
        self.objective_tolerance = _ROUNDING * scaling.objective
        for v in self._solver.proposals(self.options):
            on_bounds = v == programme.lower, v == programme.upper
            self._last = _Face(scaling.units * v, *on_bounds, programme.n_columns)
            x = form.point(self._last.v)
            value = self.problem.objective(x)
            if self._is_accurate(programme, v, value):
                return Solution(x, value, solver_state=v)
        raise Declined("the interior-point method did not reach full accuracy")

    def _is_accurate(self, programme: SaddleProgramme, v: Array, value: float) -> bool:
        scaling = self._scaling
        F = programme.residual(v)
        of_terms = scaling.objective * programme.magnitude(v, F)
        negligible = _NEGLIGIBLE_GAP * max(scaling.least_part, of_terms)
        tolerance = max(self.options.tol * abs(value), negligible)
        gap = scaling.objective * programme.gap(v, F)
        return gap <= tolerance and programme.is_stationary(v, F)

    def nearly_exact_point(self) -> Array | None:
        """After `minimize` has declined, a point that is right to about six digits, if it met one.

        It may miss the constraints by as much.
        """
        if self._form is None or (v := self._solver.columns.nearly_exact) is None:
            return None
        return self._form.point(self._scaling.units * v)

    def finish(self, solution: Solution) -> Solution:
        assert self._form is not None
        v = cast(Array, solution.solver_state)
        programme = self._programme_under(self.problem.concave_gradient(solution.point))
        scaling = self._scaling
        F = programme.residual(v)
        multipliers = self._form.multipliers(
            scaling.units * v, F * scaling.objective / scaling.units
        )
        solution = replace(solution, multipliers=multipliers)
        if not (self.problem.is_convex or isinstance(self.problem.domain, SimplexDomain)):
            return solution
        return self.with_gap(solution, scaling.objective * programme.gap(v, F))

    def _constant_under(self, linear: Coefficients) -> Array:
        """That of the unscaled programme, with `linear` added to the loss."""
        assert self._form is not None
        in_columns = self._form.in_columns(smooth_part(self.problem.loss).linear + linear)
        return self._form.programme.constant + in_columns

    def _programme_under(self, linear: Coefficients) -> SaddleProgramme:
        constant = self._scaling.linear_term(self._constant_under(linear))
        return replace(self._solver.programme, constant=constant)

    def _build(self, linear: Coefficients) -> SaddleForm:
        """The first linear term has a say in the objective's unit."""
        lower, upper = self.problem.linear_constraints.bounds
        if not (lower <= upper).all():
            raise NoSolution(Status.INFEASIBLE, "A lower bound is above its upper bound.")
        self._form = form = SaddleForm(self.problem)
        unscaled = replace(form.programme, constant=self._constant_under(linear))
        self._scaling = scaling = Scaling.of(unscaled, form.limits)
        resting = form.resting / scaling.units[: form.resting.size]
        guess = None
        if self._last is not None and self._last.fits(unscaled):
            guess = self._last.within(unscaled) / scaling.units
        self._solver = SaddleSolver(scaling.apply(unscaled), resting, guess)
        if _is_cheap_to_test(form) and self.problem.constraints:
            self._raise_if_infeasible(form)
        return form

    def _raise_if_infeasible(self, form: SaddleForm) -> None:
        found = contradiction(self._solver.programme, form.is_constraint, self.options)
        if found is None:
            return
        v, F = found
        scaling = self._scaling
        certificate = form.multipliers(scaling.units * v, F * scaling.objective / scaling.units)
        self._form = None
        raise NoSolution(Status.INFEASIBLE, certificate=certificate)


def _is_cheap_to_test(form: SaddleForm) -> bool:
    """If so, feasibility is tested before a solve; if not, only after one has failed."""
    return form.n_constraints <= _FEW_CONSTRAINTS and form.programme.n_columns <= _FEW_COLUMNS
