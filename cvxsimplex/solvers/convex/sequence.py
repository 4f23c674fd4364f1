"""What the solvers share that reduce their problem to a sequence of simpler convex ones."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

from cvxsimplex.core.arrays import Array, Coefficients
from cvxsimplex.core.errors import Declined, NoSolution
from cvxsimplex.core.loss_sum import LossSum
from cvxsimplex.core.losses import Loss
from cvxsimplex.core.majorant import CONVEX_PART_ONLY, Majorant
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import ConcavePenalty, EuclideanNorm, TradingCost
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.solvers.convex.base import ProblemSolver

_ROUNDING = 1e-11  # of the terms that the objective sums


class Subproblems:
    """Solves convex problems in turn, each from the last, by the first of `kinds` that can.

    Attributes:
        solver: The one that gave the last solution.
    """

    solver: ProblemSolver

    def __init__(
        self, kinds: Sequence[type[ProblemSolver]], options: Options, near: Array | None
    ) -> None:
        self._kinds = list(kinds)
        self._options = options
        self.last_point = near
        self._has_solver = False

    def solve(self, problem: Problem) -> Solution:
        """The solution, not yet finished.

        Raises:
            Declined: If every solver does, or if the subproblem is unbounded.
            NoSolution: If it is infeasible. Its set holds that of the problem, which so is too.
        """
        reason = "no native solver takes a subproblem"
        for solver in self._solvers_for(problem):
            try:
                solution = solver.minimize(CONVEX_PART_ONLY)
            except Declined as declined:
                reason = str(declined)
                continue
            except NoSolution as failure:
                if failure.status in (Status.USER_LIMIT, Status.INFEASIBLE):
                    raise
                raise Declined("a subproblem has no solution") from None
            self._options.require_time()
            self.solver = solver
            self._has_solver = True
            self.last_point = solution.point
            return solution
        self._has_solver = False
        raise Declined(reason)

    def _solvers_for(self, problem: Problem) -> Iterator[ProblemSolver]:
        kinds = [kind for kind in self._kinds if kind.why_not(problem) is None]
        if self._has_solver and type(self.solver) in kinds and self.solver.adopt(problem):
            yield self.solver
            kinds = kinds[kinds.index(type(self.solver)) + 1 :]
        for kind in kinds:
            yield kind(problem, self._options, self.last_point)


class SequenceSolver(ProblemSolver):
    """Its solutions come finished. Where the problem is not convex, they have no bound."""

    def __init__(self, problem: Problem, options: Options, near: Array | None = None) -> None:
        super().__init__(problem, options)
        self.subproblems = Subproblems(self.inner_kinds(), options, near)

    @classmethod
    @abstractmethod
    def inner_kinds(cls) -> tuple[type[ProblemSolver], ...]:
        """The solvers for its subproblems, in order of preference."""

    @abstractmethod
    def minimize_convex(self, problem: Problem) -> tuple[Solution, float]:
        """A finished solution, and the size of the terms that its value sums."""

    def adopt(self, problem: Problem) -> bool:
        if problem.domain != self.problem.domain:
            return False
        self.problem = problem
        return True

    def minimize(self, majorant: Majorant) -> Solution:
        problem = self.problem
        solution, magnitude = self.minimize_convex(_with_tangent(problem, majorant.linear))
        if not solution.gap <= self.options.tol * magnitude:
            raise Declined(f"{self.description} did not reach full accuracy")
        self.objective_tolerance = _ROUNDING * magnitude
        if problem.is_convex:
            return solution
        x = solution.point
        return Solution(x, problem.objective(x), multipliers=solution.multipliers)


def _with_tangent(problem: Problem, linear: Coefficients) -> Problem:
    if problem.is_convex:
        return problem
    loss = LossSum.of(problem.loss).plus(Quadratic(linear=linear))
    return replace(problem.without(ConcavePenalty), loss=loss.simplest())


def weighted(term: Loss, weight: float, problem: Problem) -> Problem:
    """The problem of minimising term + weight · (a convex problem's objective) over its set.

    The weight goes on the objective, since that is often linear. A solver then keeps its factor.
    """
    loss = LossSum.of(term).plus(LossSum.of(problem.loss).times(weight))
    penalties = [p for p in problem.penalties if isinstance(p, TradingCost | EuclideanNorm)]
    assert len(penalties) == len(problem.penalties)
    scaled = tuple(penalty.times(weight) for penalty in penalties) if weight else ()
    return replace(problem, loss=loss.simplest(), penalties=scaled)
