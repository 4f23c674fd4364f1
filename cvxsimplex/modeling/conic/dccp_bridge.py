"""Nonconvex constraints: DCCP's penalty method finds a feasible point, and our steps refine it."""

from dataclasses import dataclass, replace
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.inputs import Array, Matrix, dense
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import INFEASIBLE, NOT_FOUND, OPTIMAL, USER_LIMIT, Outcome
from cvxsimplex.modeling import internals as cx
from cvxsimplex.modeling.atoms import ConvexAtom
from cvxsimplex.modeling.conic.backend import Backend
from cvxsimplex.modeling.conic.dccp_call import FEASIBLE, run_penalty_method
from cvxsimplex.modeling.conic.program import Condition, Program
from cvxsimplex.modeling.conic.split import CurvatureError, convex_and_concave, weighted
from cvxsimplex.modeling.conic.step import ConicStep
from cvxsimplex.modeling.reading.affine import stack, total
from cvxsimplex.modeling.reading.describe import describe
from cvxsimplex.modeling.reading.linear import Weights, expand, is_linear
from cvxsimplex.solvers import cccp


@dataclass(frozen=True)
class Rows:
    """convex + Σ weights @ atom ≤ 0, where the sum is concave; scaled, and flat in row order."""

    convex: cp.Expression
    concave: list[tuple[cp.Expression, Matrix]]

    @classmethod
    def of(cls, program: Program, condition: Condition, sign: float) -> "Rows":
        convex, concave = [cp.Constant(np.zeros(condition.sizes.size))], []
        top = Weights(sign).then_diagonal(1 / condition.sizes.ravel())
        for atom, own in expand(condition.expr, top, is_linear):
            upward = own.full(atom.size)
            if not is_linear(atom):
                upward, downward = convex_and_concave(atom, own.real().full(atom.size))
                concave += [(atom, downward)] * bool(abs(downward).sum())
            if abs(upward).sum():
                convex.append(weighted(program.scaling(atom), upward))
        return cls(cx.AddExpression(convex), concave)

    def value(self, at: Any) -> Array:
        return sum(
            (own @ at(atom).ravel() for atom, own in self.concave), np.zeros(self.convex.size)
        )

    def jacobian(self, program: Program, at: Any) -> Matrix:
        space = program.space
        parts = [
            w for atom, own in self.concave for w in at.jacobian(atom, Weights(1.0, own), space)
        ]
        return total(parts, self.convex.size, space.size).full(space.size) * program.units


class _Gain(ConvexAtom):
    """Minus the rows' concave parts, as one convex atom of one real vector.

    DCCP only asks for its value and gradient. So it can linearise what it otherwise could not:
    complex terms, the ℓ∞ norm, and slopes that are infinite at the boundary.
    """

    def __init__(self, z: cp.Variable, program: Program, rows: list[Rows]) -> None:
        self._program, self._rows = program, rows
        super().__init__(z)

    def numeric(self, values: list[Array]) -> Array:
        at = self._program.at(values[0])
        return -np.nan_to_num(np.concatenate([own.value(at) for own in self._rows]), neginf=-1e6)

    @property
    def grad(self) -> dict[cp.Variable, Matrix]:
        at = self._program.at(self.args[0].value)
        jacobian = -stack([own.jacobian(self._program, at) for own in self._rows]).T
        is_small = np.prod(jacobian.shape) <= 50_000
        return {self.args[0]: dense(jacobian) if is_small else sp.csc_array(jacobian)}

    def name(self) -> str:
        return "concave_terms"

    def shape_from_args(self) -> tuple[int, ...]:
        return (sum(own.convex.size for own in self._rows),)

    def sign_from_args(self) -> tuple[bool, bool]:
        return False, False

    _grad = None


class _FeasibleStep(ConicStep):
    """With the constraints' concave parts linearised too, every step stays feasible."""

    def __init__(
        self, program: Program, solver: str, options: Options, rows: dict[int, list[Rows]]
    ):
        super().__init__(program, solver, options)
        self.is_convex, self.is_screened, self._rows = False, False, rows

    def linearise(self, at: Array | None) -> None:
        super().linearise(at)
        assert at is not None
        program, values = self.program, self.program.at(at)
        # A few steps with constant, sparse tangents compile faster than one with Parameters.
        self._linearised = list(program.scaled_constraints)
        for place, (rows,) in self._rows.items():
            jacobian = rows.jacobian(program, values)
            tangent = jacobian @ program.flat + (rows.value(values) - jacobian @ at)
            shape = program.constraints[place].shape
            self._linearised[place] = cp.NonNeg(
                cp.reshape(-rows.convex - tangent, shape, order="C")
            )
        self.problem = self.build(self.tilted(self.slope.value))

    def constraints(self) -> list[cp.Constraint | None]:
        return self._linearised

    def solve(self, at: Array | None) -> Outcome:
        try:
            return super().solve(at)
        except (NoSolution, cp.SolverError) as failure:
            if getattr(failure, "value", 0) < 0:  # unbounded within a feasible part
                raise
            return Outcome(at, np.inf)

    def escape(self, stationary: Outcome, seed: int) -> Array | None:
        return None


class DccpBridge:
    def __init__(self, program: Program, solver: str, options: Options) -> None:
        self._program, self._solver, self._options = program, solver, options
        self._rows: dict[int, list[Rows]] = {}
        for place, (constraint, own) in enumerate(zip(program.constraints, program.conditions)):
            if not constraint.is_dcp():
                if not isinstance(own, Condition) or own.expr.is_complex():
                    raise CurvatureError(
                        f"The constraint {describe(constraint)} is not convex. State it as a real "
                        "equality or inequality between sums of convex and concave terms."
                    )
                self._rows[place] = [
                    Rows.of(program, own, sign) for sign in (1, -1)[: 1 + own.is_equality]
                ]
        # The objective and each row are of order one, so at first the rows together hardly count.
        self._first_penalty = 0.06 / sum(both[0].convex.size for both in self._rows.values())
        self._plain = ConicStep(program, solver, options)

    def solve(self, start: Array | None) -> Outcome:
        best, options = None, self._options
        for number in range(max(options.starts, 4)):
            if best is not None and (number >= options.starts or options.expired):
                break
            rng = np.random.default_rng([options.seed, number])
            point = (
                self._program.geometry.random_point(rng, self._program.units) / self._program.units
            )
            if number == 0 and start is not None:
                point = np.where(np.isnan(start), point, start)
            if (feasible := self._find_feasible(point)) is not None:
                found = self._refined(feasible)
                best = found if best is None or found.value < best.value else best
            elif options.expired:
                break
            elif number == 0:
                self._require_convex_part()
        if best is None:
            message = "No feasible point was found, which does not prove that there is none."
            raise NoSolution(USER_LIMIT if options.expired else NOT_FOUND, message)
        return replace(best, status=USER_LIMIT) if options.expired else best

    def _require_convex_part(self) -> None:
        solution = self._plain.backend.solve(self._plain.build(0.0))
        if solution.status == INFEASIBLE:
            duals = self._plain.duals(solution)
            message = "The convex constraints alone have no common point."
            raise NoSolution(INFEASIBLE, message, certificate=duals)

    def _problem(self, z: cp.Variable, with_objective: bool) -> cp.Problem:
        """DCCP's form: a convex objective, and one constraint between two convex sides."""
        program, rows = self._program, [own for both in self._rows.values() for own in both]
        objective = program.convex_part if with_objective else cp.Constant(0.0)
        # Rows that stand in for terms of the objective must outweigh even the first penalty.
        heavy = 10 / self._first_penalty
        if with_objective and program.split.concave:
            level = cp.Variable(1, value=np.zeros(1))
            terms = [
                (t.atom, heavy / program.size * t.weights[None]) for t in program.split.concave
            ]
            objective, rows = objective + level[0], [*rows, Rows(-heavy * level, terms)]
        for weight, below in program.split.inverses if with_objective else ():
            level, size = cp.Variable(1, value=np.ones(1)), program.scaling.size(below).item()
            objective = objective + weight / size / program.size * cp.inv_pos(level[0])
            rows = [*rows, Rows(heavy * level, [(below, np.array([[-heavy / size]]))])]
        gain = _Gain(z, program, rows)
        nonconvex = cp.hstack([own.convex for own in rows]) <= gain
        convex = [own for own in program.scaled_constraints if own is not None]
        return cp.Problem(cp.Minimize(objective), [*convex, z == program.flat, nonconvex])

    def _find_feasible(self, point: Array) -> Array | None:
        twins = self._program.scaling.twins.values()
        saved = [twin.value for twin in twins]  # those in a perspective are the user's own
        try:
            return self._by_penalties(point)
        finally:
            for twin, value in zip(twins, saved):
                twin.save_value(value)

    def _by_penalties(self, point: Array) -> Array | None:
        program, z = self._program, cp.Variable(point.size)
        problem = self._problem(z, True)
        # Under too low a penalty the subproblem is unbounded, and DCCP gives up.
        for penalty in (*(self._first_penalty * 30.0 ** np.arange(4)), None):
            problem = self._problem(z, False) if penalty is None else problem
            z.value = point
            for key, value in program.space.unpack(point).items():
                program.scaling.twins[key].save_value(value.copy())
            backend = Backend(self._solver, self._options, is_rough=True)
            if run_penalty_method(problem, backend, penalty or 1.0) and z.value is not None:
                found = self._plain.tidy(z.value)
                return found if program.violation(found) <= FEASIBLE else None
        return None

    def _refined(self, point: Array) -> Outcome:
        program, options = self._program, self._options
        outcome = Outcome(
            point,
            program.objective(point),
            duals=(point, [None] * len(program.constraints)),
        )
        step: ConicStep = self._plain
        step.noise, step.is_convex = 1e-7 * program.size, False
        # The two tangents of a nonconvex equality leave no room to move.
        if all(len(both) == 1 for both in self._rows.values()) and not options.expired:
            feasible = _FeasibleStep(program, self._solver, options, self._rows)
            limited = replace(
                options, max_iter=min(options.max_iter, 8), tol=max(options.tol, 1e-6)
            )
            refined = cccp.descend(feasible, point, limited)
            if refined.value <= outcome.value + 1e-4 * program.size:
                stopped = refined.status == USER_LIMIT and len(refined.history) == options.max_iter
                outcome, step = (
                    replace(refined, status=USER_LIMIT if stopped else OPTIMAL),
                    feasible,
                )
        return step.finish(outcome, can_solve=step is not self._plain)
