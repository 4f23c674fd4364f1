"""`select` and `cross_validate`. Their work is in `selecting/`, which is slow to import."""

from numpy.typing import ArrayLike

from cvxsimplex.api.path import path as trace_path
from cvxsimplex.api.types import Build, RowSplits, Scoring, Splitter
from cvxsimplex.core.errors import InputError
from cvxsimplex.inputs.labels import column_labels, columns_like, rows_like
from cvxsimplex.inputs.numbers import as_number
from cvxsimplex.inputs.options import read_options
from cvxsimplex.inputs.types import Data
from cvxsimplex.results.path import Path
from cvxsimplex.results.result import Selection


def select(
    path: Path,
    X: Data,
    y: Data,
    *,
    sigma: float | None = None,
    holdout: tuple[Data, Data] | None = None,
    scoring: Scoring | None = None,
    refit: bool = True,
    verbose: bool = False,
) -> Selection:
    """Choose from a path for the regression y ≈ Xβ, by RIC or on hold-out data.

    Each solution is refitted: your own problem is solved again on its support, with its
    intercept, constraints, ridge and loss, and without its sparsity penalty. That is any term in
    β's own entries that is not convex, or is an ℓ₁, nuclear or mixed norm.

    For least squares, RIC is ‖y − Xβ‖² / n + 2σ² log(p) · size / n. For another loss L it is
    L + 2 log(p) · size · ‖∇L‖² / (2 tr ∇²L), with derivatives in the predictions.
    For a path of matrices, `X` holds Pauli labels or an (n, m, m) stack of measurement matrices,
    the loss is the squared error, and the criterion counts the free parameters of each rank.

    Args:
        sigma: The noise's standard deviation, for the RIC of least squares; estimated if None,
            also when p > n.
        holdout: A pair ``(X, y)`` on which to compare your loss, in place of RIC. A loss with
            other data in it, such as row weights, gives way to the mean squared error.
        scoring: With `holdout`, a function of y and its predictions to use in place of the loss,
            such as scikit-learn's ``mean_absolute_error``. Lower is better.
        refit: Whether to score on hold-out data, and return, the refit.
        verbose: Whether to show the progress of the refits.
    """
    from cvxsimplex.api.selecting.data import as_sample  # importing Numba takes a while
    from cvxsimplex.api.selecting.selector import Selector

    selector = Selector(path, as_sample(X, y), verbose)
    if holdout is not None:
        held_X, held_y = holdout
        held_out = as_sample(columns_like(column_labels(X), "holdout", held_X), held_y)
        _require_callable(scoring)
        return selector.choose(selector.held_out_scores(held_out, scoring, refit), refit)
    if scoring is not None:
        raise InputError("scoring needs rows to score; pass holdout, or use cross_validate.")
    if sigma is not None:
        sigma = as_number("sigma", sigma, zero_ok=True)
    scores, sigma = selector.criterion(sigma)
    return selector.choose(scores, refit, sigma)


def cross_validate(
    build: Build,
    X: Data,
    y: Data,
    values: Data | None = None,
    *,
    cv: int | Splitter | RowSplits = 5,
    groups: ArrayLike | None = None,
    scoring: Scoring | None = None,
    refit: bool = True,
    n_jobs: int | None = 1,
    **options: object,
) -> Selection:
    """Choose a Parameter's value by your own loss on held-out folds.

    A loss in Xβ, an intercept and y is scored as by `select`, so data that `build` centres keeps
    the training rows' centre. Any other loss is the part of the objective that changes with the
    rows, taken from `build` on the held-out ones. The scores are averaged over the folds.

    Args:
        build: From arrays ``(X, y)`` to a pair ``(problem, parameter)``.
        values: The values to compare; by default the grid that `path` picks on all the data.
        cv: A number of folds, a scikit-learn splitter, or pairs of training and test indices.
        groups: A label for each row. Rows with one label stay in one fold.
        scoring: As for `select`.
        refit: As for `select`.
        n_jobs: joblib workers for the folds. It does not change the answer.
        options: As for `solve`.
    """
    from cvxsimplex.api.selecting.data import as_sample  # importing Numba takes a while
    from cvxsimplex.api.selecting.folds import FoldScorer, Outline
    from cvxsimplex.api.selecting.selector import Selector
    from cvxsimplex.statistics.cross_validation import held_out_scores, mean_over_folds, splits_of

    groups = rows_like(X, "groups", groups)
    sample = as_sample(X, y)
    splits = splits_of(cv, sample.y, groups)
    problem, parameter = build(sample.X, sample.y)
    path = trace_path(problem, parameter, values, **options)
    verbose = bool(options.pop("verbose", False))  # the folds themselves are quiet
    selector = Selector(path, sample, verbose)
    outline = Outline(selector.traced)
    _require_callable(scoring)
    scorer = FoldScorer(build, sample, path.values, outline, scoring, refit, options)
    scores = held_out_scores(
        scorer.scores, splits, read_options(n_jobs=n_jobs, verbose=verbose), mean_over_folds
    )
    return selector.choose(scores, refit)


def _require_callable(scoring: object) -> None:
    if scoring is not None and not callable(scoring):
        raise InputError("scoring must be a function of y and its predictions; lower is better.")
