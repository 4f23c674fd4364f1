"""A number that a loss stays above at all vectors, read from its form."""

import math

import numpy as np
import scipy.sparse as sp
from scipy.special import entr

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.curves import Exponential, Logistic
from cvxsimplex.core.loss_sum import LossSum
from cvxsimplex.core.losses import Composite, Loss
from cvxsimplex.core.piecewise import Hinges, PiecewiseTerm
from cvxsimplex.core.quadratic import Form, LeastSquares, Term

_ROUNDING = 1e-12  # in a slope that should be 1


def floor_under(loss: Loss) -> float:
    """The sum of a floor under each term; −∞ if one has none that is known."""
    parts = LossSum.of(loss)
    quadratic = parts.quadratic
    if not all(map(_is_nonnegative, [*parts.pieces, *(term for _, term in quadratic.terms)])):
        return -math.inf
    ridge, linear = np.broadcast_arrays(np.atleast_1d(quadratic.ridge), quadratic.linear)
    is_curved = ridge > 0
    floor = quadratic.constant - float(np.sum(linear[is_curved] ** 2 / (4 * ridge[is_curved])))
    linear = np.where(is_curved, 0.0, linear)
    for link in parts.links:
        slopes, linear = _taken_by(link, linear)
        floor += _link_floor(link, slopes)
    return -math.inf if linear.any() else floor


def _is_nonnegative(term: PiecewiseTerm | Term) -> bool:
    if isinstance(term, Hinges):
        return bool(term.lower.max() <= 0 <= term.upper.min())
    if isinstance(term, Form):
        return not np.any(term.gradient_at_zero) and term.constant >= 0
    return isinstance(term, LeastSquares)


def _taken_by(link: Composite, linear: Array) -> tuple[Array, Array]:
    """Slopes in the link's rows and a rest that make up `linear`, where a row reads one entry."""
    slopes = np.zeros(link.weights.size)
    matrix = sp.coo_array(link.design.matrix)
    if not linear.any() or np.unique(matrix.row).size < matrix.nnz:
        return slopes, linear
    matrix.eliminate_zeros()
    columns, first = np.unique(matrix.col, return_index=True)
    slopes[matrix.row[first]] = linear[columns] / matrix.data[first]
    rest = linear.copy()
    rest[columns] = 0.0
    return slopes, rest


def _link_floor(link: Composite, slopes: Array) -> float:
    """Σ min of weight · φ(u) + slope · (u − offset), by the conjugate of φ at −slope / weight."""
    weights = link.weights
    if slopes[weights == 0].any():
        return -math.inf
    p = -slopes / np.where(weights == 0, 1.0, weights)
    if isinstance(link.link, Logistic):
        p = np.where(np.abs(p - 1) < _ROUNDING, 1.0, p)
        least = entr(p) + entr(1 - p)
    elif isinstance(link.link, Exponential):
        least = entr(p) + p
    else:
        return -math.inf
    return float(weights @ least - np.sum(slopes * link.offset))
