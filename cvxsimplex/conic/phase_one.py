"""The least violation of the convex constraints, a problem that is always well posed.

    minimise s   subject to   gᵢ(x) ≤ s,  |hⱼ(x)| ≤ s,  s ≥ 0,   with each row in its own scale

A positive lower bound on s proves infeasibility, and the duals are then a Farkas certificate.
It settles what a solver's test cannot: a problem that is only barely feasible, or barely not.
"""

from dataclasses import replace
from itertools import chain

import cvxpy as cp
import numpy as np

from cvxsimplex.check.feasibility import LINEAR_TOLERANCE
from cvxsimplex.conic import polish
from cvxsimplex.conic.backend import Backend
from cvxsimplex.conic.conditions import Dual
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.repair import repair_rows
from cvxsimplex.conic.solvers import SolverChoice
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.status import Status
from cvxsimplex.expressions import internals as cx

# The dual of an equality, from those of its upper and lower limits: the real part's come first.
_LIMIT_FACTORS = (1, -1, 1j, -1j)


def least_violation(program: Program, solver: SolverChoice, options: Options) -> Array | None:
    """The nearest point to feasible, or None if the solver fails; raises if there is proof."""
    slack = cp.Variable(nonneg=True)
    relaxations = [_relaxed(constraint, slack) for constraint in program.scaled_constraints]
    backend = Backend(solver, replace(options, solver_options={}))
    try:
        solution = backend.solve(cp.Problem(cp.Minimize(slack), list(chain(*relaxations))))
    except cp.SolverError:
        return None
    if solution.status != cp.OPTIMAL:
        return None
    bound = backend.lower_bound()
    if bound is not None and bound > LINEAR_TOLERANCE:
        pairs = zip(program.scaled_constraints, relaxations)
        duals = [_dual(constraint, relaxation, solution) for constraint, relaxation in pairs]
        certificate = program.user_duals(duals)
        message = "No point meets all the constraints."
        raise NoSolution(Status.INFEASIBLE, message, certificate=certificate, is_proved=True)
    point = polish.clip_to_sets(program.geometry, program.point_of(solution) * program.units)
    point, _ = repair_rows(program.geometry, point, program.units)
    return point


def _relaxed(constraint: cp.Constraint | None, slack: cp.Variable) -> list[cp.Constraint]:
    """Cones stay as they are. An equality becomes an upper and a lower limit on each part."""
    if constraint is None:
        return []
    if isinstance(constraint, cp.NonNeg):
        return [cp.NonNeg(constraint.expr + slack)]
    if isinstance(constraint, cp.Zero):
        expr = constraint.expr
        parts = [cp.real(expr), cp.imag(expr)] if expr.is_complex() else [expr]
        return [cp.NonNeg(slack - sign * part) for part in parts for sign in (1, -1)]
    return [constraint]


def _dual(
    constraint: cp.Constraint | None, relaxation: list[cp.Constraint], solution: cx.Solution
) -> Dual | None:
    duals = [solution.dual_vars.get(limit.id) for limit in relaxation]
    if not duals or any(dual is None for dual in duals):
        return None
    if not isinstance(constraint, cp.Zero):
        return duals[0]
    return sum(factor * np.asarray(dual) for factor, dual in zip(_LIMIT_FACTORS, duals))
