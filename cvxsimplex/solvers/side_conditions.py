"""Equalities and the Dantzig condition for gradient methods, as an augmented Lagrangian."""

from typing import Any

import numpy as np

from cvxsimplex.core.domains import Domain, inner
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.model import Model
from cvxsimplex.core.quadratic import LeastSquares, Quadratic
from cvxsimplex.solvers.row_sizes import evening_weights


class Condition:
    """An affine image of x must lie in a set. `multiplier` is the current estimate of its price."""

    multiplier: Any = 0.0
    weights: Any = 1.0  # of the image's entries, which the user's multiplier includes

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        rng = np.random.default_rng(0)
        first, second = domain.random_point(rng), domain.random_point(rng)
        change = self.image(first) - self.image(second)
        # Dividing by this makes squared violations comparable with squared distances in x.
        self.stretch = inner(change, change) / (inner(first - second, first - second) or 1.0) or 1.0
        move, origin = first - second, self.image(0 * first)
        for _ in range(6):  # a typical direction can all but miss a few measurements
            move = self.pull_back(self.image(move / (np.sqrt(inner(move, move)) or 1.0)) - origin)
        self.stretch = max(self.stretch, np.sqrt(inner(move, move)) / 30)

    def image(self, x: Array) -> Array:
        raise NotImplementedError

    def pull_back(self, y: Array) -> Array:
        raise NotImplementedError

    def excess(self, image: Array) -> Array:
        """The image less its projection on the set, which by default is {0}."""
        return image

    def support(self, y: Array) -> float:
        """max ⟨y, ·⟩ over the set."""
        return 0.0

    def price_at(self, x: Array, weight: float) -> Array:
        """The multiplier that the penalty of this weight implies at x."""
        own = weight / self.stretch
        return own * self.excess(self.image(x) + self.multiplier / own)


class Equality(Condition):
    def __init__(self, domain: Domain, measured: LeastSquares) -> None:
        self._measured, self.weights = measured, evening_weights(measured.operator, domain)
        super().__init__(domain)

    def image(self, x: Array) -> Array:
        return self.weights * (self._measured.operator.forward(x) - self._measured.target)

    def pull_back(self, y: Array) -> Array:
        return self._measured.operator.adjoint(self.weights * y)


class Ball(Condition):
    def __init__(self, domain: Domain, risk: Quadratic, radius: float) -> None:
        self.risk, self.radius = risk, radius
        self._at_zero = risk.gradient(0 * domain.centre())
        super().__init__(domain)

    def image(self, x: Array) -> Array:
        return self.risk.gradient(x)

    def pull_back(self, y: Array) -> Array:
        size = np.sqrt(inner(y, y)) or 1.0  # a tiny y would be lost beside the offset
        return size * (self.risk.gradient(y / size) - self._at_zero)

    def excess(self, image: Array) -> Array:
        if self.radius == 0:
            return image
        values, frame = self.domain.decompose(image)
        return self.domain.compose(values - values.clip(-self.radius, self.radius), frame)

    def support(self, y: Array) -> float:
        return self.radius * self.nuclear(y) if self.radius else 0.0

    def nuclear(self, y: Array) -> float:
        return float(np.abs(self.domain.decompose(y)[0]).sum())


def conditions_of(model: Model) -> list[Condition]:
    found: list[Condition] = [Equality(model.domain, own) for own in model.equalities]
    if model.ball is not None:
        found.append(Ball(model.domain, model.ball.risk, model.ball.radius))
    return found


def penalty(conditions: list[Condition], weight: float, x: Array) -> tuple[float, Any]:
    """The augmented Lagrangian's own terms, up to a constant, and their gradient."""
    value, gradient = 0.0, 0.0
    for condition in conditions:
        price = condition.price_at(x, weight)
        value += inner(price, price) * condition.stretch / (2 * weight)
        gradient = gradient + condition.pull_back(price)
    return value, gradient


def pulled_back(conditions: list[Condition], prices: list[Array]) -> Any:
    """The gradient of Σ ⟨price, image⟩."""
    return sum(condition.pull_back(price) for condition, price in zip(conditions, prices))


def slackness(conditions: list[Condition], x: Array, prices: list[Array]) -> float:
    """Σ ⟨price, image(x)⟩ − support(price), which is at most zero wherever x is feasible."""
    return sum(inner(y, own.image(x)) - own.support(y) for own, y in zip(conditions, prices))


def separation(conditions: list[Condition], x: Array, prices: list[Array]) -> float:
    """The least `slackness` over the domain. If it is positive, nothing is feasible."""
    slope = pulled_back(conditions, prices)
    return slackness(conditions, x, prices) + conditions[0].domain.lowest(slope) - inner(slope, x)
