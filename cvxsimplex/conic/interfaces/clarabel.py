"""Calling Clarabel directly, so that a long run can be stopped."""

import threading

import clarabel
import numpy as np
import scipy.sparse as sp

from cvxsimplex.conic.compiled import ProblemData, RawAnswer
from cvxsimplex.conic.settings import Preset, Settings
from cvxsimplex.core.arrays import Array, SparseMatrix
from cvxsimplex.core.options import Options
from cvxsimplex.expressions import internals as cx

_SMALL_PSD_SIDE = 8  # up to this side, qdldl is measured faster than Clarabel's own choice
_TIGHT_ACCURACY = 1e-6  # under this, even a preset's reduced tolerances are good enough


def choose_factorisation(settings: Settings, largest_psd_side: int) -> None:
    """In place, unless the user has chosen."""
    if largest_psd_side <= _SMALL_PSD_SIDE:
        settings.setdefault("direct_solve_method", "qdldl")


def is_almost_solved_enough(preset: Preset) -> bool:
    """Whether an answer that met only the reduced tolerances counts as optimal."""
    return preset.accuracy < _TIGHT_ACCURACY


def is_panic(error: BaseException) -> bool:
    """Rust's `PanicException` is no `Exception`, and cannot be imported."""
    return type(error).__name__ == "PanicException"


def parse(settings: Settings, options: Options) -> clarabel.DefaultSettings:
    return cx.CLARABEL.parse_solver_opts(options.solver_verbose, settings)


def run(data: ProblemData, settings: Settings, options: Options) -> RawAnswer:
    parsed = parse(settings, options)
    upper_P = sp.triu(data["P"], format="csc") if "P" in data else None
    solver = new_solver(upper_P, data["c"], data["A"], data["b"], data["dims"], parsed, options)
    return solver.solve()


def new_solver(
    upper_P: SparseMatrix | None,
    q: Array,
    A: SparseMatrix,
    b: Array,
    cone_dims: object,
    settings: clarabel.DefaultSettings,
    options: Options,
) -> clarabel.DefaultSolver:
    """For min ½ xᵀPx + q · x with b − Ax in the cones. It stops once Ctrl-C stops the clock."""
    if upper_P is None:
        upper_P = sp.csc_array((q.size, q.size))
    cones = cx.dims_to_solver_cones(cone_dims)
    solver = clarabel.DefaultSolver(upper_P, q.tolist(), A, b.tolist(), cones, settings)
    if threading.current_thread() is not threading.main_thread():  # there it would swallow Ctrl-C
        solver.set_termination_callback(lambda _: options.time_left == -np.inf)
    return solver
