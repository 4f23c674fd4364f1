"""Solving a problem that holds a `mixed_norm`: a decomposition, and where possible a bound.

The value returned has the norm at the cost of a decomposition, so it is an upper bound on the
minimum. The lower bound is the minimum of the relaxation; see `ConicSteps.relaxation`. On factors
it is a cheaper one, from the gradient, unless that leaves more than a `gap` that was asked for.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.solvers import choose_solver, name_of
from cvxsimplex.core.arrays import Array, hermitian_part
from cvxsimplex.core.errors import Declined, InputError, NoSolution
from cvxsimplex.core.mixed_norm import product
from cvxsimplex.core.operators import coordinates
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
            solution = self._solve_native(problem, None)
        except Declined as reason:
            solution = self._solve_conic(reason)
        else:
            if finish:
                solution = self._with_bound(problem, solution)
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
        B = hermitian_part(product((U, V))) if is_symmetric else product((U, V))
        return replace(solution, point=coordinates(B), factors=(U, V))

    def _with_bound(self, problem: "FactoredProblem", solution: Solution) -> Solution:
        from cvxsimplex.solvers.factored.bound import lower_bound

        options = self._options
        assert solution.factors is not None
        if options.expired:
            return solution
        run = partial(lower_bound, problem, solution.factors, options)
        solution = replace(solution, lower_bound=within_limits(run, self._statement, options))
        if options.gap is None or solution.gap <= options.gap * abs(solution.value):
            return solution
        return self._with_relaxation(problem, solution)

    def _with_relaxation(self, problem: "FactoredProblem", solution: Solution) -> Solution:
        """Solve the relaxation for its bound, and try its leading factors as another start."""
        try:
            relaxed = self._conic.relaxation()
        except (NoSolution, cp.SolverError, InputError):
            pass  # the cheap bound stands
        else:
            bound = max(solution.lower_bound, relaxed.lower_bound)
            if not self._options.expired:
                start = _leading_factors(self._conic.argument_at(relaxed.point))
                restarted = self._solve_native(problem, start)
                solution = restarted if restarted.value < solution.value else solution
            solution = replace(solution, lower_bound=bound)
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
    return U[:, : roots.size] * roots, Vt[: roots.size].conj().T * roots
