"""Solving a problem that holds a `mixed_norm`: a decomposition, and where possible a bound."""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core import mixed_norm as mixed
from cvxsimplex.core.errors import Declined, NoSolution
from cvxsimplex.core.inputs import Array, require_memory
from cvxsimplex.core.mixed_norm import Factors
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import NOT_FOUND, USER_LIMIT, Outcome
from cvxsimplex.modeling.conic.calculus import Evaluator
from cvxsimplex.modeling.conic.route import ConicRoute
from cvxsimplex.modeling.conic.split import rebuilt
from cvxsimplex.modeling.mixed.atom import DictionaryNorm, MixedNorm
from cvxsimplex.modeling.mixed.recognise import recognise
from cvxsimplex.modeling.reading.terms import summands
from cvxsimplex.modeling.statement import Statement, nodes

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
    stop = lambda part: isinstance(part, DictionaryNorm)  # noqa: E731
    terms = [t for t in summands(statement.objective, statement.sign, stop) if norms(t.atom)]
    convex = all(t.atom.is_convex() and t.weights.min() >= 0 for t in terms)
    if not convex or not all(c.is_dcp() for c in statement.constraints if norms(c)):
        raise ValueError("mixed_norm can only be minimised, or bounded from above.")
    unrestricted = [atom for atom in atoms.values() if isinstance(atom, MixedNorm)]
    if len(unrestricted) > 1:
        raise ValueError("A problem can hold only one mixed_norm without a dictionary.")
    return unrestricted[0] if unrestricted else None


class MixedRoute:
    """Algorithm 1 where the loss is recognised; otherwise atoms generated over conic steps."""

    def __init__(self, statement: Statement, options: Options, atom: MixedNorm) -> None:
        self._statement, self._options, self._atom = statement, options, atom
        self.description = "native (factors)"

    def solve(self, start: Array | None, finish: bool = True) -> Outcome:
        statement, atom = self._statement, self._atom
        relaxed: Outcome | None
        try:
            if self._options.solver is not None:
                raise Declined("the solver was named")
            problem = recognise(statement, atom)
        except Declined as reason:
            self.solver = ConicRoute(statement, self._options).solver
            self.description = f"conic ({self.solver}, generating atoms): {reason}"
            relaxed = self._relaxed()
            outcome = self._generate(relaxed)
        else:
            relaxed = (
                self._relaxed() if finish and sum(atom.args[0].shape) <= _MAX_BOUNDED else None
            )
            outcome = self._factored(problem, relaxed)
        atom.known = outcome.factors
        if relaxed is None or relaxed.bound is None:
            return replace(outcome, bound=None, certified=False)
        return replace(outcome, bound=relaxed.bound, certified=self._is_closed(outcome, relaxed))

    def _is_closed(self, outcome: Outcome, relaxed: Outcome) -> bool:
        assert relaxed.bound is not None
        gap = outcome.value - relaxed.bound
        # An optimum of zero has no size to be relative to; then the relaxation's own test stands.
        is_zero = (
            relaxed.certified
            and abs(outcome.value) <= 2 * (relaxed.value - relaxed.bound) >= gap / 2
        )
        return bool(gap <= self._options.tol * abs(outcome.value) or is_zero)

    def _factored(self, problem: Any, relaxed: Outcome | None) -> Outcome:
        starts: list[Factors | None] = [None]
        if relaxed is not None:
            U, values, Vt = np.linalg.svd(self._matrix(relaxed.point), full_matrices=False)
            roots = np.sqrt(values[values > 1e-4 * values[0]][:8])
            starts.append((U[:, : roots.size] * roots, Vt[: roots.size].T * roots))
        outcome = min((problem.solve(self._options, own) for own in starts), key=lambda o: o.value)
        U, V = outcome.factors
        if self._atom.args[0].id in self._statement.hermitian and not problem.is_psd:
            U, V = np.hstack([U, V]) / 2, np.hstack([V, U])
        B = U @ V.T
        B = (B + B.T) / 2 if self._atom.args[0].id in self._statement.hermitian else B
        return replace(outcome, point=B.ravel(), factors=(U, V))

    def _matrix(self, point: Array) -> Array:
        return Evaluator(self._statement.space.unpack(point))(self._atom.args[0])

    def _solve_with(
        self, stand_in: cp.Expression, *more: cp.Constraint
    ) -> tuple[Outcome, Any, Any]:
        """Solve with `stand_in` for the norm. Also return an evaluator, and the duals of `more`."""
        statement, problem = self._statement, self._statement.problem

        def swap(node: Any) -> Any:
            return stand_in if node is self._atom else rebuilt(node, swap)

        objective = type(problem.objective)(swap(statement.objective))
        inner = Statement(cp.Problem(objective, [*more, *map(swap, problem.constraints)]))
        outcome = ConicRoute(inner, self._options).solve(None)
        values, duals = inner.space.unpack(outcome.point), outcome.duals
        own = replace(outcome, point=statement.space.pack(values), duals=duals[len(more) :])
        return own, Evaluator(values), duals[: len(more)]

    def _relaxed(self) -> Outcome:
        B, gamma = self._atom.args[0], self._atom.gamma
        require_memory(
            f"The conic form of a mixed norm of shape {B.shape}", 2e4 * sum(B.shape) ** 2
        )
        lines = cp.sum(cp.norm(B, axis=0)) + cp.sum(cp.norm(B, axis=1))
        return self._solve_with(cp.normNuc(B) + gamma * lines + gamma**2 * cp.sum(cp.abs(B)))[0]

    def _generate(self, relaxed: Outcome) -> Outcome:
        """B = E + (free factors) Vᵀ + U (free factors)ᵀ, with U and V renewed after each solve."""
        B, gamma, options = self._atom.args[0], self._atom.gamma, self._options
        U, values, Vt = np.linalg.svd(self._matrix(relaxed.point), full_matrices=False)
        rank = max(1, min(np.count_nonzero(values > 1e-4 * values[0]), _MAX_ATOMS // 2))
        size = values[0] or 1.0
        U, V, best, history = U[:, :rank], Vt[:rank].T, None, []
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
                outcome, at, (Z,) = self._solve_with(price, E + left @ V.T + U @ right.T == B)
            except (NoSolution, cp.SolverError) as failure:
                if best is not None:
                    break
                raise NoSolution(
                    NOT_FOUND, "No decomposition that is cheap enough was found."
                ) from failure
            U, V = _significant(mixed.joined([(at(left), V), (U, at(right))]), gamma)
            matrix = self._matrix(outcome.point)
            choices = mixed.completed(matrix, (U, V), gamma), mixed.simple_factors(matrix, gamma)
            factors = min(choices, key=lambda own: mixed.cost(own, gamma))
            if best is None or outcome.value < best.value:
                best = replace(outcome, factors=factors)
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
        return replace(best, history=history, status=USER_LIMIT if limited else best.status)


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
