"""The pictures of a `Path` and of a `Selection`."""

from collections.abc import Collection

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.errors import InputError
from cvxsimplex.results.path import Measure, Path
from cvxsimplex.results.result import Selection

_FIGURE_SIZE = (8, 4.5)  # inches
_N_COLOURED = 10  # weights; Matplotlib's default colours repeat after ten
_COLOURED_ZORDER = 3  # above the grey lines
_GREY = "0.75"
_GREY_LINE_WIDTH = 0.6  # points
_LEGEND_ANCHOR = (1.1, 1)  # to the right of the size axis
_LOG_SCALE_FROM = 200  # the ratio of the largest value to the smallest positive one
_SCORES_ON_LOG_SCALE_FROM = 10  # the same, for scores
_MARK_SIZE = 9  # points
_DECADE = 10
_LINEAR_WIDTH = 0.4  # in decades: the stretch from zero to where a log scale starts


def plot_path(path: Path, ax: Axes | None, labels: Collection[object] | None) -> Axes:
    """See `Path.plot`."""
    n_weights = path.spectra.shape[1]
    ax = _given_or_new(ax)
    is_matrix = n_weights != path.solutions[0].size
    order = np.argsort(path.values)
    values = path.values[order]
    spectra = path.spectra[order]
    shown = _nonzero_weights_largest_first(spectra)

    coloured_lines = _draw_weights(ax, values, spectra[:, shown])
    ax.set(xlabel=_literal(path.name), ylabel="eigenvalue" if is_matrix else "weight")
    _use_log_scale_if_wide(ax, values)
    _draw_sizes(ax.twinx(), values, path.sizes[order], "rank" if is_matrix else "nonzeros")
    if labels is not None:
        names = np.array([_literal(label) for label in labels])[shown[:_N_COLOURED]]
        ax.legend(
            coloured_lines, names, loc="upper left", bbox_to_anchor=_LEGEND_ANCHOR, frameon=False
        )
    return ax


def plot_frontier(path: Path, x: Measure, y: Measure, ax: Axes | None) -> Axes:
    """See `Path.plot_frontier`."""
    order = np.argsort(path.values)
    solved = order[np.isfinite(path.objectives[order])]
    across, x_label = _measured(path, x, solved)
    up, y_label = _measured(path, y, solved)
    ax = _given_or_new(ax)
    ax.plot(across, up, ".-")
    ax.set(xlabel=_literal(x_label), ylabel=_literal(y_label))
    return ax


def plot_selection(selection: Selection, ax: Axes | None) -> Axes:
    """See `Selection.plot`."""
    path = selection.path
    order = np.argsort(path.values)
    values = path.values[order]
    scores = np.where(np.isfinite(selection.scores), selection.scores, np.nan)
    ax = _given_or_new(ax)
    ax.plot(values, scores[order], ".-")
    chosen = f"chosen: {selection.value:.3g}"
    ax.plot(selection.value, scores[selection.index], "C3o", markersize=_MARK_SIZE, label=chosen)
    ax.set(xlabel=_literal(path.name), ylabel="score (lower is better)")
    _use_log_scale_if_wide(ax, values)
    if 0 < _SCORES_ON_LOG_SCALE_FROM * np.nanmin(scores) < np.nanmax(scores):
        ax.set_yscale("log")
    ax.legend(loc="upper center")
    _draw_sizes(ax.twinx(), values, path.sizes[order], "size")
    return ax


def _given_or_new(ax: Axes | None) -> Axes:
    return plt.subplots(figsize=_FIGURE_SIZE, layout="constrained")[1] if ax is None else ax


def _measured(path: Path, measure: Measure, places: Indices) -> tuple[Array, str]:
    if callable(measure):
        values = np.array([measure(solution) for solution in path.solutions[places]])
        return values, getattr(measure, "__name__", "measure").replace("_", " ").strip("<>")
    stored = {"parameter": path.values, "objective": path.objectives, "size": path.sizes}
    if measure not in stored:
        raise InputError(f"A measure is a function or one of {list(stored)}, not {measure!r}.")
    return stored[measure][places], path.name if measure == "parameter" else measure


def _nonzero_weights_largest_first(spectra: Array) -> Indices:
    largest = np.nan_to_num(np.abs(spectra)).max(axis=0)
    return np.argsort(-largest, kind="stable")[: np.count_nonzero(largest)]


def _draw_weights(ax: Axes, values: Array, weights: Array) -> list[Line2D]:
    """Draw the first columns in colour and the others in grey; return the coloured lines."""
    coloured_lines = ax.plot(values, weights[:, :_N_COLOURED], zorder=_COLOURED_ZORDER)
    if weights.shape[1] > _N_COLOURED:
        ax.plot(values, weights[:, _N_COLOURED:], color=_GREY, linewidth=_GREY_LINE_WIDTH)
    return coloured_lines


def _use_log_scale_if_wide(ax: Axes, ascending: Array) -> None:
    positive = ascending[ascending > 0]
    is_wide = positive.size > 0 and positive[-1] > _LOG_SCALE_FROM * positive[0]
    if ascending[0] < 0 or not is_wide:
        return
    if ascending[0] > 0:
        ax.set_xscale("log")
        return
    first_decade = _DECADE ** np.floor(np.log10(positive[0]))
    ax.set_xscale("symlog", linthresh=first_decade, linscale=_LINEAR_WIDTH)
    ax.set_xlim(left=0)


def _draw_sizes(ax: Axes, values: Array, sizes: Array, label: str) -> None:
    sizes_or_gaps = np.where(sizes > 0, sizes, np.nan)
    ax.step(values, sizes_or_gaps, "k:", where="post")
    ax.set(ylabel=f"{label} (dotted)", ylim=(0, None))
    ax.yaxis.get_major_locator().set_params(integer=True)


def _literal(label: object) -> str:
    # Matplotlib would read text between dollar signs as mathematics.
    return str(label).replace("$", r"\$")
