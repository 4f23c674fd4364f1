"""scikit-learn's validation, with frames matched by label."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from cvxsimplex.core.arrays import Matrix, dense
from cvxsimplex.inputs.arrays import require_unmasked
from cvxsimplex.inputs.labels import column_labels, columns_like, rows_like


class LabelledRegressor(RegressorMixin):
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R² of `predict`, with a labelled y and weights matched to X's rows as in `fit`."""
        require_unmasked("y", y)
        require_unmasked("sample_weight", sample_weight)
        weights = rows_like(X, "sample_weight", sample_weight)
        return super().score(X, rows_like(X, "y", y), weights)


def validated(estimator: Any, X: Any, **checks: Any) -> Any:
    require_unmasked("X", X)
    return validate_data(estimator, X, dtype=float, **checks)


def training_data(estimator: Any, X: Any, y: Any, sparse: bool = True, **checks: Any) -> Any:
    """X and y in double precision, with a labelled y in the order of X's rows."""
    require_unmasked("y", y)
    y = rows_like(X, "y", y)
    formats = ["csc"] if sparse else False
    X, y = validated(estimator, X, y=y, accept_sparse=formats, y_numeric=True, **checks)
    return sp.csc_array(X) if sp.issparse(X) else X, np.asarray(dense(y), dtype=float)


def new_data(estimator: Any, X: Any, sparse: bool = True) -> Matrix:
    """X for a fitted estimator, with a frame's columns put in the order of the fit."""
    check_is_fitted(estimator)
    names, own = getattr(estimator, "_columns", None), column_labels(X)
    if names and own and set(own) == set(names):  # scikit-learn reports any other difference
        X = columns_like(names, "the new columns", X)
    formats = ["csr", "csc"] if sparse else False
    return validated(estimator, X, accept_sparse=formats, reset=False)


def remember_columns(estimator: Any, X: Any) -> None:
    """scikit-learn keeps column labels only when they are strings."""
    estimator._columns = column_labels(X)
