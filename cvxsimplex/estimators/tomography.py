"""Quantum state tomography from Pauli measurements."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.errors import ModelWarning, warn
from cvxsimplex.core.pauli import PauliOperator
from cvxsimplex.estimators.regression import recipe_of
from cvxsimplex.inputs.numbers import as_choice, as_count, as_number
from cvxsimplex.inputs.paulis import parse_labels
from cvxsimplex.runtime.parallel import run_jobs
from cvxsimplex.statistics.regression.fitting import FitSettings
from cvxsimplex.statistics.regression.methods import METHODS
from cvxsimplex.statistics.tomography.counts import Counts
from cvxsimplex.statistics.tomography.estimate import Data, Estimate, estimate
from cvxsimplex.statistics.tomography.expectations import Expectations
from cvxsimplex.statistics.tomography.figures_of_merit import fidelity_of, purity_of, root_of
from cvxsimplex.statistics.tomography.likelihood import least_deviance

_METHODS = ["auto", "mle", *(name for name in METHODS if name != "inv_linf")]
_ORDERS = ["big", "little"]
_MISFIT = 1e-4  # the p-value under which a fit warns
_DECISIVE = 50.0  # the least gain in deviance that can convict an order
_DECISIVE_SHARE = 0.8


class StateTomography(BaseEstimator):
    """A valid density matrix, of low rank where the data supports that.

    From counts, the default compares the likeliest states of low rank, each with and without a
    floor of white noise, by −2 log-likelihood plus 2 · free parameters + 6 r m^(1/3) for the rank
    r of an m × m state. The best one is kept unless the likeliest of all states, or the counts
    themselves, refute it. Where a simulator gave every basis one seed, the error that the bases
    then share is first taken out of the counts.

    From expectations, the risk is R(B) = ‖y − tr(PᵢB)‖² / n, a rank has the same price in units
    of σ² / n, and the choice is tested for a floor in the same way.

    Args:
        method: ``"auto"`` as above; ``"mle"`` for the likeliest of all states, from counts; or a
            method of `SimplexRegression`, applied to eigenvalues under R. From counts, R weights
            each Pauli matrix by its shots, up to 100 times their median.
        max_rank: A limit on the rank. With it, ``"auto"``, ``"iht"`` and ``"mle"`` give the
            least-loss fit that they find within the limit, and select no further.
        sigma: The noise's standard deviation on one expectation, for R. If None, it comes from
            the shots or is estimated.
        lam: The method's own parameter, as for `SimplexRegression`.
        refit: Whether to refit at the chosen rank, or return the method's own matrix.

    Attributes:
        state_: The density matrix.
        rank_: Its rank, which is full above a floor.
        purity_: tr(state²).
        p_value_: The chance of a misfit at least as large, were the state true; a fit warns under
            1e-4. It is None for frequencies, and for expectations without `sigma`.
        sigma_: The noise level.
        path_: The `Path` that was chosen from; None for ``"mle"``.
    """

    def __init__(
        self,
        method: str = "auto",
        max_rank: int | None = None,
        sigma: float | None = None,
        *,
        lam: Any = None,
        refit: bool = True,
    ) -> None:
        self.method = method
        self.max_rank = max_rank
        self.sigma = sigma
        self.lam = lam
        self.refit = refit

    def fit(self, labels: Any, expectations: Any) -> Self:
        """Fit to measured values of tr(PᵢB); the leftmost letter is the first Kronecker factor."""
        recipe = recipe_of(self, _METHODS, "max_rank")
        if recipe.method == "mle":
            raise ValueError("method='mle' needs counts; use fit_counts.")
        data = Expectations.read(labels, expectations, recipe.sigma)
        self._adopt(recipe, data, estimate(recipe, data))
        if (np.abs(data.of_identity - 1) > 0.2 + 6 * (self.sigma_ or 0.0)).any():
            warn(
                f"The identity's expectation is {data.of_identity[0]:.3g}, and not 1. If all "
                "the expectations are scaled alike, divide them by it.",
                ModelWarning,
            )
        return self

    def fit_counts(self, counts: Any, *, bit_order: str, basis_order: str | None = None) -> Self:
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
        """
        bit_order = as_choice("bit_order", bit_order, _ORDERS)
        basis_order = as_choice("basis_order", basis_order or bit_order, _ORDERS)
        recipe, is_reversed = recipe_of(self, _METHODS, "max_rank"), basis_order != bit_order
        data = Counts.read(counts, is_reversed)
        found = estimate(recipe, data)
        if (found.p_value or 0.0) < _MISFIT and len(data.table) > 2:
            _require_order(data, Counts.read(counts, not is_reversed), basis_order)
        return self._adopt(recipe, data, found)

    def _adopt(self, recipe: FitSettings, data: Data, found: Estimate) -> Self:
        self.state_, self.sigma_, self.path_ = found.state, found.sigma, found.path
        eigenvalues = SpectraplexDomain(len(self.state_)).spectrum(self.state_)
        self.rank_ = int(np.count_nonzero(eigenvalues))
        self.purity_ = float(eigenvalues @ eigenvalues)
        self.p_value_ = found.p_value
        self._recipe, self._data, self._estimate = recipe, data, found
        if self.p_value_ is not None and self.p_value_ < _MISFIT:
            cause = "The state may have drifted, or the measurements may be faulty or mislabelled."
            if recipe.max_size is not None or recipe.method not in ("auto", "mle"):
                cause = "Try the default method, without max_rank."
            message = f"The state does not explain the data (p = {self.p_value_:.1g}). {cause}"
            warn(message, ModelWarning)
        return self

    def predict(self, labels: Any) -> Array:
        """The fitted state's expectation of each Pauli label."""
        check_is_fitted(self)
        x_masks, z_masks, n_qubits = parse_labels(labels)
        if 2**n_qubits != len(self.state_):
            raise ValueError(f"The labels must have {len(self.state_).bit_length() - 1} letters.")
        return PauliOperator(x_masks, z_masks, 2**n_qubits).forward(self.state_)

    def fidelity(self, target: Any) -> float:
        """(tr √(√σ ρ √σ))² for a matrix σ, or ⟨ψ|ρ|ψ⟩ for a vector ψ; either is normalised."""
        check_is_fitted(self)
        return fidelity_of(root_of(target, len(self.state_)), self.state_)

    def bootstrap(
        self,
        statistic: Any,
        *,
        level: float = 0.95,
        resamples: int = 200,
        seed: int = 0,
        n_jobs: int | None = 1,
        verbose: bool = False,
    ) -> tuple[float, float]:
        """A confidence interval, from fits to resampled data with the same settings.

        Counts are redrawn from their observed frequencies or, for ``"auto"``, from the fit;
        expectations get new noise around the fit. The interval is conservative: it covers both the
        basic and the percentile interval. Where the rank was selected, it also covers the basic
        interval of the fit without that selection, which may have dropped small eigenvalues.
        With equal shots, it also covers that of a simulator that gave all bases one seed.
        It warns when there are too few measurements to determine a state of the fitted rank.

        Args:
            statistic: A target state, for the fidelity to it; ``"purity"``; or a function from a
                density matrix to a number.
            n_jobs: joblib workers. It does not change the answer.
        """
        check_is_fitted(self)
        if not 0 < as_number("level", level) < 1:
            raise ValueError(f"level must be between 0 and 1, not {level!r}.")
        ends = (-np.inf, np.inf) if callable(statistic) else (0.0, 1.0)
        if isinstance(statistic, str):
            as_choice("statistic", statistic, ["purity"])
            statistic = purity_of
        elif not callable(statistic):
            statistic = partial(fidelity_of, root_of(statistic, len(self.state_)))
        if np.ndim(statistic(self.state_)):
            raise ValueError("statistic must give one number for a state.")
        recipe, data, found = self._recipe, self._data, self._estimate
        if isinstance(data, Expectations) and recipe.sigma is None and (found.sigma or 0.0) < 1e-6:
            raise ValueError("The fit is exact, so the noise level is unknown; pass sigma.")
        if isinstance(data, Counts) and not data.are_whole:
            raise ValueError("The bootstrap needs whole counts, not frequencies.")
        if data.n_measured < found.n_fitted:
            warn(
                f"{data.n_measured} expectations do not determine a state of rank {self.rank_}. "
                "The interval covers the noise, but not the other states that fit as well.",
                ModelWarning,
            )
        schemes = _schemes(recipe, data, found)
        estimates = [statistic(own.centre) for own in schemes]
        job = partial(_resample, schemes, statistic, as_count("seed", seed, least=0))
        numbers = range(as_count("resamples", resamples, least=2))
        values = list(run_jobs(job, numbers, n_jobs, "resamples" if verbose else None))
        quantiles = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
        covered = np.clip([*(2 * np.array(estimates) - quantiles).flat, *quantiles[:, 0]], *ends)
        return float(covered.min()), float(covered.max())


def _require_order(data: Counts, other: Counts, basis_order: str) -> None:
    """Raise if the bases, read the other way round, explain most of what no state explains."""
    own, others = map(least_deviance, (data, other))
    is_significant = (
        own - others > _DECISIVE or not data.are_whole and own > 1e-3 * data.table.sum()
    )
    if is_significant and others < _DECISIVE_SHARE * own:
        (wanted,) = set(_ORDERS) - {basis_order}
        raise ValueError(
            f"The counts fit far better with the letters of each basis in the other order "
            f"(a deviance of {others:.4g} against {own:.4g}); pass basis_order={wanted!r}."
        )


@dataclass(frozen=True, eq=False)
class _Scheme:
    """A way to draw new data, the recipe that fits it, and that recipe's fit to the real data."""

    draw: Callable[[np.random.Generator], Data]
    recipe: FitSettings
    centre: Array


def _schemes(recipe: FitSettings, data: Data, found: Estimate) -> list[_Scheme]:
    """The first is the estimator's own; the others guard against what it cannot see."""
    own: Any
    redraw: Any
    if isinstance(data, Expectations):
        own = redraw = partial(data.drawn_from, found.state, found.sigma or 0.0)
    else:  # the default tests its fit, and in redrawn frequencies would find the noise doubled
        redraw = data.resampled
        own = partial(data.drawn_from, found.state) if recipe.method == "auto" else redraw
    schemes = [_Scheme(own, recipe, found.state)]
    is_default = isinstance(data, Counts) and recipe.method == "auto"
    if recipe.method not in ("erm", "mle") and recipe.max_size is None:
        plain = FitSettings("mle" if is_default else "erm", sigma=found.sigma, refit=False)
        schemes.append(_Scheme(redraw, plain, estimate(plain, data).state))
    if isinstance(data, Counts) and is_default and data.has_equal_shots:
        schemes.append(_Scheme(partial(data.drawn_with_one_seed, found.state), recipe, found.state))
    return schemes


def _resample(
    schemes: list[_Scheme], statistic: Callable[[Array], float], seed: int, number: int
) -> list[float]:
    rng = np.random.default_rng([seed, number])
    return [statistic(estimate(own.recipe, own.draw(rng)).state) for own in schemes]
