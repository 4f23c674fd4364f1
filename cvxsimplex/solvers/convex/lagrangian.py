"""The method of multipliers, for equalities and the Dantzig set on the spectraplex.

Each round minimises the objective plus the `AugmentedLagrangian` terms by projected gradient steps,
and then updates the multipliers. Early rounds are solved loosely. The penalty parameter grows
whenever the violation does not fall fast enough.

Before the first round, the violation alone is minimised. If it stays positive, its residuals are a
Farkas certificate that the set is empty.
"""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, cast

import numpy as np

from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.core.constraints import ExactMeasurements, GradientBall
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.errors import EmptyDantzigSet, NoSolution, OutOfTime
from cvxsimplex.core.losses import Composite
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import ConcavePenalty
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Multipliers, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.convex.gradient import (
    GAP_LOOKAHEAD,
    ROUGH_STEPS,
    GradientSolver,
    GradientState,
)
from cvxsimplex.solvers.first_order import projected_gradient as pg
from cvxsimplex.solvers.first_order.lagrangian import AugmentedLagrangian, SmallGradient

# Violations are distances, relative to the trace.
_FEASIBLE = 1e-10
_ROUNDING = 1e-13
_UNSEPARATED = 1.5e-9  # a least violation that proves nothing

# Penalty parameters and gaps are relative to the objective's range.
_FIRST_PENALTY = 20
_MAX_PENALTY = 1e12
_PENALTY_GROWTH = 3  # also the least factor by which a round should cut the violation
_FIRST_GAP = 1e-3
_SLACK_SHARE = 0.25  # of the gap's tolerance
_GAP_CUT = 10  # a round's gap is this far under the violation, and under any last loose gap

_MAX_ROUNDS = 200

_SEPARATING_GAP = 0.1  # of the least violation: the accuracy that shows it to be positive
_MAX_SEPARATING_STEPS = 20_000
_MAX_NEWTON_STEPS = 40
_RADIUS_TOLERANCE = 1e-5


@dataclass(frozen=True)
class _Effort:
    feasible: float
    nearly_feasible: float  # still returned, as inaccurate
    steps: int  # in one round
    unfinished: int  # rounds that may run out of steps


_FULL = _Effort(_FEASIBLE, 1e-7, steps=3000, unfinished=20)
_ROUGH = _Effort(1e-6, 1e-2, steps=100, unfinished=1)


class LagrangianSolver(GradientSolver):
    accepts: ClassVar[tuple[type, ...]] = (
        Quadratic,
        Composite,
        SpectraplexDomain,
        ConcavePenalty,
        ExactMeasurements,
        GradientBall,
    )

    _VALUE_ROUNDING = 1e-8  # what the violation that is allowed can gain
    _TINY_WEIGHT = 1e-9  # dropping a larger one would break the constraints

    def __init__(self, problem: Problem, options: Options, near: Array | None = None) -> None:
        super().__init__(problem, options, near)
        self._lagrangian = AugmentedLagrangian(problem, cast(SpectraplexDomain, problem.domain))
        self._may_be_feasible = (
            False  # whether the test for an empty set has run, and found no proof
        )

    def _first_point(self) -> Array:
        return self.problem.domain.centre()

    @classmethod
    def why_not(cls, problem: Problem) -> str | None:
        return super().why_not(problem) if problem.constraints else "there are no constraints"

    def finish(self, solution: Solution) -> Solution:
        x = solution.point
        state = cast(GradientState, solution.solver_state)
        multipliers = [y for y in state.multipliers if y is not None]
        gradient = self._whole_objective(x)[1] + self._lagrangian.adjoint(multipliers)
        level = inner(gradient, x)
        solution = replace(
            solution, multipliers=self._with_constraints(gradient, level, multipliers)
        )
        if self._project.max_size is not None:
            return solution
        gap = level - self.problem.domain.linear_minimum(gradient)
        return self.with_gap(solution, gap - self._lagrangian.slackness(x, multipliers))

    @property
    def _state(self) -> GradientState:
        return GradientState(self._gap, self._lagrangian.multipliers)

    def _restore(self, state: GradientState) -> None:
        super()._restore(state)
        self._lagrangian.multipliers = state.multipliers

    def _minimize(self, function: pg.SmoothFunction) -> bool:
        self._raise_if_empty()
        effort = _ROUGH if self.options.is_rough else _FULL
        least_violating = self._x
        scale = self.objective_range
        penalty = _FIRST_PENALTY * scale / self.problem.domain.total**2
        is_warm = self._lagrangian.multipliers[0] is not None
        gap = 0.0 if is_warm else _FIRST_GAP  # from good multipliers, one tight round may do
        last_violation = math.inf
        n_unfinished = 0
        for _ in range(_MAX_ROUNDS):
            augmented = partial(self._augmented, function, penalty)
            has_converged = self._descend(augmented, gap * scale, effort.steps)
            violation = self._lagrangian.update(self._x, penalty)
            is_done = has_converged and violation <= effort.feasible and gap <= self.options.tol
            if is_done and (violation <= _ROUNDING or self._is_complementary()):
                return True
            n_unfinished += not has_converged
            is_stuck = penalty > _MAX_PENALTY * scale or n_unfinished > effort.unfinished
            if is_stuck or self.options.expired:
                break
            if violation > max(
                last_violation / _PENALTY_GROWTH, _ROUNDING if is_done else effort.feasible
            ):
                penalty *= _PENALTY_GROWTH
            gap = min(violation, gap or math.inf) / _GAP_CUT
            last_violation = violation
        if violation > (effort.feasible if self.options.expired else effort.nearly_feasible):
            if self._project.max_size is not None:
                message = "No point of that rank was found that is feasible."
                status = Status.USER_LIMIT if self.options.expired else Status.NOT_FOUND
                raise NoSolution(status, message)
            self._move_to(least_violating)
        return False

    def _is_complementary(self) -> bool:
        """A likelihood's multipliers can be so large that a tiny violation still counts."""
        if isinstance(self.problem.loss, Quadratic):
            return True
        multipliers = cast(list[Array], self._lagrangian.multipliers)
        slackness = self._lagrangian.slackness(self._x, multipliers)
        return abs(slackness) <= _SLACK_SHARE * self._gap_tolerance(self.problem.objective(self._x))

    def _augmented(
        self, function: pg.SmoothFunction, penalty: float, x: Array
    ) -> tuple[float, Array]:
        value, gradient = function(x)
        added_value, added_gradient = self._lagrangian.value_and_gradient(x, penalty)
        return value + added_value, gradient + added_gradient

    def _raise_if_empty(self) -> None:
        if self._may_be_feasible or self._minimize_violation() <= 0:
            self._may_be_feasible = True
            return
        farkas = self._lagrangian.next_multipliers(self._x, 1.0)
        gradient = self._lagrangian.adjoint(farkas)
        level = self.problem.domain.linear_minimum(gradient)
        certificate = self._with_constraints(gradient, level, farkas)
        ball = self._lagrangian.ball
        if ball is not None and not (self._lagrangian.residuals or self.options.is_rough):
            with suppress(OutOfTime):  # the set is empty all the same
                least = self._least_radius(ball)
                raise EmptyDantzigSet(ball.radius, least, certificate=certificate)
        message = "No point meets all the constraints."
        raise NoSolution(Status.INFEASIBLE, message, certificate=certificate)

    def _minimize_violation(self) -> float:
        """Move to the least violation. Return a positive number if that proves the set empty."""
        total = self.problem.domain.total
        violation = partial(self._lagrangian.value_and_gradient, penalty=1.0)  # ½ distance²

        def is_done(current: pg.Iterate) -> bool:
            if current.value <= (_FEASIBLE * total) ** 2 / 2:
                return True
            enough = _SEPARATING_GAP * current.value
            if current.stationarity * total > GAP_LOOKAHEAD * enough:
                return False
            return self._project.gap(current.point, current.gradient, enough) <= enough

        first = pg.begin(violation, self._x)
        max_steps = ROUGH_STEPS if self.options.is_rough else _MAX_SEPARATING_STEPS
        last, _ = pg.descend(violation, self._project, first, is_done, self.options, max_steps)
        self._x = last.point
        if last.value <= (_UNSEPARATED * total) ** 2 / 2:
            return 0.0
        if self.options.expired:
            raise OutOfTime
        farkas = self._lagrangian.next_multipliers(self._x, 1.0)
        return self._lagrangian.least_slackness(self._x, farkas)

    def _least_radius(self, ball: SmallGradient) -> float:
        """By Newton's method from below: the least slackness falls at the rate ‖y‖∗."""
        asked = ball.radius
        try:
            for _ in range(_MAX_NEWTON_STEPS):
                slackness = self._minimize_violation()
                growth = slackness / (ball.dual_norm(ball.next_multiplier(self._x, 1.0)) or 1.0)
                ball.radius += max(growth, 0.0)
                if growth <= _RADIUS_TOLERANCE * ball.radius:
                    break
        finally:
            ball.radius = asked
        return ball.radius_at(self._x)

    def _with_constraints(
        self, gradient: Array, level: float, multipliers: list[Array]
    ) -> Multipliers:
        """`_multipliers`, with those of the constraints too."""
        of_domain = self._multipliers(gradient, level)
        assert of_domain is not None
        pairs = zip(self._lagrangian.residuals, multipliers)
        rows = np.concatenate([[], *(residual.row_weights * y for residual, y in pairs)])
        ball = None if self._lagrangian.ball is None else multipliers[-1]
        return replace(of_domain, rows=rows, ball=ball)
