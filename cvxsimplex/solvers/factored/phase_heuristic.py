"""Sparse phase retrieval with neither the sparsity nor the noise level known.

This is a heuristic built from the parts of Algorithm 1, not a solver of the poster's programme:
its loss is on amplitudes, its penalty is reweighted, and its λ follows the residual.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import nnls

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.mixed_norm import unit_columns
from cvxsimplex.core.options import Options
from cvxsimplex.solvers.factored.losses import WeightedGram
from cvxsimplex.solvers.factored.prox import GaugePenalty
from cvxsimplex.solvers.first_order import projected_gradient as pg

_RANK, _STAGES, _STEPS = 8, 8, 15


@dataclass(frozen=True)
class Recovery:
    """A signal, its extended BIC, and the share of y's variance that it leaves unexplained."""

    signal: Array
    score: float
    unexplained: float


def entry_price(n: int, d: int) -> float:
    """What the extended BIC charges for each nonzero."""
    return np.log(n) + 2 * np.log(d)


def recover(X: Array, y: Array, starts: int, seed: int) -> Recovery:
    """The best of up to `starts` attempts; they stop when one fits well, or two agree."""
    (n, d), mean = X.shape, np.maximum(y, 0.0).mean()
    if mean == 0:
        return Recovery(np.zeros(d), 0.0, float(y.any()))
    lengths = np.sqrt(np.einsum("ij,ij->j", X, X) / n)
    lengths[lengths == 0] = 1.0
    design, y = np.empty((n, d), order="F"), y / mean
    np.divide(X, lengths, out=design)
    marginals = WeightedGram(design, np.sqrt(np.maximum(y, 0.0) + 0.5)).diagonal()
    ranking, rng = np.argsort(-marginals), np.random.default_rng(seed)
    best, agreed = None, 0
    for attempt in range(starts):
        pool = ranking[: _RANK * (1 + attempt)]
        chosen = rng.choice(pool, min(_RANK, d), replace=False) if attempt else pool
        atoms = _stages(design, y, unit_columns(d, chosen).T / np.sqrt(chosen.size))
        values, turn = np.linalg.eigh(atoms @ atoms.T)
        found = select_and_refit(design, y, _stages(design, y, turn[:, -1:].T @ atoms)[0])
        agreed += best is not None and abs(found.score - best.score) < 1e-3 * n
        if best is None or found.score < best.score - 1e-3 * n:
            best, agreed = found, 0
        if best.unexplained < 0.02 or agreed >= (1 if best.unexplained < 0.2 else 3):
            break
    assert best is not None
    signal = best.signal * np.sqrt(mean) / lengths
    return Recovery(signal, best.score, best.unexplained)


def _stages(X: Array, y: Array, atoms: Array) -> Array:
    """Short runs of proximal steps on likely columns, with λ and the weights reset between."""
    (n, d), amplitudes, options = X.shape, np.sqrt(np.maximum(y, 0.0) + 0.5), Options()

    def misfit(images: Array) -> tuple[float, Array]:
        """The loss, and minus its derivative in z = ‖images‖²."""
        fitted = np.sqrt(np.einsum("ki,ki->i", images, images) + 0.5)
        error = amplitudes - fitted
        return float(error @ error) / (2 * n), error / (2 * n * fitted)

    for _ in range(_STAGES):
        used = np.flatnonzero(atoms.any(axis=0))
        if not used.size:
            break
        images = atoms[:, used] @ X[:, used].T
        pulled, sizes = misfit(images)[1] * images, np.linalg.norm(atoms, axis=0)
        merit = np.where(sizes > 0, np.inf, np.abs(pulled @ X).max(axis=0))
        count = min(d, used.size + max(30, n // 8))
        working = np.sort(np.argpartition(-merit, count - 1)[:count])
        columns, own = X[:, working], atoms[:, working]
        penalty = GaugePenalty(1.0, 1 / (1 + sizes[working] / 0.3))
        spread = np.linalg.norm(pulled) / np.linalg.norm(
            GaugePenalty(1.0, np.ones(count)).gauges(own)
        )
        penalty.weight = np.sqrt(2 * np.log(max(d, 2))) * spread

        def evaluate(
            point: Array, A: Array = columns, cost: GaugePenalty = penalty
        ) -> tuple[float, Array]:
            images = point @ A.T
            value, pull = misfit(images)
            return value + cost.value(point), (-2 * pull * images) @ A

        first = pg.begin(evaluate, own, 1.0)
        last, _ = pg.descend(
            evaluate, penalty, first, lambda now: now.moved < 1e-3, options, _STEPS
        )
        atoms = np.zeros(atoms.shape)
        atoms[:, working] = last.point
    return atoms


def _fit(A: Array, y: Array, signal: Array, weights: Array) -> tuple[Array, Array, Array]:
    """Gauss–Newton on Σ (weights · (y − (A signal)²))². Return it, the residual and Jacobian."""
    residual = weights * (y - (A @ signal) ** 2)
    for _ in range(30):
        jacobian = (2 * weights * (A @ signal))[:, None] * A
        normal = jacobian.T @ jacobian
        step = np.linalg.solve(
            normal + (1e-12 * normal.trace() + 1e-300) * np.eye(signal.size), residual @ jacobian
        )
        for _ in range(8):
            trial = weights * (y - (A @ (signal + step)) ** 2)
            if trial @ trial < residual @ residual:
                break
            step /= 2
        else:
            break
        gain = 1 - trial @ trial / (residual @ residual)
        signal, residual = signal + step, trial
        if gain < 1e-2 / y.size:
            break
    return signal, residual, jacobian


def select_and_refit(X: Array, y: Array, signal: Array) -> Recovery:
    """Refit, dropping and adding entries by their effect on the extended BIC; y has mean one."""
    n, d = X.shape
    price = entry_price(n, d)
    support = np.argsort(-np.abs(signal))[: min(np.count_nonzero(signal), max(n // 3, 1))]
    values, weights, additions = signal[support], np.ones(n), 0
    while support.size:
        values, residual, jacobian = _fit(X[:, support], y, values, weights)
        noise = max(residual @ residual / max(n - support.size, 1), 1e-24)
        covariance = np.linalg.pinv(jacobian.T @ jacobian, hermitian=True)
        evidence = values**2 / np.maximum(covariance.diagonal() * noise, 1e-300)
        if (weak := np.count_nonzero(evidence < price)) and support.size > 1:
            kept = np.argsort(evidence)[min((weak + 1) // 2, support.size - 1) :]
            support, values = support[kept], values[kept]
            continue
        if (additions := additions + 1) > 5:
            break
        slopes = 2 * weights * (X[:, support] @ values)
        lengths = WeightedGram(X, slopes**2).diagonal() * max(1 - support.size / n, 0.1)
        scores = ((slopes * residual) @ X) ** 2 / np.maximum(lengths * noise, 1e-300)
        scores[support] = 0.0
        new = np.argsort(-scores)[
            : min(np.count_nonzero(scores > 0.7 * price), max(n // 3 - support.size, 0))
        ]
        if not new.size and additions > 1:
            break
        if noise > 1e-20:  # as with photon counts, the noise may grow with the intensity
            fitted = (X[:, support] @ values) ** 2
            growth = nnls(
                np.column_stack([np.ones(n), fitted]) / (1 + fitted[:, None]),
                (y - fitted) ** 2 / (1 + fitted),
            )[0]
            variances = growth[0] + growth[1] * (fitted + 0.05)
            weights = np.sqrt(variances.mean() / variances)
        support, values = np.append(support, new), np.append(values, np.zeros(new.size))
    residual = y - (X[:, support] @ values) ** 2
    squares = max(residual @ residual, 1e-24 * n)
    unexplained = squares / max(n - 2 * support.size, 1) / (np.var(y) or 1.0)
    return Recovery(
        np.bincount(support, values, d), n * np.log(squares / n) + price * support.size, unexplained
    )
