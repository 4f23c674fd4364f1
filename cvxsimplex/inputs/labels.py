"""Matching the rows and columns of labelled frames."""

from typing import Any

import numpy as np

from cvxsimplex.core.errors import InputError


def in_order_of(labels: Any, name: str, data: Any) -> Any:
    """Reorder the rows of a labelled `data` to follow `labels`; unlabelled data is positional."""
    if not (hasattr(labels, "get_indexer") and hasattr(data, "reindex")):
        return data
    own = data.index
    if own.equals(labels):
        return data
    is_reordered = (
        own.is_unique and labels.is_unique and len(own) == len(labels) and own.isin(labels).all()
    )
    is_numbered = _is_numbered(own) or _is_numbered(labels)
    if is_reordered == is_numbered:
        raise _mismatch(name, is_ambiguous=is_reordered)
    return data.take(own.get_indexer(labels)) if is_reordered else data


def rows_like(X: Any, name: str, data: Any) -> Any:
    """Reorder a labelled `data` to follow the rows of a labelled `X`."""
    return in_order_of(getattr(X, "index", None), name, data)


def column_labels(data: Any) -> list[Any] | None:
    return list(data.columns) if hasattr(data, "columns") else None


def columns_like(labels: list[Any] | None, name: str, data: Any) -> Any:
    """Reorder the columns of a pandas or polars frame to follow `labels`."""
    own = column_labels(data)
    if labels is None or own is None or own == labels:
        return data
    is_reordered = set(own) == set(labels) and len(set(own)) == len(own) == len(labels)
    if is_reordered and not _is_numbered(own):
        return data[labels]
    if is_reordered or not (_is_numbered(own) or _is_numbered(labels)):
        raise _mismatch(name, is_ambiguous=is_reordered)
    return data


def _is_numbered(labels: Any) -> bool:
    """Whether these are the labels that pandas or polars give to an array that has none."""
    if len(labels) and isinstance(labels[0], str):
        return all(label == f"column_{place}" for place, label in enumerate(labels))
    return np.array_equal(np.asarray(labels, dtype=object), np.arange(len(labels)))


def _mismatch(name: str, is_ambiguous: bool) -> InputError:
    cause = "do not match those of X one to one"
    if is_ambiguous:
        cause = (
            "and of X could be matched by label or by position, since one index counts from 0 "
            "and the other is a shuffle of it"
        )
    return InputError(
        f"The labels of {name} {cause}; align them, or pass plain arrays to match by position."
    )
