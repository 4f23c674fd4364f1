"""Iterative hard thresholding on either domain."""

from typing import Any

from cvxsimplex.core.domains import Domain
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.solvers import projected_gradient as pg
from cvxsimplex.solvers.projectors import Projector


def hard_threshold(
    loss: Any,
    domain: Domain,
    size: int,
    start: Array,
    options: Options,
    negligible: float = 0.0,
    max_steps: int = 2000,
) -> Array:
    """Projected gradient steps on the points with at most `size` nonzero weights.

    They stop once a step is tiny, or gains less than `negligible` times the value.
    """

    def is_done(now: pg.Iterate) -> bool:
        small = now.moved <= 0.01 * options.tol * domain.total
        return small or now.moved**2 <= negligible * now.value * now.stride

    project = Projector(domain, size)
    first = pg.begin(loss.evaluate, project.restart_at(start))
    last, _ = pg.descend(loss.evaluate, project, first, is_done, options, max_steps)
    best = min(last, first, key=lambda now: now.value).point
    return (best + best.conj().T) / 2
