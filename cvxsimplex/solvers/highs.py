"""Calling HiGHS so that it stops at Ctrl-C, which neither CVXPY's call nor SciPy's does."""

from dataclasses import dataclass
from typing import Any

import highspy
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.core.options import GRACE, Options
from cvxsimplex.runtime.interrupt import interruptibly

# Tighter than HiGHS's own, so that linear rows hold as on the other routes.
TOLERANCES = {
    "mip_feasibility_tolerance": 1e-9,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
}
FEASIBILITY_SECONDS = 30.0  # the most that a search spends on finding any feasible support


@dataclass(frozen=True)
class Programme:
    """min ½ xᵀ hessian x + cost · x with row_lower ≤ rows @ x ≤ row_upper, lower ≤ x ≤ upper."""

    cost: Array
    rows: Matrix
    row_lower: Array
    row_upper: Array
    lower: Array
    upper: Array
    is_integer: Array
    hessian: Matrix | None = None


def feasibility_settings(options: Options) -> dict[str, Any]:
    seconds = min(max(options.time_left, GRACE), FEASIBILITY_SECONDS)
    return {**TOLERANCES, "time_limit": seconds}


def is_infeasible(solver: highspy.Highs) -> bool:
    return solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible


def dual_ray(solver: Any) -> Any:
    """HiGHS's status, whether it has a proof of infeasibility, and that proof."""
    return solver.getDualRay() if is_infeasible(solver) else None


def run(programme: Programme, settings: dict[str, Any], options: Options) -> highspy.Highs:
    """Return the solver after its run. `settings` are HiGHS's options, by their own names."""
    solver = highspy.Highs()
    for name, value in {"log_to_console": options.solver_verbose, **settings}.items():
        if solver.setOptionValue(name, value) == highspy.HighsStatus.kError:
            raise ValueError(f"HIGHS returned status kError for the option {name} = {value!r}.")
    solver.passModel(_model(programme))
    if file_name := settings.get("write_model_file"):
        solver.writeModel(file_name)

    def stop_if_late(event: Any) -> None:
        if options.time_left < -2 * GRACE:
            event.interrupt()

    for callbacks in (solver.cbSimplexInterrupt, solver.cbIpmInterrupt, solver.cbMipInterrupt):
        callbacks.subscribe(stop_if_late)
    interruptibly(solver.run, options)
    return solver


def _model(programme: Programme) -> highspy.HighsModel:
    model = highspy.HighsModel()
    lp, rows = model.lp_, sp.csc_array(programme.rows)
    lp.num_row_, lp.num_col_ = rows.shape
    lp.col_cost_ = programme.cost
    lp.col_lower_, lp.col_upper_ = programme.lower, programme.upper
    lp.row_lower_, lp.row_upper_ = programme.row_lower, programme.row_upper
    _fill(lp.a_matrix_, rows)
    if programme.is_integer.any():
        kinds = highspy.HighsVarType
        lp.integrality_ = [
            kinds.kInteger if own else kinds.kContinuous for own in programme.is_integer
        ]
    if programme.hessian is not None and np.any(programme.hessian.data):
        model.hessian_.dim_ = lp.num_col_
        _fill(model.hessian_, sp.tril(programme.hessian, format="csc"))
    return model


def _fill(target: Any, columns: Matrix) -> None:
    target.start_, target.index_, target.value_ = columns.indptr, columns.indices, columns.data
