"""The best of several descents, each from its own start."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.runtime.parallel import run_jobs

# One descent, from its number and its own generator. It gives None if it finds no point.
Descent: TypeAlias = Callable[[int, np.random.Generator], Solution | None]


@dataclass(frozen=True)
class Multistart:
    """Descent k gets a generator seeded by (seed, k), so workers cannot change the answer.

    Attributes:
        tolerance: By how much a later descent must be better, to replace an earlier one.
        good_enough: A value at which no more descents are worth their time.
        is_portable: Whether a descent may run in another process.
    """

    descend: Descent
    options: Options
    tolerance: float = 0.0
    good_enough: float = -math.inf
    is_portable: bool = True

    def first(self) -> Solution | None:
        return self._attempt(0)

    def improve(
        self,
        best: Solution | None,
        n_starts: int,
        merge: Callable[[Solution, Solution], Solution] | None = None,
        patience: int = 1,
    ) -> Solution | None:
        """The best of `best`, from descent 0, and of descents 1 to `n_starts` − 1.

        `merge` makes one solution of the best so far and a later one; by default it is the lower.
        While there is no solution at all, the descents go on up to `patience` of them.
        """
        if n_starts > 1 and self._is_worth_more(best):
            best = self._best_of(best, n_starts, merge or self._lower)
        later = map(self._attempt, range(n_starts, patience))
        return best or next(filter(None, later), None)

    def _best_of(
        self, best: Solution | None, n_starts: int, merge: Callable[[Solution, Solution], Solution]
    ) -> Solution | None:
        def goes_on() -> bool:
            return self._is_worth_more(best)

        descents = run_jobs(
            self._attempt,
            range(1, n_starts),
            self.options.n_jobs,
            "starts" if self.options.verbose else None,
            lambda _: goes_on() and not self.options.expired,
            **({} if self.is_portable else {"require": "sharedmem"}),
        )
        for other in descents:
            if other is not None and goes_on():  # workers may have run ahead
                best = other if best is None else merge(best, other)
        if best is not None and self.options.expired:
            return replace(best, status=Status.USER_LIMIT)
        return best

    def _is_worth_more(self, best: Solution | None) -> bool:
        return best is None or best.value > self.good_enough

    def _lower(self, best: Solution, other: Solution) -> Solution:
        if other.value >= best.value - self.tolerance:
            return best
        return other if other.has_bound else replace(other, lower_bound=best.lower_bound)

    def _attempt(self, number: int) -> Solution | None:
        if number > 0 and self.options.expired:
            return None
        try:
            return self.descend(number, np.random.default_rng([self.options.seed, number]))
        except NoSolution as failure:
            if failure.status not in (Status.USER_LIMIT, Status.NOT_FOUND):
                raise
            return None
