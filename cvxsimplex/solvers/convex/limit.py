"""The solver for min f under a limit g ≤ 0, such as one on volatility, tracking error or CVaR.

It searches on t, the reciprocal of the limit's multiplier. A *trial* minimises g + t f, and its g
rises with t. Each trial proves the lower bound f + g / t.

Once two trials lie on either side of the limit, the segment between their points has one where
g = 0. That point is feasible, and the search ends when its value meets the best bound. The next t
is the rate −dg / df along the segment:

- At that point, for a quadratic g. It is exact as soon as both ends are on one face.
- From end to end otherwise. That is the cutting-plane step, which is finite on a linear programme.
"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import brentq

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import LossLimit
from cvxsimplex.core.errors import Declined, NoSolution
from cvxsimplex.core.losses import Loss
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.convex.base import ProblemSolver
from cvxsimplex.solvers.convex.norm import NormSolver
from cvxsimplex.solvers.convex.sequence import SequenceSolver, Subproblems, weighted

_MAX_LIMITS = 2  # their searches nest, so each multiplies the work
_COLD_FACTOR = 4.0  # on t, in the first move toward the limit; each later move squares it
_WARM_FACTOR = 1.05
_FAR_FACTOR = 100  # from here a rising t suggests a slack limit, and a falling one tries 0
_MAX_FACTOR = 1e10
_MAX_TRIALS = 60
_CONVERGED = 1e-12  # of the terms that the Lagrangian sums
_CLEARLY_OVER = 1e-7  # of the limit's level
_SHARE_ROUNDING = 1e-15  # of the way along the segment
_DIFFERENCE = 1e-3  # of the segment: the step for a rate at one point


@dataclass(frozen=True)
class _Trial:
    """A finished solution of min g + t f, and its f and g."""

    solution: Solution
    t: float
    objective: float
    excess: float

    @property
    def dual_value(self) -> float:
        return self.objective + self.excess / self.t if self.t else -math.inf


class LimitSolver(SequenceSolver):
    description = "a search on a limit's multiplier"
    accepts = (*NormSolver.accepts, LossLimit)

    _last_t: float | None = None

    @classmethod
    def inner_kinds(cls) -> tuple[type[ProblemSolver], ...]:
        return *NormSolver.inner_kinds(), NormSolver, LimitSolver

    @classmethod
    def why_not(cls, problem: Problem) -> str | None:
        if not 1 <= len(problem.find_all(LossLimit)) <= _MAX_LIMITS:
            return f"the native route takes at most {_MAX_LIMITS} limits on losses"
        return super().why_not(problem)

    def minimize_convex(self, problem: Problem) -> tuple[Solution, float]:
        limit = problem.find_all(LossLimit)[-1]
        others = tuple(part for part in problem.constraints if part is not limit)
        search = _Search(replace(problem, constraints=others), limit.loss, self.subproblems)
        solution, magnitude, self._last_t = search.run(self._last_t)
        return solution, magnitude


class _Search:
    def __init__(self, unlimited: Problem, excess: Loss, subproblems: Subproblems) -> None:
        self._unlimited = unlimited
        self._excess = excess
        self._subproblems = subproblems
        self._level = abs(excess.value(np.zeros(unlimited.domain.dim)))
        self._within: _Trial | None = None
        self._beyond: _Trial | None = None

    def run(self, last_t: float | None) -> tuple[Solution, float, float]:
        """The solution, the size of its terms, and its t, which is infinite at a slack limit."""
        if last_t == math.inf and (slack := self._without_limit()) is not None:
            return slack
        is_warm = last_t is not None and last_t < math.inf
        t = last_t if last_t is not None and is_warm else self._first_t()
        factor = _WARM_FACTOR if is_warm else _COLD_FACTOR
        may_be_slack = last_t != math.inf
        while factor < _MAX_FACTOR:
            is_within = self._try(t)
            if self._within is not None and self._beyond is not None:
                return self._refine()
            if is_within and factor > _FAR_FACTOR and may_be_slack:
                may_be_slack = False
                if (slack := self._without_limit()) is not None:
                    return slack
            t = t * factor if is_within else t / factor * (factor < _FAR_FACTOR)
            factor *= factor
        raise Declined("the search on a limit's multiplier found none")

    def _first_t(self) -> float:
        """The ratio of g's room under the limit to f's variation, both at the least g."""
        self._try(0.0)
        assert self._within is not None
        x = self._within.solution.point
        slopes = np.abs(self._unlimited.loss.gradient(x))
        variation = slopes @ np.abs(x) or slopes.max()
        return -self._within.excess / (variation or abs(self._within.objective) or 1.0) or 1.0

    def _try(self, t: float) -> bool:
        """Make a trial the end of the bracket on its side, and say whether it meets the limit."""
        solution = self._solve(weighted(self._excess, t, self._unlimited))
        x = solution.point
        trial = _Trial(solution, t, self._unlimited.objective(x), self._excess.value(x))
        if trial.excess <= 0:
            self._within = trial
        elif t == 0:
            if solution.lower_bound > _CLEARLY_OVER * self._level:
                raise NoSolution(Status.INFEASIBLE, "No point meets a limit on a loss.")
            raise Declined("no point clearly meets a limit, or misses it")
        else:
            self._beyond = trial
        return trial.excess <= 0

    def _solve(self, problem: Problem) -> Solution:
        solution = self._subproblems.solve(problem)
        return self._subproblems.solver.finish(solution)

    def _without_limit(self) -> tuple[Solution, float, float] | None:
        """The result, if the problem without the limit has a solution that meets it."""
        try:
            solution = self._solve(self._unlimited)
        except Declined:
            return None
        x = solution.point
        if self._excess.value(x) > 0:
            return None
        assert solution.multipliers is not None
        multipliers = replace(solution.multipliers, limits=(*solution.multipliers.limits, 0.0))
        magnitude = abs(solution.value) + np.abs(self._unlimited.loss.gradient(x)) @ np.abs(x)
        return replace(solution, multipliers=multipliers), magnitude, math.inf

    def _refine(self) -> tuple[Solution, float, float]:
        sides: list[bool] = []
        for _ in range(_MAX_TRIALS):
            within = self._within
            beyond = self._beyond
            assert within is not None and beyond is not None
            origin = within.solution.point
            direction = beyond.solution.point - origin
            x = self._crossing(origin, direction)
            value = self._unlimited.objective(x)
            best = max(within, beyond, key=lambda trial: trial.dual_value)
            magnitude = abs(value) + self._level / best.t
            if value - best.dual_value <= _CONVERGED * magnitude:
                break
            t = _rate(beyond.excess - within.excess, beyond.objective - within.objective)
            is_one_sided = len(sides) > 1 and sides[-1] == sides[-2]
            if isinstance(self._excess, Quadratic) and not is_one_sided:
                local = self._rate_at(x, _DIFFERENCE * direction)
                t = local if within.t < local < beyond.t else t
            if not within.t < t < beyond.t:
                break  # only rounding is left, as the gap will show
            sides.append(self._try(t))
        assert best.solution.multipliers is not None
        multipliers = best.solution.multipliers.times(1 / best.t)
        multipliers = replace(multipliers, limits=(*multipliers.limits, 1 / best.t))
        bound = best.dual_value - best.solution.gap / best.t
        return Solution(x, value, lower_bound=bound, multipliers=multipliers), magnitude, best.t

    def _crossing(self, origin: Array, direction: Array) -> Array:
        def excess(share: float) -> float:
            return self._excess.value(origin + share * direction)

        is_end_on_limit = excess(1.0) <= 0  # by rounding
        share = 1.0 if is_end_on_limit else brentq(excess, 0.0, 1.0, xtol=_SHARE_ROUNDING)
        return origin + share * direction

    def _rate_at(self, x: Array, step: Array) -> float:
        objective = self._unlimited.objective
        excess = self._excess.value
        return _rate(excess(x + step) - excess(x - step), objective(x + step) - objective(x - step))


def _rate(rise_in_excess: float, rise_in_objective: float) -> float:
    return -rise_in_excess / rise_in_objective if rise_in_objective < 0 else math.inf
