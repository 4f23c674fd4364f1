"""A `Problem` with `Counts`, under any loss."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Protocol, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices, dense
from cvxsimplex.core.constraints import Constraint, LossLimit
from cvxsimplex.core.counts import Box, Counts
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.errors import Declined, NoSolution
from cvxsimplex.core.implied_bounds import implied_bounds
from cvxsimplex.core.loss_sum import LossSum
from cvxsimplex.core.losses import Loss
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import EuclideanNorm, NegativeSquares, TradingCost
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Multipliers, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers import highs
from cvxsimplex.solvers.first_order.hard_thresholding import hard_threshold
from cvxsimplex.solvers.outer.supports.feasibility import Polyhedron, feasible_support
from cvxsimplex.solvers.outer.supports.problem import LocalModel, SupportProblem
from cvxsimplex.solvers.qp import hessian
from cvxsimplex.solvers.qp.standard_form import StandardForm

_CONCAVITIES = np.geomspace(0.005, 5, 9)  # times the loss's typical curvature
_THRESHOLDING_STEPS = 30
_LEAST_COVER = 1e-3  # of the total, on the entries that explain an observation; over HiGHS's slack


class Solve(Protocol):
    def __call__(
        self, problem: Problem, start: Array | None = None, finish: bool = True
    ) -> Solution: ...


class NativeSupports(SupportProblem):
    """With trading costs, a norm, limits on losses and the negative ℓ₂ penalty beside the loss.

    `solve` is for other problems, such as `unlimited`. A solution has the multipliers of its
    support's problem or, since few ever need them, a way to them as its `solver_state`. A solve
    that time cuts short still gives a feasible point, and the search then reports the limit.
    """

    n_swaps = 12
    concavity: Array

    def __init__(
        self,
        unlimited: Problem,
        counts: Counts,
        relaxed: Solution,
        solve: Solve,
        options: Options,
        patience: int,
    ) -> None:
        self.problem = unlimited
        self._solve = solve
        self._dim = unlimited.domain.dim
        self._constraints = constraints = unlimited.linear_constraints
        self._is_on_simplex = isinstance(unlimited.domain, SimplexDomain)
        total = unlimited.domain.total if self._is_on_simplex else math.inf
        stated = Box(*constraints.bounds)
        super().__init__(
            counts, stated, implied_bounds(constraints, total), total, relaxed, options
        )
        assert unlimited.concavity is not None
        self.concavity = np.broadcast_to(unlimited.concavity, self._dim)
        self.patience = patience
        is_bare = not (unlimited.penalties or unlimited.constraints)
        self.is_plain = is_bare and self.limit is not None and not self.limit.min_weight
        self.objective_tolerance = self._tolerance()

    def _tolerance(self) -> float:
        x = self.relaxed.point
        of_terms = np.abs(self.problem.loss.gradient(x)) @ np.abs(x)
        return self.options.tol * (abs(self.relaxed.value) + float(of_terms))

    def enumerated(self) -> Solution | None:
        """The global minimum, where all the supports can be tried at once."""
        return None

    def solve_within(self, box: Box, secants: Box | None = None) -> Solution | None:
        kept = np.flatnonzero((box.lower != 0) | (box.upper != 0))
        kept = kept if kept.size else np.zeros(1, dtype=np.intp)
        loss = self.problem.loss.restrict(kept)
        if self._has_row_without_likelihood(loss, box, kept):
            return None
        restricted = self._restricted(loss, box, kept)
        if secants is not None:
            restricted = _with_secants(restricted, Box(secants.lower[kept], secants.upper[kept]))
        if (found := unless_infeasible(partial(self._solve, restricted))) is None:
            return None
        x = np.bincount(kept, found.point, self._dim)
        value = self.problem.objective(x)
        costs = self.problem.find_all(TradingCost)
        sold_off = sum(cost.value(x) - cost.restrict(kept).value(found.point) for cost in costs)
        bound = found.lower_bound + sold_off
        return Solution(x, value, lower_bound=bound, multipliers=found.multipliers)

    def give_up_on_box(self) -> None:
        raise Declined("no native solver could solve one of its supports")

    def _has_row_without_likelihood(self, restricted: Loss, box: Box, kept: Indices) -> bool:
        """Whether some logarithm's argument is at most zero, wherever x is in the box."""
        for term in LossSum.of(restricted).links:
            if term.link.least_argument == 0 and box.lower[kept].min() >= 0:
                reaches = (dense(term.design.matrix).max(axis=1) > 0) | (term.offset > 0)
                if not reaches[term.weights != 0].all():
                    return True
        return False

    def lagrangian(self, solution: Solution) -> LossSum:
        """The limits under the solution's multipliers, the norm's majorant, and then the loss."""
        total = LossSum()
        multipliers = multipliers_of(solution)
        of_limits = () if multipliers is None else multipliers.limits
        for limit, multiplier in zip(self.problem.find_all(LossLimit), of_limits):
            total = total.plus(LossSum.of(limit.loss).times(multiplier))
        for norm in self.problem.find_all(EuclideanNorm):
            weight = norm.weight / (2 * (norm.length(solution.point) or np.inf))
            total = total.plus(LossSum.of(norm.squares).times(weight))
        return total.plus(self.problem.loss)

    def local_model(self, solution: Solution) -> LocalModel:
        lagrangian = self.lagrangian(solution)
        curvature = hessian.CachedRows(lagrangian.quadratic_model(solution.point), self._dim)
        return self._model(solution, _subgradient(lagrangian, solution), curvature)

    def concavities(self) -> Array:
        if self.limit is None or self.problem.find_all(LossLimit):
            return np.empty(0)
        x = self.relaxed.point
        model = self.lagrangian(self.relaxed).quadratic_model(x)
        by_curvature = np.median(hessian.diagonal(model, self._dim)[x > 0]) / 2
        return _CONCAVITIES * (by_curvature or np.ptp(model.gradient(x)) / self.total)

    def solve_with_concavity(self, concavity: float, start: Solution) -> Solution:
        try:
            return self._solve(self.problem.plus(NegativeSquares(concavity)), start.point, False)
        except Declined:
            return start

    def polyhedron(self) -> Polyhedron | None:
        if not self._is_on_simplex:
            return None
        form = StandardForm(self.problem)
        size = form.lower.size
        segments = np.arange(form.n_slacks, size)
        summed = sp.csr_array((np.ones(segments.size), (form.owner, segments)), (self._dim, size))
        programme = highs.Programme(
            cost=np.zeros(size),
            rows=form.rows,
            row_lower=form.rhs,
            row_upper=form.rhs,
            lower=form.lower,
            upper=form.upper,
            is_integer=np.zeros(size, dtype=bool),
        )
        return Polyhedron(programme, summed, form.base / form.unit, form.unit)

    def more_starts(self, best: Solution | None) -> Iterator[Array]:
        loss = self.problem.loss
        if best is None and (covering := self._covering_support()) is not None:
            yield covering
        for limit in self.problem.find_all(LossLimit):
            yield from self._furthest_within(limit)
        if isinstance(loss, Quadratic) and self.limit is not None:  # a likelihood has poles
            domain = cast(SimplexDomain, self.problem.domain)
            yield hard_threshold(
                loss, domain, self.limit.size, self.relaxed.point, self.options,
                max_steps=_THRESHOLDING_STEPS,
            )  # fmt: skip

    def _furthest_within(self, limit: LossLimit) -> Iterator[Array]:
        """The best point for the limit's own loss, which is feasible if the search finds any."""
        others = tuple(part for part in self.problem.constraints if part is not limit)
        counts = replace(self.counts, fees=np.zeros(self.counts.n_entries))
        problem = Problem(limit.loss, self.problem.domain, (), (*others, counts))
        try:
            yield self._solve(problem, None, False).point
        except (NoSolution, Declined):
            return

    def _covering_support(self) -> Array | None:
        """Ones on a feasible support that gives each observation some likelihood, or None."""
        explains = [
            dense(term.design.matrix)[term.weights != 0] > 0
            for term in LossSum.of(self.problem.loss).links
            if term.link.least_argument == 0 and not np.any(term.offset)
        ]
        if not explains or self.limit is None or (polyhedron := self.polyhedron()) is None:
            return None
        rows = 1.0 * np.unique(np.vstack(explains), axis=0)
        covering = polyhedron.with_floors(rows, _LEAST_COVER * self.total)
        find = partial(feasible_support, covering, self.counts, self.size_range, self.options)
        support = unless_infeasible(find)  # which proves nothing, as less weight may do
        return None if support is None else np.bincount(self.counts.places, support, self._dim)

    def finish(self, solution: Solution) -> Solution:
        """Add the multipliers of the problem on the solution's support.

        A bound's multiplier is the reduced gradient, where that has the bound's sign. Any rest of
        it belongs to the counts, which have no duals.
        """
        x = solution.point
        model = self.local_model(solution)
        reduced = model.gradient + model.trading_rates * np.sign(x - model.holdings)
        is_held = np.where(reduced > 0, x == self.stated.lower, x == self.stated.upper)
        reduced = np.where(is_held, reduced, 0.0)
        on_support = multipliers_of(solution) or Multipliers(0.0, reduced)
        gradient = _subgradient(self.lagrangian(solution), solution)
        gradient += self.problem.concave_gradient(x) + on_support.rows @ self._constraints.rows
        # The model's gradient is the Lagrangian's, so what is left of it is the sum's multiplier.
        of_total = float((model.gradient - gradient)[x.argmax()])
        multipliers = Multipliers(of_total, reduced, on_support.rows, limits=on_support.limits)
        value = self.problem.objective(x) + self.counts.cost(x)
        bound = solution.lower_bound + value - solution.value  # a Gram matrix loses digits
        return replace(solution, value=value, lower_bound=bound, multipliers=multipliers)

    def _restricted(
        self, loss: Loss, box: Box, kept: Indices, rest: Array | None = None
    ) -> Problem:
        """The problem in the coordinates `kept`, with this loss in them; the others are `rest`."""
        problem = self.problem
        penalties = cast(list[TradingCost | EuclideanNorm | NegativeSquares], problem.penalties)
        constraints: list[Constraint] = [
            part.restrict(kept) for part in problem.find_all(LossLimit)
        ]
        lower = box.lower[kept]
        upper = box.upper[kept]
        is_bare = self._is_on_simplex and not len(self._constraints.rows)
        if not is_bare or lower.any() or upper.min() < np.inf:
            linear = self._constraints.restrict(kept, rest)
            constraints.insert(0, replace(linear, lower=lower, upper=upper))
        domain = replace(problem.domain, dim=kept.size)
        if rest is not None and self._is_on_simplex:
            domain = replace(domain, total=domain.total - rest.sum())
        return Problem(loss, domain, tuple(p.restrict(kept) for p in penalties), tuple(constraints))

    def _model(
        self, solution: Solution, smooth_gradient: Array, curvature: hessian.CachedRows
    ) -> LocalModel:
        x = solution.point
        constraints = self._constraints
        gradient = smooth_gradient - 2 * self.concavity * x
        binding_rows = np.ones((int(self._is_on_simplex), self._dim))
        holdings = rates = np.zeros(self._dim)
        if (multipliers := multipliers_of(solution)) is None:
            gradient -= gradient[x != 0].mean()
        else:
            gradient += multipliers.total + multipliers.rows @ constraints.rows
            is_binding = (multipliers.rows != 0) | constraints.is_equality
            binding_rows = np.vstack([binding_rows, constraints.rows[is_binding]])
            if (trading := self.problem.trading) is not None:
                holdings = trading.holdings
                rates = trading.rates + multipliers.rows @ trading.rows
        return LocalModel(x, gradient, curvature, binding_rows, self.concavity, holdings, rates)


def _subgradient(lagrangian: LossSum, solution: Solution) -> Array:
    """At a kink, the one under which the point is optimal on its support."""
    multipliers = multipliers_of(solution)
    if multipliers is None or multipliers.derivatives is None:
        return lagrangian.gradient(solution.point)
    return lagrangian.subgradient(solution.point, multipliers.derivatives)


def _with_secants(problem: Problem, box: Box) -> Problem:
    concavity = np.broadcast_to(cast(Array, problem.concavity), box.lower.size)
    lower, upper = (np.where(concavity > 0, end, 0.0) for end in box)
    if not np.isfinite([lower, upper]).all():
        raise Declined("a concave square has no bounds")
    secants = Quadratic(linear=-concavity * (lower + upper), constant=concavity @ (lower * upper))
    loss = LossSum.of(problem.loss).plus(secants).simplest()
    return replace(problem.without(NegativeSquares), loss=loss)


Answer = TypeVar("Answer")


def unless_infeasible(solve: Callable[[], Answer]) -> Answer | None:
    try:
        return solve()
    except NoSolution as failure:
        if failure.status != Status.INFEASIBLE:
            raise
        return None


def multipliers_of(solution: Solution) -> Multipliers | None:
    compute = solution.solver_state
    return solution.multipliers or (compute() if callable(compute) else None)
