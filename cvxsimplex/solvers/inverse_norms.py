"""The inverse ℓ₂ and ℓ∞ penalties, through convex solves that differ only in a linear term."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from cvxsimplex.core.inputs import Array
from cvxsimplex.core.model import Model
from cvxsimplex.core.result import OPTIMAL, USER_LIMIT, Outcome
from cvxsimplex.solvers.cccp import Step
from cvxsimplex.solvers.exact_step import ExactStep


@dataclass(frozen=True)
class _Probe:
    """The minimiser of f − price · t, with the values of f and t there."""

    price: float
    outcome: Outcome
    t: float


@dataclass(frozen=True)
class Reciprocal:
    """The convex problem min f(x) + a / t − b · t, where t = direction · x + offset ≤ top.

    `step` minimises the convex f plus a linear term, and reports f. The multiplier of the
    equation for t is found by a bracketing search.
    """

    step: ExactStep
    direction: Array
    offset: float
    a: float
    b: float = 0.0
    top: float = np.inf

    def least_cost(self, price: Array | float) -> Array:
        """min price · t + a / t − b · t over 0 < t ≤ top."""
        if self.a == 0:
            return np.minimum(price - self.b, 0.0) * self.top
        t = self._wanted(price)
        return (price - self.b) * t + self.a / t

    def _wanted(self, price: Array | float) -> Array:
        return np.minimum(np.sqrt(self.a / np.maximum(price - self.b, 1e-300 * self.a)), self.top)

    def _total(self, f: float, t: float) -> float:
        if self.a and t <= 0:
            return np.inf
        return f + (self.a / t if self.a else 0.0) - self.b * t

    def solve(self, price: float, cutoff: float = np.inf) -> tuple[Outcome, float]:
        """The minimiser, with its dual bound, and the multiplier.

        Once that bound reaches `cutoff` the search ends, and the value is infinite.
        """
        low = high = None
        for attempt in range(100):
            outcome = self.step.minimize(-price * self.direction)
            probe = _Probe(price, outcome, float(self.direction @ outcome.point + self.offset))
            bound = outcome.value - price * probe.t + float(self.least_cost(price))
            noise = 10 * self.step.noise + 1e-14 * abs(bound)
            if bound >= cutoff - noise and outcome.status == OPTIMAL:
                return replace(outcome, value=np.inf, bound=bound), price
            value = self._total(outcome.value, probe.t)
            if value <= bound + 0.01 * noise or self.a == 0 or outcome.status != OPTIMAL:
                break
            low, high = (probe, high) if probe.t < self._wanted(price) else (low, probe)
            if low is None or high is None:
                matching = self.a / probe.t**2 if probe.t > 0 else np.inf
                price = self.b + min(matching, 16 * (price - self.b))
                continue
            # f can be linear between two probes; their best mixture is then the minimiser.
            chord = (high.outcome.value - low.outcome.value) / max(high.t - low.t, 1e-300)
            share = np.clip((self._wanted(chord) - low.t) / max(high.t - low.t, 1e-300), 0, 1)
            point = (1 - share) * low.outcome.point + share * high.outcome.point
            f = (1 - share) * low.outcome.value + share * high.outcome.value
            value = self._total(f, low.t + share * (high.t - low.t))
            if value <= bound + noise or high.price - low.price <= 1e-12 * price:
                outcome = replace(outcome, point=point)
                break
            price = (
                np.clip(chord, low.price, high.price) if attempt % 2 else self._secant(low, high)
            )
        proved = bound if outcome.status == OPTIMAL else None
        return replace(outcome, value=value, bound=proved), price

    def _secant(self, low: _Probe, high: _Probe) -> float:
        """The multiplier, if t were linear in it between the probes; it is piecewise linear."""

        def miss(price: float) -> float:
            return np.interp(price, [low.price, high.price], [low.t, high.t]) - self._wanted(price)

        return brentq(miss, low.price, high.price, xtol=1e-300, rtol=1e-15, disp=False)


def minimize_peak(model: Model, step: ExactStep) -> Outcome:
    """The global minimum with a / max(x) − b · max(x): the best over each choice of the peak.

    `step` is for the model without that term. Most choices are ruled out by the multipliers of
    its own solution, or by a single solve at the best choice's multiplier.
    """
    assert model.peak is not None
    (a, b), dim, total = model.peak, model.domain.dim, model.domain.total
    plain = step.minimize(0.0)
    reduced = plain.duals(model.loss.gradient(plain.point))[0].reduced.clip(0)
    if model.limits is not None:  # above a positive floor, the multipliers say less than this
        reduced = np.where(model.limits.lower > 0, 0.0, reduced)
    problem = Reciprocal(step, np.empty(0), 0.0, a, b, total)
    bounds = plain.value + problem.least_cost(reduced)
    best = replace(plain, value=model.objective(plain.point))
    peak, price = plain.point.argmax(), b + a / plain.point.max() ** 2
    history, status = [], plain.status
    for j in np.lexsort((reduced, -plain.point)):
        if step.options.expired:
            status = USER_LIMIT
            break
        if bounds[j] >= best.value - 10 * step.noise:
            continue
        at_j = replace(problem, direction=1.0 * (np.arange(dim) == j))
        found, its_price = at_j.solve(price, best.value)
        if found.bound is None:
            status = USER_LIMIT
        else:
            bounds[j] = max(bounds[j], found.bound)
        if found.value < best.value:
            best, price, peak = found, its_price, j
            history.append(best.value)
    gradient = model.loss.gradient(best.point) - price * (np.arange(dim) == peak)
    value = model.objective(best.point)
    bound = float(bounds.min()) if plain.status == OPTIMAL else None
    duals = best.duals and best.duals(gradient)[0]
    return Outcome(best.point, value, status, history or [value], bound, duals)


class InverseSquaresStep(Step):
    """Majorises weight / ‖x‖² by weight / (2⟨at, x⟩ − ‖at‖²)."""

    is_convex = False

    def __init__(self, model: Model, convex_step: ExactStep) -> None:
        self.model, self._convex = model, convex_step

    def solve(self, at: Array | None) -> Outcome:
        if at is None or not at.any():
            outcome = self._convex.minimize(0.0)
        else:
            weight, squares = self.model.inverse_squares, at @ at
            majorant = Reciprocal(self._convex, 2 * at, -squares, weight)
            outcome, _ = majorant.solve(weight / squares**2)
        value = self.model.objective(outcome.point)
        self.noise = 10 * self._convex.noise + 1e-14 * abs(value)
        return replace(outcome, value=value, bound=None)  # the majorant's is none of ours

    def random_point(self, rng: np.random.Generator) -> Array:
        return self._convex.minimize(-self._tilt * self.model.domain.random_point(rng)).point

    @property
    def _tilt(self) -> float:
        return 2 * self.model.inverse_squares * self.model.domain.dim / self.model.domain.total**4

    def finish(self, outcome: Outcome) -> Outcome:
        x, model = outcome.point, self.model
        gradient = model.loss.gradient(x) - 2 * model.inverse_squares * x / (x @ x) ** 2
        return replace(outcome, duals=outcome.duals and outcome.duals(gradient)[0])
