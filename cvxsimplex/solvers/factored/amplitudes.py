"""Reweighted proximal steps for sparse phase retrieval, with no sparsity or noise level given.

For B = Σₖ uₖuₖᵀ and intensities y of mean about one, each stage descends on

    Σᵢ (a(yᵢ) − a(xᵢᵀBxᵢ))² / 2n + λ Σₖ g(uₖ)² / 2,    g(u) = ‖u‖₂ + Σⱼ γⱼ |uⱼ|,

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
from cvxsimplex.solvers.factored.prox import GaugePenalty, row_gauges
from cvxsimplex.solvers.first_order import projected_gradient

_SMOOTHING = 0.5  # of the mean intensity; the ½ in a(y)
_STAGES = 8
_STEPS_PER_STAGE = 15
_FIRST_STEP_SIZE = 1.0
_SETTLED = 1e-3  # the length of a step that ends a stage, for a signal of length about one
_REWEIGHTING_SCALE = 0.3  # c: the size of an entry whose γ is halved
_LEAST_CANDIDATES = 30  # columns in the working set, beside those in use
_MEASUREMENTS_PER_CANDIDATE = 8


def amplitudes(y: Array) -> Array:
    """a(y)."""
    return np.sqrt(np.maximum(y, 0.0) + _SMOOTHING)


def fit_amplitudes(X: Array, y: Array, atoms: Array) -> Array:
    """Run the stages from the uₖ in the rows of `atoms`. X's columns have a mean square of one."""
    targets = amplitudes(y)
    for _ in range(_STAGES):
        if not atoms.any():
            break
        atoms = _stage(X, targets, atoms)
    return atoms


def _stage(X: Array, targets: Array, atoms: Array) -> Array:
    support = np.flatnonzero(atoms.any(axis=0))
    images = atoms[:, support] @ X[:, support].T
    _, residuals = _loss_and_residuals(targets, images)
    weighted_images = residuals * images  # times −2X, this is the gradient
    entry_sizes = np.linalg.norm(atoms, axis=0)

    priorities = np.where(entry_sizes > 0, np.inf, np.abs(weighted_images @ X).max(axis=0))
    working_set = _working_set(priorities, support.size, len(X))
    start = atoms[:, working_set]
    gammas = 1 / (1 + entry_sizes[working_set] / _REWEIGHTING_SCALE)
    penalty = GaugePenalty(_penalty_weight(weighted_images, start, X.shape[1]), gammas)

    moved = np.zeros(atoms.shape)
    moved[:, working_set] = _proximal_steps(X[:, working_set], targets, penalty, start)
    return moved


def _loss_and_residuals(targets: Array, images: Array) -> tuple[float, Array]:
    """The loss, and minus its derivative in each xᵢᵀBxᵢ, given `images`[k, i] = uₖ · xᵢ."""
    n = targets.size
    fitted = np.sqrt(np.einsum("ki,ki->i", images, images) + _SMOOTHING)
    errors = targets - fitted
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
    return np.sqrt(2 * np.log(max(n_features, 2))) * spread


def _proximal_steps(X: Array, targets: Array, penalty: GaugePenalty, start: Array) -> Array:
    def objective_and_gradient(atoms: Array) -> tuple[float, Array]:
        images = atoms @ X.T
        loss, residuals = _loss_and_residuals(targets, images)
        return loss + penalty.value(atoms), (-2 * residuals * images) @ X

    def has_settled(iterate: projected_gradient.Iterate) -> bool:
        return iterate.moved < _SETTLED

    first = projected_gradient.begin(objective_and_gradient, start, _FIRST_STEP_SIZE)
    last, _ = projected_gradient.descend(
        objective_and_gradient, penalty, first, has_settled, Options(), _STEPS_PER_STAGE
    )
    return last.point
