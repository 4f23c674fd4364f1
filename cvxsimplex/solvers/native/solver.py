"""The choice of a convex solver and an outer method for a `Problem`."""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import GradientBall, MaxSize
from cvxsimplex.core.counts import Counts
from cvxsimplex.core.domains import Domain, SimplexDomain, SpectraplexDomain
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.majorant import CONVEX_PART_ONLY
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import LargestEntry
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.convex.base import ProblemSolver
from cvxsimplex.solvers.convex.dantzig import DantzigSolver
from cvxsimplex.solvers.convex.drawdown import DrawdownSolver
from cvxsimplex.solvers.convex.gradient import GradientSolver
from cvxsimplex.solvers.convex.lagrangian import LagrangianSolver
from cvxsimplex.solvers.convex.limit import LimitSolver
from cvxsimplex.solvers.convex.mixture import MixtureSolver
from cvxsimplex.solvers.convex.newton import NewtonSolver
from cvxsimplex.solvers.convex.norm import NormSolver
from cvxsimplex.solvers.convex.piecewise import PiecewiseSolver
from cvxsimplex.solvers.convex.polytope import PolytopeSolver
from cvxsimplex.solvers.convex.quadratic import DenseQuadraticSolver, QuadraticSolver
from cvxsimplex.solvers.convex.reciprocal import least_cost
from cvxsimplex.solvers.convex.saddle_form import has_cheap_dense_steps
from cvxsimplex.solvers.convex.splitting import SplittingSolver
from cvxsimplex.solvers.native.counting.prover import Prover, has_concave_squares
from cvxsimplex.solvers.native.counting.supports import Solve
from cvxsimplex.solvers.outer import cccp
from cvxsimplex.solvers.outer.branching.tree import Goal
from cvxsimplex.solvers.outer.maximum import Maximum, Screening, best_over_pieces
from cvxsimplex.solvers.outer.rank import RankSearch

# In order of preference. After any `_specialists`, a problem goes to the first that accepts it.
CONVEX_SOLVERS: list[type[ProblemSolver]] = [
    QuadraticSolver,
    DantzigSolver,
    MixtureSolver,
    SplittingSolver,
    LagrangianSolver,
    DrawdownSolver,
    PiecewiseSolver,
    NewtonSolver,
    NormSolver,
    LimitSolver,
    GradientSolver,
]
_LONG_PROJECTION = 500  # entries, from which one sort beats growing an active set


def solver_type(problem: Problem) -> type[ProblemSolver]:
    """The best of the convex solvers that accept a problem; raises `Declined` if none does."""
    reasons = []
    for kind in (*_specialists(problem), *CONVEX_SOLVERS):
        if (reason := kind.why_not(problem)) is None:
            return kind
        if kind.takes(problem.loss) and kind.takes(problem.domain) and kind is not DrawdownSolver:
            reasons.append(reason)  # only a solver that came this near has a reason worth giving
    raise Declined(reasons[0] if reasons else str(reason))


def _specialists(problem: Problem) -> list[type[ProblemSolver]]:
    """Solvers that are the better choice only for a loss without data: linear, or a distance."""
    loss = problem.loss
    if not isinstance(loss, Quadratic) or loss.terms:
        return []
    if loss.is_linear:
        return [PolytopeSolver] if problem.constraints else []
    is_projection = np.isscalar(loss.ridge) and not problem.penalties
    return [GradientSolver] if is_projection and problem.domain.dim > _LONG_PROJECTION else []


def _fallbacks(first: type[ProblemSolver], problem: Problem) -> list[type[ProblemSolver]]:
    """For a problem that its first solver gives up, as when an active set grows dense."""
    kinds: list[type[ProblemSolver]] = [GradientSolver]
    is_vector = isinstance(problem.domain, SimplexDomain)
    if is_vector and isinstance(problem.loss, Quadratic) and has_cheap_dense_steps(problem):
        kinds = [PiecewiseSolver, DenseQuadraticSolver, GradientSolver]
    later = kinds[kinds.index(first) + 1 :] if first in kinds else kinds
    return [kind for kind in later if kind.why_not(problem) is None]


class NativeSolver:
    """Solves one problem, or those along a path, keeping whatever carries over.

    Attributes:
        description: Of the methods that the last solve used.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self.description = ""
        self._solver: ProblemSolver | None = None
        self._last: Array | None = None
        self._last_domain: Domain | None = None

    def solve(
        self,
        problem: Problem,
        start: Array | None = None,
        finish: bool = True,
        goal: Goal | None = None,
    ) -> Solution:
        """Without `finish`, multipliers and bounds may be left out.

        CCCP begins at `start`. A global method needs none, and a search only adds it to its own.
        With a `goal`, branch and bound follows where it applies.

        Raises:
            Declined: If no native method takes all the problem's parts.
        """
        if (limit := problem.find(MaxSize)) is not None:
            if isinstance(problem.domain, SpectraplexDomain):
                return self._within_rank(problem.without(MaxSize), limit, start)
            counts = Counts.at_most(problem.domain.dim, limit.size, limit.min_weight)
            problem = problem.without(MaxSize).plus(counts)
        if (found := problem.find(Counts)) is not None:
            return self._with_counts(problem.without(Counts), found, start, goal)
        if goal is not None and self.options.gap is not None and has_concave_squares(problem):
            local = self.solve(problem, start)
            self.description += ", with branch and bound"
            return Prover(self._inner_solve(), self.options).over_ranges(problem, local, goal)
        if problem.domain != self._last_domain:
            self._last = None
        self._last_domain = problem.domain
        kind = solver_type(problem)
        if (term := problem.find(LargestEntry)) is not None:
            solution = self._by_largest_entry(kind, problem, term)
        else:
            solution = self._by_first_able(kind, problem, start, finish)
        self._last = solution.point
        return solution

    def search(self, unlimited: Problem, counts: Counts, relaxed: Solution) -> Solution:
        """A brief one, given the solution without the counts."""
        prover = Prover(self._inner_solve(), self.options)
        return prover.over_supports(unlimited, counts, relaxed, None, None, patience=0)

    def _inner_solve(self) -> Solve:
        return NativeSolver(
            replace(self.options, starts=1, may_add_starts=False, verbose=False, gap=None)
        ).solve

    def _by_first_able(
        self, kind: type[ProblemSolver], problem: Problem, start: Array | None, finish: bool
    ) -> Solution:
        was_dense = type(self._solver) is PiecewiseSolver
        if was_dense and PiecewiseSolver in _fallbacks(kind, problem):
            kind = PiecewiseSolver
        while True:
            try:
                return self._by_cccp(kind, problem, start, finish)
            except Declined:
                if not (fallbacks := _fallbacks(kind, problem)):
                    raise
                kind = fallbacks[0]

    def _by_cccp(
        self, kind: type[ProblemSolver], problem: Problem, start: Array | None, finish: bool
    ) -> Solution:
        self.description = kind.description
        make_solver = partial(kind, problem, self.options, self._last)
        solver = self._solver
        if solver is None or type(solver) is not kind or not solver.adopt(problem):
            self._solver = solver = make_solver()
        elif not problem.is_convex and start is not None and self._is_last(start):
            ahead = solver.limit_of_steps()  # from the last solution, under the new penalty
            start = start if ahead is None else ahead
        return cccp.minimize(make_solver, start, self.options, solver, finish)

    def _is_last(self, point: Array) -> bool:
        return self._last is not None and np.array_equal(point, self._last)

    def _by_largest_entry(
        self, kind: type[ProblemSolver], problem: Problem, term: LargestEntry
    ) -> Solution:
        if not problem.without(LargestEntry).is_convex:
            raise Declined("an inverse or ℓ∞ norm is mixed with another nonconvex term")
        self.description = "active set, for each possible largest entry"
        solver = kind(problem, self.options)
        dim = problem.domain.dim
        total = problem.domain.total
        entries = sp.eye_array(dim, format="csr")
        maximum = Maximum(entries, np.zeros(dim), term.inverse_weight, term.weight, ceiling=total)
        screening = Screening.none(dim)
        if isinstance(solver, QuadraticSolver):
            screening = _screen_entries(solver, term)
        return best_over_pieces(solver, maximum, screening)

    def _with_counts(
        self, unlimited: Problem, counts: Counts, start: Array | None, goal: Goal | None
    ) -> Solution:
        if unlimited.concavity is None or unlimited.find(GradientBall) is not None:
            raise Declined("a count is mixed with another nonconvex term or a Dantzig set")
        relaxed = self.solve(unlimited, start)
        needs_proof = self.options.gap is not None and not unlimited.is_convex
        if counts.is_met_by(relaxed.point) and not (counts.cost(relaxed.point) or needs_proof):
            return relaxed
        self.description += ", with a search over supports"
        prover = Prover(self._inner_solve(), self.options)
        return prover.over_supports(unlimited, counts, relaxed, start, goal)

    def _within_rank(self, unlimited: Problem, limit: MaxSize, start: Array | None) -> Solution:
        domain = cast(SpectraplexDomain, unlimited.domain)
        relaxed = self.solve(unlimited, start)
        if limit.is_met_by(domain.spectrum(relaxed.point)):
            return relaxed
        self.description += ", with hard thresholding"
        assert self._solver is not None
        descend = partial(_hard_threshold, unlimited, limit.size, relaxed.point, self.options)
        search = RankSearch(descend, domain, limit.size, relaxed, relaxed.point)
        return search.run(self.options, self._solver.objective_tolerance)


def _screen_entries(solver: QuadraticSolver, term: LargestEntry) -> Screening:
    """Bounds from the minimum f* of the convex part, where r is the reduced gradient.

    By convexity f(x) ≥ f* + rⱼ xⱼ. So entry j, as the largest, gives at least f* plus the minimum
    over t of (rⱼ − weight) t + inverse_weight / t. That rules out most entries without a solve.
    """
    problem = solver.problem
    plain = solver.minimize(CONVEX_PART_ONLY)
    x = plain.point
    if plain.status != Status.OPTIMAL:
        return replace(Screening.none(x.size), incumbent=plain)
    multipliers, _ = solver.multipliers(plain, problem.loss.gradient(x))
    # Above a positive floor, xⱼ has less far to go, and the multiplier says less than this.
    has_floor = problem.linear_constraints.lower > 0
    reduced = np.where(has_floor, 0.0, multipliers.reduced_gradient.clip(0))
    in_entry = least_cost(term.inverse_weight, problem.domain.total, reduced - term.weight)
    return Screening(plain, np.lexsort((reduced, -x)), plain.value - term.value(x) + in_entry)


def _hard_threshold(
    problem: Problem, rank: int, near: Array, options: Options, start: Array
) -> Solution:
    solver = (LagrangianSolver if problem.constraints else GradientSolver)(problem, options, near)
    return solver.finish(solver.minimize_within_size(rank, start))
