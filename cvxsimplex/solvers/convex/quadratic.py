"""The exact solver for a quadratic loss on the simplex, and the proofs that such a loss allows.

Each solve is a quadratic programme for `ActiveSet`, which keeps its Cholesky factor while only the
linear term changes. Under the penalty −Σ w x² the whole objective is quadratic too, and so:

- The steps of CCCP on one face tend to the minimum on that face, which one solve gives.
- A face along which the objective curves down shows the way out of a saddle.
- If the objective is convex on the simplex's plane, a stationary point is the global minimum.
- If it is concave along every edge, the best vertex is.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import ClassVar, TypeAlias, cast

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, unit_vector
from cvxsimplex.core.constraints import LinearConstraints
from cvxsimplex.core.definiteness import is_convex_on_plane
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.majorant import Majorant
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import ConcavePenalty, InverseSquares, LargestEntry, TradingCost
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Multipliers, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.convex.base import CLEAR_GAIN, ProblemSolver
from cvxsimplex.solvers.convex.reciprocal import MultiplierSearch
from cvxsimplex.solvers.convex.saddle_form import count_rows, has_cheap_dense_steps
from cvxsimplex.solvers.qp import hessian
from cvxsimplex.solvers.qp.active_set import MAX_SUPPORT, ActiveSet

_ROUNDING = 1e-14  # of the terms that the loss sums, for each linear row
_MAX_PROOF_DIM = 2000  # curvature proofs form the whole Hessian
_DENSE = 150  # nonzeros, from which it yields to a solver whose time does not grow as their cube
_NONZEROS_PER_ROW = 2  # or more than that, since the other's time grows as the cube of the rows

# From the gradient at a solution to its multipliers and their duality gap, which cost a solve.
MultiplierRule: TypeAlias = Callable[[Array], tuple[Multipliers, float]]


class QuadraticSolver(ProblemSolver):
    """A solution's `solver_state` is its `MultiplierRule`, unless no solve gave its point."""

    description = "active set"
    accepts: ClassVar[tuple[type, ...]] = (
        Quadratic,
        SimplexDomain,
        ConcavePenalty,
        InverseSquares,
        LargestEntry,
        TradingCost,
        LinearConstraints,
    )

    def __init__(self, problem: Problem, options: Options, near: Array | None = None) -> None:
        super().__init__(problem, options)
        self._convex_face: Array | None = None  # the last point whose face was found convex
        self._active_set = self._first_active_set(near)

    def _first_active_set(self, near: Array | None) -> ActiveSet:
        if self.problem.is_convex and has_cheap_dense_steps(self.problem):
            max_support = max(_DENSE, _NONZEROS_PER_ROW * count_rows(self.problem))
            return ActiveSet(self.problem, near, min(max_support, MAX_SUPPORT))
        return ActiveSet(self.problem, near)

    @property
    def loss(self) -> Quadratic:
        return cast(Quadratic, self.problem.loss)

    def adopt(self, problem: Problem) -> bool:
        if not self.loss.has_hessian_of(cast(Quadratic, problem.loss)):
            return False
        has_same_cost = problem.find(TradingCost) is self.problem.find(TradingCost)
        if not (has_same_cost and problem.has_set_of(self.problem)):
            if not (has_same_cost and problem.has_rows_of(self.problem)):
                return False
            self._active_set.move_limits(problem, self.options)
        self.problem = problem
        self._convex_face = None
        return True

    def minimize(self, majorant: Majorant) -> Solution:
        if not majorant.reciprocals:
            return self.minimize_linear(majorant.linear)
        solution = self.minimize_with_bound(majorant, math.inf)
        self.objective_tolerance *= CLEAR_GAIN  # the search stops within that
        self.objective_tolerance += _ROUNDING * abs(solution.value)
        return replace(solution, lower_bound=-math.inf)  # the majorant's is none of the problem's

    def minimize_with_bound(self, majorant: Majorant, cutoff: float) -> Solution:
        return MultiplierSearch(self, majorant).run(cutoff)

    def minimize_linear(self, linear: Coefficients) -> Solution:
        """Minimise the convex terms plus ⟨linear, x⟩."""
        active_set = self._active_set
        x, is_finished = active_set.minimize(self.loss.linear + linear, self.options)
        n_rows = 1 + active_set.form.n_slacks
        self.objective_tolerance = _ROUNDING * active_set.magnitude * n_rows
        status = Status.OPTIMAL if is_finished else Status.USER_LIMIT
        return Solution(x, self._value(x), status, solver_state=active_set.multiplier_rule())

    def random_point(self, rng: np.random.Generator) -> Array:
        point = super().random_point(rng)
        if (inverse := self.problem.find(InverseSquares)) is None:
            return point
        # Only at a feasible point is the tangent of ‖x‖² sure to be positive on some of the set.
        domain = self.problem.domain
        pull = 2 * inverse.weight * domain.dim / domain.total**4
        return self.minimize_linear(-pull * point).point

    def limit_of_steps(self) -> Array | None:
        if (concavity := self.problem.concavity) is None:
            return None
        self._convex_face = self._minimum_on_face(concavity, leave_saddles=False)
        return self._convex_face

    @property
    def detects_saddles(self) -> bool:
        return self.problem.concavity is not None

    def better_point(self, stationary: Solution, seed: int) -> Array | None:
        """The way down along its face, or else a better vertex."""
        if (concavity := self.problem.concavity) is None:
            return None
        to_beat = self.clearly_under(stationary.value)
        convex_face = self._convex_face
        if convex_face is None or stationary.point[convex_face == 0].any():
            x = self._minimum_on_face(concavity, leave_saddles=True)
            if x is not None and self._value(x) < to_beat:
                return x
        if self._is_plain:
            values = self._vertex_values(concavity)
            if values.min() < to_beat:
                return self.problem.domain.total * unit_vector(values.size, int(values.argmin()))
        return None

    def multipliers(self, solution: Solution, gradient: Array) -> tuple[Multipliers, float]:
        """Those of one of this solver's solutions under a gradient, and their duality gap."""
        return cast(MultiplierRule, solution.solver_state)(gradient)

    def finish(self, solution: Solution) -> Solution:
        if solution.solver_state is None:
            return solution
        x = solution.point
        loss_value, gradient = self.loss.value_and_gradient(x)
        of_penalties = self.problem.nonconvex_gradient(x)
        multipliers, gap = self.multipliers(solution, gradient + of_penalties)
        if self._active_set.is_centred:  # the offset that the data share drowns their own gradient
            centred = self._active_set.loss.gradient(x) + self.loss.linear
            _, gap = self.multipliers(solution, centred + of_penalties)
        value = loss_value + self.problem.penalty(x)
        return self._with_best_bound(replace(solution, value=value, multipliers=multipliers), gap)

    @property
    def _is_plain(self) -> bool:
        return not self.problem.constraints and self.problem.trading is None

    def _value(self, x: Array) -> float:
        """The objective, through the active set's form of the loss, which is the fastest."""
        linear = self.loss.linear
        in_linear = float(linear @ x) if isinstance(linear, np.ndarray) else linear * x.sum()
        smooth = self._active_set.loss.value(x) + in_linear + self.loss.constant
        return smooth + self.problem.penalty(x)

    def _minimum_on_face(self, concavity: Coefficients, leave_saddles: bool) -> Array | None:
        linear = self.loss.linear
        return self._active_set.descend_face(linear, concavity, self.options, leave_saddles)

    def _vertex_values(self, concavity: Coefficients) -> Array:
        linear = self.loss.linear - self.problem.domain.total * concavity
        at_zero = self._active_set.value_at_zero + self.loss.constant
        return self._active_set.vertex_values(linear) + at_zero

    def _with_best_bound(self, solution: Solution, gap: float) -> Solution:
        concavity = self.problem.concavity
        if concavity is None or self.problem.is_convex or solution.status != Status.OPTIMAL:
            return self.with_gap(solution, gap)
        curvature = _Curvature(self._active_set, concavity)
        is_vertex = self._is_plain and np.count_nonzero(solution.point) == 1
        if is_vertex and curvature.is_concave_on_edges():
            return replace(solution, lower_bound=self._vertex_values(concavity).min())
        if curvature.is_convex_on_plane(hessian.largest_rank(self.loss)):
            return replace(solution, lower_bound=solution.value - gap)
        return self.with_gap(solution, gap)


class DenseQuadraticSolver(QuadraticSolver):
    """It does not yield on a dense solution, since the solver that it would yield to has failed."""

    def _first_active_set(self, near: Array | None) -> ActiveSet:
        return ActiveSet(self.problem, near)


class _Curvature:
    """Tests on the Hessian H − 2 diag(concavity) of the whole objective. False means not known."""

    def __init__(self, active_set: ActiveSet, concavity: Coefficients) -> None:
        self._loss = active_set.loss
        self._diagonal = active_set.diagonal
        self._dim = self._diagonal.size
        self._concavity = np.broadcast_to(concavity, self._dim)

    def is_concave_on_edges(self) -> bool:
        if (self._diagonal <= self._concavity).all():  # as |Hᵢⱼ| ≤ (Hᵢᵢ + Hⱼⱼ) / 2
            return True
        if self._dim > _MAX_PROOF_DIM:
            return False
        diagonal = self._hessian.diagonal()
        return bool((diagonal + diagonal[:, None] - 2 * self._hessian).max() <= 0)

    def is_convex_on_plane(self, largest_rank: float) -> bool:
        if self._dim == 1:
            return True
        if self._dim > _MAX_PROOF_DIM or largest_rank < np.count_nonzero(self._concavity) - 1:
            return False
        return is_convex_on_plane(self._hessian, self._diagonal + 2 * self._concavity)

    @cached_property
    def _hessian(self) -> Array:
        return hessian.whole(self._loss, self._dim) - np.diag(2 * self._concavity)
