"""Splitting rows into folds, and the one loop over them."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import TypeAlias, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import GroupKFold, check_cv

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.options import Options
from cvxsimplex.inputs.arrays import require_unmasked
from cvxsimplex.runtime.parallel import run_jobs

RowSplit: TypeAlias = tuple[Indices, Indices]  # the training rows, and the test rows
Fold = TypeVar("Fold")
Scores = TypeVar("Scores")

DEFAULT_FOLDS = 5


def splits_of(cv: object, y: Array, groups: ArrayLike | None = None) -> list[RowSplit]:
    """Pairs of training and test rows. A number of folds keeps each of the `groups` together.

    `cv` is a number of folds, a scikit-learn splitter, or such pairs.
    """
    if groups is not None:
        require_unmasked("groups", groups)
        if np.shape(groups) != (len(y),):
            raise InputError(f"groups must have one label for each of the {len(y)} rows.")
        groups = np.asarray(groups)
        if isinstance(cv, Integral):
            cv = GroupKFold(min(int(cv), len(set(groups))))
    return list(check_cv(cv).split(y, y, groups))


def splits_with_weight(splits: list[RowSplit], weights: Array) -> list[RowSplit]:
    """Those that have some weight on both sides. It is an error if none has."""
    kept = [(train, test) for train, test in splits if weights[train].any() and weights[test].any()]
    if not kept:
        raise ValueError("No split of cv has weight in both its training and test rows.")
    return kept


def mean_over_folds(scores: list[Array]) -> Array:
    return np.mean(scores, axis=0)


def held_out_scores(
    score_fold: Callable[[Fold], Scores],
    folds: Sequence[Fold],
    options: Options,
    combine: Callable[[list[Scores]], Scores],
) -> Scores:
    """Fit and score on each fold. The answer is the same for any number of workers."""
    label = "folds" if options.verbose else None
    return combine(list(run_jobs(score_fold, folds, options.n_jobs, label)))
