"""From a conic solver's nearly feasible point to one on the sets, with exact zeros."""

from collections.abc import Iterator

import numpy as np

from cvxsimplex.conic.geometry import Geometry
from cvxsimplex.core.arrays import Array, Coefficients, Mask
from cvxsimplex.expressions.curves import needs_nonnegative
from cvxsimplex.expressions.terms import rearranged_variable
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.model.statement import Statement

# Weights under these shares of their unit are tried as zeros, the boldest guess first.
_ZERO_LEVELS = (1e-5, 1e-7, 1e-9, 1e-11, 0.0)
# At the bold levels, each weight has its threshold, which follows the multiplier of its bound.
_BOLD_LEVEL = 1e-7
_THRESHOLD_PER_MULTIPLIER = 1e3
_MIN_THRESHOLD = 1e-9
_MAX_THRESHOLD_PER_LEVEL = 10


def clip_to_sets(
    geometry: Geometry, point: Array, zeros: Mask | None = None, level: float = 0.0
) -> Array:
    """Clip to the bounds, round the integers, and scale each set to its total.

    The coordinates `zeros` become 0, and so do the eigenvalues up to `level` times their trace.
    """
    point = np.clip(point, geometry.system.lower, geometry.system.upper)
    point[geometry.is_integer] = np.rint(point[geometry.is_integer]) + 0.0  # never −0.0
    if zeros is not None:
        point[zeros] = 0.0
    point = geometry.symmetrised(geometry.normalised(point))
    for domain, matrix in geometry.spectraplex_matrices(point):
        eigenvalues, eigenvectors = domain.decompose(matrix)
        eigenvalues = np.where(eigenvalues > level * domain.total, eigenvalues, 0.0)
        factor = domain.total / (eigenvalues.sum() or 1.0)
        matrix[...] = domain.compose(eigenvalues * factor, eigenvectors)
    return point


def into_domains(statement: Statement, point: Array) -> Array:
    """Lift a solver's −1e-14 to zero in a variable of which, say, the entropy is taken."""
    point = point.copy()
    roots = [statement.objective, *statement.constraints]
    for atom in filter(needs_nonnegative, nodes(roots)):
        variable = rearranged_variable(atom.args[0])
        if variable is not None and variable.size:
            entries = point[statement.space.places[variable.id]]
            np.maximum(entries, 0.0, out=entries)
    return point


def zero_guesses(
    geometry: Geometry, point: Array, units: Array, multipliers: Array
) -> Iterator[tuple[Mask, float]]:
    """Yield shrinking guesses at the zeros, as the `zeros` and `level` of `clip_to_sets`.

    `multipliers` are those of the bounds, in scaled units. At an interior-point solver's answer,
    the multiplier exceeds the weight wherever the true weight is zero.
    """
    shares = point / units
    may_be_zero = _may_be_zero(geometry, point)
    previous = None
    for level in _ZERO_LEVELS:
        zeros = may_be_zero & (shares <= _thresholds(level, multipliers))
        is_new = previous is None or (zeros != previous).any()
        if is_new or geometry.spectraplices:  # for those, each level is a new guess
            yield zeros, level
        previous = zeros


def _may_be_zero(geometry: Geometry, point: Array) -> Mask:
    """The coordinates whose lower bound is zero, but for the largest on each simplex."""
    weights = point[geometry.simplex_entries]
    largest = np.zeros(geometry.simplex_totals.size)
    np.maximum.at(largest, geometry.simplex_numbers, weights)
    may_be_zero = geometry.system.lower == 0
    may_be_zero[geometry.simplex_entries] &= weights < largest[geometry.simplex_numbers]
    return may_be_zero


def _thresholds(level: float, multipliers: Array) -> Coefficients:
    if level < _BOLD_LEVEL:
        return level
    thresholds = _THRESHOLD_PER_MULTIPLIER * multipliers
    return np.clip(thresholds, _MIN_THRESHOLD, _MAX_THRESHOLD_PER_LEVEL * level)
