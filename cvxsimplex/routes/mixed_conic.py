"""A mixed norm under any loss and constraints, by conic solves with a stand-in for the norm.

The relaxation has the norm's lower bound in its place. Its solution starts a column generation.
Given directions U and V whose columns have g = 1, each round minimises with

    (1 + γ)² ‖E‖₁ + Σₖ g(lₖ) + Σₖ g(rₖ)    for the norm,    where B = E + LVᵀ + URᵀ.

That is the cost of a decomposition, and is convex in E, L and R. E holds the one-sparse atoms, so
every B can be written. The other atoms have one factor free, which takes far fewer rounds than
fixing both. The next directions are the factors of this decomposition, B's leading singular
vectors, and the atom of largest ⟨Z, uvᵀ⟩ / θ(u, v), for the multiplier Z of the equation.
"""

from dataclasses import dataclass, replace

import cvxpy as cp
import numpy as np

from cvxsimplex.core import mixed_norm as mixed
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError, NoSolution
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Duals, Factors, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.language.mixed_norm import MixedNorm, one_sparse_cost
from cvxsimplex.lowering.mixed import substituted
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.conic import ConicRoute

SIGNIFICANT_SINGULAR_VALUE = 1e-4  # of the largest, in the relaxation's solution

_BYTES_PER_CONE_ENTRY = 2e4  # the nuclear norm's cone has (rows + columns)² entries
_MAX_ROUNDS = 40
_MAX_DIRECTIONS = 40  # on each side
_ROW_STARTS = 10  # of Z, in the search for a new atom
_NEGLIGIBLE_COST = 1e-7  # of the dearest atom's
_PARALLEL = 1 - 1e-10  # the cosine above which two directions count as one

_STALL_WINDOW = 3  # rounds
_STALL_GAIN = 1e-5  # of the first round's gap, over that window
_SOLVER_ERROR = 10  # times tol, of the value; it is allowed on top of that gain


@dataclass(frozen=True, eq=False)
class _StandInSolution:
    """The solution of a problem with a stand-in for the norm.

    Attributes:
        solution: With the point and the duals of the user's problem, but the stand-in's value.
        evaluate: Gives the values of expressions, those in the stand-in's variables included.
        extra_duals: Of the constraints that came with the stand-in.
    """

    solution: Solution
    evaluate: Evaluator
    extra_duals: Duals


class ConicSteps:
    """The conic solves for a statement that holds `norm`."""

    def __init__(self, statement: Statement, options: Options, norm: MixedNorm) -> None:
        self._statement = statement
        self._options = options
        self._norm = norm
        self._B = norm.args[0]
        self._gamma = norm.gamma

    def argument_at(self, point: Array) -> Array:
        """The value of B."""
        return Evaluator(self._statement.space.unpack(point))(self._B)

    def relaxation(self) -> Solution:
        """Solve with ‖B‖∗ + γ (Σ row norms + Σ column norms) + γ² ‖B‖₁, which is no larger."""
        B = self._B
        gamma = self._gamma
        n_bytes = _BYTES_PER_CONE_ENTRY * sum(B.shape) ** 2
        require_memory(f"The conic form of a mixed norm of shape {B.shape}", n_bytes)
        line_norms = cp.sum(cp.norm(B, axis=0)) + cp.sum(cp.norm(B, axis=1))
        lower_bound = cp.normNuc(B) + gamma * line_norms + gamma**2 * cp.sum(cp.abs(B))
        return self._solve_with(lower_bound).solution

    def generate_atoms(self, relaxed: Solution) -> Solution:
        """The best solution of the rounds, which start from that of the relaxation."""
        options = self._options
        directions, scale = _singular_directions(self.argument_at(relaxed.point))
        if options.expired:
            return self._out_of_time(relaxed)
        best: Solution | None = None
        history: list[float] = []
        for _ in range(min(options.max_iter, _MAX_ROUNDS)):
            try:
                step, factors = self._solve_on_directions(directions, scale)
            except (NoSolution, cp.SolverError) as failure:
                if best is None:
                    return self._after_first_round_failed(failure, relaxed)
                break
            B = self.argument_at(step.solution.point)
            solution = self._with_factors(step.solution, self._exact_factors(B, factors))
            if best is None or solution.value < best.value:
                best = solution
            history.append(best.value)
            options.report("generating atoms, objective %.6g", best.value)
            if _has_converged(history, relaxed.value, options.tol):
                return replace(best, history=history)
            if options.expired:
                break
            (dual,) = step.extra_duals
            directions = _next_directions(factors, -dual, B, self._gamma)
        assert best is not None
        is_cut_short = options.expired or len(history) == options.max_iter
        status = Status.USER_LIMIT if is_cut_short else best.status
        return replace(best, history=history, status=status)

    def _solve_on_directions(
        self, directions: Factors, scale: float
    ) -> tuple[_StandInSolution, Factors]:
        """One round, for a B of about this scale. Also return the factors of LVᵀ + URᵀ."""
        gamma = self._gamma
        n_rows, n_columns = self._B.shape
        U, V = (side / mixed.gauge(side, gamma) for side in directions)
        is_complex = self._B.is_complex()
        E = scale * cp.Variable((n_rows, n_columns), complex=is_complex)
        L = scale * cp.Variable((n_rows, V.shape[1]), complex=is_complex)
        R = scale * cp.Variable((n_columns, U.shape[1]), complex=is_complex)
        cost = one_sparse_cost(E, gamma) + sum(_sum_of_gauges(side, gamma) for side in (L, R))
        step = self._solve_with(cost, E + L @ V.conj().T + U @ R.H == self._B)
        factors = mixed.joined([(step.evaluate(L), V), (U, step.evaluate(R))])
        return step, _without_negligible(factors, gamma)

    def _solve_with(self, stand_in: cp.Expression, *extra: cp.Constraint) -> _StandInSolution:
        statement = self._statement
        sense = type(statement.problem.objective)
        objective = sense(substituted(statement.objective, self._norm, stand_in))
        constraints = [
            substituted(constraint, self._norm, stand_in)
            for constraint in statement.problem.constraints
        ]
        conic = Statement(cp.Problem(objective, [*extra, *constraints]))
        solution = ConicRoute(conic, self._options).solve(None)
        values = conic.space.unpack(solution.point)
        duals = solution.duals
        assert duals is not None
        solution = replace(solution, point=statement.space.pack(values), duals=duals[len(extra) :])
        return _StandInSolution(solution, Evaluator(values), duals[: len(extra)])

    def _exact_factors(self, B: Array, factors: Factors) -> Factors:
        choices = [mixed.completed(B, factors, self._gamma), mixed.simple_factors(B, self._gamma)]
        return mixed.cheapest(choices, self._gamma)

    def _with_factors(self, solution: Solution, factors: Factors) -> Solution:
        """The solution with the norm at the cost of these factors, and not of its stand-in."""
        statement = self._statement
        self._norm.known = factors  # the evaluator reads it
        value = Evaluator(statement.space.unpack(solution.point))(statement.objective).item()
        return replace(solution, value=statement.sign * value, factors=factors)

    def _out_of_time(self, relaxed: Solution) -> Solution:
        """The relaxation's point, with a simple decomposition."""
        factors = mixed.simple_factors(self.argument_at(relaxed.point), self._gamma)
        return replace(self._with_factors(relaxed, factors), status=Status.USER_LIMIT, history=[])

    def _after_first_round_failed(self, failure: Exception, relaxed: Solution) -> Solution:
        if isinstance(failure, InputError):
            raise failure
        if self._options.expired:
            return self._out_of_time(relaxed)
        message = "No decomposition that is cheap enough was found."
        raise NoSolution(Status.NOT_FOUND, message) from failure


def _sum_of_gauges(columns: cp.Expression, gamma: float) -> cp.Expression:
    return cp.sum(cp.norm(columns, axis=0)) + gamma * cp.sum(cp.abs(columns))


def _has_converged(history: list[float], relaxed_value: float, tol: float) -> bool:
    """Whether the gap to the relaxation has closed, or the last rounds gained next to nothing."""
    value = history[-1]
    if value - relaxed_value <= tol * abs(value):
        return True
    if len(history) <= _STALL_WINDOW:
        return False
    first_gap = abs(history[0] - relaxed_value)
    gain = history[-1 - _STALL_WINDOW] - value
    return gain <= _STALL_GAIN * first_gap + _SOLVER_ERROR * tol * abs(value)


def _singular_directions(B: Array) -> tuple[Factors, float]:
    """B's leading singular vectors, and its scale."""
    U, singular_values, Vt = np.linalg.svd(B, full_matrices=False)
    rank = int(np.count_nonzero(singular_values > SIGNIFICANT_SINGULAR_VALUE * singular_values[0]))
    rank = max(1, min(rank, _MAX_DIRECTIONS // 2))
    return (U[:, :rank], Vt[:rank].conj().T), singular_values[0] or 1.0


def _without_negligible(factors: Factors, gamma: float) -> Factors:
    """The atoms that matter, the dearest first."""
    U, V = factors
    costs = mixed.gauge(U, gamma) * mixed.gauge(V, gamma)
    kept = np.argsort(-costs)[: np.count_nonzero(costs > _NEGLIGIBLE_COST * costs.max())]
    return U[:, kept], V[:, kept]


def _next_directions(factors: Factors, Z: Array, B: Array, gamma: float) -> Factors:
    best_rows = np.argsort(-mixed.dual_gauge(Z.T, gamma))[:_ROW_STARTS]
    atom = mixed.alternating_maximum(Z, Z.conj().T, Z[best_rows].conj().T, gamma)
    left, _, right = np.linalg.svd(B, full_matrices=False)
    new: list[Factors] = [(left[:, :1], right[:1].conj().T)]
    if atom.ratio > 0:
        new.append(atom.factors)
    U, V = mixed.joined([factors, *new])
    return _distinct(U, len(new)), _distinct(V, len(new))


def _distinct(directions: Array, n_new: int) -> Array:
    """At unit length, without repeats. If there are too many, the last `n_new` still stay."""
    units = directions / np.linalg.norm(directions, axis=0)
    first_parallel = (np.abs(units.conj().T @ units) > _PARALLEL).argmax(axis=0)
    units = units[:, np.unique(first_parallel)]
    if units.shape[1] <= _MAX_DIRECTIONS:
        return units
    return np.hstack([units[:, : _MAX_DIRECTIONS - n_new], units[:, -n_new:]])
