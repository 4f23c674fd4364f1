"""What the methods that rest on the likelihood ask of their data."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import Self

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.losses import Composite
from cvxsimplex.solvers.first_order.roots import RootFunction, at_roots
from cvxsimplex.statistics.tomography.goodness import are_whole

_NOMINAL_SHOTS = 1e7  # for frequencies; it sets only how far a descent goes


class Counted(ABC):
    """The counts `table` of outcomes, whose probabilities follow from a state."""

    table: Array

    @property
    @abstractmethod
    def dim(self) -> int:
        """The state's side."""

    @property
    @abstractmethod
    def n_measured(self) -> int:
        """How many of the state's parameters the outcomes depend on."""

    @abstractmethod
    def likelihood(self) -> Composite:
        """The negative log-likelihood for one count, as a convex loss on the spectraplex."""

    def state_of(self, solution: Array) -> Array:
        """The state for which a point of that loss stands. It has the same rank."""
        return solution

    def at_root(self) -> RootFunction:
        """The same loss, of the state itself."""
        return at_roots(self.likelihood())

    @abstractmethod
    def p_value(self, state: Array, n_fitted: float) -> float | None:
        """By the deviance; None unless it `is_testable`."""

    @abstractmethod
    def resampled(self, rng: np.random.Generator) -> Self:
        """Drawn from the observed frequencies."""

    @abstractmethod
    def drawn_from(self, state: Array, rng: np.random.Generator) -> Self: ...

    @property
    def states(self) -> SpectraplexDomain:
        return SpectraplexDomain(self.dim, is_complex=True)

    @cached_property
    def are_whole(self) -> bool:
        """Whether they are numbers of shots, as opposed to frequencies."""
        return are_whole(self.table)

    @property
    def is_testable(self) -> bool:
        return self.are_whole

    @property
    def chi_squared_scale(self) -> float:
        """The factor from `likelihood` to −2 log-likelihood."""
        return 2 * (self.table.sum() if self.are_whole else _NOMINAL_SHOTS)
