"""The choice of a native solver for a `Model`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.model import Model
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import Outcome
from cvxsimplex.solvers import cccp
from cvxsimplex.solvers.dantzig import DantzigStep
from cvxsimplex.solvers.exact_step import ExactStep
from cvxsimplex.solvers.gradient_step import GradientStep
from cvxsimplex.solvers.inverse_norms import InverseSquaresStep, minimize_peak
from cvxsimplex.solvers.model_step import ModelStep
from cvxsimplex.solvers.polytope_step import PolytopeStep


def step_type(model: Model) -> Any:
    if isinstance(model.domain, SpectraplexDomain):
        return GradientStep
    if model.ball is not None:
        return DantzigStep
    return PolytopeStep if model.limits is not None and model.loss.is_linear else ExactStep


def make_step(model: Model, options: Options, near: Array | None = None) -> Any:
    if model.inverse_squares:
        convex = make_step(replace(model, inverse_squares=0.0), options, near)
        return InverseSquaresStep(model, convex)
    return step_type(model)(model, options, near)


def bounded_by(found: Outcome, relaxed: Outcome, options: Options) -> Outcome:
    """`found` with the bound of a relaxation, and certified if it meets that bound."""
    closed = relaxed.certified and found.value - relaxed.value <= options.tol * abs(found.value)
    history = found.history or [found.value]
    return replace(found, bound=relaxed.bound, certified=closed, history=history)


class NativeSolver:
    """Solves one model, or the models along a path, keeping whatever carries over."""

    def __init__(self, options: Options) -> None:
        self.options, self.description = options, ""
        self._step: ModelStep | None = None
        self._last: Array | None = None

    def solve(self, model: Model, start: Array | None = None, finish: bool = True) -> Outcome:
        """Without `finish`, duals and proofs may be left out."""
        self.description = step_type(model).description
        if model.max_size is not None:
            return self._within_size(model, model.max_size, start)
        if model.peak is not None:
            self.description += ", for each possible largest entry"
            outcome = minimize_peak(model, self._step_for(replace(model, peak=None)))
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
        relaxed = self.solve(replace(model, max_size=None, min_weight=0.0), start)
        if model.domain.size(relaxed.point) <= size:
            return relaxed
        self.description += ", with hard thresholding"
        rng = np.random.default_rng(self.options.seed)
        starts = [relaxed.point, *(model.domain.random_point(rng) for _ in range(self.options.starts - 1))]
        steps = (GradientStep(model, self.options, relaxed.point) for _ in starts)
        found = [step.finish(step.within_size(size, x)) for step, x in zip(steps, starts)]
        return bounded_by(min(found, key=lambda own: own.value), relaxed, self.options)

    def _step_for(self, model: Model) -> Any:
        if type(self._step) is not step_type(model) or not self._step.adopt(model):
            self._step = make_step(model, self.options, self._last)
        return self._step
