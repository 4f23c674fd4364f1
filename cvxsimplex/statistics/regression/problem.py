"""A least-squares problem on a domain, with what statistics needs to know about it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix, dense, dense_if_filled
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.domains import SimplexDomain, SpectralDomain
from cvxsimplex.core.operators import Design
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import LeastSquares, Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.solvers.native.supports import QuadraticSupports
from cvxsimplex.solvers.outer.supports.swaps import SwapEstimates
from cvxsimplex.solvers.qp import hessian
from cvxsimplex.solvers.qp.batch_kernel import minimize_each


@dataclass(frozen=True, eq=False)
class Regression:
    """Weights on the simplex, where `risk` is the mean squared residual of `n` observations."""

    risk: Quadratic
    domain: SpectralDomain
    n: float
    options: Options = field(default_factory=Options)

    refit_keeps_frame: ClassVar[bool] = True

    @staticmethod
    def of(X: Matrix, y: Array, weights: Array | None = None, intercept: bool = False) -> Any:
        """With row weights, and with the intercept eliminated by centring."""
        shares = np.full(y.size, 1 / y.size) if weights is None else weights / weights.sum()
        n = y.size if weights is None else 1 / (shares @ shares)  # Kish's effective number
        terms: list[tuple[float, LeastSquares]] = []
        X = dense_if_filled(X)
        if intercept:
            means, y, n = X.T @ shares, y - shares @ y, max(n - 1, 1)
            if sp.issparse(X):  # centring would fill X in; taking off one square does the same
                terms.append((-1.0, LeastSquares(Design(means[None]), np.zeros(1))))
            else:
                X = X - means
        if weights is not None:
            roots = np.sqrt(shares * y.size)
            X = sp.csc_array(sp.diags_array(roots) @ X) if sp.issparse(X) else roots[:, None] * X
            y = roots * y
        terms.insert(0, (1 / y.size, LeastSquares(Design(X), y)))
        return Regression(Quadratic(tuple(terms)), SimplexDomain(X.shape[1]), n)

    @staticmethod
    def split(
        X: Matrix, y: Array, weights: Array | None, intercept: bool, train: Array, test: Array
    ) -> tuple[Any, Any]:
        """The problems on two sets of rows; the second keeps the first one's intercept."""
        own = [None if weights is None else weights[rows] for rows in (train, test)]
        held_X, held_y = X[test], y[test]
        if intercept:
            shares = np.ones(y[train].size) if own[0] is None else own[0]
            held_X = dense(held_X) - X[train].T @ shares / shares.sum()
            held_y = held_y - np.average(y[train], weights=shares)
        return Regression.of(X[train], y[train], own[0], intercept), Regression.of(
            held_X, held_y, own[1]
        )

    @property
    def term(self) -> LeastSquares:
        """The squared residuals, as opposed to a correction for the intercept."""
        term = self.risk.terms[0][1]
        assert isinstance(term, LeastSquares)
        return term

    @property
    def model(self) -> Problem:
        return Problem(self.risk, self.domain)

    @cached_property
    def erm(self) -> Array:
        """The empirical risk minimiser."""
        return NativeSolver(self.options).solve(self.model, finish=False).point

    @cached_property
    def rounding(self) -> float:
        """Risks below this are zero."""
        size = self.risk.value(0 * self.erm)
        return 1e-26 * size + 1e-15 * min(size, self.curvature * self.domain.total**2) + 1e-300

    @cached_property
    def curvature(self) -> float:
        """The risk's typical rise along a unit direction within the domain's plane."""
        dim = self.domain.dim
        squares = hessian.diagonal(hessian.prepare(self.risk, self.domain.total), dim) / 2
        return float(np.median(squares[squares > 0])) if (squares > 0).any() else 0.0

    def noise_level(self, sigma: float) -> float:
        """About the size of ∇risk at the truth: 2σ √(2 log p / n) for columns of unit scale."""
        squares = hessian.diagonal(self.risk, self.domain.dim).mean() / 2
        return 2 * sigma * np.sqrt(2 * np.log(max(self.domain.dim, 2)) * squares / self.n)

    def price(self, size: int) -> float:
        """What the criterion charges for a solution of this size, in units of σ² / n."""
        return 2 * np.log(self.domain.dim) * size

    def degrees_of_freedom(self, point: Array) -> float:
        """The degrees of freedom of the risk minimiser."""
        return self.domain.degrees_of_freedom(self.domain.size(point))

    def on_frame(self, point: Array) -> tuple["Regression", Array, Callable[[Array], Array]]:
        """The problem in the nonzero weights of `point`, those weights, and the way back."""
        support = np.flatnonzero(point)
        own = Regression(
            self.risk.restrict(support), replace(self.domain, dim=support.size), self.n
        )
        return own, point[support], lambda weights: np.bincount(support, weights, point.size)

    def refit(self, points: list[Array]) -> list[Array]:
        """For each point, the least-risk one that is no larger, from its support."""
        union = np.flatnonzero(np.any(points, axis=0))
        total, starts = self.domain.total, np.ascontiguousarray(np.array(points)[:, union])
        starts /= starts.sum(axis=1, keepdims=True)
        risk = hessian.prepare(self.risk.restrict(union), total)
        gram = hessian.whole(risk, union.size) * total
        linears = np.tile(risk.gradient(np.zeros(union.size)), (len(points), 1))
        starts = minimize_each(gram, linears, starts, supports=starts > 0)
        refits = np.zeros((len(points), self.domain.dim))
        refits[:, union] = total * starts
        return list(refits)

    def risks(self, points: list[Any]) -> Array:
        """The risk of each point; infinite for None."""
        found = [x for x in points if x is not None]
        values = iter(self._risks(found) if found else ())
        return np.array([np.inf if x is None else next(values) for x in points])

    def _risks(self, points: list[Array]) -> Array:
        union = np.flatnonzero(np.any(points, axis=0))
        weights, total = np.array(points)[:, union].T, np.zeros(len(points))
        for weight, term in self.risk.terms:
            assert isinstance(term, LeastSquares)
            columns, rows = term.operator.matrix[:, union], max(1, 2**20 // len(points))
            for start in range(0, term.target.size, rows):
                residuals = columns[start : start + rows] @ weights
                residuals -= term.target[start : start + rows, None]
                total += weight * np.einsum("ij,ij->j", residuals, residuals)
        return total

    def best_within(self, size: int) -> Array:
        """The least-risk point that the search finds with at most `size` nonzero weights."""
        model = self.model.plus(MaxSize(size))
        return NativeSolver(self.options).solve(model, finish=False).point

    @property
    def interpolates(self) -> bool:
        """Whether the risk is zero on more than a point, as far as counting can tell."""
        exact = self.risk.value(self.erm) <= self.rounding
        return exact and self.n <= min(
            self.degrees_of_freedom(self.erm) + 1, self.domain.dim - 2, 1000
        )

    def margins(self, point: Array) -> Array:
        """The risk's least rise when a nonzero is dropped, or gives way to one of the minimiser."""
        union = np.flatnonzero(point + self.erm)
        own = point[union]
        problem = Problem(self.risk.restrict(union), replace(self.domain, dim=union.size))
        limit = MaxSize(np.count_nonzero(own))
        solution = Solution(own, 0.0)
        solve = NativeSolver(self.options).solve
        supports = QuadraticSupports(problem, limit, solution, solve, self.options, patience=0)
        changes = SwapEstimates(supports.local_model(solution), supports.entries, limit).exchanges
        return changes[:-1].min(axis=1)

    def simulated(self, point: Array, sigma: float) -> "Regression":
        """The problem with data drawn anew around `point`."""
        (weight, term), *others = self.risk.terms
        assert isinstance(term, LeastSquares)
        noise = np.random.default_rng(0).standard_normal(term.target.size)
        target = term.operator.forward(point) + sigma * np.sqrt(noise.size / self.n) * noise
        return replace(self, risk=Quadratic(((weight, replace(term, target=target)), *others)))

    def key(self, point: Array) -> Any:
        """Points with equal keys have the same refit."""
        return np.flatnonzero(point).tobytes()
