"""The sparsest point that is as good, and as feasible, as a conic solver's answer."""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np

from cvxsimplex.conic import polish
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.repair import repair_rows
from cvxsimplex.core.arrays import Array, Mask
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.convex.base import CLEAR_GAIN

_VIOLATION_SLACK = 100  # times the solver's accuracy
_NONCONVEX_VIOLATION = 1e-7  # what the penalty method leaves in any case
_EXACT_ROWS = 1e-10
_MAX_SOLVES = 3  # the boldest guesses at the zeros, which are worth another solve each


class Cleaner:
    """Tries ever more cautious guesses at the zeros. Points are in the program's scaled units."""

    def __init__(
        self, program: Program, solution: Solution, accuracy: float, objective_tolerance: float
    ) -> None:
        self._program = program
        self._raw = cast(Array, solution.solver_state)
        self._duals = solution.duals or []
        self._worst_value = solution.value + CLEAR_GAIN * objective_tolerance
        self._worst_violation = max(
            program.violation(self._raw),
            _VIOLATION_SLACK * accuracy,
            _NONCONVEX_VIOLATION if program.nonconvex_constraints else 0.0,
        )

    def sparsest(
        self, solve_with_zeros: Callable[[Mask], Array | None] | None
    ) -> tuple[Array, bool]:
        """The point, and whether its linear rows hold exactly."""
        program = self._program
        guesses = list(self._guesses())
        for number, (zeros, level) in enumerate(guesses):
            point, is_exact = self._cleaned(self._raw, zeros, level)
            if is_exact and self._is_as_good(point):
                return point, True
            may_gain = (
                number < _MAX_SOLVES and zeros.any() and not program.geometry.is_integer.any()
            )
            if may_gain and solve_with_zeros and (raw := solve_with_zeros(zeros)) is not None:
                point, is_exact = self._cleaned(raw, zeros, level)
                if is_exact and self._is_as_good(point):
                    return point, True
        return self._cleaned(self._raw, *guesses[-1])

    def _guesses(self) -> Iterator[tuple[Mask, float]]:
        program = self._program
        units = program.units
        multipliers = (
            np.abs(program.geometry.system.bound_multipliers(self._duals))
            * units
            / program.objective_unit
        )
        if all(dual is None for dual in self._duals):  # then any small weight may be a zero
            multipliers += np.inf
        return polish.zero_guesses(program.geometry, self._raw * units, units, multipliers)

    def _cleaned(self, raw: Array, zeros: Mask, level: float) -> tuple[Array, bool]:
        geometry = self._program.geometry
        units = self._program.units
        point = polish.clip_to_sets(geometry, raw * units, zeros, level)
        point, violation = repair_rows(geometry, point, units)
        return point / units, violation <= _EXACT_ROWS

    def _is_as_good(self, point: Array) -> bool:
        if not self._program.objective(point) <= self._worst_value:
            return False
        return self._program.violation(point) <= self._worst_violation
