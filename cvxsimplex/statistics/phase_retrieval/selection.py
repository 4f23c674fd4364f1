"""The support of a rough signal, corrected by the extended BIC, and the signal refitted on it.

For s nonzeros among d, and n measurements of which m are left out, the criterion is

    n ln(‖y − |Xβ|²‖² / n) + s (ln n + 2 ln d) + 3 m ln n.

An entry is worth its penalty if its χ² statistic exceeds ln n + 2 ln d. With r the weighted
residual, J the Jacobian of the weighted fit, and σ² = ‖r‖² / (n − s), the statistics are

    Wald, for an entry of the support:   |βⱼ|² / (σ² [(JᵀJ)⁻¹]ⱼⱼ)
    score, for any other:                |Jⱼ · r|² / (σ² ‖Jⱼ‖² (1 − s / n))

Each round drops weak entries until none is left, with a refit after each drop, and then adds the
promising ones. It also renews the outliers and the weights, since the noise may grow with the
intensity, as that of photon counts does.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from cvxsimplex.core.arrays import Array, Indices, Mask
from cvxsimplex.core.options import Options
from cvxsimplex.core.sensing import Sensing, intensities
from cvxsimplex.solvers.factored.gauss_newton import IntensityFit, fit_intensities, information
from cvxsimplex.statistics.phase_retrieval.outliers import lit_rows, too_bright, unexplained_by

_MEASUREMENTS_PER_PARAMETER = 3  # at least
_MAX_ROUNDS = 5
_PROMISING = 0.7  # of the penalty: the score statistic above which an entry gets a refit
_CHANCE_MARGIN = 1.5  # times its penalty: the gain under which a fit is not believed
_TINY = 1e-300

# These are for intensities of mean one.
_LEAST_NOISE_VARIANCE = 1e-24
_NOISELESS = 1e-20  # the variance up to which the weights stay as they are
_BACKGROUND = 0.05  # added to each intensity, so that none gets a variance of zero


@dataclass(frozen=True, eq=False)
class Recovery:
    """A signal and its extended BIC; the share of y's variance that it leaves, outliers aside.

    Attributes:
        rests_on_few_rows: Whether most rows see none of the signal.
    """

    signal: Array
    bic: float
    unexplained: float
    is_outlier: Mask
    rests_on_few_rows: bool = False


def penalty_per_nonzero(n: int, d: int) -> float:
    return np.log(n) + 2 * np.log(d)


def could_be_chance(unexplained: float, n_nonzeros: int, n: int, d: int) -> bool:
    """Whether a fit gains little more over a constant than the extended BIC charges for it."""
    gain = -n * np.log(max(unexplained, _TINY))
    return gain < _CHANCE_MARGIN * n_nonzeros * penalty_per_nonzero(n, d)


def select_and_refit(X: Sensing, y: Array, signal: Array, options: Options) -> Recovery:
    """Start from the largest entries of `signal`. The intensities y have a mean of about one."""
    fitted = intensities(X.image(signal))
    # The errors of a rough signal grow with the amplitude.
    suspects = unexplained_by(y - fitted, fitted, 1 / np.sqrt(1 + fitted))
    recovery = _Selection(X, y, signal, suspects, options).run()
    is_bright = too_bright(y)
    if not (recovery.is_outlier & ~is_bright).any():
        return recovery
    # The rows that were left out may be the very ones that would correct the signal.
    with_them = _Selection(X, y, recovery.signal, recovery.is_outlier & is_bright, options).run()
    return min(recovery, with_them, key=lambda own: own.bic)


class _Selection:
    """A support, the signal's values on it, and the weights of the measurements."""

    def __init__(
        self, X: Sensing, y: Array, signal: Array, is_outlier: Mask, options: Options
    ) -> None:
        n, d = X.shape
        self._X = X
        self._y = y
        self._options = options
        self._penalty = penalty_per_nonzero(n, d)
        self._parts = 2 if X.is_complex else 1
        self._max_size = n // (_MEASUREMENTS_PER_PARAMETER * self._parts)
        size = min(int(np.count_nonzero(signal)), max(self._max_size, 1))
        self._support = np.argsort(-np.abs(signal))[:size]
        self._values = signal[self._support]
        self._is_outlier = is_outlier
        self._weights = np.where(self._is_outlier, 0.0, 1.0)

    def run(self) -> Recovery:
        if self._support.size == 0:
            return self._recovery()
        fit = self._drop_weak_entries()
        for round_number in range(_MAX_ROUNDS):
            entering = self._promising_entries(fit)
            has_new_outliers = self._reweight(fit)
            has_settled = entering.size == 0 and not has_new_outliers and round_number > 0
            if has_settled or self._options.expired:
                break
            self._support = np.append(self._support, entering)
            self._values = np.append(self._values, np.zeros(entering.size))
            fit = self._drop_weak_entries()
        return self._recovery()

    def _recovery(self) -> Recovery:
        n, d = self._X.shape
        size = self._support.size
        y = self._y[~self._is_outlier]
        residual = y - self._fitted()[~self._is_outlier]
        squared_error = max(residual @ residual, _LEAST_NOISE_VARIANCE * y.size)
        # Each nonzero counts as one more degree of freedom, for its place.
        residual_variance = squared_error / max(y.size - (self._parts + 1) * size, 1)
        penalties = self._penalty * size + penalty_per_nonzero(n, n) * (n - y.size)
        signal = np.zeros(d, self._values.dtype)
        signal[self._support] = self._values
        return Recovery(
            signal=signal,
            bic=n * np.log(squared_error / y.size) + penalties,
            unexplained=residual_variance / (np.var(y) or 1.0),
            is_outlier=self._is_outlier,
            rests_on_few_rows=2 * int(lit_rows(self._fitted()).sum()) < n,
        )

    def _image(self) -> Array:
        return self._X.restrict(self._support).image(self._values)

    def _fitted(self) -> Array:
        return intensities(self._image())

    def _reweight(self, fit: IntensityFit) -> bool:
        """Return whether the outliers have changed."""
        fitted = self._fitted()
        errors = self._y - fitted
        weights = np.ones(fitted.size)
        if self._noise_variance(fit) > _NOISELESS:
            weights = _noise_weights(errors, fitted, ~self._is_outlier)
        previous = self._is_outlier
        self._is_outlier = unexplained_by(errors, fitted, weights)
        self._weights = np.where(self._is_outlier, 0.0, weights)
        return bool((previous != self._is_outlier).any())

    def _drop_weak_entries(self) -> IntensityFit:
        """Refit and drop the weaker half of the weak entries, until none is weak or one is left."""
        while True:
            columns = self._X.restrict(self._support)
            fit = fit_intensities(columns, self._y, self._weights, self._values, self._options)
            self._values = fit.signal
            variances = fit.jacobian.variances() * self._noise_variance(fit)
            statistics = intensities(fit.signal) / np.maximum(variances, _TINY)
            n_weak = int(np.count_nonzero(statistics < self._penalty))
            n_dropped = min((n_weak + 1) // 2, self._support.size - 1)
            if n_dropped == 0 or self._options.expired:
                return fit
            kept = np.argsort(statistics)[n_dropped:]
            self._support = self._support[kept]
            self._values = self._values[kept]

    def _promising_entries(self, fit: IntensityFit) -> Indices:
        """By falling score statistic, and no more than there is room for."""
        statistics = self._scores(fit)
        n_promising = int(np.count_nonzero(statistics > _PROMISING * self._penalty))
        room = max(self._max_size - self._support.size, 0)
        return np.argsort(-statistics)[: min(n_promising, room)]

    def _scores(self, fit: IntensityFit) -> Array:
        """The score statistics; zero on the support."""
        row_factors = 2 * self._weights * self._image()
        noise_variance = self._noise_variance(fit)
        variances = information(self._X, row_factors, self._support.size) * noise_variance
        scores = self._X.correlation(row_factors * fit.residual)
        statistics = intensities(scores) / np.maximum(variances, _TINY)
        statistics[self._support] = 0.0
        return statistics

    def _noise_variance(self, fit: IntensityFit) -> float:
        """σ², from all the rows in use or from the lit ones, whichever is more."""
        is_used = self._weights > 0
        n_fitted = self._parts * fit.signal.size
        subsets = fit.residual[is_used], fit.residual[is_used & lit_rows(self._fitted())]
        variances = (own @ own / max(own.size - n_fitted, 1) for own in subsets)
        return max(*variances, _LEAST_NOISE_VARIANCE)


def _noise_weights(errors: Array, fitted: Array, is_used: Mask) -> Array:
    """Inverse deviations, for a variance a + b · intensity that is fitted to the squared errors."""
    scales = 1 + fitted
    design = np.column_stack([np.ones(fitted.size), fitted]) / scales[:, None]
    (a, b), _ = nnls(design[is_used], (errors**2 / scales)[is_used])
    variances = a + b * (fitted + _BACKGROUND)
    return np.sqrt(variances.mean() / variances)
