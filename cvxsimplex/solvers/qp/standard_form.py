"""The simplex and its linear constraints, as the equality rows and the box that the kernel takes.

    x = base + unit · (the sum of each entry's segments),   rows @ z = rhs,   lower ≤ z ≤ upper

The variables z are one slack for each linear row, then the segments. An entry has one segment, from
its lower bound to its upper one, or two where its holding lies between them. On each segment
|x − holding| is linear, so trading costs and limits on turnover are too.

Row 0 sums the segments. Row i + 1 says that slack i equals linear row i, less its value at `base`,
and divided by its largest coefficient. The slack's bounds are that row's limits.
"""

from dataclasses import dataclass

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Indices
from cvxsimplex.core.constraints import LinearConstraints
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.problem import Problem, Trading
from cvxsimplex.core.solution import Multipliers
from cvxsimplex.core.status import Status

_BOUND_TOLERANCE = 1e-13  # of the total: by so much, the bounds may contradict it or each other


@dataclass(frozen=True, eq=False)
class _Segments:
    """The first segment of every entry, and then the second segments, in the units of x.

    Attributes:
        rows: The coefficients of the linear rows.
        rows_at_base: Their values when all segments are zero.
    """

    owner: Indices
    widths: Array
    rows: Array
    rows_at_base: Array
    cost: Coefficients = 0.0

    def split_at_holdings(self, trading: Trading, base: Array) -> "_Segments":
        kinks = trading.holdings - base
        split = np.flatnonzero((kinks > 0) & (kinks < self.widths))
        owner = np.concatenate([self.owner, split])
        widths = np.concatenate([self.widths, self.widths[split] - kinks[split]])
        widths[split] = kinks[split]
        # The derivative of |x − holding| on each segment.
        signs = np.concatenate([np.where(kinks > 0, -1.0, 1.0), np.ones(split.size)])
        return _Segments(
            owner,
            widths,
            rows=self.rows[:, owner] + signs * trading.rows[:, owner],
            rows_at_base=self.rows_at_base + trading.rows @ np.abs(kinks),
            cost=signs * trading.rates[owner],
        )


class StandardForm:
    """The constraints and the trading cost of one problem, in z.

    Attributes:
        base: The lower bounds of x.
        unit: The power of two nearest to the total, which scales without rounding.
        owner: For each segment, its entry of x.
        has_kinks: Whether some entry has two segments.
        cost: For each segment, the rate at which the trading cost changes along it.
        row_scale: The divisor of each linear row.

    Raises:
        NoSolution: If the bounds alone leave no point of the simplex.
    """

    def __init__(self, problem: Problem) -> None:
        total = problem.domain.total
        self.constraints = constraints = problem.linear_constraints
        self.dim = problem.domain.dim
        self.base = constraints.lower
        self.unit: float = 2.0 ** round(np.log2(total))
        self.n_slacks = len(constraints.rows)

        segments = _whole_entries(constraints, total)
        if problem.trading is not None:
            segments = segments.split_at_holdings(problem.trading, self.base)
        self.owner = segments.owner
        self.cost = segments.cost
        self.has_kinks = self.owner.size > self.dim
        self.n_variables = self.n_slacks + self.owner.size

        self.row_scale = np.abs(segments.rows).max(axis=1)
        self.row_scale[self.row_scale == 0] = 1.0
        self.rows = np.zeros((1 + self.n_slacks, self.n_variables))
        self.rows[0, self.n_slacks :] = 1.0
        self.rows[1:, self.n_slacks :] = segments.rows / self.row_scale[:, None]
        np.fill_diagonal(self.rows[1:], -1.0)
        self.rhs = np.zeros(1 + self.n_slacks)
        self.rhs[0] = max(total - self.base.sum(), 0.0) / self.unit

        slack_lower = (constraints.row_lower - segments.rows_at_base) / self.row_scale
        slack_upper = (constraints.row_upper - segments.rows_at_base) / self.row_scale
        self.lower = np.zeros(self.n_variables)
        self.lower[: self.n_slacks] = slack_lower / self.unit
        self.upper = np.concatenate([slack_upper, segments.widths]) / self.unit

    def point(self, variables: Indices, z: Array) -> Array:
        """The x for which these variables, all the slacks first, are z, and the others are zero."""
        n_slacks = self.n_slacks
        segments = variables[n_slacks:] - n_slacks if n_slacks else variables
        x: Array = np.bincount(self.owner[segments], z[n_slacks:] * self.unit, self.dim)
        x += self.base
        return np.minimum(x, self.constraints.upper, out=x)

    def gradient_in_z(self, gradient: Array) -> Array:
        """That of a function with this gradient in x, plus the trading cost."""
        of_owners = gradient[self.owner] if self.has_kinks else gradient
        of_segments = (of_owners + self.cost) * self.unit
        if not self.n_slacks:
            return of_segments
        return np.concatenate([np.zeros(self.n_slacks), of_segments])

    def row_multipliers(self, basis: Indices, gradient_in_z: Array) -> Array:
        """The λ for which the reduced gradient, gradient − λ @ rows, is zero on the basis."""
        return np.linalg.solve(self.rows[:, basis].T, gradient_in_z[basis])

    def multipliers(self, z: Array, basis: Indices, gradient: Array) -> tuple[Multipliers, float]:
        """The multipliers at a solution z with this gradient in x, and their duality gap."""
        gradient_in_z = self.gradient_in_z(gradient)
        row_multipliers = self.row_multipliers(basis, gradient_in_z)
        reduced = gradient_in_z - row_multipliers @ self.rows
        is_held_by_bound = np.where(reduced > 0, z == self.lower, z == self.upper)
        # Every variable lies within rhs[0] of zero, which limits what rounding can hide.
        gap = float(np.abs(reduced[~is_held_by_bound]).sum() * 2 * self.rhs[0])
        of_bounds = np.where(is_held_by_bound, reduced, 0.0)
        return self.multipliers_in_x(row_multipliers, of_bounds), gap

    def multipliers_in_x(self, of_rows: Array, of_bounds: Array) -> Multipliers:
        """Those of the problem, from those of the equality rows and of the bounds on z."""
        unscaled = of_bounds / self.unit
        of_slacks = unscaled[: self.n_slacks]
        of_segments = unscaled[self.n_slacks :]
        # An entry's lower bound is that of its first segment, and its upper bound that of its last.
        of_first = of_segments[: self.dim]
        of_last = of_first.copy()
        of_last[self.owner[self.dim :]] = of_segments[self.dim :]
        return Multipliers(
            total=-of_rows[0] / self.unit,
            reduced_gradient=np.maximum(of_first, 0.0) + np.minimum(of_last, 0.0),
            rows=-of_slacks / self.row_scale,
        )


def _whole_entries(constraints: LinearConstraints, total: float) -> _Segments:
    """One segment for each entry, if the bounds leave some point of the simplex."""
    base = constraints.lower
    if not np.isfinite(base).all():
        message = "An infinite limit is on the wrong side."
        raise NoSolution(Status.INFEASIBLE, message, is_proved=True)
    widths = constraints.upper - base
    above_base = total - base.sum()
    if min(widths.min(), above_base, widths.sum() - above_base) < -_BOUND_TOLERANCE * total:
        raise _bounds_conflict(constraints, total)
    rows = constraints.rows
    return _Segments(np.arange(base.size), np.maximum(widths, 0.0), rows, rows @ base)


def _bounds_conflict(constraints: LinearConstraints, total: float) -> NoSolution:
    lower = constraints.lower
    upper = constraints.upper
    if (crossed := np.flatnonzero(lower > upper)).size:
        message = f"The lower bound of entry {crossed[0]} is above its upper bound."
        return NoSolution(Status.INFEASIBLE, message)
    if lower.sum() > total:
        sign = 1.0
        message = f"The lower bounds sum to {lower.sum():.12g}, above the total {total:.12g}."
    else:
        sign = -1.0
        message = f"The upper bounds sum to {upper.sum():.12g}, under the total {total:.12g}."
    certificate = Multipliers(sign, np.full(lower.size, sign), np.zeros(len(constraints.rows)))
    return NoSolution(Status.INFEASIBLE, message, certificate=certificate)
