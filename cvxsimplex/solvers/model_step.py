"""What the native steps have in common."""

from dataclasses import replace

import numpy as np

from cvxsimplex.core.domains import inner
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.model import Model
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import Outcome
from cvxsimplex.solvers.cccp import Step


class ModelStep(Step):
    """A convex step on a `Model`."""

    description: str

    def __init__(self, model: Model, options: Options) -> None:
        self.model, self.options = model, options

    @property
    def is_convex(self) -> bool:  # type: ignore[override]
        return not self.model.penalties

    def adopt(self, model: Model) -> bool:
        """Go on with the next model of a path, if the work done so far still applies to it."""
        return False

    def random_point(self, rng: np.random.Generator) -> Array:
        return self.model.domain.random_point(rng)

    def with_bound(self, outcome: Outcome, gap: float) -> Outcome:
        """Add the bound that follows from the duality gap of the step linearised at the point.

        The penalty −w‖z‖² lies at most w‖z − x‖² under its tangent at x.
        """
        weight, x = self.model.squares_weight, outcome.point
        if weight is None:
            return outcome
        gap += float(np.max(weight)) * (self.model.domain.total**2 + inner(x, x))
        return replace(outcome, bound=outcome.value - gap)
