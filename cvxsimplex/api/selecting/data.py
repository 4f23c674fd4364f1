"""The data that a path is judged on."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self, cast

import numpy as np
from numpy.typing import ArrayLike

from cvxsimplex.core.arrays import Array, Indices, Matrix
from cvxsimplex.core.errors import InputError
from cvxsimplex.inputs.arrays import as_array, require_same_rows
from cvxsimplex.inputs.labels import rows_like
from cvxsimplex.results.path import Path
from cvxsimplex.statistics.regression.problem import Regression
from cvxsimplex.statistics.regression.trace import TraceRegression

_STACK_NDIM = 3  # of a stack of matrices
_TOTAL_DIGITS = 12  # of a solution's sum; the others are rounding


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of data. X is a design, Pauli labels, or a stack of measurement matrices."""

    X: Matrix
    y: Array

    def rows(self, indices: Indices) -> Self:
        return replace(self, X=self.X[indices], y=self.y[indices])


def as_sample(X: object, y: object) -> Sample:
    targets = as_array("y", rows_like(X, "y", y), (1,))
    measurements: Matrix
    if _are_pauli_labels(X):
        measurements = np.asarray(X)
    else:
        measurements = as_array("X", X, (2, _STACK_NDIM), sparse=True, complex_ok=True)
    require_same_rows(measurements, "y", targets)
    return Sample(measurements, targets)


def _are_pauli_labels(X: object) -> bool:
    is_frame = hasattr(X, "columns")
    if is_frame or np.ndim(cast(ArrayLike, X)) != 1:
        return False
    return isinstance(X, Iterable) and isinstance(next(iter(X), None), str)


def has_matrices(path: Path) -> bool:
    """Whether the solutions are on the spectraplex, so that their weights are not their entries."""
    return path.solutions.ndim == _STACK_NDIM and path.solutions[0].size != path.spectra.shape[1]


def fits_design(path: Path, sample: Sample) -> bool:
    """Whether each row of X has the shape of a solution."""
    return path.solutions.shape[1:] == sample.X.shape[1:]


def require_design(path: Path, sample: Sample) -> None:
    if not fits_design(path, sample):
        shape = path.solutions.shape[1:]
        raise InputError(f"X has shape {sample.X.shape}, but the solutions have shape {shape}.")


def least_squares(path: Path, sample: Sample, intercept: bool = False) -> Regression:
    """Plain least squares on the set that the path's solutions lie in."""
    solved_place = path.sizes.argmax()
    problem: Regression
    if has_matrices(path):
        are_labels = _are_pauli_labels(sample.X)
        solution = path.solutions[solved_place]
        problem = TraceRegression.measured(sample.X, sample.y, are_labels, solution)
    else:
        require_design(path, sample)
        design = as_array("X", sample.X, (2,), sparse=True)
        problem = Regression.of(design, sample.y, None, intercept)
    total = float(f"{path.spectra[solved_place].sum():.{_TOTAL_DIGITS}g}")
    return replace(problem, domain=replace(problem.domain, total=total))
