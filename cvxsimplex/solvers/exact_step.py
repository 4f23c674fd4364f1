"""The convex step for a quadratic loss on vectors, and the proofs that such a loss allows."""

from dataclasses import replace
from functools import partial

import numpy as np

from cvxsimplex.core.inputs import Array
from cvxsimplex.core.model import Model
from cvxsimplex.core.options import Options
from cvxsimplex.core.quadratic import is_semidefinite
from cvxsimplex.core.result import OPTIMAL, USER_LIMIT, Outcome
from cvxsimplex.solvers import hessian
from cvxsimplex.solvers.active_set import ActiveSet
from cvxsimplex.solvers.model_step import ModelStep

_MAX_PROOF_DIM = 2000  # curvature proofs form the whole Hessian
_CONVEX, _CONCAVE = "convex", "concave"


class ExactStep(ModelStep):
    """Steps by the active-set method, which keeps its factor while only linear terms change."""

    description = "active set"

    def __init__(self, model: Model, options: Options, near: Array | None = None) -> None:
        super().__init__(model, options)
        self._solver = ActiveSet(model.loss, model.domain, model.limits, near)
        self._convex_face: Array | None = None  # the last point whose face was found convex

    def adopt(self, model: Model) -> bool:
        old, new = self.model.loss, model.loss
        same = new.terms == old.terms and np.array_equal(new.ridge, old.ridge)
        if not (same and model.has_set_of(self.model)):
            return False
        self.model, self._convex_face = model, None
        return True

    def minimize(self, slope: Array | float) -> Outcome:
        """Minimise the loss plus ⟨slope, x⟩. The value is the model's objective."""
        x, finished = self._solver.minimize(self.model.loss.linear + slope, self.options)
        self.noise = 1e-14 * self._solver.magnitude * (1 + self._solver.form.n_slacks)
        duals = partial(self._solver.form.multipliers, *self._solver.state())
        return Outcome(x, self._objective(x), OPTIMAL if finished else USER_LIMIT, duals=duals)

    def solve(self, at: Array | None) -> Outcome:
        return self.minimize(self.model.slope(at))

    def _objective(self, x: Array) -> float:
        loss = self.model.loss
        linear = (loss.linear @ x if np.ndim(loss.linear) else 0.0) + loss.constant
        return self._solver.loss.value(x) + linear + self.model.surcharge(x)

    def shortcut(self) -> Array | None:
        weight = self.model.squares_weight
        if weight is None:
            return None
        limit = self._solver.descend_face(
            self.model.loss.linear, weight, self.options, leave_saddles=False
        )
        self._convex_face = limit
        return limit

    def escape(self, stationary: Outcome, seed: int) -> Array | None:
        model, weight, solver = self.model, self.model.squares_weight, self._solver
        if weight is None:
            return super().escape(stationary, seed)
        to_beat = stationary.value - 10 * self.noise
        if self._convex_face is None or stationary.point[self._convex_face == 0].any():
            x = solver.descend_face(model.loss.linear, weight, self.options, leave_saddles=True)
            if x is not None and self._objective(x) < to_beat:
                return x
        if model.is_plain:
            values = self._vertex_values(weight)
            if values.min() < to_beat:
                return model.domain.total * (np.arange(values.size) == values.argmin())
        return None

    def finish(self, outcome: Outcome) -> Outcome:
        model, x = self.model, outcome.point
        if outcome.duals is None:
            return outcome
        value, gradient = model.loss.evaluate(x)
        value += model.surcharge(x)
        duals, gap = outcome.duals(gradient + model.slope(x))
        if self._solver.is_centred:  # the offset that the data share drowns their own gradient
            gradient = self._solver.loss.gradient(x) + model.loss.linear
            gap = outcome.duals(gradient + model.slope(x))[1]
        outcome = replace(outcome, value=value, duals=duals)
        weight = model.squares_weight
        if weight is None:
            return outcome
        if self.is_convex:
            return replace(outcome, bound=value - gap)
        curvature = self._curvature(x, weight) if outcome.status == OPTIMAL else None
        if curvature == _CONVEX:
            return replace(outcome, bound=value - gap)
        if curvature == _CONCAVE:
            return replace(outcome, bound=self._vertex_values(weight).min())
        return self.with_bound(outcome, gap)

    def _vertex_values(self, weight: Array | float) -> Array:
        loss, solver = self.model.loss, self._solver
        values = solver.vertex_values(loss.linear - self.model.domain.total * weight)
        return values + solver.value_at_zero + loss.constant

    def _curvature(self, x: Array, weight: Array | float) -> str | None:
        """Whether the objective is convex on the simplex's plane, or concave on all its edges.

        In the second case some vertex is optimal; it is looked for only where x is a vertex.
        """
        dim, loss = x.size, self._solver.loss
        weights = np.broadcast_to(weight, dim)
        at_vertex = self.model.is_plain and np.count_nonzero(x) == 1
        if dim == 1:
            return _CONVEX
        if at_vertex and (self._solver.diagonal <= weights).all():
            return _CONCAVE
        may_be_convex = hessian.largest_rank(self.model.loss) >= np.count_nonzero(weights) - 1
        if dim > _MAX_PROOF_DIM or not (at_vertex or may_be_convex):
            return None
        curvature = hessian.whole(loss, dim) - np.diag(2 * weights)
        along_edges = curvature.diagonal() + curvature.diagonal()[:, None] - 2 * curvature
        if at_vertex and along_edges.max() <= 0:
            return _CONCAVE
        sizes = self._solver.diagonal + 2 * weights
        pivot = sizes.argmin()
        on_plane = (
            curvature - curvature[pivot] - curvature[pivot, :, None] + curvature[pivot, pivot]
        )
        return _CONVEX if may_be_convex and is_semidefinite(on_plane, 1e-5 * sizes) else None
