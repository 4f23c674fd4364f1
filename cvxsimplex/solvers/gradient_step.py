"""The convex step by projected gradients: for the spectraplex, and for very dense vectors."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from cvxsimplex.core.domains import inner
from cvxsimplex.core.errors import EmptyDantzigSet, NoSolution, OutOfTime
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.limits import Multipliers
from cvxsimplex.core.model import Model
from cvxsimplex.core.options import Options
from cvxsimplex.core.quadratic import LeastSquares, Quadratic
from cvxsimplex.core.result import INACCURATE, INFEASIBLE, NOT_FOUND, OPTIMAL, USER_LIMIT, Outcome
from cvxsimplex.solvers import projected_gradient as pg
from cvxsimplex.solvers import side_conditions as side
from cvxsimplex.solvers.model_step import ModelStep
from cvxsimplex.solvers.projectors import Projector
from cvxsimplex.solvers.row_sizes import stiffness

_MOST_UNFINISHED = 20  # rounds of the augmented Lagrangian that run out of steps
_FEASIBLE = 1e-10  # a violation this small, as a distance relative to the total, is none


class GradientStep(ModelStep):
    """Each step stops on a duality gap. Side conditions enter by an augmented Lagrangian."""

    description = "projected gradient"

    def __init__(self, model: Model, options: Options, near: Array | None = None) -> None:
        super().__init__(model, options)
        self._x = model.domain.centre() if near is None else near
        self._project = Projector(model.domain)
        self._stride: float | None = None
        self._conditions = side.conditions_of(model)
        self._is_feasible = not self._conditions
        self._gap = np.inf
        has_pull = isinstance(model.loss, Quadratic) and model.loss.terms
        if near is None and self._project.tracks and has_pull and not self._conditions:
            self._x = self._project.low_rank_start(model.loss.gradient(self._x))

    def adopt(self, model: Model) -> bool:
        if not model.has_set_of(self.model):
            return False
        self.model = model
        self.__dict__.pop("scale", None)
        return True

    @cached_property
    def scale(self) -> float:
        """How much the objective varies over the domain."""
        model, domain = self.model, self.model.domain
        far, centre = domain.random_point(np.random.default_rng(0)), domain.centre()
        slope = model.loss.gradient(centre)
        spread = np.linalg.norm(slope - centre * (inner(slope, centre) / inner(centre, centre)))
        bend = abs(model.loss.value((far + centre) / 2) - model.loss.value(centre))
        own = abs(model.surcharge(far) - model.surcharge(centre))
        return float(max(spread * domain.total, bend if np.isfinite(bend) else 0.0, own)) or 1.0

    def solve(self, at: Array | None) -> Outcome:
        slope = self.model.slope(at)

        def linearised(x: Array) -> tuple[float, Array]:
            value, gradient = self.model.loss.evaluate(x)
            return (
                (value, gradient)
                if np.ndim(slope) == 0
                else (value + inner(slope, x), gradient + slope)
            )

        return self._outcome(self._minimize(linearised))

    def _whole(self, x: Array) -> tuple[float, Array]:
        value, gradient = self.model.loss.evaluate(x)
        return value + self.model.surcharge(x), gradient + self.model.slope(x)

    def shortcut(self) -> Array | None:
        """Gradient steps on the whole objective reach a fixed point of the convex step sooner."""
        self._minimize(self._whole)
        return self._x

    def escape(self, stationary: Outcome, seed: int) -> Array | None:
        kept = self._x, self._gap, [condition.multiplier for condition in self._conditions]
        other = self.random_point(np.random.default_rng(seed))
        self._move_to(stationary.point + 0.01 * (other - stationary.point))
        status = self._minimize(self._whole)
        if status == OPTIMAL and self.model.objective(self._x) < stationary.value - 10 * self.noise:
            return self._x
        self._move_to(kept[0])
        self._gap = kept[1]
        for condition, multiplier in zip(self._conditions, kept[2]):
            condition.multiplier = multiplier
        return None

    def within_size(self, size: int, start: Array) -> Outcome:
        """A local minimum among the points with at most `size` nonzero weights."""
        self._project = Projector(self.model.domain, size)
        self._x, self._stride = self._project.restart_at(start), None
        return self._outcome(self._minimize(self._whole))

    def _move_to(self, x: Array) -> None:
        self._x, self._project.frame = x, None

    def _outcome(self, status: str) -> Outcome:
        model, weights = self.model, self._project.weights
        self._x = (self._x + self._x.conj().T) / 2
        value = model.objective(self._x)
        self.noise = self._enough(value) + (1e-8 if self._conditions else 1e-14) * self.scale
        # Where the data fits exactly, weights that should be zero only tend to it.
        size = np.count_nonzero(weights > (1e-9 if self._conditions else 1e-6) * model.domain.total)
        if 0 < size < np.count_nonzero(weights):
            own, frame = model.domain.factor(self._x)
            own = np.where(own >= np.sort(own)[-min(size, own.size)], own, 0.0)
            cleaned = model.domain.compose(own * (model.domain.total / own.sum()), frame)
            if (rise := model.objective(cleaned) - value) <= 0.01 * self.noise:
                self._x, value, self._gap = cleaned, value + rise, self._gap + rise
        duals = [condition.multiplier for condition in self._conditions], self._gap
        return Outcome(self._x, value, status, duals=duals)

    def _enough(self, value: float) -> float:
        """The duality gap at which to stop."""
        least = 1e-4 * self.scale
        least *= self._softness if abs(value) < least else 1.0
        return self.options.tol * float(np.clip(abs(value), least, self.scale))

    @cached_property
    def _softness(self) -> float:
        """The share of `scale` that is left without a few rows far heavier than the rest."""
        return min(1.0, 300 / stiffness(self.model.loss, self.model.domain))

    def _minimize(self, evaluate: pg.Evaluate) -> str:
        if not self._conditions:
            return self._status(self._descend(evaluate))
        self._find_feasible()
        fallback, weight, before = self._x, 20 * self.scale / self.model.domain.total**2, np.inf
        slack = 1e-3 if not np.ndim(self._conditions[0].multiplier) else 0.0
        n_unfinished = 0
        for _ in range(200):

            def lagrangian(x: Array, weight: float = weight) -> tuple[float, Array]:
                (value, gradient), own = evaluate(x), side.penalty(self._conditions, weight, x)
                return value + own[0], gradient + own[1]

            converged = self._descend(lagrangian, slack * self.scale, max_steps=3000)
            violation = self._update_multipliers(weight)
            if violation <= _FEASIBLE and converged and slack <= self.options.tol:
                return OPTIMAL
            n_unfinished += not converged
            if (
                self.options.expired
                or weight > 1e12 * self.scale
                or n_unfinished > _MOST_UNFINISHED
            ):
                break
            if violation > before / 3 and violation > _FEASIBLE:
                weight *= 3
            slack, before = min(violation, slack or np.inf) / 10, violation
        if violation > 1e-7:
            if self._project.max_size is not None:
                raise NoSolution(NOT_FOUND, "No point of that rank was found that is feasible.")
            self._move_to(fallback)
        return self._status(False)

    def _update_multipliers(self, weight: float) -> float:
        """Return the distance to feasibility and complementarity that the update shows."""
        squared = 0.0
        for condition in self._conditions:
            price = condition.price_at(self._x, weight)
            change, condition.multiplier = price - condition.multiplier, price
            squared += inner(change, change) * condition.stretch / weight**2
        return float(np.sqrt(squared)) / self.model.domain.total

    def _status(self, converged: bool) -> str:
        return OPTIMAL if converged else USER_LIMIT if self.options.expired else INACCURATE

    def _descend(self, evaluate: pg.Evaluate, slack: float = 0.0, max_steps: int = 30_000) -> bool:
        loss, total = self.model.loss, self.model.domain.total
        is_squares = (
            isinstance(loss, Quadratic) and _is_sum_of_squares(loss) and self.model.is_plain
        )

        def is_done(now: pg.Iterate) -> bool:
            enough = max(self._enough(now.value), slack)
            if (
                is_squares
                and self.is_convex
                and now.value <= (exact := 0.01 * self.options.tol**2 * self.scale)
                and now.value <= exact * self._softness
            ):
                self._gap = now.value
                return True
            # No gap is smaller than about the gradient's pull times the move, so look only late.
            pull = now.moved / now.stride * total
            if self._project.max_size is not None:
                return pull <= enough
            if pull > 3 * enough and np.isfinite(pull):
                return False
            self._gap = self._project.gap(now.point, now.gradient, enough)
            return self._gap <= enough

        now, self._gap = pg.begin(evaluate, self._x, self._stride), np.inf
        # A projection's rounding moves the value by this much, which an exact fit drives to zero.
        noise = 1e-15 * (np.linalg.norm(now.gradient) * total if is_squares else self.scale)
        now, converged = pg.descend(
            evaluate, self._project, now, is_done, self.options, max_steps, noise
        )
        self._x, self._stride = now.point, now.stride
        return converged

    def _find_feasible(self) -> None:
        """Minimise the violation alone. Its residual proves that a set is empty."""
        if self._is_feasible:
            return
        ball = self._conditions[-1] if self.model.ball is not None else None
        if self._separate() > 0:
            certificate = self._farkas()
            if len(self._conditions) > 1 or not isinstance(ball, side.Ball):
                message = "No point meets all the constraints."
                raise NoSolution(INFEASIBLE, message, certificate=certificate)
            asked = ball.radius
            for _ in range(40):  # Newton's method, from below
                gain = self._separate() / (ball.nuclear(ball.price_at(self._x, 1.0)) or 1.0)
                ball.radius += max(gain, 0.0)
                if gain <= 1e-5 * ball.radius:
                    break
            least = np.abs(self.model.domain.decompose(ball.image(self._x))[0]).max()
            ball.radius = asked
            raise EmptyDantzigSet(asked, least, certificate=certificate)
        self._is_feasible = True

    def _separate(self) -> float:
        conditions, total = self._conditions, self.model.domain.total

        def is_done(now: pg.Iterate) -> bool:
            if now.value <= (_FEASIBLE * total) ** 2 / 2:
                return True
            enough = now.value / 10
            near = now.moved / now.stride * total <= 3 * enough
            return near and self._project.gap(now.point, now.gradient, enough) <= enough

        def violation(x: Array) -> tuple[float, Array]:
            return side.penalty(conditions, 1.0, x)

        now, _ = pg.descend(
            violation, self._project, pg.begin(violation, self._x), is_done, self.options
        )
        self._x = now.point
        if now.value <= (10 * _FEASIBLE * total) ** 2:
            return 0.0
        if self.options.expired:
            raise OutOfTime
        return side.separation(
            conditions, self._x, [own.price_at(self._x, 1.0) for own in conditions]
        )

    def _multipliers(self, gradient: Array, level: float, prices: list[Array]) -> Multipliers:
        """From the Lagrangian's gradient, the trace's share of it, and the conditions' prices."""
        model = self.model
        reduced = gradient - level * model.domain.centre() * (model.domain.dim / model.domain.total)
        ball = prices[-1] if model.ball is not None else None
        weighted = [own.weights * price for own, price in zip(self._conditions, prices)]
        rows = np.concatenate([[], *weighted[: len(model.equalities)]])
        return Multipliers(-level, reduced, rows, ball)

    def _farkas(self) -> Multipliers:
        """The residuals at the least violation, as multipliers that contradict each other."""
        domain = self.model.domain
        prices = [own.price_at(self._x, 1.0) for own in self._conditions]
        slope = side.pulled_back(self._conditions, prices)
        return self._multipliers(slope, domain.lowest(slope) / domain.total, prices)

    def finish(self, outcome: Outcome) -> Outcome:
        (prices, gap), x, model = outcome.duals, outcome.point, self.model
        gradient = self._whole(x)[1] + side.pulled_back(self._conditions, prices)
        level = inner(gradient, x) / model.domain.total
        outcome = replace(outcome, duals=self._multipliers(gradient, level, prices))
        if self._project.max_size is not None:
            return outcome
        if not (self.is_convex and model.is_plain and outcome.status == OPTIMAL):
            # The steps' own gap was taken at other multipliers, or at another tangent.
            gap = level * model.domain.total - model.domain.lowest(gradient)
            gap -= side.slackness(self._conditions, x, prices)
        if self.is_convex:
            return replace(outcome, bound=outcome.value - gap)
        weight = model.squares_weight
        if model.is_plain and model.loss.is_linear and np.ndim(weight) == 0 and weight:
            # Both terms are least at the same vertex.
            linear = model.domain.lowest(model.loss.gradient(x)) + model.loss.constant
            return replace(outcome, bound=linear - weight * model.domain.total**2)
        return self.with_bound(outcome, gap)


def _is_sum_of_squares(loss: Quadratic) -> bool:
    plain = all(isinstance(term, LeastSquares) and weight > 0 for weight, term in loss.terms)
    return plain and not np.any(loss.linear) and not loss.constant
