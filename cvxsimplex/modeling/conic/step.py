"""The convex step by a conic solver: compiled once, then re-solved with a new slope."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import INACCURATE, INFEASIBLE, OPTIMAL, UNBOUNDED, USER_LIMIT, Outcome
from cvxsimplex.modeling import internals as cx
from cvxsimplex.modeling.conic import polish
from cvxsimplex.modeling.conic.backend import Backend
from cvxsimplex.modeling.conic.program import Program
from cvxsimplex.modeling.conic.screening import WIDE
from cvxsimplex.solvers.cccp import Step

_NO_MINIMUM = (cp.UNBOUNDED, cp.UNBOUNDED_INACCURATE, cx.INFEASIBLE_OR_UNBOUNDED)


class ConicStep(Step):
    """Steps on a `Program`, under any `extra` constraints on its twin variables."""

    is_portable = False  # the ids of CVXPY objects are unique only within one process

    def __init__(self, program: Program, solver: str, options: Options, extra: Any = ()) -> None:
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
        if solution.status in _NO_MINIMUM:
            solution = self.backend.solve(self.build(0.0))
            if solution.status == cp.OPTIMAL and (at is not None or self.is_convex):
                # The step's objective lies above the true one, so that is unbounded too.
                raise NoSolution(UNBOUNDED, "The objective falls without limit.")
        return self.outcome(solution)

    def outcome(self, solution: cx.Solution) -> Outcome:
        """The solver's point, clipped to the sets. `duals` is (raw point, duals, value's error)."""
        program = self.program
        if solution.status not in (cp.OPTIMAL, cp.OPTIMAL_INACCURATE, cp.USER_LIMIT):
            status = INFEASIBLE if solution.status in _NO_MINIMUM else solution.status
            raise NoSolution(status, "No point meets all the constraints.")
        twins = program.scaling.twin_space
        unused = {twin.id: np.zeros(twin.shape) for twin in twins.variables}
        raw = twins.pack(unused | solution.primal_vars)
        point = self.tidy(raw)
        status = OPTIMAL if solution.status == cp.OPTIMAL else INACCURATE
        if status != OPTIMAL and self.options.expired:
            status = USER_LIMIT
        value = program.objective(point)
        if status != OPTIMAL and not program.violation(point) <= 1e-6:
            failure = USER_LIMIT if status == USER_LIMIT else "infeasible_inaccurate"
            raise NoSolution(failure, f"{self.backend.name} stopped short of a feasible point.")
        if value == -np.inf:
            raise NoSolution(UNBOUNDED, "The objective falls without limit.")
        size = max(program.size, program.size_at(point))
        self.noise = self.backend.accuracy * size + 1e-15 * abs(value)
        error = (10 * self.backend.achieved * max(1.0, np.abs(raw).max(initial=0.0)) + 1e-13) * size
        duals = [None if c is None else solution.dual_vars.get(c.id) for c in self.constraints()]
        return Outcome(point, value, status, duals=(raw, program.user_duals(duals), error))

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
        program, (raw, duals, error) = self.program, outcome.duals
        point, exact = self._polished(outcome, can_solve)
        value = program.objective(point)
        # So far out, the solver cannot tell a minimum from a slope that falls without limit.
        exact &= np.abs(point).max(initial=0.0) < 1e6
        status = outcome.status if exact or outcome.status != OPTIMAL else INACCURATE
        history = [max(earlier, value) for earlier in outcome.history[:-1]] + [value]
        final = Outcome(point * program.units, value, status, history, duals=duals)
        if not (self.is_convex and status == OPTIMAL):
            return final
        terms = program.split.convex + program.split.concave
        error += abs(outcome.value - program.objective(raw))
        bound = (
            min(value, outcome.value - error) if np.isfinite(error) else value - 100 * self.noise
        )
        if all(term.atom.is_nonneg() and term.weights.min() >= 0 for term in terms):
            bound = max(bound, 0.0)  # so that an exact fit proves itself
        gap = (value - bound) / max(program.size_at(point), program.floor, 1e-7 * abs(value))
        if gap > max(1e-4, self.options.tol):  # the solver's residuals then prove nothing
            return final
        return replace(final, bound=bound, certified=gap <= self.options.tol)

    def _polished(self, outcome: Outcome, can_solve: bool) -> tuple[Array, bool]:
        """The point with the most zeros that is as good and as feasible; True if its rows hold."""
        program, (raw, duals, _) = self.program, outcome.duals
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
                )
                source = self._solve_on_support(outcome.point, zeros) if can_gain else None
        return cleaned(raw, *guesses[-1])

    def _solve_on_support(self, at: Array, zeros: Array) -> Array | None:
        self.linearise(at)
        noise = self.noise
        try:
            held = self.program.flat[np.flatnonzero(zeros)] == 0
            problem = self.build(self.tilted(self.slope.value), held)
            return self.outcome(Backend(self.backend.name, self.options).solve(problem)).duals[0]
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
