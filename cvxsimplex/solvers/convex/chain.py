"""Finding drawdowns in a problem: variables u ≥ 0 under a chain of rows uₜ ≥ uₜ₋₁ + lossₜ(x)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Mask, Matrix, dense, entries_at
from cvxsimplex.core.constraints import LinearConstraints
from cvxsimplex.core.loss_sum import LossSum
from cvxsimplex.core.piecewise import LargestSum, PiecewiseTerm
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Form

_LONG_CHAIN = 100  # rows; a shorter one is solved as it stands


@dataclass(frozen=True, eq=False)
class Chain:
    """Link t is the row `rows[t]`, which says u[t + 1] ≥ u[t] + loss, for u = x[columns].

    Attributes:
        scales: The coefficient of u[t] in each of those rows.
    """

    rows: slice
    columns: slice
    scales: Array

    @classmethod
    def find(cls, constraints: LinearConstraints) -> Self | None:
        """The longest run of rows whose entries c and −c move one column on from row to row."""
        matrix = constraints.rows
        if len(matrix) < _LONG_CHAIN:
            return None
        is_link = (matrix[:, :-1] > 0) & (matrix[:, :-1] == -matrix[:, 1:])
        rows, columns = np.divmod(np.flatnonzero(is_link), max(is_link.shape[1], 1))
        shifts = columns - rows + len(matrix)
        shift = np.bincount(shifts, minlength=1).argmax()
        rows = rows[shifts == shift]
        if rows.size < _LONG_CHAIN or np.ptp(rows) >= rows.size:
            return None
        first = rows[0] + shift - len(matrix)
        links = slice(rows[0], rows[-1] + 1)
        of_u = slice(first, first + rows.size + 1)
        block = matrix[links, of_u]
        has_only_links = np.count_nonzero(block) == 2 * rows.size
        is_floored = not constraints.lower[of_u].any() and not constraints.is_equality[links].any()
        return cls(links, of_u, block.diagonal()) if has_only_links and is_floored else None

    def is_in(self, matrix: Matrix) -> bool:
        return bool(dense(matrix[:, self.columns]).any())


@dataclass(frozen=True, eq=False)
class Tail:
    """The least level_cost · level + slack_costs · slacks with rows @ x + offset ≤ level + slacks.

    The slacks are nonnegative. What has no cost is zero.
    """

    rows: Array
    offset: Array
    level_cost: float
    slack_costs: Array

    @classmethod
    def of(cls, pieces: list[PiecewiseTerm], dim: int) -> Self | None:
        """None unless the pieces are one maximum, CVaR or sum of positive parts, or nothing."""
        no_costs = np.empty(0)
        if len(pieces) != 1:
            return None if pieces else cls(np.empty((0, dim)), no_costs, 0.0, no_costs)
        (piece,) = pieces
        rows = dense(piece.design.matrix)
        if isinstance(piece, LargestSum):
            slack_costs = np.full(len(rows), piece.weight) if piece.count > 1 else no_costs
            return cls(rows, piece.offset, piece.weight * piece.count, slack_costs)
        is_positive_part = not (piece.lower.any() or piece.softness.any())
        return cls(rows, piece.offset, 0.0, piece.upper) if is_positive_part else None


@dataclass(frozen=True, eq=False)
class Drawdowns:
    """A problem in which a chain's u is only held down, each entry on its own.

    That is done by upper bounds, by rows that have one entry of u, or by a `tail` of the loss.

    Attributes:
        rest: The loss, without that tail.
        is_ceiling: For each of the problem's rows, whether it holds an entry of u down.
    """

    chain: Chain
    tail: Tail
    rest: LossSum
    is_ceiling: Mask

    @classmethod
    def find(cls, problem: Problem) -> Self | None:
        constraints = problem.linear_constraints
        if (chain := Chain.find(constraints)) is None or _is_traded(problem, chain):
            return None
        loss = LossSum.of(problem.loss)
        of_u = [piece for piece in loss.pieces if chain.is_in(piece.design.matrix)]
        rest = replace(loss, pieces=tuple(piece for piece in loss.pieces if piece not in of_u))
        if (tail := Tail.of(of_u, problem.domain.dim)) is None or _is_smooth_in(rest, chain):
            return None
        entries = constraints.rows[:, chain.columns].copy()
        entries[chain.rows] = 0.0
        is_ceiling = np.count_nonzero(entries, axis=1) > 0
        entries = np.vstack([entries, tail.rows[:, chain.columns]])
        has_one_each = entries.min() >= 0 and np.count_nonzero(entries, axis=1).max() <= 1
        if not has_one_each or constraints.is_equality[is_ceiling].any():
            return None
        return cls(chain, tail, rest, is_ceiling)


def drawdowns_and_peaks(cumulative_losses: Array) -> tuple[Array, Indices]:
    """Cₜ − min over s ≤ t of Cₛ, and that s."""
    lows = np.minimum.accumulate(cumulative_losses)
    is_peak = cumulative_losses == lows
    return cumulative_losses - lows, np.maximum.accumulate(is_peak * np.arange(lows.size))


def _is_traded(problem: Problem, chain: Chain) -> bool:
    trading = problem.trading
    if trading is None:
        return False
    holds_u = problem.linear_constraints.rows[:, chain.columns].any(axis=1)
    return bool(trading.rates[chain.columns].any() or trading.rows[holds_u].any())


def _is_smooth_in(loss: LossSum, chain: Chain) -> bool:
    quadratic = loss.quadratic
    for _, term in quadratic.terms:
        if chain.is_in(term.matrix if isinstance(term, Form) else term.design.matrix):
            return True
    u = np.arange(chain.columns.start, chain.columns.stop)
    return any(np.any(entries_at(part, u)) for part in (quadratic.ridge, quadratic.linear))
