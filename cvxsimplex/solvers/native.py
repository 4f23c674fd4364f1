"""The choice of a native solver for a `Model`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxsimplex.core.domains import SpectraplexDomain, inner
from cvxsimplex.core.errors import Declined, NoSolution
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.likelihood import Likelihood
from cvxsimplex.core.limits import Limits
from cvxsimplex.core.model import Model
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import USER_LIMIT, Outcome
from cvxsimplex.solvers import cccp
from cvxsimplex.solvers.cardinality import QuadraticSupports
from cvxsimplex.solvers.dantzig import DantzigStep
from cvxsimplex.solvers.exact_step import ExactStep
from cvxsimplex.solvers.gradient_step import GradientStep
from cvxsimplex.solvers.inverse_norms import InverseSquaresStep, minimize_peak
from cvxsimplex.solvers.mixture import MixtureStep
from cvxsimplex.solvers.polytope_step import PolytopeStep
from cvxsimplex.solvers.support_search import Search, bounded_by, largest_size


def step_type(model: Model) -> Any:
    if isinstance(model.domain, SpectraplexDomain):
        return GradientStep
    if isinstance(model.loss, Likelihood):
        return MixtureStep
    is_denoising = not model.loss.terms and np.ndim(model.loss.ridge) == 0 and model.loss.ridge
    if is_denoising and model.is_plain and model.domain.dim > 500 and not model.penalties:
        return GradientStep  # one projection, however dense the solution
    if model.ball is not None:
        return DantzigStep
    return PolytopeStep if model.limits is not None and model.loss.is_linear else ExactStep


def exact_step(model: Model, options: Options, near: Array | None = None) -> ExactStep:
    return (ExactStep if model.ball is None else DantzigStep)(model, options, near)


def make_step(model: Model, options: Options, near: Array | None = None) -> Any:
    if model.inverse_squares:
        convex = exact_step(replace(model, inverse_squares=0.0), options, near)
        return InverseSquaresStep(model, convex)
    return step_type(model)(model, options, near)


class NativeSolver:
    """Solves one model, or the models along a path, keeping whatever carries over."""

    def __init__(self, options: Options) -> None:
        self.options, self.description = options, ""
        self._step: Any = None
        self._last: Array | None = None

    def solve(self, model: Model, start: Array | None = None, finish: bool = True) -> Outcome:
        """Without `finish`, duals and proofs may be left out."""
        self.description = step_type(model).description
        if self._last is not None and len(self._last) != model.domain.dim:
            self._last = None
        if model.max_size is not None:
            return self._within_size(model, model.max_size, start)
        if model.peak is not None:
            self.description = "active set, for each possible largest entry"
            outcome = minimize_peak(model, exact_step(replace(model, peak=None), self.options))
        else:
            kept = self._step
            step = None if model.inverse_squares else self._step_for(model)
            goes_on = step is kept and start is not None and np.array_equal(start, self._last)
            if goes_on and step is not None and model.penalties:
                ahead = step.shortcut()
                start = start if ahead is None else ahead
            make = partial(make_step, model, self.options, self._last)
            try:
                outcome = cccp.run(make, start, self.options, step, finish)
            except Declined:
                if not model.is_plain or model.inverse_squares:
                    raise
                self.description, self._step = GradientStep.description, None
                make = partial(GradientStep, model, self.options, self._last)
                outcome = cccp.run(make, start, self.options, None, finish)
        self._last = outcome.point
        return outcome

    def _within_size(self, model: Model, size: int, start: Array | None) -> Outcome:
        unlimited = replace(model, max_size=None, min_weight=0.0)
        relaxed, is_matrix = (
            self.solve(unlimited, start),
            isinstance(model.domain, SpectraplexDomain),
        )
        weights = model.domain.spectrum(relaxed.point)
        if np.count_nonzero(weights) <= size and weights[weights > 0].min() >= model.min_weight:
            return relaxed
        if not is_matrix:
            self.description += ", with a search over supports"
            found = self.search(model, relaxed, earlier=start)
            return found if found.bound is not None else bounded_by(found, relaxed)
        self.description += ", with hard thresholding"
        return self._within_rank(model, size, relaxed)

    def _within_rank(self, model: Model, rank: int, relaxed: Outcome) -> Outcome:
        domain: Any = model.domain
        rng, starts = np.random.default_rng(self.options.seed), [relaxed.point]
        weights, frame = domain.factor(relaxed.point)
        # Truncation keeps the solution's symmetries, and so may be a saddle. These starts do not.
        for _ in range(3 if weights[rank:].sum() > 0.05 * domain.total else 0):
            root = (frame * np.sqrt(weights)) @ (frame.conj().T @ domain.random_frame(rng, rank))
            starts.append(root @ root.conj().T * (domain.total / inner(root, root)))
        starts += [domain.random_point(rng) for _ in range(self.options.starts - 1)]
        ends, failure = [], None
        for start in starts:
            step = GradientStep(model, self.options, relaxed.point)
            try:
                ends.append(step.finish(step.within_size(rank, start)))
            except NoSolution as own:
                failure = own
            if ends and (self.options.expired or ends[-1].value <= relaxed.value + step.noise):
                break
        if not ends:
            raise failure  # type: ignore[misc]
        best = bounded_by(min(ends, key=lambda own: own.value), relaxed)
        return replace(best, status=USER_LIMIT) if self.options.expired else best

    def search(
        self, model: Model, relaxed: Outcome, effort: int = 25, earlier: Array | None = None
    ) -> Outcome:
        """The best support found for a vector model with `max_size`, given its solution without."""
        limits, domain = model.limits or Limits.none(model.domain.dim), model.domain
        size = largest_size(
            model.max_size or domain.dim, model.min_weight, domain.total, limits.lower, limits.upper
        )
        solver = NativeSolver(replace(self.options, starts=1, verbose=False))
        supports = QuadraticSupports(model, size, relaxed.point, solver.solve, self.options, effort)
        if (found := supports.enumerated()) is None:
            search = Search(supports, size, limits.lower > 0, self.options)
            found = search.run(relaxed.value, [] if earlier is None else [earlier])
        return replace(found, value=model.objective(found.point), duals=supports.multipliers(found))

    def _step_for(self, model: Model) -> Any:
        if type(self._step) is not step_type(model) or not self._step.adopt(model):
            self._step = make_step(model, self.options, self._last)
        return self._step
