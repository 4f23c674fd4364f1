"""The solver for an objective f + w ‖u‖, where u is affine, as in mean less volatility.

Since ‖u‖ is the minimum over r of ‖u‖² / 2r + r / 2, the solution minimises

    w ‖u‖² / 2 + r f

at the radius r that equals its own ‖u‖. Along one face of a quadratic programme with a linear f,
‖u‖² is affine in r². So the secant method on those squares ends exactly, once it is on that face.

Where ‖u‖ ≤ r, the vector u / r is a dual point, and the norm's duality gap is w ‖u‖ (1 − ‖u‖ / r).
"""

import math
from dataclasses import replace

from cvxsimplex.core.domains import WholeSpace
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.loss_sum import LossSum
from cvxsimplex.core.penalties import EuclideanNorm
from cvxsimplex.core.piecewise import Piecewise
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.convex.base import ProblemSolver
from cvxsimplex.solvers.convex.newton import NewtonSolver
from cvxsimplex.solvers.convex.sequence import SequenceSolver, weighted

_MAX_STEPS = 40
_WINDOW = 1e-10  # by which ‖u‖ may fall short of r, relatively
_INTO_WINDOW = 1 + _WINDOW / 4  # times the secant's root, so that rounding leaves ‖u‖ under r
_EXACT_FIT = 1e-5  # of the norm at the centre; under it the kink at u = 0 may be the solution
_LEAP = 100  # the factor on r² where the secant points nowhere, or to zero


class NormSolver(SequenceSolver):
    description = "a search on a norm's value"
    accepts = (*NewtonSolver.accepts, Quadratic, Piecewise, EuclideanNorm)

    @classmethod
    def inner_kinds(cls) -> tuple[type[ProblemSolver], ...]:
        return *NewtonSolver.inner_kinds(), NewtonSolver

    @classmethod
    def why_not(cls, problem: Problem) -> str | None:
        if len(problem.find_all(EuclideanNorm)) != 1:
            return "the native route takes one Euclidean norm"
        return super().why_not(problem)

    def minimize_convex(self, problem: Problem) -> tuple[Solution, float]:
        (norm,) = problem.find_all(EuclideanNorm)
        rest = problem.without(EuclideanNorm)
        half_squares = LossSum.of(norm.squares).times(norm.weight / 2)
        centre = problem.domain.centre()
        is_free = isinstance(problem.domain, WholeSpace)  # then the centre may be in other units
        at_centre = (is_free and norm.length(0 * centre)) or norm.length(centre) or 1.0
        last_point = self.subproblems.last_point
        radius = at_centre if last_point is None else norm.length(last_point)
        secant = _Secant()
        for _ in range(_MAX_STEPS):
            if radius < _EXACT_FIT * at_centre:
                break
            solution = self.subproblems.solve(weighted(half_squares, radius, rest))
            length = norm.length(solution.point)
            if (1 - _WINDOW) * radius <= length <= radius:
                return self._finished(problem, solution, norm.weight * length, length, radius)
            radius = _INTO_WINDOW * math.sqrt(secant.next(radius**2, length**2))
        raise Declined("a norm is too near zero, where it has a kink")

    def _finished(
        self, problem: Problem, solution: Solution, of_norm: float, length: float, radius: float
    ) -> tuple[Solution, float]:
        finished = self.subproblems.solver.finish(solution)
        assert finished.multipliers is not None
        value = problem.objective(solution.point)
        gap = finished.gap / radius + of_norm * (1 - length / radius)
        multipliers = finished.multipliers.times(1 / radius)
        finished = replace(finished, value=value, lower_bound=value - gap, multipliers=multipliers)
        return finished, abs(value) + of_norm


class _Secant:
    """Seeks the s = r² at which ‖u‖² is s. The ratio of ‖u‖² to s falls as s grows."""

    def __init__(self) -> None:
        self._last: tuple[float, float] | None = None
        self._low = 0.0
        self._high = math.inf

    def next(self, s: float, squared_length: float) -> float:
        if squared_length > s:
            self._low = s
        else:
            self._high = s
        guess = squared_length
        if self._last is not None and s != self._last[0]:
            slope = (squared_length - self._last[1]) / (s - self._last[0])
            guess = s + (squared_length - s) / (1 - slope) if slope < 1 else math.inf
        guess = max(guess, min(squared_length, s / _LEAP))  # the face may end before the root
        self._last = s, squared_length
        if self._low <= guess <= self._high and guess < math.inf:
            return guess
        if self._high == math.inf:
            return _LEAP * s
        return math.sqrt(self._low * self._high) or s / _LEAP
