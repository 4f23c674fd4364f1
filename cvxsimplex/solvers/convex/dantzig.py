"""The active-set solver over the Dantzig set {x in the simplex : ‖∇risk(x)‖∞ ≤ radius}.

The set is a polytope with two rows for each entry, of which few bind. So rows are generated: solve
with those chosen so far, add the most violated ones, and repeat. At a radius of zero the set is
∇risk = 0, and its rows are then an orthonormal basis of the Hessian's range.

The guesses that CCCP takes from the active set know only the chosen rows. That does no harm, since
they are points to majorise at, and every step from one meets all the rows.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Indices
from cvxsimplex.core.constraints import GradientBall, LinearConstraints
from cvxsimplex.core.errors import EmptyDantzigSet, NoSolution
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.solution import Multipliers, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.convex.gradient_rows import GradientRows
from cvxsimplex.solvers.convex.polytope import PolytopeSolver
from cvxsimplex.solvers.convex.quadratic import QuadraticSolver
from cvxsimplex.solvers.qp.active_set import ActiveSet

_NEARLY_BINDING = 0.7  # of the radius: the rows that are kept for the next problem of a path


class DantzigSolver(PolytopeSolver):
    description = "active set, with the Dantzig set's rows added as needed"
    accepts = (*QuadraticSolver.accepts, GradientBall)

    _chosen: Indices  # the entries of the gradient whose rows are in the active set
    _last: Array

    def _first_active_set(self, near: Array | None) -> ActiveSet:
        self._rows = GradientRows(self._ball.risk, self.problem.domain, self.options)
        fit = self._rows.fit  # its gradient is least on its support, so those rows tend to bind
        return self._with_rows(np.flatnonzero(fit), fit if near is None else near)

    @classmethod
    def why_not(cls, problem: Problem) -> str | None:
        if problem.find(GradientBall) is None:
            return "there is no Dantzig set"
        return super().why_not(problem)

    def adopt(self, problem: Problem) -> bool:
        old = self._ball
        (new,) = problem.find_all(GradientBall)
        has_same_linear = np.array_equal(new.risk.linear, old.risk.linear)
        has_same_risk = has_same_linear and new.risk.has_hessian_of(old.risk)
        if not has_same_risk or problem.domain != self.problem.domain:
            return False
        self.problem = problem
        self._convex_face = None
        self._first_point = None  # the path's last solution is a better start than any centre
        gradient = new.risk.gradient(self._last)[self._chosen]
        kept = self._chosen[np.abs(gradient) > _NEARLY_BINDING * old.radius]
        self._active_set = self._with_rows(kept, self._last)
        return True

    def interior_point(self) -> Array:
        """It serves only to majorise at, so the risk's minimiser will do, feasible or not."""
        return super().interior_point() if self._is_equality else self._rows.fit

    def minimize_linear(self, linear: Coefficients) -> Solution:
        rows = self._rows
        radius = self._ball.radius
        if self._is_equality and not rows.can_vanish:
            raise self._empty_set()
        while True:
            solution = self._minimize_with_chosen_rows(linear)
            self._last = solution.point
            violated = rows.violated(solution.point, radius, self._chosen)
            if self._is_equality or not violated.size:
                rule = partial(self._multipliers_with_ball, solution, self._chosen)
                return replace(solution, solver_state=rule)
            if self.options.expired and self._is_fit_feasible:
                return Solution(rows.fit, self.problem.objective(rows.fit), Status.USER_LIMIT)
            self.options.require_time()
            self._active_set = self._with_rows(np.append(self._chosen, violated), solution.point)

    @property
    def _ball(self) -> GradientBall:
        return self.problem.find_all(GradientBall)[0]

    @property
    def _is_equality(self) -> bool:
        return self._ball.radius <= self._rows.rounding

    @property
    def _is_fit_feasible(self) -> bool:
        is_in_ball = self._rows.radius_at(self._rows.fit) <= self._ball.radius
        return is_in_ball and self.problem.find(LinearConstraints) is None

    def _with_rows(self, chosen: Indices, near: Array) -> ActiveSet:
        self._chosen = chosen
        self._last = near
        if self._is_equality:
            rows, _ = self._rows.range_of_hessian
            lower = upper = rows @ self._rows.fit
        else:
            rows, offsets = self._rows.take(chosen)
            lower = -self._ball.radius - offsets
            upper = self._ball.radius - offsets
        constraints = self.problem.linear_constraints.with_rows(rows, lower, upper)
        return ActiveSet(replace(self.problem, constraints=(constraints,)), near)

    def _minimize_with_chosen_rows(self, linear: Coefficients) -> Solution:
        try:
            return super().minimize_linear(linear)
        except NoSolution as failure:
            if failure.status == Status.USER_LIMIT:
                raise
            if self._rows.least_radius[0] > self._ball.radius:
                raise self._empty_set() from None
            if isinstance(failure.certificate, Multipliers):  # other constraints are at fault too
                failure.certificate = self._moved_to_ball(failure.certificate, self._chosen)
            raise

    def _multipliers_with_ball(
        self, solution: Solution, chosen: Indices, gradient: Array
    ) -> tuple[Multipliers, float]:
        multipliers, gap = self.multipliers(solution, gradient)
        return self._moved_to_ball(multipliers, chosen), gap

    def _moved_to_ball(self, multipliers: Multipliers, chosen: Indices) -> Multipliers:
        """Give the ball the multipliers of the rows that stood for it."""
        n_stated = len(self.problem.linear_constraints.rows)
        of_stated, of_ball = np.split(multipliers.rows, [n_stated])
        if self._is_equality:
            eigenvectors, eigenvalues = self._rows.range_of_hessian
            on_gradient = (of_ball / eigenvalues) @ eigenvectors
        else:
            on_gradient = np.bincount(chosen, of_ball, self.problem.domain.dim)
        return replace(multipliers, rows=of_stated, ball=on_gradient)

    def _empty_set(self) -> EmptyDantzigSet:
        """The multipliers at the least radius prove that a smaller one leaves no point."""
        least, on_gradient = self._rows.least_radius
        pull = self._rows.hessian_times(on_gradient)
        of_stated = np.zeros(len(self.problem.linear_constraints.rows))
        certificate = Multipliers(-pull.min(), pull - pull.min(), of_stated, on_gradient)
        return EmptyDantzigSet(self._ball.radius, least, certificate=certificate)
