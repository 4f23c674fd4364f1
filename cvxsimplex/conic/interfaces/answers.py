"""What CVXPY does not pass on from a solver: its lower bound, Ctrl-C, and a missing licence."""

from cvxsimplex.conic.compiled import ProblemData, RawAnswer
from cvxsimplex.conic.cone_program import ConeProgram
from cvxsimplex.conic.interfaces import highs, scip
from cvxsimplex.conic.solvers import SolverUnavailable
from cvxsimplex.expressions import internals as cx

_SCIPY_CUTOFF = 1e-6  # SciPy drops branches that promise less, and has no option for that


def lower_bound(
    name: str, data: ProblemData, raw: RawAnswer, solution: cx.Solution
) -> float | None:
    """As a branch-and-bound solver reports it; otherwise computed from the duals."""
    program = ConeProgram.of(data)
    if name == "SCIP":
        return scip.lower_bound(raw, program)
    if not program.source.is_mixed_integer():
        added_to_q = getattr(raw, "added_to_q", 0.0)  # by `ScreenedClarabel`
        return program.lower_bound(solution, added_to_q)
    if name == "HIGHS":
        return highs.integer_lower_bound(raw, program)
    if name == "SCIPY":
        return raw["mip_dual_bound"] - _SCIPY_CUTOFF + program.offset
    return None


def was_interrupted(name: str, raw: RawAnswer) -> bool:
    """Some solvers catch Ctrl-C themselves."""
    if name == "SCS":
        return "interrupted" in raw["info"]["status"]
    if name == "OSQP":
        return "interrupted" in raw.info.status
    if name == "SCIP":
        return raw["scip_status"] == "userinterrupt"
    return False


def raise_if_unlicensed(name: str, error: BaseException) -> None:
    if name == "MOSEK" and "license" in str(error).lower():
        raise SolverUnavailable(
            "MOSEK is installed but has no valid licence; install one, or leave out "
            f"`solver` to use a free solver. MOSEK said: {error}"
        ) from error
