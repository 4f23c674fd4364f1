"""A problem as a list of typed parts, on plain arrays."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias, TypeVar

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients
from cvxsimplex.core.constraints import Constraint, LinearConstraints
from cvxsimplex.core.domains import Domain
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.losses import Loss
from cvxsimplex.core.penalties import (
    ConcavePenalty,
    InverseSquares,
    LargestEntry,
    NegativeSquares,
    Penalty,
    TradingCost,
)

Part: TypeAlias = Loss | Domain | Penalty | Constraint
Kind = TypeVar("Kind")

SAME_HOLDINGS = 1e-15  # relative: holdings this close differ only by rounding


@dataclass(frozen=True, eq=False)
class Trading:
    """All the terms in |x − holdings|: `rates` in the objective, and `rows` in the linear rows."""

    holdings: Array
    rates: Array
    rows: Array


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise loss + Σ penalties over the domain, subject to the constraints.

    A solver lists the kinds of part that it accepts, and is given no problem with any other.
    """

    loss: Loss
    domain: Domain
    penalties: tuple[Penalty, ...] = ()
    constraints: tuple[Constraint, ...] = ()

    @property
    def parts(self) -> tuple[Part, ...]:
        return self.loss, self.domain, *self.penalties, *self.constraints

    def find_all(self, kind: type[Kind]) -> list[Kind]:
        """The penalties or constraints of one concrete class."""
        return [part for part in self.penalties + self.constraints if type(part) is kind]

    def find(self, kind: type[Kind]) -> Kind | None:
        """The penalty or constraint of a kind of which there is at most one."""
        found = self.find_all(kind)
        assert len(found) <= 1, f"a problem has one {kind.__name__} at most"
        return found[0] if found else None

    def plus(self, *parts: Penalty | Constraint) -> Self:
        penalties = tuple(part for part in parts if isinstance(part, Penalty))
        constraints = tuple(part for part in parts if not isinstance(part, Penalty))
        return replace(
            self, penalties=self.penalties + penalties, constraints=self.constraints + constraints
        )

    def without(self, kind: type) -> Self:
        return replace(
            self,
            penalties=tuple(part for part in self.penalties if not isinstance(part, kind)),
            constraints=tuple(part for part in self.constraints if not isinstance(part, kind)),
        )

    def has_set_of(self, other: "Problem") -> bool:
        """Whether the two have equal domains, and the very same constraints."""
        return self.domain == other.domain and self.constraints == other.constraints

    def has_rows_of(self, other: "Problem") -> bool:
        """Whether the sets are polytopes that differ at most in the limits of their rows."""
        ours = self.linear_constraints
        theirs = other.linear_constraints
        if self.constraints != (ours,) or other.constraints != (theirs,):
            return False
        pairs = zip((ours.rows, *ours.bounds), (theirs.rows, *theirs.bounds))
        are_equal = self.domain == other.domain and all(np.array_equal(*pair) for pair in pairs)
        return are_equal and ours.trades is None and theirs.trades is None

    @cached_property
    def linear_constraints(self) -> LinearConstraints:
        return self.find(LinearConstraints) or LinearConstraints.none(self.domain.dim)

    @cached_property
    def trading(self) -> Trading | None:
        """None if neither the objective nor the constraints have a kink.

        Raises:
            Declined: If an entry has two, which no native solver takes.
        """
        cost = self.find(TradingCost)
        constraints = self.find(LinearConstraints)
        trades = None if constraints is None else constraints.trades
        if cost is None:
            no_rates = np.zeros(self.domain.dim)
            return None if trades is None else Trading(trades.holdings, no_rates, trades.rows)
        if trades is None:
            no_rows = np.zeros(self.linear_constraints.rows.shape)
            return Trading(cost.holdings, cost.rates, no_rows)
        in_both = (cost.rates > 0) & trades.rows.any(axis=0)
        if not np.allclose(cost.holdings[in_both], trades.holdings[in_both], SAME_HOLDINGS, 0.0):
            raise Declined("absolute values are taken about different holdings")
        holdings = np.where(cost.rates > 0, cost.holdings, trades.holdings)
        return Trading(holdings, cost.rates, trades.rows)

    def objective(self, x: Array) -> float:
        return self.loss.value(x) + self.penalty(x)

    def penalty(self, x: Array) -> float:
        return sum(penalty.value(x) for penalty in self.penalties)

    def nonconvex_value(self, x: Array) -> float:
        return sum(penalty.value(x) for penalty in self._nonconvex)

    def nonconvex_gradient(self, x: Array) -> Coefficients:
        return sum(penalty.gradient(x) for penalty in self._nonconvex)

    # With the next three, a problem is a `NonconvexObjective`.

    @property
    def is_convex(self) -> bool:
        """Whether its objective is, by the kinds of its parts."""
        return not self._nonconvex

    def concave_gradient(self, x: Array) -> Coefficients:
        return sum(part.gradient(x) for part in self._nonconvex if isinstance(part, ConcavePenalty))

    @property
    def inverse_terms(self) -> list[InverseSquares]:
        return [part for part in self._nonconvex if isinstance(part, InverseSquares)]

    @cached_property
    def concavity(self) -> Coefficients | None:
        """The w for which the nonconvex terms are −Σ w · x², or None if they are anything else."""
        weights = [part.weight for part in self._nonconvex if isinstance(part, NegativeSquares)]
        return sum(weights) if len(weights) == len(self._nonconvex) else None

    @cached_property
    def _nonconvex(self) -> list[ConcavePenalty | InverseSquares | LargestEntry]:
        kinds = (ConcavePenalty, InverseSquares, LargestEntry)
        return [part for part in self.penalties if isinstance(part, kinds)]
