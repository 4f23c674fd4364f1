"""Sparse phase retrieval with neither the sparsity nor the noise level known.

The columns of X have a mean square of one, and y is scaled to a mean of one. An attempt then

1. takes a few atoms uₖ from `starts`;
2. fits the amplitudes with B = Σₖ uₖuₖᴴ of that rank, leaving out those that are far too bright;
3. cuts B to its leading eigenvector, and fits them again at rank one;
4. selects the support and the outliers by the extended BIC, and refits the intensities.
"""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from cvxsimplex.core.arrays import Array, Mask, norm
from cvxsimplex.core.options import Options
from cvxsimplex.core.sensing import FormedSensing, Sensing, intensities
from cvxsimplex.runtime.parallel import progress
from cvxsimplex.solvers.factored.amplitudes import fit_amplitudes
from cvxsimplex.statistics.phase_retrieval.outliers import too_bright
from cvxsimplex.statistics.phase_retrieval.selection import Recovery, select_and_refit
from cvxsimplex.statistics.phase_retrieval.starts import has_flat_marginals, starts

_SIMILAR_BIC = 0.2  # for each measurement, which is about a fifth of the squared error
_SAME_SIGNAL = 0.95  # the cosine from which two attempts agree
_GOOD_FIT = 0.02  # the unexplained share under which an attempt needs no confirmation
_FAIR_FIT = 0.2  # and under which one more attempt must agree with it
_CONFIRMATIONS_OF_POOR_FIT = 3
_EXACT_FIT = 1e-12  # the unexplained share that is only rounding
_FEW_STRONG = 30  # entries, by the participation ratio
_MANY_WEAK = 6  # nonzeros for each of them


@dataclass(frozen=True, eq=False)
class Attempts:
    """What the attempts found, the best first. `is_masked` says that X is a masked transform."""

    recoveries: list[Recovery]
    is_masked: bool = False

    @property
    def best(self) -> Recovery:
        return self.recoveries[0]

    @property
    def n_confirmations(self) -> int:
        return sum(_agree(self.best, other) for other in self.recoveries[1:])

    @property
    def is_unconfirmed(self) -> bool:
        """Whether the best fit is inexact, and no other attempt came to it."""
        is_inexact = self.best.unexplained >= _GOOD_FIT
        return is_inexact and len(self.recoveries) > 1 and self.n_confirmations == 0

    @property
    def may_be_hologram(self) -> bool:
        """Behind a few masks, a strong entry with many weak ones can imitate a sparser signal."""
        energies = intensities(self.best.signal)
        if not self.is_masked or self.best.unexplained < _EXACT_FIT or not energies.any():
            return False
        n_strong = energies.sum() ** 2 / (energies @ energies)
        return bool(n_strong < _FEW_STRONG and np.count_nonzero(energies) > _MANY_WEAK * n_strong)

    @property
    def is_ambiguous(self) -> bool:
        """Whether another signal fits about as well as the best."""
        ceiling = self.best.bic + _SIMILAR_BIC * self.best.is_outlier.size
        most_outliers = self.best.is_outlier.sum()
        rivals = (
            other
            for other in self.recoveries
            if other.bic < ceiling and other.is_outlier.sum() <= most_outliers
        )
        return not all(_agree(self.best, other) for other in rivals)


def recover(X: Sensing, y: Array, options: Options) -> Attempts:
    """Make up to `options.starts` attempts, until one fits well or enough of them agree."""
    is_bright = too_bright(y)
    mean_intensity = np.maximum(y[~is_bright], 0.0).mean()
    if mean_intensity == 0:
        zero: Array = np.zeros(X.shape[1], X.field)
        return Attempts([Recovery(zero, 0.0, float(y.any()), is_bright)])
    found = _attempts(X, y / mean_intensity, is_bright, options)
    scale = np.sqrt(mean_intensity)
    return replace(
        found, recoveries=[replace(own, signal=own.signal * scale) for own in found.recoveries]
    )


def _attempts(X: Sensing, y: Array, is_bright: Mask, options: Options) -> Attempts:
    plausible = np.where(is_bright, np.nan, y)
    is_masked = has_flat_marginals(X, y)
    # Masked transforms can give two sparse signals the same intensities.
    least = options.starts if is_masked and isinstance(X, FormedSensing) else 1
    all_atoms = starts(X, plausible, np.random.default_rng(options.seed), options)
    label = "attempts" if options.verbose else None
    attempts = Attempts([])
    for atoms in progress(islice(all_atoms, options.starts), label, options.starts):
        signal = _rough_signal(X, plausible, atoms, options)
        recoveries = [*attempts.recoveries, select_and_refit(X, y, signal, options)]
        attempts = Attempts(sorted(recoveries, key=lambda recovery: recovery.bic), is_masked)
        is_confirmed = attempts.n_confirmations >= _confirmations_needed(attempts.best, is_bright)
        is_over = is_confirmed and len(recoveries) >= least and not attempts.may_be_hologram
        if is_over or options.expired:
            break
    return attempts


def _confirmations_needed(recovery: Recovery, is_bright: Mask) -> int:
    if (recovery.is_outlier & ~is_bright).any():  # those may be the rows that refute it
        return _CONFIRMATIONS_OF_POOR_FIT
    if recovery.unexplained < _GOOD_FIT:
        return 0
    if recovery.unexplained < _FAIR_FIT:
        return 1
    return _CONFIRMATIONS_OF_POOR_FIT


def _agree(first: Recovery, second: Recovery) -> bool:
    overlap = abs(np.vdot(first.signal, second.signal))
    return bool(overlap >= _SAME_SIGNAL * norm(first.signal) * norm(second.signal))


def _rough_signal(X: Sensing, y: Array, atoms: Array, options: Options) -> Array:
    atoms = fit_amplitudes(X, y, atoms, options)
    _, eigenvectors = np.linalg.eigh(atoms @ atoms.conj().T)
    leading_atom = eigenvectors[:, -1:].conj().T @ atoms
    (signal,) = fit_amplitudes(X, y, leading_atom, options)
    return signal
