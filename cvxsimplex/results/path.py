"""The solutions along a parameter."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, TypeAlias

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes

Measure: TypeAlias = Literal["parameter", "objective", "size"] | Callable[[Array], float]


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

        return plot_path(self, ax, self._checked(labels))

    def plot_frontier(
        self, x: Measure = "parameter", y: Measure = "objective", ax: "Axes | None" = None
    ) -> "Axes":
        """Draw one measure of the solutions against another; return the axes.

        Each is ``"parameter"``, ``"objective"``, ``"size"``, or a function from a solution to a
        number, whose name labels the axis. Values without a solution are left out.
        """
        from cvxsimplex.results.plotting import plot_frontier

        return plot_frontier(self, x, y, ax)

    def to_frame(self, labels: Collection[object] | None = None) -> "pd.DataFrame":
        """The `spectra`, with a row for each of the parameter's values, which are the index.

        `labels` name the columns, one for each weight.
        """
        import pandas as pd

        index = pd.Index(self.values, name=self.name)
        return pd.DataFrame(self.spectra, index, self._checked(labels), copy=True)

    def _checked(self, labels: Collection[object] | None) -> list[object] | None:
        if labels is None:
            return None
        n_weights = self.spectra.shape[1]
        if len(labels) != n_weights:
            raise InputError(f"Pass {n_weights} labels, not {len(labels)}.")
        return list(labels)
