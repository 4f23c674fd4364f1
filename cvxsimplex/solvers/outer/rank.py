"""A local minimum among the matrices of at most a given rank, from several starts.

The first start is the solution B without the limit. Truncating it keeps its symmetries, and so may
end on a saddle. Where much of its trace must go, a few more starts are B^½ G Gᴴ B^½, for a Gaussian
G of the rank's width: they lie within B's range, and have no symmetry.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.outer.multistart import Multistart

_LARGE_TAIL = 0.05  # of the trace, in the eigenvalues that the limit drops
_ASYMMETRIC_STARTS = 3

# From a start to a local minimum within the rank. It raises `NoSolution` if it finds no point.
LocalMethod: TypeAlias = Callable[[Array], Solution]


@dataclass(frozen=True)
class RankSearch:
    """`matrix` is the matrix in `relaxed`, the solution without the limit."""

    descend: LocalMethod
    domain: SpectraplexDomain
    rank: int
    relaxed: Solution
    matrix: Array

    def run(self, options: Options, objective_tolerance: float) -> Solution:
        good_enough = self.relaxed.value + objective_tolerance
        starts = Multistart(self._descent, options, objective_tolerance, good_enough)
        best = starts.improve(starts.first(), self._n_asymmetric + options.starts)
        if best is None:
            status = Status.USER_LIMIT if options.expired else Status.NOT_FOUND
            raise NoSolution(status, f"No feasible point of rank {self.rank} was found.")
        status = Status.USER_LIMIT if options.expired else best.status
        return replace(best, status=status).bounded_by(self.relaxed)

    @cached_property
    def _factor(self) -> tuple[Array, Array]:
        return self.domain.factor(self.matrix)

    @property
    def _n_asymmetric(self) -> int:
        eigenvalues, _ = self._factor
        has_large_tail = eigenvalues[self.rank :].sum() > _LARGE_TAIL * self.domain.total
        return _ASYMMETRIC_STARTS if has_large_tail else 0

    def _descent(self, number: int, rng: np.random.Generator) -> Solution:
        if number == 0:
            return self.descend(self.matrix)
        if number > self._n_asymmetric:
            return self.descend(self.domain.random_point(rng))
        eigenvalues, eigenvectors = self._factor
        columns = eigenvectors.conj().T @ self.domain.random_columns(rng, self.rank)
        return self.descend(self.domain.from_root(eigenvectors * np.sqrt(eigenvalues) @ columns))
