"""Keeping to the time limit, and what is left to return when a route does not."""

from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.options import Options
from cvxsimplex.language.size_sets import Cardinality
from cvxsimplex.model.statement import Statement
from cvxsimplex.runtime.interrupt import interruptibly

Answer = TypeVar("Answer")

# From these sizes, one product or eigendecomposition inside BLAS can take a second.
_LARGE_DATA = 2_000_000
_LARGE_VARIABLE = 200_000


def within_limits(call: Callable[[], Answer], statement: Statement, options: Options) -> Answer:
    """Run a native solver so that no long call into BLAS can hold up Ctrl-C or the deadline."""
    is_large = statement.space.size > _LARGE_VARIABLE or statement.largest_leaf > _LARGE_DATA
    # joblib's configuration belongs to this thread.
    return interruptibly(call, options) if is_large and options.n_jobs == 1 else call()


def obvious_points(statement: Statement, start: Array | None) -> Iterator[Array]:
    """The start and equal weights, each also cut down to the size limits. None is yet checked."""
    try:
        geometry = Geometry(statement.constraints, statement.space, statement.hermitian)
    except Declined:
        geometry = Geometry([], statement.space, statement.hermitian)
    points = [geometry.centre()]
    if start is not None:
        points.append(np.where(np.isnan(start), points[0], start))
    for point in points:
        yield point
        if statement.size_limits:
            yield _cut_down(point.copy(), statement, geometry)


def _cut_down(point: Array, statement: Statement, geometry: Geometry) -> Array:
    values = statement.space.unpack(point)
    for limit in statement.size_limits:
        if (value := values.get(limit.argument.id)) is None:
            continue
        if isinstance(limit, Cardinality):
            slices = value.reshape(-1) if limit.axis is None else np.moveaxis(value, limit.axis, -1)
            smallest = np.argsort(-np.abs(slices), kind="stable")[..., limit.limit :]
            np.put_along_axis(slices, smallest, 0.0, axis=-1)
        elif domain := geometry.spectraplices.get(limit.argument.id):
            value[...] = domain.project(value, limit.limit)
    return geometry.normalised(point)
