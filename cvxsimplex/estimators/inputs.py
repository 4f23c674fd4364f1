"""What the estimators share in reading data and settings. Frames are matched by label."""

from collections.abc import Collection
from typing import Any, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from cvxsimplex.core.arrays import Array, Matrix, dense
from cvxsimplex.core.errors import LimitWarning, warn
from cvxsimplex.inputs.arrays import as_array, require_unmasked
from cvxsimplex.inputs.labels import column_labels, columns_like, rows_like
from cvxsimplex.inputs.numbers import as_choice, as_count, as_number
from cvxsimplex.statistics.regression.fitting import FitSettings

Table: TypeAlias = ArrayLike | sp.sparray | sp.spmatrix  # a data frame is array-like
Columns = TypeVar("Columns")


class LabelledRegressor(RegressorMixin):
    def score(self, X: Table, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """R² of `predict`, with a labelled y and weights matched to X's rows as in `fit`."""
        require_unmasked("y", y)
        require_unmasked("sample_weight", sample_weight)
        weights = rows_like(X, "sample_weight", sample_weight)
        return super().score(X, rows_like(X, "y", y), weights)


def validated(estimator: BaseEstimator, X: Table, **checks: object) -> Any:
    """scikit-learn's `validate_data`, which returns X, or X and y if `checks` hold a y."""
    require_unmasked("X", X)
    return validate_data(estimator, X, dtype=float, **checks)


def training_data(
    estimator: BaseEstimator, X: Table, y: ArrayLike, sparse: bool = True, **checks: object
) -> tuple[Matrix, Array]:
    """X and y in double precision, with a labelled y in the order of X's rows."""
    require_unmasked("y", y)
    y = rows_like(X, "y", y)
    formats = ["csc"] if sparse else False
    design, targets = validated(estimator, X, y=y, accept_sparse=formats, y_numeric=True, **checks)
    if isinstance(design, sp.spmatrix):
        design = sp.csc_array(design)
    return design, np.asarray(dense(targets), dtype=float)


def new_data(estimator: BaseEstimator, X: Table, sparse: bool = True) -> Matrix:
    """X for a fitted estimator, with a frame's columns put in the order of the fit."""
    check_is_fitted(estimator)
    formats = ["csr", "csc"] if sparse else False
    return validated(estimator, in_fitted_order(estimator, X), accept_sparse=formats, reset=False)


def in_fitted_order(estimator: BaseEstimator, X: Columns) -> Columns:
    """scikit-learn reports any difference in the labels but that of order."""
    fitted_labels = getattr(estimator, "_columns", None)
    labels = column_labels(X)
    if fitted_labels and labels and set(labels) == set(fitted_labels):
        return columns_like(fitted_labels, "the new columns", X)
    return X


def remember_columns(estimator: BaseEstimator, X: object) -> None:
    """scikit-learn keeps column labels only when they are strings."""
    estimator._columns = column_labels(X)


def read_fit_settings(
    estimator: BaseEstimator, methods: Collection[str], limit_name: str
) -> FitSettings:
    """The checked settings that the estimators on both domains share.

    `limit_name` is that of the estimator's parameter for the largest size.
    """
    values = None
    if estimator.lam is not None:
        values = np.atleast_1d(as_array("lam", estimator.lam, (0, 1)))
        if values.min() < 0:
            raise ValueError("lam must be nonnegative.")
    limit = getattr(estimator, limit_name)
    sigma = estimator.sigma
    return FitSettings(
        method=as_choice("method", estimator.method, methods),
        max_size=None if limit is None else as_count(limit_name, limit),
        sigma=None if sigma is None else as_number("sigma", sigma, zero_ok=True),
        values=values,
        refit=bool(estimator.refit),
    )


def warn_of_time_limit() -> None:
    warn("time_limit stopped the fit, so it is only the best one so far.", LimitWarning)
