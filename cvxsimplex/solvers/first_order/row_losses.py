"""A loss as Σ φᵢ(uᵢ) + a linear term, for tensor-product measurements u and φᵢ with a proximal map.

Weights or logarithms on the rows break the Kronecker form of the Hessian. A splitting method keeps
that form by giving u a step of its own.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from cvxsimplex.core.arrays import Array, is_diagonal
from cvxsimplex.core.curves import Log
from cvxsimplex.core.effects import TensorOperator
from cvxsimplex.core.losses import Composite, Loss
from cvxsimplex.core.operators import Mixed, Operator
from cvxsimplex.core.quadratic import LeastSquares, Quadratic

_NEARER_THE_POLE = 4.0  # a likelihood's curvature at its maximum, over that at the centre


@dataclass(frozen=True, eq=False)
class RowLoss(ABC):
    """`rest` has no terms."""

    operator: TensorOperator
    rest: Quadratic

    @abstractmethod
    def prox(self, v: Array, sigma: float) -> Array:
        """argmin Σ φᵢ(uᵢ) + (σ / 2) ‖u − v‖²."""

    @abstractmethod
    def curvatures(self, u: Array) -> Array:
        """About φᵢ″ at the solution, given the measurements of the domain's centre."""


@dataclass(frozen=True, eq=False)
class _Squares(RowLoss):
    """φ(u) = a u² / 2 − b u."""

    a: Array
    b: Array

    def prox(self, v: Array, sigma: float) -> Array:
        return (sigma * v + self.b) / (sigma + self.a)

    def curvatures(self, u: Array) -> Array:
        return self.a


@dataclass(frozen=True, eq=False)
class _Logarithms(RowLoss):
    """φ(u) = −counts · log(u + background)."""

    counts: Array
    background: Array

    def prox(self, v: Array, sigma: float) -> Array:
        half = (v + self.background) / 2
        return half + np.sqrt(half * half + self.counts / sigma) - self.background

    def curvatures(self, u: Array) -> Array:
        return -_NEARER_THE_POLE * self.counts * Log().second_derivative(u + self.background)


def as_row_loss(loss: Loss) -> RowLoss | None:
    """None unless it is weighted least squares or a likelihood of such measurements."""
    if isinstance(loss, Composite) and isinstance(loss.link, Log) and not loss.rest.terms:
        found = _scaled_tensor(loss.operator)
        if found is None or np.min(found[0]) <= 0:
            return None
        scales, operator = found
        return _Logarithms(
            operator, loss.rest, -loss.weights, (loss.offset + loss.link.shift) / scales
        )
    if isinstance(loss, Quadratic) and len(loss.terms) == 1:
        ((weight, term),) = loss.terms
        if not (isinstance(term, LeastSquares) and isinstance(term.operator, Mixed)):
            return None
        if (found := _scaled_tensor(term.operator)) is not None:
            scales, operator = found
            slopes = 2 * weight * scales
            return _Squares(
                operator, replace(loss, terms=()), slopes * scales, slopes * term.target
            )
    return None


def _scaled_tensor(operator: Operator) -> tuple[Array, TensorOperator] | None:
    if isinstance(operator, TensorOperator):
        return np.ones(1), operator
    if not (isinstance(operator, Mixed) and isinstance(operator.inner, TensorOperator)):
        return None
    n_rows, n_columns = operator.matrix.shape
    is_scaling = n_rows == n_columns and is_diagonal(operator.matrix)
    return (operator.matrix.diagonal(), operator.inner) if is_scaling else None
