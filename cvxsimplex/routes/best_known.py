"""What is left to return when a route runs out of time, or finds no point."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cvxsimplex.check.verdict import Check, Verdict
from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.language.size_sets import Cardinality
from cvxsimplex.model.statement import Statement


def best_known(
    check: Check, unfinished: Verdict | None, start: Array | None, status: Status
) -> Verdict | None:
    """The best of a route's unfinished answer and the obvious points that are feasible.

    An obvious point is given `status`.
    """
    best = unfinished
    for point in _obvious_points(check.statement, start):
        inspection = check.at(point)
        is_better = best is None or inspection.value < best.solution.value
        if not (is_better and inspection.is_witness):
            continue
        solution = Solution(point, inspection.value, status)
        if best is not None:
            history = [*best.solution.history, inspection.value]
            solution = replace(solution, history=history).bounded_by(best.solution)
        best = inspection.judge(solution)
    return best


def _obvious_points(statement: Statement, start: Array | None) -> Iterator[Array]:
    """Equal weights and the start, each also cut down to the size limits. None is yet checked."""
    try:
        geometry = Geometry(statement.constraints, statement.space, statement.hermitian)
    except Declined:
        geometry = Geometry([], statement.space, statement.hermitian)
    centre = geometry.centre()
    points = [centre]
    if start is not None:
        points.append(np.where(np.isnan(start), centre, start))
    for point in points:
        yield point
        if statement.size_limits:
            yield _cut_down(point, statement, geometry)


def _cut_down(point: Array, statement: Statement, geometry: Geometry) -> Array:
    """A copy with only the largest weights of each variable that has a size limit."""
    point = point.copy()
    views = statement.space.unpack(point)
    for limit in statement.size_limits:
        view = views.get(limit.argument.id)
        if view is None:  # the limit is on an expression
            continue
        if isinstance(limit, Cardinality):
            _zero_the_smallest(view, limit)
        elif spectraplex := geometry.spectraplices.get(limit.argument.id):
            view[...] = spectraplex.project(view, limit.limit)
    return geometry.normalised(point)


def _zero_the_smallest(x: Array, limit: Cardinality) -> None:
    slices = x.reshape(-1) if limit.axis is None else np.moveaxis(x, limit.axis, -1)
    smallest = np.argsort(-np.abs(slices), kind="stable")[..., limit.limit :]
    np.put_along_axis(slices, smallest, 0.0, axis=-1)
