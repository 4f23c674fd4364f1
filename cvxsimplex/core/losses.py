"""The convex part of an objective: a `Quadratic`, a `Piecewise`, a `Composite`, or a `LossSum`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol, final

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Indices
from cvxsimplex.core.curves import Link, Log
from cvxsimplex.core.operators import Design, Operator
from cvxsimplex.core.quadratic import LeastSquares, Quadratic


class Loss(Protocol):
    """A convex function."""

    def value(self, x: Array) -> float: ...

    def value_and_gradient(self, x: Array) -> tuple[float, Array]: ...

    def gradient(self, x: Array) -> Array: ...

    def restrict(self, support: Indices) -> "Loss":
        """The function of a vector's entries in `support`, when all the others are zero."""
        ...

    def quadratic_model(self, x: Array) -> Quadratic:
        """A stand-in near a vector x, up to a constant; if it is smooth, its Taylor expansion."""
        ...


@final
@dataclass(frozen=True, eq=False)
class Composite:
    """The `Loss` Σ weights · link(operator(x) + offset) + rest(x).

    The weights have the sign that makes it convex. Rows of weight zero do not count.
    """

    operator: Operator
    link: Link
    weights: Array
    offset: Coefficients = 0.0
    rest: Quadratic = Quadratic()

    @property
    def design(self) -> Design:
        """The operator, where x is a vector."""
        assert isinstance(self.operator, Design)
        return self.operator

    def value(self, x: Array) -> float:
        return float(self.weights @ self.link.value(self._argument(x))) + self.rest.value(x)

    def value_and_gradient(self, x: Array) -> tuple[float, Array]:
        value, gradient = self.rest.value_and_gradient(x)
        of_link, slopes = self.of_measured(self.operator.forward(x))
        return value + of_link, gradient + self.operator.adjoint(slopes)

    def of_measured(self, measured: Array) -> tuple[float, Array]:
        """The link's sum and its derivatives, given operator(x)."""
        u = self._shifted(measured)
        return float(self.weights @ self.link.value(u)), self.weights * self.link.derivative(u)

    def gradient(self, x: Array) -> Array:
        return self.value_and_gradient(x)[1]

    def is_in_domain(self, x: Array) -> bool:
        """Whether every row is. Those of weight zero have no pole to keep them there."""
        return bool(np.min(self.operator.forward(x) + self.offset) >= self.link.least_argument)

    def magnitude(self, x: Array) -> float:
        """The size of the terms that the link sums, and of their change as x is scaled."""
        u = self._argument(x)
        changes = self.link.derivative(u) * self.operator.forward(x)
        return float(np.abs(self.weights) @ (np.abs(self.link.value(u)) + np.abs(changes)))

    def restrict(self, support: Indices) -> "Composite":
        operator = self.design.restrict(support)
        return replace(self, operator=operator, rest=self.rest.restrict(support))

    def quadratic_model(self, x: Array) -> Quadratic:
        """½ ‖√C A (z − x)‖² + gᵀA z + rest(z), with g and C the derivatives in u = Ax + offset."""
        u = self._argument(x)
        scaled = self.link.hessian_root(self.design, self.weights, u)
        terms = (*self.rest.terms, (0.5, LeastSquares(scaled, scaled.forward(x))))
        gradient = self.operator.adjoint(self.weights * self.link.derivative(u))
        return replace(self.rest.plus_linear(gradient), terms=terms)

    def _argument(self, x: Array) -> Array:
        return self._shifted(self.operator.forward(x))

    def _shifted(self, measured: Array) -> Array:
        """A row of weight zero gets 1, which is in every link's domain."""
        u = measured + self.offset
        u[self._unused] = 1.0
        return u

    @cached_property
    def _unused(self) -> Indices:
        return np.flatnonzero(self.weights == 0)


def negative_log_likelihood(operator: Operator, weights: Array) -> Composite:
    """−Σ weights · log(operator(x)), for probabilities that are linear in x."""
    return Composite(operator, Log(), -weights)
