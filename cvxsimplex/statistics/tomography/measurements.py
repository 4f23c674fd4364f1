"""Counts from any measurement, in any dimension.

Count i is Poisson with mean rate · eᵢ · tr(Eᵢρ), for the exposure eᵢ. At the best rate, the
negative log-likelihood for one count is

    −Σ fᵢ log tr(Eᵢρ) + log tr(Gρ),    G = Σ eᵢ Eᵢ,

for the frequencies f. That is not convex in ρ, but it is in σ = G^½ ρ G^½ / tr(Gρ), for which the
effects G^−½ Eᵢ G^−½ sum to the identity.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cvxsimplex.core.arrays import Array, hermitian_part, inner
from cvxsimplex.core.effects import Congruent
from cvxsimplex.core.errors import ModelWarning, warn
from cvxsimplex.core.losses import Composite, negative_log_likelihood
from cvxsimplex.core.operators import Operator, RankOneOperator
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.inputs.effects import Effects, EffectsLike
from cvxsimplex.inputs.labels import rows_like
from cvxsimplex.solvers.first_order.roots import RootFunction, at_roots
from cvxsimplex.statistics.tomography import goodness
from cvxsimplex.statistics.tomography.counted import Counted

_BLIND = 1e-10  # of G's largest eigenvalue
_SAMPLES_PER_PARAMETER = 4  # from which counts of one look like samples


@dataclass(frozen=True, eq=False)
class Measurements(Counted):
    """Without `exposure`, the effects are samples from a measurement for which G = I."""

    effects: Effects
    operator: Operator
    table: Array
    exposure: Array | None

    @classmethod
    def read(
        cls, effects: EffectsLike, counts: ArrayLike | None, exposure: ArrayLike | None
    ) -> "Measurements":
        read = Effects.read(effects)
        read.require_positive()
        operator = read.operator()
        if counts is None:
            if exposure is not None:
                raise ValueError("Samples have no exposure; pass counts with it.")
            data = cls(read, operator, np.ones(read.size), None)
        else:
            table = _for_each_effect("counts", rows_like(effects, "counts", counts), read)
            times = 1.0 if exposure is None else rows_like(counts, "exposure", exposure)
            data = cls(read, operator, table, _for_each_effect("exposure", times, read))
        data._require_possible()
        return data

    @property
    def dim(self) -> int:
        return self.effects.dim

    @property
    def n_measured(self) -> int:
        return self.effects.n_independent - 1

    def _require_possible(self) -> None:
        if not self.table.any():
            raise ValueError("All the counts are zero.")
        is_impossible = (self.table > 0) & (
            self._probabilities(np.eye(self.dim), scaled=False) <= 0
        )
        if is_impossible.any():
            raise ValueError(
                f"Outcome {is_impossible.argmax()} has counts, but its effect or exposure is zero."
            )
        if self.exposure is None:
            return
        eigenvalues = np.linalg.eigvalsh(self._total_effect)
        if eigenvalues[0] <= _BLIND * eigenvalues[-1]:
            raise ValueError(
                "Some states would give no count in any of these effects, so their share cannot "
                "be known. Add effects, or use a smaller dimension."
            )
        if (self.table == 1).all() and self.table.size > _SAMPLES_PER_PARAMETER * self.dim**2:
            warn(
                "Every count is one, which says that all these outcomes are equally likely. If "
                "the effects are samples, as in homodyne detection, pass counts=None.",
                ModelWarning,
            )

    @cached_property
    def _total_effect(self) -> Array:
        """G, with a mean eigenvalue of one."""
        if self.exposure is None:
            return np.eye(self.dim)
        total = self.operator.adjoint(self.exposure)
        return total * (self.dim / total.trace().real)

    @cached_property
    def _whitening(self) -> Array:
        """G^−½."""
        eigenvalues, eigenvectors = np.linalg.eigh(self._total_effect)
        return eigenvectors / np.sqrt(eigenvalues) @ eigenvectors.conj().T

    def likelihood(self) -> Composite:
        """Of σ."""
        operator: Operator = Congruent(self._whitening, self.operator)
        if isinstance(self.operator, RankOneOperator):
            operator = replace(self.operator, matrix=self.operator.matrix @ self._whitening)
        return negative_log_likelihood(operator, self.table / self.table.sum())

    def state_of(self, solution: Array) -> Array:
        state = hermitian_part(self._whitening @ solution @ self._whitening)
        return state / state.trace().real

    def at_root(self) -> RootFunction:
        of_counts = at_roots(negative_log_likelihood(self.operator, self.table / self.table.sum()))
        G = self._total_effect

        def with_rate(V: Array, white: float) -> tuple[float, Array, float]:
            value, product, trace = of_counts(V, white)
            GV = G @ V
            rate = inner(V, GV) + white * self.dim
            return value + math.log(rate), product + GV / rate, trace + self.dim / rate

        return with_rate

    @property
    def is_testable(self) -> bool:
        return self.are_whole and self.exposure is not None

    def p_value(self, state: Array, n_fitted: float) -> float | None:
        if not self.is_testable:
            return None
        n_determined = min(n_fitted, self.n_measured)
        chances = self._probabilities(state)
        return goodness.p_value(self.table[:, None], chances[:, None], n_determined)

    def resampled(self, rng: np.random.Generator) -> "Measurements":
        if self.exposure is None:
            return self._drawn(self.table / self.table.sum(), rng)
        # Half a count is spread over all outcomes, since one that was never seen may still occur.
        weights = self.table + self._probabilities(np.eye(self.dim)) / 2
        return self._drawn(weights / weights.sum(), rng)

    def drawn_from(self, state: Array, rng: np.random.Generator) -> "Measurements":
        """Samples say nothing of the outcomes that were not seen, so they are resampled."""
        return (
            self.resampled(rng)
            if self.exposure is None
            else self._drawn(self._probabilities(state), rng)
        )

    def _drawn(self, chances: Array, rng: np.random.Generator) -> "Measurements":
        return replace(self, table=rng.multinomial(round(self.table.sum()), chances).astype(float))

    def _probabilities(self, state: Array, scaled: bool = True) -> Array:
        """In proportion to the expected counts; if `scaled`, they sum to one."""
        rates = self.operator.forward(state).clip(0)
        if self.exposure is not None:
            rates *= self.exposure
        return rates / rates.sum() if scaled else rates


def _for_each_effect(name: str, data: object, effects: Effects) -> Array:
    """Flat, from one number, a vector, or an array with an axis for each subsystem."""
    array = as_array(name, data)
    if array.min() < 0:
        raise ValueError(f"{name} must be nonnegative.")
    if array.ndim == 0 and name == "exposure":
        return np.full(effects.size, array)
    if array.squeeze().shape != (effects.size,) and array.shape != effects.shape:
        raise ValueError(
            f"There are {effects.size} effects{effects.hint}, but {name} has shape {array.shape}."
        )
    return array.flatten()
