"""Which conic solver takes a statement."""

from typing import TypeAlias

import cvxpy as cp

from cvxsimplex.conic.psd_cones import psd_sides
from cvxsimplex.core.errors import InputError
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.rows import oriented
from cvxsimplex.inputs.numbers import as_choice
from cvxsimplex.model.statement import Statement

SolverChoice: TypeAlias = str | cx.Solver  # a name, or one of CVXPY's solver objects

_MAX_INTERIOR_POINT_SIDE = 64  # Clarabel's memory grows with the fourth power of a PSD cone's side
_MAX_CONE_ENTRIES = 10_000  # in all: cones that share a variable fill in its factor
_SMALL_SIDE = 12  # of a cone that does not count toward that
_LEAST_SIMPLEX_SIZE = 200  # variables, under which CVXPY's own work outweighs any solver's


class SolverUnavailable(cp.SolverError, InputError):
    """The solver that was named cannot be used here."""


def choose_solver(name: SolverChoice | None, statement: Statement) -> SolverChoice:
    """Never None: left to itself, CVXPY would pick an installed MOSEK without a licence."""
    if isinstance(name, cx.Solver):
        return name
    if name is None:
        return _default_solver(statement)
    return _checked_name(name, statement)


def name_of(solver: SolverChoice) -> str:
    return solver if isinstance(solver, str) else solver.name()


def is_piecewise_linear(statement: Statement) -> bool:
    """Whether the objective and the constraints are, apart from any `FiniteSet`."""
    if not statement.objective.is_pwl():
        return False
    return all(
        isinstance(constraint, cp.FiniteSet) or _has_piecewise_linear_rows(constraint)
        for constraint in statement.constraints
    )


def _default_solver(statement: Statement) -> str:
    if _has_finite_set(statement) or statement.problem.is_mixed_integer():
        is_curved = not is_piecewise_linear(statement)
        return "SCIP" if is_curved and "SCIP" in cx.INSTALLED_SOLVERS else "HIGHS"
    sides = psd_sides([statement.objective, *statement.constraints])
    in_dense_blocks = sum(side**2 for side in sides if side > _SMALL_SIDE)
    is_large = max(sides, default=0) > _MAX_INTERIOR_POINT_SIDE
    return "SCS" if is_large or in_dense_blocks > _MAX_CONE_ENTRIES else "CLARABEL"


def is_large_linear_programme(statement: Statement) -> bool:
    """The dense ones are native, and on the others the simplex method tends to win."""
    if statement.space.size < _LEAST_SIMPLEX_SIZE or statement.has_size_limits:
        return False
    return is_piecewise_linear(statement) and statement.problem.is_lp()


def _checked_name(name: str, statement: Statement) -> str:
    try:
        name = as_choice("solver", name, cx.INSTALLED_SOLVERS)
    except ValueError as error:
        message = f"The solver {name} is not installed. Install it, or leave it out: {error}"
        raise SolverUnavailable(message) from None
    if _has_finite_set(statement) and name not in cx.INSTALLED_MI_SOLVERS:  # CVXPY would relax it
        raise SolverUnavailable(f"FiniteSet needs a mixed-integer solver, and {name} is not.")
    return name


def _has_finite_set(statement: Statement) -> bool:
    return any(isinstance(constraint, cp.FiniteSet) for constraint in statement.constraints)


def _has_piecewise_linear_rows(constraint: cp.Constraint) -> bool:
    rows = oriented(constraint)
    if rows is None:  # a cone
        return False
    expr, _, _ = rows
    return expr.is_pwl()
