"""Least squares on the spectraplex, with what statistics needs to know about it."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.core.domains import ZERO_EIGENVALUE, SimplexDomain, SpectraplexDomain
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.operators import Design, MatrixDesign, Operator, coordinates
from cvxsimplex.core.pauli import PauliOperator
from cvxsimplex.core.quadratic import mean_squares
from cvxsimplex.inputs.arrays import as_array, as_hermitian, require_same_rows
from cvxsimplex.inputs.paulis import parse_labels
from cvxsimplex.solvers.first_order.hard_thresholding import hard_threshold
from cvxsimplex.statistics.regression.problem import Face, Regression

# The gain from fitting the largest noise eigenvalue fluctuates like m^(1/3), for m × m matrices.
# The criterion charges each rank this multiple of that. benchmarks/tune.py derives it.
_EDGE_PENALTY = 6.0
_EDGE_EXPONENT = 1 / 3

_CURVATURE_PROBES = 3  # random directions
_NEGLIGIBLE_GAIN = 1e-4  # of one observation's share of the risk; a step that gains less is last
_MAX_REFIT_STEPS = 300
_STACK_NDIM = 3


def rank_penalty(domain: SpectraplexDomain, rank: int) -> float:
    """A rank fitted to noise gains twice its free parameters, give or take m^(1/3)."""
    fluctuation = _EDGE_PENALTY * rank * domain.dim**_EDGE_EXPONENT
    return 2 * domain.degrees_of_freedom(rank) + fluctuation


@dataclass(frozen=True, eq=False)
class TraceRegression(Regression):
    """`Regression` for matrices: a size is a rank, and the weights are eigenvalues."""

    domain: SpectraplexDomain

    @staticmethod
    def on(operator: Operator, y: Array, dim: int, is_complex: bool = True) -> "TraceRegression":
        domain = SpectraplexDomain(dim, 1.0, is_complex)
        return TraceRegression(mean_squares(operator, y), domain, y.size)

    @staticmethod
    def measured(X: Iterable[object], y: Array, are_labels: bool, like: Array) -> "TraceRegression":
        """From Pauli labels or a stack of Hermitian matrices, for matrices of the kind `like`."""
        dim = len(like)
        is_complex = np.iscomplexobj(like)
        operator: Operator
        if are_labels:
            x_masks, z_masks, n_qubits = parse_labels(X)
            operator = PauliOperator(x_masks, z_masks, dim, is_complex)
            require_same_rows(x_masks, "y", y)
            side = 2**n_qubits
        else:
            matrices = as_array("X", X, (_STACK_NDIM,), complex_ok=True)
            stack = np.array([as_hermitian("X", matrix) for matrix in matrices])
            stack = stack.astype(complex) if is_complex else stack.real
            operator = MatrixDesign(coordinates(stack).reshape(len(stack), -1), dim)
            require_same_rows(stack, "y", y)
            side = stack.shape[1]
        if side != dim:
            raise InputError(
                f"X measures {side}×{side} matrices, but the solutions are {dim}×{dim}."
            )
        return TraceRegression.on(operator, y, dim, is_complex)

    @cached_property
    def curvature(self) -> float:
        rng = np.random.default_rng(0)
        centre = self.domain.centre()
        moves = [self.domain.random_point(rng) - centre for _ in range(_CURVATURE_PROBES)]
        rise = sum(np.mean(self.term.operator.forward(move) ** 2) for move in moves)
        squared_length = sum(inner(move, move) for move in moves)
        return float(rise / (squared_length or 1.0))

    def noise_level(self, sigma: float) -> float:
        """The expected spectral norm of ∇risk at the truth, by the semicircle law.

        That is 4σ √(m · curvature / n), with half the variance for real matrices.
        """
        variance = self.domain.dim * self.curvature / self.n
        if not self.domain.is_complex:
            variance /= 2
        return 4 * sigma * np.sqrt(variance)

    def penalty(self, size: int) -> float:
        return rank_penalty(self.domain, size)

    def degrees_of_freedom(self, point: Array) -> float:
        """Rotations out of the range count less, the harder the cone's boundary holds them.

        The rotation of an eigenvector of weight w toward a null vector, whose multiplier is μ,
        counts as w / (w + μ / (2 · curvature)); twice that for complex matrices.
        """
        spectrum = self.domain.spectrum(point)
        rank = int(np.count_nonzero(spectrum))
        weights = spectrum[:rank, None]
        gradient_eigenvalues = np.linalg.eigvalsh(self.risk.gradient(point))
        multipliers = gradient_eigenvalues[rank:] - gradient_eigenvalues[0]
        rotations = np.sum(weights / (weights + multipliers / (2 * self.curvature or 1.0)))
        if np.iscomplexobj(point):
            rotations *= 2
        within_range = replace(self.domain, dim=rank).degrees_of_freedom(rank)
        return within_range + rotations

    def face_of(self, point: Array) -> Face:
        """The problem in the nonzero eigenvalues of `point`, with its eigenvectors fixed."""
        eigenvalues, eigenvectors = self.domain.factor(point)
        rank = int(np.count_nonzero(eigenvalues > ZERO_EIGENVALUE * self.domain.total))
        eigenvectors = eigenvectors[:, :rank]
        measure = self.term.operator.forward
        columns = [measure(np.outer(vector, vector.conj())) for vector in eigenvectors.T]
        risk = mean_squares(Design(np.transpose(columns)), self.term.target)
        problem = Regression(risk, SimplexDomain(rank, self.domain.total), self.n)
        lift = partial(self.domain.compose, eigenvectors=eigenvectors)
        return Face(problem, eigenvalues[:rank], lift)

    def refit(self, points: list[Array]) -> list[Array]:
        """Descend from each point within its rank, the eigenvectors turning too."""
        return [self.refit_rank(point, self.domain.size(point)) for point in points]

    def refit_rank(self, start: Array, rank: int, max_steps: int = _MAX_REFIT_STEPS) -> Array:
        negligible = _NEGLIGIBLE_GAIN / self.n
        return hard_threshold(
            self.risk, self.domain, rank, start, self.options, negligible, max_steps
        )

    def refit_key(self, point: Array) -> Hashable:
        return self.domain.size(point)

    def _risks(self, points: list[Array]) -> Array:
        return np.array([self.risk.value(point) for point in points])

    @property
    def interpolates(self) -> bool:
        return self.least_risk <= self.rounding and self.n < self.n_parameters(self.erm)
