"""Minimising f(x) + a / t, where t is affine in x, by solves that differ only in a linear term.

With a multiplier μ for the equation t = d · x + offset, the problem falls apart:

    q(μ) = min over x of [f(x) − μ (d · x + offset)]  +  min over 0 < t ≤ ceiling of [μ t + a / t]

Each q(μ) is a lower bound. The t of the first part rises with μ, and that of the second,
√(a / μ), falls. The search brackets the μ at which they meet, and then alternates between the
secant rule and the slope of the chord of f. The chord is exact where f is linear in t, and the
minimiser is then a mixture of the two ends of the bracket.
"""

import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from scipy.optimize import brentq

from cvxsimplex.core.arrays import Array, Coefficients
from cvxsimplex.core.majorant import Majorant
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.convex.base import CLEAR_GAIN

_MAX_SOLVES = 100
_MAX_GROWTH = 16  # of the multiplier in one step, while there is no bracket
_CLOSED_BRACKET = 1e-12  # its width, relative to the multiplier
_ROUNDING = 1e-14  # of the bound
_EXACT = 0.01  # of the tolerance: a gap that no mixture could improve on
_ROOT_TOLERANCE = 1e-15  # about the least that SciPy allows
_TINY = 1e-300


class LinearStepper(Protocol):
    problem: Problem
    objective_tolerance: float

    def minimize_linear(self, linear: Coefficients) -> Solution: ...


@dataclass(frozen=True)
class _Probe:
    """The minimiser of f − multiplier · t, with the values of f and t there."""

    multiplier: float
    solution: Solution
    f: float
    t: float


def best_denominator(weight: float, ceiling: float, multiplier: Coefficients) -> Array:
    """argmin multiplier · t + weight / t over 0 < t ≤ ceiling, for a positive weight."""
    return np.minimum(np.sqrt(weight / np.maximum(multiplier, _TINY * weight)), ceiling)


def least_cost(weight: float, ceiling: float, multiplier: Coefficients) -> Array:
    """min multiplier · t + weight / t over 0 < t ≤ ceiling."""
    if weight == 0:
        return np.minimum(multiplier, 0.0) * ceiling
    t = best_denominator(weight, ceiling, multiplier)
    return multiplier * t + weight / t


class MultiplierSearch:
    """Here f is the solver's convex terms, plus the majorant's linear term and constant."""

    def __init__(self, solver: LinearStepper, majorant: Majorant) -> None:
        self._solver = solver
        self._majorant = majorant
        (self._term,) = majorant.reciprocals

    def run(self, cutoff: float = math.inf) -> Solution:
        """The minimiser and the bound q. The search ends early once q reaches `cutoff`."""
        term = self._term
        multiplier = term.weight / term.typical**2
        low = high = None  # probes whose t is under and over the best denominator
        for n_solves in range(_MAX_SOLVES):
            probe = self._probe(multiplier)
            if probe.solution.status != Status.OPTIMAL:
                return probe.solution
            bound = self._dual_value(probe)
            solution = replace(probe.solution, lower_bound=bound)
            tolerance = CLEAR_GAIN * self._solver.objective_tolerance + _ROUNDING * abs(bound)
            is_solved = self._primal_value(probe.f, probe.t) <= bound + _EXACT * tolerance
            if is_solved or term.weight == 0 or bound >= cutoff - tolerance:
                break
            if probe.t < self._best_denominator(multiplier):
                low = probe
            else:
                high = probe
            if low is None or high is None:
                multiplier = self._towards_bracket(probe)
                continue
            point, value = self._best_mixture(low, high)
            is_closed = high.multiplier - low.multiplier <= _CLOSED_BRACKET * multiplier
            if value <= bound + tolerance or is_closed:
                return replace(solution, point=point, value=self._solver.problem.objective(point))
            multiplier = self._by_chord(low, high) if n_solves % 2 else self._by_secant(low, high)
        return solution

    def _probe(self, multiplier: float) -> _Probe:
        linear = self._majorant.linear
        solution = self._solver.minimize_linear(linear - multiplier * self._term.direction)
        x = solution.point
        convex_value = solution.value - self._solver.problem.nonconvex_value(x)
        f = convex_value + float(np.sum(linear * x)) + self._majorant.constant
        return _Probe(multiplier, solution, f, self._term.denominator(x))

    def _best_denominator(self, multiplier: float) -> float:
        return float(best_denominator(self._term.weight, self._term.ceiling, multiplier))

    def _dual_value(self, probe: _Probe) -> float:
        in_t = float(least_cost(self._term.weight, self._term.ceiling, probe.multiplier))
        return probe.f - probe.multiplier * probe.t + in_t

    def _primal_value(self, f: float, t: float) -> float:
        return f + self._term.weight / t if t > 0 else math.inf

    def _towards_bracket(self, probe: _Probe) -> float:
        """The multiplier for which the probe's t is the best, which lies on the other side."""
        matching = self._term.weight / probe.t**2 if probe.t > 0 else math.inf
        return min(matching, _MAX_GROWTH * probe.multiplier)

    def _best_mixture(self, low: _Probe, high: _Probe) -> tuple[Array, float]:
        """The best point between two probes if f is linear there, and a bound on its value."""
        best_t = self._best_denominator(_chord_slope(low, high))
        share = float(np.clip((best_t - low.t) / max(high.t - low.t, _TINY), 0, 1))
        point = (1 - share) * low.solution.point + share * high.solution.point
        f = (1 - share) * low.f + share * high.f
        return point, self._primal_value(f, low.t + share * (high.t - low.t))

    def _by_chord(self, low: _Probe, high: _Probe) -> float:
        return float(np.clip(_chord_slope(low, high), low.multiplier, high.multiplier))

    def _by_secant(self, low: _Probe, high: _Probe) -> float:
        """The multiplier, if t were linear in it between the probes; it is piecewise linear."""
        ends = low.multiplier, high.multiplier

        def mismatch(multiplier: float) -> float:
            t = float(np.interp(multiplier, ends, [low.t, high.t]))
            return t - self._best_denominator(multiplier)

        return brentq(mismatch, *ends, xtol=_TINY, rtol=_ROOT_TOLERANCE, disp=False)


def _chord_slope(low: _Probe, high: _Probe) -> float:
    return (high.f - low.f) / max(high.t - low.t, _TINY)
