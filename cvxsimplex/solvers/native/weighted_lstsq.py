"""`lstsq` with weights on the residuals, or with caps on the solution."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from cvxsimplex.core.arrays import Array, Matrix, dense
from cvxsimplex.core.constraints import LinearConstraints, MaxSize
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.errors import InputError, NoSolution
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.operators import Design
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import NegativeSquares
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import LeastSquares, Quadratic
from cvxsimplex.runtime.parallel import run_jobs
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.solvers.native.weighted import MAX_DIM, WeightedFits

_TARGETS_PER_JOB = 2048
_MAX_DENSE_ENTRIES = 1e7  # of X


@dataclass(frozen=True, eq=False)
class WeightedLstsq:
    """argmin Σ shares · (Xβ − y)² − penalty · ‖β‖² over the unit simplex, with β ≤ caps."""

    X: Matrix
    caps: Array
    penalty: float
    max_size: int | None

    def solve(self, Y: Array, shares: Array, options: Options) -> Array:
        """One column for each of Y's. `shares` has as many columns, or one for all."""
        n_rows, dim = self.X.shape
        n_targets = Y.shape[1]
        require_memory(f"A solution of shape ({dim}, {n_targets})", 8.0 * dim * n_targets)
        is_convex = not self.penalty and self.max_size is None
        is_batch = is_convex and dim <= MAX_DIM and n_rows * dim <= _MAX_DENSE_ENTRIES
        length = _TARGETS_PER_JOB if is_batch else 1
        blocks = [slice(first, first + length) for first in range(0, n_targets, length)]
        jobs = [(Y[:, b], shares if shares.shape[1] == 1 else shares[:, b]) for b in blocks]
        solve = partial(self._together, dense(self.X)) if is_batch else self._alone
        label = "targets" if options.verbose else None
        prefer = "threads" if self.max_size is None else "processes"  # a search holds the GIL
        return np.vstack(list(run_jobs(solve, jobs, options.n_jobs, label, prefer=prefer))).T

    def _together(self, X: Array, job: tuple[Array, Array]) -> Array:
        Y, shares = job
        return WeightedFits(X, Y.T, shares.T, self.caps).points(Options())

    def _alone(self, job: tuple[Array, Array]) -> Array:
        y, shares = (column[:, 0] for column in job)
        roots = np.sqrt(shares)
        squares = LeastSquares(Design(self.X).with_rows_scaled(roots), roots * y)
        dim = self.caps.size
        problem = Problem(Quadratic(((1.0, squares),)), SimplexDomain(dim))
        if self.penalty:
            problem = problem.plus(NegativeSquares(self.penalty))
        if self.caps.min() < np.inf:
            problem = problem.plus(replace(LinearConstraints.none(dim), upper=self.caps))
        if self.max_size is not None:
            problem = problem.plus(MaxSize(self.max_size))
        try:
            return NativeSolver(Options()).solve(problem, finish=False).point
        except NoSolution as failure:
            raise InputError(f"max_weight and max_nonzeros conflict. {failure.message}") from None
