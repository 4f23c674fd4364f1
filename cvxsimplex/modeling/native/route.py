"""Solving a statement by our own solvers, when the recogniser accounts for all of it."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from cvxsimplex.core.errors import Declined
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import Outcome
from cvxsimplex.modeling.native.recognise import Recogniser
from cvxsimplex.modeling.native.matrices import MatrixRecogniser
from cvxsimplex.modeling.statement import Statement, other_attributes


def recogniser_for(statement: Statement, varying: Any) -> Recogniser:
    variables = statement.space.variables
    if len(variables) != 1:
        raise Declined(f"the problem has {len(variables)} variables, not one")
    if attributes := other_attributes(variables[0]):
        raise Declined(f"the variable has the attribute {next(iter(attributes))}")
    if variables[0].id in statement.hermitian:
        return MatrixRecogniser(statement, varying)
    return Recogniser(statement, varying)


class NativeRoute:
    """Outcomes hold the statement's coordinates, and one dual for each of its constraints."""

    def __init__(self, statement: Statement, options: Options, varying: Any) -> None:
        from cvxsimplex.solvers.native import NativeSolver  # importing Numba takes a while

        self._statement, self._varying = statement, varying
        self._solver = NativeSolver(options)

    @property
    def description(self) -> str:
        return f"native ({self._solver.description})"

    @cached_property
    def recogniser(self) -> Recogniser:
        return recogniser_for(self._statement, self._varying)

    def solve(self, start: Array | None, finish: bool = True) -> Outcome:
        model = self.recogniser.model()
        if start is not None:
            start = self.recogniser.point(start) if np.isfinite(start).all() else None
        outcome = self._solver.solve(model, start, finish)
        duals = self.recogniser.duals(outcome.duals) if finish and outcome.duals else None
        return replace(outcome, point=self.recogniser.coordinates(outcome.point), duals=duals)
