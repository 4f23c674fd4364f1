"""Calling HiGHS so that it stops at Ctrl-C, which neither CVXPY's call nor SciPy's does."""

from collections.abc import Mapping
from dataclasses import dataclass

import highspy
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Mask, Matrix, SparseMatrix
from cvxsimplex.core.options import GRACE, Options
from cvxsimplex.runtime.interrupt import interruptibly

# Tighter than HiGHS's defaults, so that linear rows hold as on the other routes.
TOLERANCES = {
    "mip_feasibility_tolerance": 1e-9,
    "primal_feasibility_tolerance": 1e-9,
    "dual_feasibility_tolerance": 1e-9,
    "small_matrix_value": 1e-12,
}
FEASIBILITY_SECONDS = 30.0  # the most that a search spends on finding any feasible support
_OVERTIME = 2 * GRACE  # seconds past the deadline, after which HiGHS is told to stop


@dataclass(frozen=True)
class Programme:
    """min ½ xᵀ hessian x + cost · x with row_lower ≤ rows @ x ≤ row_upper, lower ≤ x ≤ upper."""

    cost: Array
    rows: Matrix
    row_lower: Array
    row_upper: Array
    lower: Array
    upper: Array
    is_integer: Mask
    hessian: Matrix | None = None


def feasibility_settings(options: Options) -> dict[str, float]:
    """HiGHS's options for a search for any feasible point."""
    seconds = min(max(options.time_left, GRACE), FEASIBILITY_SECONDS)
    return {**TOLERANCES, "time_limit": seconds}


def is_infeasible(solver: highspy.Highs) -> bool:
    return solver.getModelStatus() == highspy.HighsModelStatus.kInfeasible


def dual_ray(solver: highspy.Highs) -> tuple[highspy.HighsStatus, bool, Array] | None:
    """HiGHS's status, whether it has a proof of infeasibility, and that proof."""
    return solver.getDualRay() if is_infeasible(solver) else None


def run(programme: Programme, settings: Mapping[str, object], options: Options) -> highspy.Highs:
    """Return the solver after its run. `settings` are HiGHS's options, under its names."""
    solver = highspy.Highs()
    for name, value in {"log_to_console": options.solver_verbose, **settings}.items():
        if solver.setOptionValue(name, value) == highspy.HighsStatus.kError:
            raise ValueError(f"HIGHS returned status kError for the option {name} = {value!r}.")
    solver.passModel(_model(programme))
    if file_name := settings.get("write_model_file"):
        solver.writeModel(file_name)

    def stop_if_late(event: "highspy.highs.HighsCallbackEvent") -> None:
        if options.time_left < -_OVERTIME:
            event.interrupt()

    for callbacks in (solver.cbSimplexInterrupt, solver.cbIpmInterrupt, solver.cbMipInterrupt):
        callbacks.subscribe(stop_if_late)
    interruptibly(solver.run, options)
    return solver


def _model(programme: Programme) -> highspy.HighsModel:
    model = highspy.HighsModel()
    lp = model.lp_
    rows = sp.csc_array(programme.rows)
    lp.num_row_, lp.num_col_ = rows.shape
    lp.col_cost_ = programme.cost
    lp.col_lower_ = programme.lower
    lp.col_upper_ = programme.upper
    lp.row_lower_ = programme.row_lower
    lp.row_upper_ = programme.row_upper
    _fill(lp.a_matrix_, rows)
    if programme.is_integer.any():
        kinds = highspy.HighsVarType
        lp.integrality_ = [
            kinds.kInteger if is_integer else kinds.kContinuous
            for is_integer in programme.is_integer
        ]
    if programme.hessian is not None and np.any(programme.hessian.data):
        model.hessian_.dim_ = lp.num_col_
        _fill(model.hessian_, sp.csc_array(sp.tril(programme.hessian)))
    return model


def _fill(target: highspy.HighsSparseMatrix | highspy.HighsHessian, columns: SparseMatrix) -> None:
    """Copy a matrix in compressed-column form."""
    target.start_ = columns.indptr
    target.index_ = columns.indices
    target.value_ = columns.data
