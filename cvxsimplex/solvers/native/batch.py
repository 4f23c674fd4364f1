"""Many quadratic programmes on the simplex that share one Gram matrix, as in spectral unmixing.

Points and linear terms are the rows of a matrix. The compiled kernel goes through the rows of a
chunk without returning to Python, and chunks may go to several workers.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.counts import Counts
from cvxsimplex.core.definiteness import is_convex_on_plane
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.majorant import Majorant
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import NegativeSquares
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Form, Quadratic
from cvxsimplex.core.solution import Multipliers, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.runtime.parallel import run_jobs
from cvxsimplex.solvers.convex.base import ConvexSolver
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.solvers.outer import cccp
from cvxsimplex.solvers.outer.multistart import Multistart
from cvxsimplex.solvers.qp.batch_kernel import solve_many

MAX_GRAM_DIM = 5000
_WORK_PER_CALL = 2**31  # operations at worst, before Python sees Ctrl-C and the clock
_PLAIN_STEPS = 6  # of CCCP before it jumps to the limit, so that it ends in the basin that it would
_ROUNDING = 1e-14

# A chunk is brief, and the same for any number of workers.
_ENTRIES_PER_CHUNK = 2**17
_CHUNK_LENGTHS = (16, 2048)
_SEARCHED_CHUNK_LENGTH = 64

Chunk = TypeVar("Chunk")


@dataclass(frozen=True, eq=False)
class Batch:
    """min ½ xᵀ gram x + linear · x − concavity · ‖x‖² on the unit simplex, for many `linear`."""

    gram: Array
    concavity: float = 0.0
    limit: MaxSize | None = None

    @cached_property
    def norms(self) -> Array:
        """Bounds on the roots of the diagonal, with or without the penalty, for the kernel."""
        return np.sqrt(self.gram.diagonal() + 2 * self.concavity)

    @cached_property
    def hessian(self) -> Array:
        """Of the whole objective."""
        if not self.concavity:
            return self.gram
        return self.gram - 2 * self.concavity * np.eye(len(self.gram))

    @cached_property
    def is_convex(self) -> bool:
        return not self.concavity or is_convex_on_plane(self.hessian, self.norms**2)

    # With `is_convex`, these two make it a `NonconvexObjective`.
    inverse_terms = ()

    def concave_gradient(self, x: Array) -> Array:
        return -2 * self.concavity * x

    @property
    def chunk_length(self) -> int:
        if self.limit is not None:
            return _SEARCHED_CHUNK_LENGTH
        return int(np.clip(_ENTRIES_PER_CHUNK // len(self.gram), *_CHUNK_LENGTHS))

    def values(self, linears: Array, points: Array) -> Array:
        return np.einsum("ij,ij->i", points, points @ self.hessian / 2 + linears)

    def best_vertices(self, linears: Array) -> Array:
        values = self.hessian.diagonal() / 2 + linears
        return 1.0 * (np.arange(len(self.gram)) == values.argmin(axis=1, keepdims=True))

    def descend(self, hessian: Array, linears: Array, points: Array, options: Options) -> Array:
        """Descend in place. Rows that time does not allow keep their start, or get a vertex."""
        uppers = np.full((1, len(hessian)), np.inf)
        length = max(1, _WORK_PER_CALL // len(hessian) ** 3)
        for first in range(0, len(points), length):
            if options.expired:
                is_unsolved = ~points.any(axis=1)
                points[is_unsolved] = self.best_vertices(linears[is_unsolved])
                break
            block = slice(first, first + length)
            solve_many(hessian, self.norms, linears[block], uppers, points[block])
        return points

    def solve(
        self, linears: Array, options: Options, starts: Array | None = None
    ) -> tuple[Array, bool]:
        """The solutions, and whether they were reached within `max_iter`."""
        if self.is_convex:
            points = self.descend(self.hessian, linears, np.zeros(linears.shape), options)
            has_converged = True
        else:
            solution = self._by_cccp(linears, options, starts)
            points = solution.point
            has_converged = solution.status == Status.OPTIMAL
        if self.limit is not None:
            for row, relaxed in enumerate(points):
                if not self.limit.is_met_by(relaxed):
                    points[row] = self._search(linears[row], relaxed, self.limit, options)
        return points, has_converged

    def _by_cccp(self, linears: Array, options: Options, starts: Array | None) -> Solution:
        """Each row keeps the best of its own descents."""
        first_solver = _BatchSolver(self, linears, options)

        def restart(_: int, rng: np.random.Generator) -> Solution:
            solver = _BatchSolver(self, linears, options)
            return cccp.descend(solver, solver.random_point(rng), options)

        def row_by_row(best: Solution, other: Solution) -> Solution:
            gains = self.values(linears, best.point) - self.values(linears, other.point)
            is_better = gains > first_solver.objective_tolerance
            points = np.where(is_better[:, None], other.point, best.point)
            keeps_status = other.status == Status.OPTIMAL or not is_better.any()
            return replace(best, point=points, status=best.status if keeps_status else other.status)

        first = cccp.descend(first_solver, starts, options)
        restarts = Multistart(restart, replace(options, n_jobs=1, verbose=False))
        return restarts.improve(first, options.starts, row_by_row) or first

    def _search(self, linear: Array, relaxed: Array, limit: MaxSize, options: Options) -> Array:
        if options.expired:
            return self.best_vertices(linear[None])[0]
        loss = Quadratic(((0.5, Form(self.gram)),), linear=linear)
        penalties = (NegativeSquares(self.concavity),) if self.concavity else ()
        problem = Problem(loss, SimplexDomain(linear.size), penalties)
        unbounded = Solution(relaxed, -math.inf)
        counts = Counts.at_most(linear.size, limit.size, limit.min_weight)
        return NativeSolver(options).search(problem, counts, unbounded).point


class _BatchSolver(ConvexSolver):
    """The convex step on all the rows at once. Its objective is the sum of theirs."""

    def __init__(self, batch: Batch, linears: Array, options: Options) -> None:
        super().__init__(options)
        self._batch = batch
        self._linears = linears
        self._points: Array = np.zeros(linears.shape)
        self._n_steps = 0
        of_one_row = np.abs(linears).max() + batch.norms.max() ** 2
        self.objective_tolerance = _ROUNDING * of_one_row * math.sqrt(len(linears))

    @property
    def objective(self) -> Batch:
        return self._batch

    def minimize(self, majorant: Majorant) -> Solution:
        batch = self._batch
        linears = self._linears + majorant.linear
        self._points = batch.descend(batch.gram, linears, self._points.copy(), self.options)
        self._n_steps += 1
        return Solution(self._points, self._value(self._points))

    def random_point(self, rng: np.random.Generator) -> Array:
        n_rows, dim = self._points.shape
        return np.tile(SimplexDomain(dim).random_point(rng), (n_rows, 1))

    def limit_of_steps(self) -> Array | None:
        return None if self._n_steps < _PLAIN_STEPS else self._local_minima(self._points)

    @property
    def detects_saddles(self) -> bool:
        return True

    def better_point(self, stationary: Solution, seed: int) -> Array | None:
        batch = self._batch
        points = self._local_minima(stationary.point)
        vertices = batch.best_vertices(self._linears)
        gains = batch.values(self._linears, points) - batch.values(self._linears, vertices)
        points = np.where(gains[:, None] > self.objective_tolerance, vertices, points)
        return points if self._value(points) < self.clearly_under(stationary.value) else None

    def _local_minima(self, starts: Array) -> Array:
        """On an indefinite Hessian, the kernel descends to a local minimum."""
        return self._batch.descend(self._batch.hessian, self._linears, starts.copy(), self.options)

    def _value(self, points: Array) -> float:
        return float(self._batch.values(self._linears, points).sum())


def solve_in_chunks(
    batch: Batch,
    solve_chunk: Callable[[Chunk], tuple[Array, bool]],
    chunks: list[Chunk],
    n_rows: int,
    options: Options,
) -> tuple[Array, bool]:
    """Stack what `solve_chunk` gives for each chunk, which is as for `Batch.solve`."""
    points = np.empty((n_rows, len(batch.gram)))
    n_done = 0
    have_converged = True
    label = "chunks" if options.verbose else None
    prefer = "threads" if batch.limit is None else "processes"  # a search holds the GIL
    for found, has_converged in run_jobs(solve_chunk, chunks, options.n_jobs, label, prefer=prefer):
        points[n_done : n_done + len(found)] = found
        n_done += len(found)
        have_converged &= has_converged
    return points, have_converged


def solve_as_one(batch: Batch, linears: Array, starts: Array | None, options: Options) -> Solution:
    """The sum of the batch's objectives as one problem, with its multipliers and its bound."""
    firsts = range(0, len(linears), batch.chunk_length)
    blocks = [slice(first, first + batch.chunk_length) for first in firsts]
    chunks = [(linears[block], None if starts is None else starts[block]) for block in blocks]
    solve_chunk = partial(_solve_chunk, batch, options)
    points, has_converged = solve_in_chunks(batch, solve_chunk, chunks, len(linears), options)
    gradients = points @ batch.hessian + linears
    levels = np.einsum("ij,ij->i", points, gradients)
    value = inner(points, gradients + linears) / 2
    gap = float(np.sum(levels - gradients.min(axis=1)))
    return Solution(
        points,
        value,
        Status.OPTIMAL if has_converged and not options.expired else Status.USER_LIMIT,
        history=[value],
        lower_bound=value - gap if batch.is_convex else -math.inf,
        multipliers=Multipliers(-levels, np.where(points > 0, 0.0, gradients - levels[:, None])),
    )


def _solve_chunk(
    batch: Batch, options: Options, chunk: tuple[Array, Array | None]
) -> tuple[Array, bool]:
    linears, starts = chunk
    return batch.solve(linears, options, starts)
