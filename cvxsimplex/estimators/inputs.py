"""scikit-learn's validation, with frames matched by label."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from cvxsimplex.core.inputs import Matrix, dense, rows_like


class LabelledRegressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of `predict`, with a labelled y and weights matched to X's rows as in `fit`."""
        weights = rows_like(X, "sample_weight", sample_weight)
        return super().score(X, rows_like(X, "y", y), weights)


def training_data(estimator: Any, X: Any, y: Any, sparse: bool = True, **checks: Any) -> Any:
    """X and y in double precision, with a labelled y in the order of X's rows."""
    y = rows_like(X, "y", y)
    formats = ["csc"] if sparse else False
    X, y = validate_data(
        estimator, X, y, accept_sparse=formats, dtype=float, y_numeric=True, **checks
    )
    return sp.csc_array(X) if sp.issparse(X) else X, np.asarray(dense(y), dtype=float)


def new_data(estimator: Any, X: Any, sparse: bool = True) -> Matrix:
    """X for a fitted estimator, with a frame's columns put in the order of the fit."""
    check_is_fitted(estimator)
    names = getattr(estimator, "_columns", None)
    own = list(getattr(X, "columns", ()))
    if names and own != names and len(set(names)) == len(own) and set(own) == set(names):
        X = X[names]
    formats = ["csr", "csc"] if sparse else False
    return validate_data(estimator, X, accept_sparse=formats, dtype=float, reset=False)


def remember_columns(estimator: Any, X: Any) -> None:
    """scikit-learn keeps column labels only when they are strings."""
    estimator._columns = list(X.columns) if hasattr(X, "columns") else None
