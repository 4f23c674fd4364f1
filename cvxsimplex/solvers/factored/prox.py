"""The proximal map of Σₖ g(uₖ)², which is what the mixed norm costs on balanced factors."""

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.runtime.jit import kernel


@kernel
def _prox_rows(rows: Array, levels: Array, strength: float) -> None:
    """Replace each row z by argmin ½‖u − z‖² + strength · g(u)² / 2, with g = ‖·‖₂ + levels · |·|.

    For a given t the prox of t · g soft-thresholds by t · levels, then shortens by t. The answer
    is the one with t = strength · g(u), found by Newton's method within a bracket.
    """
    for z in rows:
        low, high, t, shrink = 0.0, np.inf, 0.0, 0.0
        for _ in range(60):
            squares, weighted, active = 0.0, 0.0, 0.0
            for j in range(z.size):
                size = max(abs(z[j]) - t * levels[j], 0.0)
                squares += size * size
                weighted += size * levels[j]
                active += levels[j] * levels[j] * (size > 0)
            length = np.sqrt(squares)
            if length <= t:
                high, t, shrink = t, (low + t) / 2, 0.0
                if high == 0:
                    break
                continue
            shrink, ratio = 1 - t / length, weighted / length
            miss = strength * shrink * (length + weighted) - t
            low, high = (t, high) if miss > 0 else (low, t)
            slope = (1 + ratio) ** 2 + shrink * (active - ratio * ratio)
            step = miss / (strength * slope + 1)
            if abs(step) <= 1e-14 * t:
                break
            t = t + step if low < t + step < high else (low + high) / 2
        for j in range(z.size):
            z[j] = np.copysign(max(abs(z[j]) - t * levels[j], 0.0) * shrink, z[j]) + 0.0


class GaugePenalty:
    """weight · Σ g(block of a row)² / 2, where the rows of a point are its atoms.

    It stands in for a `Projector`: projected gradient steps are then proximal ones.
    """

    def __init__(self, weight: float, levels: Array, cuts: tuple[int, ...] = ()) -> None:
        self.weight, self._levels = weight, levels
        ends = (0, *cuts, levels.size)
        self._blocks = [slice(*pair) for pair in zip(ends, ends[1:])]

    def gauges(self, rows: Array) -> list[Array]:
        return [
            np.sqrt(np.einsum("ij,ij->i", rows[:, b], rows[:, b]))
            + np.abs(rows[:, b]) @ self._levels[b]
            for b in self._blocks
        ]

    def value(self, rows: Array) -> float:
        return self.weight * sum(float(own @ own) for own in self.gauges(rows)) / 2

    def __call__(self, rows: Array, step_size: float) -> Array:
        parts = [rows[:, block].copy() for block in self._blocks]
        for part, block in zip(parts, self._blocks):
            _prox_rows(part, self._levels[block], step_size * self.weight)
        return parts[0] if len(parts) == 1 else np.hstack(parts)

    def accept(self) -> None:
        pass
