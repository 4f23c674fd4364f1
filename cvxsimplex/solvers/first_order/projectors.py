"""Projection on a domain during a run of gradient steps, using the low rank where there is one.

Projecting a matrix X on the spectraplex takes its leading eigenvectors. Between steps they turn
only a little. So once the rank is low, X is projected within the block Krylov subspace

    span(V, X V, X² V),   V the last point's eigenvectors and a few more.

The result is the exact projection on a part of the domain that contains the last point, which is
all that descent needs, and the subspace turns towards the leading eigenvectors as it goes.
"""

import numpy as np
import scipy.linalg

from cvxsimplex.core.arrays import Array, inner, norm
from cvxsimplex.core.definiteness import has_cholesky_factor
from cvxsimplex.core.domains import Domain, SpectralDomain, SpectraplexDomain, onto_simplex

_MIN_TRACKED_DIM = 48  # under this, a dense eigendecomposition costs no more than the bookkeeping
_MAX_TRACKED_SHARE = 1 / 4  # of the dimension; the subspace is three times as wide
_SPARE = 3  # directions of weight zero that are tracked, so that the rank can grow
_SPARE_PER_RANK = 1 / 8
_START_WIDTH = 12


class Projector:
    """The exact projection on any domain; on a spectral one, also within `max_size`.

    It is called with a step size, as any `Prox` is, but a projection does not depend on that.

    Attributes:
        weights: Those of the last result.
    """

    def __init__(self, domain: Domain, max_size: int | None = None) -> None:
        self.domain = domain
        self.max_size = max_size
        self.weights = np.ones(1)

    def __call__(self, x: Array, step_size: float = 0.0) -> Array:
        if not isinstance(self.domain, SpectralDomain):
            self.weights = self.domain.project(x)
            return self.weights
        weights, eigenvectors = self.domain.decompose(x)
        self.weights = onto_simplex(weights, self.domain.total, self.max_size)
        return self.domain.compose(self.weights, eigenvectors)

    def accept(self) -> None:
        """The last result is the point that the steps go on from."""

    def forget(self) -> None:
        """The steps go on from some other point."""

    def restart_at(self, x: Array) -> Array:
        """Cut a point of the domain down to `max_size`, and go on from there."""
        return self(x)

    def gap(self, x: Array, gradient: Array, enough: float) -> float:
        """The duality gap ⟨g, x⟩ − min ⟨g, ·⟩, or a bound on it on the same side of `enough`."""
        return inner(gradient, x) - self.domain.linear_minimum(gradient)


class SubspaceProjector(Projector):
    """Projects on the spectraplex exactly while the rank is high, and then within a subspace."""

    domain: SpectraplexDomain

    def __init__(self, domain: SpectraplexDomain, max_size: int | None = None) -> None:
        super().__init__(domain, max_size)
        self._tracked: Array | None = None  # V
        self._proposed: Array | None = None  # V for the last result

    def __call__(self, x: Array, step_size: float = 0.0) -> Array:
        basis = self._krylov_basis(x)
        compressed = x if basis is None else basis.conj().T @ (x @ basis)
        eigenvalues, eigenvectors = self.domain.decompose(compressed)
        self.weights = onto_simplex(eigenvalues, self.domain.total, self.max_size)
        rank = int(np.count_nonzero(self.weights))
        width = rank + _SPARE + int(_SPARE_PER_RANK * rank)
        leading = eigenvectors[:, :width] if basis is None else basis @ eigenvectors[:, :width]
        self._proposed = leading if self._is_narrow(width) else None
        root = leading[:, :rank] * np.sqrt(self.weights[:rank])
        return root @ root.conj().T

    def accept(self) -> None:
        self._tracked = self._proposed

    def forget(self) -> None:
        self._tracked = None

    def restart_at(self, x: Array) -> Array:
        _, eigenvectors = self.domain.factor(x)
        self._tracked = eigenvectors if self._is_narrow(eigenvectors.shape[1]) else None
        point = self(x)
        self.accept()
        return point

    def low_rank_start(self, gradient: Array) -> Array:
        """A point of low rank along the descent direction, found with no dense decomposition."""
        columns = self.domain.random_columns(np.random.default_rng(0), _START_WIDTH)
        self._tracked, _ = np.linalg.qr(columns)
        point = self(gradient * (-self.domain.total / (norm(gradient) or 1.0)))
        self.accept()
        return point

    def gap(self, x: Array, gradient: Array, enough: float) -> float:
        """Where the subspace has missed a direction of descent, it is widened by that."""
        if (tracked := self._tracked) is None:
            return super().gap(x, gradient, enough)
        level = inner(gradient, x)
        in_subspace = level - self.domain.linear_minimum(tracked.conj().T @ (gradient @ tracked))
        if in_subspace > enough:
            return in_subspace
        # The gap is within `enough` if every eigenvalue is at least (level − enough) / total. A
        # Cholesky factor proves that at a tenth of the cost of the least eigenvalue.
        if has_cholesky_factor(gradient, (enough - level) / self.domain.total):
            return enough
        least, missed = scipy.linalg.eigh(gradient, subset_by_index=(0, _SPARE), check_finite=False)
        self._tracked, _ = np.linalg.qr(np.hstack([tracked, missed]))
        return level - self.domain.total * least[0]

    def _is_narrow(self, width: int) -> bool:
        return width < _MAX_TRACKED_SHARE * self.domain.dim

    def _krylov_basis(self, x: Array) -> Array | None:
        if self._tracked is None:
            return None
        image = x @ self._tracked
        block = np.hstack([self._tracked, image, x @ image])
        basis, _ = scipy.linalg.qr(block, mode="economic", overwrite_a=True, check_finite=False)
        return basis


def projector_for(domain: Domain, max_size: int | None = None) -> Projector:
    if isinstance(domain, SpectraplexDomain) and domain.dim >= _MIN_TRACKED_DIM:
        return SubspaceProjector(domain, max_size)
    return Projector(domain, max_size)
