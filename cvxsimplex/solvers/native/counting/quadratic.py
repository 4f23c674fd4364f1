"""A `Problem` with `Counts` under a quadratic loss, solved from rows of its Hessian."""

import math
from collections.abc import Callable
from functools import cache, cached_property, partial
from itertools import combinations
from typing import cast

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.constraints import LossLimit
from cvxsimplex.core.counts import SLACK, Box
from cvxsimplex.core.penalties import EuclideanNorm
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Form, Quadratic
from cvxsimplex.core.solution import Multipliers, Solution
from cvxsimplex.solvers.native.counting.supports import NativeSupports, unless_infeasible
from cvxsimplex.solvers.outer.supports.problem import LocalModel
from cvxsimplex.solvers.qp import hessian
from cvxsimplex.solvers.qp.active_set import ActiveSet
from cvxsimplex.solvers.qp.batch_kernel import minimize_each

_ROUNDING = 1e-13  # of the terms that a quadratic sums
_MAX_ENUMERATED = 3000  # supports
_MAX_ENUMERATED_DIM = 80  # each support costs the kernel a pass over all the entries
_WORK_PER_BOX = 2.0
_WORK_PER_BOX_IF_PLAIN = 5.0
_MAX_GRAM_DIM = 300  # of the coordinates that can move; more get a working set


def is_quadratic(problem: Problem) -> bool:
    """Whether it has no curved part but its quadratic loss and concave squares."""
    has_others = any(isinstance(part, EuclideanNorm | LossLimit) for part in problem.parts)
    return isinstance(problem.loss, Quadratic) and not has_others


class QuadraticSupports(NativeSupports):
    """The rows of the Hessian are kept. Its solutions on a support have no bound."""

    @property
    def work_per_box(self) -> float:
        return _WORK_PER_BOX_IF_PLAIN if self.is_plain else _WORK_PER_BOX

    @cached_property
    def has_exact_model(self) -> bool:
        """An uncounted coordinate on its bound stays there in the model, but not in a solve."""
        is_bounded = np.isfinite(self.stated.lower) | np.isfinite(self.stated.upper)
        is_bounded[self.counts.places] = False
        return not (is_bounded & (self.implied.lower < self.implied.upper)).any()

    @cached_property
    def _loss(self) -> Quadratic:
        loss = cast(Quadratic, self.problem.loss)
        if not self._is_on_simplex:
            return loss
        return hessian.prepare(loss, self.total)

    @cached_property
    def _hessian(self) -> hessian.CachedRows:
        return hessian.CachedRows(self._loss, self._dim)

    @cached_property
    def _at_zero(self) -> tuple[float, Array]:
        return self._loss.value_and_gradient(np.zeros(self._dim))

    def _tolerance(self) -> float:
        x = np.abs(self.relaxed.point)
        of_squares = (np.sqrt(np.abs(self._hessian.diagonal)) @ x) ** 2
        of_penalty = self.concavity.max() * x.sum() ** 2
        return _ROUNDING * (of_squares + np.abs(self._at_zero[1]) @ x + of_penalty)

    def enumerated(self) -> Solution | None:
        if not self.is_plain or self.limit is None:
            return None
        size = self.limit.size
        is_small = (
            self._dim <= _MAX_ENUMERATED_DIM and math.comb(self._dim, size) <= _MAX_ENUMERATED
        )
        if not is_small:
            return None
        places = np.array(list(combinations(range(self._dim), size)))
        supports = np.zeros((len(places), self._dim), dtype=bool)
        np.put_along_axis(supports, places, True, axis=1)
        total = self.total
        gram = total * self._hessian.rows(np.arange(self._dim))
        linear = self._at_zero[1]
        points = minimize_each(gram, np.tile(linear, (len(supports), 1)), supports=supports)
        gradients = points @ gram + linear
        values = np.einsum("ij,ij->i", points, gradients + linear) / 2
        levels = np.einsum("ij,ij->i", points, gradients)
        gaps = levels - np.where(supports, gradients, np.inf).min(axis=1)
        x = total * points[values.argmin()]
        value = self.problem.objective(x)
        # Gram matrices lose digits, so only differences are taken from them.
        bound = value + total * float((values - gaps).min() - values.min())
        return Solution(x, value, history=[value], lower_bound=bound)

    def solve_on(self, support: Indices, is_final: bool = True) -> Solution | None:
        if not self.is_plain:
            return super().solve_on(support, is_final)
        if not support.size:
            return None
        value_at_zero, gradient_at_zero = self._at_zero
        gram = self._hessian.rows(support).take(support, axis=1)
        linear = gradient_at_zero[support]
        weights = self.total * minimize_each(self.total * gram, linear[None])[0]
        value = value_at_zero + weights @ (gram @ weights / 2 + linear)
        return Solution(np.bincount(support, weights, self._dim), value)

    def solve_on_box(self, box: Box) -> Solution | None:
        moving = np.flatnonzero(box.lower < box.upper)
        x = np.where(box.lower < box.upper, 0.0, box.lower)
        if not 0 < moving.size <= _MAX_GRAM_DIM or x.sum() >= (1 - SLACK) * self.total:
            return self.solve_within(box)
        rest = x if x.any() else None
        at_rest, gradient = self._at_zero if rest is None else self._loss.value_and_gradient(rest)
        gram = self._hessian.rows(moving).take(moving, axis=1)
        linear = gradient[moving]
        loss = Quadratic(((0.5, Form(gram)),), linear=linear, constant=at_rest)
        solve = partial(self._minimize, self._restricted(loss, box, moving, rest))
        if (found := unless_infeasible(solve)) is None:
            return None
        weights, multipliers = found
        x[moving] = weights
        value = at_rest + weights @ (gram @ weights / 2 + linear) + self.problem.penalty(x)
        return Solution(x, value, solver_state=multipliers)

    def local_model(self, solution: Solution) -> LocalModel:
        x = solution.point
        support = np.flatnonzero(x)
        if support.size > _MAX_GRAM_DIM or solution.multipliers is not None:
            loss = self._loss if solution.multipliers is None else self.problem.loss
            return self._model(solution, loss.gradient(x), self._hessian)
        gradient = x[support] @ self._hessian.rows(support) + self._at_zero[1]
        return self._model(solution, gradient, self._hessian)

    def _minimize(self, restricted: Problem) -> tuple[Array, Callable[[], Multipliers | None]]:
        if not (restricted.is_convex and self._is_on_simplex):
            found = self._solve(restricted)
            return found.point, lambda: found.multipliers
        loss = cast(Quadratic, restricted.loss)
        active_set = ActiveSet(restricted)
        weights, _ = active_set.minimize(loss.linear, self.options)
        rule = active_set.multiplier_rule()
        return weights, cache(lambda: rule(loss.gradient(weights))[0])
