"""Projection on a domain during a run of gradient steps, using the low rank where there is one."""

import numpy as np
import scipy.linalg

from cvxsimplex.core.domains import Domain, SpectraplexDomain, inner, onto_simplex
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.quadratic import has_cholesky_factor

_MIN_DIM = 48  # under this, a dense eigendecomposition costs no more than the bookkeeping
_SPARE = 3  # directions of weight zero that are tracked, so that the rank can grow


class Projector:
    """Projects exactly while the rank is high, and within a tracked subspace once it is low.

    The subspace holds the last point's eigenvectors and their images under the matrix and its
    square. So the result is the exact projection on a part of the domain that contains the last
    point, which is all that descent needs, and the subspace turns towards the leading eigenvectors
    as it goes.
    """

    def __init__(self, domain: Domain, max_size: int | None = None) -> None:
        self.domain, self.max_size = domain, max_size
        self.frame: Array | None = None
        self.tracks = isinstance(domain, SpectraplexDomain) and domain.dim >= _MIN_DIM
        self.weights, self._trial = np.ones(1), self.frame

    def __call__(self, x: Array, stride: float = 0.0) -> Array:
        domain = self.domain
        if self.frame is None:
            weights, frame = domain.decompose(x)
        else:
            image = x @ self.frame
            both = np.hstack([self.frame, image, x @ image])
            basis = scipy.linalg.qr(both, mode="economic", overwrite_a=True, check_finite=False)[0]
            weights, turn = domain.decompose(basis.conj().T @ (x @ basis))
        self.weights = weights = onto_simplex(weights, domain.total, self.max_size)
        if not self.tracks:
            return domain.compose(weights, frame)
        rank = np.count_nonzero(weights)
        width = rank + _SPARE + rank // 8
        frame = frame[:, :width] if self.frame is None else basis @ turn[:, :width]
        self._trial = frame if 4 * width < domain.dim else None
        root = frame[:, :rank] * np.sqrt(weights[:rank])
        return root @ root.conj().T

    def accept(self) -> None:
        self.frame = self._trial

    def restart_at(self, x: Array) -> Array:
        """Project a point of the domain, and track from there."""
        self.frame = None
        if self.tracks and 4 * (frame := self.domain.factor(x)[1]).shape[1] < self.domain.dim:
            self.frame = frame
        point = self(x)
        self.accept()
        return point

    def low_rank_start(self, gradient: Array) -> Array:
        """A point of low rank along the descent direction, found with no dense decomposition."""
        frame = self.domain.random_frame(np.random.default_rng(0), 4 * _SPARE)  # type: ignore[attr-defined]
        self.frame = np.linalg.qr(frame)[0]
        point = self(gradient * (-self.domain.total / (np.linalg.norm(gradient) or 1.0)))
        self.accept()
        return point

    def gap(self, x: Array, gradient: Array, enough: float) -> float:
        """The duality gap ⟨g, x⟩ − min ⟨g, ·⟩, or a bound on it on the same side of `enough`."""
        height, total = inner(gradient, x), self.domain.total
        if self.frame is None:
            return height - self.domain.lowest(gradient)
        estimate = height - self.domain.lowest(self.frame.conj().T @ (gradient @ self.frame))
        if estimate > enough:
            return estimate
        # A Cholesky factor proves the bound at a tenth of the cost of the least eigenvalue.
        if has_cholesky_factor(gradient, (enough - height) / total):
            return enough
        values, vectors = scipy.linalg.eigh(
            gradient, subset_by_index=(0, _SPARE), check_finite=False
        )
        self.frame = np.hstack([self.frame, vectors])
        return height - total * values[0]
