"""Lowering a problem whose variable lies on the spectraplex."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import ExactMeasurements
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.operators import coordinates, hermitian_from
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.solution import Duals, Multipliers
from cvxsimplex.expressions.coordinates import dtype_of
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.linear_system import LinearSystem
from cvxsimplex.expressions.noise import ROUNDING
from cvxsimplex.expressions.rows import Block, psd_variables
from cvxsimplex.expressions.terms import Summand
from cvxsimplex.lowering.base import NOT_ON_A_SET, FeasibleSet, Lowering
from cvxsimplex.model.diagnostics import warn_of_constant_norms
from cvxsimplex.solvers.first_order.row_sizes import stiffness

_BYTES_PER_ENTRY = 16 * 16  # a solve holds about sixteen complex matrices
_MAX_CONIC_SIDE = 32  # of the real matrix that an interior-point method would see
_MAX_TRACE_STEPS = 200
_IMPLIED = 1e-13  # by which a sum of rows may miss the identity
_MAX_STIFFNESS = 1e6  # that gradient steps are given, where there is that alternative


@dataclass(frozen=True)
class _ScaledBlock:
    """A block of rows that is `scale` times what the problem has in its place."""

    block: Block
    scale: float


class MatrixLowering(Lowering):
    """Beside the spectraplex it takes equalities, one Dantzig set and a rank."""

    is_matrix = True

    _cone_sources: list[int]
    _trace: _ScaledBlock | None
    _rows_of_trace: Array  # if no block fixes the trace: the sum of rows that does
    _equalities: list[_ScaledBlock]

    @property
    def suits_conic_steps(self) -> bool:
        return self.variable.shape[0] * (1 + self.variable.is_complex()) <= _MAX_CONIC_SIDE

    def _warn_of_constant_norms(self, terms: list[Summand]) -> None:
        warn_of_constant_norms(terms, [], [self.variable])

    def point(self, flat: Array) -> Array:
        return hermitian_from(flat, self.variable.shape[0])

    def problem(self) -> Problem:
        problem = super().problem()
        if self.suits_conic_steps and stiffness(problem.loss, problem.domain) > _MAX_STIFFNESS:
            raise Declined("a few terms of the loss are far heavier than the rest")
        return problem

    def duals(self, multipliers: Multipliers) -> Duals:
        constraints = self.statement.constraints
        duals = [np.zeros(c.shape, complex if c.is_complex() else float) for c in constraints]
        duals[self._cone_sources[0]] = multipliers.reduced_gradient
        ends = np.cumsum([equality.block.entries.size for equality in self._equalities], dtype=int)
        if self._trace is None:
            of_rows = multipliers.rows + multipliers.total * self._rows_of_trace
            pairs = list(zip(self._equalities, np.split(of_rows, ends)))
        else:
            pairs = list(zip(self._equalities, np.split(multipliers.rows, ends)))
            pairs.append((self._trace, np.asarray(multipliers.total)))
        for rows, multiplier in pairs:
            dual = duals[rows.block.source]
            dual += np.reshape(multiplier / rows.scale * np.conj(rows.block.part), dual.shape)
        if multipliers.ball is not None:
            eigenvalues, vectors = np.linalg.eigh(multipliers.ball)
            for source, sign in zip(self._ball_sources, (1, -1)):
                duals[source] = (vectors * np.maximum(sign * eigenvalues, 0.0)) @ vectors.conj().T
        return [dual[()] for dual in duals]

    def _read_set(self) -> FeasibleSet:
        variable = self.variable
        require_memory(f"A variable of shape {variable.shape}", _BYTES_PER_ENTRY * variable.size)
        constraints = self.statement.constraints
        self._cone_sources = [i for i, c in enumerate(constraints) if psd_variables([c])]
        self._equalities = []
        self._trace = trace = None
        measurements = []
        for block in self._equality_blocks():
            if trace is None and (trace := self._trace_fixed_by(block)) is not None:
                self._trace = _ScaledBlock(block, -block.affine.offset[0] / trace)
            elif not self._always_holds(block):
                measurements.append(self._measurements(block))
        if trace is None and self._cone_sources and measurements:
            trace = self._trace_implied_by(measurements)
        if trace is None or not self._cone_sources:
            raise Declined(NOT_ON_A_SET)
        domain = SpectraplexDomain(variable.shape[0], trace, variable.is_complex())
        return FeasibleSet(domain, (*measurements, *self._gradient_balls()))

    def _equality_blocks(self) -> Iterator[Block]:
        for source, constraint in enumerate(self.statement.constraints):
            if source in self._cone_sources or source in self._ball_sources:
                continue
            for block in self._linear_blocks(source):
                if not block.is_equality:
                    raise Declined(f"{describe(constraint)} is an inequality on a matrix")
                yield block

    def _trace_fixed_by(self, block: Block) -> float | None:
        if block.entries.size > 1 or block.affine.rest:
            return None
        space = self.statement.space
        system = LinearSystem([block], space.size, as_rows=np.ones(space.size, dtype=bool))
        found = system.trace_row(self.variable, space)
        return None if found is None else found[1]

    def _trace_implied_by(self, measurements: list[ExactMeasurements]) -> float | None:
        """As a partial trace does: if Aᵀy = I for some y, then A(B) = b gives tr B = y · b."""
        dim = self.variable.shape[0]
        identity = coordinates(np.eye(dim, dtype=dtype_of(self.variable)))
        target = np.concatenate([rows.target for rows in measurements])
        ends = np.cumsum([rows.target.size for rows in measurements])

        def adjoint(y: Array) -> Array:
            parts = zip(measurements, np.split(y, ends))
            return np.sum([coordinates(rows.operator.adjoint(own)) for rows, own in parts], axis=0)

        def forward(x: Array) -> Array:
            return np.concatenate([rows.operator.forward(self.point(x)) for rows in measurements])

        transposed = LinearOperator((identity.size, target.size), adjoint, forward, dtype=float)
        y, *_ = lsqr(transposed, identity, atol=0, btol=0, iter_lim=_MAX_TRACE_STEPS)
        self._rows_of_trace = y
        is_implied = np.abs(adjoint(y) - identity).max() <= _IMPLIED
        return float(y @ target) if is_implied and y @ target > 0 else None

    def _always_holds(self, block: Block) -> bool:
        """As the imaginary part of tr(PB) = y does for Hermitian P and real y."""
        if block.affine.rest:
            return False
        mixture = np.random.default_rng(0).standard_normal(block.entries.size)
        row = block.affine.weights.full(self.statement.space.size).T @ mixture
        on_hermitian = max(np.abs(self.point(row)).max(), np.abs(block.affine.offset).max())
        return bool(on_hermitian <= ROUNDING * np.abs(row).max())

    def _measurements(self, block: Block) -> ExactMeasurements:
        _, residual = self._reader.least_squares(block.affine, np.ones(1))
        weights = block.affine.rest[0][1] if block.affine.rest else block.affine.weights
        self._equalities.append(_ScaledBlock(block, weights.real().scale or 1.0))
        return ExactMeasurements(residual.operator, residual.target)
