"""The sparse direction of largest variance, by thresholded power steps from one-sparse atoms."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp
from scipy.linalg.lapack import dsyevr
from scipy.special import gammaln

from cvxsimplex.core.arrays import Array, Matrix, dense
from cvxsimplex.core.mixed_norm import soft, unit_columns
from cvxsimplex.core.operators import Design

_STARTS = 16  # of each of three kinds
_MAX_SCANNED = 2000


@dataclass(frozen=True, eq=False)
class Covariance:
    """matrixᵀ matrix, or `matrix` itself when not `is_root`, less removed · removedᵀ."""

    matrix: Matrix
    is_root: bool
    removed: Array

    def times(self, U: Array) -> Array:
        U = U.astype(self.matrix.dtype, copy=False)
        used = np.flatnonzero(U.any(axis=1))
        rows = used if 4 * used.size < len(U) else slice(None)
        image = self.matrix[:, rows] @ U[rows]
        image = self.matrix.T @ image if self.is_root else image
        return image - self.removed @ (self.removed.T @ U) if self.removed.size else image

    def block(self, rows: Any, columns: Any) -> Array:
        if self.is_root:
            own = dense(self.matrix[:, rows].T @ self.matrix[:, columns])
        else:
            own = (
                self.matrix[rows, columns]
                if isinstance(rows, slice)
                else self.matrix[np.ix_(rows, columns)]
            )
        return own - self.removed[rows] @ self.removed[columns].T if self.removed.size else own

    @cached_property
    def diagonal(self) -> Array:
        own = Design(self.matrix).squared_norms if self.is_root else self.matrix.diagonal()
        return np.maximum(own - (self.removed**2).sum(axis=1), 0.0)

    def without(self, u: Array) -> "Covariance":
        """What is left after regression on the component's scores."""
        image = self.times(u[:, None])
        scale = np.sqrt(max(u @ image[:, 0], 0.0)) or np.inf
        return replace(self, removed=np.hstack([self.removed, image / scale]))

    @cached_property
    def rough(self) -> "Covariance":
        """A multiple in single precision, which is enough to find supports."""
        size = np.sqrt(self.diagonal.max()) or 1.0
        scale = 1 / size if self.is_root else 1 / size**2
        if sp.issparse(self.matrix):
            own = (self.matrix * scale).astype(np.float32)
        else:
            own = np.multiply(self.matrix, scale, out=np.empty_like(self.matrix, np.float32))
        return Covariance(own, self.is_root, (self.removed / size).astype(np.float32))

    def _peaks(self, scanned: Array) -> Array:
        """Each feature's sum of sixth powers of covariances with the others."""
        rough = self.rough
        if scanned.size < self.diagonal.size:
            own = rough.matrix[:, scanned] if self.is_root else rough.block(scanned, scanned)
            removed = rough.removed[scanned]
            rough = Covariance(own, self.is_root, removed if self.is_root else removed[:, :0])
        peaks = np.zeros(scanned.size)
        for start in range(0, scanned.size, 128):
            block = np.square(rough.block(slice(start, start + 128), slice(start, None)))
            np.fill_diagonal(block, 0.0)
            np.maximum(block, 1e-10, out=block)  # denormal numbers are slow
            block *= block * block
            peaks[start : start + 128] += block.sum(axis=1)
            peaks[start + 128 :] += block[:, 128:].sum(axis=0)
        return peaks

    @cached_property
    def starts(self) -> Array:
        """The images of the likeliest one-sparse atoms, and a nearly leading eigenvector."""
        d = self.diagonal.size
        by_variance = np.argsort(-self.diagonal, kind="stable")
        rough = self.rough
        leading = rough.times(unit_columns(d, by_variance[:4]))
        for _ in range(3):
            leading = rough.times(np.linalg.qr(leading)[0])
        leading = np.linalg.svd(leading, full_matrices=False)[0][:, :1]
        # A few large covariances mark a sparse component even where all variances are equal.
        scanned = np.sort(by_variance[:_MAX_SCANNED])
        peaks = self._peaks(scanned)
        rankings = (
            by_variance,
            np.argsort(-np.abs(leading[:, 0])),
            scanned[np.argsort(-peaks)],
        )
        chosen = np.unique([ranking[:_STARTS] for ranking in rankings])
        return np.hstack([rough.times(unit_columns(d, chosen)), leading])


def best_component(S: Covariance, k: int, images: Array | None = None) -> tuple[Array, float]:
    """A unit vector with at most k nonzeros and a locally largest variance, and that variance."""
    images, d = S.starts if images is None else images, S.diagonal.size
    k = min(k, d)
    for step in range(40):
        sizes, width = np.abs(images), min(2 * k + 2, d) if step < 2 else k
        cut = np.partition(sizes.T.copy(), d - width - 1)[:, d - width - 1] if width < d else 0.0
        U = soft(images, cut) if step < 4 else np.where(sizes > cut, images, 0.0)
        for column in np.flatnonzero(~U.any(axis=0)):  # all the largest entries are tied
            U[np.argsort(-sizes[:, column], kind="stable")[:width], column] = 1.0
        U /= np.abs(U).max(axis=0)
        U /= np.linalg.norm(U, axis=0)
        images = S.rough.times(U)
        if step >= 3 and step % 2:  # keep the better half of the distinct supports
            order = np.argsort(-np.einsum("ik,ik->k", U, images), kind="stable")
            distinct = list({np.flatnonzero(U[:, j]).tobytes(): j for j in order[::-1]}.values())
            kept = [j for j in order if j in distinct][: max(4, len(distinct) // 2)]
            if step >= 11 and len(kept) == U.shape[1]:
                break
            U, images = U[:, kept], images[:, kept]
    supports = (
        np.argsort(-np.abs(image + 1e3 * u * (u @ image)))[:k] for u, image in zip(U.T, images.T)
    )
    visited: set[bytes] = set()
    ends = (_swapped(S, support, visited) for support in list(supports)[:4])
    return max(ends, key=lambda own: own[1])


def _refit(S: Covariance, support: Array) -> tuple[Array, float]:
    k, u = support.size, np.zeros(S.diagonal.size)
    if k > 500:
        product = sp.linalg.LinearOperator(
            (k, k),
            lambda v: S.times(np.bincount(support, v.ravel(), u.size)[:, None])[support],
            dtype=float,
        )
        values, vectors = sp.linalg.eigsh(product, 1, which="LA", v0=S.diagonal[support] + 1.0)
    else:
        values, vectors, *_ = dsyevr(S.block(support, support), range="I", il=k, iu=k)
    u[support] = vectors[:, 0]
    return u, float(values[0])


def _swapped(S: Covariance, support: Array, visited: set[bytes]) -> tuple[Array, float]:
    """Exchange single entries while that raises the variance, and leads somewhere new."""
    u, value = _refit(S, support)
    for _ in range(50 if support.size < u.size else 0):
        if (key := np.sort(support).tobytes()) in visited:
            break
        visited.add(key)
        image = S.times(u[:, None])[:, 0]
        merit = np.hypot((S.diagonal - value) / 2, image) + (S.diagonal - value) / 2
        merit[support] = -np.inf
        count = min(30, u.size - support.size)
        entering = np.argpartition(-merit, count - 1)[:count]
        leaving = np.argsort(np.abs(u[support]))[:30]
        # The best variance in the plane of u without entry i, and entry j.
        own, cross = u[support[leaving], None], S.block(support[leaving], entering)
        rest = np.maximum(1 - own**2, 1e-12)
        kept = (value * (1 - 2 * own**2) + own**2 * S.diagonal[support[leaving], None]) / rest
        link = (image[entering] - own * cross) / np.sqrt(rest)
        planes = (kept + S.diagonal[entering]) / 2 + np.hypot(
            (kept - S.diagonal[entering]) / 2, link
        )
        for best in np.argsort(-planes, axis=None)[: 3 if support.size < 50 else 1]:
            trial = support.copy()
            trial[leaving[best // entering.size]] = entering[best % entering.size]
            if (found := _refit(S, trial))[1] > value * (1 + 1e-12):
                support, (u, value) = trial, found
                break
        else:
            break
    return u, value


def automatic_component(S: Covariance, n_samples: int | None) -> tuple[Array, float]:
    """Choose the size too: by the spiked model's extended BIC, or for 90% of the most variance."""
    d, positive = S.diagonal.size, S.diagonal[S.diagonal > 1e-12 * S.diagonal.max()]
    if not positive.size or d == 1:
        return best_component(S, 1)
    noise, most = np.median(positive), _refit(S, np.arange(d))[1] if n_samples is None else 0.0
    found: dict[int, tuple[Array, float]] = {}

    def score(k: int, near: int | None = None) -> float:
        if k not in found:
            found[k] = best_component(
                S, k, None if near is None else S.times(found[near][0][:, None])
            )
        if n_samples is None:
            return k if found[k][1] >= 0.9 * most else d + 1 - found[k][1] / most
        ratio = max(found[k][1] / noise, 1.0)
        choices = (
            gammaln(d + 1) - gammaln(k + 1) - gammaln(d - k + 1) if 2 * k < d else d * np.log(2)
        )
        return 2 * choices + 3.5 * k - n_samples * (ratio - 1 - np.log(ratio))

    best = k = 1
    while k < d and (k < 8 * best or k < 32):
        k, last = min(2 * k, d), k
        best = min(best, k, key=lambda own: score(own, last if own > 64 else None))
    stride = best // 2
    while stride:
        near = [k for k in (best, best - stride, best + stride) if 1 <= k <= d]
        better = min(near, key=lambda k, centre=best: score(k, centre))  # type: ignore[misc]
        best, stride = better, stride if better != best else stride // 2
    return found[best]
