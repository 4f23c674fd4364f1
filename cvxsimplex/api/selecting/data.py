"""The data that a path is judged on."""

from dataclasses import replace
from typing import Any

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.inputs.arrays import as_array, require_same_rows
from cvxsimplex.inputs.labels import rows_like
from cvxsimplex.results.path import Path
from cvxsimplex.statistics.regression.problem import Regression
from cvxsimplex.statistics.regression.trace import TraceRegression


def clean(X: Any, y: Any) -> tuple[Any, Array]:
    """X is a design, Pauli labels, or a stack of measurement matrices."""
    y = as_array("y", rows_like(X, "y", y), (1,))
    X = np.asarray(X) if _is_labels(X) else as_array("X", X, (2, 3), sparse=True, complex_ok=True)
    require_same_rows(X, "y", y)
    return X, y


def _is_labels(X: Any) -> bool:
    return not hasattr(X, "columns") and np.ndim(X) == 1 and isinstance(next(iter(X), None), str)


def has_matrices(path: Path) -> bool:
    return path.solutions.ndim == 3 and path.solutions[0].size != path.spectra.shape[1]


def least_squares(path: Path, X: Any, y: Array, intercept: bool = False) -> Regression:
    """Plain least squares on the set that the path's solutions lie in."""
    solution, total = path.solutions[path.sizes.argmax()], path.spectra[path.sizes.argmax()].sum()
    if has_matrices(path):
        problem = TraceRegression.measured(X, y, _is_labels(X), solution)
    else:
        require_design(path, X)
        problem = Regression.of(as_array("X", X, (2,), sparse=True), y, None, intercept)
    return replace(problem, domain=replace(problem.domain, total=float(f"{total:.12g}")))


def require_design(path: Path, X: Any) -> None:
    if (shape := path.solutions.shape[1:]) != X.shape[1:]:
        raise InputError(f"X has shape {X.shape}, but the solutions have shape {shape}.")
