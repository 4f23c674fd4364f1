"""Steps over the Dantzig set, a polytope whose rows are formed only when they bind."""

from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.errors import EmptyDantzigSet, NoSolution
from cvxsimplex.core.inputs import Array, dense
from cvxsimplex.core.limits import Limits, Multipliers
from cvxsimplex.core.model import GradientBall, Model
from cvxsimplex.core.options import Options
from cvxsimplex.core.quadratic import LeastSquares, Quadratic
from cvxsimplex.core.result import USER_LIMIT, Outcome
from cvxsimplex.solvers import hessian
from cvxsimplex.solvers.active_set import ActiveSet
from cvxsimplex.solvers.polytope_step import PolytopeStep


class DantzigStep(PolytopeStep):
    """Adds the rows of the gradient ball to the limits as they are violated."""

    description = "active set, with the Dantzig set's rows added as needed"

    def __init__(self, model: Model, options: Options, near: Array | None = None) -> None:
        assert model.ball is not None
        self.model, self.options, self._convex_face = model, options, None
        self.rows = GradientRows(model.ball.risk, model.domain, options)
        self._restrict(self.rows.first_rows(), self.rows.fit if near is None else near)

    @property
    def ball(self) -> GradientBall:
        assert self.model.ball is not None
        return self.model.ball

    def adopt(self, model: Model) -> bool:
        old, new = self.ball.risk, None if model.ball is None else model.ball.risk
        if new is None or new.terms != old.terms or model.domain != self.model.domain:
            return False
        if not (np.array_equal(new.linear, old.linear) and np.array_equal(new.ridge, old.ridge)):
            return False
        radius, self.model, self._convex_face = self.ball.radius, model, None
        self._interior = None
        nearly_binding = np.abs(new.gradient(self._last)[self._chosen]) > 0.7 * radius
        self._restrict(self._chosen[nearly_binding], self._last)
        return True

    def _restrict(self, chosen: Array, near: Array) -> None:
        model, radius = self.model, self.ball.radius
        self._chosen, self._last = chosen, near
        self._is_exact = radius <= self.rows.rounding
        if self._is_exact:
            rows = self.rows.row_space[0]
            lower = upper = rows @ self.rows.fit
        else:
            rows, offset = self.rows.take(chosen)
            lower, upper = -radius - offset, radius - offset
        limits = (model.limits or Limits.none(model.domain.dim)).with_rows(rows, lower, upper)
        self._solver = ActiveSet(model.loss, model.domain, limits, near)

    def interior(self) -> Array:
        return super().interior() if self._is_exact else self.rows.fit

    def minimize(self, slope: Array | float) -> Outcome:
        rows, radius = self.rows, self.ball.radius
        if self._is_exact and rows.radius_at(rows.fit) > 1e3 * rows.rounding:
            raise self._empty()
        while True:
            try:
                outcome = super().minimize(slope)
            except NoSolution as failure:
                if failure.status == USER_LIMIT:
                    raise
                raise self._empty(failure) from None
            self._last = outcome.point
            violated = rows.violated(outcome.point, radius, self._chosen)
            if self._is_exact or not violated.size:
                chosen = None if self._is_exact else self._chosen
                return replace(outcome, duals=partial(self._multipliers, outcome.duals, chosen))
            if (
                self.options.expired
                and rows.radius_at(rows.fit) <= radius
                and not self.model.limits
            ):
                return Outcome(rows.fit, self.model.objective(rows.fit), USER_LIMIT)
            self.options.require_time()
            self._restrict(np.append(self._chosen, violated), outcome.point)

    def _multipliers(self, of_limits: Any, chosen: Array | None, gradient: Array) -> Any:
        found, gap = of_limits(gradient)
        return self._with_ball(found, chosen), gap

    def _with_ball(self, found: Multipliers, chosen: Array | None) -> Multipliers:
        """Move the multipliers of the rows `chosen`, or of the row space, to the ball."""
        own = 0 if self.model.limits is None else len(self.model.limits.rows)
        if chosen is None:
            basis, curvatures = self.rows.row_space
            ball = (found.rows[own:] / curvatures) @ basis
        else:
            ball = np.bincount(chosen, found.rows[own:], found.reduced.size)
        return Multipliers(found.total, found.reduced, found.rows[:own], ball)

    def _empty(self, failure: NoSolution | None = None) -> NoSolution:
        (least, ball), radius = self.rows.least_radius, self.ball.radius
        if least < radius and failure is not None:
            if failure.certificate is not None:
                chosen = None if self._is_exact else self._chosen
                failure.certificate = self._with_ball(failure.certificate, chosen)
            return failure
        slope = self.rows.risk.gradient(ball) - self.rows.risk.gradient(0 * ball)
        unused = np.zeros(0 if self.model.limits is None else len(self.model.limits.rows))
        certificate = Multipliers(-slope.min(), slope - slope.min(), unused, ball)
        return EmptyDantzigSet(radius, least, certificate=certificate)


class GradientRows:
    """The risk's gradient as rows, of which only a few are ever formed."""

    def __init__(self, risk: Quadratic, domain: SimplexDomain, options: Options) -> None:
        self.risk, self.domain, self._options = risk, domain, options
        self.fit = ActiveSet(risk, domain, None).minimize(risk.linear, options.with_grace())[0]
        options.require_time()
        self._offset = risk.gradient(np.zeros(domain.dim))
        norms = np.sqrt(hessian.diagonal(risk, domain.dim))
        self.rounding = 1e-13 * (np.abs(self._offset).max() + norms.max() * (norms @ self.fit))
        self._known: dict[int, Array] = {}

    def radius_at(self, x: Array) -> float:
        return float(np.abs(self.risk.gradient(x)).max())

    def first_rows(self) -> Array:
        return np.flatnonzero(self.fit)

    def take(self, chosen: Array) -> tuple[Array, Array]:
        """The gradient's entries `chosen`, as rows and offsets."""
        new = np.array([j for j in chosen if j not in self._known], dtype=np.intp)
        self._known |= zip(new, hessian.rows(self.risk, new, self.domain.dim))
        rows = np.reshape([self._known[j] for j in chosen], (-1, self.domain.dim))
        return rows, self._offset[chosen]

    def violated(self, x: Array, radius: float, chosen: Array) -> Array:
        """The worst few of the violated rows that are not yet `chosen`."""
        excess = np.abs(self.risk.gradient(x)) - radius * (1 + 1e-10) - 10 * self.rounding
        excess[chosen] = 0.0
        worst = np.argsort(-excess)[: max(20, chosen.size // 2)]
        return worst[excess[worst] > 0]

    @cached_property
    def row_space(self) -> tuple[Array, Array]:
        """The Hessian's eigenvectors of nonzero curvature, as rows, and those curvatures."""
        terms = [(w, t) for w, t in self.risk.terms if isinstance(t, LeastSquares) and w > 0]
        if 0 < hessian.largest_rank(self.risk) < self.domain.dim and len(terms) == len(
            self.risk.terms
        ):
            root = np.vstack([np.sqrt(2 * w) * dense(term.operator.matrix) for w, term in terms])
            _, singular, basis = np.linalg.svd(root, full_matrices=False)
            kept = singular > 1e-10 * singular.max()
            return basis[kept], singular[kept] ** 2
        curvatures, basis = np.linalg.eigh(hessian.whole(self.risk, self.domain.dim))
        kept = curvatures > 1e-13 * curvatures.max()
        return basis.T[kept], curvatures[kept]

    @cached_property
    def least_radius(self) -> tuple[float, Array]:
        """min ‖∇risk‖∞ over the simplex, as a linear programme, and its rows' multipliers.

        Two more entries, t and its complement, sum to one: the radius is t times an upper bound.
        """
        dim, total, most = self.domain.dim, self.domain.total, self.radius_at(self.fit)
        if most <= 1e3 * self.rounding:
            return 0.0, np.zeros(dim)
        pair = np.append(np.zeros(dim), [1.0, 1.0])[None]
        base = Limits.none(dim + 2).with_rows(pair, np.array([total]), np.array([total]))
        chosen, z = self.first_rows(), np.append(self.fit, [total, 0.0])
        chosen = np.union1d(chosen, self.violated(self.fit, 0.0, chosen[:0]))
        signs = np.sign(self.risk.gradient(self.fit)[chosen])
        while True:
            rows, offset = self.take(chosen)
            rows = np.column_stack(
                [signs[:, None] * rows, np.tile([-most / total, 0], (chosen.size, 1))]
            )
            limits = base.with_rows(rows, np.full(chosen.size, -np.inf), -signs * offset)
            solver = ActiveSet(Quadratic(), SimplexDomain(dim + 2, 2 * total), limits, z)
            cost = 1.0 * (np.arange(dim + 2) == dim)
            z, _ = solver.minimize(cost, self._options.with_grace())
            self._options.require_time()
            radius = most * z[dim] / total
            violated = self.violated(z[:dim], radius * (1 + 1e-9), chosen[:0])
            if not violated.size:
                prices = solver.form.multipliers(*solver.state(), cost)[0].rows[1:]
                ball = np.bincount(chosen, signs * prices, dim)
                return self.radius_at(z[:dim]), ball / (np.abs(ball).sum() or 1.0)
            chosen = np.append(chosen, violated)
            signs = np.append(signs, np.sign(self.risk.gradient(z[:dim])[violated]))
