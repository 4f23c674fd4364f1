"""The route for a matrix whose columns, or rows, are each on a simplex and share one design."""

from functools import partial

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.lowering.columns import ManySimplices, SharedQuadratic
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.base import Route
from cvxsimplex.routes.limits import within_limits


class ColumnsRoute(Route):
    description = "native (active set, with one Gram matrix for all the simplices)"

    _simplices: ManySimplices

    def __init__(self, statement: Statement, options: Options) -> None:
        self._statement = statement
        self._options = options

    def typical_points(self, solution: Array) -> list[Array]:
        simplices = self._simplices
        weights = np.random.default_rng(0).exponential(size=(2, *simplices.shape))
        weights *= simplices.total / weights.sum(axis=1 + simplices.axis, keepdims=True)
        return list(weights.reshape(2, -1))

    def solve(self, start: Array | None, finish: bool = True) -> Solution:
        from cvxsimplex.solvers.native.batch import MAX_GRAM_DIM, Batch, solve_as_one

        statement = self._statement
        self._simplices = simplices = ManySimplices.read(statement)
        if simplices.dim > MAX_GRAM_DIM:
            raise Declined(f"the simplices have more than {MAX_GRAM_DIM} entries")
        objective = SharedQuadratic.read(statement, simplices)

        # A batch is on unit simplices.
        total = simplices.total
        limit = simplices.size_limit(statement)
        batch = Batch(total**2 * objective.gram, total**2 * objective.concavity, limit)
        linears = total * simplices.as_rows(objective.linear)
        starts = None if start is None else simplices.as_rows(start) / total
        call = partial(solve_as_one, batch, linears, starts, self._options)
        found = within_limits(call, statement, self._options)
        assert found.multipliers is not None
        value = found.value + objective.constant
        return Solution(
            total * simplices.as_coordinates(found.point),
            value,
            found.status,
            history=[value],
            lower_bound=found.lower_bound + objective.constant,
            duals=simplices.duals(statement.constraints, found.multipliers),
        )
