"""Readout errors, from a calibration: the chance of each outcome, given the true one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.core.effects import along_axes
from cvxsimplex.core.pauli import BasisOperator
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.statistics.tomography.goodness import are_whole

_EQUAL_TOTALS = 1e-6
_MAX_CONDITION = 1e8
_MAX_MERGED = 32  # outcomes of neighbouring qubits, up to which they take less time as one


@dataclass(frozen=True, eq=False)
class Readout:
    """`calibrations[k, prepared, measured]`, for each qubit k or for all of them as one."""

    calibrations: Array
    has_shots: bool  # whether those are counts, whose noise is known; probabilities count as exact

    @classmethod
    def read(cls, readout: ArrayLike, dim: int) -> "Readout":
        n_qubits = dim.bit_length() - 1
        given = as_array("readout", readout)
        if given.shape not in ((dim, dim), (n_qubits, 2, 2)):
            raise ValueError(
                f"readout must be one {dim}×{dim} array, or {n_qubits} of 2×2; its shape is "
                f"{given.shape}."
            )
        has_shots = are_whole(given) and given.max() > 1
        read = cls(given.reshape(-1, *given.shape[-2:]).copy(), bool(has_shots))
        rows = read.calibrations.sum(axis=2)
        if given.min() < 0 or rows.min() == 0:
            raise ValueError("readout must be nonnegative, with no row of zeros.")
        columns = read.calibrations.sum(axis=1)
        if _are_equal(columns) and not _are_equal(rows):
            raise ValueError(
                "The columns of readout have equal sums, and its rows do not. It is indexed "
                "[prepared, measured], so transpose an assignment matrix such as Qiskit's."
            )
        if np.linalg.cond(read._chances).max() > _MAX_CONDITION:
            raise ValueError("readout is singular, so some outcomes cannot be told apart.")
        return read

    @cached_property
    def _chances(self) -> Array:
        return self.calibrations / self.calibrations.sum(axis=2, keepdims=True)

    @cached_property
    def _factors(self) -> list[Array]:
        """Their Kronecker product is the chance of [prepared, measured]."""
        factors = [self._chances[0]]
        for chances in self._chances[1:]:
            if len(factors[-1]) < _MAX_MERGED:
                factors[-1] = np.kron(factors[-1], chances)
            else:
                factors.append(chances)
        return factors

    def forward(self, table: Array) -> Array:
        """From the true outcomes' probabilities, in columns, to those of the outcomes seen."""
        return _on_columns([factor.T for factor in self._factors], table)

    def adjoint(self, table: Array) -> Array:
        return _on_columns(self._factors, table)

    def inverse(self, table: Array) -> Array:
        """Unbiased counts of the true outcomes, which may be negative."""
        return _on_columns([np.linalg.inv(factor.T) for factor in self._factors], table)

    def resampled(self, rng: np.random.Generator) -> "Readout":
        """By the Bayesian bootstrap, in which an error that was seen stays possible."""
        if not self.has_shots:
            return self
        return replace(self, calibrations=rng.gamma(self.calibrations))


@dataclass(frozen=True, eq=False)
class Misread:
    """B ↦ the probability of each outcome that is seen, in each basis."""

    bases: BasisOperator
    readout: Readout

    def forward(self, x: Array) -> Array:
        return self.readout.forward(self.bases.forward(x).reshape(len(x), -1)).ravel()

    def adjoint(self, r: Array) -> Array:
        return self.bases.adjoint(
            self.readout.adjoint(r.reshape(self.bases.paulis.dim, -1)).ravel()
        )

    def explicit(self) -> Matrix:
        raise NotImplementedError("Only native solvers are given this operator.")


def _on_columns(factors: list[Array], table: Array) -> Array:
    return along_axes(factors, table).reshape(-1, len(table)).T


def _are_equal(totals: Array) -> bool:
    return bool((np.ptp(totals, axis=1) <= _EQUAL_TOTALS * totals.max(axis=1)).all())
