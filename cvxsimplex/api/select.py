"""`select` and `cross_validate`."""

from collections.abc import Callable
from typing import Any

from cvxsimplex.api.path import path as trace
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.inputs.labels import column_labels, columns_like, rows_like
from cvxsimplex.inputs.numbers import as_number
from cvxsimplex.results.path import Path
from cvxsimplex.results.result import Selection

Build = Callable[[Array, Array], tuple[Any, Any]]


def select(
    path: Path,
    X: Any,
    y: Any,
    *,
    sigma: float | None = None,
    holdout: tuple[Any, Any] | None = None,
    scoring: Callable[[Array, Array], float] | None = None,
    refit: bool = True,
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
    """
    from cvxsimplex.api.selecting.data import clean  # importing Numba takes a while
    from cvxsimplex.api.selecting.judge import Judge

    judge = Judge(path, *clean(X, y))
    if holdout is None:
        if scoring is not None:
            raise InputError("scoring needs rows to score; pass holdout, or use cross_validate.")
        sigma = None if sigma is None else as_number("sigma", sigma, zero_ok=True)
        scores, sigma = judge.by_criterion(sigma)
        return judge.choice(scores, refit, sigma)
    held_X, held_y = holdout
    held = clean(columns_like(column_labels(X), "holdout", held_X), held_y)
    return judge.choice(judge.held_out(*held, _checked(scoring), refit), refit)


def cross_validate(
    build: Build,
    X: Any,
    y: Any,
    values: Any = None,
    *,
    cv: Any = 5,
    groups: Any = None,
    scoring: Callable[[Array, Array], float] | None = None,
    refit: bool = True,
    n_jobs: int | None = 1,
    **options: Any,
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
    from cvxsimplex.api.selecting.data import clean
    from cvxsimplex.api.selecting.folds import Fold, Outline
    from cvxsimplex.api.selecting.judge import Judge
    from cvxsimplex.statistics.cross_validation import held_out_scores, mean_over_folds, splits_of

    groups = rows_like(X, "groups", groups)
    X, y = clean(X, y)
    splits = splits_of(cv, y, groups)
    whole = Judge(trace(*build(X, y), values, **options), X, y)
    outline = Outline(whole.path._source, whole.typical_value)
    fold = Fold(build, X, y, whole.path.values, outline, _checked(scoring), refit, options)
    return whole.choice(held_out_scores(fold.scores, splits, n_jobs, mean_over_folds), refit)


def _checked(scoring: Any) -> Any:
    if scoring is not None and not callable(scoring):
        raise InputError("scoring must be a function of y and its predictions; lower is better.")
    return scoring
