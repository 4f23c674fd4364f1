"""Extrapolation of a slowly converging iteration x ↦ T(x), from its last few steps.

Where the residuals T(x) − x shrink, this is Anderson acceleration: with ΔF the differences of the
residuals and ΔT those of the images,

    x⁺ = T(x) − ΔT γ,   γ = argmin ‖T(x) − x − ΔF γ‖.

Where they grow along one direction, the iteration is leaving a saddle, and Anderson's guess would
be that saddle. The extrapolation then runs ahead instead, twice as far each time.

Either is only a guess. The caller checks that the objective did not rise.
"""

from collections import deque

import numpy as np

from cvxsimplex.core.arrays import Array, inner, norm

_MEMORY = 6  # steps
_ALIGNED = 0.9  # the least cosine between successive residuals that point one way
_GROWING = 0.98  # the least ratio of their lengths that counts as not shrinking
_FAST = 0.5  # the ratio under which mixing is safe even for residuals that turn
_RANK_CUTOFF = 1e-6  # of the largest singular value of ΔF


class AndersonAcceleration:
    def __init__(self) -> None:
        self._images: deque[Array] = deque(maxlen=_MEMORY)
        self._residuals: deque[Array] = deque(maxlen=_MEMORY)
        self._run_ahead = 1.0

    def add(self, x: Array, image: Array) -> None:
        self._images.append(image)
        self._residuals.append(image - x)

    def extrapolate(self, x: Array) -> Array:
        """Where to apply T next, given the last image x; x itself if there is no better guess."""
        if len(self._residuals) < 2:
            return x
        previous = self._residuals[-2]
        last = self._residuals[-1]
        is_aligned = inner(previous, last) > _ALIGNED * norm(previous) * norm(last)
        if norm(last) >= _GROWING * norm(previous):
            self._run_ahead = 2 * self._run_ahead if is_aligned else 1.0
            return x + (self._run_ahead - 1) * last if is_aligned else x
        self._run_ahead = 1.0
        if not is_aligned and norm(last) > _FAST * norm(previous):
            return x
        jump = self._anderson_jump().reshape(x.shape)
        return x + jump if inner(jump, last) > 0 else x

    def _anderson_jump(self) -> Array:
        """−ΔT γ, with a real γ for complex points too."""
        residual_changes = np.diff([residual.ravel() for residual in self._residuals], axis=0)
        image_changes = np.diff([image.ravel() for image in self._images], axis=0)
        last = self._residuals[-1].ravel().view(float)
        gamma = np.linalg.lstsq(residual_changes.view(float).T, last, rcond=_RANK_CUTOFF)[0]
        return -(gamma @ image_changes)
