"""The constraints that a `Problem` can have beside its domain."""

from dataclasses import dataclass, replace
from typing import TypeAlias, final

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Indices, Mask
from cvxsimplex.core.counts import Counts
from cvxsimplex.core.losses import Loss
from cvxsimplex.core.operators import Operator
from cvxsimplex.core.quadratic import Quadratic


@dataclass(frozen=True, eq=False)
class Trades:
    """The term rows @ |x − holdings| of some linear rows, as in a limit on turnover."""

    holdings: Array
    rows: Array


@final
@dataclass(frozen=True, eq=False)
class LinearConstraints:
    """lower ≤ x ≤ upper and row_lower ≤ rows @ x + trades ≤ row_upper, for a vector x."""

    lower: Array
    upper: Array
    rows: Array
    row_lower: Array
    row_upper: Array
    trades: Trades | None = None

    @classmethod
    def none(cls, dim: int) -> "LinearConstraints":
        """Those that every point of a simplex meets."""
        no_limits = np.empty(0)
        return cls(np.zeros(dim), np.full(dim, np.inf), np.empty((0, dim)), no_limits, no_limits)

    @property
    def bounds(self) -> tuple[Array, Array]:
        return self.lower, self.upper

    @property
    def is_equality(self) -> Mask:
        """For each row."""
        return self.row_lower == self.row_upper

    def with_rows(self, rows: Array, lower: Array, upper: Array) -> "LinearConstraints":
        trades = self.trades
        if trades is not None:
            trades = replace(trades, rows=np.vstack([trades.rows, np.zeros(rows.shape)]))
        return replace(
            self,
            rows=np.vstack([self.rows, rows]),
            row_lower=np.append(self.row_lower, lower),
            row_upper=np.append(self.row_upper, upper),
            trades=trades,
        )

    def only_rows(self, is_kept: Mask) -> "LinearConstraints":
        trades = self.trades
        return replace(
            self,
            rows=self.rows[is_kept],
            row_lower=self.row_lower[is_kept],
            row_upper=self.row_upper[is_kept],
            trades=None if trades is None else replace(trades, rows=trades.rows[is_kept]),
        )

    def restrict(self, support: Indices, rest: Array | None = None) -> "LinearConstraints":
        """Those on the entries in `support`, when the others are zero, or as in `rest`."""
        trades = self.trades
        taken: Coefficients = 0.0 if rest is None else self.rows @ rest
        if trades is not None:
            outside = np.abs(trades.holdings if rest is None else trades.holdings - rest)
            outside[support] = 0.0
            taken = taken + trades.rows @ outside
            trades = Trades(trades.holdings[support], trades.rows[:, support])
        return LinearConstraints(
            self.lower[support],
            self.upper[support],
            self.rows[:, support],
            self.row_lower - taken,
            self.row_upper - taken,
            trades,
        )


@final
@dataclass(frozen=True, eq=False)
class LossLimit:
    """loss(x) ≤ 0, for a vector x. The level is in the loss's constant."""

    loss: Loss

    def restrict(self, support: Indices) -> "LossLimit":
        return LossLimit(self.loss.restrict(support))


@final
@dataclass(frozen=True, eq=False)
class GradientBall:
    """The Dantzig condition ‖∇risk(x)‖ ≤ radius, in the ℓ∞ or the spectral norm."""

    risk: Quadratic
    radius: float


@final
@dataclass(frozen=True, eq=False)
class ExactMeasurements:
    """operator(x) = target, for an operator that is never formed as rows."""

    operator: Operator
    target: Array


@final
@dataclass(frozen=True)
class MaxSize:
    """At most `size` weights are nonzero, and each of those is at least `min_weight`."""

    size: int
    min_weight: float = 0.0

    def is_met_by(self, weights: Array) -> bool:
        nonzero = weights[weights != 0]
        are_large_enough = not self.min_weight or bool((nonzero >= self.min_weight).all())
        return nonzero.size <= self.size and are_large_enough


Constraint: TypeAlias = (
    LinearConstraints | LossLimit | GradientBall | ExactMeasurements | MaxSize | Counts
)
