"""The route for a statement that a `Rewriting` turns into an easier one."""

import math
from dataclasses import replace

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.model.rewriting import Rewriting
from cvxsimplex.routes.base import Dispatcher, NestedRoute


class RewrittenRoute(NestedRoute):
    def __init__(self, rewriting: Rewriting, inner: Dispatcher) -> None:
        super().__init__(inner)
        self._rewriting = rewriting

    def typical_points(self, solution: Array) -> list[Array]:
        points = self._inner.route.typical_points(self._rewriting.rewritten_point(solution))
        return [self._rewriting.given_point(point) for point in points]

    def solve(self, start: Array | None, finish: bool = True) -> Solution:
        rewriting = self._rewriting
        try:
            start = None if start is None else rewriting.rewritten_point(start)
            solution = self._inner.solve(start, finish).solution
        except NoSolution as failure:
            if failure.status == Status.INFEASIBLE and not rewriting.is_exact:
                message = "No point with positive denominators is feasible."
                raise NoSolution(Status.NOT_FOUND, message) from None
            raise NoSolution(failure.status, failure.message, is_proved=True) from None
        point = rewriting.given_point(solution.point)
        duals = None if solution.duals is None else rewriting.given_duals(solution.duals, point)
        bound = solution.lower_bound if rewriting.is_exact else -math.inf
        return replace(solution, point=point, duals=duals, lower_bound=bound)
