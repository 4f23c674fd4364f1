"""What every solver, outer method and route returns."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self, TypeAlias

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients
from cvxsimplex.core.status import Status

# The dual value of each constraint of a CVXPY model, as CVXPY would store it; None where unknown.
Duals: TypeAlias = list[Any]
Factors: TypeAlias = tuple[Array, Array]  # U and V, for the matrix U Vᵀ


@dataclass(frozen=True)
class Multipliers:
    """The Lagrange multipliers of a `Problem`. Away from kinks they make this zero:

        ∇objective + total · 1 + Aᵀ rows + ∇²risk · ball + Σ limits · ∇loss − reduced_gradient = 0

    Attributes:
        total: Of the sum, or the trace.
        reduced_gradient: Of the bounds: positive at a lower bound, and negative at an upper one.
            On the spectraplex it is the positive semidefinite multiplier.
        rows: Of the linear rows A: positive at a row's upper end, and negative at its lower end.
        ball: Of a `GradientBall`.
        limits: Of each `LossLimit`.
        derivatives: Those that the rows of a `Piecewise` loss take, which at a kink is a choice.
    """

    total: Coefficients
    reduced_gradient: Array
    rows: Array = field(default_factory=lambda: np.empty(0))
    ball: Array | None = None
    limits: tuple[float, ...] = ()
    derivatives: Array | None = None

    def times(self, factor: float) -> "Multipliers":
        """Those that hold when the objective is `factor` times as large."""
        return Multipliers(
            factor * self.total,
            factor * self.reduced_gradient,
            factor * self.rows,
            None if self.ball is None else factor * self.ball,
            tuple(factor * limit for limit in self.limits),
            None if self.derivatives is None else factor * self.derivatives,
        )


@dataclass(frozen=True, slots=True)
class Solution:
    """The answer to a minimisation, before it is checked and put in the user's terms.

    Attributes:
        value: The objective at `point`, with its nonconvex terms.
        history: The value after each outer step.
        lower_bound: On the minimum, as computed and never clamped; −∞ where none is known.
        multipliers: Those of a `Problem`, once its solver has finished the solution.
        duals: Those of a CVXPY model.
        factors: Of the argument of a mixed norm.
        doubt: How the check found it to contradict the user's problem; empty if it did not.
        solver_state: What the solver that found it needs to finish it. No other code reads it.
    """

    point: Array
    value: float
    status: Status = Status.OPTIMAL
    history: list[float] = field(default_factory=list)
    lower_bound: float = -math.inf
    multipliers: Multipliers | None = None
    duals: Duals | None = None
    factors: Factors | None = None
    doubt: str = ""
    solver_state: object = None

    @property
    def has_bound(self) -> bool:
        return self.lower_bound > -math.inf

    @property
    def gap(self) -> float:
        """By how much another point can be better; infinite without a bound."""
        return self.value - self.lower_bound

    def bounded_by(self, relaxed: Self) -> Self:
        """This solution, with the lower bound of a relaxation of its problem."""
        return replace(self, lower_bound=relaxed.lower_bound, history=self.history or [self.value])
