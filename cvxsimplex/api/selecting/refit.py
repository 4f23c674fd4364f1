"""The user's own problem again, without its sparsity penalty, on each support of a path."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.api.selecting.terms import Unpenalised, holds, total
from cvxsimplex.api.source import Source
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.domains import SpectralDomain, SpectraplexDomain
from cvxsimplex.core.errors import Declined, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.inputs.options import read_options
from cvxsimplex.language.size_sets import Rank
from cvxsimplex.model.statement import Statement
from cvxsimplex.results.path import Path
from cvxsimplex.routes.native import NativeRoute, native_route
from cvxsimplex.routes.router import Router
from cvxsimplex.statistics.regression.problem import Regression
from cvxsimplex.statistics.regression.trace import TraceRegression

Values = dict[int, Array]  # by variable id


def own_values(path: Path) -> list[Values | None]:
    """All the variables at each place of the path."""
    source: Source = path._source
    with source.at(path.values[0]):
        space = Statement(source.problem).space
    return [None if point is None else space.unpack(point) for point in source.points]


def refitted_values(path: Path) -> list[Values | None]:
    """The same after the refit. Equal problems on equal supports are solved once."""
    source: Source = path._source
    fits, x = own_values(path), source.variable
    groups: dict[Any, list[int]] = {}
    for place in np.flatnonzero(path.sizes):
        with source.at(path.values[place]):
            kept = Unpenalised(source.problem, source.parameter, x)
        if kept.is_changed:
            roots = [*(own.atom for own in kept.terms), *kept.constraints]
            moves = any(holds(root, source.parameter) for root in roots)
            weights = b"".join(own.weights.tobytes() for own in kept.terms)
            groups.setdefault((weights, path.values[place] if moves else None), []).append(place)
    options = read_options(**source.options)
    for places in groups.values():
        with source.at(path.values[places[0]]):
            kept = Unpenalised(source.problem, source.parameter, x)
            refit = _Refit(kept, x, options, is_matrix=path.spectra.shape[1] != x.size)
            for place, fit in zip(places, refit.of([fits[place] or {} for place in places])):
                fits[place] = fit
    return fits


class _Refit:
    def __init__(
        self, kept: Unpenalised, x: cp.Variable, options: Options, is_matrix: bool
    ) -> None:
        self._objective, self._constraints = cp.Minimize(total(kept.terms)), kept.constraints
        self._x, self._options, self._is_matrix = x, options, is_matrix

    def of(self, starts: list[Values]) -> list[Values]:
        keys = [self._key(start[self._x.id]) for start in starts]
        distinct = dict(zip(keys, starts))
        if (plain := self._as_plain_quadratic()) is not None:
            points = plain.refit([self._flat(start[self._x.id]) for start in distinct.values()])
            fits = [{self._x.id: point.reshape(self._x.shape)} for point in points]
        else:
            fits = list(map(self._solved, distinct.values()))
        found = dict(zip(distinct, fits))
        return [found[key] for key in keys]

    def _flat(self, value: Array) -> Array:
        return value if self._is_matrix else value.ravel()

    def _key(self, value: Array) -> Any:
        """The rank, or the support."""
        if self._is_matrix:
            return SpectraplexDomain(len(value), value.trace().real).size(value)
        return np.flatnonzero(value).tobytes()

    def _as_plain_quadratic(self) -> Regression | None:
        """A quadratic on the bare set is refitted on all supports in one compiled call."""
        try:
            route = native_route(self._statement(), self._options, None)
            model = route.lowering.problem() if isinstance(route, NativeRoute) else None
        except Declined:
            return None
        if model is None or not isinstance(model.loss, Quadratic):
            return None
        model = (
            model if any(c.min_weight for c in model.find_all(MaxSize)) else model.without(MaxSize)
        )
        if model.penalties or model.constraints or not isinstance(model.domain, SpectralDomain):
            return None
        rows = sum(getattr(term, "target", np.ones(1)).size for _, term in model.loss.terms)
        kind = TraceRegression if self._is_matrix else Regression
        return kind(model.loss, model.domain, max(rows, 1))

    def _statement(self, *more: cp.Constraint) -> Statement:
        return Statement(cp.Problem(self._objective, [*self._constraints, *more]))

    def _solved(self, start: Values) -> Values:
        x, value = self._x, start[self._x.id]
        if self._is_matrix:
            statement = self._statement(Rank(x, self._key(value)))
        else:
            statement = self._statement(cp.vec(x, order="C")[np.flatnonzero(value == 0)] == 0)
        try:
            point = Router(statement, self._options).solve(statement.space.pack(start), False)
        except NoSolution:  # the penalised solution is feasible, so only time can have run out
            return start
        return start | statement.space.unpack(point.solution.point)
