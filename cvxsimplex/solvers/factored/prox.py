"""The proximal map of a squared gauge, which is what the mixed norm costs on balanced factors.

    minimise  ½ ‖u − z‖² + s · g(u)² / 2,    g(u) = ‖u‖₂ + Σⱼ γⱼ |uⱼ|

The minimiser is also the proximal point of t · g, for t = s · g(u). For a given t, that point
comes from soft-thresholding and then shortening:

    w = soft_threshold(z, tγ),    u(t) = max(1 − t / ‖w‖, 0) · w

So t is the root of the decreasing function s · g(u(t)) − t, which Newton's method finds within a
bracket. With r = γ · |w| / ‖w‖, and the sum over the nonzeros of w,

    −d g(u(t)) / dt = (1 + r)² + (1 − t / ‖w‖) (Σ γⱼ² − r²).
"""

from itertools import pairwise

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.runtime.jit import inner_kernel, kernel

_MAX_NEWTON_STEPS = 60
_ROUNDING = 1e-14  # of t: a Newton step this small is not taken


@inner_kernel
def _find_root(z: Array, gammas: Array, strength: float) -> tuple[float, float]:
    """Return t, and the shrinkage max(1 − t / ‖w‖, 0) there."""
    low = 0.0
    high = np.inf
    t = 0.0
    shrinkage = 0.0
    for _ in range(_MAX_NEWTON_STEPS):
        squared_length = 0.0
        weighted_l1 = 0.0
        squared_gammas = 0.0
        for j in range(z.size):
            magnitude = max(abs(z[j]) - t * gammas[j], 0.0)
            squared_length += magnitude * magnitude
            weighted_l1 += magnitude * gammas[j]
            squared_gammas += gammas[j] * gammas[j] if magnitude > 0 else 0.0
        length = np.sqrt(squared_length)
        if length <= t:  # u(t) = 0, so t is past the root, unless z is zero
            high = t
            t = (low + t) / 2
            shrinkage = 0.0
            if high == 0:
                break
            continue
        shrinkage = 1 - t / length
        r = weighted_l1 / length
        residual = strength * shrinkage * (length + weighted_l1) - t
        if residual > 0:
            low = t
        else:
            high = t
        rate_of_fall = (1 + r) ** 2 + shrinkage * (squared_gammas - r * r)
        step = residual / (strength * rate_of_fall + 1)
        if abs(step) <= _ROUNDING * t:
            break
        t = t + step if low < t + step < high else (low + high) / 2
    return t, shrinkage


@kernel
def _prox_rows(rows: Array, gammas: Array, strength: float) -> None:
    """Replace each row by its proximal point; `strength` is s."""
    for z in rows:
        t, shrinkage = _find_root(z, gammas, strength)
        for j in range(z.size):
            magnitude = max(abs(z[j]) - t * gammas[j], 0.0)
            z[j] = np.copysign(magnitude * shrinkage, z[j]) + 0.0  # −0.0 + 0.0 is 0.0


class GaugePenalty:
    """weight · Σ g(block)² / 2, over the blocks of each row of a point; a `Prox`.

    Args:
        gammas: γⱼ for each column.
        cuts: The columns at which a new block begins.
    """

    def __init__(self, weight: float, gammas: Array, cuts: tuple[int, ...] = ()) -> None:
        self._weight = weight
        self._gammas = gammas
        self._blocks = [slice(start, stop) for start, stop in pairwise((0, *cuts, gammas.size))]

    def value(self, rows: Array) -> float:
        total = 0.0
        for block in self._blocks:
            gauges = row_gauges(rows[:, block], self._gammas[block])
            total += float(gauges @ gauges)
        return self._weight * total / 2

    def __call__(self, rows: Array, step_size: float) -> Array:
        if np.iscomplexobj(rows):  # the gauge sees only magnitudes, so the phases stay
            magnitudes = np.abs(rows)
            return rows * (self(magnitudes, step_size) / np.where(magnitudes > 0, magnitudes, 1.0))
        parts = [rows[:, block].copy() for block in self._blocks]
        for part, block in zip(parts, self._blocks):
            _prox_rows(part, self._gammas[block], step_size * self._weight)
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def accept(self) -> None:
        """Nothing is remembered between steps."""


def row_gauges(rows: Array, gammas: Array) -> Array:
    """g of each row."""
    magnitudes = np.abs(rows)
    return np.sqrt(np.einsum("ij,ij->i", magnitudes, magnitudes)) + magnitudes @ gammas
