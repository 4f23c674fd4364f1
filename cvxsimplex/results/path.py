"""The solutions along a parameter."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from cvxsimplex.core.arrays import Array

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Path:
    """Solutions along the values of one parameter.

    Attributes:
        values: The parameter's values.
        solutions: One solution for each value, along the first axis; NaN where there is none.
        sizes: The number of nonzeros or the rank of each solution; 0 where there is none.
        objectives: The objective at each solution.
        statuses: The status of each solve.
        spectra: The weights of each solution; for a matrix, its eigenvalues, largest first.
        name: The parameter's name.
    """

    values: Array
    solutions: Array = field(repr=False)
    sizes: Array
    objectives: Array = field(repr=False)
    statuses: list[str] = field(repr=False)
    spectra: Array = field(repr=False)
    name: str = "parameter"
    # The problem behind it, for `select` to refit; None on an estimator's path. It is opaque in
    # this layer, which knows no CVXPY; `api.source` puts it here and reads it.
    _source: object = field(default=None, repr=False, compare=False)

    def plot(self, ax: "Axes | None" = None, labels: Collection[object] | None = None) -> "Axes":
        """Draw each weight (or eigenvalue) and the size against the parameter; return the axes.

        With `labels`, one for each weight, a legend names the ten weights that grow largest.
        """
        from cvxsimplex.results.plotting import plot_path  # importing Matplotlib takes a while

        return plot_path(self, ax, labels)
