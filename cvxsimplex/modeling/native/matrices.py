"""The recogniser for one variable on the spectraplex."""

from dataclasses import replace
from typing import Any

import numpy as np

from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.limits import Multipliers
from cvxsimplex.core.memory import require_memory
from cvxsimplex.core.model import Model
from cvxsimplex.core.operators import hermitian_from
from cvxsimplex.core.quadratic import LeastSquares
from cvxsimplex.modeling.native.quadratics import Parts
from cvxsimplex.modeling.native.recognise import NOT_ON_A_SET, Recogniser
from cvxsimplex.modeling.reading.describe import describe
from cvxsimplex.modeling.reading.noise import ROUNDING
from cvxsimplex.modeling.reading.rows import Block, LinearSystem, psd_variables
from cvxsimplex.solvers.row_sizes import stiffness


class MatrixRecogniser(Recogniser):
    """Beside the spectraplex it takes equalities, one Dantzig set and a rank."""

    is_matrix = True

    @property
    def suits_conic_steps(self) -> bool:
        """Whether an interior-point method can afford what gradient steps find hard."""
        return self.variable.shape[0] * (1 + self.variable.is_complex()) <= 32

    def point(self, flat: Array) -> Array:
        return hermitian_from(flat, self.variable.shape[0])

    def read_set(self) -> Model:
        variable, constraints = self.variable, self.statement.constraints
        require_memory(f"A variable of shape {variable.shape}", 16.0 * 16 * variable.size)
        self._cones = [i for i, c in enumerate(constraints) if psd_variables([c])]
        self._trace: tuple[Block, float] | None = None
        self._equalities: list[tuple[Block, float]] = []
        total, measured = 0.0, []
        for source in range(len(constraints)):
            if source in self._cones or source in self.ball_sources:
                continue
            for block in self.blocks(source):
                if not block.is_equality:
                    raise Declined(f"{describe(constraints[source])} is an inequality on a matrix")
                if self._trace is None and (found := self._read_trace(block)):
                    total, self._trace = found[0], (block, found[1])
                elif not self._always_holds(block):
                    measured.append(self._read_equality(block))
        if self._trace is None or not self._cones:
            raise Declined(NOT_ON_A_SET)
        domain = SpectraplexDomain(variable.shape[0], total, variable.is_complex())
        return Model(None, domain, ball=self.ball(), equalities=tuple(measured))

    def _read_trace(self, block: Block) -> tuple[float, float] | None:
        """The trace that the block fixes, and its coefficient there."""
        if block.entries.size > 1 or block.affine.rest:
            return None
        size = self.statement.space.size
        system = LinearSystem([block], size, as_rows=np.ones(size, dtype=bool))
        found = system.trace_row(self.variable, self.statement.space)
        return found and (found[1], -block.affine.offset[0] / found[1])

    def _always_holds(self, block: Block) -> bool:
        """As the imaginary part of tr(PB) = y does for Hermitian P and real y."""
        if block.affine.rest:
            return False
        mixture = np.random.default_rng(0).standard_normal(block.entries.size)
        slope = block.affine.weights.full(self.statement.space.size).T @ mixture
        left = max(np.abs(self.point(slope)).max(), np.abs(block.affine.offset).max())
        return left <= ROUNDING * np.abs(slope).max()

    def _read_equality(self, block: Block) -> LeastSquares:
        _, term = self.reader.least_squares(block.affine, np.ones(1))
        own = block.affine.rest[0][1] if block.affine.rest else block.affine.weights
        self._equalities.append((block, own.real().scale or 1.0))
        return term

    def with_objective(self, model: Model, parts: Parts) -> Model:
        loss, penalties = self.reader.quadratic(parts)
        if self.suits_conic_steps and stiffness(loss, model.domain) > 1e6:
            raise Declined("a few terms of the loss are far heavier than the rest")
        return replace(model, loss=loss, penalties=penalties)

    def duals(self, multipliers: Multipliers) -> list[Any]:
        constraints = self.statement.constraints
        duals = [np.zeros(c.shape, complex if c.is_complex() else float) for c in constraints]
        duals[self._cones[0]] = multipliers.reduced
        assert self._trace is not None
        prices, start = [(self._trace[0], multipliers.total / self._trace[1])], 0
        for block, scale in self._equalities:
            prices.append((block, multipliers.rows[start : start + block.entries.size] / scale))
            start += block.entries.size
        for block, price in prices:
            own = duals[block.source]
            own += np.reshape(price * np.conj(block.part), own.shape)
        if multipliers.ball is not None:
            values, frame = np.linalg.eigh(multipliers.ball)
            for source, sign in zip(self.ball_sources, (1, -1)):
                duals[source] = (frame * np.maximum(sign * values, 0.0)) @ frame.conj().T
        return [dual[()] for dual in duals]
