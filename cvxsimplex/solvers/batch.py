"""Many least-squares problems on the simplex that share one design matrix."""

from dataclasses import dataclass, replace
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

    def descend(self, gram: Array, linears: Array, points: Array) -> Array:
        solve_many(gram, self.norms, linears, np.full((1, len(gram)), np.inf), points)
        return points

    def solve(self, linears: Array, options: Options, starts: Array | None = None) -> Array:
        """The solutions, as rows."""
        if self.is_convex:
            points = self.descend(self.whole_gram, linears, np.zeros(linears.shape))
        else:
            points = cccp.descend(_BatchStep(self, linears), starts, options).point
            for number in range(1, options.starts):
                step, rng = _BatchStep(self, linears), np.random.default_rng([options.seed, number])
                others = cccp.descend(step, step.random_point(rng), options).point
                better = self.values(linears, others) < self.values(linears, points) - step.noise
                points[better] = others[better]
        if self.max_size is not None:
            too_small = ((points > 0) & (points < self.min_weight)).any(axis=1)
            for row in np.flatnonzero(
                (np.count_nonzero(points, axis=1) > self.max_size) | too_small
            ):
                points[row] = self._within_size(linears[row], points[row], options)
        return points

    def _within_size(self, linear: Array, relaxed: Array, options: Options) -> Array:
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

    def __init__(self, batch: Batch, linears: Array) -> None:
        self._batch, self._linears, self._points, self._count = (
            batch,
            linears,
            np.zeros(linears.shape),
            0,
        )
        self.noise = 1e-14 * (np.abs(linears).max() + batch.norms.max() ** 2) * len(linears) ** 0.5

    def solve(self, at: Array | None) -> Outcome:
        batch, self._count = self._batch, self._count + 1
        linears = self._linears if at is None else self._linears - 2 * batch.concavity * at
        self._points = batch.descend(batch.gram, linears, self._points.copy())
        return Outcome(self._points, float(batch.values(self._linears, self._points).sum()))

    def shortcut(self) -> Array | None:
        if self._count < _PLAIN_STEPS:
            return None
        return self._batch.descend(self._batch.whole_gram, self._linears, self._points.copy())

    def escape(self, stationary: Outcome, seed: int) -> Array | None:
        batch, linears = self._batch, self._linears
        points = batch.descend(batch.whole_gram, linears, stationary.point.copy())
        vertices = batch.whole_gram.diagonal() / 2 + linears
        jump = vertices.min(axis=1) < batch.values(linears, points) - self.noise
        points[jump] = np.arange(points.shape[1]) == vertices[jump].argmin(axis=1, keepdims=True)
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
) -> Array:
    """Stack `job(chunk)`. Threads serve, except where the search for supports holds the GIL."""
    points, start = np.empty(shape), 0
    label, prefer = (
        "chunks" if options.verbose else None,
        "processes" if batch.max_size else "threads",
    )
    for found in run_jobs(job, chunks, options.n_jobs, label, prefer=prefer):
        points[start : start + len(found)] = found
        start += len(found)
    return points


def solve_declared(batch: Batch, linears: Array, starts: Array | None, options: Options) -> Outcome:
    """The whole batch as one problem, with its multipliers."""
    cuts = range(0, len(linears), batch.chunk_length)
    chunks = [
        (linears[i : i + cuts.step], None if starts is None else starts[i : i + cuts.step])
        for i in cuts
    ]
    points = solve_in_chunks(
        batch, partial(_solve_chunk, batch, options), chunks, linears.shape, options
    )
    gradients = points @ batch.whole_gram + linears
    levels = np.einsum("ij,ij->i", points, gradients)
    value = float(np.vdot(points, gradients + linears)) / 2
    duals = Multipliers(
        -levels, np.where(points > 0, 0.0, gradients - levels[:, None]), np.empty(0)
    )
    outcome = Outcome(
        points, value, USER_LIMIT if options.expired else OPTIMAL, [value], duals=duals
    )
    if not batch.is_convex or outcome.status != OPTIMAL:
        return outcome
    gap = float(np.sum(levels - gradients.min(axis=1)))
    return replace(outcome, bound=value - gap, certified=batch.max_size is None)


def _solve_chunk(batch: Batch, options: Options, chunk: tuple[Array, Array | None]) -> Array:
    if options.expired:  # the best vertex is feasible, and free
        vertices = batch.whole_gram.diagonal() / 2 + chunk[0]
        return 1.0 * (np.arange(len(batch.gram)) == vertices.argmin(axis=1, keepdims=True))
    return batch.solve(chunk[0], options, chunk[1])
