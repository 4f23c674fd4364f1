"""The solver for the log-likelihood of a mixture, with only linear or concave terms beside it."""

from dataclasses import replace
from typing import cast

import numpy as np

from cvxsimplex.core.arrays import Array, Matrix, inner
from cvxsimplex.core.curves import Log
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.errors import LimitWarning, warn
from cvxsimplex.core.losses import Composite
from cvxsimplex.core.majorant import Majorant
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import ConcavePenalty
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.solution import Multipliers, Solution
from cvxsimplex.solvers.convex.base import ProblemSolver
from cvxsimplex.solvers.convex.mixture_newton import MixtureNewton
from cvxsimplex.solvers.convex.mixture_rows import MixtureRows

_AIM = 0.01  # of the tolerance; Newton's last steps are cheap, and CCCP compares their values
_LINEAR_SHARE = 1e-6  # of the linear term's spread, which adds to the gap's scale of one
_ROUNDING = 1e-13


class MixtureSolver(ProblemSolver):
    description = "Newton steps on a working set of components"
    accepts = (Composite, SimplexDomain, ConcavePenalty)

    def __init__(self, problem: Problem, options: Options, near: Array | None = None) -> None:
        super().__init__(problem, options)
        rows = MixtureRows.checked(self.loss.design.matrix, -self.loss.weights, "the likelihoods")
        self._newton = MixtureNewton(rows)

    @classmethod
    def why_not(cls, problem: Problem) -> str | None:
        loss = problem.loss
        if not isinstance(loss, Composite) or loss.link != Log() or np.any(loss.offset):
            return "the loss is no log-likelihood of a mixture"
        if not loss.rest.is_linear:
            return "a log-likelihood has curved terms beside it"
        return super().why_not(problem)

    @property
    def loss(self) -> Composite:
        return cast(Composite, self.problem.loss)

    def adopt(self, problem: Problem) -> bool:
        new = cast(Composite, problem.loss)
        has_same_rows = new.design.matrix is self.loss.design.matrix
        if not (has_same_rows and np.array_equal(new.weights, self.loss.weights)):
            return False
        self.problem = problem
        return True

    def minimize(self, majorant: Majorant) -> Solution:
        domain = self.problem.domain
        n_observations = -self.loss.weights.sum()
        linear = (self.loss.rest.linear + majorant.linear) * domain.total / n_observations
        linear = np.broadcast_to(linear, domain.dim)
        tol = self.options.tol * (1 + _LINEAR_SHARE * np.ptp(linear))
        x = domain.total * self._newton.minimize(linear, _AIM * tol, self.options)
        value = self.problem.objective(x)
        self.objective_tolerance = _ROUNDING * (n_observations + abs(value))
        return Solution(x, value, self.options.status(self._newton.gap <= tol))

    def finish(self, solution: Solution) -> Solution:
        domain = self.problem.domain
        x = solution.point
        gradient = self.loss.gradient(x) + self.problem.concave_gradient(x)
        level = gradient @ x / domain.total
        multipliers = Multipliers(-level, np.where(x > 0, 0.0, gradient - level))
        gap = inner(gradient, x) - domain.linear_minimum(gradient)
        return self.with_gap(replace(solution, multipliers=multipliers), gap)


def likeliest_weights(
    L: Matrix, row_weights: Array, tol: float, start: Array | None = None, verbose: bool = False
) -> Array:
    """argmax Σ row_weights · log(L x) on the unit simplex. It warns if the gap stays over `tol`."""
    newton = MixtureNewton(MixtureRows.checked(L, row_weights, "likelihoods"))
    if start is not None:
        newton.start_from(np.flatnonzero(start), start[start > 0] / start.sum())
    weights = newton.minimize(np.zeros(L.shape[1]), tol, Options(verbose=verbose))
    if not newton.gap <= tol:
        warn(f"The duality gap stopped at {newton.gap:.2g}, above tol.", LimitWarning)
    return weights
