"""The solver by projected gradient steps: for the spectraplex, and for very dense vectors.

It needs only the loss's gradient and the domain's projection, so it also takes any new loss or
domain. A solve stops on the Frank–Wolfe gap

    ⟨∇f(x), x⟩ − min over the domain of ⟨∇f(x), ·⟩  ≥  f(x) − min f.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, cast

import numpy as np

from cvxsimplex.core.arrays import Array, hermitian_part, inner, norm
from cvxsimplex.core.domains import Domain, SpectralDomain, SpectraplexDomain, WholeSpace
from cvxsimplex.core.losses import Composite
from cvxsimplex.core.majorant import Majorant
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import ConcavePenalty
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Multipliers, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.convex.base import ProblemSolver
from cvxsimplex.solvers.first_order import projected_gradient as pg
from cvxsimplex.solvers.first_order.projectors import SubspaceProjector, projector_for
from cvxsimplex.solvers.first_order.roots import RootDescent, at_roots, through_matrix
from cvxsimplex.solvers.first_order.row_sizes import stiffness

_MAX_STEPS = 30_000
ROUGH_STEPS = 300
_STEPS_BEFORE_ROOT = 150  # under a limit on the rank
_LEAST_SCALE = 1e-4  # of the objective's range: the size that an optimum near zero is taken to have
_LEAST_LINK_SCALE = 1e-5  # the same for a likelihood, whose poles overstate the range
_STIFF = 300  # the stiffness from which a few heavy rows overstate that range
_EXACT_FIT = 0.01  # of tol² times the range: a sum of squares that counts as zero
_PROJECTION_ROUNDING = 1e-15
_FREE_CLEANING = 0.01  # of the objective tolerance: what dropping tiny weights may cost
_ROOT_SHARE = 0.5  # of the gap's tolerance; the rest is for the slackness of any constraints
_PERTURBATION = 0.01  # the share of the way to a random point, to test for a saddle
# The gap is seldom far under total · stationarity, so it is computed only once that is this near.
GAP_LOOKAHEAD = 3


@dataclass(frozen=True)
class GradientState:
    """The gap at which the steps stopped, and the multipliers of any constraints."""

    gap: float
    multipliers: list[Array | None]


class GradientSolver(ProblemSolver):
    description = "projected gradient"
    accepts: ClassVar[tuple[type, ...]] = (Quadratic, Composite, Domain, ConcavePenalty)

    _VALUE_ROUNDING = 1e-14  # of the objective's range
    _TINY_WEIGHT = (
        1e-6  # of the total; in an exact fit, weights that should be zero only tend to it
    )

    def __init__(self, problem: Problem, options: Options, near: Array | None = None) -> None:
        super().__init__(problem, options)
        self._project = projector_for(problem.domain)
        self._x = self._first_point() if near is None else near
        self._step_size: float | None = None
        self._gap = math.inf

    def _first_point(self) -> Array:
        loss = self.problem.loss
        centre = self.problem.domain.centre()
        has_data = isinstance(loss, Quadratic) and loss.terms
        if isinstance(self._project, SubspaceProjector) and has_data:
            return self._project.low_rank_start(loss.gradient(centre))
        return centre

    @classmethod
    def why_not(cls, problem: Problem) -> str | None:
        loss = problem.loss
        if isinstance(problem.domain, WholeSpace):
            return "gradient steps need a bounded domain"
        has_pole = isinstance(loss, Composite) and loss.link.least_argument > -math.inf
        if has_pole and not isinstance(problem.domain, SpectraplexDomain):
            return "gradient steps on a vector crawl near the pole of a logarithm"
        return super().why_not(problem)

    def adopt(self, problem: Problem) -> bool:
        if not problem.has_set_of(self.problem):
            return False
        self.problem = problem
        vars(self).pop("objective_range", None)
        return True

    def minimize(self, majorant: Majorant) -> Solution:
        loss = self.problem.loss
        linear = majorant.linear
        if not isinstance(linear, np.ndarray):  # one number is constant on the domain
            return self._solution(self._minimize(loss.value_and_gradient))

        def majorised(x: Array) -> tuple[float, Array]:
            value, gradient = loss.value_and_gradient(x)
            return value + inner(linear, x), gradient + linear

        return self._solution(self._minimize(majorised))

    def minimize_within_size(self, size: int, start: Array) -> Solution:
        """A local minimum of the whole objective, among the points of at most that size."""
        self._project = projector_for(self.problem.domain, size)
        self._x = self._project.restart_at(start)
        self._step_size = None
        return self._solution(self._minimize(self._whole_objective))

    def limit_of_steps(self) -> Array:
        """Gradient steps on the whole objective reach a fixed point of CCCP sooner."""
        self._minimize_whole_objective()
        return self._x

    @property
    def detects_saddles(self) -> bool:
        return True

    def better_point(self, stationary: Solution, seed: int) -> Array | None:
        """Descend again from a little way off. If that gains nothing, go back."""
        last_point = self._x
        last_state = self._state
        elsewhere = self.random_point(np.random.default_rng(seed))
        self._move_to(stationary.point + _PERTURBATION * (elsewhere - stationary.point))
        has_converged = self._minimize_whole_objective()
        if has_converged and self.problem.objective(self._x) < self.clearly_under(stationary.value):
            return self._x
        self._move_to(last_point)
        self._restore(last_state)
        return None

    def finish(self, solution: Solution) -> Solution:
        x = solution.point
        _, gradient = self._whole_objective(x)
        solution = replace(solution, multipliers=self._multipliers(gradient, inner(gradient, x)))
        if self._project.max_size is not None:
            return solution
        if self.problem.is_convex and solution.status == Status.OPTIMAL:
            return self.with_gap(solution, cast(GradientState, solution.solver_state).gap)
        if (least := self._minimum_at_a_vertex(x)) is not None:
            return replace(solution, lower_bound=least)
        # The steps' own gap was taken under another majorant.
        gap = inner(gradient, x) - self.problem.domain.linear_minimum(gradient)
        return self.with_gap(solution, gap)

    @cached_property
    def objective_range(self) -> float:
        """About how much the objective varies over the domain."""
        problem = self.problem
        centre = problem.domain.centre()
        far = problem.domain.random_point(np.random.default_rng(0))
        gradient = problem.loss.gradient(centre)
        in_plane = gradient - centre * (inner(gradient, centre) / inner(centre, centre))
        by_gradient = norm(in_plane) * problem.domain.total
        by_value = abs(problem.loss.value((far + centre) / 2) - problem.loss.value(centre))
        by_penalty = abs(problem.penalty(far) - problem.penalty(centre))
        return max(by_gradient, by_value if math.isfinite(by_value) else 0.0, by_penalty) or 1.0

    @property
    def _state(self) -> GradientState:
        return GradientState(self._gap, [])

    def _restore(self, state: GradientState) -> None:
        self._gap = state.gap

    def _move_to(self, x: Array) -> None:
        self._x = x
        self._project.forget()

    def _whole_objective(self, x: Array) -> tuple[float, Array]:
        value, gradient = self.problem.loss.value_and_gradient(x)
        return value + self.problem.penalty(x), gradient + self.problem.concave_gradient(x)

    def _minimize_whole_objective(self) -> bool:
        return self._minimize(self._whole_objective)

    def _minimize(self, function: pg.SmoothFunction) -> bool:
        """Move to a minimum of `function` on the feasible set, and say whether it was reached."""
        return self._descend(
            function, max_steps=ROUGH_STEPS if self.options.is_rough else _MAX_STEPS
        )

    def _descend(
        self, function: pg.SmoothFunction, loose_gap: float = 0.0, max_steps: int = _MAX_STEPS
    ) -> bool:
        """The same on the whole domain. A gap under `loose_gap` is small enough in any case.

        Steps on a root cost more, and suit what is ill-conditioned in the matrix itself.
        """
        loss = self.problem.loss
        domain = self.problem.domain
        if not isinstance(domain, SpectraplexDomain):
            return self._descend_on_point(function, loose_gap, max_steps)
        has_rank = self._project.max_size is not None
        if isinstance(loss, Quadratic) and not has_rank:
            return self._descend_on_point(function, loose_gap, max_steps)
        may_be_easy = isinstance(loss, Quadratic) and not self.problem.constraints
        if may_be_easy and self._descend_on_point(function, loose_gap, _STEPS_BEFORE_ROOT):
            return True
        return self._descend_on_root(function, domain, loose_gap, max_steps)

    def _descend_on_point(
        self, function: pg.SmoothFunction, loose_gap: float, max_steps: int
    ) -> bool:
        loss = self.problem.loss
        total = self.problem.domain.total
        is_squares = isinstance(loss, Quadratic) and loss.is_sum_of_squares
        may_fit_exactly = is_squares and not self.problem.constraints

        def is_done(current: pg.Iterate) -> bool:
            if may_fit_exactly and self.problem.is_convex and self._is_zero(current.value):
                self._gap = current.value
                return True
            enough = max(self._gap_tolerance(current.value), loose_gap)
            estimate = current.stationarity * total
            if self._project.max_size is not None:  # no gap proves anything on a nonconvex set
                return estimate <= enough
            if GAP_LOOKAHEAD * enough < estimate < math.inf:
                return False
            self._gap = self._project.gap(current.point, current.gradient, enough)
            return self._gap <= enough

        first = pg.begin(function, self._x, self._step_size)
        self._gap = math.inf
        # A projection's rounding moves the value by the gradient, which is zero in an exact fit.
        size = norm(first.gradient) * total if may_fit_exactly else self.objective_range
        rounding = _PROJECTION_ROUNDING * size
        last, has_converged = pg.descend(
            function, self._project, first, is_done, self.options, max_steps, rounding
        )
        self._x = last.point
        self._step_size = last.step_size
        return has_converged

    def _descend_on_root(
        self,
        function: pg.SmoothFunction,
        domain: SpectraplexDomain,
        loose_gap: float,
        max_steps: int,
    ) -> bool:
        loss = self.problem.loss
        at_root = (
            at_roots(loss) if function == loss.value_and_gradient else through_matrix(function)
        )

        def tolerance(value: float) -> float:
            return max(_ROOT_SHARE * self._gap_tolerance(value), loose_gap)

        options = replace(
            self.options, verbose=self.options.verbose and not self.problem.constraints
        )
        descent = RootDescent(function, at_root, domain, tolerance, options, self._project.max_size)
        size = self.objective_range
        if isinstance(loss, Composite):  # a deviance is what is left of far larger terms
            size += loss.magnitude(domain.centre())
        self._x, has_converged = descent.run(self._x, max_steps, _PROJECTION_ROUNDING * size)
        self._gap = descent.gap
        return has_converged

    def _gap_tolerance(self, value: float) -> float:
        is_quadratic = isinstance(self.problem.loss, Quadratic)
        least = (_LEAST_SCALE if is_quadratic else _LEAST_LINK_SCALE) * self.objective_range
        if abs(value) < least:
            least *= self._share_of_light_rows
        return self.options.tol * min(max(abs(value), least), self.objective_range)

    def _is_zero(self, sum_of_squares: float) -> bool:
        negligible = _EXACT_FIT * self.options.tol**2 * self.objective_range
        # The first test spares measuring the stiffness.
        return (
            sum_of_squares <= negligible
            and sum_of_squares <= negligible * self._share_of_light_rows
        )

    @cached_property
    def _share_of_light_rows(self) -> float:
        """The share of the range that is left without a few rows far heavier than the rest."""
        return min(1.0, _STIFF / stiffness(self.problem.loss, self.problem.domain))

    def _solution(self, has_converged: bool) -> Solution:
        self._x = hermitian_part(self._x)
        value = self.problem.objective(self._x)
        rounding = self._VALUE_ROUNDING * self.objective_range
        self.objective_tolerance = self._gap_tolerance(value) + rounding
        if (cleaned := self._without_tiny_weights()) is not None:
            rise = self.problem.objective(cleaned) - value
            if rise <= _FREE_CLEANING * self.objective_tolerance:
                self._x = cleaned
                self._gap += rise
                value += rise
        status = self.options.status(has_converged)
        return Solution(self._x, value, status, solver_state=self._state)

    def _without_tiny_weights(self) -> Array | None:
        """None if the last projection left none."""
        domain = self.problem.domain
        size = int(np.sum(self._project.weights > self._TINY_WEIGHT * domain.total))
        has_tiny = 0 < size < np.count_nonzero(self._project.weights)
        if not (has_tiny and isinstance(domain, SpectralDomain)):
            return None
        weights, eigenvectors = domain.factor(self._x)
        least_kept = np.sort(weights)[-min(size, weights.size)]
        weights = np.where(weights >= least_kept, weights, 0.0)
        return domain.compose(weights * (domain.total / weights.sum()), eigenvectors)

    def _multipliers(self, gradient: Array, level: float) -> Multipliers | None:
        """From the Lagrangian's gradient, and its inner product with the solution."""
        domain = self.problem.domain
        if not isinstance(domain, SpectralDomain):  # its own constraints are not known here
            return None
        identity = domain.centre() * (domain.dim / domain.total)
        of_total = -level / domain.total
        return Multipliers(of_total, gradient + of_total * identity)

    def _minimum_at_a_vertex(self, x: Array) -> float | None:
        """Under a linear loss and −w‖x‖², both terms are least at the same vertex."""
        loss = self.problem.loss
        domain = self.problem.domain
        concavity = self.problem.concavity
        is_linear = isinstance(loss, Quadratic) and loss.is_linear
        if not (is_linear and isinstance(domain, SpectralDomain) and isinstance(concavity, float)):
            return None
        at_zero = loss.value(np.zeros_like(x))
        return domain.linear_minimum(loss.gradient(x)) + at_zero - concavity * domain.total**2
