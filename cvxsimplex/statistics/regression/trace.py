"""Least squares on the spectraplex, with what statistics needs to know about it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.core.domains import SimplexDomain, SpectraplexDomain
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.operators import Design, MatrixDesign, coordinates
from cvxsimplex.core.pauli import PauliOperator
from cvxsimplex.core.quadratic import mean_squares
from cvxsimplex.inputs.arrays import as_array, as_hermitian, require_same_rows
from cvxsimplex.inputs.paulis import parse_labels
from cvxsimplex.solvers.first_order.hard_thresholding import hard_threshold
from cvxsimplex.statistics.regression.problem import Regression

_EDGE_PRICE = 6.0  # times m^(1/3), by which the largest noise eigenvalue's gain fluctuates


@dataclass(frozen=True, eq=False)
class TraceRegression(Regression):
    """`Regression` for matrices: a size is a rank, and the weights are eigenvalues."""

    refit_keeps_frame: ClassVar[bool] = False

    @staticmethod
    def on(operator: Any, y: Array, dim: int, is_complex: bool = True) -> "TraceRegression":
        domain = SpectraplexDomain(dim, 1.0, is_complex)
        return TraceRegression(mean_squares(operator, y), domain, y.size)

    @staticmethod
    def measured(X: Any, y: Array, are_labels: bool, like: Array) -> "TraceRegression":
        """From Pauli labels or a stack of Hermitian matrices, for matrices of the kind `like`."""
        dim, is_complex = len(like), np.iscomplexobj(like)
        if are_labels:
            x_masks, z_masks, n_qubits = parse_labels(X)
            operator: Any = PauliOperator(x_masks, z_masks, dim, is_complex)
            rows, side = x_masks, 2**n_qubits
        else:
            stack = np.array(
                [as_hermitian("X", own) for own in as_array("X", X, (3,), complex_ok=True)]
            )
            rows, side = stack.astype(complex) if is_complex else stack.real, stack.shape[1]
            operator = MatrixDesign(coordinates(rows).reshape(len(rows), -1), dim)
        require_same_rows(rows, "y", y)
        if side != dim:
            raise InputError(
                f"X measures {side}×{side} matrices, but the solutions are {dim}×{dim}."
            )
        return TraceRegression.on(operator, y, dim, is_complex)

    @cached_property
    def curvature(self) -> float:
        rng = np.random.default_rng(0)
        moves = [self.domain.random_point(rng) - self.domain.centre() for _ in range(3)]
        rises = [np.mean(self.term.operator.forward(move) ** 2) for move in moves]
        return float(sum(rises) / (sum(inner(move, move) for move in moves) or 1.0))

    def noise_level(self, sigma: float) -> float:
        """The expected spectral norm of ∇risk at the truth, by the semicircle law."""
        spread = self.domain.dim * self.curvature / self.n * (1 if self.domain.is_complex else 0.5)  # type: ignore[attr-defined]
        return 4 * sigma * np.sqrt(spread)

    def price(self, size: int) -> float:
        """A rank fitted to noise gains twice its free parameters, give or take m^(1/3)."""
        return 2 * self.domain.degrees_of_freedom(size) + _EDGE_PRICE * size * self.domain.dim ** (
            1 / 3
        )

    def degrees_of_freedom(self, point: Array) -> float:
        """Turns out of the range count less, the harder the cone's boundary holds them."""
        weights = self.domain.spectrum(point)
        rank = np.count_nonzero(weights)
        slopes = np.linalg.eigvalsh(self.risk.gradient(point))
        holds = (slopes[rank:] - slopes[0]) / (2 * self.curvature or 1.0)
        turns = np.sum(weights[:rank, None] / (weights[:rank, None] + holds))
        inside = replace(self.domain, dim=int(rank)).degrees_of_freedom(int(rank))
        return inside + turns * (2 if np.iscomplexobj(point) else 1)

    def on_frame(self, point: Array) -> tuple[Regression, Array, Callable[[Array], Array]]:
        weights, frame = self.domain.factor(point)
        rank = np.count_nonzero(weights > 1e-10 * self.domain.total)
        frame, term = frame[:, :rank], self.term
        columns = [term.operator.forward(np.outer(vector, vector.conj())) for vector in frame.T]
        risk = mean_squares(Design(np.transpose(columns)), term.target)
        own = Regression(risk, SimplexDomain(rank, self.domain.total), self.n)
        return own, weights[:rank], lambda chosen: self.domain.compose(chosen, frame)

    def refit(self, points: list[Array]) -> list[Array]:
        """Descend from each point within its rank, the eigenvectors turning too."""
        return [self.refit_rank(point, self.domain.size(point)) for point in points]

    def refit_rank(self, start: Array, rank: int, max_steps: int = 300) -> Array:
        negligible = 1e-4 / self.n  # of the risk: a ten-thousandth of one observation's share
        return hard_threshold(
            self.risk, self.domain, rank, start, self.options, negligible, max_steps
        )

    def _risks(self, points: list[Array]) -> Array:
        return np.array([self.risk.value(point) for point in points])

    def key(self, point: Array) -> Any:
        return self.domain.size(point)

    @property
    def interpolates(self) -> bool:
        return self.risk.value(
            self.erm
        ) <= self.rounding and self.n < self.domain.degrees_of_freedom(self.domain.size(self.erm))
