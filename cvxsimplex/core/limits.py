"""Bounds, linear rows and trades against current holdings, on top of the simplex."""

from dataclasses import dataclass, replace

import numpy as np

from cvxsimplex.core.inputs import Array


@dataclass(frozen=True, eq=False)
class Limits:
    """lower ≤ x ≤ upper and row_lower ≤ rows @ x + trade_rows @ |x − holdings| ≤ row_upper.

    Trading also adds trade_cost · |x − holdings| to the objective. Without holdings, the two
    trade fields are None.
    """

    lower: Array
    upper: Array
    rows: Array
    row_lower: Array
    row_upper: Array
    holdings: Array | None = None
    trade_rows: Array | None = None
    trade_cost: Array | None = None

    @classmethod
    def none(cls, dim: int) -> "Limits":
        no_rows = np.empty(0)
        return cls(np.zeros(dim), np.full(dim, np.inf), np.empty((0, dim)), no_rows, no_rows)

    def cost(self, x: Array) -> float:
        if self.holdings is None:
            return 0.0
        return float(self.trade_cost @ np.abs(x - self.holdings))

    def with_rows(self, rows: Array, lower: Array, upper: Array) -> "Limits":
        trades = None if self.trade_rows is None else np.vstack([self.trade_rows, 0 * rows])
        return replace(
            self,
            rows=np.vstack([self.rows, rows]),
            row_lower=np.append(self.row_lower, lower),
            row_upper=np.append(self.row_upper, upper),
            trade_rows=trades,
        )

    def on(self, support: Array, min_weight: float = 0.0) -> "Limits":
        """The limits on the entries in `support`, when all the others are zero."""
        lower = np.maximum(self.lower[support], min_weight)
        kept = Limits(
            lower, self.upper[support], self.rows[:, support], self.row_lower, self.row_upper
        )
        if self.holdings is None or self.trade_rows is None or self.trade_cost is None:
            return kept
        sold = np.abs(self.holdings)
        sold[support] = 0.0
        used = self.trade_rows @ sold
        return replace(
            kept,
            row_lower=self.row_lower - used,
            row_upper=self.row_upper - used,
            holdings=self.holdings[support],
            trade_rows=self.trade_rows[:, support],
            trade_cost=self.trade_cost[support],
        )


@dataclass(frozen=True)
class Multipliers:
    """Multipliers, such that gradient + total + rowsᵀ · rows − reduced = 0 away from kinks.

    `reduced` is positive at a lower bound and negative at an upper one; an entry of `rows` is
    positive at the row's upper end and negative at its lower end. On the spectraplex `reduced`
    is the positive semidefinite multiplier. With a gradient ball, the risk's Hessian times `ball`
    joins the sum.
    """

    total: float | Array
    reduced: Array
    rows: Array
    ball: Array | None = None
