"""Iterative hard thresholding on either domain."""

from typing import Any

from cvxsimplex.core.domains import Domain
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.solvers import projected_gradient as pg


def hard_threshold(
    loss: Any, domain: Domain, size: int, start: Array, options: Options, max_steps: int = 2000
) -> Array:
    """Projected gradient steps on the points with at most `size` nonzero weights."""

    def project(x: Array) -> Array:
        return domain.project(x, size)

    def is_done(now: pg.Iterate) -> bool:
        return now.moved <= 0.01 * options.tol * domain.total

    first = pg.begin(loss.evaluate, project(start))
    last, _ = pg.descend(loss.evaluate, project, first, is_done, options, max_steps)
    return min(last, first, key=lambda now: now.value).point
