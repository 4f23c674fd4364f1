"""Solving a problem that holds a `mixed_norm`: a decomposition, and where possible a bound."""

from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.solvers import choose_solver, name_of
from cvxsimplex.core import mixed_norm as mixed
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import Declined, InputError, NoSolution
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Factors, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions.trees import nodes, rebuilt
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.language.mixed_norm import DictionaryNorm, MixedNorm
from cvxsimplex.lowering.mixed import recognise
from cvxsimplex.model.statement import Statement, require_convex_place
from cvxsimplex.routes.base import Route
from cvxsimplex.routes.conic import ConicRoute
from cvxsimplex.routes.limits import within_limits

_MAX_BOUNDED = 64  # rows plus columns up to which the native route also solves the relaxation
_MAX_ROUNDS, _MAX_ATOMS = 40, 40


def find_mixed_norm(statement: Statement) -> MixedNorm | None:
    """The problem's one unrestricted mixed norm. Every kind has to be in a convex place."""

    def norms(root: Any) -> list[Any]:
        found = (node for node in nodes(root) if isinstance(node, MixedNorm | DictionaryNorm))
        return [node for node in found if not node.is_constant()]

    atoms = {id(atom): atom for atom in norms([statement.objective, *statement.constraints])}
    if not atoms:
        return None
    require_convex_place(
        MixedNorm | DictionaryNorm,
        "mixed_norm",
        statement.objective,
        statement.sign,
        statement.constraints,
    )
    unrestricted = [atom for atom in atoms.values() if isinstance(atom, MixedNorm)]
    if len(unrestricted) > 1:
        raise InputError("A problem can hold only one mixed_norm without a dictionary.")
    return unrestricted[0] if unrestricted else None


class MixedRoute(Route):
    """Algorithm 1 where the loss is recognised; otherwise atoms generated over conic steps."""

    def __init__(self, statement: Statement, options: Options, atom: MixedNorm) -> None:
        self._statement, self._options, self._atom = statement, options, atom
        self._description = "native (factors)"

    @property
    def description(self) -> str:
        return self._description

    def typical_points(self, solution: Array) -> list[Array]:
        size = np.abs(solution).max() or 1.0  # nothing else gives the variables one
        return list(size * np.random.default_rng(0).standard_normal((2, solution.size)))

    def solve(self, start: Array | None, finish: bool = True) -> Solution:
        statement, atom = self._statement, self._atom
        relaxed: Solution | None = None
        try:
            if self._options.solver is not None:
                raise Declined("the solver was named")
            problem = recognise(statement, atom)
        except Declined as reason:
            self.solver = choose_solver(self._options.solver, statement)
            self._description = f"conic ({name_of(self.solver)}, generating atoms): {reason}"
            relaxed = self._relaxed()
            solution = self._generate(relaxed)
        else:
            solution = self._factored(problem, None)
            if finish and sum(atom.args[0].shape) <= _MAX_BOUNDED:
                solution, relaxed = self._with_relaxation(problem, solution)
        atom.known = solution.factors
        return replace(solution, lower_bound=-np.inf if relaxed is None else relaxed.lower_bound)

    def _with_relaxation(
        self, problem: Any, solution: Solution
    ) -> tuple[Solution, Solution | None]:
        """Solve the relaxation for its bound, and try its leading factors as another start."""
        try:
            relaxed = self._relaxed()
        except (NoSolution, cp.SolverError):
            relaxed = None
        if relaxed is not None and not self._options.expired:
            U, values, Vt = np.linalg.svd(self._matrix(relaxed.point), full_matrices=False)
            roots = np.sqrt(values[values > 1e-4 * values[0]][:8])
            start = U[:, : roots.size] * roots, Vt[: roots.size].T * roots
            solution = min(solution, self._factored(problem, start), key=lambda own: own.value)
        return replace(
            solution, status=Status.USER_LIMIT
        ) if self._options.expired else solution, relaxed

    def _factored(self, problem: Any, start: Factors | None) -> Solution:
        call = partial(problem.solve, self._options, start)
        solution = within_limits(call, self._statement, self._options)
        U, V = solution.factors
        if self._atom.args[0].id in self._statement.hermitian and not problem.is_psd:
            U, V = np.hstack([U, V]) / 2, np.hstack([V, U])
        B = U @ V.T
        B = (B + B.T) / 2 if self._atom.args[0].id in self._statement.hermitian else B
        return replace(solution, point=B.ravel(), factors=(U, V))

    def _matrix(self, point: Array) -> Array:
        return Evaluator(self._statement.space.unpack(point))(self._atom.args[0])

    def _solve_with(
        self, stand_in: cp.Expression, *more: cp.Constraint
    ) -> tuple[Solution, Any, Any]:
        """Solve with `stand_in` for the norm. Also return an evaluator, and the duals of `more`."""
        statement, problem = self._statement, self._statement.problem

        def swap(node: Any) -> Any:
            return stand_in if node is self._atom else rebuilt(node, swap)

        objective = type(problem.objective)(swap(statement.objective))
        inner = Statement(cp.Problem(objective, [*more, *map(swap, problem.constraints)]))
        solution = ConicRoute(inner, self._options).solve(None)
        values, duals = inner.space.unpack(solution.point), solution.duals
        own = replace(solution, point=statement.space.pack(values), duals=duals[len(more) :])
        return own, Evaluator(values), duals[: len(more)]

    def _relaxed(self) -> Solution:
        B, gamma = self._atom.args[0], self._atom.gamma
        require_memory(
            f"The conic form of a mixed norm of shape {B.shape}", 2e4 * sum(B.shape) ** 2
        )
        lines = cp.sum(cp.norm(B, axis=0)) + cp.sum(cp.norm(B, axis=1))
        return self._solve_with(cp.normNuc(B) + gamma * lines + gamma**2 * cp.sum(cp.abs(B)))[0]

    def _priced(self, solution: Solution, factors: Factors) -> Solution:
        """The solution with the norm at the cost of these factors, and not of its stand-in."""
        statement, self._atom.known = self._statement, factors
        value = Evaluator(statement.space.unpack(solution.point))(statement.objective).item()
        return replace(solution, value=statement.sign * value, factors=factors)

    def _decomposed(self, relaxed: Solution) -> Solution:
        """The relaxation's point, for when time allows no more."""
        factors = mixed.simple_factors(self._matrix(relaxed.point), self._atom.gamma)
        return replace(self._priced(relaxed, factors), status=Status.USER_LIMIT, history=[])

    def _generate(self, relaxed: Solution) -> Solution:
        """B = E + (free factors) Vᵀ + U (free factors)ᵀ, with U and V renewed after each solve."""
        B, gamma, options = self._atom.args[0], self._atom.gamma, self._options
        U, values, Vt = np.linalg.svd(self._matrix(relaxed.point), full_matrices=False)
        rank = max(1, min(np.count_nonzero(values > 1e-4 * values[0]), _MAX_ATOMS // 2))
        size = values[0] or 1.0
        U, V, best, history = U[:, :rank], Vt[:rank].T, None, []
        if options.expired:
            return self._decomposed(relaxed)
        for _ in range(min(options.max_iter, _MAX_ROUNDS)):
            U, V = (own / mixed.gauge(own, gamma) for own in (U, V))
            E = size * cp.Variable(B.shape)
            left, right = (
                size * cp.Variable((B.shape[0], V.shape[1])),
                size * cp.Variable((B.shape[1], U.shape[1])),
            )
            price = (1 + gamma) ** 2 * cp.sum(cp.abs(E))
            price += sum(
                cp.sum(cp.norm(f, axis=0)) + gamma * cp.sum(cp.abs(f)) for f in (left, right)
            )
            try:
                solution, at, (Z,) = self._solve_with(price, E + left @ V.T + U @ right.T == B)
            except (NoSolution, cp.SolverError) as failure:
                if best is not None:
                    break
                if isinstance(failure, InputError):
                    raise
                if options.expired:
                    return self._decomposed(relaxed)
                raise NoSolution(
                    Status.NOT_FOUND, "No decomposition that is cheap enough was found."
                ) from failure
            U, V = _significant(mixed.joined([(at(left), V), (U, at(right))]), gamma)
            matrix = self._matrix(solution.point)
            choices = mixed.completed(matrix, (U, V), gamma), mixed.simple_factors(matrix, gamma)
            factors = min(choices, key=lambda own: mixed.cost(own, gamma))
            solution = self._priced(solution, factors)
            if best is None or solution.value < best.value:
                best = solution
            history.append(best.value)
            stalled = len(history) > 3 and history[-4] - best.value <= 1e-5 * abs(
                history[0] - relaxed.value
            ) + 10 * options.tol * abs(best.value)
            if stalled or best.value - relaxed.value <= options.tol * abs(best.value):
                return replace(best, history=history)
            if options.expired:
                break
            U, V = _renewed((U, V), -Z, matrix, gamma)
        assert best is not None
        limited = options.expired or len(history) == options.max_iter
        return replace(best, history=history, status=Status.USER_LIMIT if limited else best.status)


def _significant(factors: Factors, gamma: float) -> Factors:
    costs = mixed.gauge(factors[0], gamma) * mixed.gauge(factors[1], gamma)
    kept = np.argsort(-costs)[: np.count_nonzero(costs > 1e-7 * costs.max())]
    return factors[0][:, kept], factors[1][:, kept]


def _renewed(factors: Factors, Z: Array, B: Array, gamma: float) -> Factors:
    """The directions in use, B's leading pair, and the atom that the multiplier Z prices best."""
    starts = Z[np.argsort(-mixed.dual_gauge(Z.T, gamma))[:10]].T
    u, v, ratio = mixed.alternate(Z.__matmul__, Z.T.__matmul__, starts, gamma)
    left, _, right = np.linalg.svd(B, full_matrices=False)
    new = [(left[:, :1], right[:1].T), *[(u[:, None], v[:, None])] * (ratio > 0)]
    U, V = mixed.joined([factors, *new])
    return _distinct(U, len(new)), _distinct(V, len(new))


def _distinct(directions: Array, n_new: int) -> Array:
    units = directions / np.linalg.norm(directions, axis=0)
    units = units[:, np.unique((np.abs(units.T @ units) > 1 - 1e-10).argmax(axis=0))]
    return (
        units
        if units.shape[1] <= _MAX_ATOMS
        else np.hstack([units[:, : _MAX_ATOMS - n_new], units[:, -n_new:]])
    )
