"""The user's problem again, without its sparsity penalty, on each support of a path."""

from collections.abc import Hashable
from dataclasses import dataclass, field, replace

import cvxpy as cp
import numpy as np

from cvxsimplex.api.selecting.data import has_matrices
from cvxsimplex.api.selecting.terms import Unpenalised, sum_of_terms
from cvxsimplex.api.selecting.traced import Fit, Fits, TracedProblem
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.counts import Counts
from cvxsimplex.core.domains import SimplexDomain, SpectraplexDomain
from cvxsimplex.core.errors import Declined, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import LeastSquares, Quadratic
from cvxsimplex.expressions.trees import depends_on
from cvxsimplex.inputs.options import read_options
from cvxsimplex.language.size_sets import Rank
from cvxsimplex.model.statement import Statement
from cvxsimplex.routes.native import NativeRoute, native_route
from cvxsimplex.routes.router import Router
from cvxsimplex.runtime.parallel import progress
from cvxsimplex.statistics.regression.problem import Regression
from cvxsimplex.statistics.regression.trace import TraceRegression


def refits(traced: TracedProblem, verbose: bool) -> Fits:
    """The refit at each place. Equal problems on equal supports are solved once."""
    source = traced.source
    fits = traced.fits()
    groups = _places_with_equal_problems(traced)
    options = replace(read_options(**source.options), verbose=verbose)
    for group in progress(groups, "refits" if verbose else None):
        starts = [fits[place] or {} for place in group.places]
        with source.at(group.value):
            refitter = _Refitter(group.problem, source.variable, options, has_matrices(traced.path))
            for place, refit in zip(group.places, refitter.refit(starts)):
                fits[place] = refit
    return fits


@dataclass(frozen=True)
class _Group:
    """Places of a path that leave the same problem, and the Parameter's value at the first."""

    problem: Unpenalised
    value: float
    places: list[int] = field(default_factory=list)


def _places_with_equal_problems(traced: TracedProblem) -> list[_Group]:
    """Places without a solution, or without a penalty, need no refit and are left out."""
    groups: dict[Hashable, _Group] = {}
    for place in np.flatnonzero(traced.path.sizes).tolist():
        value = traced.path.values[place]
        problem = traced.unpenalised_at(value)
        if problem.had_penalty:
            key = _problem_key(problem, traced.source.parameter, value)
            groups.setdefault(key, _Group(problem, value)).places.append(place)
    return list(groups.values())


def _problem_key(problem: Unpenalised, parameter: cp.Parameter, value: float) -> Hashable:
    """The terms' weights, and the value if it also enters an atom or a constraint."""
    roots = [*(term.atom for term in problem.terms), *problem.constraints]
    has_parameter = any(depends_on(root, parameter) for root in roots)
    weights = b"".join(term.weights.tobytes() for term in problem.terms)
    return weights, (value if has_parameter else None)


class _Refitter:
    """Solves one problem on the supports, or within the ranks, of several solutions."""

    def __init__(
        self, problem: Unpenalised, x: cp.Variable, options: Options, is_matrix: bool
    ) -> None:
        self._objective = cp.Minimize(sum_of_terms(problem.terms))
        self._constraints = problem.constraints
        self._x = x
        self._options = options
        self._is_matrix = is_matrix

    def refit(self, starts: list[Fit]) -> list[Fit]:
        keys = [self._rank_or_support(start[self._x.id]) for start in starts]
        distinct = dict(zip(keys, starts))
        regression = self._as_regression()
        if regression is None:
            fits = [self._solve_from(start) for start in distinct.values()]
        else:
            fits = self._refit_together(regression, list(distinct.values()))
        fit_of_key = dict(zip(distinct, fits))
        return [fit_of_key[key] for key in keys]

    def _rank_or_support(self, value: Array) -> Hashable:
        return _rank(value) if self._is_matrix else np.flatnonzero(value).tobytes()

    def _as_regression(self) -> Regression | None:
        """The problem, if it is a quadratic on the bare simplex or spectraplex."""
        problem = self._lowered()
        if problem is None:
            return None
        problem = problem.without(MaxSize)  # a refit is no larger than its start
        counts = problem.find(Counts)
        if counts is not None and not (
            counts.least.any() or counts.centres.any() or counts.has_fees
        ):
            problem = problem.without(Counts)
        if problem.penalties or problem.constraints:
            return None
        loss = problem.loss
        if not isinstance(loss, Quadratic):
            return None
        if isinstance(problem.domain, SpectraplexDomain):
            return TraceRegression(loss, problem.domain, _n_observations(loss))
        if isinstance(problem.domain, SimplexDomain):
            return Regression(loss, problem.domain, _n_observations(loss))
        return None

    def _lowered(self) -> Problem | None:
        try:
            route = native_route(self._statement(), self._options, ())
            return route.problem() if isinstance(route, NativeRoute) else None
        except Declined:
            return None

    def _refit_together(self, regression: Regression, starts: list[Fit]) -> list[Fit]:
        """On the simplex, all supports take one compiled call."""
        x = self._x
        points = [start[x.id] if self._is_matrix else start[x.id].ravel() for start in starts]
        return [{x.id: point.reshape(x.shape)} for point in regression.refit(points)]

    def _solve_from(self, start: Fit) -> Fit:
        statement = self._statement(self._no_larger_than(start[self._x.id]))
        try:
            router = Router(statement, self._options)
            verdict = router.solve(statement.space.pack(start), finish=False)
        except NoSolution:  # the penalised solution is feasible, so only time can have run out
            return start
        return start | statement.space.unpack(verdict.solution.point)

    def _no_larger_than(self, value: Array) -> cp.Constraint:
        if self._is_matrix:
            return Rank(self._x, _rank(value))
        return cp.vec(self._x, order="C")[np.flatnonzero(value == 0)] == 0

    def _statement(self, *more_constraints: cp.Constraint) -> Statement:
        return Statement(cp.Problem(self._objective, [*self._constraints, *more_constraints]))


def _rank(matrix: Array) -> int:
    return SpectraplexDomain(len(matrix), matrix.trace().real).size(matrix)


def _n_observations(loss: Quadratic) -> int:
    """The number of squared residuals. A quadratic form counts as one."""
    counts = [term.target.size if isinstance(term, LeastSquares) else 1 for _, term in loss.terms]
    return max(sum(counts), 1)
