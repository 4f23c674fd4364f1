"""What CVXPY's interface to SCIP gets wrong, or leaves out."""

import cvxpy as cp

from cvxsimplex.conic.compiled import RawAnswer
from cvxsimplex.conic.cone_program import ConeProgram
from cvxsimplex.core.options import Options


def would_miss_infeasibility(program: ConeProgram) -> bool:
    """CVXPY drops each row that has no coefficient, even one that says 0 ≤ −1."""
    return program.has_false_constant_row()


def correct_status(raw: RawAnswer, options: Options) -> None:
    """In place. CVXPY calls each of SCIP's limits inaccurate, and expects a point from it."""
    met_our_gap = raw["scip_status"] == "gaplimit" and not options.solver_options
    if met_our_gap:
        raw["status"] = cp.OPTIMAL
    elif raw["status"] == cp.OPTIMAL_INACCURATE and "primal" not in raw:
        raw["status"] = cp.SOLVER_ERROR


def lower_bound(raw: RawAnswer, program: ConeProgram) -> float | None:
    model = raw["model"]
    bound = model.getDualbound()
    return None if model.isInfinity(abs(bound)) else bound + program.offset
