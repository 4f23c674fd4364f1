"""A `Problem` with at most k nonzeros, for the search over supports."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import combinations
from typing import Protocol, TypeVar, cast

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices, dense
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.errors import Declined, NoSolution
from cvxsimplex.core.loss_sum import LossSum
from cvxsimplex.core.losses import Loss
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import NegativeSquares, Penalty, TradingCost
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Form, Quadratic
from cvxsimplex.core.solution import Multipliers, Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers import highs
from cvxsimplex.solvers.first_order.hard_thresholding import hard_threshold
from cvxsimplex.solvers.outer.supports.feasibility import Polyhedron, feasible_support
from cvxsimplex.solvers.outer.supports.problem import CountedEntries, LocalModel, SupportProblem
from cvxsimplex.solvers.qp import hessian
from cvxsimplex.solvers.qp.active_set import ActiveSet
from cvxsimplex.solvers.qp.batch_kernel import minimize_each
from cvxsimplex.solvers.qp.standard_form import StandardForm

_ROUNDING = 1e-13  # of the terms that a quadratic sums
_CONCAVITIES = np.geomspace(0.005, 5, 9)  # times the loss's typical curvature
_THRESHOLDING_STEPS = 30
_LEAST_COVER = 1e-3  # of the total, on the entries that explain an observation; over HiGHS's slack
_MAX_ENUMERATED = 3000  # supports
_MAX_ENUMERATED_DIM = 80  # each support costs the kernel a pass over all the entries


class Solve(Protocol):
    def __call__(
        self, problem: Problem, start: Array | None = None, finish: bool = True
    ) -> Solution: ...


class NativeSupports(SupportProblem):
    """For any loss, with trading costs and the negative ℓ₂ penalty beside it.

    `solve` is for problems without the limit, as `unlimited` is. The `solver_state` of a solution
    on a support gives the multipliers there, since few of those solutions ever need them. A solve
    that time cuts short still gives a feasible point, and the search then reports the limit.
    """

    n_swaps = 12
    has_exact_model = False

    def __init__(
        self,
        unlimited: Problem,
        limit: MaxSize,
        relaxed: Solution,
        solve: Solve,
        options: Options,
        patience: int,
    ) -> None:
        self._problem = unlimited
        self._solve = solve
        self._dim = unlimited.domain.dim
        self._constraints = unlimited.linear_constraints
        assert unlimited.concavity is not None
        self._concavity = np.broadcast_to(unlimited.concavity, self._dim)
        self.entries = CountedEntries(
            self._constraints.lower, self._constraints.upper, unlimited.domain.total
        )
        self.limit = self.entries.tightened(limit)
        self.relaxed = relaxed
        self.options = options
        self.patience = patience
        self.is_plain = not (unlimited.penalties or unlimited.constraints or limit.min_weight)
        self.objective_tolerance = self._tolerance()

    def _tolerance(self) -> float:
        of_terms = np.abs(self._problem.loss.gradient(self.relaxed.point)) @ self.relaxed.point
        return self.options.tol * (abs(self.relaxed.value) + float(of_terms))

    def enumerated(self) -> Solution | None:
        """The global minimum, where all the supports can be tried at once."""
        return None

    def counted(self, solution: Solution) -> Array:
        return solution.point

    def solve_on(self, support: Indices, min_weight: float) -> Solution | None:
        restricted = self._restricted(self._problem.loss.restrict(support), support, min_weight)
        if not math.isfinite(restricted.loss.value(restricted.domain.centre())):
            return None  # some observation has no likelihood on this support
        try:
            found = _unless_infeasible(partial(self._solve, restricted))
        except Declined:  # which is all that some solvers say of an infeasible support
            return None
        if found is None:
            return None
        x = np.bincount(support, found.point, self._dim)
        return Solution(x, self._problem.objective(x), solver_state=lambda: found.multipliers)

    def local_model(self, solution: Solution) -> LocalModel:
        model = self._problem.loss.quadratic_model(solution.point)
        curvature = hessian.CachedRows(model, self._dim)
        return self._model_of_lagrangian(solution, self._loss_gradient(solution), curvature)

    def _loss_gradient(self, solution: Solution) -> Array:
        """At a kink, the subgradient under which the point is optimal on its support."""
        loss = self._problem.loss
        multipliers = _multipliers_of(solution)
        if multipliers is None or multipliers.derivatives is None:
            return loss.gradient(solution.point)
        return LossSum.of(loss).subgradient(solution.point, multipliers.derivatives)

    def concavities(self) -> Array:
        x = self.relaxed.point
        model = self._problem.loss.quadratic_model(x)
        by_curvature = np.median(hessian.diagonal(model, self._dim)[x > 0]) / 2
        return _CONCAVITIES * (by_curvature or np.ptp(model.gradient(x)) / self.entries.total)

    def solve_with_concavity(self, concavity: float, start: Solution) -> Solution:
        return self._solve(self._problem.plus(NegativeSquares(concavity)), start.point, False)

    def polyhedron(self) -> Polyhedron:
        form = StandardForm(self._problem)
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
        loss = self._problem.loss
        if best is None and (covering := self._covering_support()) is not None:
            yield covering
        if isinstance(loss, Quadratic):  # thresholding could put a likelihood on its pole
            domain = cast(SimplexDomain, self._problem.domain)
            yield hard_threshold(
                loss, domain, self.limit.size, self.relaxed.point, self.options,
                max_steps=_THRESHOLDING_STEPS,
            )  # fmt: skip

    def _covering_support(self) -> Array | None:
        """Ones on a feasible support that gives each observation some likelihood, or None."""
        explains = [
            dense(term.design.matrix)[term.weights != 0] > 0
            for term in LossSum.of(self._problem.loss).links
            if term.link.least_argument == 0 and not np.any(term.offset)
        ]
        if not explains:
            return None
        rows = 1.0 * np.unique(np.vstack(explains), axis=0)
        polyhedron = self.polyhedron().with_floors(rows, _LEAST_COVER * self.entries.total)
        least, most = self.entries.range_in_use(self.limit.min_weight)
        find = partial(feasible_support, polyhedron, least, most, self.limit.size, self.options)
        support = _unless_infeasible(find)  # which proves nothing, as less weight may do
        return None if support is None else 1.0 * support

    def finish(self, solution: Solution) -> Solution:
        """Add the multipliers of the problem on the solution's support.

        A bound's multiplier is the reduced gradient, where that has the bound's sign. Any rest of
        it belongs to the limit on the size, or to `min_weight`, which have no duals.
        """
        x = solution.point
        model = self.local_model(solution)
        reduced = model.gradient + model.trading_rates * np.sign(x - model.holdings)
        is_held = np.where(reduced > 0, x == self.entries.lower, x == self.entries.upper)
        reduced = np.where(is_held, reduced, 0.0)
        on_support = _multipliers_of(solution)
        of_rows = np.empty(0) if on_support is None else on_support.rows
        gradient = self._loss_gradient(solution) + self._problem.concave_gradient(x)
        # The model's gradient is the Lagrangian's, so what is left of it is the sum's multiplier.
        of_total = (model.gradient - gradient - of_rows @ self._constraints.rows)[x.argmax()]
        multipliers = Multipliers(float(of_total), reduced, of_rows)
        return replace(solution, value=self._problem.objective(x), multipliers=multipliers)

    def _restricted(self, loss: Loss, support: Indices, min_weight: float) -> Problem:
        """The problem in the entries of `support`, with this loss in them."""
        problem = self._problem
        penalties: list[Penalty] = [
            cost.restrict(support) for cost in problem.find_all(TradingCost)
        ]
        if not problem.is_convex:
            penalties.append(NegativeSquares(self._concavity[support]))
        has_constraints = problem.constraints or min_weight
        constraints = [self._constraints.restrict(support, min_weight)] if has_constraints else []
        domain = replace(problem.domain, dim=support.size)
        return Problem(loss, domain, tuple(penalties), tuple(constraints))

    def _model_of_lagrangian(
        self, solution: Solution, loss_gradient: Array, curvature: hessian.CachedRows
    ) -> LocalModel:
        x = solution.point
        constraints = self._constraints
        gradient = loss_gradient - 2 * self._concavity * x
        binding_rows = np.ones((1, self._dim))
        holdings = rates = np.zeros(self._dim)
        if (multipliers := _multipliers_of(solution)) is None:
            gradient -= gradient[x != 0].mean()
        else:
            gradient += multipliers.total + multipliers.rows @ constraints.rows
            is_binding = (multipliers.rows != 0) | constraints.is_equality
            binding_rows = np.vstack([binding_rows, constraints.rows[is_binding]])
            if (trading := self._problem.trading) is not None:
                holdings = trading.holdings
                rates = trading.rates + multipliers.rows @ trading.rows
        return LocalModel(x, gradient, curvature, binding_rows, self._concavity, holdings, rates)


class QuadraticSupports(NativeSupports):
    """For a quadratic loss. Each support is solved from rows of the Hessian, which are kept."""

    has_exact_model = True

    @cached_property
    def _loss(self) -> Quadratic:
        return hessian.prepare(cast(Quadratic, self._problem.loss), self.entries.total)

    @cached_property
    def _hessian(self) -> hessian.CachedRows:
        return hessian.CachedRows(self._loss, self._dim)

    @cached_property
    def _at_zero(self) -> tuple[float, Array]:
        return self._loss.value_and_gradient(np.zeros(self._dim))

    def _tolerance(self) -> float:
        x = self.relaxed.point
        of_squares = (np.sqrt(np.abs(self._hessian.diagonal)) @ x) ** 2
        of_penalty = self._concavity.max() * self.entries.total**2
        return _ROUNDING * (of_squares + np.abs(self._at_zero[1]) @ x + of_penalty)

    def enumerated(self) -> Solution | None:
        size = self.limit.size
        is_small = (
            self._dim <= _MAX_ENUMERATED_DIM and math.comb(self._dim, size) <= _MAX_ENUMERATED
        )
        if not (self.is_plain and is_small):
            return None
        places = np.array(list(combinations(range(self._dim), size)))
        supports = np.zeros((len(places), self._dim), dtype=bool)
        np.put_along_axis(supports, places, True, axis=1)
        total = self.entries.total
        gram = total * self._hessian.rows(np.arange(self._dim))
        linear = self._at_zero[1]
        points = minimize_each(gram, np.tile(linear, (len(supports), 1)), supports=supports)
        gradients = points @ gram + linear
        values = np.einsum("ij,ij->i", points, gradients + linear) / 2
        levels = np.einsum("ij,ij->i", points, gradients)
        gaps = levels - np.where(supports, gradients, np.inf).min(axis=1)
        x = total * points[values.argmin()]
        value = self._problem.objective(x)
        # Gram matrices lose digits, so only differences are taken from them.
        bound = value + total * float((values - gaps).min() - values.min())
        return Solution(x, value, history=[value], lower_bound=bound)

    def solve_on(self, support: Indices, min_weight: float) -> Solution | None:
        value_at_zero, gradient_at_zero = self._at_zero
        gram = self._hessian.rows(support).take(support, axis=1)
        linear = gradient_at_zero[support]
        multipliers = None
        if self.is_plain:
            total = self.entries.total
            weights = total * minimize_each(total * gram, linear[None])[0]
        else:
            loss = Quadratic(((0.5, Form(gram)),), linear=linear)
            solve = partial(self._minimize, self._restricted(loss, support, min_weight))
            if (found := _unless_infeasible(solve)) is None:
                return None
            weights, multipliers = found
        x = np.bincount(support, weights, self._dim)
        value = value_at_zero + weights @ (gram @ weights / 2 + linear) + self._problem.penalty(x)
        return Solution(x, value, solver_state=multipliers)

    def local_model(self, solution: Solution) -> LocalModel:
        support = np.flatnonzero(solution.point)
        gradient = solution.point[support] @ self._hessian.rows(support) + self._at_zero[1]
        return self._model_of_lagrangian(solution, gradient, self._hessian)

    def _minimize(self, restricted: Problem) -> tuple[Array, Callable[[], Multipliers | None]]:
        if not restricted.is_convex:
            found = self._solve(restricted)
            return found.point, lambda: found.multipliers
        loss = cast(Quadratic, restricted.loss)
        active_set = ActiveSet(restricted)
        weights, _ = active_set.minimize(loss.linear, self.options)
        rule = active_set.multiplier_rule()
        return weights, cache(lambda: rule(loss.gradient(weights))[0])


Answer = TypeVar("Answer")


def _unless_infeasible(solve: Callable[[], Answer]) -> Answer | None:
    try:
        return solve()
    except NoSolution as failure:
        if failure.status != Status.INFEASIBLE:
            raise
        return None


def _multipliers_of(solution: Solution) -> Multipliers | None:
    compute = solution.solver_state
    return compute() if callable(compute) else None
