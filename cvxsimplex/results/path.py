"""A family of solutions, and its picture."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError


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
    _source: Any = field(default=None, repr=False, compare=False)  # for `select` to refit

    def plot(self, ax: Any = None, labels: Sequence[Any] | None = None) -> Any:
        """Draw each weight (or eigenvalue) and the size against the parameter; return the axes.

        With `labels`, one for each weight, a legend names the ten weights that grow largest.
        """
        import matplotlib.pyplot as plt

        if labels is not None and len(labels) != self.spectra.shape[1]:
            raise InputError(f"Pass {self.spectra.shape[1]} labels, not {len(labels)}.")
        if ax is None:
            ax = plt.subplots(figsize=(8, 4.5), layout="constrained")[1]
        order = np.argsort(self.values)
        values, spectra = self.values[order], self.spectra[order]
        peaks = np.nan_to_num(np.abs(spectra)).max(axis=0)
        shown = np.argsort(-peaks, kind="stable")[: np.count_nonzero(peaks)]
        lines = ax.plot(values, spectra[:, shown[:10]], zorder=3)
        if shown.size > 10:
            ax.plot(values, spectra[:, shown[10:]], color="0.75", linewidth=0.6)
        is_matrix = self.spectra.shape[1] != self.solutions[0].size
        ax.set(xlabel=_literal(self.name), ylabel="eigenvalue" if is_matrix else "weight")
        positive = values[values > 0]
        if values[0] >= 0 and positive.size and positive[-1] > 200 * positive[0]:
            if values[0] == 0:
                decade = 10 ** np.floor(np.log10(positive[0]))
                ax.set_xscale("symlog", linthresh=decade, linscale=0.4)
                ax.set_xlim(left=0)
            else:
                ax.set_xscale("log")

        size_axis = ax.twinx()
        sizes = np.where(self.sizes[order] > 0, self.sizes[order], np.nan)
        size_axis.step(values, sizes, "k:", where="post")
        size_axis.set(ylabel=f"{'rank' if is_matrix else 'nonzeros'} (dotted)", ylim=(0, None))
        size_axis.yaxis.get_major_locator().set_params(integer=True)
        if labels is not None:
            names = np.array([_literal(label) for label in labels])[shown[:10]]
            ax.legend(lines, names, loc="upper left", bbox_to_anchor=(1.1, 1), frameon=False)
        return ax


def _literal(label: Any) -> str:
    # Matplotlib would read text between dollar signs as mathematics.
    return str(label).replace("$", r"\$")
