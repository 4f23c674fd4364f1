"""A rough signal from amplitudes a = |Xβ|, by averaged reflections. It needs only products with X.

With P(z) the vector that has the magnitudes a and the phases of z, a step is

    β = threshold(X⁺(2 P(z) − z)),    z ← α (z + Xβ − P(z)) + (1 − α) P(z).

This is Douglas and Rachford's splitting, damped by α. Unlike a descent, it wanders on from a point
that fits badly. The threshold zeroes the entries under a multiple of their median size.
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from cvxsimplex.core.arrays import Array, norm
from cvxsimplex.core.options import Options
from cvxsimplex.core.sensing import Sensing

_DAMPING = 0.93  # α
_MAX_ROUNDS = 30
_STEPS_PER_ROUND = 20
_SETTLED = 0.9  # the cosine between the signals before and after a round
_SOLVE_ERROR = 0.03  # relative, in X⁺
_MAX_CG_STEPS = 10


def reflect(
    X: Sensing, amplitudes: Array, start: Array, multiple: float, options: Options
) -> Array:
    """A signal of length one. `multiple` is the threshold's."""
    least_squares = _pseudoinverse(X, start)
    z = X.image(start)
    z *= norm(amplitudes) / norm(z)
    signal = start
    for _ in range(_MAX_ROUNDS):
        previous = signal
        for _ in range(_STEPS_PER_ROUND):
            projected = amplitudes * np.sign(z)
            signal = least_squares(2 * projected - z)
            sizes = np.abs(signal)
            signal[sizes < min(multiple * np.median(sizes), sizes.max())] = 0.0
            z += X.image(signal) - projected
            z = _DAMPING * z + (1 - _DAMPING) * projected
        has_settled = abs(np.vdot(previous, signal)) > _SETTLED * norm(previous) * norm(signal)
        if has_settled or options.expired:
            break
    return signal / norm(signal)


def _pseudoinverse(X: Sensing, probe: Array) -> Callable[[Array], Array]:
    """X⁺. For orthogonal columns of equal length, as under phase masks, that is one product."""
    n, d = X.shape

    def normal(signal: Array) -> Array:
        return X.correlation(X.image(signal)) / n

    if norm(normal(probe) - probe) <= _SOLVE_ERROR * norm(probe):
        return lambda image: X.correlation(image) / n
    gram = LinearOperator((d, d), matvec=normal, dtype=probe.dtype)
    return lambda image: cg(
        gram, X.correlation(image) / n, rtol=_SOLVE_ERROR, maxiter=_MAX_CG_STEPS
    )[0]
