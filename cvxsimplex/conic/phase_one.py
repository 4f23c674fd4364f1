"""The least violation of the convex constraints, a problem that is always well posed.

    minimise s   subject to   gᵢ(x) ≤ s,  |hⱼ(x)| ≤ s,  s ≥ 0,   with each row in its own scale

A positive lower bound on s proves infeasibility, and the duals are then a Farkas certificate.
It settles what a solver's own test cannot: a problem that is only barely feasible, or barely not.
"""

from dataclasses import replace
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.check.feasibility import LINEAR_TOLERANCE
from cvxsimplex.conic import polish
from cvxsimplex.conic.backend import Backend
from cvxsimplex.conic.program import Program
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.status import Status


def least_violation(program: Program, solver: Any, options: Options) -> Array | None:
    """The nearest point to feasible, or None if the solver fails; raises if there is proof."""
    slack = cp.Variable(nonneg=True)
    relaxed = [_relaxed(own, slack) for own in program.scaled_constraints]
    backend = Backend(solver, replace(options, solver_options={}))
    try:
        solution = backend.solve(cp.Problem(cp.Minimize(slack), sum(relaxed, [])))
    except cp.SolverError:
        return None
    if solution.status != cp.OPTIMAL:
        return None
    if (backend.lower_bound() or 0.0) > LINEAR_TOLERANCE:
        pairs = zip(program.scaled_constraints, relaxed)
        duals = [_dual(own, [solution.dual_vars.get(c.id) for c in parts]) for own, parts in pairs]
        message = "No point meets all the constraints."
        raise NoSolution(
            Status.INFEASIBLE, message, certificate=program.user_duals(duals), is_proved=True
        )
    point = polish.tidy(program.geometry, program.point_of(solution) * program.units)
    return polish.repair(program.geometry, point, program.units)[0]


def _relaxed(constraint: cp.Constraint | None, slack: cp.Variable) -> list[cp.Constraint]:
    """Cones stay as they are. An equality becomes an upper and a lower limit on each part."""
    if isinstance(constraint, cp.NonNeg):
        return [cp.NonNeg(constraint.expr + slack)]
    if isinstance(constraint, cp.Zero):
        expr = constraint.expr
        parts = [cp.real(expr), cp.imag(expr)] if expr.is_complex() else [expr]
        return [cp.NonNeg(slack - sign * part) for part in parts for sign in (1, -1)]
    return [] if constraint is None else [constraint]


def _dual(constraint: cp.Constraint | None, duals: list[Any]) -> Any:
    if not duals or any(dual is None for dual in duals):
        return None
    if not isinstance(constraint, cp.Zero):
        return duals[0]
    return sum(unit * np.asarray(dual) for unit, dual in zip((1, -1, 1j, -1j), duals))
