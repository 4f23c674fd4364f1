"""Estimates of what every single change of the support would gain, from one small inverse.

Take the `LocalModel` at x, with gradient g and Hessian H, and let S be the coordinates that are
free to adapt. The binding rows B are held by a stiff penalty, so K = H + ρ BᵀB. Let M be the
inverse of K on S. If coordinate j moves off its centre by t, and those in S adapt free of their
bounds, they move by −t sⱼ, and the curvature in t is cⱼ:

    sⱼ = M K[S, j],    cⱼ = K[j, j] − K[j, S] sⱼ

Forcing coordinate i to its centre as well, which is eᵢ away, costs (eᵢ − t sᵢⱼ)² / 2Mᵢᵢ more. So
the objective changes by

    −gᵢ eᵢ + gⱼ t + cⱼ t² / 2 + (eᵢ − t sᵢⱼ)² / 2Mᵢᵢ,

plus the fees and the costs of trading and of concavity, which are exact. For a quadratic loss on
the plain simplex, that is the true change unless some weight would turn negative.
"""

from functools import cached_property

import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Mask
from cvxsimplex.solvers.outer.boxes import BoxProblem
from cvxsimplex.solvers.outer.supports.problem import LocalModel

_STIFFNESS = 1e5  # ρ, relative to the Hessian's diagonal
_REGULARISATION = 1e-9  # likewise; for supports on which the Hessian is singular
_LEAST_CURVATURE = 1e-6  # of gradient / weight; it gives a linear objective a scale
_LEAST_ROW_SCALE = 1e-6  # of a row's largest entry, for a row that is nearly zero on the support
_MAX_UNCOUNTED = 300  # coordinates that adapt; of more, none does
_TINY = 1e-300


class SwapEstimates:
    """Row i of a table is for the entry `movable[i]` to leave, and column j for entry j to enter.

    A change that the bounds or the limits forbid has an infinite estimate.

    Attributes:
        movable: The entries that are on, without those whose coordinate is at another's centre.
    """

    def __init__(self, model: LocalModel, problem: BoxProblem) -> None:
        self._model = model
        self._counts = counts = problem.counts
        sizes = counts.sizes(model.x)
        self.is_on = sizes > 0
        is_at_centre = np.zeros(model.x.size, dtype=bool)
        is_at_centre[counts.places[sizes == 0]] = True
        self.movable = movable = np.flatnonzero(self.is_on & ~is_at_centre[counts.places])
        self._must_stay = problem.is_required[movable]
        self._cannot_enter = (sizes != 0) | problem.is_barred
        self._fees = counts.fees + model.gradient[counts.tallies] @ counts.tally_rows
        self._has_fees = counts.has_fees or counts.tallies.size > 0
        self._most = problem.size_range[1]

        # Up to here in entries, and from here in coordinates with their signs.
        self._leaving_places = counts.places[movable]
        self._distances = (sizes * counts.sides)[movable, None]
        self._adapting = np.union1d(self._leaving_places, _free_uncounted(model.x, problem))
        self._rows_of_leaving = np.searchsorted(self._adapting, self._leaving_places)
        self._hessian_rows = model.hessian.rows(self._adapting)
        self._shares, self._curvatures, self._stiffnesses = self._eliminate_support()
        self._slopes = counts.sides * model.gradient[counts.places]
        if model.trading_rates.any():
            is_toward = counts.sides * (model.holdings - model.x)[counts.places] > 0
            self._slopes += np.where(is_toward, -1.0, 1.0) * model.trading_rates[counts.places]

    @cached_property
    def exchanges(self) -> Array:
        """With the other weights adapting. A last row only adds, and a last column only drops."""
        shares = np.vstack([self._shares, np.zeros(self._slopes.size)])
        stiffnesses = np.vstack([self._stiffnesses, 0.0])
        leaving = np.vstack([self._distances, 0.0])
        selling = np.vstack([self._cost_of_leaving, 0.0])
        pull = stiffnesses * shares
        t = (pull * leaving - self._slopes) / (self._curvatures + pull * shares)
        t = np.clip(t, self._counts.least, self._most)
        adapting = self._curvatures * t * t / 2 + stiffnesses * (leaving - shares * t) ** 2 / 2
        swapping = selling + self._cost_of_entering(t) + adapting
        table = np.hstack([swapping, selling + stiffnesses * leaving**2 / 2])
        table[self._is_forbidden] = np.inf
        return table

    @cached_property
    def transfers(self) -> Array:
        """With all that i gives up moved to j. This is the better guide where bounds bind."""
        counts = self._counts
        diagonal = self._model.hessian.diagonal
        between = self._hessian_rows[self._rows_of_leaving][:, counts.places]
        along_edge = diagonal[self._leaving_places, None] + diagonal[counts.places] - 2 * between
        t = self._distances * counts.sides
        table = self._cost_of_leaving + self._cost_of_entering(t) + t * t * along_edge / 2
        table[self._is_forbidden[:-1, :-1] | (t < 0)] = np.inf
        return table

    def support_after(self, row: int, column: int) -> Indices:
        """The support that a place in either table stands for."""
        entering = np.arange(column, min(column + 1, self._slopes.size))
        leaving = self.movable[row : row + 1]
        return np.flatnonzero(self._counts.after_moves(self.is_on, leaving, entering))

    def candidates(self) -> Indices:
        """The entries that can enter: in turn the next by best exchange, and by steepest slope."""
        steepness = np.where(self._cannot_enter, np.inf, self._slopes / np.sqrt(self._curvatures))
        by_exchange = _ranks(self.exchanges[:, :-1].min(axis=0))
        order = np.argsort(np.minimum(2 * by_exchange, 2 * _ranks(steepness) + 1))
        return order[~self._cannot_enter[order]]

    @cached_property
    def _is_forbidden(self) -> Mask:
        """In the shape of `exchanges`."""
        counts = self._counts
        table = np.zeros((self.movable.size + 1, self._slopes.size + 1), dtype=bool)
        table[:, :-1] = self._cannot_enter
        table[:-1][self._must_stay] = True
        table[-1, -1] = True
        rooms = counts.capacities - counts.rows @ self.is_on
        for row, room, change in zip(counts.rows, rooms, self._change_on_leaving(counts.rows)):
            table |= np.append(change, 0.0)[:, None] + np.append(row, 0.0) > room
        return table

    def _change_on_leaving(self, rows: Array) -> Array:
        """That of rows @ z for each movable entry. On its way it may pass other centres."""
        counts = self._counts
        if not counts.has_shared_places:
            return -rows[..., self.movable]
        is_beside = counts.places[:, None] == self._leaving_places
        sizes_after = counts.sides[:, None] * (
            counts.centres[self.movable] - counts.centres[:, None]
        )
        return rows @ (is_beside * (1.0 * (sizes_after > 0) - self.is_on[:, None]))

    def _eliminate_support(self) -> tuple[Array, Array, Array]:
        """s, c and 1 / Mᵢᵢ, for the entries."""
        model = self._model
        counts = self._counts
        adapting = self._adapting
        by_gradient = np.abs(model.gradient).max() / (np.abs(model.x).sum() or 1.0)
        typical = model.hessian.diagonal[adapting if adapting.size else counts.places].mean()
        scale = (typical + _LEAST_CURVATURE * by_gradient) or 1.0
        sizes = np.abs(model.binding_rows)
        on_support = sizes[:, adapting].max(axis=1, initial=0.0)
        row_scales = np.maximum(on_support, _LEAST_ROW_SCALE * sizes.max(axis=1))
        B = model.binding_rows / (row_scales[:, None] + _TINY)
        K_rows = self._hessian_rows + _STIFFNESS * scale * (B[:, adapting].T @ B)
        K_diagonal = model.hessian.diagonal + _STIFFNESS * scale * (B**2).sum(axis=0)
        M = np.linalg.inv(K_rows[:, adapting] + _REGULARISATION * scale * np.eye(adapting.size))
        shares = M @ K_rows
        curvatures = K_diagonal - np.einsum("ij,ij->j", K_rows, shares)
        return (
            shares[self._rows_of_leaving].take(counts.places, axis=1) * counts.sides,
            np.maximum(curvatures[counts.places], _REGULARISATION * scale),
            1 / M.diagonal()[self._rows_of_leaving, None],
        )

    @cached_property
    def _cost_of_leaving(self) -> Array:
        """As a column, without the Hessian's share."""
        cost = self._cost_of_moving(self._leaving_places, -self._distances[:, 0])
        if self._has_fees:
            cost += self._change_on_leaving(self._fees)
        return cost[:, None]

    def _cost_of_entering(self, t: Array) -> Array:
        """Each entry from zero to the size t, without the Hessian's share."""
        counts = self._counts
        cost = self._cost_of_moving(counts.places, counts.sides * t)
        return cost + self._fees if self._has_fees else cost

    def _cost_of_moving(self, places: Indices, moves: Array) -> Array:
        model = self._model
        smooth = moves * (model.gradient[places] - model.concavity[places] * moves)
        if not model.trading_rates.any():
            return smooth
        trades = (model.x - model.holdings)[places]
        return smooth + model.trading_rates[places] * (np.abs(trades + moves) - np.abs(trades))


def _free_uncounted(x: Array, problem: BoxProblem) -> Indices:
    is_free = (x > problem.stated.lower) & (x < problem.stated.upper)
    is_free[problem.counts.places] = False
    is_free[problem.counts.tallies] = False
    free = np.flatnonzero(is_free)
    return free if free.size <= _MAX_UNCOUNTED else free[:0]


def _ranks(values: Array) -> Indices:
    return np.argsort(np.argsort(values))
