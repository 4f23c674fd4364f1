"""The negative log-likelihood of linear probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxsimplex.core.inputs import Array
from cvxsimplex.core.quadratic import Quadratic


@dataclass(frozen=True, eq=False)
class Likelihood:
    """−Σ weights · log(operator(x)) + rest(x); rows of weight zero do not count."""

    operator: Any
    weights: Array
    rest: Quadratic = Quadratic()

    def value(self, x: Array) -> float:
        return self.value_of(self.operator.forward(x)) + self.rest.value(x)

    def value_of(self, chances: Array) -> float:
        chances = np.where(self.weights > 0, chances, 1.0)
        return -float(self.weights @ np.log(chances)) if chances.min() > 0 else np.inf

    def evaluate(self, x: Array) -> tuple[float, Array]:
        chances, (value, gradient) = self.operator.forward(x), self.rest.evaluate(x)
        ratios = np.divide(self.weights, chances, out=np.zeros(chances.size), where=chances > 0)
        return value + self.value_of(chances), gradient - self.operator.adjoint(ratios)

    def gradient(self, x: Array) -> Array:
        return self.evaluate(x)[1]
