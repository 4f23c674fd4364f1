"""Solving a statement by our own solvers, when lowering accounts for all of it."""

from dataclasses import replace
from functools import partial

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import Declined, NoSolution
from cvxsimplex.core.operators import coordinates
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.solution import Multipliers, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions.attributes import other_attributes
from cvxsimplex.expressions.trees import Parameters
from cvxsimplex.lowering.base import Lowering
from cvxsimplex.lowering.columns import sums_along_an_axis
from cvxsimplex.lowering.matrices import MatrixLowering
from cvxsimplex.lowering.vectors import VectorLowering
from cvxsimplex.model.counting import CountReader
from cvxsimplex.model.lifting import Lifting, lift_running_maxima
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.base import Route, goal_of
from cvxsimplex.routes.columns import ColumnsRoute
from cvxsimplex.routes.limits import within_limits


def native_route(statement: Statement, options: Options, varying: Parameters) -> Route:
    """The one for the statement's kind of variable. Its `solve` may still decline."""
    variables = statement.space.variables
    if not variables:
        raise Declined("the problem has no variables")
    for variable in variables:
        if attributes := other_attributes(variable):
            raise Declined(f"a variable has the attribute {next(iter(attributes))}")
    if len(variables) == 1 and variables[0].id in statement.hermitian:
        return NativeRoute(Lifting(statement), MatrixLowering(statement, varying), options)
    if statement.hermitian:
        raise Declined("a symmetric or Hermitian matrix has other variables beside it")
    if any(variable.is_complex() for variable in variables):
        raise Declined("a variable is complex")
    if len(variables) == 1 and sums_along_an_axis(statement):
        return ColumnsRoute(statement, options)
    return vector_route(statement, options, varying)


def vector_route(statement: Statement, options: Options, varying: Parameters) -> Route:
    lifting = Lifting(statement)
    counting = CountReader(lifting) if statement.has_counts else None
    lift_running_maxima(lifting)
    return NativeRoute(lifting, VectorLowering(lifting.statement, varying), options, counting)


class NativeRoute(Route):
    def __init__(
        self,
        lifting: Lifting,
        lowering: Lowering,
        options: Options,
        counting: CountReader | None = None,
    ) -> None:
        self._lowering = lowering
        self._counting = counting
        self._lifting = lifting
        self._options = options
        self.forget_solutions()

    def forget_solutions(self) -> None:
        from cvxsimplex.solvers.native.solver import NativeSolver  # importing Numba takes a while

        self._solver = NativeSolver(self._options)

    @property
    def description(self) -> str:
        return f"native ({self._solver.description})"

    def typical_points(self, solution: Array) -> list[Array]:
        rng = np.random.default_rng(0)
        lifted = self._lifting.lift(solution)
        points = [self._lowering.typical_point(lifted, rng) for _ in range(2)]
        return [self._lifting.given_point(point) for point in points]

    def problem(self) -> Problem:
        """At the Parameters' current values."""
        problem = self._lowering.problem()
        return problem if self._counting is None else problem.plus(self._counting.read())

    def solve(self, start: Array | None, finish: bool = True) -> Solution:
        lowering = self._lowering
        lifting = self._lifting
        problem = self.problem()
        if start is not None:
            start = self._start_of(start, problem)
        goal = goal_of(lowering.statement, self._options, finish)
        try:
            call = partial(self._solver.solve, problem, start, finish, goal)
            solution = within_limits(call, lowering.statement, self._options)
        except NoSolution as failure:
            if isinstance(failure.certificate, Multipliers):
                failure.certificate = lifting.given_duals(lowering.duals(failure.certificate))
            raise
        if solution.status == Status.INACCURATE and lowering.suits_conic_steps:
            raise Declined("gradient steps did not reach full accuracy")
        multipliers = solution.multipliers if finish else None
        duals = None if multipliers is None else lowering.duals(multipliers)
        return lifting.given_solution(
            replace(solution, point=coordinates(solution.point), duals=duals)
        )

    def _start_of(self, start: Array, problem: Problem) -> Array | None:
        """Where only the counted variables have values, those still give a support."""
        if not np.isfinite(start).all():
            if self._counting is None or not problem.is_convex:
                return None
            start = np.nan_to_num(start)
        return self._lowering.point(self._lifting.lift(start))
