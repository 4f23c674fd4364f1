"""The solver for the largest drawdown and the conditional one, as an objective or under a limit.

With C the cumulative loss, the least u that a `Chain` allows is uₜ = max over s ≤ t of Cₜ − Cₛ. So
a *ceiling* on uₜ is the same as one *cut* on Cₜ − Cₛ for each peak s, and u is not needed. Few cuts
bind, so the problem is solved under a growing set of them, until its solution misses none.

A ceiling gets the multipliers of its cuts, and a link those of the cuts from before it to after it.
"""

from dataclasses import replace

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.domains import WholeSpace
from cvxsimplex.core.errors import Declined, NoSolution
from cvxsimplex.core.penalties import TradingCost
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Multipliers, Solution
from cvxsimplex.solvers.convex.base import ProblemSolver
from cvxsimplex.solvers.convex.chain import Drawdowns, drawdowns_and_peaks
from cvxsimplex.solvers.convex.piecewise import PiecewiseSolver
from cvxsimplex.solvers.convex.sequence import SequenceSolver

_CUTS_PER_ROUND = 32
_MAX_ROUNDS = 40
_ROUNDING = 1e-11  # of the terms that a ceiling sums


class DrawdownSolver(SequenceSolver):
    description = "cuts for the deepest drawdowns"
    accepts = PiecewiseSolver.accepts

    _cuts: "_Cuts | None" = None

    @classmethod
    def inner_kinds(cls) -> tuple[type[ProblemSolver], ...]:
        return (PiecewiseSolver,)

    @classmethod
    def why_not(cls, problem: Problem) -> str | None:
        reason = super().why_not(problem)
        if reason is None and not isinstance(problem.domain, WholeSpace):
            return "it has no variables beside its simplex"
        if reason is None and Drawdowns.find(problem) is None:
            return "it has no long chain of drawdowns of which only the deepest count"
        return reason

    def minimize_convex(self, problem: Problem) -> tuple[Solution, float]:
        if (drawdowns := Drawdowns.find(problem)) is None:
            raise Declined("a penalty is on the drawdowns")
        self._cuts = cuts = _Cuts(problem, drawdowns, self._cuts)
        for _ in range(_MAX_ROUNDS):
            try:
                relaxed = self.subproblems.solve(cuts.relaxation())
            except NoSolution as failure:
                if isinstance(failure.certificate, Multipliers):
                    failure.certificate = cuts.multipliers(failure.certificate)
                raise
            if not cuts.add_missed(relaxed.point):
                break
        else:
            raise Declined("most of a chain of drawdowns binds, which suits a sparse solver")
        finished = self.subproblems.solver.finish(relaxed)
        assert finished.multipliers is not None
        x = cuts.point(relaxed.point)
        value = problem.objective(x)
        multipliers = cuts.multipliers(finished.multipliers)
        magnitude = abs(value) + float(np.abs(problem.loss.gradient(x)) @ np.abs(x))
        bound = finished.lower_bound
        return Solution(x, value, lower_bound=bound, multipliers=multipliers), magnitude


class _Cuts:
    """The relaxation has the columns of x that are not u, and then the tail's level and slacks.

    The ceilings are the problem's rows that hold u, then u's bounds, and then the tail's rows.
    """

    def __init__(self, problem: Problem, drawdowns: Drawdowns, earlier: "_Cuts | None") -> None:
        """It begins with the `earlier` cuts, if the problem has the same constraints."""
        self._problem = problem
        self._drawdowns = drawdowns
        self._u = u = np.arange(problem.domain.dim)[drawdowns.chain.columns]
        self._others = np.setdiff1d(np.arange(problem.domain.dim), u)
        self._is_kept = ~drawdowns.is_ceiling
        self._is_kept[drawdowns.chain.rows] = False
        self._bounded = np.flatnonzero(problem.linear_constraints.upper[u] < np.inf)
        self._sums = self._cumulative_losses()
        self._read_ceilings()
        self._without_cuts = self._restricted()
        self._ceiling_of: Indices = np.empty(0, dtype=np.intp)
        self._peaks: Indices = np.empty(0, dtype=np.intp)
        if earlier is not None and earlier._has_ceilings_of(self):
            self._ceiling_of = earlier._ceiling_of
            self._peaks = earlier._peaks
        else:
            guess = np.zeros(self._without_cuts.domain.dim)
            guess[: self._others.size] = 1 / max(self._others.size, 1)
            self._add(guess, np.arange(self._times.size))

    def relaxation(self) -> Problem:
        chosen = self._ceiling_of
        losses = self._sums[self._times[chosen]] - self._sums[self._peaks]
        cuts = self._ceilings[chosen] + self._slopes[chosen, None] * losses
        rows = np.hstack([cuts[:, :-1], -self._allowances[chosen]])
        problem = self._without_cuts
        constraints = problem.linear_constraints
        limited = constraints.with_rows(rows, np.full(chosen.size, -np.inf), -cuts[:, -1])
        return replace(problem, constraints=(limited,))

    def point(self, relaxed: Array) -> Array:
        """With the least u."""
        x = np.empty(self._problem.domain.dim)
        x[self._others] = relaxed[: self._others.size]
        x[self._u], _ = drawdowns_and_peaks(self._sums @ self._affine(relaxed))
        return x

    def add_missed(self, relaxed: Array) -> bool:
        """Whether there are any."""
        sizes = np.abs(self._ceilings) @ np.abs(self._affine(relaxed))
        sizes += self._slopes * self.point(relaxed)[self._u].max()
        missed = np.flatnonzero(self._excesses(relaxed) > _ROUNDING * sizes)
        self._add(relaxed, missed)
        return missed.size > 0

    def multipliers(self, relaxed: Multipliers) -> Multipliers:
        """Those of the problem."""
        chain = self._drawdowns.chain
        is_ceiling = self._drawdowns.is_ceiling
        of_kept, of_cuts = np.split(relaxed.rows, [np.count_nonzero(self._is_kept)])
        of_ceilings = np.bincount(self._ceiling_of, of_cuts, self._times.size)
        of_ceiling_rows, of_ceilings = np.split(of_ceilings, [np.count_nonzero(is_ceiling)])
        pulls = of_cuts * self._slopes[self._ceiling_of]
        links = np.arange(self._u.size - 1)[:, None]
        is_spanned = (self._peaks <= links) & (links < self._times[self._ceiling_of])
        of_rows = np.empty(is_ceiling.size)
        of_rows[self._is_kept] = of_kept
        of_rows[is_ceiling] = of_ceiling_rows
        of_rows[chain.rows] = is_spanned @ pulls / chain.scales
        reduced = np.empty(self._problem.domain.dim)
        reduced[self._others] = relaxed.reduced_gradient[: self._others.size]
        reduced[self._u] = np.bincount(self._peaks, pulls, self._u.size)
        reduced[self._u[self._bounded]] -= of_ceilings[: self._bounded.size]
        return Multipliers(0.0, reduced, of_rows)

    def _affine(self, relaxed: Array) -> Array:
        """What the rows of `_sums` and `_ceilings` multiply."""
        return np.append(relaxed[: self._others.size], 1.0)

    def _cumulative_losses(self) -> Array:
        constraints = self._problem.linear_constraints
        chain = self._drawdowns.chain
        rows = constraints.rows[chain.rows].take(self._others, axis=1)
        links = np.column_stack([rows, -constraints.row_upper[chain.rows]]) / chain.scales[:, None]
        return np.vstack([np.zeros(links.shape[1]), np.cumsum(links, axis=0)])

    def _read_ceilings(self) -> None:
        """Each is ceilings · (others, 1) + slope · u[time] ≤ allowances · (level, slacks)."""
        constraints = self._problem.linear_constraints
        is_ceiling = self._drawdowns.is_ceiling
        of_bounds = np.zeros((self._bounded.size, self._problem.domain.dim))
        of_bounds[np.arange(self._bounded.size), self._u[self._bounded]] = 1.0
        blocks = [constraints.rows[is_ceiling], of_bounds]
        offsets = [-constraints.row_upper[is_ceiling], -constraints.upper[self._u[self._bounded]]]
        tail = self._drawdowns.tail
        blocks.append(tail.rows)
        offsets.append(tail.offset)
        rows = np.vstack(blocks)
        entries = rows[:, self._drawdowns.chain.columns]
        self._ceilings = np.column_stack([rows.take(self._others, 1), np.concatenate(offsets)])
        self._times = entries.argmax(axis=1)
        self._slopes = entries.max(axis=1)
        of_tail = np.eye(len(tail.rows), 1 + tail.slack_costs.size, k=1)
        of_tail[:, 0] = 1.0
        self._allowances = np.pad(of_tail, ((len(rows) - len(of_tail), 0), (0, 0)))

    def _has_ceilings_of(self, other: "_Cuts") -> bool:
        return np.array_equal(self._times, other._times)

    def _restricted(self) -> Problem:
        """Each new column is a copy of that of u[0], on which nothing that is left depends."""
        problem = self._problem
        tail = self._drawdowns.tail
        level = self._others.size
        columns = np.append(self._others, np.full(1 + tail.slack_costs.size, self._u[0]))
        of_tail = np.concatenate([np.zeros(level), [tail.level_cost], tail.slack_costs])
        loss = self._drawdowns.rest.restrict(columns).plus(Quadratic(linear=of_tail)).simplest()
        constraints = problem.linear_constraints.only_rows(self._is_kept).restrict(columns)
        constraints.upper[level:] = np.inf
        constraints.upper[level] = np.inf if tail.level_cost else 0.0
        constraints.lower[level] = -constraints.upper[level]
        costs = tuple(cost.restrict(columns) for cost in problem.find_all(TradingCost))
        return Problem(loss, WholeSpace(columns.size), costs, (constraints,))

    def _excesses(self, relaxed: Array) -> Array:
        of_u = self._slopes * self.point(relaxed)[self._u[self._times]]
        allowed = self._allowances @ relaxed[self._others.size :]
        return self._ceilings @ self._affine(relaxed) + of_u - allowed

    def _add(self, relaxed: Array, ceilings: Indices) -> None:
        """The cuts that decide some of these ceilings: first at the bottoms of troughs."""
        excesses = self._excesses(relaxed)
        depths, peaks = drawdowns_and_peaks(self._sums @ self._affine(relaxed))
        padded = np.pad(depths, 1)
        is_bottom = (depths >= padded[:-2]) & (depths >= padded[2:])
        order = np.lexsort((-excesses[ceilings], ~is_bottom[self._times[ceilings]]))
        chosen = ceilings[order[:_CUTS_PER_ROUND]]
        self._ceiling_of = np.append(self._ceiling_of, chosen)
        self._peaks = np.append(self._peaks, peaks[self._times[chosen]])
