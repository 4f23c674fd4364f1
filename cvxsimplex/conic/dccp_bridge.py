"""Nonconvex constraints: DCCP's penalty method finds a feasible point, and our steps refine it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.conic.backend import Backend
from cvxsimplex.conic.convex_solver import ConicSolver
from cvxsimplex.conic.dccp_call import FEASIBLE, run_penalty_method
from cvxsimplex.conic.program import Condition, Program
from cvxsimplex.core.arrays import Array, Matrix, dense
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.affine import stack, total
from cvxsimplex.expressions.curvature import CurvatureError, convex_and_concave, weighted
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.linear import Weights, expand, is_linear
from cvxsimplex.language.atoms import ConvexAtom
from cvxsimplex.solvers.outer import cccp
from cvxsimplex.solvers.outer.multistart import Multistart

_STARTS_FOR_A_POINT = 4  # that are tried before giving up
_REFINING_STEPS = 8
_REFINING_TOLERANCE = 1e-6
# These are shares of the objective's unit.
_PENALTY_METHOD_ACCURACY = 1e-7
_COST_OF_FEASIBILITY = 1e-4  # what the penalty method may have gained by its small violation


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


class _FeasibleSolver(ConicSolver):
    """With the constraints' concave parts linearised too, every step stays feasible."""

    is_exact_in_one_step = False
    detects_saddles = True  # a perturbed point may be infeasible, so none is tried

    def __init__(
        self, program: Program, solver: str, options: Options, rows: dict[int, list[Rows]]
    ) -> None:
        super().__init__(program, solver, options)
        self._is_screened = False
        self._rows = rows

    def constraints(self) -> list[cp.Constraint | None]:
        return self._linearised

    def step(self, at: Array | None) -> Solution:
        assert at is not None
        self._majorise(at)
        # A few steps with constant, sparse tangents compile faster than one with Parameters.
        self._step_problem = self.cvxpy_problem(self._plus_linear(self._linear.value))
        try:
            return super().step(at)
        except (NoSolution, cp.SolverError) as failure:
            if isinstance(failure, NoSolution) and failure.is_unbounded:  # within a feasible part
                raise
            return Solution(at, np.inf)

    def better_point(self, stationary: Solution, seed: int) -> Array | None:
        return None

    def _majorise(self, at: Array) -> None:
        super()._majorise(at)
        program = self.program
        values = program.at(at)
        self._linearised = list(program.scaled_constraints)
        for place, (rows,) in self._rows.items():
            jacobian = rows.jacobian(program, values)
            tangent = jacobian @ program.flat + (rows.value(values) - jacobian @ at)
            slack = cp.reshape(-rows.convex - tangent, program.constraints[place].shape, order="C")
            self._linearised[place] = cp.NonNeg(slack)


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
        self._plain = ConicSolver(program, solver, options)

    def solve(self, start: Array | None) -> Solution:
        options = replace(self._options, n_jobs=1)  # DCCP keeps its iterate in the variables
        starts = Multistart(partial(self._descend, start), options)
        if (best := starts.first()) is None and not options.expired:
            self._require_convex_part()
        best = starts.improve(best, options.starts, patience=_STARTS_FOR_A_POINT)
        if best is None:
            message = "No feasible point was found, which does not prove that there is none."
            raise NoSolution(Status.USER_LIMIT if options.expired else Status.NOT_FOUND, message)
        return replace(best, status=Status.USER_LIMIT) if options.expired else best

    def _descend(
        self, start: Array | None, number: int, rng: np.random.Generator
    ) -> Solution | None:
        units = self._program.units
        point = self._program.geometry.random_point(rng, units) / units
        if number == 0 and start is not None:
            point = np.where(np.isnan(start), point, start)
        feasible = self._find_feasible(point)
        return None if feasible is None else self._refined(feasible)

    def _require_convex_part(self) -> None:
        solution = self._plain.backend.solve(self._plain.cvxpy_problem(0.0))
        if solution.status == Status.INFEASIBLE:
            duals = self._plain.duals(solution)
            message = "The convex constraints alone have no common point."
            raise NoSolution(Status.INFEASIBLE, message, certificate=duals)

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
                found = self._plain.on_sets(z.value)
                return found if program.violation(found) <= FEASIBLE else None
        return None

    def _refined(self, point: Array) -> Solution:
        """A few steps of CCCP that stay feasible, which also give the duals."""
        program = self._program
        options = self._options
        no_duals = [None] * len(program.constraints)
        found = Solution(point, program.objective(point), duals=no_duals, solver_state=point)
        # The two tangents of a nonconvex equality leave no room to move.
        has_room = all(len(sides) == 1 for sides in self._rows.values())
        if has_room and not options.expired:
            solver = _FeasibleSolver(program, self._solver, options, self._rows)
            max_iter = min(options.max_iter, _REFINING_STEPS)
            brief = replace(options, max_iter=max_iter, tol=max(options.tol, _REFINING_TOLERANCE))
            refined = cccp.descend(solver, point, brief)
            if refined.value <= found.value + _COST_OF_FEASIBILITY * program.size:
                is_stopped = refined.status == Status.USER_LIMIT
                met_users_limit = is_stopped and len(refined.history) == options.max_iter
                status = Status.USER_LIMIT if met_users_limit else Status.OPTIMAL
                return solver.finish(replace(refined, status=status))
        self._plain.objective_tolerance = _PENALTY_METHOD_ACCURACY * program.size
        return self._plain.finish(found, can_solve=False)
