"""The route for a matrix whose columns, or rows, are each on a simplex and share one design."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.lowering.columns import ManySimplices, SharedQuadratic, split_objective
from cvxsimplex.lowering.weighted_columns import WeightedQuadratic
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.base import Route
from cvxsimplex.routes.limits import within_limits


class ColumnsRoute(Route):
    _simplices: ManySimplices

    def __init__(self, statement: Statement, options: Options) -> None:
        self._statement = statement
        self._options = options
        self._grams = "one Gram matrix for all the simplices"

    @property
    def description(self) -> str:
        return f"native (active set, with {self._grams})"

    def typical_points(self, solution: Array) -> list[Array]:
        simplices = self._simplices
        weights = np.random.default_rng(0).exponential(size=(2, *simplices.shape))
        weights *= simplices.total / weights.sum(axis=1 + simplices.axis, keepdims=True)
        return list(weights.reshape(2, -1))

    def solve(self, start: Array | None, finish: bool = True) -> Solution:
        from cvxsimplex.solvers.native.batch import MAX_GRAM_DIM

        statement = self._statement
        self._simplices = simplices = ManySimplices.read(statement)
        terms, rest = split_objective(statement, simplices.axis)
        objective: SharedQuadratic | WeightedQuadratic
        if simplices.is_bounded or not all(term.is_uniform for term in terms):
            self._grams = "a Gram matrix for each simplex"
            objective = WeightedQuadratic.of(terms, rest, simplices).shifted(simplices.floors)
            call = self._weighted(objective)
        else:
            _require_dim(simplices, MAX_GRAM_DIM)
            objective = SharedQuadratic.of(terms, rest, simplices)
            call = self._shared(objective, start)
        found = within_limits(call, statement, self._options)
        assert found.multipliers is not None
        value = found.value + objective.constant
        point = simplices.as_coordinates(simplices.floors + simplices.room * found.point)
        return Solution(
            np.minimum(point, simplices.system.upper),  # scaling may round it past a cap
            value,
            found.status,
            history=[value],
            lower_bound=found.lower_bound + objective.constant,
            duals=simplices.duals(statement.constraints, found.multipliers),
        )

    # The solvers work on unit simplices. Importing them, and so Numba, takes a while.

    def _shared(self, objective: SharedQuadratic, start: Array | None) -> Callable[[], Solution]:
        from cvxsimplex.solvers.native.batch import Batch, solve_as_one

        simplices = self._simplices
        total = simplices.total
        limit = simplices.size_limit(self._statement)
        batch = Batch(total**2 * objective.gram, total**2 * objective.concavity, limit)
        linears = total * simplices.as_rows(objective.linear)
        starts = None if start is None else simplices.as_rows(start) / total

        def solve() -> Solution:
            found = solve_as_one(batch, linears, starts, self._options)
            assert found.multipliers is not None
            levels = total * found.point @ objective.level_slopes + objective.level_offsets
            of_sums = found.multipliers.total - total * levels
            return replace(found, multipliers=replace(found.multipliers, total=of_sums))

        return solve

    def _weighted(self, objective: WeightedQuadratic) -> Callable[[], Solution]:
        from cvxsimplex.solvers.native.weighted import MAX_DIM, WeightedFits

        simplices = self._simplices
        _require_dim(simplices, MAX_DIM)
        if self._statement.has_size_limits:
            raise Declined("simplices with weights or bounds take no limit on the size")
        room = simplices.room
        fits = WeightedFits(
            design=room * objective.design,
            targets=objective.targets,
            row_weights=2 * objective.row_weights,
            caps=simplices.unit_caps(),
            ridge=2 * room**2 * objective.ridge,
            linears=room * objective.linears,
        )
        return partial(fits.solve, self._options)


def _require_dim(simplices: ManySimplices, most: int) -> None:
    if simplices.dim > most:
        raise Declined(f"the simplices have more than {most} entries")
