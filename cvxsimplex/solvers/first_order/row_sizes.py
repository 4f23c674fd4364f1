"""How unequal the rows of a measurement are, which gradient steps cannot make up for.

Operators need not give their rows, so a row's size is measured at a few random points.
"""

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import Domain
from cvxsimplex.core.losses import Loss
from cvxsimplex.core.operators import Operator
from cvxsimplex.core.quadratic import LeastSquares, Quadratic

_ROUNDING = 1e-13  # of the largest row: one that is zero on the whole domain
_FAR_FROM_MEDIAN = 20  # random points measure a size no better than this
_POINTS_FOR_WEIGHTS = 6
_POINTS_FOR_STIFFNESS = 2


def equilibrating_weights(operator: Operator, domain: Domain) -> Array:
    """Weights that bring the rows that are far from the median size to that size."""
    sizes = np.sqrt(_mean_squares(operator, domain, _POINTS_FOR_WEIGHTS))
    is_used = sizes > _ROUNDING * sizes.max()
    if not is_used.any():
        return np.ones(sizes.size)
    ratios = np.where(is_used, sizes / np.median(sizes[is_used]), 1.0)
    is_far = (ratios > _FAR_FROM_MEDIAN) | (ratios < 1 / _FAR_FROM_MEDIAN)
    return np.where(is_far, 1 / ratios, 1.0)


def stiffness(loss: Loss, domain: Domain) -> float:
    """How many times the heaviest row of a least-squares loss outweighs the median one."""
    if not isinstance(loss, Quadratic):
        return 1.0
    of_terms = [
        weight * _mean_squares(term.operator, domain, _POINTS_FOR_STIFFNESS)
        for weight, term in loss.terms
        if isinstance(term, LeastSquares)
    ]
    if not of_terms:
        return 1.0
    of_ridge = np.full(domain.dim, np.mean(loss.ridge) * (domain.total / domain.dim) ** 2)
    squares = np.concatenate([*of_terms, of_ridge])
    squares = squares[squares > _ROUNDING**2 * squares.max()]
    return float(squares.max() / np.quantile(squares, 0.5, method="lower")) if squares.size else 1.0


def _mean_squares(operator: Operator, domain: Domain, n_points: int) -> Array:
    rng = np.random.default_rng(0)
    images = [operator.forward(domain.random_point(rng)) for _ in range(n_points)]
    return np.mean(np.square(images), axis=0)
