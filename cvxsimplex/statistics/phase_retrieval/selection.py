"""The support of a rough signal, corrected by the extended BIC, and the signal refitted on it.

For s nonzeros among d, and n measurements, the criterion is

    n ln(‖y − (Xβ)²‖² / n) + s (ln n + 2 ln d).

An entry is worth its penalty if its χ² statistic exceeds ln n + 2 ln d. With r the weighted
residual, J the Jacobian of the weighted fit, and σ² = ‖r‖² / (n − s), the statistics are

    Wald, for an entry of the support:   βⱼ² / (σ² [(JᵀJ)⁻¹]ⱼⱼ)
    score, for any other:                (Jⱼ · r)² / (σ² ‖Jⱼ‖² (1 − s / n))

Each round drops weak entries until none is left, with a refit after each drop, and then adds the
promising ones. It also renews the weights, since the noise may grow with the intensity, as that of
photon counts does.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.solvers.factored.gauss_newton import IntensityFit, fit_intensities
from cvxsimplex.solvers.factored.losses import WeightedGram

_MEASUREMENTS_PER_NONZERO = 3  # at least
_MAX_ROUNDS = 5
_PROMISING = 0.7  # of the penalty: the score statistic above which an entry gets a refit
_LEAST_FREE_SHARE = 0.1  # a floor under 1 − s / n
_CHANCE_MARGIN = 1.5  # times its penalty: the gain under which a fit is not believed
_TINY = 1e-300

# These are for intensities of mean one.
_LEAST_NOISE_VARIANCE = 1e-24
_NOISELESS = 1e-20  # the variance up to which the weights stay as they are
_BACKGROUND = 0.05  # added to each intensity, so that none gets a variance of zero


@dataclass(frozen=True, eq=False)
class Recovery:
    """A signal, its extended BIC, and the share of y's variance that it leaves unexplained."""

    signal: Array
    bic: float
    unexplained: float


def penalty_per_nonzero(n: int, d: int) -> float:
    return np.log(n) + 2 * np.log(d)


def could_be_chance(unexplained: float, n_nonzeros: int, n: int, d: int) -> bool:
    """Whether a fit gains little more over a constant than the extended BIC charges for it."""
    gain = -n * np.log(max(unexplained, _TINY))
    return gain < _CHANCE_MARGIN * n_nonzeros * penalty_per_nonzero(n, d)


def select_and_refit(X: Array, y: Array, signal: Array) -> Recovery:
    """Start from the largest entries of `signal`. The intensities y have a mean of about one."""
    selection = _Selection(X, y, signal)
    selection.run()
    return selection.recovery()


class _Selection:
    """A support, the signal's values on it, and the weights of the measurements."""

    def __init__(self, X: Array, y: Array, signal: Array) -> None:
        n, d = X.shape
        self._X = X
        self._y = y
        self._penalty = penalty_per_nonzero(n, d)
        self._max_size = n // _MEASUREMENTS_PER_NONZERO
        size = min(int(np.count_nonzero(signal)), max(self._max_size, 1))
        self._support = np.argsort(-np.abs(signal))[:size]
        self._values = signal[self._support]
        self._weights = np.ones(n)

    def run(self) -> None:
        if self._support.size == 0:
            return
        fit = self._drop_weak_entries()
        for round_number in range(_MAX_ROUNDS):
            entering = self._promising_entries(fit)
            if entering.size == 0 and round_number > 0:  # the first round still sets the weights
                break
            if _noise_variance(fit) > _NOISELESS:
                self._weights = _noise_weights(self._y, self._projections() ** 2)
            self._support = np.append(self._support, entering)
            self._values = np.append(self._values, np.zeros(entering.size))
            fit = self._drop_weak_entries()

    def recovery(self) -> Recovery:
        n, d = self._X.shape
        size = self._support.size
        residual = self._y - self._projections() ** 2
        squared_error = max(residual @ residual, _LEAST_NOISE_VARIANCE * n)
        # Each nonzero counts as two degrees of freedom.
        residual_variance = squared_error / max(n - 2 * size, 1)
        return Recovery(
            signal=np.bincount(self._support, self._values, d),
            bic=n * np.log(squared_error / n) + self._penalty * size,
            unexplained=residual_variance / (np.var(self._y) or 1.0),
        )

    def _projections(self) -> Array:
        """Xβ."""
        return self._X[:, self._support] @ self._values

    def _drop_weak_entries(self) -> IntensityFit:
        """Refit and drop the weaker half of the weak entries, until none is weak or one is left."""
        while True:
            fit = fit_intensities(self._X[:, self._support], self._y, self._weights, self._values)
            self._values = fit.signal
            statistics = _wald_statistics(fit)
            n_weak = int(np.count_nonzero(statistics < self._penalty))
            n_dropped = min((n_weak + 1) // 2, self._support.size - 1)
            if n_dropped == 0:
                return fit
            kept = np.argsort(statistics)[n_dropped:]
            self._support = self._support[kept]
            self._values = self._values[kept]

    def _promising_entries(self, fit: IntensityFit) -> Indices:
        """By falling score statistic, and no more than there is room for."""
        X = self._X
        size = self._support.size
        row_factors = 2 * self._weights * self._projections()  # J = diag(row_factors) X
        free_share = max(1 - size / len(X), _LEAST_FREE_SHARE)
        information = WeightedGram(X, row_factors**2).diagonal() * free_share
        scores = (row_factors * fit.residual) @ X
        statistics = scores**2 / np.maximum(information * _noise_variance(fit), _TINY)
        statistics[self._support] = 0.0
        n_promising = int(np.count_nonzero(statistics > _PROMISING * self._penalty))
        room = max(self._max_size - size, 0)
        return np.argsort(-statistics)[: min(n_promising, room)]


def _noise_variance(fit: IntensityFit) -> float:
    """σ²."""
    degrees_of_freedom = max(fit.residual.size - fit.signal.size, 1)
    return max(fit.residual @ fit.residual / degrees_of_freedom, _LEAST_NOISE_VARIANCE)


def _wald_statistics(fit: IntensityFit) -> Array:
    inverse_information = np.linalg.pinv(fit.jacobian.T @ fit.jacobian, hermitian=True)
    variances = inverse_information.diagonal() * _noise_variance(fit)
    return fit.signal**2 / np.maximum(variances, _TINY)


def _noise_weights(y: Array, fitted: Array) -> Array:
    """Inverse deviations, for a variance a + b · intensity that is fitted to the squared errors."""
    scales = 1 + fitted
    design = np.column_stack([np.ones(y.size), fitted]) / scales[:, None]
    (a, b), _ = nnls(design, (y - fitted) ** 2 / scales)
    variances = a + b * (fitted + _BACKGROUND)
    return np.sqrt(variances.mean() / variances)
