"""The loss of the user's problem, built on held-out rows, at solutions from the other rows."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from cvxsimplex.api.parameters import set_value
from cvxsimplex.api.path import path as trace_path
from cvxsimplex.api.selecting.data import Sample
from cvxsimplex.api.selecting.fingerprints import fingerprint
from cvxsimplex.api.selecting.selector import Selector
from cvxsimplex.api.selecting.terms import sum_of_terms, unpenalised
from cvxsimplex.api.selecting.traced import Fit, TracedProblem, score_each
from cvxsimplex.api.types import Build, Keywords, Scoring
from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.errors import InputError, NoSolution
from cvxsimplex.expressions.terms import Summand
from cvxsimplex.expressions.trees import rebuilt
from cvxsimplex.expressions.values import Evaluator
from cvxsimplex.inputs.options import read_options
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.router import Router


class Outline:
    """What the problem on all the rows looks like. Whatever differs on fewer rows is data.

    Attributes:
        typical_value: The Parameter's value at which terms are compared.
        shapes: Those of the variables, in their order.
        x_place: The place in that order of the variable that the path reports.
    """

    def __init__(self, traced: TracedProblem) -> None:
        variables = traced.statement.space.variables
        self.typical_value = traced.typical_value
        self.shapes = [variable.shape for variable in variables]
        self.x_place = [variable.id for variable in variables].index(traced.source.variable.id)
        self._fingerprints = set(map(fingerprint, traced.unpenalised_terms))

    def is_loss(self, term: Summand) -> bool:
        """Whether a term of the problem on some of the rows changes with those rows."""
        return fingerprint(term) not in self._fingerprints


class HeldOutLoss:
    """The loss of the test problem, as a function of a fit of the training problem.

    The two share the variables whose shape does not change with the rows. Those with one entry for
    each row, such as slacks, are minimised over anew.
    """

    def __init__(
        self, outline: Outline, trained: TracedProblem, problem: cp.Problem, parameter: cp.Parameter
    ) -> None:
        set_value(parameter, outline.typical_value)
        statement = Statement(problem)
        variables = statement.space.variables
        self._training_ids = _shared_ids(outline, variables, trained.statement.space.variables)
        test = unpenalised(statement, parameter, variables[outline.x_place])
        terms = list(filter(outline.is_loss, test.terms))
        self.has_terms = bool(terms)
        self._loss = sum_of_terms(terms)
        self._row_constraints = list(filter(self._has_row_variables, test.constraints))
        self._options = trained.source.options

    def __call__(self, fit: Fit) -> float:
        shared = {test_id: fit[training_id] for test_id, training_id in self._training_ids.items()}
        if self._has_row_variables(self._loss):
            return self._minimum_over_row_variables(shared)
        return float(Evaluator(shared)(self._loss))

    def _has_row_variables(self, root: cp.Expression | cp.Constraint) -> bool:
        root = getattr(root, "argument", root)  # a set's slack is no variable of the user's
        return any(variable.id not in self._training_ids for variable in root.variables())

    def _minimum_over_row_variables(self, shared: Fit) -> float:
        def fixed(node: cp.Expression | cp.Constraint) -> cp.Expression | cp.Constraint:
            is_shared = isinstance(node, cp.Variable) and node.id in shared
            return cp.Constant(shared[node.id]) if is_shared else rebuilt(node, fixed)

        objective = cp.Minimize(fixed(self._loss))
        problem = cp.Problem(objective, list(map(fixed, self._row_constraints)))
        try:
            router = Router(Statement(problem), read_options(**self._options))
            return router.solve(None, finish=False).inspection.whole_value
        except NoSolution:
            return np.inf


def _shared_ids(
    outline: Outline, test_variables: list[cp.Variable], training_variables: list[cp.Variable]
) -> dict[int, int]:
    """From the id of each shared variable in the test problem to its id in the training problem."""
    if not len(test_variables) == len(training_variables) == len(outline.shapes):
        raise InputError("build must give the same variables for any rows.")
    return {
        test.id: training.id
        for test, training, shape in zip(test_variables, training_variables, outline.shapes)
        if test.shape == shape
    }


@dataclass(frozen=True)
class FoldScorer:
    """All that a worker needs to score one split."""

    build: Build
    sample: Sample
    values: Array
    outline: Outline
    scoring: Scoring | None
    refit: bool
    options: Keywords

    def scores(self, split: tuple[Indices, Indices]) -> Array:
        training_rows, test_rows = split
        training = self.sample.rows(training_rows)
        test = self.sample.rows(test_rows)
        problem, parameter = self.build(training.X, training.y)
        selector = Selector(trace_path(problem, parameter, self.values, **self.options), training)
        if self.scoring is None and not selector.can_score_new_rows:
            fits = selector.fits(self.refit)
            test_problem, test_parameter = self.build(test.X, test.y)
            loss = HeldOutLoss(self.outline, selector.traced, test_problem, test_parameter)
            if loss.has_terms:
                return score_each(loss, fits)
        return selector.held_out_scores(test, self.scoring, self.refit)
