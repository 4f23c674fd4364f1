"""Anderson acceleration of an iteration s ← s + r(s) whose plain steps never lengthen r.

    s⁺ = s + r − (ΔS + ΔR) γ,    γ = argmin ‖r − ΔR γ‖

over the last few differences. A guess that lengthens r is taken back for the plain step.
"""

import math

import numpy as np

from cvxsimplex.core.arrays import Array

_MEMORY = 10  # steps
_RIDGE = 1e-10  # of the trace of ΔRᵀΔR


class Anderson:
    def __init__(self, size: int) -> None:
        self._residual_changes = np.empty((_MEMORY, size))
        self._image_changes = np.empty((_MEMORY, size))
        self._gram = np.empty((_MEMORY, _MEMORY))
        self._n_changes = 0
        self._residual: Array | None = None
        self._image = np.empty(0)
        self._length = math.inf

    def next(self, s: Array, residual: Array) -> Array:
        length = math.sqrt(residual @ residual)
        if self._n_changes and length > self._length:
            self._n_changes = 0
            self._residual = None
            return self._image
        image = s + residual
        if self._residual is not None:
            self._remember(residual - self._residual, image - self._image)
        self._residual = residual
        self._image = image
        self._length = length
        if not (n := min(self._n_changes, _MEMORY)):
            return image
        gram = self._gram[:n, :n]
        ridge = (_RIDGE * gram.trace() or 1.0) * np.eye(n)
        gamma = np.linalg.solve(gram + ridge, self._residual_changes[:n] @ residual)
        return image - gamma @ self._image_changes[:n]

    def _remember(self, residual_change: Array, image_change: Array) -> None:
        row = self._n_changes % _MEMORY
        self._n_changes += 1
        n = min(self._n_changes, _MEMORY)
        self._residual_changes[row] = residual_change
        self._image_changes[row] = image_change
        self._gram[row, :n] = self._gram[:n, row] = self._residual_changes[:n] @ residual_change
