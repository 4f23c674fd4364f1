"""A least-squares problem on a domain, with what statistics needs to know about it."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices, Matrix, dense, dense_if_filled
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.counts import Counts
from cvxsimplex.core.domains import SimplexDomain, SpectralDomain
from cvxsimplex.core.operators import Design
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import LeastSquares, Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.native.counting.quadratic import QuadraticSupports
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.solvers.outer.supports.swaps import SwapEstimates
from cvxsimplex.solvers.qp import hessian
from cvxsimplex.solvers.qp.batch_kernel import minimize_each
from cvxsimplex.statistics.rows import effective_count, row_shares

# The three parts of the risk that counts as zero.
_RESIDUAL_ROUNDING = 1e-26  # of the mean square of y
_SOLVER_ROUNDING = 1e-15  # of that or of the risk's rise across the domain, whichever is less
_TINY = 1e-300  # keeps its logarithm finite

_RESIDUALS_PER_BLOCK = 2**20  # held at once, when many points are scored
_MAX_INTERPOLATED_ROWS = 1000  # with more, an exact fit is taken to be the only one


@dataclass(frozen=True, eq=False)
class Face:
    """The points that have the support, or the eigenvectors, of one point.

    Attributes:
        problem: The regression in their weights, which lie on a simplex.
        weights: Those of the one point; all positive.
        lift: From such weights to a point of the whole domain.
    """

    problem: "Regression"
    weights: Array
    lift: Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Regression:
    """Weights on the simplex, where `risk` is the mean squared residual of `n` observations."""

    risk: Quadratic
    domain: SpectralDomain
    n: float
    options: Options = field(default_factory=Options)

    @staticmethod
    def of(
        X: Matrix, y: Array, weights: Array | None = None, intercept: bool = False
    ) -> "Regression":
        """With row weights, and with the intercept eliminated by centring."""
        shares = row_shares(weights, y.size)
        n = y.size if weights is None else effective_count(shares)
        X = dense_if_filled(X)
        corrections = []
        if intercept:
            means = X.T @ shares
            y = y - shares @ y
            n = max(n - 1, 1)
            if sp.issparse(X):  # centring would fill X in; taking off one square does the same
                corrections.append((-1.0, LeastSquares(Design(means[None]), np.zeros(1))))
            else:
                X = X - means
        design = Design(X)
        if weights is not None:
            roots = np.sqrt(shares * y.size)
            design = design.with_rows_scaled(roots)
            y = roots * y
        risk = Quadratic(((1 / y.size, LeastSquares(design, y)), *corrections))
        return Regression(risk, SimplexDomain(X.shape[1]), n)

    @staticmethod
    def split(
        X: Matrix, y: Array, weights: Array | None, intercept: bool, train: Indices, test: Indices
    ) -> tuple["Regression", "Regression"]:
        """The problems on two sets of rows; the second keeps the first one's intercept."""
        train_weights = None if weights is None else weights[train]
        test_weights = None if weights is None else weights[test]
        test_X = X[test]
        test_y = y[test]
        if intercept:
            shares = np.ones(y[train].size) if train_weights is None else train_weights
            test_X = dense(test_X) - X[train].T @ shares / shares.sum()
            test_y = test_y - np.average(y[train], weights=shares)
        training = Regression.of(X[train], y[train], train_weights, intercept)
        return training, Regression.of(test_X, test_y, test_weights)

    @property
    def term(self) -> LeastSquares:
        """The squared residuals, as opposed to a correction for the intercept."""
        _, term = self.risk.terms[0]
        assert isinstance(term, LeastSquares)
        return term

    @property
    def model(self) -> Problem:
        return Problem(self.risk, self.domain)

    @cached_property
    def erm(self) -> Array:
        """The empirical risk minimiser β̂."""
        return NativeSolver(self.options).solve(self.model, finish=False).point

    @cached_property
    def least_risk(self) -> float:
        """R(β̂)."""
        return self.risk.value(self.erm)

    @cached_property
    def rounding(self) -> float:
        """Risks below this are zero."""
        risk_at_zero = self.risk.value(0 * self.erm)
        rise = self.curvature * self.domain.total**2
        in_residuals = _RESIDUAL_ROUNDING * risk_at_zero
        return in_residuals + _SOLVER_ROUNDING * min(risk_at_zero, rise) + _TINY

    @cached_property
    def curvature(self) -> float:
        """The risk's typical rise along a unit direction within the domain's plane."""
        risk = hessian.prepare(self.risk, self.domain.total)
        rises = hessian.diagonal(risk, self.domain.dim) / 2
        positive = rises[rises > 0]
        return float(np.median(positive)) if positive.size else 0.0

    def noise_level(self, sigma: float) -> float:
        """About the size of ∇risk at the truth: 2σ √(2 log p / n) for columns of unit scale."""
        mean_square = hessian.diagonal(self.risk, self.domain.dim).mean() / 2
        log_p = np.log(max(self.domain.dim, 2))
        return 2 * sigma * np.sqrt(2 * log_p * mean_square / self.n)

    def penalty(self, size: int) -> float:
        """The criterion's penalty for a solution of this size, in units of σ² / n."""
        return 2 * np.log(self.domain.dim) * size

    def degrees_of_freedom(self, point: Array) -> float:
        """The degrees of freedom of the risk minimiser."""
        return self.n_parameters(point)

    def n_parameters(self, point: Array) -> int:
        """The number of free parameters of the points that have this one's size."""
        return self.domain.degrees_of_freedom(self.domain.size(point))

    def face_of(self, point: Array) -> Face:
        """The problem in the nonzero weights of `point`."""
        support = np.flatnonzero(point)
        domain = replace(self.domain, dim=support.size)
        problem = Regression(self.risk.restrict(support), domain, self.n)

        def lift(weights: Array) -> Array:
            return np.bincount(support, weights, point.size)

        return Face(problem, point[support], lift)

    def refit(self, points: list[Array]) -> list[Array]:
        """For each point, the least-risk one that is no larger, from its support."""
        union = np.flatnonzero(np.any(points, axis=0))
        total = self.domain.total
        starts = np.ascontiguousarray(np.array(points)[:, union])
        starts /= starts.sum(axis=1, keepdims=True)  # the kernel's weights sum to one
        risk = hessian.prepare(self.risk.restrict(union), total)
        gram = hessian.whole(risk, union.size) * total
        linear_terms = np.tile(risk.gradient(np.zeros(union.size)), (len(points), 1))
        minimisers = minimize_each(gram, linear_terms, starts, supports=starts > 0)
        refits = np.zeros((len(points), self.domain.dim))
        refits[:, union] = total * minimisers
        return list(refits)

    def refit_key(self, point: Array) -> Hashable:
        """Points with equal keys have the same refit."""
        return np.flatnonzero(point).tobytes()

    def risks(self, points: Sequence[Array | None]) -> Array:
        """The risk of each point; infinite for None."""
        risks = np.full(len(points), np.inf)
        present = [point for point in points if point is not None]
        if present:
            risks[[point is not None for point in points]] = self._risks(present)
        return risks

    def _risks(self, points: list[Array]) -> Array:
        """In one pass over the columns that any of the points uses."""
        union = np.flatnonzero(np.any(points, axis=0))
        weights = np.array(points)[:, union].T
        block_size = max(1, _RESIDUALS_PER_BLOCK // len(points))
        risks = np.zeros(len(points))
        for factor, term in self.risk.terms:
            assert isinstance(term, LeastSquares)
            columns = term.design.matrix[:, union]
            for start in range(0, term.target.size, block_size):
                rows = slice(start, start + block_size)
                residuals = columns[rows] @ weights
                residuals -= term.target[rows, None]
                risks += factor * np.einsum("ij,ij->j", residuals, residuals)
        return risks

    def best_within(self, size: int) -> Array:
        """The least-risk point that the search finds with at most `size` nonzero weights."""
        model = self.model.plus(MaxSize(size))
        return NativeSolver(self.options).solve(model, finish=False).point

    @property
    def interpolates(self) -> bool:
        """Whether the risk is zero on more than a point, as far as counting can tell."""
        if self.least_risk > self.rounding:
            return False
        n_weights = self.degrees_of_freedom(self.erm) + 1
        return self.n <= min(n_weights, self.domain.dim - 2, _MAX_INTERPOLATED_ROWS)

    def margins(self, point: Array) -> Array:
        """The risk's least rise when a nonzero is dropped, or gives way to one of the minimiser."""
        union = np.flatnonzero(point + self.erm)
        problem = Problem(self.risk.restrict(union), replace(self.domain, dim=union.size))
        solution = Solution(point[union], 0.0)
        counts = Counts.at_most(union.size, int(np.count_nonzero(solution.point)))
        solve = NativeSolver(self.options).solve
        supports = QuadraticSupports(problem, counts, solution, solve, self.options, patience=0)
        changes = SwapEstimates(supports.local_model(solution), supports).exchanges
        return changes[:-1].min(axis=1)  # the last row only adds

    def simulated(self, point: Array, sigma: float) -> "Regression":
        """The problem with data drawn anew around `point`."""
        (factor, _), *corrections = self.risk.terms
        noise = np.random.default_rng(0).standard_normal(self.term.target.size)
        target = self.term.operator.forward(point) + sigma * np.sqrt(noise.size / self.n) * noise
        term = replace(self.term, target=target)
        return replace(self, risk=Quadratic(((factor, term), *corrections)))
