"""A smooth loss plus the mixed norm, written in the factors.

    minimise  loss(UVᵀ) + λ Σₖ g(uₖ) g(vₖ)    over U and V with any number of columns

This is not convex, but its minimum is that of the convex loss(B) + λ‖B‖. An atom does not change
when u is multiplied and v divided by one number, and g(u) g(v) ≤ (g(u)² + g(v)²) / 2 with equality
where g(u) = g(v). So the solver penalises the squares, which have a proximal map.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.mixed_norm import gauge
from cvxsimplex.core.solution import Factors
from cvxsimplex.solvers.factored.gradients import adjoint
from cvxsimplex.solvers.factored.losses import FactoredLoss
from cvxsimplex.solvers.factored.prox import GaugePenalty


@dataclass(frozen=True)
class FactoredProblem:
    """The problem above; with V = U when `is_psd`.

    A point, `atoms`, holds one atom in each row: u and v side by side, or u alone.
    """

    loss: FactoredLoss
    lam: float
    gamma: float
    is_psd: bool = False

    @cached_property
    def penalty(self) -> GaugePenalty:
        n_rows, n_columns = self.loss.shape
        if self.is_psd:
            return GaugePenalty(2 * self.lam, np.full(n_rows, self.gamma))
        return GaugePenalty(self.lam, np.full(n_rows + n_columns, self.gamma), cuts=(n_rows,))

    def factors(self, atoms: Array) -> Factors:
        n_rows, n_columns = self.loss.shape
        U = atoms[:, :n_rows].T
        return U, U if self.is_psd else atoms[:, -n_columns:].T

    def atoms(self, factors: Factors) -> Array:
        """The point for these factors, without zero atoms, and balanced so that g(u) = g(v)."""
        U, V = factors
        u_gauges = gauge(U, self.gamma)
        v_gauges = gauge(V, self.gamma)
        is_nonzero = u_gauges * v_gauges > 0
        balance = np.sqrt(v_gauges[is_nonzero] / u_gauges[is_nonzero])
        U = U[:, is_nonzero] * balance
        V = V[:, is_nonzero] / balance
        return np.ascontiguousarray(U.T if self.is_psd else np.hstack([U.T, V.T]), self.loss.dtype)

    def objective(self, atoms: Array) -> float:
        loss, _ = self.loss.at(*self.factors(atoms))
        return loss + self.penalty.value(atoms)

    def objective_and_gradient(self, atoms: Array) -> tuple[float, Array]:
        """The whole objective, and the gradient of the loss alone: −ZV in U, and −ZᵀU in V."""
        U, V = self.factors(atoms)
        loss, Z = self.loss.at(U, V)
        if self.is_psd:
            gradient = -2 * (Z @ U).T
        else:
            gradient = -np.hstack([(Z @ V).T, (adjoint(Z) @ U).T])
        return loss + self.penalty.value(atoms), gradient
