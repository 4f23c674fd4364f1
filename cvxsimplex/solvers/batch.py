"""Many least-squares problems on the simplex that share one design matrix."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.limits import Multipliers
from cvxsimplex.core.model import Model
from cvxsimplex.core.options import Options
from cvxsimplex.core.parallel import run_jobs
from cvxsimplex.core.penalties import NegativeSquares
from cvxsimplex.core.quadratic import Form, Quadratic, is_semidefinite
from cvxsimplex.core.result import OPTIMAL, USER_LIMIT, Outcome
from cvxsimplex.solvers import cccp
from cvxsimplex.solvers.batch_kernel import solve_many
from cvxsimplex.solvers.native import NativeSolver

MAX_GRAM_DIM = 5000
_WORK_PER_CALL = 2**31  # operations at worst, before Python sees Ctrl-C and the clock
_PLAIN_STEPS = 6  # of CCCP before the shortcut, so that it ends in the basin that CCCP would


@dataclass(frozen=True, eq=False)
class Batch:
    """min ½ xᵀ gram x + linear · x − concavity · ‖x‖² on the unit simplex, for many `linear`."""

    gram: Array
    concavity: float = 0.0
    max_size: int | None = None
    min_weight: float = 0.0

    @cached_property
    def norms(self) -> Array:
        return np.sqrt(self.gram.diagonal() + 2 * self.concavity)

    @cached_property
    def whole_gram(self) -> Array:
        return (
            self.gram - 2 * self.concavity * np.eye(len(self.gram)) if self.concavity else self.gram
        )

    @cached_property
    def is_convex(self) -> bool:
        if not self.concavity:
            return True
        whole = self.whole_gram
        return is_semidefinite(
            whole - whole[0] - whole[0, :, None] + whole[0, 0], 1e-5 * self.norms**2
        )

    @property
    def chunk_length(self) -> int:
        """Short enough to be brief, and the same for any number of workers."""
        return 64 if self.max_size else int(np.clip(2**17 // len(self.gram), 16, 2048))

    def values(self, linears: Array, points: Array) -> Array:
        return np.einsum("ij,ij->i", points, points @ self.whole_gram / 2 + linears)

    def descend(self, gram: Array, linears: Array, points: Array, options: Options) -> Array:
        """Descend in place. Rows that time does not allow keep their start, or get a vertex."""
        uppers = np.full((1, len(gram)), np.inf)
        length = max(1, _WORK_PER_CALL // len(gram) ** 3)
        for first in range(0, len(points), length):
            if options.expired:
                unsolved = ~points.any(axis=1)
                points[unsolved] = self.best_vertices(linears[unsolved])
                break
            block = slice(first, first + length)
            solve_many(gram, self.norms, linears[block], uppers, points[block])
        return points

    def best_vertices(self, linears: Array) -> Array:
        values = self.whole_gram.diagonal() / 2 + linears
        return 1.0 * (np.arange(len(self.gram)) == values.argmin(axis=1, keepdims=True))

    def solve(
        self, linears: Array, options: Options, starts: Array | None = None
    ) -> tuple[Array, bool]:
        """The solutions, as rows, and whether they were reached within `max_iter`."""
        if self.is_convex:
            points = self.descend(self.whole_gram, linears, np.zeros(linears.shape), options)
            converged = True
        else:
            points, converged = self._descend_from_starts(linears, options, starts)
        if self.max_size is not None:
            too_small = ((points > 0) & (points < self.min_weight)).any(axis=1)
            too_many = np.count_nonzero(points, axis=1) > self.max_size
            for row in np.flatnonzero(too_many | too_small):
                points[row] = self._within_size(linears[row], points[row], options)
        return points, converged

    def _descend_from_starts(
        self, linears: Array, options: Options, starts: Array | None
    ) -> tuple[Array, bool]:
        first = cccp.descend(_BatchStep(self, linears, options), starts, options)
        points, converged = first.point, first.status == OPTIMAL
        for number in range(1, options.starts):
            if options.expired:
                break
            step = _BatchStep(self, linears, options)
            rng = np.random.default_rng([options.seed, number])
            other = cccp.descend(step, step.random_point(rng), options)
            better = self.values(linears, other.point) < self.values(linears, points) - step.noise
            points[better] = other.point[better]
            converged &= other.status == OPTIMAL or not better.any()
        return points, converged

    def _within_size(self, linear: Array, relaxed: Array, options: Options) -> Array:
        if options.expired:
            return self.best_vertices(linear[None])[0]
        loss = Quadratic(((0.5, Form(self.gram)),), 0.0, linear)
        penalties = (NegativeSquares(self.concavity),) if self.concavity else ()
        model = Model(
            loss,
            SimplexDomain(linear.size),
            penalties,
            max_size=self.max_size,
            min_weight=self.min_weight,
        )
        return NativeSolver(options).search(model, Outcome(relaxed, -np.inf), effort=0).point


class _BatchStep(cccp.Step):
    """CCCP on all the rows at once."""

    is_convex = False

    def __init__(self, batch: Batch, linears: Array, options: Options) -> None:
        self._batch, self._linears, self._options = batch, linears, options
        self._points = np.zeros(linears.shape)
        self._count = 0
        self.noise = 1e-14 * (np.abs(linears).max() + batch.norms.max() ** 2) * len(linears) ** 0.5

    def solve(self, at: Array | None) -> Outcome:
        batch, self._count = self._batch, self._count + 1
        linears = self._linears if at is None else self._linears - 2 * batch.concavity * at
        self._points = batch.descend(batch.gram, linears, self._points.copy(), self._options)
        return Outcome(self._points, float(batch.values(self._linears, self._points).sum()))

    def shortcut(self) -> Array | None:
        if self._count < _PLAIN_STEPS:
            return None
        return self._batch.descend(
            self._batch.whole_gram, self._linears, self._points.copy(), self._options
        )

    def escape(self, stationary: Outcome, seed: int) -> Array | None:
        batch, linears = self._batch, self._linears
        points = batch.descend(batch.whole_gram, linears, stationary.point.copy(), self._options)
        vertices = batch.best_vertices(linears)
        jump = batch.values(linears, vertices) < batch.values(linears, points) - self.noise
        points[jump] = vertices[jump]
        return (
            points
            if batch.values(linears, points).sum() < stationary.value - 10 * self.noise
            else None
        )

    def random_point(self, rng: np.random.Generator) -> Array:
        return np.tile(
            SimplexDomain(self._points.shape[1]).random_point(rng), (len(self._points), 1)
        )


def solve_in_chunks(
    batch: Batch, job: Any, chunks: list[Any], shape: tuple[int, int], options: Options
) -> tuple[Array, bool]:
    """Stack the `Batch.solve` that `job` gives for each chunk."""
    points, start, converged = np.empty(shape), 0, True
    label = "chunks" if options.verbose else None
    prefer = "processes" if batch.max_size else "threads"  # the search for supports holds the GIL
    for found, its_converged in run_jobs(job, chunks, options.n_jobs, label, prefer=prefer):
        points[start : start + len(found)] = found
        start += len(found)
        converged &= its_converged
    return points, converged


def solve_declared(batch: Batch, linears: Array, starts: Array | None, options: Options) -> Outcome:
    """The whole batch as one problem, with its multipliers."""
    cuts = range(0, len(linears), batch.chunk_length)
    chunks = [
        (linears[i : i + cuts.step], None if starts is None else starts[i : i + cuts.step])
        for i in cuts
    ]
    points, converged = solve_in_chunks(
        batch, partial(_solve_chunk, batch, options), chunks, linears.shape, options
    )
    gradients = points @ batch.whole_gram + linears
    levels = np.einsum("ij,ij->i", points, gradients)
    value = float(np.vdot(points, gradients + linears)) / 2
    duals = Multipliers(
        -levels, np.where(points > 0, 0.0, gradients - levels[:, None]), np.empty(0)
    )
    status = OPTIMAL if converged and not options.expired else USER_LIMIT
    gap = float(np.sum(levels - gradients.min(axis=1)))
    bound = value - gap if batch.is_convex else None
    return Outcome(points, value, status, [value], bound, duals)


def _solve_chunk(
    batch: Batch, options: Options, chunk: tuple[Array, Array | None]
) -> tuple[Array, bool]:
    return batch.solve(chunk[0], options, chunk[1])
