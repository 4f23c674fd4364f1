"""Iterative hard thresholding: projected gradient steps on the points of at most a given size."""

from cvxsimplex.core.arrays import Array, hermitian_part
from cvxsimplex.core.domains import SpectralDomain
from cvxsimplex.core.losses import Loss
from cvxsimplex.core.options import Options
from cvxsimplex.solvers.first_order import projected_gradient as pg
from cvxsimplex.solvers.first_order.projectors import projector_for

_TINY_STEP = 0.01  # of `tol` times the total


def hard_threshold(
    loss: Loss,
    domain: SpectralDomain,
    size: int,
    start: Array,
    options: Options,
    negligible: float = 0.0,
    max_steps: int = 2000,
) -> Array:
    """Stop once a step is tiny, or gains less than `negligible` times the value."""

    def is_done(current: pg.Iterate) -> bool:
        is_tiny = current.moved <= _TINY_STEP * options.tol * domain.total
        gain = current.moved * current.stationarity
        return is_tiny or gain <= negligible * current.value

    project = projector_for(domain, size)
    first = pg.begin(loss.value_and_gradient, project.restart_at(start))
    last, _ = pg.descend(loss.value_and_gradient, project, first, is_done, options, max_steps)
    return hermitian_part(last.point if last.value <= first.value else first.point)
