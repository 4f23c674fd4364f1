"""The problem that a path came from."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions import internals as cx


@dataclass(frozen=True, eq=False)
class Source:
    """`points` holds all the variables at each value of the path, or None without a solution."""

    problem: cp.Problem
    parameter: cp.Parameter
    variable: cp.Variable
    points: list[Array | None]
    options: dict[str, Any]
    settings: list[Any]  # each Parameter's value when the path was traced

    @classmethod
    def of(
        cls,
        problem: cp.Problem,
        parameter: cp.Parameter,
        variable: cp.Variable,
        points: list[Array | None],
        options: dict[str, Any],
    ) -> Self:
        bare = cp.Problem(problem.objective, problem.constraints)  # without its solvers' caches
        settings = [cx.stored_value(own) for own in problem.parameters()]
        return cls(bare, parameter, variable, points, options, settings)

    @contextmanager
    def at(self, value: float) -> Iterator[None]:
        """Give the Parameters the values that they had at one place of the path."""
        parameters = self.problem.parameters()
        present = [cx.stored_value(own) for own in parameters]
        try:
            for parameter, setting in zip(parameters, self.settings):
                cx.store_value(parameter, setting)
            self.parameter.save_value(np.full(self.parameter.shape, value)[()])
            yield
        finally:
            for parameter, setting in zip(parameters, present):
                cx.store_value(parameter, setting)
