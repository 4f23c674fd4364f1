"""Quantum state tomography from Pauli measurements, or from any others."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.errors import ModelWarning, warn
from cvxsimplex.core.options import Options
from cvxsimplex.core.pauli import PauliOperator
from cvxsimplex.estimators.inputs import read_fit_settings, warn_of_time_limit
from cvxsimplex.inputs.effects import EffectsLike
from cvxsimplex.inputs.numbers import as_choice, as_count, as_number
from cvxsimplex.inputs.options import read_options
from cvxsimplex.inputs.paulis import parse_labels
from cvxsimplex.statistics.regression.fitting import FitSettings
from cvxsimplex.statistics.regression.methods import METHODS
from cvxsimplex.statistics.tomography.basis_order import ORDERS, require_order
from cvxsimplex.statistics.tomography.bootstrap import Bootstrap, Statistic
from cvxsimplex.statistics.tomography.estimate import Data, Estimate, estimate
from cvxsimplex.statistics.tomography.figures_of_merit import Fidelity, purity_of, root_of
from cvxsimplex.statistics.tomography.measurements import Measurements
from cvxsimplex.statistics.tomography.reading import (
    CountsByBasis,
    read_counts,
    read_expectations,
    warn_if_unnormalised,
)
from cvxsimplex.statistics.tomography.readout import Readout

_LIKELIHOOD_METHODS = ["auto", "mle"]
_METHODS = [*_LIKELIHOOD_METHODS, *(name for name in METHODS if name != "inv_linf")]
_MISFIT = 1e-4  # the p-value under which a fit warns


class StateTomography(BaseEstimator):
    """A valid density matrix, of low rank where the data supports that.

    From counts, the default compares the likeliest states of low rank, each with and without a
    floor of white noise, by −2 log-likelihood plus 2 · free parameters + 6 r m^(1/3) for the rank
    r of an m × m state. The best one is kept unless the likeliest of all states, or the counts
    themselves, refute it. Where a simulator gave every basis one seed, the error that the bases
    then share is first taken out of the counts. With fewer shots than outcomes, as in random
    bases, the comparison alone decides.

    From expectations, the risk is R(B) = ‖y − tr(PᵢB)‖² / n, a rank has the same penalty in
    units of σ² / n, and the choice is tested for a floor in the same way.

    Args:
        method: ``"auto"`` as above; ``"mle"`` for the likeliest of all states, from counts; or a
            method of `SimplexRegression`, applied to eigenvalues under R. From counts, R weights
            each Pauli matrix by its shots, up to 100 times their median.
        max_rank: A limit on the rank. With it, ``"auto"``, ``"iht"`` and ``"mle"`` give the
            least-loss fit that they find within the limit, and select no further.
        sigma: The noise's standard deviation on one expectation, for R. If None, it comes from
            the shots or is estimated.
        lam: The method's parameter, as for `SimplexRegression`.
        refit: Whether to refit at the chosen rank, or return the matrix that the method gave.
        time_limit: Seconds after which a fit returns its best state so far, with a warning.
        verbose: Whether a fit shows its progress.

    Attributes:
        state_: The density matrix.
        rank_: Its rank, which is full above a floor.
        purity_: tr(state²).
        p_value_: The chance of a misfit at least as large, were the state true; a fit warns under
            1e-4. It is None for frequencies, samples, and expectations without `sigma`.
        sigma_: The noise level of one Pauli expectation.
        path_: The `Path` that was chosen from; None for ``"mle"``.
    """

    def __init__(
        self,
        method: str = "auto",
        max_rank: int | None = None,
        sigma: float | None = None,
        *,
        lam: ArrayLike | None = None,
        refit: bool = True,
        time_limit: float | None = None,
        verbose: bool = False,
    ) -> None:
        self.method = method
        self.max_rank = max_rank
        self.sigma = sigma
        self.lam = lam
        self.refit = refit
        self.time_limit = time_limit
        self.verbose = verbose

    def fit(self, labels: Iterable[str], expectations: ArrayLike) -> Self:
        """Fit to measured values of tr(PᵢB); the leftmost letter is the first Kronecker factor."""
        settings = read_fit_settings(self, _METHODS, "max_rank")
        if settings.method == "mle":
            raise ValueError("method='mle' needs counts; use fit_counts.")
        options = self._options()
        data = read_expectations(labels, expectations, settings.sigma)
        self._store(settings, data, estimate(settings, data, options), options)
        warn_if_unnormalised(data, self.sigma_)
        return self

    def fit_counts(
        self,
        counts: CountsByBasis,
        *,
        bit_order: str,
        basis_order: str | None = None,
        readout: ArrayLike | None = None,
    ) -> Self:
        """Fit to ``{basis: {outcome: count}}``, such as ``{"XZ": {"01": 512, "10": 488}}``.

        Any set of bases will do, with any numbers of shots. An outcome is a string of bits, or the
        whole number that they spell in binary. Bit 0 is the eigenvalue +1. Zero counts may be left
        out, and case and spaces do not matter. The first Kronecker factor of `state_` is the
        leftmost bit of the outcomes.

        Args:
            bit_order: ``"big"`` if qubit 0 is the leftmost bit of an outcome, or ``"little"`` if
                it is the rightmost, as in Qiskit.
            basis_order: The same for the letters of a basis; by default as `bit_order`. If the
                other order explains the counts decisively better, an error says so.
            readout: A calibration of readout errors, as counts or probabilities indexed
                ``[prepared, measured]``. It is one 2ⁿ×2ⁿ array, whose indices are the outcomes in
                binary, or n arrays of 2×2 in the order of the outcomes' characters. The errors
                become part of the likelihood. Counts also carry their noise into `p_value_` and
                `bootstrap`.
        """
        bit_order = as_choice("bit_order", bit_order, ORDERS)
        basis_order = as_choice("basis_order", basis_order or bit_order, ORDERS)
        settings = read_fit_settings(self, _METHODS, "max_rank")
        options = self._options()
        is_reversed = basis_order != bit_order
        data = read_counts(counts, is_reversed)
        if readout is not None:
            data = replace(data, readout=Readout.read(readout, data.dim))
        fitted = estimate(settings, data, options)
        may_misfit = fitted.p_value is None or fitted.p_value < _MISFIT
        if may_misfit and data.dim > 2:  # one qubit has no order
            other = replace(read_counts(counts, not is_reversed), readout=data.readout)
            require_order(data, other, basis_order, options)
        self._store(settings, data, fitted, options)
        return self

    def fit_measurements(
        self, effects: EffectsLike, counts: ArrayLike | None, exposure: ArrayLike | None = None
    ) -> Self:
        """Fit to the counts of any measurement, in any dimension, by ``"auto"`` or ``"mle"``.

        Count i is Poisson with mean rate · exposureᵢ · tr(Eᵢρ), for one unknown rate. That covers
        multinomial data too: give each outcome the shots of its setting as its exposure.

        Args:
            effects: The positive semidefinite Eᵢ, as for `measurement_probabilities`.
            counts: One for each effect, zeros included. For a tuple of effects they are flat, or
                have an axis for each subsystem. Pass None if the effects are themselves the
                samples of a complete measurement, as in homodyne detection; the log-likelihood is
                then Σ log tr(Eᵢρ).
            exposure: Times, shots or efficiencies, in any unit; equal by default.
        """
        settings = read_fit_settings(self, _LIKELIHOOD_METHODS, "max_rank")
        if settings.values is not None:
            raise ValueError("lam is for the methods of least squares; leave it out here.")
        options = self._options()
        data = Measurements.read(effects, counts, exposure)
        self._store(settings, data, estimate(settings, data, options), options)
        return self

    def _options(self) -> Options:
        return read_options(time_limit=self.time_limit, verbose=self.verbose)

    def _store(self, settings: FitSettings, data: Data, fitted: Estimate, options: Options) -> None:
        """Set the fitted attributes, and warn of a misfit."""
        is_late = options.expired
        eigenvalues = SpectraplexDomain(len(fitted.state)).spectrum(fitted.state)
        self.state_ = fitted.state
        self.rank_ = int(np.count_nonzero(eigenvalues))
        self.purity_ = float(eigenvalues @ eigenvalues)
        self.p_value_ = fitted.p_value
        self.sigma_ = fitted.sigma
        self.path_ = fitted.path
        self._bootstrap = Bootstrap(settings, data, fitted)
        if is_late:
            warn_of_time_limit()
        elif self.p_value_ is not None and self.p_value_ < _MISFIT:
            _warn_of_misfit(settings, self.p_value_)

    def predict(self, labels: Iterable[str]) -> Array:
        """The fitted state's expectation of each Pauli label."""
        check_is_fitted(self)
        x_masks, z_masks, n_qubits = parse_labels(labels)
        if len(self.state_).bit_count() > 1:
            raise ValueError("The state is not of qubits; use measurement_probabilities on state_.")
        if 2**n_qubits != len(self.state_):
            raise ValueError(f"The labels must have {len(self.state_).bit_length() - 1} letters.")
        return PauliOperator(x_masks, z_masks, 2**n_qubits).forward(self.state_)

    def fidelity(self, target: ArrayLike) -> float:
        """(tr √(√σ ρ √σ))² for a matrix σ, or ⟨ψ|ρ|ψ⟩ for a vector ψ; either is normalised."""
        check_is_fitted(self)
        return Fidelity(root_of(target, len(self.state_)))(self.state_)

    def bootstrap(
        self,
        statistic: ArrayLike | str | Statistic,
        *,
        level: float = 0.95,
        resamples: int = 200,
        seed: int = 0,
        n_jobs: int | None = 1,
        time_limit: float | None = None,
        verbose: bool = False,
    ) -> tuple[float, float]:
        """A confidence interval, from fits to resampled data with the same settings.

        Counts are redrawn from their observed frequencies or, for ``"auto"``, from the fit;
        expectations get new noise around the fit. The interval is conservative: it covers both the
        basic and the percentile interval. Where the rank was selected, it also covers the basic
        interval of the fit without that selection, which may have dropped small eigenvalues.
        With equal shots, it also covers that of a simulator that gave all bases one seed.
        A calibration's counts are redrawn too. With fewer shots than outcomes, counts are drawn
        from the fit, and the fidelity to a pure state also covers the interval of its direct
        estimate from the expectations. Any other statistic then covers its values at both the
        default and the likeliest state. It warns when there are too few measurements to determine a
        state of the fitted rank.

        Args:
            statistic: A target state, for the fidelity to it; ``"purity"``; or a function from a
                density matrix to a number.
            n_jobs: joblib workers. It does not change the answer.
            time_limit: Seconds after which the resamples so far are used, with a warning.
        """
        check_is_fitted(self)
        if not 0 < as_number("level", level) < 1:
            raise ValueError(f"level must be between 0 and 1, not {level!r}.")
        function = self._as_function(statistic)
        if np.ndim(function(self.state_)):
            raise ValueError("statistic must give one number for a state.")
        self._bootstrap.check(self.rank_)
        options = read_options(seed=seed, n_jobs=n_jobs, time_limit=time_limit, verbose=verbose)
        n_resamples = as_count("resamples", resamples, least=2)
        ends = self._bootstrap.interval(function, level, n_resamples, options)
        if not callable(statistic):  # a fidelity or a purity
            ends = ends.clip(0.0, 1.0)
        return float(ends[0]), float(ends[1])

    def _as_function(self, statistic: ArrayLike | str | Statistic) -> Statistic:
        if isinstance(statistic, str):
            as_choice("statistic", statistic, ["purity"])
            return purity_of
        if callable(statistic):
            return statistic
        return Fidelity(root_of(statistic, len(self.state_)))


def _warn_of_misfit(settings: FitSettings, p_value: float) -> None:
    if settings.max_size is None and settings.method in ("auto", "mle"):
        advice = "The state may have drifted, or the measurements may be faulty or mislabelled."
    else:
        advice = "Try the default method, without max_rank."
    warn(f"The state does not explain the data (p = {p_value:.1g}). {advice}", ModelWarning)
