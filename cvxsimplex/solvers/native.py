"""The choice of a native solver for a `Model`."""

from functools import partial

import numpy as np

from cvxsimplex.core.inputs import Array
from cvxsimplex.core.model import Model
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import Outcome
from cvxsimplex.solvers import cccp
from cvxsimplex.solvers.exact_step import ExactStep
from cvxsimplex.solvers.model_step import ModelStep


class NativeSolver:
    """Solves one model, or the models along a path, keeping whatever carries over."""

    def __init__(self, options: Options) -> None:
        self.options, self.description = options, "active set"
        self._step: ModelStep | None = None
        self._last: Array | None = None

    def solve(self, model: Model, start: Array | None = None, finish: bool = True) -> Outcome:
        """Without `finish`, duals and proofs may be left out."""
        make_step = partial(ExactStep, model, self.options, self._last)
        if self._step is None or not self._step.adopt(model):
            self._step = make_step()
        elif start is not None and model.penalties and np.array_equal(start, self._last):
            ahead = self._step.shortcut()
            start = start if ahead is None else ahead
        self.description = self._step.description
        outcome = cccp.run(make_step, start, self.options, self._step, finish)
        self._last = outcome.point
        return outcome
