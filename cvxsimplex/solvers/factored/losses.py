"""Smooth convex losses of B = UVᴴ, with their negative gradients Z = −∇loss(B)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cvxsimplex.core.arrays import Array, Mask, inner
from cvxsimplex.core.losses import Loss
from cvxsimplex.core.operators import coordinates
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.solvers.factored.gradients import GradientSum, NegativeGradient, adjoint
from cvxsimplex.solvers.factored.measurements import Bilinear, Measurement, Sandwich


@dataclass(frozen=True, eq=False)
class FactoredLoss:
    """A `function` of the real coordinates of some measurements of B, one after another.

    Attributes:
        dtype: B's.
        is_hermitian: Whether B is the Hermitian part of UVᴴ.
    """

    function: Loss
    measurements: tuple[Measurement, ...]
    shape: tuple[int, int]
    dtype: type = float
    is_hermitian: bool = False

    @property
    def can_be_restricted(self) -> bool:
        return all(isinstance(measurement, Bilinear) for measurement in self.measurements)

    def at(self, U: Array, V: Array) -> tuple[float, NegativeGradient]:
        """The value and Z."""
        measured = [self._measured(measurement, U, V) for measurement in self.measurements]
        value, gradient = self.function.value_and_gradient(np.concatenate(measured))
        parts: list[NegativeGradient] = []
        for measurement, own in zip(self.measurements, measured):
            slopes = -gradient[: own.size].view(float if measurement.is_real else complex)
            gradient = gradient[own.size :]
            if self.is_hermitian and not measurement.is_hermitian:
                half = measurement.adjoint(slopes / 2, self.dtype is float)
                parts += [half, adjoint(half)]
            else:
                parts.append(measurement.adjoint(slopes, self.dtype is float))
        return value, parts[0] if len(parts) == 1 else GradientSum(tuple(parts))

    def restrict(self, rows: Mask, columns: Mask) -> Self:
        """The loss of these rows and columns of B, when all the others are zero."""
        bilinear = (own for own in self.measurements if isinstance(own, Bilinear))
        return replace(
            self,
            measurements=tuple(own.restrict(rows, columns) for own in bilinear),
            shape=(int(rows.sum()), int(columns.sum())),
        )

    def _measured(self, measurement: Measurement, U: Array, V: Array) -> Array:
        values = measurement.of(U, V)
        if self.is_hermitian and not measurement.is_hermitian and U is not V:
            values = (values + measurement.of(V, U)) / 2
        return coordinates(values)


def squared_distance(target: Array, weight: float) -> Quadratic:
    """weight · ‖z − target‖², in real coordinates."""
    entries = coordinates(target)
    return Quadratic((), weight, -2 * weight * entries, weight * inner(entries, entries))


def denoising_loss(target: Array) -> FactoredLoss:
    """½ ‖B − target‖²."""
    n_rows, n_columns = target.shape
    shape = n_rows, n_columns
    is_real = np.isrealobj(target)
    entries = Sandwich(None, None, shape, is_real)
    return FactoredLoss(
        squared_distance(target, 0.5), (entries,), shape, float if is_real else complex
    )
