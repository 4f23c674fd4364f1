"""The `ConvexSolver` for any statement: compiled once, then solved again under each new majorant.

Points are in the program's scaled units, until `finish` gives them back in the user's.
"""

import math
from dataclasses import replace
from functools import cached_property, partial
from typing import cast

import cvxpy as cp
import numpy as np

from cvxsimplex.conic import polish
from cvxsimplex.conic.backend import Backend, status_of
from cvxsimplex.conic.cleaning import Cleaner
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.screening import WIDE
from cvxsimplex.conic.solvers import SolverChoice
from cvxsimplex.core.arrays import Array, Mask
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.majorant import CONVEX_PART_ONLY, Majorant, Reciprocal, majorant_at
from cvxsimplex.core.options import Options, StartBudget
from cvxsimplex.core.solution import Duals, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions import internals as cx
from cvxsimplex.solvers.convex.base import ConvexSolver

_NO_MINIMUM = (cp.UNBOUNDED, cp.UNBOUNDED_INACCURATE, cx.INFEASIBLE_OR_UNBOUNDED)
_NO_POINT = (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE)
_NEARLY_FEASIBLE = 1e-6  # for the point of a solver that did not converge
_HORIZON = 1e6  # so far out, a solver cannot tell a minimum from a slow fall
_ROUNDING = 1e-15  # of the value
_SOLVER_ZERO = 10  # times the solver's accuracy: a weight that is only its noise
_SPIKES = 3.0  # the power of the exponential weights in a random point, which makes a few large
_FAR_TRIALS = 3
_BUDGET = StartBudget(most=12, coordinates=120)
_ONE_START = StartBudget(most=1, coordinates=0)  # a first-order solver's steps can take seconds


class ConicSolver(ConvexSolver):
    """A solution's `solver_state` is the point as the conic solver gave it."""

    is_portable = False  # the ids of CVXPY objects are unique only within one process
    breakdowns = (cp.SolverError,)

    def __init__(self, program: Program, solver: SolverChoice, options: Options) -> None:
        super().__init__(options)
        self.program = program
        self.backend = Backend(solver, options, descends=not program.is_convex)
        self.start_budget = _ONE_START if self.backend.name in ("SCS", "OSQP") else _BUDGET
        self._reciprocals = [_ReciprocalCone(program) for _ in program.split.inverses]
        self._linear = cp.Parameter(program.space.size, value=np.zeros(program.space.size))
        screening_pays = bool(program.split.concave) or program.space.size >= WIDE
        self._is_screened = screening_pays and solver == "CLARABEL" and not self._reciprocals

    @property
    def objective(self) -> Program:
        return self.program

    def constraints(self) -> list[cp.Constraint | None]:
        """One on the scaled variables for each of the program's; None where it is left out."""
        return self.program.scaled_constraints

    def cvxpy_problem(self, objective: cp.Expression | float, *more: cp.Constraint) -> cp.Problem:
        constraints = [constraint for constraint in self.constraints() if constraint is not None]
        if not constraints and self.backend.name == "SCS":  # it refuses a problem without rows
            constraints = [0 * self.program.point_expr[0] <= 1]
        cones = [reciprocal.constraint for reciprocal in self._reciprocals]
        return cp.Problem(cp.Minimize(objective), [*constraints, *cones, *more])

    def minimize(self, majorant: Majorant) -> Solution:
        answer = self._solve(majorant)
        if answer.status in _NO_POINT and any(term.weight for term in majorant.reciprocals):
            return self.minimize(CONVEX_PART_ONLY)  # perhaps only a tangent excludes all points
        if answer.status in _NO_MINIMUM:
            return self._without_minimum(answer, majorant)
        solution = self._solution(answer)
        return self._with_bound(solution, majorant) if self.is_exact_in_one_step else solution

    def minimize_with_bound(self, majorant: Majorant, cutoff: float) -> Solution:
        answer = self._solve(majorant)
        if answer.status in _NO_MINIMUM:
            return self._without_minimum(answer, majorant)
        return self._with_bound(self._solution(answer), majorant)

    def random_point(self, rng: np.random.Generator) -> Array:
        program = self.program
        return program.geometry.random_point(rng, program.units, _SPIKES) / program.units

    def better_point(self, stationary: Solution, seed: int) -> Array | None:
        """Near a point, a piecewise linear term shows only one piece; so try far points too."""
        if not any(term.atom.is_pwl() for term in self.program.split.concave):
            return None
        rng = np.random.default_rng(seed)
        to_beat = self.clearly_under(stationary.value)
        trials = (self.step(self.random_point(rng)) for _ in range(_FAR_TRIALS))
        return next((trial.point for trial in trials if trial.value < to_beat), None)

    def finish(self, solution: Solution, can_solve: bool = True) -> Solution:
        """With `can_solve`, exact zeros may cost another solve on the support."""
        program = self.program
        is_integer = program.geometry.is_integer
        solve_with_zeros = partial(self._solve_with_zeros, solution.point) if can_solve else None
        cleaner = Cleaner(program, solution, self.backend.accuracy, self.objective_tolerance)
        point, is_exact = cleaner.sparsest(solve_with_zeros)
        status = solution.status
        is_near = np.abs(point[~is_integer]).max(initial=0.0) < _HORIZON
        if status == Status.OPTIMAL and not (is_exact and is_near):
            status = Status.INACCURATE
        # Branch and bound proves its bound all along; other solvers' duals count only at the end.
        keeps_bound = solution.has_bound and (status == Status.OPTIMAL or is_integer.any())
        bound = max(solution.lower_bound, self._bound_by_signs) if keeps_bound else -math.inf
        value = program.objective(point)
        history = [*solution.history[:-1], value]
        return Solution(point * program.units, value, status, history, bound, duals=solution.duals)

    def duals(self, answer: cx.Solution) -> Duals:
        scaled = [None if c is None else answer.dual_vars.get(c.id) for c in self.constraints()]
        return self.program.user_duals(scaled)

    def on_sets(self, raw: Array) -> Array:
        """A solver's point, clipped to the bounds and the sets."""
        program = self.program
        in_users_units = raw * program.units
        if program.split.concave:  # near zero, a square root turns 1e-12 of noise into 1e-6
            is_noise = raw < _SOLVER_ZERO * self.backend.accuracy
            zeros = (program.geometry.system.lower == 0) & is_noise
            point = polish.clip_to_sets(program.geometry, in_users_units, zeros) / program.units
            if program.objective(point) < math.inf:
                return point
        return polish.clip_to_sets(program.geometry, in_users_units) / program.units

    @cached_property
    def _step_problem(self) -> cp.Problem:
        if self._is_screened:  # see `ScreenedClarabel` for this last constraint
            return self.cvxpy_problem(self._convex_terms, cp.Zero(self.program.point_expr - 1))
        return self.cvxpy_problem(self._plus_linear(self._linear))

    @cached_property
    def _convex_terms(self) -> cp.Expression:
        return sum((term.cost for term in self._reciprocals), self.program.convex_part)

    def _plus_linear(self, linear: cp.Parameter | Array) -> cp.Expression:
        if not self.program.split.concave:
            return self._convex_terms
        return self._convex_terms + linear @ self.program.point_expr

    def _set_parameters(self, majorant: Majorant) -> None:
        self._linear.save_value(
            np.zeros(self._linear.size) + majorant.linear / self.program.objective_unit
        )
        for place, cone in enumerate(self._reciprocals):
            cone.stand_for(majorant.reciprocals[place] if majorant.reciprocals else None)

    def _solve(self, majorant: Majorant) -> cx.Solution:
        self._set_parameters(majorant)
        linear = self._linear.value if self._is_screened else None
        return self.backend.solve(self._step_problem, linear)

    def _without_minimum(self, answer: cx.Solution, majorant: Majorant) -> Solution:
        """A feasible point where the answer proves nothing; otherwise it raises."""
        ray = self.duals(answer)
        feasible = self._solution(self.backend.solve(self.cvxpy_problem(0.0)))
        if majorant is CONVEX_PART_ONLY and not self.is_exact_in_one_step:
            return feasible  # the terms that were left out may bound it
        if self.program.geometry.is_bounded:  # so the solver has failed
            return replace(feasible, status=Status.INACCURATE)
        # The majorised objective lies above the true one, so that is unbounded too.
        status = Status.DIVERGED if answer.status == cp.UNBOUNDED_INACCURATE else Status.UNBOUNDED
        claim = NoSolution(status, "The objective falls without limit.", certificate=ray)
        claim.point = feasible.point * self.program.units
        raise claim

    def _solution(self, answer: cx.Solution) -> Solution:
        program = self.program
        duals = self.duals(answer)
        if answer.status in _NO_POINT + _NO_MINIMUM:
            is_unsure = answer.status == cp.INFEASIBLE_INACCURATE
            status = Status.NOT_FOUND if is_unsure else Status.INFEASIBLE
            raise NoSolution(status, "No point meets all the constraints.", certificate=duals)
        raw = program.point_of(answer)
        point = self.on_sets(raw)
        value = program.objective(point)
        status = status_of(answer, self.options)
        if status != Status.OPTIMAL and not program.violation(point) <= _NEARLY_FEASIBLE:
            failure = Status.USER_LIMIT if status == Status.USER_LIMIT else Status.NOT_FOUND
            raise NoSolution(failure, f"{self.backend.name} stopped short of a feasible point.")
        if value == -math.inf:
            raise NoSolution(Status.UNBOUNDED, "The objective falls without limit.")
        size = max(program.objective_unit, program.largest_term(point))
        self.objective_tolerance = self.backend.accuracy * size + _ROUNDING * abs(value)
        return Solution(point, value, status, duals=duals, solver_state=raw)

    def _with_bound(self, solution: Solution, majorant: Majorant) -> Solution:
        """From the backend's last solve."""
        program = self.program
        if (bound := self.backend.lower_bound()) is None:
            return solution
        constant = program.constant + majorant.constant  # the solver saw neither
        return replace(solution, lower_bound=program.objective_unit * bound + constant)

    @property
    def _bound_by_signs(self) -> float:
        """Zero, if every term is nonnegative. By this proof an exact fit is optimal."""
        terms = self.program.split.convex + self.program.split.concave
        are_nonnegative = all(term.atom.is_nonneg() and term.weights.min() >= 0 for term in terms)
        return 0.0 if are_nonnegative else -math.inf

    def _solve_with_zeros(self, at: Array, zeros: Mask) -> Array | None:
        """The raw point of the step `at` a point, with some coordinates held at zero."""
        if self.options.expired:
            return None
        self._majorise(at)
        tolerance = self.objective_tolerance
        try:
            held = self.program.point_expr[np.flatnonzero(zeros)] == 0
            problem = self.cvxpy_problem(self._plus_linear(self._linear.value), held)
            answer = Backend(self.backend.solver, self.options).solve(problem)
            return cast(Array, self._solution(answer).solver_state)
        except (NoSolution, cp.SolverError):  # some of these weights are tiny, but not zero
            return None
        finally:
            self.objective_tolerance = tolerance

    def _majorise(self, at: Array) -> None:
        self._set_parameters(majorant_at(self.program, at))


class _ReciprocalCone:
    """A `Reciprocal` whose numbers are Parameters: cost = weight · ratio, and 1 / t ≤ ratio."""

    def __init__(self, program: Program) -> None:
        self._objective_unit = program.objective_unit
        self._direction = cp.Parameter(program.space.size)
        self._offset = cp.Parameter()
        self._weight = cp.Parameter(nonneg=True)
        ratio = cp.Variable()
        self.cost = self._weight * ratio
        self.constraint = cp.inv_pos(self._direction @ program.point_expr + self._offset) <= ratio

    def stand_for(self, term: Reciprocal | None) -> None:
        """With t scaled to about one. A term that is left out becomes the constant 1 / 1."""
        if term is None or term.weight == 0:
            term = Reciprocal(self._objective_unit, np.zeros(self._direction.size), 1.0, 1.0)
        self._direction.value = term.direction / term.typical
        self._offset.value = term.offset / term.typical
        self._weight.value = term.weight / term.typical / self._objective_unit
