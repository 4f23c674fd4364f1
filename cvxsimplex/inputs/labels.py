"""Matching the rows and columns of labelled frames.

Labels that are a shuffle of those of X are matched by label. Default labels, which count from
zero, say nothing and are matched by position. Where both rules apply, or neither, it is an error.

Frames are recognised by their attributes, since neither pandas nor polars need be installed.
"""

from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from cvxsimplex.core.errors import InputError

MaybeLabelled = TypeVar("MaybeLabelled")
_Frame: TypeAlias = Any  # a frame or a series
_Index: TypeAlias = Any  # of pandas


def in_order_of(labels: object, name: str, data: MaybeLabelled) -> MaybeLabelled:
    """Reorder the rows of a labelled `data` to follow `labels`; unlabelled data is positional."""
    if hasattr(labels, "get_indexer") and hasattr(data, "reindex"):
        return _with_rows_in_order(labels, name, data)
    return data


def rows_like(X: object, name: str, data: MaybeLabelled) -> MaybeLabelled:
    """Reorder a labelled `data` to follow the rows of a labelled `X`."""
    return in_order_of(getattr(X, "index", None), name, data)


def column_labels(data: object) -> list[Any] | None:
    return list(data.columns) if hasattr(data, "columns") else None


def columns_like(
    labels: Sequence[Hashable] | None, name: str, data: MaybeLabelled
) -> MaybeLabelled:
    """Reorder the columns of a pandas or polars frame to follow `labels`."""
    given = column_labels(data)
    if labels is None or given is None or given == labels:
        return data
    return _with_columns_in_order(labels, given, name, data)


def _with_rows_in_order(wanted: _Index, name: str, frame: _Frame) -> _Frame:
    given = frame.index
    if given.equals(wanted):
        return frame
    are_unique = given.is_unique and wanted.is_unique
    is_shuffle = are_unique and len(given) == len(wanted) and given.isin(wanted).all()
    has_default_labels = _are_default(given) or _are_default(wanted)
    if is_shuffle and has_default_labels:
        raise _ambiguous(name)
    if is_shuffle:
        return frame.take(given.get_indexer(wanted))
    if has_default_labels:
        return frame
    raise _unmatched(name)


def _with_columns_in_order(
    wanted: Sequence[Hashable], given: Sequence[Hashable], name: str, frame: _Frame
) -> _Frame:
    distinct = set(given)
    is_shuffle = distinct == set(wanted) and len(distinct) == len(given) == len(wanted)
    if is_shuffle and _are_default(given):
        raise _ambiguous(name)
    if is_shuffle:
        return frame[wanted]
    if _are_default(given) or _are_default(wanted):
        return frame
    raise _unmatched(name)


def _are_default(labels: Sequence[Hashable]) -> bool:
    """Whether these are the labels that pandas or polars give to an array that has none."""
    if len(labels) and isinstance(labels[0], str):
        return all(label == f"column_{place}" for place, label in enumerate(labels))
    return np.array_equal(np.asarray(labels, dtype=object), np.arange(len(labels)))


def _ambiguous(name: str) -> InputError:
    cause = (
        "and of X could be matched by label or by position, since one index counts from 0 "
        "and the other is a shuffle of it"
    )
    return _label_error(name, cause)


def _unmatched(name: str) -> InputError:
    return _label_error(name, "do not match those of X one to one")


def _label_error(name: str, cause: str) -> InputError:
    return InputError(
        f"The labels of {name} {cause}; align them, or pass plain arrays to match by position."
    )
