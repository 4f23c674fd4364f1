"""From a statement to a `Problem`. Nothing is ever left unaccounted for."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, cast

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients
from cvxsimplex.core.constraints import Constraint, GradientBall, LinearConstraints, MaxSize
from cvxsimplex.core.domains import Domain
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.operators import coordinates
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.solution import Duals, Multipliers
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.linear import constant
from cvxsimplex.expressions.quadratics import QuadraticReader
from cvxsimplex.expressions.rows import Block, read_blocks
from cvxsimplex.expressions.terms import Summand, SummandReader
from cvxsimplex.expressions.trees import Parameters, depends_on
from cvxsimplex.inputs.numbers import as_number
from cvxsimplex.language.dantzig_set import DantzigSet
from cvxsimplex.language.size_sets import Rank
from cvxsimplex.lowering.objective import Objective
from cvxsimplex.model.statement import Statement

NOT_ON_A_SET = "the variable is not on a simplex or a spectraplex"


@dataclass(frozen=True)
class FeasibleSet:
    domain: Domain
    constraints: tuple[Constraint, ...] = ()
    lower: Coefficients = 0.0  # of each coordinate, as far as the objective may rely on it

    @property
    def holdings(self) -> list[Array]:
        """Those about which the constraints take absolute values, with NaN for none."""
        linear = [part for part in self.constraints if isinstance(part, LinearConstraints)]
        trades = [part.trades for part in linear if part.trades is not None]
        return [np.where(part.rows.any(axis=0), part.holdings, np.nan) for part in trades]


class Lowering(ABC):
    """Each method raises `Declined` at anything that it cannot read.

    Between readings only the Parameters `varying` change, so what holds none is read once.
    """

    is_matrix: ClassVar[bool]

    def __init__(self, statement: Statement, varying: Parameters) -> None:
        self.statement = statement
        self._reader = QuadraticReader(statement.space, self.is_matrix, varying)
        self.variable = self._reader.variable  # None if there are several
        self._varying = varying
        self._terms = SummandReader(statement.objective, statement.sign, varying)
        self._blocks: dict[int, list[Block]] = {}
        self._set: FeasibleSet | None = None

    @abstractmethod
    def _read_set(self) -> FeasibleSet:
        """Without the size limits."""

    @abstractmethod
    def duals(self, multipliers: Multipliers) -> Duals:
        """One dual value for each of the statement's constraints."""

    @abstractmethod
    def point(self, flat: Array) -> Array:
        """The variable's value as the problem has it, from the statement's coordinates."""

    @abstractmethod
    def _warn_of_constant_norms(self, terms: list[Summand]) -> None: ...

    def typical_point(self, solution: Array, rng: np.random.Generator) -> Array:
        """Other coordinates of the expected sizes, for the check."""
        assert self._set is not None
        return coordinates(self._set.domain.typical_point(rng))

    @property
    def suits_conic_steps(self) -> bool:
        """Whether an interior-point method can afford what gradient steps find hard."""
        return False

    def problem(self) -> Problem:
        """The problem at the Parameters' current values."""
        is_first = self._set is None
        if self._set is None or self._varying_constraints:
            convex = self._read_set()
            self._set = replace(convex, constraints=convex.constraints + self._rank_limit())
        terms = self._terms.read()
        objective = Objective.read(terms, self._reader, self._set.lower, self._set.holdings)
        loss = objective.loss()
        problem = Problem(loss, self._set.domain, objective.all_penalties(), self._set.constraints)
        if is_first:
            self._warn_of_constant_norms(terms)
        return problem

    @cached_property
    def _varying_constraints(self) -> set[int]:
        """The ids of those that hold one of the Parameters `varying`."""
        constraints = self.statement.constraints + self.statement.size_limits
        return {c.id for c in constraints if depends_on(c, *self._varying)}

    def _linear_blocks(self, source: int) -> list[Block]:
        """The rows of the statement's constraint at that place."""
        constraint = self.statement.constraints[source]
        if source not in self._blocks or constraint.id in self._varying_constraints:
            self._blocks[source] = read_blocks(source, constraint, self.statement.space)
        if not self._blocks[source]:
            raise Declined(f"the constraint {describe(constraint)} is not linear")
        return self._blocks[source]

    def _rank_limit(self) -> tuple[MaxSize, ...]:
        """The tightest of them, if there is one."""
        limits = self.statement.size_limits
        is_rank = (isinstance(limit, Rank) and limit.argument is self.variable for limit in limits)
        if self.statement.has_counts or not all(is_rank) or (limits and not self.is_matrix):
            raise Declined("a limit on the size is not on the variable itself")
        return (MaxSize(min(limit.limit for limit in limits)),) if limits else ()

    @cached_property
    def _dantzig_sets(self) -> list[tuple[DantzigSet, slice]]:
        found = [pair for pair in self.statement.sets if isinstance(pair[0], DantzigSet)]
        if len(found) > 1:
            raise Declined("there are several Dantzig sets")
        return cast(list[tuple[DantzigSet, slice]], found)

    @property
    def _ball_sources(self) -> list[int]:
        """The places, among the statement's constraints, of the two limits on the gradient."""
        return [place.stop - back for _, place in self._dantzig_sets for back in (2, 1)]

    def _gradient_balls(self) -> tuple[GradientBall, ...]:
        if self._dantzig_sets and self.variable is None:
            raise Declined("a Dantzig set has other variables beside it")
        return tuple(
            GradientBall(
                self._reader.convex_quadratic(dantzig.loss),
                as_number("lam", constant(dantzig.lam), zero_ok=True),
            )
            for dantzig, _ in self._dantzig_sets
        )
