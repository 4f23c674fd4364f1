"""Algorithm 1 of the mixed-norm poster: descend on the factors, check, grow the rank, repeat."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cvxsimplex.core import mixed_norm as mixed
from cvxsimplex.core.arrays import Array, inner
from cvxsimplex.core.options import Options
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Factors, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.factored.losses import DenseLoss, FactoredLoss, PhaseLoss
from cvxsimplex.solvers.factored.prox import GaugePenalty
from cvxsimplex.solvers.first_order import projected_gradient as pg

_ROWS_CHECKED = (
    2000  # of Z, in the checks on entries and rows; the likeliest ones if there are more
)
_BLOCK = 200


@dataclass(frozen=True)
class FactoredProblem:
    """min loss(UVᵀ) + lam · Σ θ(uₖ, vₖ); with V = U when `is_psd`.

    A point holds one atom in each row: u and v side by side, or u alone.
    """

    loss: FactoredLoss
    lam: float
    gamma: float
    is_psd: bool = False

    @property
    def penalty(self) -> GaugePenalty:
        rows, columns = self.loss.shape
        if self.is_psd:
            return GaugePenalty(2 * self.lam, np.full(rows, self.gamma))
        return GaugePenalty(self.lam, np.full(rows + columns, self.gamma), (rows,))

    def factors(self, atoms: Array) -> Factors:
        return atoms[:, : self.loss.shape[0]].T, atoms[:, -self.loss.shape[1] :].T

    def atoms(self, factors: Factors) -> Array:
        """The point for these factors, balanced so that g(u) = g(v)."""
        U, V = factors
        left, right = mixed.gauge(U, self.gamma), mixed.gauge(V, self.gamma)
        used = left * right > 0
        balance = np.sqrt(right[used] / left[used])
        U, V = U[:, used] * balance, V[:, used] / balance
        return np.ascontiguousarray(U.T) if self.is_psd else np.hstack([U.T, V.T])

    def solve(self, options: Options, start: Factors | None = None) -> Solution:
        """The solution's point is empty; its `factors` are the solution."""
        empty = tuple(np.empty((length, 0)) for length in self.loss.shape)
        atoms, history, status = self.atoms(start or empty), [], Status.USER_LIMIT
        effort = 1
        for _ in range(options.max_iter):
            atoms, is_critical = self._descend(atoms, options, effort)
            value, Z = self.loss.at(*self.factors(atoms))
            history.append(value + (paid := self.penalty.value(atoms)))
            if options.expired:
                break
            # Near a solution of high rank, ever smaller atoms keep coming, and gain little.
            stalled = len(history) > 5 and history[-6] - history[-1] <= 1e-4 * paid
            new = None if stalled else self._violator(Z, atoms, options.tol)
            if new is not None:
                atoms, effort = self._grown(atoms, new, Z), 1
            elif is_critical or effort > 1:
                status = Status.OPTIMAL
                break
            else:
                effort = 20
        value = self.loss.at(*self.factors(atoms))[0] + self.penalty.value(atoms)
        history[-1] = value
        return Solution(np.empty(0), value, status, history, factors=self.factors(atoms))

    def _descend(self, atoms: Array, options: Options, rounds: int) -> tuple[Array, bool]:
        """Proximal steps until first-order critical: ⟨Z, uvᵀ⟩ = lam · θ(u, v) for each atom.

        Where the factors are sparse, most steps are taken on the entries in use.
        """
        for _ in range(rounds):
            if not len(atoms) or options.expired:
                return atoms, not len(atoms)
            atoms, converged = self._steps(atoms, options, 3)
            U, V = self.factors(atoms)
            used = U.any(axis=1) | V.any(axis=1) if isinstance(self.loss, PhaseLoss) else None
            if converged:
                return self._pruned(atoms), True
            if used is None or not used.any():
                atoms = self._steps(atoms, options, 80)[0]
            else:
                smaller = replace(self, loss=replace(self.loss, X=self.loss.X[:, used]))  # type: ignore[type-var,attr-defined]
                kept = used if self.is_psd else np.tile(used, 2)
                atoms[:, kept] = smaller._steps(atoms[:, kept], options, 80)[0]
            atoms = self._pruned(atoms)
        return atoms, False

    def _steps(self, atoms: Array, options: Options, count: int) -> tuple[Array, bool]:
        penalty = self.penalty

        def evaluate(point: Array) -> tuple[float, Array]:
            U, V = self.factors(point)
            value, Z = self.loss.at(U, V)
            gradient = -2 * (Z @ U).T if self.is_psd else -np.hstack([(Z @ V).T, (Z.T @ U).T])
            return value + penalty.value(point), gradient

        def is_done(now: pg.Iterate) -> bool:
            pull = np.sqrt(inner(now.gradient, now.gradient))
            return now.stationarity <= 10 * options.tol * pull

        first = pg.begin(evaluate, atoms)
        last, converged = pg.descend(evaluate, penalty, first, is_done, options, count)
        return min(last, first, key=lambda now: now.value).point, converged

    def _pruned(self, atoms: Array) -> Array:
        """Without negligible atoms, and with parallel ones merged."""
        U, V = self.factors(atoms)
        sizes = np.linalg.norm(U, axis=0) * np.linalg.norm(V, axis=0)
        kept = sizes > 1e-9 * sizes.max()
        U, V, sizes = U[:, kept], V[:, kept], sizes[kept]
        if sizes.size > 1:
            cosines = (U.T @ U) * (V.T @ V) / np.outer(sizes, sizes)
            leaders = (cosines > 1 - 1e-9).argmax(axis=0)
            shares = np.sqrt(np.bincount(leaders, sizes, sizes.size) / sizes)
            U, V = U * shares, V * shares
        return self.atoms((U, V))

    def _violator(self, Z: Any, atoms: Array, tol: float) -> Factors | None:
        """An atom with ⟨Z, uvᵀ⟩ > lam · θ(u, v), if the checks find one. Passing proves nothing.

        The best rows of Z by g* cover the one-sparse check, since g*(z) ≥ max|z| / (1 + γ). They
        then start alternating maximisation, which ends at least as high.
        """
        length, gamma = self.loss.shape[0], self.gamma
        rows = np.arange(length)
        if length > _ROWS_CHECKED and length == self.loss.shape[1]:
            used = np.abs(atoms[:, :length]).any(axis=0)
            rows = np.argsort(-np.where(used, np.inf, np.abs(Z.diagonal())))[:_ROWS_CHECKED]
        blocks = np.array_split(rows, -(-rows.size // _BLOCK))
        merits = np.concatenate([mixed.dual_gauge(Z[block].T, gamma) for block in blocks])
        leading = rows[np.argsort(-merits)[:12]]
        if self.is_psd:
            starts = np.union1d(leading, np.argsort(-Z.diagonal())[:6])
            u, ratio = _best_square(Z, mixed.unit_columns(length, starts), gamma, merits.max())
            v = u
        else:
            starts = np.hstack([Z[leading].T, Z.T @ np.ones((length, 1))])
            u, v, ratio = mixed.alternate(Z.__matmul__, Z.T.__matmul__, starts, gamma)
        return (u[:, None], v[:, None]) if ratio > self.lam * (1 + 100 * tol) else None

    def _grown(self, atoms: Array, new: Factors, Z: Any) -> Array:
        """Add the atom at its best size, which a parabola gives exactly for a quadratic loss."""
        (U, V), (u, v) = self.factors(atoms), new
        pull = (u.T @ (Z @ v)).item()
        trial = abs(self.loss.at(U, V)[0]) / pull or 1.0
        _, moved = self.loss.at(*mixed.joined([(U, V), (trial * u, v)]))
        bend = (pull - (u.T @ (moved @ v)).item()) / trial
        size = (pull - self.lam * mixed.cost(new, self.gamma)) / bend if bend > 0 else trial
        return self.atoms(mixed.joined([(U, V), (np.sqrt(size) * u, np.sqrt(size) * v)]))


def _best_square(Z: Any, U: Array, gamma: float, size: float) -> tuple[Array, float]:
    """The best ⟨Z, uuᵀ⟩ / g(u)² along shifted, soft-thresholded power steps from U's columns."""
    U, best = U / (1 + gamma), (U[:, 0], -np.inf)
    for _ in range(40):
        image = Z @ U
        ratios = np.einsum("ik,ik->k", U, image)
        best = max(best, (U[:, ratios.argmax()], float(ratios.max())), key=lambda own: own[1])
        U, _ = mixed.best_direction(image + size * (1 + gamma) * U, gamma)
    return best


def decompose(B: Array, gamma: float) -> Factors:
    """A cheap exact decomposition: simple ones, improved by the method of multipliers."""
    size = np.abs(B).max() or 1.0
    U, V = _decompose(B / size, gamma)
    return U * size, V


def _decompose(B: Array, gamma: float) -> Factors:
    best = mixed.simple_factors(B, gamma)
    if B.size > 2500 or mixed.cost(best, gamma) <= mixed.lower_bound(B, gamma) * (1 + 1e-9):
        return best
    start, multiplier = best, np.zeros(B.shape)
    for lam in np.geomspace(0.3, 0.01, 8) / (1 + gamma) ** 2:
        target = (B + lam * multiplier).ravel()
        loss = DenseLoss(Quadratic((), 0.5, -target, target @ target / 2), B.shape)
        found = FactoredProblem(loss, lam, gamma).solve(Options(tol=1e-5, max_iter=2), start)
        assert found.factors is not None
        start = U, V = found.factors
        multiplier += (B - U @ V.T) / lam
        for left in (U, U + np.linalg.lstsq(V, (B - U @ V.T).T, rcond=1e-3)[0].T):
            best = min(
                best, mixed.completed(B, (left, V), gamma), key=lambda own: mixed.cost(own, gamma)
            )
    return best
