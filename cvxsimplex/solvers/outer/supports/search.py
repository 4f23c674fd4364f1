"""Iterated local search for the best support that the counts allow. The result is a local minimum.

From each start, a descent solves the most promising single swaps exactly, and takes the first that
gains. The best local minimum is then perturbed by several swaps at once, and the descent begins
again, until that has failed `patience` times in a row.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.outer.supports.problem import SupportProblem
from cvxsimplex.solvers.outer.supports.starts import largest, starts
from cvxsimplex.solvers.outer.supports.swaps import SwapEstimates

_FIRST_EXCHANGES = 2  # where bounds may bind, these and then the transfers are tried first
_TRANSFERS = 4
_MAX_REMEMBERED = 2000  # supports, in a search that branch and bound keeps going
_MAX_CANDIDATES = 150  # entries from which a perturbation draws
_RANK_OFFSET = 5  # the candidate of rank r is drawn at a rate of 1 / (r + this)
_PERTURBED_SHARE = 1 / 3  # of the support: the most entries that a perturbation swaps, beyond two
# Going on from a slightly worse minimum covers more ground than going back each time.
_ACCEPTED_SHARE = 0.1  # of the gap to the solution without the limit


class SupportSearch:
    """Attributes:
    work: The number of supports that it has solved, or estimated the swaps of.
    """

    def __init__(self, problem: SupportProblem) -> None:
        self._problem = problem
        self._options = problem.options
        self._solved: dict[bytes, Solution | None] = {}
        self._visited: set[bytes] = set()
        self._history: list[float] = []
        self._best: Solution | None = None
        self.work = 0

    def run(self, start: Array | None = None) -> Solution | None:
        """None if it finds no feasible support. That of a feasible start is never lost."""
        problem = self._problem
        given = [] if start is None else [problem.counts.sizes(start)]
        try:
            for sizes in chain(given, starts(problem, lambda: self._best)):
                self._descend(largest(problem, sizes))
                if self.is_over:
                    break
            self._perturb_and_descend()
        except NoSolution as failure:
            if failure.status != Status.USER_LIMIT:
                raise
        if self._best is None:
            return None
        status = Status.USER_LIMIT if self._options.expired else Status.OPTIMAL
        return replace(self._best, history=self._history, status=status)

    def descend_from(self, x: Array) -> Solution | None:
        """A local minimum near any point."""
        if len(self._solved) > _MAX_REMEMBERED:
            self._solved.clear()
            self._visited.clear()
        return self._descend(largest(self._problem, self._problem.counts.sizes(x)))

    @property
    def is_over(self) -> bool:
        """Whether time is up, or the best point is as good as the one without the counts."""
        if self._best is None:
            return False
        gap = self._best.value - self._problem.relaxed.value
        return self._options.expired or gap <= self._problem.objective_tolerance

    def _descend(self, support: Indices) -> Solution | None:
        """To a support that no swap improves, or that an earlier descent has passed through."""
        solution = self._solve(support)
        while solution is not None:
            if self._best is None or self._is_better(solution, self._best):
                self._best = solution
                self._history.append(solution.value)
            key = self._problem.support_of(solution).tobytes()
            if key in self._visited:
                break
            self._visited.add(key)
            solution = self._better_neighbour(solution) or solution
        return solution

    def _better_neighbour(self, solution: Solution) -> Solution | None:
        if self._options.expired:
            return None
        for support in self._neighbours(solution):
            self._options.report("searching supports, %d visited", len(self._visited))
            trial = self._solve(support)
            if trial is not None and self._is_better(trial, solution):
                return trial
            if self._options.expired:
                break
        return None

    def _neighbours(self, solution: Solution) -> Iterator[Indices]:
        """Supports one change away, the most promising first."""
        problem = self._problem
        estimates = self._estimates(solution)
        rankings = [(estimates.exchanges, problem.n_swaps)]
        if not problem.is_plain:
            first = [(estimates.exchanges, _FIRST_EXCHANGES), (estimates.transfers, _TRANSFERS)]
            rankings = first + rankings
        threshold = -problem.objective_tolerance if problem.has_exact_model else np.inf
        for table, count in rankings:
            promising = np.flatnonzero(table < threshold)
            for place in promising[np.argsort(table.ravel()[promising])[:count]]:
                yield estimates.support_after(*divmod(int(place), table.shape[1]))

    def _perturb_and_descend(self) -> None:
        rng = np.random.default_rng(self._options.seed)
        current = self._best
        n_failures = 0
        while n_failures < self._problem.patience * self._options.starts and not self.is_over:
            record = self._best
            if current is None or record is None:
                return
            found = self._descend(self._perturbed(current, rng))
            n_failures = n_failures + 1 if self._best is record else 0
            allowance = _ACCEPTED_SHARE * (record.value - self._problem.relaxed.value)
            if found is not None and found.value <= record.value + rng.random() * allowance:
                current = found

    def _perturbed(self, solution: Solution, rng: np.random.Generator) -> Indices:
        """Some entries leave at random, and as many promising ones enter as the limits allow."""
        counts = self._problem.counts
        estimates = self._estimates(solution)
        candidates = estimates.candidates()[:_MAX_CANDIDATES]
        is_on = estimates.is_on
        most = 2 + int(_PERTURBED_SHARE * np.count_nonzero(is_on))
        count = min(int(rng.integers(2, most + 1)), candidates.size)
        optional = rng.permutation(np.flatnonzero(is_on & ~self._problem.is_required))
        none = optional[:0]
        is_on = counts.after_moves(is_on, optional[:count], none)
        for leaving in optional[count:, None]:  # a sale of all that is held is also a trade
            if not counts.is_over(is_on).any():
                break
            is_on = counts.after_moves(is_on, leaving, none)
        waits = rng.exponential(size=candidates.size) * (_RANK_OFFSET + np.arange(candidates.size))
        for entering in candidates[np.argsort(waits), None]:
            trial = counts.after_moves(is_on, none, entering)
            if not counts.is_over(trial).any():
                is_on = trial
                count -= 1
            if count == 0:
                break
        return np.flatnonzero(is_on)

    def _estimates(self, solution: Solution) -> SwapEstimates:
        self.work += 1
        return SwapEstimates(self._problem.local_model(solution), self._problem)

    def _solve(self, support: Indices) -> Solution | None:
        if (key := support.tobytes()) not in self._solved:
            self.work += 1
            counts = self._problem.counts
            is_allowed = (counts.rows[:, support].sum(axis=1) <= counts.capacities).all()
            self._solved[key] = self._problem.solve_on(support) if is_allowed else None
        return self._solved[key]

    def _is_better(self, solution: Solution, other: Solution) -> bool:
        return solution.value < other.value - self._problem.objective_tolerance
