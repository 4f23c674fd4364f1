"""Splitting rows into folds."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold, check_cv

from cvxsimplex.core.errors import InputError
from cvxsimplex.core.inputs import Array, require_unmasked


def splits_of(cv: Any, y: Array, groups: Any = None) -> list[tuple[Array, Array]]:
    """Pairs of training and test rows. A number of folds keeps each of the `groups` together."""
    if groups is not None:
        require_unmasked("groups", groups)
        if np.shape(groups) != (len(y),):
            raise InputError(f"groups must have one label for each of the {len(y)} rows.")
        groups = np.asarray(groups)
        cv = GroupKFold(min(int(cv), len(set(groups)))) if isinstance(cv, Integral) else cv
    return list(check_cv(cv).split(y, y, groups))
