"""Constraints A(x) ∈ C on an affine image of x, as terms of an augmented Lagrangian.

For a multiplier y and a penalty parameter ρ, the term is (ρ / 2) dist(A(x) + y / ρ, C)². Its
gradient is Aᵀ y⁺, where

    y⁺ = ρ (u − the projection of u on C),   u = A(x) + y / ρ,

is also the next multiplier. Each constraint divides ρ by its `gain`, the typical ‖A d‖² / ‖d‖², so
that one parameter suits them all.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from cvxsimplex.core.arrays import Array, inner, norm
from cvxsimplex.core.constraints import ExactMeasurements, GradientBall
from cvxsimplex.core.domains import Domain, SpectralDomain
from cvxsimplex.core.problem import Problem
from cvxsimplex.solvers.first_order.row_sizes import equilibrating_weights

_POWER_STEPS = 6
_MAX_GAIN_RATIO = 30  # of the largest gain to the one that is used


class ImageConstraint(ABC):
    """One constraint. `multiplier` is the present estimate of y, and None before the first."""

    def __init__(self, domain: Domain) -> None:
        self.multiplier: Array | None = None
        self.gain = self._measure_gain(domain)

    @abstractmethod
    def image(self, x: Array) -> Array:
        """A(x)."""

    @abstractmethod
    def adjoint(self, y: Array) -> Array:
        """That of A's linear part."""

    @abstractmethod
    def excess(self, image: Array) -> Array:
        """The image less its projection on C."""

    @abstractmethod
    def support_function(self, y: Array) -> float:
        """max ⟨y, ·⟩ over C."""

    def next_multiplier(self, x: Array, penalty: float) -> Array:
        rho = penalty / self.gain
        image = self.image(x)
        return rho * self.excess(
            image if self.multiplier is None else image + self.multiplier / rho
        )

    def _measure_gain(self, domain: Domain) -> float:
        rng = np.random.default_rng(0)
        first = domain.random_point(rng)
        second = domain.random_point(rng)
        direction = first - second
        change = self.image(first) - self.image(second)
        typical = inner(change, change) / (inner(direction, direction) or 1.0) or 1.0
        # A typical direction can all but miss a few measurements, so the largest gain counts too.
        at_zero = self.image(np.zeros_like(first))
        for _ in range(_POWER_STEPS):
            direction = self.adjoint(self.image(direction / (norm(direction) or 1.0)) - at_zero)
        return max(typical, norm(direction) / _MAX_GAIN_RATIO)


class ZeroResidual(ImageConstraint):
    """`ExactMeasurements`, with each row times its entry of `row_weights`."""

    def __init__(self, domain: Domain, measurements: ExactMeasurements) -> None:
        self._operator = measurements.operator
        self._target = measurements.target
        self.row_weights = equilibrating_weights(self._operator, domain)
        super().__init__(domain)

    def image(self, x: Array) -> Array:
        return self.row_weights * (self._operator.forward(x) - self._target)

    def adjoint(self, y: Array) -> Array:
        return self._operator.adjoint(self.row_weights * y)

    def excess(self, image: Array) -> Array:
        return image

    def support_function(self, y: Array) -> float:
        return 0.0


class SmallGradient(ImageConstraint):
    """A `GradientBall`, whose norm is the largest weight in absolute value."""

    def __init__(self, domain: SpectralDomain, ball: GradientBall) -> None:
        self.radius = ball.radius
        self._domain = domain
        self._risk = ball.risk
        self._at_zero = ball.risk.gradient(np.zeros_like(domain.centre()))
        super().__init__(domain)

    def image(self, x: Array) -> Array:
        return self._risk.gradient(x)

    def adjoint(self, y: Array) -> Array:
        length = norm(y) or 1.0  # a tiny y would be lost beside the offset
        return length * (self._risk.gradient(y / length) - self._at_zero)

    def excess(self, image: Array) -> Array:
        if self.radius == 0:
            return image
        weights, eigenvectors = self._domain.decompose(image)
        return self._domain.compose(weights - weights.clip(-self.radius, self.radius), eigenvectors)

    def support_function(self, y: Array) -> float:
        return self.radius * self.dual_norm(y) if self.radius else 0.0

    def radius_at(self, x: Array) -> float:
        weights, _ = self._domain.decompose(self.image(x))
        return float(np.abs(weights).max())

    def dual_norm(self, y: Array) -> float:
        weights, _ = self._domain.decompose(y)
        return float(np.abs(weights).sum())


class AugmentedLagrangian:
    """The terms of all the constraints of a problem: its measurements, and last its ball."""

    def __init__(self, problem: Problem, domain: SpectralDomain) -> None:
        self._domain = domain
        self.residuals = [ZeroResidual(domain, c) for c in problem.find_all(ExactMeasurements)]
        ball = problem.find(GradientBall)
        self.ball = None if ball is None else SmallGradient(domain, ball)
        self.constraints: list[ImageConstraint] = [*self.residuals]
        if self.ball is not None:
            self.constraints.append(self.ball)

    @property
    def multipliers(self) -> list[Array | None]:
        return [constraint.multiplier for constraint in self.constraints]

    @multipliers.setter
    def multipliers(self, multipliers: Sequence[Array | None]) -> None:
        for constraint, y in zip(self.constraints, multipliers):
            constraint.multiplier = y

    def next_multipliers(self, x: Array, penalty: float) -> list[Array]:
        return [constraint.next_multiplier(x, penalty) for constraint in self.constraints]

    def value_and_gradient(self, x: Array, penalty: float) -> tuple[float, Array]:
        following = self.next_multipliers(x, penalty)
        squares = sum(inner(y, y) * c.gain for c, y in zip(self.constraints, following))
        return squares / (2 * penalty), self.adjoint(following)

    def update(self, x: Array, penalty: float) -> float:
        """Take the next multipliers. Their change is x's distance from feasible and complementary.

        Return that distance, relative to the domain's total.
        """
        squared = 0.0
        for constraint in self.constraints:
            y = constraint.next_multiplier(x, penalty)
            change = y if constraint.multiplier is None else y - constraint.multiplier
            constraint.multiplier = y
            squared += inner(change, change) * constraint.gain / penalty**2
        return math.sqrt(squared) / self._domain.total

    def adjoint(self, multipliers: list[Array]) -> Array:
        """The gradient of Σ ⟨y, A(x)⟩."""
        first, *others = (c.adjoint(y) for c, y in zip(self.constraints, multipliers))
        return sum(others, first)

    def slackness(self, x: Array, multipliers: list[Array]) -> float:
        """Σ ⟨y, A(x)⟩ − max ⟨y, C⟩, which is at most zero wherever x is feasible."""
        pairs = zip(self.constraints, multipliers)
        return sum(inner(y, c.image(x)) - c.support_function(y) for c, y in pairs)

    def least_slackness(self, x: Array, multipliers: list[Array]) -> float:
        """Its minimum over the domain. If that is positive, nothing is feasible."""
        gradient = self.adjoint(multipliers)
        fall = inner(gradient, x) - self._domain.linear_minimum(gradient)
        return self.slackness(x, multipliers) - fall
