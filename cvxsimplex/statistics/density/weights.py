"""The weights w of a density f = Σ wⱼ φⱼ over a fixed dictionary, under either of two losses."""

from abc import ABC, abstractmethod

import numpy as np

from cvxsimplex.core.arrays import Array, Mask
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Form, Quadratic
from cvxsimplex.solvers.convex.mixture import likeliest_weights
from cvxsimplex.solvers.convex.mixture_rows import from_logs
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.statistics.density.gaussians import DiagonalGaussians, WhitenedGaussians

_TOLERANCE = 1e-6  # of the likelihood's solver


class WeightFitter(ABC):
    """Fits and scores weights on subsets of one dictionary."""

    def fit(self, is_allowed: Mask, start: Array | None = None) -> Array:
        weights = np.zeros(is_allowed.size)
        weights[is_allowed] = self._minimise(is_allowed, start)
        return weights

    def thresholded(self, weights: Array, threshold: float) -> Array:
        """The refit without the weights under `threshold`. The largest always stays."""
        is_kept = (weights > 0) & (weights >= min(threshold, weights.max()))
        drops_none = is_kept.sum() == np.count_nonzero(weights)
        return weights if drops_none else self.fit(is_kept, weights)

    @abstractmethod
    def _minimise(self, is_allowed: Mask, start: Array | None) -> Array:
        """The weights of the allowed components."""

    @abstractmethod
    def losses(self, weights: Array, log_densities: Array, floor: float) -> Array:
        """The loss of each new sample, given log f there. `floor` bounds that in a likelihood."""


def weight_fitter(
    loss: str,
    components: DiagonalGaussians | WhitenedGaussians,
    samples: Array,
    weights: Array,
    tol: float = _TOLERANCE,
) -> WeightFitter:
    """For the loss "likelihood" or "l2". `weights` are those of the samples."""
    log_densities = components.log_densities(samples)
    shares = weights / weights.sum()
    if loss == "l2":
        return _L2Fitter(log_densities, shares, components.log_overlaps())
    return _LikelihoodFitter(log_densities, shares, tol)


class _LikelihoodFitter(WeightFitter):
    """Minimises −mean log f(sample)."""

    def __init__(self, log_densities: Array, shares: Array, tol: float) -> None:
        self._log_densities = log_densities
        self._shares = shares
        self._tol = tol

    def _minimise(self, is_allowed: Mask, start: Array | None) -> Array:
        likelihoods = from_logs(self._log_densities[:, is_allowed])
        allowed_start = None if start is None else start[is_allowed]
        return likeliest_weights(likelihoods, self._shares, self._tol, allowed_start)

    def losses(self, weights: Array, log_densities: Array, floor: float) -> Array:
        return -np.maximum(log_densities, floor)


class _L2Fitter(WeightFitter):
    """Minimises ∫ f² − 2 · mean f(sample).

    In many dimensions densities underflow, so the unit is ∫ φ² for the widest component.
    """

    def __init__(self, log_densities: Array, shares: Array, log_overlaps: Array) -> None:
        self._log_unit = log_overlaps.diagonal().min()
        self._overlaps = np.exp(log_overlaps - self._log_unit)
        self._mean_densities = shares @ np.exp(log_densities - self._log_unit)

    def _minimise(self, is_allowed: Mask, start: Array | None) -> Array:
        risk = Quadratic(((1.0, Form(self._overlaps)),), linear=-2 * self._mean_densities)
        allowed = np.flatnonzero(is_allowed)
        problem = Problem(risk.restrict(allowed), SimplexDomain(allowed.size))
        return NativeSolver(Options()).solve(problem, finish=False).point

    def losses(self, weights: Array, log_densities: Array, floor: float) -> Array:
        return weights @ self._overlaps @ weights - 2 * np.exp(log_densities - self._log_unit)
