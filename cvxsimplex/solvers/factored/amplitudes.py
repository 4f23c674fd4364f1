"""Reweighted proximal steps for sparse phase retrieval, with no sparsity or noise level given.

For B = Σₖ uₖuₖᴴ and intensities y of mean about one, each stage descends on

    Σᵢ (a(yᵢ) − a((XBXᴴ)ᵢᵢ))² / 2n + λ Σₖ g(uₖ)² / 2,    g(u) = ‖u‖₂ + Σⱼ γⱼ |uⱼ|,

where a(y) = √(max(y, 0) + ½) is a smoothed amplitude. Before each stage, three things are reset:

- γⱼ = 1 / (1 + √Bⱼⱼ / c), so that the large entries are shrunk less.
- λ = √(2 ln d) · spread, where the spread follows the residual; see `_penalty_weight`.
- The working set: the columns of X in use, and those where the gradient is largest.

This is a heuristic built from the parts of Algorithm 1, not a solver of the poster's programme,
whose loss is on the intensities and whose λ and γ are fixed.
"""

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.options import Options
from cvxsimplex.core.sensing import Sensing
from cvxsimplex.solvers.factored.prox import GaugePenalty, row_gauges
from cvxsimplex.solvers.first_order import projected_gradient

_SMOOTHING = 0.5  # of the mean intensity; the ½ in a(y)
_COMPLEX_SMOOTHING = 0.05  # complex amplitudes are seldom near zero
_STAGES = 8
_STEPS_PER_STAGE = 15
_FIRST_STEP_SIZE = 1.0
_SETTLED = 1e-3  # the length of a step that ends a stage, for a signal of length about one
_REWEIGHTING_SCALE = 0.3  # c: the size of an entry whose γ is halved
_COMPLEX_TAIL = 1.0  # in place of the 2 in λ, since a complex normal magnitude has a lighter tail
_LEAST_CANDIDATES = 30  # columns in the working set, beside those in use
_MEASUREMENTS_PER_CANDIDATE = 8


def amplitudes(y: Array, is_complex: bool) -> Array:
    """a(y)."""
    return np.sqrt(np.maximum(y, 0.0) + (_COMPLEX_SMOOTHING if is_complex else _SMOOTHING))


def fit_amplitudes(X: Sensing, y: Array, atoms: Array, options: Options) -> Array:
    """Run the stages from the uₖ in the rows of `atoms`. A y of NaN does not count."""
    targets = amplitudes(y, X.is_complex)
    for _ in range(_STAGES):
        if not atoms.any() or options.expired:
            break
        atoms = _stage(X, targets, atoms, options)
    return atoms


def _stage(X: Sensing, targets: Array, atoms: Array, options: Options) -> Array:
    n, d = X.shape
    support = np.flatnonzero(atoms.any(axis=0))
    images = X.restrict(support).images(atoms[:, support])
    _, residuals = _loss_and_residuals(targets, images)
    images *= residuals  # times −2Xᴴ, this is the gradient
    entry_sizes = np.linalg.norm(atoms, axis=0)

    priorities = np.where(entry_sizes > 0, np.inf, np.abs(X.correlations(images)).max(axis=0))
    working_set = _working_set(priorities, support.size, n)
    start = atoms[:, working_set]
    gammas = 1 / (1 + entry_sizes[working_set] / _REWEIGHTING_SCALE)
    penalty = GaugePenalty(_penalty_weight(images, start, d), gammas)

    moved = np.zeros_like(atoms)
    moved[:, working_set] = _proximal_steps(
        X.restrict(working_set), targets, penalty, start, options
    )
    return moved


def _loss_and_residuals(targets: Array, images: Array) -> tuple[float, Array]:
    """The loss, and minus its derivative in each fitted intensity, given Xuₖ in the rows."""
    n = targets.size
    fitted = amplitudes(np.einsum("ki,ki->i", images, images.conj()).real, np.iscomplexobj(images))
    errors = targets - fitted
    errors[np.isnan(errors)] = 0.0
    return float(errors @ errors) / (2 * n), errors / (2 * n * fitted)


def _working_set(priorities: Array, support_size: int, n_measurements: int) -> Indices:
    n_candidates = max(_LEAST_CANDIDATES, n_measurements // _MEASUREMENTS_PER_CANDIDATE)
    size = min(priorities.size, support_size + n_candidates)
    return np.sort(np.argpartition(-priorities, size - 1)[:size])


def _penalty_weight(weighted_images: Array, atoms: Array, n_features: int) -> float:
    """λ, by the universal threshold for d = `n_features` entries.

    For a column of X that is unrelated to y, the gradient has about the length of
    2 · `weighted_images`. The penalty thresholds atom k at λ g(uₖ), where g is taken with γ = 1.
    """
    gauges = row_gauges(atoms, np.ones(atoms.shape[1]))
    spread = np.linalg.norm(weighted_images) / np.linalg.norm(gauges)
    tail = _COMPLEX_TAIL if np.iscomplexobj(atoms) else 2.0
    return np.sqrt(tail * np.log(max(n_features, 2))) * spread


def _proximal_steps(
    X: Sensing, targets: Array, penalty: GaugePenalty, start: Array, options: Options
) -> Array:
    def objective_and_gradient(atoms: Array) -> tuple[float, Array]:
        images = X.images(atoms)
        loss, residuals = _loss_and_residuals(targets, images)
        images *= -2 * residuals
        return loss + penalty.value(atoms), X.correlations(images)

    def has_settled(iterate: projected_gradient.Iterate) -> bool:
        return iterate.moved < _SETTLED

    first = projected_gradient.begin(objective_and_gradient, start, _FIRST_STEP_SIZE)
    last, _ = projected_gradient.descend(
        objective_and_gradient, penalty, first, has_settled, options, _STEPS_PER_STAGE
    )
    return last.point
