"""Choosing a solution from a path that the user declared."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxsimplex.core.inputs import (
    Array,
    as_array,
    as_number,
    in_order_of,
    require_same_rows,
    rows_like,
)
from cvxsimplex.core.parallel import run_jobs
from cvxsimplex.core.path import Path
from cvxsimplex.core.result import Selection
from cvxsimplex.modeling.path import path as trace


def select(
    path: Path,
    X: Any,
    y: Any,
    *,
    sigma: float | None = None,
    holdout: tuple[Any, Any] | None = None,
    refit: bool = True,
) -> Selection:
    """Choose from a path for the regression y ≈ Xβ, by RIC or on hold-out data.

    RIC is ‖y − Xβ‖² / n + 2σ² log(p) · size / n, with β refitted on each solution's support.
    For a path of matrices, `X` holds Pauli labels or an (n, m, m) stack of measurement matrices,
    and the criterion counts the free parameters of each rank.

    Args:
        sigma: The noise's standard deviation; estimated if None, also when p > n.
        holdout: A pair ``(X, y)`` on which to compare mean squared errors, in place of RIC.
        refit: Whether to score on hold-out data, and return, the least-squares refit. The refit
            knows only the simplex or spectraplex: turn it off to keep other constraints.
    """
    from cvxsimplex.solvers import selection

    train = _regression(path, X, y)
    if holdout is None:
        sigma = None if sigma is None else as_number("sigma", sigma, zero_ok=True)
        return selection.by_criterion(train, path, sigma, refit)
    held_X, held_y = holdout
    test = _regression(path, in_order_of(getattr(X, "columns", None), "holdout", held_X, 1), held_y)
    scores = selection.held_out_risks(train, test, path, refit)
    return selection.chosen(path, scores, selection.refits(train, path) if refit else None)


def cross_validate(
    build: Callable[[Array, Array], tuple[Any, Any]],
    X: Any,
    y: Any,
    values: Any = None,
    *,
    cv: Any = 5,
    refit: bool = True,
    n_jobs: int | None = 1,
    **options: Any,
) -> Selection:
    """Choose a Parameter's value by the mean squared error on held-out folds.

    Args:
        build: From arrays ``(X, y)`` to a pair ``(problem, parameter)``.
        values: The values to compare; by default the grid that `path` picks on all the data.
        cv: A number of folds, a scikit-learn splitter, or pairs of training and test indices.
        refit: As for `select`.
        n_jobs: joblib workers for the folds. It does not change the answer.
        options: As for `solve`.
    """
    from sklearn.model_selection import check_cv

    from cvxsimplex.solvers import selection

    y = as_array("y", rows_like(X, "y", y), (1,))
    X = np.asarray(X) if _is_labels(X) else as_array("X", X, (2, 3), sparse=True, complex_ok=True)
    require_same_rows(X, "y", y)
    problem, parameter = build(X, y)
    whole = trace(problem, parameter, values, **options)
    score = partial(_score_fold, build, X, y, whole.values, refit, options)
    scores = np.mean(list(run_jobs(score, list(check_cv(cv).split(y)), n_jobs)), axis=0)
    fits = selection.refits(_regression(whole, X, y), whole) if refit else None
    return selection.chosen(whole, np.where(whole.sizes > 0, scores, np.inf), fits)


def _score_fold(
    build: Any, X: Any, y: Array, values: Array, refit: bool, options: Any, split: Any
) -> Array:
    train, test = ((X[rows], y[rows]) for rows in split)
    problem, parameter = build(*train)
    own = trace(problem, parameter, values, **options)
    return select(own, *train, holdout=test, refit=refit).scores


def _is_labels(X: Any) -> bool:
    return not hasattr(X, "columns") and np.ndim(X) == 1 and isinstance(next(iter(X), None), str)


def _regression(path: Path, X: Any, y: Any) -> Any:
    from cvxsimplex.solvers.regression import Regression

    if not isinstance(path, Path) or not path.sizes.any():
        raise ValueError("path must be a Path with at least one solution.")
    y = as_array("y", rows_like(X, "y", y), (1,))
    solution, total = path.solutions[path.sizes.argmax()], path.spectra[path.sizes.argmax()].sum()
    if path.solutions.ndim == 3 and solution.size != path.spectra.shape[1]:
        from cvxsimplex.solvers.trace_regression import TraceRegression

        problem = TraceRegression.measured(X, y, _is_labels(X), solution)
    else:
        X = as_array("X", X, (2,), sparse=True)
        require_same_rows(X, "y", y)
        if solution.shape != X.shape[1:]:
            raise ValueError(
                f"X has {X.shape[1]} columns but the solutions have shape {solution.shape}."
            )
        problem = Regression.of(X, y)
    return replace(problem, domain=replace(problem.domain, total=float(f"{total:.12g}")))
