"""Least squares on the simplex, for plain arrays."""

from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.inputs import (
    Array,
    Matrix,
    as_array,
    dense,
    is_finite,
    require_finite,
)
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.model import Model
from cvxsimplex.core.operators import Design
from cvxsimplex.core.options import Options
from cvxsimplex.core.parallel import run_jobs
from cvxsimplex.core.penalties import NegativeSquares
from cvxsimplex.core.quadratic import mean_squares
from cvxsimplex.solvers import hessian, lstsq_kernel
from cvxsimplex.solvers.batch import MAX_GRAM_DIM, Batch, solve_in_chunks
from cvxsimplex.solvers.native import NativeSolver


def one_target(X: Matrix, penalty: float, max_size: int | None, y: Array) -> Array:
    """argmin ‖Xβ − y‖² / n − penalty · ‖β‖² over the unit simplex. Checks for NaN."""
    if not penalty and max_size is None and (weights := lstsq_kernel.try_small(X, y)) is not None:
        return weights
    design = Design(X)
    require_finite("y", y)
    if not np.isfinite(design.squared_norms).all():
        require_finite("X", X)
    if design.squared_norms.max() < 1e-280 and abs(X).max() > 0:
        raise InputError("The squares of X underflow; multiply the data by a constant.")
    penalties = (NegativeSquares(penalty),) if penalty else ()
    model = Model(mean_squares(design, y), SimplexDomain(X.shape[1]), penalties, max_size=max_size)
    return NativeSolver(Options()).solve(model, finish=False).point


def many_targets(
    X: Matrix, penalty: float, max_size: int | None, Y: Any, options: Options
) -> Array:
    """The same for each column of Y, which is read and converted one chunk at a time."""
    require_finite("X", X)
    p, count = X.shape[1], Y.shape[1]
    require_memory(f"A solution of shape ({p}, {count})", 8.0 * p * count)
    one = partial(_one_column, partial(one_target, X, penalty, max_size))
    # With few targets the Gram matrix would cost more than it saves.
    if p > MAX_GRAM_DIM or p > 64 * count or penalty and max_size:
        weights, left = np.empty((p, count)), np.arange(count)
    else:
        weights = _together(X, penalty, Y, options)
        # A search is local, so only the very same one gives a column the fit that it has alone.
        left = (
            np.flatnonzero(np.count_nonzero(weights, axis=0) > max_size)
            if max_size
            else np.arange(0)
        )
    columns = [(j, Y[:, j : j + 1]) for j in left]
    label = "targets" if options.verbose and columns else None
    prefer = "processes" if max_size else "threads"  # the search for supports holds the GIL
    for j, found in zip(left, run_jobs(one, columns, options.n_jobs, label, prefer=prefer)):
        weights[:, j] = found
    return weights


def _together(X: Matrix, penalty: float, Y: Any, options: Options) -> Array:
    (n, p), count = X.shape, Y.shape[1]
    X = dense(X) if hessian.is_mostly_filled(X) else X
    centre = None if sp.issparse(X) else hessian.shared_offset(X)
    X = X if centre is None else X - centre[:, None]
    batch = Batch(dense(X.T @ X), n * penalty / 2)
    length = max(1, min(batch.chunk_length, 2**21 // n))
    chunks = [(start, Y[:, start : start + length]) for start in range(0, count, length)]
    job = partial(_solve_chunk, batch, -X, centre, options)
    return solve_in_chunks(batch, job, chunks, (count, p), options)[0].T


def _solve_chunk(
    batch: Batch, negated: Matrix, centre: Array | None, options: Options, chunk: Any
) -> tuple[Array, bool]:
    Y = as_array("y", chunk[1], finite=False)
    Y = Y if centre is None else Y - centre[:, None]
    with np.errstate(invalid="ignore"):
        linears = np.ascontiguousarray(Y.T @ negated)
    if not is_finite(Y if sp.issparse(negated) else linears):
        _require_finite_columns(chunk[0], Y)
    return batch.solve(linears, options)


def _one_column(solve: Any, chunk: Any) -> Array:
    y = as_array("y", chunk[1], finite=False)
    if not is_finite(y):
        _require_finite_columns(chunk[0], y)
    return solve(y[:, 0])


def _require_finite_columns(first: int, Y: Array) -> None:
    for column in range(Y.shape[1]):
        require_finite(f"Column {first + column} of y", Y[:, column])
    raise InputError("The products of X and y overflow; divide the data by a constant.")
