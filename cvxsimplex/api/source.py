"""The problem that a path came from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

import cvxpy as cp

from cvxsimplex.api.parameters import set_value
from cvxsimplex.api.types import Keywords
from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions import internals as cx
from cvxsimplex.results.path import Path


@dataclass(frozen=True, eq=False)
class Source:
    """What a `Path` keeps, so that `select` can refit it.

    Attributes:
        variable: The one that the path reports.
        points: All the variables at each value of the path, or None without a solution.
        options: The keywords that the path was solved with.
        parameter_values: Each Parameter's value when the path was traced.
    """

    problem: cp.Problem
    parameter: cp.Parameter
    variable: cp.Variable
    points: list[Array | None]
    options: Keywords
    parameter_values: list[object]

    @contextmanager
    def at(self, value: float) -> Iterator[None]:
        """Give the Parameters the values that they had at one place of the path."""
        present_values = _parameter_values(self.problem)
        try:
            _store_parameter_values(self.problem, self.parameter_values)
            set_value(self.parameter, value)
            yield
        finally:
            _store_parameter_values(self.problem, present_values)


def with_source(
    path: Path,
    problem: cp.Problem,
    parameter: cp.Parameter,
    variable: cp.Variable,
    points: list[Array | None],
    options: Keywords,
) -> Path:
    without_caches = cp.Problem(problem.objective, problem.constraints)
    values = _parameter_values(problem)
    return replace(
        path, _source=Source(without_caches, parameter, variable, points, options, values)
    )


def source_of(path: Path) -> Source | None:
    """None for the path of an estimator."""
    return path._source if isinstance(path._source, Source) else None


def _parameter_values(problem: cp.Problem) -> list[object]:
    return [cx.stored_value(parameter) for parameter in problem.parameters()]


def _store_parameter_values(problem: cp.Problem, values: list[object]) -> None:
    for parameter, value in zip(problem.parameters(), values):
        cx.store_value(parameter, value)
