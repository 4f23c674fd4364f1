"""The weights, missing values and caps that a least-squares fit of many targets may have."""

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.inputs.arrays import as_array, require_finite
from cvxsimplex.inputs.labels import column_labels, columns_like, in_order_of, rows_like

_SLACK = 1e-12  # so that rounding in the user's caps makes nothing infeasible


def weighted_targets(X: object, y: object, weights: object) -> tuple[Array, Array]:
    """Y as a matrix, with zeros where it has no weight; and weights whose columns sum to one.

    The weights have a column for each target, or one for all.
    """
    labelled = X if hasattr(X, "index") and hasattr(X, "columns") else y
    weights = columns_like(column_labels(y), "sample_weight", weights)
    given = as_array("sample_weight", rows_like(labelled, "sample_weight", weights), (0, 1, 2))
    targets = as_array("y", rows_like(X, "y", y), (1, 2), finite=False)
    if given.shape not in ((), targets.shape[:1], targets.shape):
        raise InputError(
            f"sample_weight has shape {given.shape}, but must have one entry for each row of y, or "
            f"y's own shape {targets.shape}."
        )
    shares = np.full(len(targets), given) if given.ndim == 0 else given
    shares = shares.reshape(len(targets), -1)
    totals = shares.sum(axis=0)
    if shares.min() < 0 or totals.min() == 0:
        raise InputError("sample_weight must be nonnegative, and not all zero for any target.")
    Y = np.where(shares > 0, targets.reshape(len(targets), -1), 0.0)
    require_finite("y, where its weight is positive,", Y.reshape(targets.shape))
    return Y, shares / totals


def as_caps(X: object, caps: object, dim: int) -> Array:
    """One for each column of X, and infinite where it cannot bind."""
    ordered = in_order_of(getattr(X, "columns", None), "max_weight", caps)
    given = as_array("max_weight", ordered, (0, 1), finite=False)
    if given.shape not in ((), (dim,)):
        raise InputError(f"max_weight has {given.size} entries for {dim} columns of X.")
    per_column = np.broadcast_to(given, dim)
    if not (per_column.min() >= 0 and per_column.sum() >= 1 - _SLACK):
        raise InputError("max_weight must be nonnegative, and sum to 1 or more over X's columns.")
    return np.where(per_column < 1, per_column, np.inf)
