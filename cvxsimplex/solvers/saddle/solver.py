"""The choice between the two methods for a `SaddleProgramme`.

Without curvature, pivots are the faster while the basis is small, and from any nearby solution.
The interior-point method takes over where they give up, and takes every other programme.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.options import Options
from cvxsimplex.solvers.saddle.column_generation import ColumnGeneration
from cvxsimplex.solvers.saddle.pivoting import MAX_BASIS, Pivoting
from cvxsimplex.solvers.saddle.programme import SaddleProgramme

_LARGEST_COLD_BASIS = 48
_CHEAP_PIVOT = 3e4  # entries of A, up to which pivots are the faster whatever the basis


class SaddleSolver:
    """Between solves, only the costs of the programme's columns may change.

    `resting` is z with each column on the bound where it is likeliest to stay, or NaN. `guess` is
    the solution of a programme like this one.
    """

    def __init__(self, programme: SaddleProgramme, resting: Array, guess: Array | None) -> None:
        self.programme = programme
        self._resting = resting
        self._last = guess
        self._is_linear = programme.H is None and not programme.diagonal.any()
        self._pivoting: Pivoting | None = None

    @cached_property
    def columns(self) -> ColumnGeneration:
        return ColumnGeneration(self.programme, self._resting, self._last)

    def proposals(self, options: Options) -> Iterator[Array]:
        """Solutions v, for as long as the caller finds them wanting."""
        if self._is_linear and (v := self._by_pivots(options)) is not None:
            self._last = v
            yield v
        self._pivoting = None
        self.columns.programme = self.programme
        self._last = self.columns.solve(options)
        yield self._last

    def _by_pivots(self, options: Options) -> Array | None:
        programme = self.programme
        is_cold = self._last is None and programme.A.size > _CHEAP_PIVOT
        if self._pivoting is None:
            start = np.nan_to_num(self._resting) if self._last is None else self._last
            self._pivoting = Pivoting(programme, start[: programme.n_columns])
        v = self._pivoting.solve(programme, _LARGEST_COLD_BASIS if is_cold else MAX_BASIS, options)
        if v is None and is_cold:
            self._last = np.clip(self._pivoting.v, programme.lower, programme.upper)
        return v
