"""The search for the best support of at most k entries, over any way of solving on a support."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Protocol

import numpy as np

from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import INFEASIBLE, NOT_FOUND, OPTIMAL, USER_LIMIT, Outcome


class Supports(Protocol):
    """A problem restricted to supports, which are sorted arrays of indices."""

    noise: float
    effort: int  # how many disturbed restarts are worth their time

    def solve(self, support: Array) -> Outcome | None:
        """The minimum with all other entries zero, or None if that is infeasible."""

    def weights(self, outcome: Outcome) -> Array:
        """The entries that the limit is on."""

    def starts(self) -> Iterable[Array]:
        """Weights whose largest entries make promising supports."""

    def neighbours(self, support: Array, outcome: Outcome) -> Iterator[Array]:
        """Supports one change away that may be better, the most promising first."""

    def outsiders(self, support: Array, outcome: Outcome) -> Array:
        """Entries worth forcing in to leave a local minimum, the most promising first."""


class Search:
    """Descends by exchanges from each start, then from disturbed copies of the best so far."""

    def __init__(self, supports: Supports, k: int, required: Array, options: Options) -> None:
        self._supports, self._k, self._required, self._options = supports, k, required, options
        self._solved: dict[bytes, Outcome | None] = {}
        self._visited: set[bytes] = set()
        self.history: list[float] = []
        self.best: tuple[Array, Outcome] | None = None

    def run(self, bound: float, more_starts: Iterable[Array] = ()) -> Outcome:
        options = self._options
        try:
            self._search(bound, more_starts)
        except NoSolution as failure:
            if failure.status != USER_LIMIT:
                raise
        if self.best is None:
            message = f"No feasible point with {self._k} nonzeros was found."
            raise NoSolution(USER_LIMIT if options.expired else NOT_FOUND, message)
        outcome = self.best[1]
        outcome.history, outcome.status = self.history, USER_LIMIT if options.expired else OPTIMAL
        return outcome

    def _search(self, bound: float, more_starts: Iterable[Array]) -> None:
        supports, options = self._supports, self._options
        for weights in chain(more_starts, supports.starts()):
            self._descend(self._largest(weights))
            if self._is_over(bound):
                break
        if self.best is None:
            return
        rng, (support, current) = np.random.default_rng(options.seed), self.best
        idle = 0
        while idle < supports.effort * options.starts and not self._is_over(bound):
            record = self.best[1].value
            found = self._descend(self._disturbed(support, current, rng))
            idle = 0 if self.best[1].value < record else idle + 1
            # Going on from a slightly worse minimum covers more ground than going back each time.
            allowance = 0.1 * (record - bound)
            if found is not None and found[1].value <= record + rng.random() * allowance:
                support, current = found

    def _is_over(self, bound: float) -> bool:
        if self.best is None:
            return False
        return self._options.expired or self.best[1].value <= bound + self._supports.noise

    def _largest(self, weights: Array) -> Array:
        weights = np.where(self._required, np.inf, weights)
        return np.sort(
            np.argsort(-weights, kind="stable")[: min(self._k, np.count_nonzero(weights > 0))]
        )

    def _disturbed(self, support: Array, outcome: Outcome, rng: np.random.Generator) -> Array:
        outsiders, free = (
            self._supports.outsiders(support, outcome),
            support[~self._required[support]],
        )
        count = min(int(rng.integers(2, 3 + self._k // 3)), free.size, outsiders.size)
        leaving = rng.permutation(free)[:count]
        entering = outsiders[
            np.argsort(rng.exponential(size=outsiders.size) * (5 + np.arange(outsiders.size)))[
                :count
            ]
        ]
        return np.union1d(support[~np.isin(support, leaving)], entering)

    def _solve(self, support: Array) -> Outcome | None:
        if (key := support.tobytes()) not in self._solved:
            self._solved[key] = self._supports.solve(support)
        return self._solved[key]

    def _descend(self, support: Array) -> tuple[Array, Outcome] | None:
        supports, outcome = self._supports, self._solve(support) if support.size else None
        while outcome is not None:
            support = np.flatnonzero(supports.weights(outcome))
            if self.best is None or outcome.value < self.best[1].value - supports.noise:
                self.best = support, outcome
                self.history.append(outcome.value)
            if support.tobytes() in self._visited:
                return support, outcome
            self._visited.add(support.tobytes())
            for neighbour in () if self._options.expired else supports.neighbours(support, outcome):
                if self._options.expired:
                    break
                trial = self._solve(neighbour)
                if trial is not None and trial.value < outcome.value - supports.noise:
                    outcome = trial
                    break
        return None


def bounded_by(found: Outcome, relaxed: Outcome) -> Outcome:
    """`found` with the bound of a relaxation."""
    return replace(found, bound=relaxed.bound, history=found.history or [found.value])


def largest_size(k: int, min_weight: float, total: float, lower: Array, upper: Array) -> int:
    """The most nonzeros that a feasible point can have; raises if plainly there is none."""
    slack = 1 + 1e-12
    size = min(k, int(total * slack / min_weight)) if min_weight else k
    required, usable = (
        np.count_nonzero(lower > 0),
        np.sort(upper[upper * slack >= min_weight])[::-1],
    )
    cause = ""
    if required > size:
        cause = f"{required} entries have positive lower bounds, but at most {size} can be nonzero."
    elif size == 0 or not usable.size or (upper[lower > 0] * slack < min_weight).any():
        cause = f"min_weight = {min_weight:.6g} is above the total or the upper bounds."
    elif (most := usable[:size].sum()) * slack < total:
        cause = f"With {size} nonzeros the upper bounds sum to {most:.12g}, under {total:.12g}."
    if cause:
        raise NoSolution(INFEASIBLE, cause, is_proved=True)
    return size
