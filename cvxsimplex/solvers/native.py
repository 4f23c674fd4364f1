"""The choice of a native solver for a `Model`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxsimplex.core.inputs import Array
from cvxsimplex.core.model import Model
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import Outcome
from cvxsimplex.solvers import cccp
from cvxsimplex.solvers.dantzig import DantzigStep
from cvxsimplex.solvers.exact_step import ExactStep
from cvxsimplex.solvers.inverse_norms import InverseSquaresStep, minimize_peak
from cvxsimplex.solvers.model_step import ModelStep
from cvxsimplex.solvers.polytope_step import PolytopeStep


def step_type(model: Model) -> Any:
    if model.ball is not None:
        return DantzigStep
    return PolytopeStep if model.limits is not None and model.loss.is_linear else ExactStep


def make_step(model: Model, options: Options, near: Array | None = None) -> Any:
    if model.inverse_squares:
        convex = make_step(replace(model, inverse_squares=0.0), options, near)
        return InverseSquaresStep(model, convex)
    return step_type(model)(model, options, near)


class NativeSolver:
    """Solves one model, or the models along a path, keeping whatever carries over."""

    def __init__(self, options: Options) -> None:
        self.options, self.description = options, ""
        self._step: ModelStep | None = None
        self._last: Array | None = None

    def solve(self, model: Model, start: Array | None = None, finish: bool = True) -> Outcome:
        """Without `finish`, duals and proofs may be left out."""
        self.description = step_type(model).description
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
            outcome = cccp.run(make, start, self.options, step, finish)
        self._last = outcome.point
        return outcome

    def _step_for(self, model: Model) -> Any:
        if type(self._step) is not step_type(model) or not self._step.adopt(model):
            self._step = make_step(model, self.options, self._last)
        return self._step
