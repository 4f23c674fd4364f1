"""From a feasible point to a stationary one, under nonconvex rows g + h, with h concave.

Each step minimises the objective, majorised at xₖ, under the convex constraints. An inequality
keeps its convex part, and h gives way to its tangent. That lies above h, so the step is feasible.

An equality c = 0 leaves no such room, and is linearised whole, as in sequential quadratic
programming. Its curvature moves into the objective: under the last multiplier λ, as the majorant of
λ c less its tangent. A proximal term ρ ‖x − xₖ‖² is raised until the step lowers the *merit*

    objective + τ Σ |c|,

whose minima are the problem's own once τ exceeds the multipliers. A step that stays where it is
meets the problem's optimality conditions, and its multipliers are the duals.

Source: Messerer, Baumgärtner and Diehl, "Survey of sequential convex programming and generalized
Gauss-Newton methods", ESAIM: Proceedings and Surveys 71 (2021).
"""

import math
from dataclasses import replace
from typing import cast

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.conditions import RowCondition
from cvxsimplex.conic.convex_solver import ConicSolver
from cvxsimplex.conic.dccp_call import FEASIBLE
from cvxsimplex.conic.dccp_rows import Sides, row_jacobian, row_values
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.solvers import SolverChoice
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.outer import cccp

# The objective, the rows and the variables are all of order one.
_SLACK_PRICE = 1e3  # so that a step exists once the tangents contradict each other
_FIRST_PROXIMAL = 1e-2
_PROXIMAL_RANGE = (1e-9, 1e5)
_PROXIMAL_RISE = 8.0
_PROXIMAL_FALL = 4.0
_NEGLIGIBLE = 1e-7  # of the largest multiplier
_EXACT = 1e-10  # a violation that is only the solver's
_MARGIN = 2.0  # of τ over the multipliers
_LEAST_WEIGHT = 1e-3  # τ
_MOST_WEIGHT = 1e6
_WEIGHT_RISE = 10.0  # where the steps settle on no solution
_STEPS_PER_WEIGHT = 15  # since a τ far above the multipliers allows only short steps
_SHARE_OF_TOLERANCE = 0.1  # of `tol`: a gain that counts as none


def refine(
    program: Program,
    solver: SolverChoice,
    options: Options,
    sides: Sides,
    start: Array,
) -> Solution | None:
    """A finished solution, or None if the steps end on no feasible point."""
    steps = _Steps(program, solver, options, sides)
    history: list[float] = []
    least_weight = _LEAST_WEIGHT
    if steps.has_equalities:
        steps.estimate_multipliers(start)
    while least_weight < _MOST_WEIGHT:
        steps.weight = max(_MARGIN * steps.largest_multiplier, least_weight)
        n_left = options.max_iter - len(history)
        n_steps = min(n_left, _STEPS_PER_WEIGHT) if steps.has_equalities else n_left
        solution = cccp.descend(steps, start, replace(options, max_iter=n_steps))
        if solution.value == math.inf:
            return None
        start = solution.point
        history += solution.history
        is_feasible = program.violation(start) <= FEASIBLE
        has_settled = solution.status != Status.USER_LIMIT
        is_over = options.expired or len(history) >= options.max_iter
        if is_over or (has_settled and is_feasible and steps.largest_multiplier < steps.weight):
            status = Status.INACCURATE if has_settled and steps.is_stuck else solution.status
            value = program.objective(start)
            solution = replace(solution, value=value, status=status, history=history)
            return steps.finish(solution, not steps.has_equalities) if is_feasible else None
        if has_settled:
            least_weight = _WEIGHT_RISE * steps.weight
    return None


class _Steps(ConicSolver):
    """Its solutions have the merit as their value.

    Attributes:
        weight: τ.
        is_stuck: Whether the last step failed, or needed the largest proximal term.
    """

    is_exact_in_one_step = False
    detects_saddles = True  # a perturbed point may be infeasible, so none is tried

    def __init__(
        self,
        program: Program,
        solver: SolverChoice,
        options: Options,
        sides: Sides,
    ) -> None:
        super().__init__(program, solver, options)
        self._is_screened = False
        self._sides = sides
        self._multipliers = {place: np.zeros(s[0].size) for place, s in sides.items() if len(s) > 1}
        self._proximal = _FIRST_PROXIMAL
        self._is_elastic = False
        self._last: Array | None = None
        self.has_equalities = bool(self._multipliers)
        self.weight = 0.0
        self.is_stuck = False

    @property
    def largest_multiplier(self) -> float:
        return max((np.abs(of_rows).max() for of_rows in self._multipliers.values()), default=0.0)

    def constraints(self) -> list[cp.Constraint | None]:
        return self._linearised

    def better_point(self, stationary: Solution, seed: int) -> Array | None:
        return None

    def estimate_multipliers(self, at: Array) -> None:
        self._take_multipliers(self._trial(at))

    def step(self, at: Array | None) -> Solution:
        """One that fails has an infinite value. From a guess, it is tried only once."""
        assert at is not None
        is_guess = self._last is not None and at is not self._last
        to_beat = self._merit(at if self._last is None else self._last)
        if self._last is None:  # a start may have gained by missing a constraint
            violation = self._violation(at)
            to_beat += (
                _SLACK_PRICE * self.program.objective_unit * violation
                if violation <= FEASIBLE
                else math.inf
            )
        least, most = _PROXIMAL_RANGE
        while True:
            trial = self._trial(at)
            if trial.value <= to_beat + self.objective_tolerance:
                break
            if is_guess or not self.has_equalities or self._proximal > most or self.options.expired:
                self.is_stuck = not is_guess and (trial.value == math.inf or self.has_equalities)
                return trial
            self._take_multipliers(trial)
            self._proximal *= _PROXIMAL_RISE
        self.is_stuck = self._proximal > most / _PROXIMAL_RISE
        self._proximal = max(self._proximal / _PROXIMAL_FALL, least)
        self._take_multipliers(trial)
        self._last = trial.point
        return trial

    def _trial(self, at: Array) -> Solution:
        self._majorise(at)
        # A few steps with constant, sparse tangents compile faster than one with Parameters.
        objective = self._plus_linear(self._linear.value) + self._for_equalities
        self._step_problem = self.cvxpy_problem(objective)
        try:
            solution = super().step(at)
        except (NoSolution, cp.SolverError) as failure:
            if isinstance(failure, NoSolution) and failure.is_unbounded and not self.has_equalities:
                raise  # within a feasible part
            if self.has_equalities and self._last is None and not self._is_elastic:
                self._is_elastic = True
                return self._trial(at)
            return Solution(at, math.inf)
        size = self.objective_tolerance / self.backend.accuracy
        self.objective_tolerance += _SHARE_OF_TOLERANCE * self.options.tol * size
        restored = self.program.with_definitions(solution.point)
        if restored is not solution.point and self._violation(restored) <= _EXACT:
            solution = replace(solution, point=restored, solver_state=restored)
        return replace(solution, value=self._merit(solution.point))

    def _merit(self, point: Array) -> float:
        program = self.program
        excess = sum(np.abs(row_values(program, place, point)).sum() for place in self._multipliers)
        return program.objective(point) + self.weight * program.objective_unit * excess

    def _violation(self, point: Array) -> float:
        """That of the constraints other than the nonconvex equalities."""
        at = self.program.at(point)
        others = (c for i, c in enumerate(self.program.conditions) if i not in self._multipliers)
        return max((condition.violation(at) for condition in others), default=0.0)

    def _take_multipliers(self, solution: Solution) -> None:
        for place in self._multipliers if solution.duals else ():
            condition = cast(RowCondition, self.program.conditions[place])
            if (dual := (solution.duals or [])[place]) is not None:
                scaled = dual * condition.sizes / self.program.objective_unit
                self._multipliers[place] = np.ravel(scaled)

    def _majorise(self, at: Array) -> None:
        super()._majorise(at)
        program = self.program
        self._linearised = list(program.scaled_constraints)
        self._for_equalities = 0.0
        if self.has_equalities:
            self._for_equalities = self._proximal * cp.sum_squares(program.point_expr - at)
        for place, sides in self._sides.items():
            shape = program.constraints[place].shape
            if place not in self._multipliers:
                slack = -sides[0].majorant(program, at)
                self._linearised[place] = cp.NonNeg(cp.reshape(slack, shape, order="C"))
                continue
            jacobian = row_jacobian(program, place, at)
            tangent = jacobian @ program.point_expr + (
                row_values(program, place, at) - jacobian @ at
            )
            if self._is_elastic:
                slack = cp.Variable(tangent.size)
                tangent -= slack
                self._for_equalities += _SLACK_PRICE * cp.norm1(slack)
            self._linearised[place] = cp.Zero(cp.reshape(tangent, shape, order="C"))
            for sign, rows in zip((1, -1), sides):
                weights = sign * self._multipliers[place]
                weights = np.where(weights > _NEGLIGIBLE * self.largest_multiplier, weights, 0.0)
                if weights.any():
                    concave_jacobian = rows.concave_jacobian(program, program.at(at))
                    slopes = weights @ concave_jacobian - sign * weights @ jacobian
                    self._for_equalities += rows.convex_sum(program, weights)
                    self._for_equalities += slopes @ program.point_expr
