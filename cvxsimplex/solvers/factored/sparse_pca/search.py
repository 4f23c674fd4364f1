"""A sparse direction of large variance, by thresholded power steps from many starts.

    maximise uᵀΣu    over ‖u‖₂ = 1 with at most k nonzeros

The mixed-norm poster estimates P = uuᵀ by min −⟨Σ, P⟩ + λ‖P‖ over P ⪰ 0 with tr P ≤ 1. On a single
atom that is max uᵀΣu − λ (1 + γ‖u‖₁)² on the sphere, whose natural iteration is

    u ← threshold(Σu), scaled to unit length.

Here k sets the threshold, in place of λ and γ. The first steps threshold softly, and the later ones
just keep the k largest entries. All the starts step together, as the columns of one matrix, and
the worse ones are dropped along the way. The supports of the best few are then improved by
exchanges. The result is a local optimum.
"""

from functools import cached_property

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.mixed_norm import soft_threshold
from cvxsimplex.solvers.factored.sparse_pca.covariance import Component, Covariance
from cvxsimplex.solvers.factored.sparse_pca.exchanges import improve_by_exchanges
from cvxsimplex.solvers.factored.sparse_pca.starts import starting_images

_WIDE_STEPS = 2  # the first ones, which keep 2k + 2 entries
_SOFT_STEPS = 4  # the first ones; starts are dropped after these, and after every second step on
_LEAST_STEPS = 12
_MAX_STEPS = 40
_FINALISTS = 4  # the starts that go on to exchanges
_SUPPORT_PRIORITY = 1e3  # ranks the nonzeros of u ahead of the other entries of Σu


class ComponentSearch:
    """Searches on one covariance, for any k. They share their starts."""

    def __init__(self, S: Covariance) -> None:
        self._S = S

    def best(self, k: int, near: Component | None = None) -> Component:
        """The best component found with at most k nonzeros; from `near` alone, if that is given."""
        S = self._S
        k = min(k, S.n_features)
        images = self._starts if near is None else S.times(near.vector[:, None])
        U, images = _power_steps(S.single_precision, images, k)
        supports = [_support_of_size(k, u, image) for u, image in zip(U.T[:_FINALISTS], images.T)]
        visited: set[bytes] = set()
        finalists = (improve_by_exchanges(S, support, visited) for support in supports)
        return max(finalists, key=lambda component: component.variance)

    @cached_property
    def _starts(self) -> Array:
        return starting_images(self._S)


def _power_steps(S: Covariance, images: Array, k: int) -> tuple[Array, Array]:
    """From the images of the starts, return U and ΣU for those that remain, the best first."""
    for step in range(1, _MAX_STEPS + 1):
        n_kept = min(2 * k + 2, S.n_features) if step <= _WIDE_STEPS else k
        U = _thresholded(images, n_kept, is_soft=step <= _SOFT_STEPS)
        images = S.times(U)
        if step >= _SOFT_STEPS and step % 2 == 0:
            survivors = _better_half(U, images)
            if step >= _LEAST_STEPS and len(survivors) == U.shape[1]:
                break
            U = U[:, survivors]
            images = images[:, survivors]
    return U, images


def _thresholded(images: Array, n_kept: int, is_soft: bool) -> Array:
    """Each column with at most `n_kept` nonzeros, at unit length."""
    magnitudes = np.abs(images)
    last_dropped = len(images) - n_kept - 1  # in rising order
    if last_dropped >= 0:
        thresholds = np.partition(magnitudes.T.copy(), last_dropped)[:, last_dropped]
    else:
        thresholds = np.zeros(1, images.dtype)
    if is_soft:
        U = soft_threshold(images, thresholds)
    else:
        U = np.where(magnitudes > thresholds, images, 0.0)
    for column in np.flatnonzero(~U.any(axis=0)):  # all its largest entries are tied
        U[np.argsort(-magnitudes[:, column], kind="stable")[:n_kept], column] = 1.0
    U /= np.abs(U).max(axis=0)  # so that the squares cannot underflow
    U /= np.linalg.norm(U, axis=0)
    return U


def _better_half(U: Array, images: Array) -> list[int]:
    """Of the columns with distinct supports, by falling variance; no fewer than the finalists."""
    variances = np.einsum("ik,ik->k", U, images)
    best_by_support: dict[bytes, int] = {}
    for column in np.argsort(-variances, kind="stable"):
        best_by_support.setdefault(np.flatnonzero(U[:, column]).tobytes(), column)
    distinct = list(best_by_support.values())
    return distinct[: max(_FINALISTS, len(distinct) // 2)]


def _support_of_size(k: int, u: Array, image: Array) -> Indices:
    """That of u, filled up from the largest entries of `image` = Σu."""
    priorities = np.abs(image + _SUPPORT_PRIORITY * u * (u @ image))
    return np.argsort(-priorities)[:k]
