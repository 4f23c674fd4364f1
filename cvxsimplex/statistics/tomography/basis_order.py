"""A test for bases whose letters were given in the wrong order."""

from cvxsimplex.core.options import Options
from cvxsimplex.statistics.tomography import goodness
from cvxsimplex.statistics.tomography.counts import Counts
from cvxsimplex.statistics.tomography.likelihood import likeliest

ORDERS = ["big", "little"]  # qubit 0 is leftmost, or rightmost

_DECISIVE_GAIN = 50.0  # the least fall in deviance that can convict an order
_DECISIVE_RATIO = 0.8  # the other order's deviance must be under this share of the given one's
_FREQUENCY_MISFIT = 1e-3  # of the sum of frequencies: a deviance above this is significant


def require_order(data: Counts, reversed_data: Counts, basis_order: str, options: Options) -> None:
    """Raise if the bases, read the other way round, explain much of what no state explains."""
    deviance = _least_deviance(data, options)
    reversed_deviance = _least_deviance(reversed_data, options)
    if options.expired:
        return
    is_significant = deviance - reversed_deviance > _DECISIVE_GAIN
    if not is_significant and not data.are_whole:
        is_significant = deviance > _FREQUENCY_MISFIT * data.table.sum()
    if is_significant and reversed_deviance < _DECISIVE_RATIO * deviance:
        (other_order,) = set(ORDERS) - {basis_order}
        raise ValueError(
            "The counts fit far better with the letters of each basis in the other order "
            f"(a deviance of {reversed_deviance:.4g} against {deviance:.4g}); "
            f"pass basis_order={other_order!r}."
        )


def _least_deviance(data: Counts, options: Options) -> float:
    return goodness.deviance(data.table, data.probabilities(likeliest(data, options)))
