"""argmin ‖Xβ − y‖² / n − penalty · ‖β‖² over the unit simplex, for one target or many.

The data has not yet been checked for NaN. That is done here, on passes that are made anyway.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from cvxsimplex.core.arrays import Array, Matrix, dense, dense_if_filled
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.operators import Design
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import NegativeSquares
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import mean_squares
from cvxsimplex.inputs.arrays import as_array, is_finite, require_finite
from cvxsimplex.runtime.parallel import run_jobs
from cvxsimplex.solvers.native.batch import MAX_GRAM_DIM, Batch, solve_in_chunks
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.solvers.qp import hessian, lstsq_kernel

_LEAST_SQUARED_NORM = 1e-280  # under this, products of columns underflow
_COLUMNS_PER_TARGET = 64  # with fewer targets, the Gram matrix would cost more than it saves
_ENTRIES_PER_READ = 2**21  # of Y, so that a memory-mapped one is never whole in memory


@dataclass(frozen=True, eq=False)
class _Columns:
    """Some columns of Y, not yet read, and the place of the first."""

    first: int
    data: Matrix

    def read(self) -> Array:
        return as_array("y", self.data, finite=False)

    def not_finite(self) -> InputError:
        """Raise the error that names the first bad entry, or return the one for an overflow."""
        for place, column in enumerate(self.read().T, self.first):
            require_finite(f"Column {place} of y", column)
        return InputError("The products of X and y overflow; divide the data by a constant.")


def one_target(X: Matrix, penalty: float, max_size: int | None, y: Array) -> Array:
    if not penalty and max_size is None and (weights := lstsq_kernel.try_small(X, y)) is not None:
        return weights
    design = Design(X)
    require_finite("y", y)
    if not np.isfinite(design.squared_norms).all():
        require_finite("X", X)
    if design.squared_norms.max() < _LEAST_SQUARED_NORM and (X.max() > 0 or X.min() < 0):
        raise InputError("The squares of X underflow; multiply the data by a constant.")
    problem = Problem(
        mean_squares(design, y),
        SimplexDomain(X.shape[1]),
        penalties=(NegativeSquares(penalty),) if penalty else (),
        constraints=() if max_size is None else (MaxSize(max_size),),
    )
    return NativeSolver(Options()).solve(problem, finish=False).point


def many_targets(
    X: Matrix, penalty: float, max_size: int | None, Y: Matrix, options: Options
) -> Array:
    """One solution for each column of Y, which is read and converted one chunk at a time."""
    require_finite("X", X)
    dim = X.shape[1]
    n_targets = Y.shape[1]
    require_memory(f"A solution of shape ({dim}, {n_targets})", 8.0 * dim * n_targets)
    is_gram_worthwhile = dim <= min(MAX_GRAM_DIM, _COLUMNS_PER_TARGET * n_targets)
    if is_gram_worthwhile and not (penalty and max_size):
        weights = _with_one_gram_matrix(X, penalty, Y, options)
        # A search is local, so only the very same one gives a column the fit that it has alone.
        sizes = np.count_nonzero(weights, axis=0) if max_size else np.zeros(0)
        unsolved = np.flatnonzero(sizes > (max_size or dim))
    else:
        weights = np.empty((dim, n_targets))
        unsolved = np.arange(n_targets)
    solutions = run_jobs(
        partial(_one_column, X, penalty, max_size),
        [_Columns(j, Y[:, j : j + 1]) for j in unsolved.tolist()],
        options.n_jobs,
        "targets" if options.verbose and unsolved.size else None,
        prefer="processes" if max_size else "threads",  # a search holds the GIL
    )
    for j, solution in zip(unsolved, solutions):
        weights[:, j] = solution
    return weights


def _one_column(X: Matrix, penalty: float, max_size: int | None, column: _Columns) -> Array:
    if not is_finite(y := column.read()):
        raise column.not_finite()
    return one_target(X, penalty, max_size, y[:, 0])


def _with_one_gram_matrix(X: Matrix, penalty: float, Y: Matrix, options: Options) -> Array:
    n_rows, n_targets = Y.shape
    X = dense_if_filled(X)
    offset = hessian.shared_offset(X) if isinstance(X, np.ndarray) else None
    X = X if offset is None else X - offset[:, None]
    batch = Batch(dense(X.T @ X), n_rows * penalty / 2)
    length = max(1, min(batch.chunk_length, _ENTRIES_PER_READ // n_rows))
    chunks = [_Columns(j, Y[:, j : j + length]) for j in range(0, n_targets, length)]
    solve_chunk = partial(_solve_chunk, batch, -X, offset, options)
    return solve_in_chunks(batch, solve_chunk, chunks, n_targets, options)[0].T


def _solve_chunk(
    batch: Batch, minus_X: Matrix, offset: Array | None, options: Options, chunk: _Columns
) -> tuple[Array, bool]:
    Y = chunk.read() if offset is None else chunk.read() - offset[:, None]
    with np.errstate(invalid="ignore"):
        linears = np.ascontiguousarray(Y.T @ minus_X)
    # A dense product carries any NaN of Y, and is the smaller array to look through.
    if not is_finite(linears if isinstance(minus_X, np.ndarray) else Y):
        raise chunk.not_finite()
    return batch.solve(linears, options)
