"""Iterated local search for the best support of at most k entries. The result is a local minimum.

From each start, a descent solves the most promising single swaps exactly, and takes the first that
gains. The best local minimum is then perturbed by several swaps at once, and the descent begins
again, until that has failed `patience` times in a row.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.outer.supports.problem import SupportProblem
from cvxsimplex.solvers.outer.supports.starts import starts
from cvxsimplex.solvers.outer.supports.swaps import SwapEstimates

_FIRST_EXCHANGES = 2  # where bounds may bind, these and then the transfers are tried first
_TRANSFERS = 4
_MAX_CANDIDATES = 150  # entries from which a perturbation draws
_RANK_OFFSET = 5  # the candidate of rank r is drawn at a rate of 1 / (r + this)
_PERTURBED_SHARE = 1 / 3  # of the limit: the most entries that a perturbation swaps, beyond two
# Going on from a slightly worse minimum covers more ground than going back each time.
_ACCEPTED_SHARE = 0.1  # of the gap to the solution without the limit


class SupportSearch:
    def __init__(self, problem: SupportProblem) -> None:
        self._problem = problem
        self._options = problem.options
        self._solved: dict[bytes, Solution | None] = {}
        self._visited: set[bytes] = set()
        self._history: list[float] = []
        self._best: Solution | None = None

    def run(self, first_starts: Iterable[Array] = ()) -> Solution:
        """Raises `NoSolution` if it finds no feasible support."""
        try:
            for weights in chain(first_starts, starts(self._problem, lambda: self._best)):
                self._descend(self._largest(weights))
                if self._is_over:
                    break
            self._perturb_and_descend()
        except NoSolution as failure:
            if failure.status != Status.USER_LIMIT:
                raise
        is_late = self._options.expired
        if self._best is None:
            message = f"No feasible point with {self._problem.limit.size} nonzeros was found."
            raise NoSolution(Status.USER_LIMIT if is_late else Status.NOT_FOUND, message)
        status = Status.USER_LIMIT if is_late else Status.OPTIMAL
        return replace(self._best, history=self._history, status=status)

    @property
    def _is_over(self) -> bool:
        if self._best is None:
            return False
        gap = self._best.value - self._problem.relaxed.value
        return self._options.expired or gap <= self._problem.objective_tolerance

    def _largest(self, weights: Array) -> Indices:
        weights = np.where(self._problem.entries.is_required, np.inf, weights)
        size = min(self._problem.limit.size, np.count_nonzero(weights > 0))
        return np.sort(np.argsort(-weights, kind="stable")[:size])

    def _descend(self, support: Indices) -> Solution | None:
        """To a support that no swap improves, or that an earlier descent has passed through."""
        solution = self._solve(support) if support.size else None
        while solution is not None:
            if self._best is None or self._is_better(solution, self._best):
                self._best = solution
                self._history.append(solution.value)
            key = np.flatnonzero(self._problem.counted(solution)).tobytes()
            if key in self._visited or not key:
                break
            self._visited.add(key)
            solution = self._better_neighbour(solution) or solution
        return solution

    def _better_neighbour(self, solution: Solution) -> Solution | None:
        if self._options.expired:
            return None
        for support in self._neighbours(solution):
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
                support = estimates.support_after(*divmod(int(place), table.shape[1]))
                if support.size or problem.entries.total == np.inf:
                    yield support

    def _perturb_and_descend(self) -> None:
        rng = np.random.default_rng(self._options.seed)
        current = self._best
        n_failures = 0
        while n_failures < self._problem.patience * self._options.starts and not self._is_over:
            record = self._best
            if current is None or record is None or not self._problem.counted(current).any():
                return
            found = self._descend(self._perturbed(current, rng))
            n_failures = n_failures + 1 if self._best is record else 0
            allowance = _ACCEPTED_SHARE * (record.value - self._problem.relaxed.value)
            if found is not None and found.value <= record.value + rng.random() * allowance:
                current = found

    def _perturbed(self, solution: Solution, rng: np.random.Generator) -> Indices:
        estimates = self._estimates(solution)
        support = estimates.support
        candidates = estimates.candidates()[:_MAX_CANDIDATES]
        optional = support[~self._problem.entries.is_required[support]]
        most = 2 + int(_PERTURBED_SHARE * self._problem.limit.size)
        count = min(int(rng.integers(2, most + 1)), optional.size, candidates.size)
        leaving = rng.permutation(optional)[:count]
        waits = rng.exponential(size=candidates.size) * (_RANK_OFFSET + np.arange(candidates.size))
        entering = candidates[np.argsort(waits)[:count]]
        return np.union1d(support[~np.isin(support, leaving)], entering)

    def _estimates(self, solution: Solution) -> SwapEstimates:
        problem = self._problem
        return SwapEstimates(problem.local_model(solution), problem.entries, problem.limit)

    def _solve(self, support: Indices) -> Solution | None:
        if (key := support.tobytes()) not in self._solved:
            self._solved[key] = self._problem.solve_on(support, self._problem.limit.min_weight)
        return self._solved[key]

    def _is_better(self, solution: Solution, other: Solution) -> bool:
        return solution.value < other.value - self._problem.objective_tolerance
