"""The simplex and its limits, in the terms of the active-set kernel."""

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import LinearConstraints
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.solution import Multipliers
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.qp import kernel as qp_kernel

FEASIBILITY = 1e-11  # relative to a row's largest coefficient


class StandardForm:
    """x = base + unit · (the sum of each entry's segments), with rows @ z = rhs for z in a box.

    The variables z are one slack for each row of the limits, then the segments. An entry has one
    segment, or two where its holding puts a kink in the cost of trading it.
    """

    def __init__(self, problem: Problem) -> None:
        dim, total = problem.domain.dim, problem.domain.total
        self.constraints = limits = problem.linear_constraints
        self.dim, self.base = dim, limits.lower
        self.unit = 2.0 ** round(np.log2(total))  # a power of two scales without rounding
        self.n_slacks = slacks = len(limits.rows)
        self.owner = np.arange(dim)
        if not np.isfinite(self.base).all():
            raise NoSolution(
                Status.INFEASIBLE, "An infinite limit is on the wrong side.", is_proved=True
            )
        width, rows, used = limits.upper - self.base, limits.rows, limits.rows @ self.base
        self.cost: Array | float = 0.0
        spare = total - self.base.sum()
        if min(width.min(), spare, width.sum() - spare) < -1e-13 * total:
            raise _bounds_conflict(limits, total)
        width = np.maximum(width, 0.0)

        if (trading := problem.trading) is not None:
            kink = trading.holdings - self.base
            split = np.flatnonzero((kink > 0) & (kink < width))
            self.owner = np.concatenate([self.owner, split])
            side = np.concatenate([np.where(kink > 0, -1.0, 1.0), np.ones(split.size)])
            width = np.concatenate([width, width[split] - kink[split]])
            width[split] = kink[split]
            rows = rows[:, self.owner] + side * trading.rows[:, self.owner]
            used = used + trading.rows @ np.abs(kink)
            self.cost = side * trading.rates[self.owner]

        self.row_scale = np.abs(rows).max(axis=1)
        self.row_scale[self.row_scale == 0] = 1.0
        self.rows = np.zeros((slacks + 1, slacks + width.size))
        self.rows[0, slacks:] = 1.0
        self.rows[1:, slacks:] = rows / self.row_scale[:, None]
        np.fill_diagonal(self.rows[1:], -1.0)
        self.rhs = np.zeros(slacks + 1)
        self.rhs[0] = max(spare, 0.0) / self.unit
        self.lower = np.zeros(slacks + width.size)
        self.lower[:slacks] = (limits.row_lower - used) / self.row_scale / self.unit
        self.upper = np.concatenate([(limits.row_upper - used) / self.row_scale, width]) / self.unit

    def point(self, members: Array, z: Array) -> Array:
        """The x for which the variables `members`, slacks first, are z and the others zero."""
        if slacks := self.n_slacks:
            members, z = members[slacks:] - slacks, z[slacks:]
        x = np.bincount(self.owner[members], z * self.unit, self.dim)
        x += self.base
        return np.minimum(x, self.constraints.upper, out=x)

    def slope(self, gradient: Array) -> Array:
        """The gradient in z, trading costs included, of a function with this gradient in x."""
        segments = gradient if self.owner.size == self.dim else gradient[self.owner]
        slope = (segments + self.cost) * self.unit
        return np.concatenate([np.zeros(self.n_slacks), slope]) if self.n_slacks else slope

    def feasible_vertex(
        self, merit: Array, near: Array | None, options: Options
    ) -> tuple[Array, Array]:
        """A feasible z and its basis: close to the point `near`, or on the entries of low merit."""
        slacks = self.n_slacks
        z = np.zeros(self.lower.size)
        segments, width = z[slacks:], self.upper[slacks:]
        if near is not None:
            wanted = np.maximum(near - self.base, 0.0) / self.unit
            segments[: self.dim] = np.minimum(wanted, width[: self.dim])
            rest = (wanted - segments[: self.dim])[self.owner[self.dim :]]
            segments[self.dim :] = np.minimum(rest, width[self.dim :])
            segments *= min(1.0, self.rhs[0] / (segments.sum() or 1.0))
        missing = self.rhs[0] - segments.sum()
        if missing > 1e-14:
            costs, room = merit[self.owner], np.minimum(width - segments, missing)
            order = costs.argmin(keepdims=True)
            if room[order[0]] < missing:
                order = np.argsort(costs, kind="stable")
            filled = np.cumsum(room[order]) - room[order]
            segments[order] += np.clip(missing - filled, 0.0, room[order])
            np.minimum(segments, width, out=segments)
        roomiest = np.where(segments > 0, np.minimum(segments, width - segments), -1.0).argmax()
        basis = np.append(slacks + roomiest, np.arange(slacks))
        z[:slacks] = self.rows[1:, slacks:] @ segments
        if slacks:
            self._remove_violations(z, basis, options)
        return z, basis

    def _remove_violations(self, z: Array, basis: Array, options: Options) -> None:
        """Phase one: push each violated slack towards its range, and keep it there once in."""
        k, slacks = z.size, self.n_slacks
        scratch = np.empty((qp_kernel.SPARE_ROWS + basis.size, k + 1))
        n_violated = np.inf
        while True:
            low, high = z < self.lower - FEASIBILITY, z > self.upper + FEASIBILITY
            count = np.count_nonzero(low | high)
            if count == 0:
                np.clip(z, self.lower, self.upper, out=z)
                return
            if count == n_violated:
                message = self._explain_rows(low[:slacks], high[:slacks], z)
                certificate = self._farkas(basis, high - low.astype(float))
                raise NoSolution(Status.INFEASIBLE, message, certificate=certificate)
            n_violated = count
            lower = np.where(low, -np.inf, np.where(high, self.upper, self.lower))
            upper = np.where(high, np.inf, np.where(low, self.lower, self.upper))
            np.clip(z, lower, upper, out=z)
            status = qp_kernel.UNFINISHED
            while status == qp_kernel.UNFINISHED:
                options.require_time()
                status, _ = qp_kernel.minimize(
                    np.zeros((1, 1)), np.zeros(k), high - low.astype(float), self.rows, self.rhs,
                    lower, upper, z, basis, np.empty(k, dtype=np.intp), 0,
                    np.empty((min(k, 2 * basis.size + 2),) * 2), scratch, False,
                )  # fmt: skip

    def _farkas(self, basis: Array, cost: Array) -> Multipliers:
        """The multipliers at the minimum of phase one, which prove that nothing is feasible."""
        prices = np.linalg.solve(self.rows[:, basis].T, cost[basis])
        return self._in_users_terms(prices, -prices @ self.rows)

    def _explain_rows(self, low: Array, high: Array, z: Array) -> str:
        if np.count_nonzero(low | high) > 1:
            return "No weights meet all the linear constraints together."
        row = int((low | high).argmax())
        asked = (self.constraints.row_lower if low[row] else self.constraints.row_upper)[row]
        short = ((self.lower if low[row] else self.upper)[row] - z[row]) * self.row_scale[row]
        return (
            f"A linear constraint with the limit {abs(asked):.6g} is out of reach: under the "
            f"other constraints it is missed by {abs(short) * self.unit:.6g}."
        )

    def multipliers(self, z: Array, basis: Array, gradient: Array) -> tuple[Multipliers, float]:
        """The multipliers at a solution z with this gradient in x, and their duality gap."""
        slope = self.slope(gradient)
        prices = np.linalg.solve(self.rows[:, basis].T, slope[basis])
        reduced = slope - prices @ self.rows
        held = np.where(reduced > 0, z == self.lower, z == self.upper)
        # Every variable lies within rhs[0] of zero, which limits what rounding can hide.
        gap = float(np.abs(reduced[~held]).sum() * 2 * self.rhs[0])
        return self._in_users_terms(prices, np.where(held, reduced, 0.0)), gap

    def _in_users_terms(self, prices: Array, reduced: Array) -> Multipliers:
        slacks, reduced = self.n_slacks, reduced / self.unit
        first = reduced[slacks : slacks + self.dim]
        last = first.copy()
        last[self.owner[self.dim :]] = reduced[slacks + self.dim :]
        at_bounds = np.maximum(first, 0.0) + np.minimum(last, 0.0)
        rows = -reduced[:slacks] / self.row_scale
        return Multipliers(-prices[0] / self.unit, at_bounds, rows)


def _bounds_conflict(limits: LinearConstraints, total: float) -> NoSolution:
    if (crossed := np.flatnonzero(limits.lower > limits.upper)).size:
        message = f"The lower bound of entry {crossed[0]} is above its upper bound."
        return NoSolution(Status.INFEASIBLE, message)
    if limits.lower.sum() > total:
        sign = 1.0
        message = (
            f"The lower bounds sum to {limits.lower.sum():.12g}, above the total {total:.12g}."
        )
    else:
        sign = -1.0
        message = (
            f"The upper bounds sum to {limits.upper.sum():.12g}, under the total {total:.12g}."
        )
    certificate = Multipliers(sign, np.full(limits.lower.size, sign), np.zeros(len(limits.rows)))
    return NoSolution(Status.INFEASIBLE, message, certificate=certificate)
