"""The loss of the user's problem, built on held-out rows, at solutions from the other rows."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.api.path import path as trace
from cvxsimplex.api.selecting.judge import Judge, Scoring
from cvxsimplex.api.selecting.refit import Values
from cvxsimplex.api.selecting.terms import Unpenalised, fingerprint, total
from cvxsimplex.api.source import Source
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError, NoSolution
from cvxsimplex.expressions.terms import Summand
from cvxsimplex.expressions.trees import rebuilt
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.inputs.options import read_options
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.router import Router


class Outline:
    """What the problem on all the rows looks like. Whatever differs on fewer rows is data."""

    def __init__(self, source: Source, value: float) -> None:
        with source.at(value):
            terms = Unpenalised(source.problem, source.parameter, source.variable).terms
            self._fingerprints = set(map(fingerprint, terms))
            variables = Statement(source.problem).space.variables
        self.value, self.shapes = value, [own.shape for own in variables]
        self.place = [own.id for own in variables].index(source.variable.id)

    def is_loss(self, term: Summand) -> bool:
        return fingerprint(term) not in self._fingerprints


class HeldOutLoss:
    """Variables with one entry for each row, such as slacks, are minimised over anew."""

    def __init__(self, outline: Outline, trained: Source, test: tuple[Any, Any]) -> None:
        problem, parameter = test
        parameter.save_value(np.full(parameter.shape, outline.value)[()])
        with trained.at(outline.value):
            theirs = Statement(trained.problem).space.variables
        ours = Statement(problem).space.variables
        if not len(ours) == len(theirs) == len(outline.shapes):
            raise InputError("build must give the same variables for any rows.")
        pairs = zip(ours, theirs, outline.shapes)
        self._shared = {own.id: its.id for own, its, shape in pairs if own.shape == shape}
        kept = Unpenalised(problem, parameter, ours[outline.place])
        self.terms = list(filter(outline.is_loss, kept.terms))
        self._loss = total(self.terms)
        self._defining = [own for own in kept.constraints if self._has_own_variables(own)]
        self._options = trained.options

    def _has_own_variables(self, root: Any) -> bool:
        root = getattr(root, "argument", root)  # a set's slack is no variable of the user's
        return any(own.id not in self._shared for own in root.variables())

    def __call__(self, fit: Values) -> float:
        values = {own: fit[its] for own, its in self._shared.items()}
        if not self._has_own_variables(self._loss):
            return float(Evaluator(values)(self._loss))

        def fixed(node: Any) -> Any:
            is_shared = isinstance(node, cp.Variable) and node.id in values
            return cp.Constant(values[node.id]) if is_shared else rebuilt(node, fixed)

        rest = cp.Problem(cp.Minimize(fixed(self._loss)), list(map(fixed, self._defining)))
        try:
            router = Router(Statement(rest), read_options(**self._options))
            return router.solve(None, finish=False).inspection.whole_value
        except NoSolution:
            return np.inf

    def of_each(self, fits: list[Values | None]) -> Array:
        return np.array([np.inf if fit is None else self(fit) for fit in fits])


@dataclass(frozen=True)
class Fold:
    """All that a worker needs to score one split."""

    build: Any
    X: Any
    y: Array
    values: Array
    outline: Outline
    scoring: Scoring | None
    refit: bool
    options: dict[str, Any]

    def scores(self, split: tuple[Array, Array]) -> Array:
        train, test = ((self.X[rows], self.y[rows]) for rows in split)
        problem, parameter = self.build(*train)
        judge = Judge(trace(problem, parameter, self.values, **self.options), *train)
        if self.scoring is None and not judge.can_score_new_rows:
            fits = judge.fits(self.refit)
            loss = HeldOutLoss(self.outline, judge.path._source, self.build(*test))
            if loss.terms:
                return loss.of_each(fits)
        return judge.held_out(*test, self.scoring, self.refit)
