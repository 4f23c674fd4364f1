"""A feasible point from an infeasible one, by least squares on the nonconvex rows' violations.

    xₖ₊₁ = argmin Σ (c(xₖ) + ∇c(xₖ) · Δ)² + Σ (g(x) + h(xₖ) + ∇h(xₖ) · Δ)₊² + ρ ‖Δ‖²

under the convex constraints, for equalities c = 0, inequalities g + h ≤ 0 and Δ = x − xₖ. This is
the method of Levenberg and Marquardt, with ρ in proportion to the sum of squares, so that it ends
quadratically. Squares have far fewer false minima than the absolute values of a penalty method.
"""

import math

import cvxpy as cp
import numpy as np

from cvxsimplex.conic.convex_solver import ConicSolver
from cvxsimplex.conic.dccp_call import FEASIBLE
from cvxsimplex.conic.dccp_rows import Sides, row_jacobian, row_values
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import OutOfTime

_MAX_STEPS = 100
_FIRST_DAMPING = 1e-3  # ρ over the sum of squares
_DAMPING_RANGE = (1e-6, 1e6)
_DAMPING_FACTOR = 10.0
_STALL = 1e-3  # of the sum of squares: a step that gains less is at a false minimum


def restore(relaxed: ConicSolver, sides: Sides, start: Array) -> Array | None:
    """None if the steps stall. `relaxed` has the program's convex constraints."""
    point = start
    squares = math.inf  # the start may miss a convex constraint, so any first step is taken
    damping = _FIRST_DAMPING
    least, most = _DAMPING_RANGE
    for _ in range(_MAX_STEPS):
        trial = _step(relaxed, sides, point, damping)
        if trial is None or relaxed.program.violation(trial) <= FEASIBLE / 10:
            return trial
        gain = squares - (at_trial := _sum_of_squares(relaxed, sides, trial))
        if gain > 0:
            point, squares = trial, at_trial
        damping = max(damping / _DAMPING_FACTOR, least) if gain > 0 else damping * _DAMPING_FACTOR
        if damping > most or 0 <= gain < _STALL * squares:
            break
    return point if relaxed.program.violation(point) <= FEASIBLE else None


def _sum_of_squares(relaxed: ConicSolver, sides: Sides, point: Array) -> float:
    rows = ((row_values(relaxed.program, place, point), len(s) > 1) for place, s in sides.items())
    violations = (values if is_equality else np.maximum(values, 0) for values, is_equality in rows)
    return float(sum(violation @ violation for violation in violations))


def _step(relaxed: ConicSolver, sides: Sides, at: Array, damping: float) -> Array | None:
    program = relaxed.program
    x = program.point_expr
    squares = _sum_of_squares(relaxed, sides, at)
    unit = min(squares, 1.0) if squares > 0 else 1.0  # a NaN, from outside a domain, gives one
    objective = damping * cp.sum_squares(x - at)
    for place, (rows, *other_side) in sides.items():
        if other_side:
            jacobian = row_jacobian(program, place, at)
            violation = jacobian @ x + (row_values(program, place, at) - jacobian @ at)
        else:
            violation = cp.pos(rows.majorant(program, at))
        objective += cp.sum_squares(violation / math.sqrt(unit))
    try:
        answer = relaxed.backend.solve(relaxed.cvxpy_problem(objective))
    except (cp.SolverError, OutOfTime, ValueError):  # the last: rows that are not finite here
        return None
    return relaxed.on_sets(program.point_of(answer)) if answer.primal_vars else None
