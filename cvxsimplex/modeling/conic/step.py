"""The convex step by a conic solver: compiled once, then re-solved with a new slope."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import (
    DIVERGED,
    INACCURATE,
    INFEASIBLE,
    NOT_FOUND,
    OPTIMAL,
    UNBOUNDED,
    USER_LIMIT,
    Outcome,
)
from cvxsimplex.modeling import internals as cx
from cvxsimplex.modeling.conic import polish
from cvxsimplex.modeling.conic.backend import Backend, status_of
from cvxsimplex.modeling.conic.program import Program
from cvxsimplex.modeling.conic.screening import WIDE
from cvxsimplex.solvers.cccp import Step

_NO_MINIMUM = (cp.UNBOUNDED, cp.UNBOUNDED_INACCURATE, cx.INFEASIBLE_OR_UNBOUNDED)
_NO_POINT = (cp.INFEASIBLE, cp.INFEASIBLE_INACCURATE)
_NEARLY_FEASIBLE = 1e-6  # in scaled units, for the point of a solver that did not converge
_HORIZON = 1e6  # in scaled units; so far out, a solver cannot tell a minimum from a slow fall


class ConicStep(Step):
    """Steps on a `Program`, under any `extra` constraints on its twin variables."""

    is_portable = False  # the ids of CVXPY objects are unique only within one process

    def __init__(self, program: Program, solver: Any, options: Options, extra: Any = ()) -> None:
        self.program, self.options, self.extra = program, options, list(extra)
        self.is_convex = program.split.is_convex
        self.backend = Backend(solver, options, descends=not self.is_convex)
        self.objective = program.convex_part
        self.slope = cp.Parameter(program.space.size, value=np.zeros(program.space.size))
        self.inverses = [_Inverse(program, *inverse) for inverse in program.split.inverses]
        pays = program.split.concave or program.space.size >= WIDE
        self.is_screened = bool(pays) and solver == "CLARABEL" and not self.inverses
        for inverse in self.inverses:
            self.objective = self.objective + inverse.cost
            self.extra.append(inverse.constraint)

    def constraints(self) -> list[cp.Constraint | None]:
        """One constraint for each of the program's."""
        return self.program.scaled_constraints

    def build(self, objective: Any, *more: cp.Constraint) -> cp.Problem:
        own = [constraint for constraint in self.constraints() if constraint is not None]
        if not own and self.backend.name == "SCS":  # it refuses a problem without rows
            own = [0 * self.program.flat[0] <= 1]
        return cp.Problem(cp.Minimize(objective), [*own, *self.extra, *more])

    @cached_property
    def problem(self) -> cp.Problem:
        if self.is_screened:
            return self.build(self.objective, cp.Zero(self.program.flat - 1))
        return self.build(self.tilted(self.slope))

    def tilted(self, slope: cp.Parameter | Array) -> cp.Expression:
        concave = self.program.split.concave
        return self.objective + slope @ self.program.flat if concave else self.objective

    def linearise(self, at: Array | None) -> None:
        if self.program.split.concave:
            slope = np.zeros(self.slope.size) if at is None else self.program.slope(at)
            self.slope.save_value(slope)
        for inverse in self.inverses:
            inverse.linearise(at)

    def solve(self, at: Array | None) -> Outcome:
        self.linearise(at)
        solution = self.backend.solve(self.problem, self.slope.value if self.is_screened else None)
        if solution.status in _NO_POINT and self.inverses and at is not None:
            return self.solve(None)  # it may be only the tangent of 1 / g that excludes all points
        if solution.status not in _NO_MINIMUM:
            return self.outcome(solution)
        status = DIVERGED if solution.status == cp.UNBOUNDED_INACCURATE else UNBOUNDED
        duals = self.duals(solution)
        feasible = self.outcome(self.backend.solve(self.build(0.0)))
        if at is None and not self.is_convex:
            return feasible
        if self.program.geometry.is_bounded:  # so the solver has failed
            return replace(feasible, status=INACCURATE, bound=None)
        # The step's objective lies above the true one, so that is unbounded too.
        claim = NoSolution(status, "The objective falls without limit.", certificate=duals)
        claim.point = feasible.point * self.program.units
        raise claim

    def outcome(self, solution: cx.Solution) -> Outcome:
        """The solver's point, clipped to the sets. `duals` is (raw point, duals)."""
        program, options = self.program, self.options
        duals = self.duals(solution)
        if solution.status in _NO_POINT + _NO_MINIMUM:
            status = NOT_FOUND if solution.status == cp.INFEASIBLE_INACCURATE else INFEASIBLE
            raise NoSolution(status, "No point meets all the constraints.", certificate=duals)
        raw = program.point_of(solution)
        point, status = self.tidy(raw), status_of(solution, options)
        value = program.objective(point)
        if status != OPTIMAL and not program.violation(point) <= _NEARLY_FEASIBLE:
            failure = USER_LIMIT if status == USER_LIMIT else NOT_FOUND
            raise NoSolution(failure, f"{self.backend.name} stopped short of a feasible point.")
        if value == -np.inf:
            raise NoSolution(UNBOUNDED, "The objective falls without limit.")
        size = max(program.size, program.size_at(point))
        self.noise = self.backend.accuracy * size + 1e-15 * abs(value)
        bound = self.backend.lower_bound() if self.is_convex else None
        if bound is not None:
            bound = program.size * bound + program.constant
        return Outcome(point, value, status, bound=bound, duals=(raw, duals))

    def duals(self, solution: cx.Solution) -> list[Any]:
        scaled = [None if c is None else solution.dual_vars.get(c.id) for c in self.constraints()]
        return self.program.user_duals(scaled)

    def tidy(self, raw: Array) -> Array:
        program = self.program
        geometry, zeros = program.geometry, None
        if program.split.concave:  # near zero, a square root turns 1e-12 of noise into 1e-6
            zeros = (geometry.system.lower == 0) & (raw < 10 * self.backend.accuracy)
        point = polish.tidy(geometry, raw * program.units, zeros) / program.units
        if zeros is not None and not program.objective(point) < np.inf:
            return polish.tidy(geometry, raw * program.units) / program.units
        return point

    def random_point(self, rng: np.random.Generator) -> Array:
        program = self.program
        return program.geometry.random_point(rng, program.units, spikes=3.0) / program.units

    def escape(self, stationary: Outcome, seed: int) -> Array | None:
        """Near a point, a piecewise linear term shows only one piece; so try far points too."""
        found, rng = super().escape(stationary, seed), np.random.default_rng(seed)
        if found is None and any(term.atom.is_pwl() for term in self.program.split.concave):
            trials = (self.solve(self.random_point(rng)) for _ in range(3))
            to_beat = stationary.value - 10 * self.noise
            return next((trial.point for trial in trials if trial.value < to_beat), None)
        return found

    def finish(self, outcome: Outcome, can_solve: bool = True) -> Outcome:
        program, (_, duals) = self.program, outcome.duals
        point, exact = self._polished(outcome, can_solve)
        value = program.objective(point)
        is_near = np.abs(point[~program.geometry.is_integer]).max(initial=0.0) < _HORIZON
        status = outcome.status if exact and is_near or outcome.status != OPTIMAL else INACCURATE
        # Branch and bound proves its bound all along; other solvers' duals count only at the end.
        has_bound = self.is_convex and (status == OPTIMAL or program.geometry.is_integer.any())
        bound = outcome.bound if has_bound else None
        terms = program.split.convex + program.split.concave
        if bound is not None and all(t.atom.is_nonneg() and t.weights.min() >= 0 for t in terms):
            bound = max(bound, 0.0)  # the better of two proofs; by this one an exact fit is optimal
        history = [*outcome.history[:-1], value]
        return Outcome(point * program.units, value, status, history, bound, duals)

    def _polished(self, outcome: Outcome, can_solve: bool) -> tuple[Array, bool]:
        """The point with the most zeros that is as good and as feasible; True if its rows hold."""
        program, (raw, duals) = self.program, outcome.duals
        geometry, units = program.geometry, program.units
        pressure = np.abs(geometry.system.pressure(duals)) * units / program.size
        if all(dual is None for dual in duals):  # then any small weight may be a zero
            pressure += np.inf
        allowed = max(
            program.violation(raw), 100 * self.backend.accuracy, 1e-7 * bool(program.nonconvex)
        )

        def cleaned(point: Array, zeros: Array, level: float) -> tuple[Array, bool]:
            point = polish.tidy(geometry, point * units, zeros, level)
            point, miss = polish.repair(geometry, point, units)
            return point / units, miss <= 1e-10

        guesses = list(polish.zero_guesses(geometry, raw * units, units, pressure))
        for number, (zeros, level) in enumerate(guesses):
            source: Array | None = raw
            for _ in range(2):
                if source is None:
                    break
                point, exact = cleaned(source, zeros, level)
                as_good = program.objective(point) <= outcome.value + 10 * self.noise
                if exact and as_good and program.violation(point) <= allowed:
                    return point, True
                can_gain = (
                    can_solve
                    and source is raw
                    and number < 3
                    and zeros.any()
                    and not self.options.expired
                    and not geometry.is_integer.any()
                )
                source = self._solve_on_support(outcome.point, zeros) if can_gain else None
        return cleaned(raw, *guesses[-1])

    def _solve_on_support(self, at: Array, zeros: Array) -> Array | None:
        self.linearise(at)
        noise = self.noise
        try:
            held = self.program.flat[np.flatnonzero(zeros)] == 0
            problem = self.build(self.tilted(self.slope.value), held)
            solution = Backend(self.backend.solver, self.options).solve(problem)
            return self.outcome(solution).duals[0]
        except (NoSolution, cp.SolverError):  # some of these weights are tiny, but not zero
            return None
        finally:
            self.noise = noise


class _Inverse:
    """Majorises weight / g by weight / (the tangent of g), which is convex."""

    def __init__(self, program: Program, weight: float, below: cp.Expression) -> None:
        self._program, self._weight, self._below = program, weight, below
        self._slope, self._offset = cp.Parameter(program.space.size), cp.Parameter()
        self._price, ratio = cp.Parameter(nonneg=True), cp.Variable()
        self.cost = self._price * ratio
        self.constraint = cp.inv_pos(self._slope @ program.flat + self._offset) <= ratio

    def linearise(self, at: Array | None) -> None:
        program = self._program
        if at is None or not (value := program.at(at)(self._below).item()) > 0:
            self._slope.value, self._offset.value, self._price.value = 0 * program.units, 1.0, 1.0
            return
        slope = program.at(at).gradient(self._below, np.ones(1), program.space) * program.units
        self.use(slope, value - slope @ at, value)

    def use(self, slope: Array, offset: float, size: float) -> None:
        """Put slope · point + offset, which is about `size`, in the place of g."""
        self._slope.value, self._offset.value = slope / size, offset / size
        self._price.value = self._weight / size / self._program.size
