"""How unequal the rows of a measurement are, which gradient steps cannot make up for."""

from typing import Any

import numpy as np

from cvxsimplex.core.domains import Domain
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.quadratic import LeastSquares, Quadratic


def _row_squares(operator: Any, domain: Domain, count: int) -> Array:
    """Each row's mean square at `count` random points."""
    rng = np.random.default_rng(0)
    return sum(operator.forward(domain.random_point(rng)) ** 2 for _ in range(count)) / count


def evening_weights(operator: Any, domain: Domain) -> Array:
    """Weights that bring the rows that are far from the median size to that size."""
    sizes = np.sqrt(_row_squares(operator, domain, 6))
    used = sizes > 1e-13 * sizes.max()
    ratios = np.where(used, sizes / np.median(sizes[used]), 1.0) if used.any() else sizes + 1
    return np.where((ratios > 20) | (ratios < 1 / 20), 1 / ratios, 1.0)


def stiffness(loss: Any, domain: Domain) -> float:
    """How many times the heaviest row of a least-squares loss outweighs the median one."""
    terms = loss.terms if isinstance(loss, Quadratic) else ()
    squares = [
        weight * _row_squares(term.operator, domain, 2)
        for weight, term in terms
        if isinstance(term, LeastSquares)
    ]
    if not squares:
        return 1.0
    ridge = np.full(domain.dim, np.mean(loss.ridge) * (domain.total / domain.dim) ** 2)
    rows = np.concatenate([*squares, ridge])
    rows = rows[rows > 1e-26 * rows.max()]
    return float(rows.max() / np.quantile(rows, 0.5, method="lower")) if rows.size else 1.0
