"""The proximal Newton method, for a loss with smooth links: logistic, Poisson, log-likelihood.

With s the sum of the links and h the rest of the objective, each step solves exactly

    z = argmin over the set of  ∇s(x) · (z − x) + ½ (z − x)ᵀ ∇²s(x) (z − x) + h(z),

and moves from x toward z as far as Armijo's rule allows. The last z is the answer, so it has exact
zeros. Its duality gap is that of the last subproblem, under the true gradient of s at z.
"""

import math
from dataclasses import replace

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import LinearConstraints
from cvxsimplex.core.domains import SimplexDomain, WholeSpace
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.loss_sum import LossSum
from cvxsimplex.core.losses import Composite
from cvxsimplex.core.penalties import ConcavePenalty, TradingCost
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.convex.base import CLEAR_GAIN, ProblemSolver
from cvxsimplex.solvers.convex.piecewise import PiecewiseSolver
from cvxsimplex.solvers.convex.quadratic import QuadraticSolver
from cvxsimplex.solvers.convex.sequence import SequenceSolver

_MAX_STEPS = 50
_ARMIJO = 0.1  # the share of the predicted fall that a step must achieve
_MAX_HALVINGS = 30
_CONVERGED = 1e-11  # a predicted fall, relative to the terms; the gap after that step is as small


class NewtonSolver(SequenceSolver):
    description = "Newton's method"
    accepts = (
        LossSum,
        Composite,
        SimplexDomain,
        WholeSpace,
        ConcavePenalty,
        TradingCost,
        LinearConstraints,
    )

    @classmethod
    def inner_kinds(cls) -> tuple[type[ProblemSolver], ...]:
        return QuadraticSolver, PiecewiseSolver

    def minimize_convex(self, problem: Problem) -> tuple[Solution, float]:
        loss = LossSum.of(problem.loss)
        links = LossSum(loss.links)
        x = self._start(problem, links)
        is_feasible = isinstance(problem.domain, SimplexDomain) and not problem.constraints
        for _ in range(_MAX_STEPS):
            model = _taylor_expansion(links, x)
            subproblem = replace(problem, loss=replace(loss, links=()).plus(model).simplest())
            solution = self.subproblems.solve(subproblem)
            z = solution.point
            if not is_feasible:
                # Until then the objective is no guide. Half a step stays off a pole that z is on.
                is_feasible = math.isfinite(links.value(z))
                x = z if is_feasible else (x + z) / 2
                if not math.isfinite(links.value(x)):
                    break
                continue
            value = problem.objective(x)
            of_links, gradient = links.value_and_gradient(x)
            of_rest = loss.without_links.value(z) + problem.penalty(z)
            fall = value - (of_links + gradient @ (z - x) + of_rest)
            magnitude = abs(value) + sum(link.magnitude(x) for link in loss.links)
            noise = CLEAR_GAIN * self.subproblems.solver.objective_tolerance
            if fall <= max(_CONVERGED * magnitude, noise) and math.isfinite(links.value(z)):
                if not all(link.is_in_domain(z) for link in loss.links):
                    raise Declined("a row of weight zero has left its logarithm's domain")
                error = links.gradient(z) - model.gradient(z)
                return self._finished(problem, subproblem, solution, error), magnitude
            x = _line_search(problem, x, z, value, fall)
        raise Declined("Newton's method did not converge")

    def _start(self, problem: Problem, links: LossSum) -> Array:
        """A point where the loss is finite: the last solution, or one in the middle of the set."""
        domain = problem.domain
        starts = [np.full(domain.dim, domain.total / domain.dim)]
        if isinstance(domain, WholeSpace):  # an intercept or a slope may have any units
            is_weight = problem.linear_constraints.lower >= 0
            starts.insert(0, np.where(is_weight, starts[0], 0.0))
        if (last := self.subproblems.last_point) is not None:
            starts.insert(0, last)
        for start in starts:
            if math.isfinite(links.value(start)):
                return start
        raise Declined("Newton's method has no start at which the loss is finite")

    def _finished(
        self, problem: Problem, subproblem: Problem, solution: Solution, gradient_error: Array
    ) -> Solution:
        solver = self.subproblems.solver
        corrected = LossSum.of(subproblem.loss).plus(Quadratic(linear=gradient_error))
        has_adopted = solver.adopt(replace(subproblem, loss=corrected.simplest()))
        assert has_adopted, "only the linear term has changed"
        finished = solver.finish(solution)
        value = problem.objective(solution.point)
        return replace(finished, value=value, lower_bound=value - finished.gap)


def _taylor_expansion(links: LossSum, x: Array) -> Quadratic:
    """With its constant, since a subproblem's tolerance is relative to its value."""
    model = links.quadratic_model(x)
    return model.plus(Quadratic(constant=links.value(x) - model.value(x)))


def _line_search(problem: Problem, x: Array, z: Array, value: float, fall: float) -> Array:
    trial = z
    for _ in range(_MAX_HALVINGS):
        if problem.objective(trial) <= value - _ARMIJO * fall:
            return trial
        trial = (x + trial) / 2
        fall /= 2
    raise Declined("Newton's method found no way down")
