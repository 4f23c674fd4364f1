"""The minimum of a quadratic plus (ρ / 2) ‖x‖² under equalities, for a Hermitian matrix x."""

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, norm
from cvxsimplex.core.constraints import ExactMeasurements
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.options import Options
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.solvers.first_order.resolvents import (
    embedding_of_merged,
    merged,
    resolvent_of,
    unmerged,
)

_RANK_CUTOFF = 1e-12  # of the largest eigenvalue: equalities may repeat each other


class EqualityStep:
    """Solves (H + ρ) x + Aᵀy = r with A x = b, through the small matrix A (H + ρ)⁻¹ Aᵀ."""

    def __init__(
        self,
        loss: Quadratic,
        domain: SpectraplexDomain,
        equalities: list[ExactMeasurements],
        options: Options,
    ) -> None:
        self._domain = domain
        self._options = options
        self._resolvent = resolvent_of(loss, domain, options)
        self.curvature = self._resolvent.curvature or 1.0
        self.rho = 0.0
        stacked = sp.vstack([sp.csr_array(rows.operator.explicit()) for rows in equalities])
        rows = sp.csr_array(stacked @ embedding_of_merged(domain))
        # Orthonormal combinations of the rows, each taken at unit length.
        lengths = np.sqrt(rows.multiply(rows).sum(axis=1))
        scales = np.divide(1.0, lengths, out=np.zeros(lengths.size), where=lengths > 0)
        eigenvalues, vectors = np.linalg.eigh(scales[:, None] * (rows @ rows.T).toarray() * scales)
        is_kept = eigenvalues > _RANK_CUTOFF * eigenvalues[-1]
        self._mixing = (scales[:, None] * vectors[:, is_kept] / np.sqrt(eigenvalues[is_kept])).T
        self._rows = rows
        self._columns = sp.csr_array(rows.T)
        self._target = np.concatenate([rows.target for rows in equalities])

    def set_shift(self, rho: float) -> None:
        if rho == self.rho:
            return
        self._resolvent.set_shift(rho)
        images = []
        for y in self._mixing:
            self._options.require_time()
            images.append(self._rows @ merged(self._response(y)))
        schur = self._mixing @ np.transpose(images)
        self._inverse = self._mixing.T @ np.linalg.solve(schur, self._mixing)
        self.rho = rho

    def __call__(self, r: Array) -> tuple[Array, Array]:
        """x and y."""
        free = self._resolvent(r)
        y = self._inverse @ self._residual(free)
        return free - self._response(y), y

    def distance(self, x: Array) -> float:
        """To the solutions of the equalities."""
        return norm(self._mixing @ self._residual(x))

    def _residual(self, x: Array) -> Array:
        return self._rows @ merged(x) - self._target

    def _response(self, y: Array) -> Array:
        return self._resolvent(unmerged(self._columns @ y, self._domain))
