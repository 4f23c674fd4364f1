"""At most k nonzeros under a quadratic loss: starts, exact refits, and estimates of every swap."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations
from math import comb
from typing import Any

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.limits import Limits, Multipliers
from cvxsimplex.core.model import Model
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import NegativeSquares
from cvxsimplex.core.quadratic import Form, Quadratic
from cvxsimplex.core.result import INFEASIBLE, Outcome
from cvxsimplex.solvers import hessian, highs
from cvxsimplex.solvers.active_set import ActiveSet
from cvxsimplex.solvers.batch_kernel import solve_many
from cvxsimplex.solvers.hard_thresholding import hard_threshold
from cvxsimplex.solvers.standard_form import StandardForm

_TRIES = 12  # swaps solved exactly before a support counts as a local minimum
_MAX_ENUMERATED = 3000


class QuadraticSupports:
    """`Supports` for a model whose only penalty, if any, is the negative ℓ₂."""

    def __init__(
        self,
        model: Model,
        k: int,
        relaxed: Array,
        solve: Callable[..., Outcome],
        options: Options,
        effort: int,
    ):
        self.model, self.k, self.effort = model, k, effort
        self._relaxed, self._solve_model, self._options = relaxed, solve, options
        dim, total = model.domain.dim, model.domain.total
        self._limits = model.limits or Limits.none(dim)
        self._loss = hessian.prepare(model.loss, total)
        self._concavity = np.broadcast_to(model.squares_weight, dim)
        self._at_zero, self._slope = self._loss.evaluate(np.zeros(dim))
        self._diagonal = hessian.diagonal(self._loss, dim)
        self._rows: dict[int, Array] = {}
        reach = np.sqrt(np.abs(self._diagonal)) @ relaxed
        self.noise = 1e-13 * (reach**2 + np.abs(self._slope) @ relaxed + self._concavity.max())
        self._is_plain = model.limits is None and not model.min_weight and not model.penalties

    def rows(self, support: Array) -> Array:
        entries = support.tolist()
        if new := [j for j in entries if j not in self._rows]:
            if len(self._rows) * self._slope.size > 2e7:
                self._rows, new = {}, entries
            self._rows |= zip(new, hessian.rows(self._loss, np.array(new), self._slope.size))
        return np.array([self._rows[j] for j in entries])

    def weights(self, outcome: Outcome) -> Array:
        return outcome.point

    def enumerated(self) -> Outcome | None:
        """The global minimum, where there are few enough supports to try them all."""
        dim, total = self._slope.size, self.model.domain.total
        if not self._is_plain or dim > 80 or comb(dim, self.k) > _MAX_ENUMERATED:
            return None
        uppers = np.zeros((comb(dim, self.k), dim))
        np.put_along_axis(uppers, np.array(list(combinations(range(dim), self.k))), np.inf, axis=1)
        gram, points = total * self.rows(np.arange(dim)), np.zeros(uppers.shape)
        solve_many(
            gram,
            np.sqrt(np.abs(gram.diagonal())),
            np.tile(self._slope, (len(points), 1)),
            uppers,
            points,
        )
        gradients = points @ gram + self._slope
        values = np.einsum("ij,ij->i", points, gradients + self._slope) / 2
        lowest = np.where(uppers > 0, gradients, np.inf).min(axis=1)
        gaps = np.einsum("ij,ij->i", points, gradients) - lowest
        best = self.solve(np.flatnonzero(points[values.argmin()]))
        assert best is not None
        # Gram matrices lose digits, so only differences are taken from them.
        value = self.model.objective(best.point)
        bound = value + total * float((values - gaps).min() - values.min())
        return replace(best, history=[value], bound=bound)

    def solve(self, support: Array, min_weight: float | None = None) -> Outcome | None:
        model, domain = self.model, replace(self.model.domain, dim=support.size)
        gram, slope = self.rows(support).take(support, axis=1), self._slope[support]
        prices: Any = None
        if self._is_plain:
            found, scaled = np.zeros((1, support.size)), gram * domain.total
            solve_many(
                scaled, np.sqrt(np.abs(scaled.diagonal())), slope[None], found + np.inf, found
            )
            weights = found[0] * domain.total
        else:
            limits = self._limits.on(
                support, model.min_weight if min_weight is None else min_weight
            )
            loss, concavity = Quadratic(((0.5, Form(gram)),), 0.0, slope), self._concavity[support]
            try:
                if model.penalties:
                    own = self._solve_model(
                        Model(loss, domain, (NegativeSquares(concavity),), limits)
                    )
                    weights, prices = own.point, lambda: own.duals
                else:
                    solver = ActiveSet(loss, domain, limits)
                    weights = solver.minimize(slope, self._options)[0]
                    prices = partial(_multipliers, solver, gram @ weights + slope)
            except NoSolution as failure:
                if failure.status != INFEASIBLE:
                    raise
                return None
        x = np.bincount(support, weights, self._slope.size)
        value = self._at_zero + weights @ (gram @ weights / 2 + slope)
        return Outcome(x, value + (0.0 if self._is_plain else model.surcharge(x)), duals=prices)

    def starts(self) -> Iterator[Array]:
        if (dropped := self._by_dropping()) is not None:
            yield dropped
        yield self._relaxed
        if self.effort:
            yield self._by_penalty()
            yield hard_threshold(
                self._loss, self.model.domain, self.k, self._relaxed, self._options, max_steps=30
            )
        if dropped is None:
            yield feasible_weights(self.model, self.k, self._options)

    def _by_dropping(self) -> Array | None:
        """Drop the smallest weights of the relaxed solution, a few at a time, and solve again."""
        x, limits = self._relaxed, self._limits
        if np.count_nonzero(x) > 500:
            x = np.where((x >= np.sort(x)[-max(500, self.k)]) | (limits.lower > 0), x, 0.0)
        while True:
            if self._options.expired:
                return x
            support = np.flatnonzero(x)
            free = support[limits.lower[support] == 0]
            free, extra = free[np.argsort(x[free], kind="stable")], support.size - self.k
            if extra <= 0 and self.solve(support) is not None:
                return x
            leaving = [free[: max(1, extra // 3)], *free[:, None][:10]] if support.size > 1 else []
            trials = (self.solve(np.setdiff1d(support, own), 0.0) for own in leaving if own.size)
            if (found := next(filter(None, trials), None)) is None:
                return None
            x = found.point

    def _by_penalty(self) -> Array:
        """The first solution on the negative ℓ₂ path that is small enough."""
        x, model = self._relaxed, replace(self.model, max_size=None, min_weight=0.0)
        scale = np.median(self._diagonal[x > 0]) / 2 or np.ptp(self._slope) / model.domain.total
        for weight in scale * np.geomspace(0.005, 5, 9):
            penalty = NegativeSquares(weight + model.squares_weight)
            x = self._solve_model(replace(model, penalties=(penalty,)), x, False).point
            if np.count_nonzero(x) <= self.k or self._options.expired:
                break
        return x

    def _lagrangian(self, support: Array, outcome: Outcome) -> tuple[Array, Array, Array]:
        """The smooth part's gradient, the price of a unit traded, and the rows that bind."""
        x, limits = outcome.point, self._limits
        gradient = x[support] @ self.rows(support) + self._slope - 2 * self._concavity * x
        if outcome.duals is None:
            return gradient - gradient[support].mean(), np.zeros(x.size), limits.rows
        if callable(outcome.duals):
            outcome.duals = outcome.duals()
        prices: Multipliers = outcome.duals
        trading = np.zeros(x.size)
        if limits.trade_rows is not None:
            trading = limits.trade_cost + prices.rows @ limits.trade_rows
        binding = (prices.rows != 0) | (limits.row_lower == limits.row_upper)
        return gradient + prices.total + prices.rows @ limits.rows, trading, limits.rows[binding]

    def multipliers(self, outcome: Outcome) -> Multipliers:
        """Those of the problem on the outcome's support; a zero's only where it is positive."""
        x, limits = outcome.point, self._limits
        smooth, trading, _ = self._lagrangian(np.flatnonzero(x), outcome)
        reduced = smooth + trading * np.sign(
            x - (0.0 if limits.holdings is None else limits.holdings)
        )
        reduced = np.where(
            x == limits.lower,
            reduced.clip(0),
            np.where(x == limits.upper, reduced.clip(max=0), 0.0),
        )
        rows = np.empty(0) if outcome.duals is None else outcome.duals.rows
        gradient = self.model.loss.gradient(x) + self.model.slope(x) + rows @ limits.rows
        return Multipliers(float((smooth - gradient)[x.argmax()]), reduced, rows)

    def estimates(self, support: Array, outcome: Outcome) -> tuple[Array, Array, Array]:
        """The objective's change when entry j replaces support[i], as a matrix; and two more.

        The other weights adapt, held to the binding rows by a stiff penalty and free of their
        bounds. The last row is for adding j, and the last column for dropping support[i]. The
        second matrix is for moving the whole weight of i to j; the third is the slope of each j.
        """
        limits, x, total = self._limits, outcome.point[support], self.model.domain.total
        smooth, trading, binding = self._lagrangian(support, outcome)
        held = np.zeros(smooth.size) if limits.holdings is None else limits.holdings
        rows = self.rows(support)
        binding = np.vstack([np.ones(smooth.size), binding])
        binding /= (
            np.abs(binding[:, support])
            .max(axis=1, keepdims=True)
            .clip(1e-6 * np.abs(binding).max(axis=1, keepdims=True) + 1e-300)
        )
        size = self._diagonal[support].mean() + 1e-6 * np.abs(smooth).max() / total + 1e-300
        coupled = rows + 1e5 * size * (binding[:, support].T @ binding)
        inverse = np.linalg.inv(coupled[:, support] + 1e-9 * size * np.eye(support.size))
        shares, stiffness = inverse @ coupled, 1 / inverse.diagonal()[:, None]
        bend = (
            self._diagonal
            + 1e5 * size * (binding**2).sum(axis=0)
            - np.einsum("ij,ij->j", coupled, shares)
        )
        bend = np.maximum(bend, 1e-9 * size)

        shares, stiffness = np.vstack([shares, 0 * bend]), np.vstack([stiffness, 0.0])
        gone = np.append(x, 0.0)[:, None]
        sold = (
            trading[support] * (np.abs(held[support]) - np.abs(x - held[support]))
            - smooth[support] * x
        )
        sold = np.append(sold - self._concavity[support] * x * x, 0.0)[:, None]
        slope, pulled = smooth + np.where(held > 0, -trading, trading), stiffness * shares
        t = (pulled * gone - slope) / (bend + pulled * shares)
        t = np.clip(t, self.model.min_weight, np.minimum(limits.upper, total))

        def bought(t: Array) -> Array:
            cost = t * (smooth - self._concavity * t)
            return cost + trading * (np.abs(t - held) - np.abs(held)) if trading.any() else cost

        changes = sold + bought(t) + bend * t * t / 2 + stiffness * (gone - shares * t) ** 2 / 2
        apart = self._diagonal[support, None] + self._diagonal - 2 * rows
        transfers = sold[:-1] + bought(gone[:-1]) + gone[:-1] ** 2 * apart / 2
        barred = limits.upper < max(self.model.min_weight, 1e-300)
        barred[support] = True
        changes[:, barred], transfers[:, barred] = np.inf, np.inf
        changes[:-1][limits.lower[support] > 0] = transfers[limits.lower[support] > 0] = np.inf
        if support.size >= self.k:
            changes[-1] = np.inf
        drops = np.where(
            limits.lower[support] > 0, np.inf, (sold + stiffness * gone**2 / 2)[:-1, 0]
        )
        return (
            np.column_stack([changes, np.append(drops, np.inf)]),
            transfers,
            np.where(barred, np.inf, slope / np.sqrt(bend)),
        )

    def neighbours(self, support: Array, outcome: Outcome) -> Iterator[Array]:
        changes, transfers, _ = self.estimates(support, outcome)
        rankings = (
            [(changes, _TRIES)]
            if self._is_plain
            else [(changes, 2), (transfers, 4), (changes, _TRIES)]
        )
        for table, count in rankings:
            promising = np.flatnonzero(table < -self.noise)
            for place in promising[np.argsort(table.ravel()[promising])[:count]]:
                i, j = divmod(int(place), table.shape[1])
                entries = [*support[:i], *support[i + 1 :], *[j] * (j < self._slope.size)]
                if entries:
                    yield np.array(sorted(entries))

    def outsiders(self, support: Array, outcome: Outcome) -> Array:
        changes, _, slopes = self.estimates(support, outcome)
        merit = changes[:, :-1].min(axis=0)
        order = np.argsort(
            np.minimum(np.argsort(np.argsort(merit)), np.argsort(np.argsort(slopes)) + 0.5)
        )
        return order[np.isfinite(slopes[order])][:150]


def _multipliers(solver: ActiveSet, gradient: Array) -> Multipliers:
    return solver.form.multipliers(*solver.state(), gradient)[0]


def feasible_weights(model: Model, k: int, options: Options) -> Array:
    """A feasible support, or proof that there is none, by a mixed-integer linear programme."""
    form, dim = StandardForm(model.domain.dim, model.domain.total, model.limits), model.domain.dim
    size, slacks = form.lower.size, form.n_slacks
    gather = sp.csr_array(
        (np.ones(size - slacks), (form.owner, np.arange(slacks, size))), (dim, size)
    )
    most, base = (
        np.minimum(form.limits.upper, model.domain.total) / form.unit,
        form.base / form.unit,
    )
    least = sp.eye_array(dim) * (model.min_weight / form.unit)
    rows = sp.block_array(
        [
            [form.rows, None],
            [gather, -sp.diags_array(most)],
            [-gather, least],
            [None, np.ones((1, dim))],
        ]
    )
    lower = np.concatenate([form.rhs, np.full(2 * dim + 1, -np.inf)])
    programme = highs.Programme(
        cost=np.zeros(size + dim),
        rows=rows,
        row_lower=lower,
        row_upper=np.concatenate([form.rhs, -base, base, [k]]),
        lower=np.append(form.lower, np.zeros(dim)),
        upper=np.append(form.upper, np.ones(dim)),
        is_integer=np.arange(size + dim) >= size,
    )
    solver = highs.run(programme, highs.feasibility_settings(options), options)
    if highs.is_infeasible(solver):
        message = f"No point with at most {k} nonzeros meets the other constraints."
        raise NoSolution(INFEASIBLE, message, is_proved=True)
    found = solver.getSolution()
    return np.rint(found.col_value[size:]) if found.value_valid else np.zeros(dim)
