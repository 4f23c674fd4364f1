"""The types of the public functions' arguments, other than data."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeAlias

import cvxpy as cp
from numpy.typing import ArrayLike

from cvxsimplex.core.arrays import Array

# Keywords on their way to `read_options`, which checks ours and leaves the rest to the solver.
Keywords: TypeAlias = dict[str, Any]

# From (X, y) to (problem, parameter). X is dense or sparse, as the user gave it.
Build: TypeAlias = Callable[[Any, Array], tuple[cp.Problem, cp.Parameter]]

# From y and its predictions to a score. Lower is better.
Scoring: TypeAlias = Callable[[Array, Array], float]

RowSplits: TypeAlias = Iterable[tuple[ArrayLike, ArrayLike]]  # training and test indices


class Splitter(Protocol):
    """One of scikit-learn's, such as `KFold`."""

    def split(self, X: Array, y: Array, groups: Array | None, /) -> RowSplits: ...


class SolverObject(Protocol):
    """An instance of one of CVXPY's solver classes."""

    def name(self) -> str: ...
