"""Solving a problem that holds a `mixed_norm`: a decomposition, and where possible a bound.

The value returned has the norm at the cost of a decomposition, so it is an upper bound on the
minimum. The lower bound is the minimum of the relaxation; see `ConicSteps.relaxation`.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.solvers import choose_solver, name_of
from cvxsimplex.core.arrays import Array, hermitian_part
from cvxsimplex.core.errors import Declined, InputError, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Factors, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.language.mixed_norm import DictionaryNorm, MixedNorm
from cvxsimplex.lowering.mixed import lower_to_factors
from cvxsimplex.model.statement import Statement, require_convex_place
from cvxsimplex.routes.base import Route
from cvxsimplex.routes.limits import within_limits
from cvxsimplex.routes.mixed_conic import SIGNIFICANT_SINGULAR_VALUE, ConicSteps

if TYPE_CHECKING:
    from cvxsimplex.solvers.factored.problem import FactoredProblem

_MAX_BOUNDED = 64  # rows plus columns up to which the native route also solves the relaxation
_MAX_RESTART_RANK = 8  # of the start that is taken from the relaxation


def find_mixed_norm(statement: Statement) -> MixedNorm | None:
    """The problem's one unrestricted mixed norm. Every kind has to be in a convex place."""
    norms = {
        id(node): node
        for node in nodes([statement.objective, *statement.constraints])
        if isinstance(node, MixedNorm | DictionaryNorm) and not node.is_constant()
    }
    if not norms:
        return None
    require_convex_place(
        MixedNorm | DictionaryNorm,
        "mixed_norm",
        statement.objective,
        statement.sign,
        statement.constraints,
    )
    unrestricted = [norm for norm in norms.values() if isinstance(norm, MixedNorm)]
    if len(unrestricted) > 1:
        raise InputError("A problem can hold only one mixed_norm without a dictionary.")
    return unrestricted[0] if unrestricted else None


class MixedRoute(Route):
    """Algorithm 1 where the loss is recognised; otherwise atoms generated over conic steps."""

    def __init__(self, statement: Statement, options: Options, norm: MixedNorm) -> None:
        self._statement = statement
        self._options = options
        self._norm = norm
        self._conic = ConicSteps(statement, options, norm)
        self._description = "native (factors)"

    @property
    def description(self) -> str:
        return self._description

    def typical_points(self, solution: Array) -> list[Array]:
        scale = np.abs(solution).max() or 1.0  # nothing else gives the variables one
        return list(scale * np.random.default_rng(0).standard_normal((2, solution.size)))

    def solve(self, start: Array | None, finish: bool = True) -> Solution:
        try:
            if self._options.solver is not None:
                raise Declined("the solver was named")
            problem = lower_to_factors(self._statement, self._norm)
        except Declined as reason:
            solution = self._solve_conic(reason)
        else:
            solution = self._solve_native(problem, None)
            if finish and sum(problem.loss.shape) <= _MAX_BOUNDED:
                solution = self._with_relaxation(problem, solution)
        self._norm.known = solution.factors
        return solution

    def _solve_conic(self, reason: Declined) -> Solution:
        self.solver = choose_solver(self._options.solver, self._statement)
        self._description = f"conic ({name_of(self.solver)}, generating atoms): {reason}"
        relaxed = self._conic.relaxation()
        return replace(self._conic.generate_atoms(relaxed), lower_bound=relaxed.lower_bound)

    def _solve_native(self, problem: "FactoredProblem", start: Factors | None) -> Solution:
        from cvxsimplex.solvers.factored import rank_growth  # this imports Numba

        run = partial(rank_growth.minimize, problem, self._options, start)
        solution = within_limits(run, self._statement, self._options)
        assert solution.factors is not None
        U, V = solution.factors
        is_symmetric = self._norm.args[0].id in self._statement.hermitian
        if is_symmetric and not problem.is_psd:
            U, V = _of_symmetric_part(U, V)
        B = hermitian_part(U @ V.T) if is_symmetric else U @ V.T
        return replace(solution, point=B.ravel(), factors=(U, V))

    def _with_relaxation(self, problem: "FactoredProblem", solution: Solution) -> Solution:
        """Solve the relaxation for its bound, and try its leading factors as another start."""
        try:
            relaxed = self._conic.relaxation()
        except (NoSolution, cp.SolverError):
            pass  # the solution stands without a bound
        else:
            if not self._options.expired:
                start = _leading_factors(self._conic.argument_at(relaxed.point))
                restarted = self._solve_native(problem, start)
                solution = restarted if restarted.value < solution.value else solution
            solution = replace(solution, lower_bound=relaxed.lower_bound)
        if self._options.expired:
            return replace(solution, status=Status.USER_LIMIT)
        return solution


def _of_symmetric_part(U: Array, V: Array) -> Factors:
    """The factors of (UVᵀ + VUᵀ) / 2, which cost the same."""
    return np.hstack([U, V]) / 2, np.hstack([V, U])


def _leading_factors(B: Array) -> Factors:
    U, singular_values, Vt = np.linalg.svd(B, full_matrices=False)
    is_significant = singular_values > SIGNIFICANT_SINGULAR_VALUE * singular_values[0]
    roots = np.sqrt(singular_values[is_significant][:_MAX_RESTART_RANK])
    return U[:, : roots.size] * roots, Vt[: roots.size].T * roots
