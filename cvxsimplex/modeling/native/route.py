"""Solving a statement by our own solvers, when the recogniser accounts for all of it."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxsimplex.core.errors import Declined, NoSolution
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import INACCURATE, Outcome
from cvxsimplex.modeling.limits import within_limits
from cvxsimplex.modeling.native.columns import ColumnsRoute, sums_along_an_axis
from cvxsimplex.modeling.native.matrices import MatrixRecogniser
from cvxsimplex.modeling.native.recognise import Recogniser
from cvxsimplex.modeling.statement import Statement, other_attributes


def native_route(
    statement: Statement, options: Options, varying: Any
) -> "NativeRoute | ColumnsRoute":
    variables = statement.space.variables
    if len(variables) != 1:
        raise Declined(f"the problem has {len(variables)} variables, not one")
    if attributes := other_attributes(variables[0]):
        raise Declined(f"the variable has the attribute {next(iter(attributes))}")
    if variables[0].id in statement.hermitian:
        return NativeRoute(MatrixRecogniser(statement, varying), options)
    if sums_along_an_axis(statement):
        return ColumnsRoute(statement, options)
    return NativeRoute(Recogniser(statement, varying), options)


class NativeRoute:
    """Outcomes hold the statement's coordinates, and one dual for each of its constraints."""

    def __init__(self, recogniser: Recogniser, options: Options) -> None:
        from cvxsimplex.solvers.native import NativeSolver  # importing Numba takes a while

        self.recogniser, self._options = recogniser, options
        self._solver = NativeSolver(options)

    @property
    def description(self) -> str:
        return f"native ({self._solver.description})"

    def typical_points(self, solution: Array) -> list[Array]:
        rng, domain = np.random.default_rng(0), self._model.domain
        return [self.recogniser.coordinates(domain.typical_point(rng)) for _ in range(2)]

    def solve(self, start: Array | None, finish: bool = True) -> Outcome:
        recogniser = self.recogniser
        self._model = model = recogniser.model()
        if start is not None:
            start = recogniser.point(start) if np.isfinite(start).all() else None
        try:
            call = partial(self._solver.solve, model, start, finish)
            outcome = within_limits(call, recogniser.statement, self._options)
        except NoSolution as failure:
            if failure.certificate is not None:
                failure.certificate = recogniser.duals(failure.certificate)
            raise
        if outcome.status == INACCURATE and recogniser.suits_conic_steps:
            raise Declined("gradient steps did not reach full accuracy")
        duals = recogniser.duals(outcome.duals) if finish and outcome.duals else None
        return replace(outcome, point=recogniser.coordinates(outcome.point), duals=duals)
