"""Quantum state tomography from Pauli measurements."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.errors import LimitWarning, ModelWarning, warn
from cvxsimplex.core.inputs import (
    Array,
    as_array,
    as_choice,
    as_count,
    as_number,
    rows_like,
)
from cvxsimplex.core.model import Model
from cvxsimplex.core.options import Options
from cvxsimplex.core.parallel import run_jobs
from cvxsimplex.core.pauli import PauliOperator, parse_labels
from cvxsimplex.core.result import OPTIMAL, Selection
from cvxsimplex.estimators.counts import Counts
from cvxsimplex.estimators.regression import recipe_of
from cvxsimplex.estimators.states import fidelity_of, purity_of, root_of
from cvxsimplex.solvers.fitting import Recipe
from cvxsimplex.solvers.methods import METHODS
from cvxsimplex.solvers.native import NativeSolver
from cvxsimplex.solvers.selection import residual_sigma
from cvxsimplex.solvers.trace_regression import TraceRegression

_METHODS = ["auto", "mle", *(name for name in METHODS if name != "inv_linf")]


class StateTomography(BaseEstimator):
    """A valid density matrix, of low rank where the data supports that.

    The risk is R(B) = ‖y − tr(PᵢB)‖² / n; from counts, each Pauli matrix is weighted by its
    shots, up to 100 times their median. A rank r is charged
    σ² (2 · free parameters + 6 r m^(1/3)) / n, for m × m states.

    Args:
        method: ``"auto"`` refits at each rank, chooses by that criterion, and keeps the plain
            minimiser ``"erm"`` if the state is mixed. ``"mle"`` maximises the likelihood of
            counts; ``"auto"`` does too, at the rank it chose, if they scatter more than their
            shots explain. The others are those of `SimplexRegression`, applied to eigenvalues.
        max_rank: A limit on the rank. With it, ``"auto"``, ``"iht"`` and ``"mle"`` give the
            least-loss fit that they find within the limit, and select no further.
        sigma: The noise's standard deviation on one expectation. If None, it comes from the
            shots or is estimated.
        lam: The method's own parameter, as for `SimplexRegression`.
        refit: Whether to refit at the chosen rank, or return the method's own matrix.

    Attributes:
        state_: The density matrix.
        rank_: Its rank.
        purity_: tr(state²).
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
        labels = list(labels) if isinstance(labels, Iterator) else labels
        x_masks, z_masks, n_qubits = parse_labels(labels)
        expectations = _by_label(labels, expectations)
        y = as_array("expectations", expectations, (1,), complex_ok=True)
        if np.abs(y.imag).max() > 1e-6:
            raise ValueError(
                "Expectations of Pauli matrices are real; these are not Hermitian data."
            )
        if np.abs(y).max() > max(4.0, 1 + 6 * (recipe.sigma or 0.0)):
            raise ValueError(
                "Expectations lie between −1 and 1; divide counts or percentages first."
            )
        if y.size != x_masks.size:
            raise ValueError(f"There are {x_masks.size} labels but {y.size} expectations.")
        informative = (x_masks | z_masks) > 0  # tr(IB) is 1 for every state
        if not informative.any():
            raise ValueError("Every label is the identity, which says nothing about the state.")
        paulis = PauliOperator(x_masks[informative], z_masks[informative], 2**n_qubits)
        self._fit(recipe, _Expectations(paulis, y.real[informative]))
        if (np.abs(y.real[~informative] - 1) > 0.2 + 6 * self.sigma_).any():
            warn(
                f"The identity's expectation is {y.real[~informative][0]:.3g}, and not 1. If all "
                "the expectations are scaled alike, divide them by it.",
                ModelWarning,
            )
        return self

    def fit_counts(self, counts: Any, *, bit_order: str) -> Self:
        """Fit to ``{basis: {bits: count}}``, such as ``{"XZ": {"01": 512, "10": 488}}``.

        Any set of bases will do, with any numbers of shots. Bit 0 is the eigenvalue +1. Zero
        counts may be left out, and case and spaces do not matter.

        Args:
            bit_order: ``"big"`` if qubit 0 is leftmost in bases and bit strings alike, or
                ``"little"`` if it is rightmost in both, as in Qiskit. `state_` follows the same
                convention: the leftmost letter is its first Kronecker factor either way.
        """
        as_choice("bit_order", bit_order, ["big", "little"])
        return self._fit(recipe_of(self, _METHODS, "max_rank"), Counts.read(counts))

    def _fit(self, recipe: Recipe, data: "Counts | _Expectations") -> Self:
        self.state_, self.sigma_, choice = _estimate(recipe, data)
        self.path_ = choice and choice.path
        eigenvalues = SpectraplexDomain(len(self.state_)).spectrum(self.state_)
        self.rank_ = int(np.count_nonzero(eigenvalues))
        self.purity_ = float(eigenvalues @ eigenvalues)
        self._recipe, self._data = recipe, data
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

        Counts are redrawn from their observed frequencies; expectations get new noise around the
        fit. The interval is conservative: it covers both the basic and the percentile interval.
        Where the rank was selected, it also covers the basic interval of the fit without that
        selection, because dropping small eigenvalues overstates fidelity and purity.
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
        recipe, data = self._recipe, self._data
        if isinstance(data, _Expectations):
            if recipe.sigma is None and self.sigma_ < 1e-6:
                raise ValueError("The fit is exact, so the noise level is unknown; pass sigma.")
            data = _Expectations(data.paulis, data.paulis.forward(self.state_), self.sigma_)
        elif not data.are_whole:
            raise ValueError("The bootstrap needs whole counts, not frequencies.")
        measured = (data.expectations[0] if isinstance(data, Counts) else data.paulis).x_masks.size
        if measured < SpectraplexDomain(len(self.state_), 1.0, True).freedom(self.rank_):
            warn(
                f"{measured} expectations do not determine a state of rank {self.rank_}. The "
                "interval covers the noise, but not the other states that fit as well.",
                ModelWarning,
            )
        recipes, estimates = [recipe], [statistic(self.state_)]
        if recipe.method not in ("erm", "mle") and recipe.max_size is None:
            recipes.append(Recipe("erm", sigma=self.sigma_, refit=False))
            estimates.append(statistic(_estimate(recipes[1], self._data)[0]))
        job = partial(_resample, recipes, data, statistic, as_count("seed", seed, least=0))
        numbers = range(as_count("resamples", resamples, least=2))
        values = list(run_jobs(job, numbers, n_jobs, "resamples" if verbose else None))
        quantiles = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], axis=0)
        covered = np.clip([*(2 * np.array(estimates) - quantiles).flat, *quantiles[:, 0]], *ends)
        return float(covered.min()), float(covered.max())


def _by_label(labels: Any, expectations: Any) -> Any:
    """Match a Series to the labels: by Pauli label where its index holds those, else by row."""
    index = getattr(expectations, "index", None)
    own = list(index) if hasattr(expectations, "reindex") else []  # type: ignore[arg-type]
    if not own or not all(isinstance(key, str) and not key.upper().strip("IXYZ ") for key in own):
        return rows_like(labels, "expectations", expectations)
    wanted, given = (["".join(key.split()).upper() for key in keys] for keys in (labels, own))
    if wanted == given:
        return expectations
    if len(set(given)) < len(given) or sorted(wanted) != sorted(given):
        raise ValueError("The index of expectations does not match the labels one to one.")
    return expectations.set_axis(given)[wanted]


@dataclass(frozen=True, eq=False)
class _Expectations:
    paulis: PauliOperator
    values: Array
    sigma: float = 0.0

    def resampled(self, rng: np.random.Generator) -> "_Expectations":
        return replace(
            self, values=self.values + self.sigma * rng.standard_normal(self.values.size)
        )


def _estimate(recipe: Recipe, data: Counts | _Expectations) -> tuple[Array, Any, Selection | None]:
    shot_noise = 0.0
    if isinstance(data, Counts):
        paulis, y, shots = data.expectations
        # More weight would gain little, and would stall gradient steps.
        shots = np.minimum(shots, 100 * np.median(shots))
        if recipe.sigma is None and data.are_whole:
            shot_noise = np.sqrt(np.mean(1 - y * y * shots / (shots + 2)) / shots.mean())
            recipe = replace(recipe, sigma=shot_noise)
        weights = np.sqrt(shots / shots.mean())
        problem = TraceRegression.on(replace(paulis, scale=weights), weights * y, paulis.dim)
    else:
        problem = TraceRegression.on(data.paulis, data.values, data.paulis.dim)
    if recipe.method == "mle":
        return _likeliest(data, recipe.max_size), recipe.sigma, None
    if recipe.method == "auto":  # an error far below the noise is not worth the time
        problem = replace(problem, options=Options(tol=1e-5))
    if shot_noise and recipe.method == "auto" and recipe.refit and recipe.max_size is None:
        spare, scatter = problem.n - problem.freedom(problem.erm), residual_sigma(problem)
        if spare > 0 and (scatter / shot_noise) ** 2 > 1 + 5 * np.sqrt(2 / spare):
            # Drift, or a simulator's one seed for all bases: shots no longer weigh the means well.
            choice = replace(recipe, sigma=scatter).fit(problem)
            return _likeliest(data, int(choice.path.sizes[choice.index])), scatter, choice
    choice = recipe.fit(problem)
    return choice.solution, choice.sigma, choice


def _likeliest(data: Counts | _Expectations, rank: int | None) -> Array:
    assert isinstance(data, Counts)
    model = Model(data.likelihood(), SpectraplexDomain(len(data.table), 1.0, True), max_size=rank)
    outcome = NativeSolver(Options()).solve(model)
    if outcome.status != OPTIMAL and rank is None:
        warn("The likelihood's maximum was not reached to full accuracy.", LimitWarning)
    return outcome.point


def _resample(
    recipes: list[Recipe], data: Any, statistic: Callable[[Array], float], seed: int, number: int
) -> list[float]:
    drawn = data.resampled(np.random.default_rng([seed, number]))
    return [statistic(_estimate(recipe, drawn)[0]) for recipe in recipes]
