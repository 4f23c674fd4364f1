"""States of low rank above a floor of white noise, fitted through their roots.

ρ = VVᴴ + floor · I / m,   with V of shape (m, rank) and ‖V‖² = 1 − floor
"""

from collections import deque
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
from scipy.optimize import minimize_scalar

from cvxsimplex.core.arrays import Array, hermitian_part, inner, norm
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.options import Options
from cvxsimplex.solvers.first_order.roots import Root, RootFunction, root_steps

_MAX_STEPS = 1000
_SETTLED_GAIN = 1e-2  # of the statistic, for each step: a smaller mean gain ends the descent
_SETTLED_STEPS = 3  # over which that mean is taken

_LOG_FLOOR_RANGE = (-16.0, -1e-3)  # in which the floor's share of the trace is sought
_LOG_FLOOR_TOLERANCE = 0.3
_PROMISING_GAIN = 1.0  # of the statistic, from a floor under the same factor
_JITTER = 1e-4  # about the length of the noise that is added to a starting factor


@dataclass(frozen=True, eq=False)
class FlooredFit:
    """`statistic` is the loss in units of χ²: twice the negative log-likelihood."""

    factor: Array
    floor: float  # the share of the trace that is white
    statistic: float

    @property
    def rank(self) -> int:
        return self.factor.shape[1]

    @cached_property
    def state(self) -> Array:
        return hermitian_part(_root(self.factor, self.floor).matrix)

    @cached_property
    def spectrum(self) -> Array:
        """The state's eigenvalues, largest first."""
        root = _root(self.factor, self.floor)
        squares = np.linalg.svdvals(root.V) ** 2
        return np.pad(squares, (0, len(root.V) - squares.size)) + root.white


class FlooredFitter:
    """Finds a local minimum of the statistic `scale` · loss."""

    def __init__(self, loss: RootFunction, scale: float, options: Options) -> None:
        self._loss = loss
        self._scale = scale
        self._options = options

    def statistic(self, factor: Array, floor: float = 0.0) -> float:
        root = _root(factor, floor)
        return self._scale * self._loss(root.V, root.white)[0]

    def fit(self, factor: Array, floor: float = 0.0, max_steps: int = _MAX_STEPS) -> FlooredFit:
        """A floor of zero stays zero."""
        recent: deque[float] = deque(maxlen=_SETTLED_STEPS + 1)
        for root in islice(root_steps(self._loss, _root(factor, floor), 1.0), max_steps):
            recent.append(self._scale * root.value)
            is_settled = recent[0] - recent[-1] < _SETTLED_STEPS * _SETTLED_GAIN
            if (is_settled and len(recent) > _SETTLED_STEPS) or self._options.expired:
                break
        return FlooredFit(root.V, root.white * len(factor), recent[-1])

    def with_floor(self, fit: FlooredFit) -> FlooredFit | None:
        """The fit with a floor, or None if under the same factor a floor gains next to nothing."""
        root = _root(fit.factor, np.exp(_LOG_FLOOR_RANGE[0]))
        _, product, trace = self._loss(root.V, root.white)
        if trace / len(root.V) >= inner(root.V, product):  # the slope toward I / m
            return None
        result = minimize_scalar(
            lambda log_floor: self.statistic(fit.factor, np.exp(log_floor)),
            bounds=_LOG_FLOOR_RANGE,
            options={"xatol": _LOG_FLOOR_TOLERANCE},
        )
        is_promising = fit.statistic - result.fun >= _PROMISING_GAIN
        return self.fit(fit.factor, np.exp(result.x)) if is_promising else None


def root_of_state(domain: SpectraplexDomain, state: Array) -> Array:
    """V, with its longest columns first."""
    eigenvalues, eigenvectors = domain.factor(state)
    return eigenvectors * np.sqrt(eigenvalues.clip(0))


def leading_columns(root: Array, rank: int) -> Array:
    """They are moved a little, so that they forbid no outcome exactly."""
    factor = root[:, :rank]
    noise = np.random.default_rng(0).standard_normal((len(factor), 2 * factor.shape[1]))
    return factor + _JITTER * noise.view(complex) / np.sqrt(factor.size)


def _root(factor: Array, floor: float) -> Root:
    V = np.ascontiguousarray(factor, complex) * (np.sqrt(1 - floor) / norm(factor))
    return Root(V, floor / len(factor))
