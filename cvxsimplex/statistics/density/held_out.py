"""Fitting weights over a dictionary of Gaussians, and choosing among the fits on held-out rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Form, Quadratic
from cvxsimplex.solvers.convex.mixture import likeliest_weights
from cvxsimplex.solvers.convex.mixture_rows import from_logs
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.statistics.density.em import GaussianEM, Mixture
from cvxsimplex.statistics.density.gaussians import Gaussians, Turned, log_mixture

THRESHOLDS = (0.0, 0.003, 0.01, 0.02, 0.04, 0.08)  # weights under these are dropped before a refit
_BLENDS = np.array([1.0, 0.0, 0.8, 0.6, 0.4, 0.2])  # shares of the EM mixture, the simplest first
_FLOOR_DEPTH = 8.0  # nats under the median, beside log n + d, past which a sample is a stray
_STANDARD_ERRORS = 0.5  # within which the simpler of two fits is taken
_ROUGH = 1e-3  # a tolerance well under the held-out noise


class Fitter:
    """Fits and scores weights on subsets of one dictionary. `shares` weigh the samples."""

    def __init__(
        self,
        dictionary: Gaussians | Turned,
        samples: Array,
        shares: Array,
        by_risk: bool,
        tol: float = 1e-6,
    ) -> None:
        self._logs, self._shares = dictionary.log_densities(samples), shares / shares.sum()
        self._overlaps, self._tol = None, tol
        if by_risk:  # in many dimensions densities underflow, so measure them against the widest
            logs = dictionary.log_overlaps()
            self._unit = logs.diagonal().min()
            self._overlaps = np.exp(logs - self._unit)
            self._heights = self._shares @ np.exp(self._logs - self._unit)

    def fit(self, allowed: Array, near: Array | None = None) -> Array:
        weights = np.zeros(allowed.size)
        if self._overlaps is None:
            L, start = from_logs(self._logs[:, allowed]), None if near is None else near[allowed]
            weights[allowed] = likeliest_weights(L, self._shares, self._tol, start)
        else:
            risk = Quadratic(((1.0, Form(self._overlaps)),), 0.0, -2 * self._heights)
            model = Problem(
                risk.restrict(np.flatnonzero(allowed)), SimplexDomain(int(allowed.sum()))
            )
            weights[allowed] = NativeSolver(Options()).solve(model, finish=False).point
        return weights

    def thresholded(self, weights: Array, level: float) -> Array:
        kept = (weights > 0) & (weights >= min(level, weights.max()))
        return weights if kept.sum() == np.count_nonzero(weights) else self.fit(kept, weights)

    def losses(self, weights: Array, logs: Array, floor: float) -> Array:
        """The loss of each new sample, given its log-density."""
        if self._overlaps is not None:
            return weights @ self._overlaps @ weights - 2 * np.exp(logs - self._unit)
        return -np.maximum(logs, floor)


@dataclass(frozen=True)
class HeldOut:
    """The held-out samples are on the last axis, after the narrowest width and the threshold."""

    losses: Array
    logs: Array
    em_logs: Array
    floors: Array  # one stray sample must not decide a choice, so lower log-densities count as this
    shares: Array

    @classmethod
    def of(
        cls, X: Array, shares: Array, make: Any, by_risk: bool, em: Mixture | None, split: Any
    ) -> "HeldOut":
        (train, own), (test, held) = ((X[rows], shares[rows]) for rows in split)
        dictionary, levels = make(train)
        fitter = Fitter(dictionary, train, own, by_risk, _ROUGH)
        fits = [fitter.fit(levels == 0)]
        for level in range(1, levels.max() + 1):
            fits.append(fitter.fit(levels <= level, fits[-1]))
        cuts = [fitter.thresholded(fit, cut) for fit in fits for cut in THRESHOLDS]
        logs = np.array([log_mixture(dictionary, weights, test) for weights in cuts])
        floors = np.median(logs, axis=1) - _FLOOR_DEPTH - np.log(len(train)) - X.shape[1]
        losses = np.array(list(map(fitter.losses, cuts, logs, floors)))
        em_logs = np.full(len(test), -np.inf)
        if em is not None:
            em = GaussianEM(train, own / own.sum()).refitted(em)
            em_logs = log_mixture(em.components, em.weights, test)
        shape = len(fits), len(THRESHOLDS), -1
        floor = np.full(len(test), floors.max())
        return cls(losses.reshape(shape), logs.reshape(shape), em_logs, floor, held)

    @classmethod
    def joined(cls, parts: list["HeldOut"]) -> "HeldOut":
        columns = zip(*(vars(part).values() for part in parts))
        return cls(*(np.concatenate(column, axis=-1) for column in columns))

    def width_and_threshold(self) -> tuple[int, int]:
        """The best width, and there the highest threshold that is nearly as good as the best."""
        level = int((self.losses @ self.shares).min(axis=1).argmin())
        return level, int(self._nearly_best(self.losses[level])[-1])

    @property
    def best_likelihood(self) -> float:
        return float((np.maximum(self.logs, self.floors) @ self.shares).max())

    def blend(self, level: int, cut: int) -> float:
        """The share of the EM mixture, beside the dictionary's fit, by held-out likelihood."""
        with np.errstate(divide="ignore"):
            own, other = np.log([_BLENDS, 1 - _BLENDS])[:, :, None]
        logs = np.logaddexp(own + self.em_logs, other + self.logs[level, cut])
        return float(_BLENDS[self._nearly_best(-np.maximum(logs, self.floors))[0]])

    def _nearly_best(self, losses: Array) -> Array:
        """The rows whose mean is not clearly above the least."""
        shares = self.shares / self.shares.sum()
        differences = losses - losses[(losses @ shares).argmin()]
        means = differences @ shares
        errors = np.sqrt((differences - means[:, None]) ** 2 @ shares**2)
        return np.flatnonzero(means <= _STANDARD_ERRORS * errors)
