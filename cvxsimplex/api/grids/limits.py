"""The values of a Parameter that is a limit: a size, a Dantzig radius, or any other level."""

from collections.abc import Callable
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from cvxsimplex.api.grids.levels import NO_FEASIBLE_VALUE, level_values
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SimplexDomain, SpectralDomain, SpectraplexDomain
from cvxsimplex.core.errors import EmptyDantzigSet, InputError, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions.trees import depends_on
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.language.dantzig_set import DantzigSet
from cvxsimplex.model.statement import Statement

SolveAt: TypeAlias = Callable[[float], Solution]

_EVERY_SIZE_UP_TO = 30
_N_GEOMETRIC_SIZES = 40
_RANK_CUTOFF = 1e-10  # of the largest entry

_N_RADII = 40
_N_RANDOM_VERTICES = 10
# Both are multiples of the radius that takes in those vertices.
_FIRST_RADIUS = 1e-3
_LAST_RADIUS = 1.5


def is_limit(statement: Statement, parameter: cp.Parameter) -> bool:
    return any(depends_on(constraint, parameter) for constraint in statement.problem.constraints)


def limit_values(
    statement: Statement, parameter: cp.Parameter, solve_at: SolveAt, options: Options
) -> Array:
    """From the least feasible value to where the constraint stops binding, or the reverse."""
    try:
        return _values_by_kind(statement, parameter, solve_at, options)
    except NoSolution as failure:  # of the problem without the limit
        if failure.status == Status.INFEASIBLE:
            raise InputError(NO_FEASIBLE_VALUE) from None
        message = f"Pass `values`: without the limit, the status is {failure.status}."
        raise InputError(message) from None


def _values_by_kind(
    statement: Statement, parameter: cp.Parameter, solve_at: SolveAt, options: Options
) -> Array:
    for limit in statement.size_limits:
        if limit.limit_expression is parameter:
            return _sizes(statement, limit.argument, solve_at)
    for convex_set, _ in statement.sets:
        if isinstance(convex_set, DantzigSet) and convex_set.lam is parameter:
            return _radii(statement, convex_set, solve_at)
    return level_values(statement, parameter, options)


def _sizes(statement: Statement, limited: cp.Expression, solve_at: SolveAt) -> Array:
    """From one to the size that the solution has without a limit."""
    unlimited = solve_at(limited.size)
    value = Evaluator(statement.space.unpack(unlimited.point))(limited)
    if limited.id in statement.hermitian:
        size = int(np.linalg.matrix_rank(value, _RANK_CUTOFF * abs(value).max()))
    else:
        size = int(np.count_nonzero(value))
    small_sizes = np.arange(min(size, _EVERY_SIZE_UP_TO)) + 1
    geometric_sizes = np.geomspace(1, size, _N_GEOMETRIC_SIZES).round()
    return np.unique(np.append(small_sizes, geometric_sizes))


def _radii(statement: Statement, dantzig_set: DantzigSet, solve_at: SolveAt) -> Array:
    """From the least feasible radius to one that takes in the vertices."""
    least = _least_feasible_radius(solve_at)
    at_vertices = _radius_at_vertices(statement, dantzig_set)
    first = _FIRST_RADIUS * at_vertices
    grid = np.geomspace(max(least, first), _LAST_RADIUS * at_vertices, _N_RADII)
    return grid if least > first else np.append(least, grid)


def _least_feasible_radius(solve_at: SolveAt) -> float:
    try:
        solve_at(0.0)
    except NoSolution as failure:
        if isinstance(failure, EmptyDantzigSet):
            return failure.least
    return 0.0


def _radius_at_vertices(statement: Statement, dantzig_set: DantzigSet) -> float:
    """The largest norm of the gradient at a few random vertices, or matrices of rank one."""
    x = dantzig_set.argument
    domain: SpectralDomain
    if x.id in statement.hermitian:
        domain = SpectraplexDomain(x.shape[0], 1.0, x.is_complex())
    else:
        domain = SimplexDomain(x.size)
    rng = np.random.default_rng(0)
    radii = []
    for _ in range(_N_RANDOM_VERTICES):
        vertex = domain.project(domain.random_point(rng), max_size=1)
        gradient = Evaluator({x.id: vertex.reshape(x.shape)})(dantzig_set.gradient)
        spectrum, _eigenvectors = domain.decompose(gradient)
        radii.append(float(np.abs(spectrum).max()))
    return max(radii)
