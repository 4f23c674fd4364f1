"""Estimates of what every single change of the support would gain, from one small inverse.

Take the `LocalModel` at x, with support S, gradient g and Hessian H. The binding rows B are held by
a stiff penalty, so K = H + ρ BᵀB. Let M be the inverse of K on S. If entry j enters with weight t,
and the weights in S adapt free of their bounds, they move by −t sⱼ, and the curvature in t is cⱼ:

    sⱼ = M K[S, j],    cⱼ = K[j, j] − K[j, S] sⱼ

Forcing entry i to zero as well costs (xᵢ − t sᵢⱼ)² / 2Mᵢᵢ more. So the objective changes by

    −gᵢ xᵢ + gⱼ t + cⱼ t² / 2 + (xᵢ − t sᵢⱼ)² / 2Mᵢᵢ,

plus the costs of trading and of concavity, which are exact. For a quadratic loss on the plain
simplex, that is the true change unless some weight would turn negative.
"""

from functools import cached_property

import numpy as np

from cvxsimplex.core.arrays import Array, Indices
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.solvers.outer.supports.problem import CountedEntries, LocalModel

_STIFFNESS = 1e5  # ρ, relative to the Hessian's diagonal
_REGULARISATION = 1e-9  # likewise; for supports on which the Hessian is singular
_LEAST_CURVATURE = 1e-6  # of gradient / weight; it gives a linear objective a scale
_LEAST_ROW_SCALE = 1e-6  # of a row's largest entry, for a row that is nearly zero on the support
_TINY = 1e-300


class SwapEstimates:
    """Row i of a table is for `support[i]` to leave, and column j for entry j to enter.

    A change that the bounds or the limit forbid has an infinite estimate.
    """

    def __init__(self, model: LocalModel, entries: CountedEntries, limit: MaxSize) -> None:
        self._model = model
        self._limit = limit
        self.support = support = np.flatnonzero(model.x)
        self._weights = model.x[support, None]
        self._hessian_rows = model.hessian.rows(support)
        self._must_stay = entries.is_required[support]

        # The range of an entering weight.
        self._least = limit.min_weight or np.minimum(entries.lower, 0.0)
        self._most = np.minimum(entries.upper, entries.total)
        self._cannot_enter = (self._most < self._least) | ((self._most <= 0) & (self._least == 0))
        self._cannot_enter[support] = True

        self._shares, self._curvatures, self._stiffnesses = self._eliminate_support()
        rates = model.trading_rates
        self._slopes = model.gradient + np.where(model.holdings > 0, -rates, rates)

    @cached_property
    def exchanges(self) -> Array:
        """With the other weights adapting. A last row only adds, and a last column only drops."""
        shares = np.vstack([self._shares, np.zeros(self._slopes.size)])
        stiffnesses = np.vstack([self._stiffnesses, 0.0])
        leaving = np.vstack([self._weights, 0.0])
        selling = np.vstack([self._cost_of_selling, 0.0])
        pull = stiffnesses * shares
        t = (pull * leaving - self._slopes) / (self._curvatures + pull * shares)
        t = np.clip(t, self._least, self._most)
        adapting = self._curvatures * t * t / 2 + stiffnesses * (leaving - shares * t) ** 2 / 2
        swapping = selling + self._cost_of_buying(t) + adapting
        swapping[:, self._cannot_enter] = np.inf
        table = np.hstack([swapping, selling + stiffnesses * leaving**2 / 2])
        table[:-1][self._must_stay] = np.inf
        table[-1, -1] = np.inf
        if self.support.size >= self._limit.size:
            table[-1] = np.inf
        return table

    @cached_property
    def transfers(self) -> Array:
        """With the whole weight of i moved to j. This is the better guide where bounds bind."""
        diagonal = self._model.hessian.diagonal
        along_edge = diagonal[self.support, None] + diagonal - 2 * self._hessian_rows
        trading = self._cost_of_selling + self._cost_of_buying(self._weights)
        table = trading + self._weights**2 * along_edge / 2
        table[:, self._cannot_enter] = np.inf
        table[self._must_stay] = np.inf
        return table

    def support_after(self, row: int, column: int) -> Indices:
        """The support that a place in either table stands for."""
        staying = [*self.support[:row], *self.support[row + 1 :]]
        entering = [column] if column < self._slopes.size else []
        return np.array(sorted(staying + entering), dtype=np.intp)

    def candidates(self) -> Indices:
        """The entries that can enter: in turn the next by best exchange, and by steepest slope."""
        slopes = np.where(self._least < 0, -np.abs(self._slopes), self._slopes)
        by_slope = _ranks(np.where(self._cannot_enter, np.inf, slopes / np.sqrt(self._curvatures)))
        by_exchange = _ranks(self.exchanges[:, :-1].min(axis=0))
        order = np.argsort(np.minimum(2 * by_exchange, 2 * by_slope + 1))
        return order[~self._cannot_enter[order]]

    def _eliminate_support(self) -> tuple[Array, Array, Array]:
        """s, c and 1 / Mᵢᵢ."""
        model = self._model
        support = self.support
        by_gradient = np.abs(model.gradient).max() / np.abs(model.x).sum()
        scale = model.hessian.diagonal[support].mean() + _LEAST_CURVATURE * by_gradient + _TINY
        sizes = np.abs(model.binding_rows)
        row_scales = np.maximum(sizes[:, support].max(axis=1), _LEAST_ROW_SCALE * sizes.max(axis=1))
        B = model.binding_rows / (row_scales[:, None] + _TINY)
        K_rows = self._hessian_rows + _STIFFNESS * scale * (B[:, support].T @ B)
        K_diagonal = model.hessian.diagonal + _STIFFNESS * scale * (B**2).sum(axis=0)
        M = np.linalg.inv(K_rows[:, support] + _REGULARISATION * scale * np.eye(support.size))
        shares = M @ K_rows
        curvatures = K_diagonal - np.einsum("ij,ij->j", K_rows, shares)
        return shares, np.maximum(curvatures, _REGULARISATION * scale), 1 / M.diagonal()[:, None]

    @cached_property
    def _cost_of_selling(self) -> Array:
        """Each weight of the support down to zero, as a column, without the Hessian's share."""
        model = self._model
        x = model.x[self.support]
        holdings = model.holdings[self.support]
        trading = model.trading_rates[self.support] * (np.abs(holdings) - np.abs(x - holdings))
        smooth = -model.gradient[self.support] * x - model.concavity[self.support] * x * x
        return (trading + smooth)[:, None]

    def _cost_of_buying(self, t: Array) -> Array:
        """Each entry up from zero to t, without the Hessian's share."""
        model = self._model
        smooth = t * (model.gradient - model.concavity * t)
        if not model.trading_rates.any():
            return smooth
        return smooth + model.trading_rates * (np.abs(t - model.holdings) - np.abs(model.holdings))


def _ranks(values: Array) -> Indices:
    return np.argsort(np.argsort(values))
