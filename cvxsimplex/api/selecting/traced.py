"""The user's problem along a path that was traced from it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TypeAlias

import numpy as np

from cvxsimplex.api.selecting.terms import Unpenalised, unpenalised
from cvxsimplex.api.source import Source
from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions.terms import Summand
from cvxsimplex.model.statement import Statement
from cvxsimplex.results.path import Path

Fit: TypeAlias = dict[int, Array]  # the value of each variable, by its id
Fits: TypeAlias = list[Fit | None]  # for each place of a path; None without a solution


class TracedProblem:
    """Reads a path's source once. The `Source` cannot hold this, since a copy changes all ids.

    Attributes:
        typical_value: A value of the path at which the Parameter switches off no term.
    """

    def __init__(self, path: Path, source: Source) -> None:
        self.path = path
        self.source = source
        self.typical_value = float(path.values[np.abs(path.values).argmax()])

    def at_typical_value(self) -> AbstractContextManager[None]:
        return self.source.at(self.typical_value)

    @cached_property
    def statement(self) -> Statement:
        """It holds no numbers, so it serves at every place."""
        with self.at_typical_value():
            return Statement(self.source.problem)

    def fits(self) -> Fits:
        """The path's solutions, as they were found."""
        space = self.statement.space
        return [None if point is None else space.unpack(point) for point in self.source.points]

    def unpenalised_at(self, value: float) -> Unpenalised:
        with self.source.at(value):
            return unpenalised(self.statement, self.source.parameter, self.source.variable)

    @cached_property
    def unpenalised_terms(self) -> list[Summand]:
        """Those at the typical value."""
        return self.unpenalised_at(self.typical_value).terms


def score_each(score: Callable[[Fit], float], fits: Fits) -> Array:
    """A place without a solution gets an infinite score."""
    return np.array([np.inf if fit is None else score(fit) for fit in fits], dtype=float)
