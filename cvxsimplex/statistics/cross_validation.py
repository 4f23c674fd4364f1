"""Splitting rows into folds, and the one loop over them."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any, TypeAlias, TypeVar

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.errors import InputError
from cvxsimplex.inputs.arrays import require_unmasked
from cvxsimplex.runtime.parallel import run_jobs

RowSplit: TypeAlias = tuple[Indices, Indices]  # the training rows, and the test rows
Fold = TypeVar("Fold")
Scores = TypeVar("Scores")


def splits_of(cv: Any, y: Array, groups: Any = None) -> list[RowSplit]:
    """Pairs of training and test rows. A number of folds keeps each of the `groups` together."""
    if groups is not None:
        require_unmasked("groups", groups)
        if np.shape(groups) != (len(y),):
            raise InputError(f"groups must have one label for each of the {len(y)} rows.")
        groups = np.asarray(groups)
        cv = GroupKFold(min(int(cv), len(set(groups)))) if isinstance(cv, Integral) else cv
    return list(check_cv(cv).split(y, y, groups))


def mean_over_folds(scores: list[Array]) -> Array:
    return np.mean(scores, axis=0)


def held_out_scores(
    score_fold: Callable[[Fold], Scores],
    folds: Sequence[Fold],
    n_jobs: int | None,
    combine: Callable[[list[Scores]], Scores],
) -> Scores:
    """Fit and score on each fold. The answer is the same for any number of workers."""
    return combine(list(run_jobs(score_fold, folds, n_jobs)))
