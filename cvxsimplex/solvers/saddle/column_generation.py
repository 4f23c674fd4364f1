"""Solving a `SaddleProgramme` over a working set of its columns, since solutions are sparse.

The other columns rest on a bound. The central path is followed on the working set in stages of
falling tolerance. After each stage, one product with A prices all the columns. If some would move,
they join, and the path is taken up again from a mixture of an early point and a cold start; the
early point alone would be too near the boundary. After a late stage, the bounds that hold are
guessed from the multipliers, and the solution is made exact on that face.

A later solve, with another c, first tries the last face, and then starts from the early point.
"""

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.options import Options
from cvxsimplex.solvers.saddle.face import solve_exactly
from cvxsimplex.solvers.saddle.interior_point import InteriorPoint, follow_path, room, well_inside
from cvxsimplex.solvers.saddle.programme import SaddleProgramme

_STAGES = (1e-1, 1e-3, 1e-6, 1e-9, 1e-11)  # tolerances
_LAST_EARLY_STAGE = 1
_WARMTH = 0.75  # the early point's share in a restart
_MAX_RUNS = 60  # of a stage
_FACE_ROUNDS = 4
_WARM_FACE_ROUNDS = 2

_CHEAP_STEP = 2e6  # operations, up to which all the columns are used at once
_CHEAP_DENSE_STEP = 5e7  # the same where every column has curvature, so that many may move
_FIRST_COLUMNS = 48
_LEAST_BATCH = 24  # of columns that join together, if so many would move
_NEAR_MISSES = 4  # beside as many again as would move; the next y may well want them
_GROWTH = 1 / 2  # of the working set in one batch
_GROWTH_AFTER_FAILURE = 2


class ColumnGeneration:
    """`resting` is z with each column on the bound where it is likeliest to stay, or NaN.

    Attributes:
        programme: Between solves, only its `constant` may change.
        nearly_exact: The last v of a late stage that converged, on its guessed face.
    """

    def __init__(
        self, programme: SaddleProgramme, resting: Array, guess: Array | None = None
    ) -> None:
        """`guess` is the solution of a programme like this one."""
        self.programme = programme
        n_rows = len(programme.A)
        self._resting = np.append(np.nan_to_num(resting), np.zeros(n_rows))
        self._is_fixed = programme.lower == programme.upper
        self._resting[self._is_fixed] = programme.lower[self._is_fixed]
        self._is_working = np.append(np.isnan(resting), np.ones(n_rows, dtype=bool))
        self._is_working &= ~self._is_fixed
        self._solution = guess
        self._has_first_columns = False
        self.nearly_exact: Array | None = None
        self._early_point: InteriorPoint | None = None  # with an entry for every variable

    def solve(self, options: Options) -> Array:
        """The exact v. Raises `Declined` if the method fails, as it does where there is none."""
        if self._is_fixed.all():
            return self._resting
        exact = None
        if self._solution is not None:
            exact = solve_exactly(self.programme, self._solution, _WARM_FACE_ROUNDS)
        if exact is None and not self._has_first_columns:
            self._choose_first_columns()
            self._has_first_columns = True
        self._solution = self._by_stages(options) if exact is None else exact
        return self._solution

    def _choose_first_columns(self) -> None:
        """Those that a guess uses, and those of most merit under its y or under a rough one.

        The rough y is one ascent step from where all the columns share the weight.
        """
        programme = self.programme
        n_rows, n_columns = programme.A.shape
        side = n_columns if programme.H is not None else min(n_rows, n_columns)
        may_be_dense = programme.H is None and np.median(programme.diagonal[:n_columns]) > 0
        cheap = _CHEAP_DENSE_STEP if may_be_dense else _CHEAP_STEP
        if side * side * max(n_rows, n_columns) <= cheap:
            self._is_working = ~self._is_fixed
            return
        if (guess := self._solution) is not None:
            self._is_working |= (guess != self._resting) & ~self._is_fixed
            self._admit(self._merits(guess), _LEAST_BATCH)
            return
        v = well_inside(programme, _first_distances(programme))
        step_sizes = 1 / (programme.diagonal + n_rows)  # u is of order one, and y of 1 / n_rows
        ascended = np.clip(v - step_sizes * programme.residual(v), programme.lower, programme.upper)
        v[n_columns:] = ascended[n_columns:]
        self._admit(self._merits(v), _FIRST_COLUMNS)

    def _by_stages(self, options: Options) -> Array:
        stage = 0 if self._early_point is None else _LAST_EARLY_STAGE
        reduced, point = self._restart()
        for _ in range(_MAX_RUNS):
            point, has_converged = follow_path(reduced, point, _STAGES[stage], options)
            v = self._with_resting(point.v)
            is_early = stage <= _LAST_EARLY_STAGE
            if is_early:
                self._early_point = self._in_full(point) if has_converged else None
            # A working set may be too small to be feasible. The y that grew shows what it lacks.
            if self._admit_improving(v, _GROWTH if has_converged else _GROWTH_AFTER_FAILURE):
                stage = min(stage, _LAST_EARLY_STAGE) if has_converged else 0
                reduced, point = self._restart()
                continue
            if not is_early:
                guess = self._with_resting(_on_guessed_face(reduced, point))
                self.nearly_exact = guess if has_converged else self.nearly_exact
                if (exact := solve_exactly(self.programme, guess, _FACE_ROUNDS)) is not None:
                    return exact
            stage += 1
            if not has_converged or stage == len(_STAGES):
                break
        raise Declined("the interior-point method found no exact solution")

    def _merits(self, v: Array) -> Array:
        """How fast the objective falls as each resting column moves; −∞ for the others."""
        F = self.programme.residual(v)
        merits = np.where(self._resting == self.programme.lower, -F, F)
        return np.where(self._is_working | self._is_fixed, -np.inf, merits)

    def _admit_improving(self, v: Array, growth: float) -> bool:
        """Take in the best of the columns that would move, and say whether there are any."""
        merits = self._merits(v)
        n_improving = int(np.count_nonzero(merits > 0))
        if n_improving:
            n_working = np.count_nonzero(self._is_working[: self.programme.n_columns])
            most = max(_LEAST_BATCH, int(growth * n_working))
            self._admit(merits, min(most, 2 * n_improving + _NEAR_MISSES))
        return n_improving > 0

    def _admit(self, merits: Array, count: int) -> None:
        best = np.argpartition(-merits, min(count, merits.size - 1))[:count]
        self._is_working[best[merits[best] > -np.inf]] = True

    def _with_resting(self, working: Array) -> Array:
        v = self._resting.copy()
        v[self._is_working] = working
        return v

    def _in_full(self, point: InteriorPoint) -> InteriorPoint:
        multipliers = np.zeros((2, self._resting.size))
        multipliers[:, self._is_working] = point.multipliers
        return InteriorPoint(self._with_resting(point.v), multipliers)

    def _restart(self) -> tuple[SaddleProgramme, InteriorPoint]:
        """The programme on the working set, and a point to start from."""
        is_working = self._is_working
        reduced = self.programme.restrict(is_working, self._resting)
        cold = InteriorPoint.first(reduced, _first_distances(reduced))
        if (early := self._early_point) is None:
            return reduced, cold
        v = _WARMTH * early.v[is_working] + (1 - _WARMTH) * cold.v
        multipliers = _WARMTH * early.multipliers[:, is_working] + (1 - _WARMTH) * cold.multipliers
        return reduced, InteriorPoint(v, multipliers)


def _first_distances(programme: SaddleProgramme) -> Array:
    """In a scaled programme, the weights of a simplex sum to about one, and so do the y."""
    n_rows, n_columns = programme.A.shape
    return np.repeat([1 / max(n_columns, 1), 1 / max(n_rows, 1)], [n_columns, n_rows])


def _on_guessed_face(programme: SaddleProgramme, point: InteriorPoint) -> Array:
    """The point, with each entry on the bound that is nearer than that bound's multiplier."""
    at_lower, at_upper = room(programme, point.v) < point.multipliers
    return np.where(at_lower, programme.lower, np.where(at_upper, programme.upper, point.v))
