"""What the methods share in building a path of candidates."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.solvers.outer.path import ParametricProblem, View
from cvxsimplex.statistics.regression.problem import Regression

_ROUGH_TOLERANCE = 1e-5
_SIZE_GROWTH = 0.02  # from one size to the next, in the tail of a grid


def over_models(
    problem: Regression, model_at: Callable[[float], Problem], is_rough: bool = False
) -> ParametricProblem:
    """Solve the model for each λ, starting from the solution before."""
    options = problem.options
    if is_rough and isinstance(problem.domain, SpectraplexDomain):  # a vector's solves are exact
        options = replace(options, is_rough=True, tol=max(options.tol, _ROUGH_TOLERANCE))
    solver = NativeSolver(replace(options, verbose=False))

    def solve(lam: float, start: Array | None) -> Solution:
        return solver.solve(model_at(lam), start, finish=False)

    return _parametric(problem, solve, "λ")


def over_solutions(
    problem: Regression, solution_at: Callable[[float], Solution], name: str
) -> ParametricProblem:
    """For a method that takes no start. `name` is that of its parameter."""
    return _parametric(problem, lambda value, _start: solution_at(value), name)


def over_points(
    problem: Regression, point_at: Callable[[float], Array], name: str
) -> ParametricProblem:
    """The same for a method that gives only a point, whose objective is then its risk."""

    def solution_at(value: float) -> Solution:
        point = point_at(value)
        return Solution(point, problem.risk.value(point))

    return over_solutions(problem, solution_at, name)


def _parametric(
    problem: Regression, solve: Callable[[float, Array | None], Solution], name: str
) -> ParametricProblem:
    def view(point: Array) -> View:
        return View(point, problem.domain.spectrum(point))

    blank = View(np.full_like(problem.erm, np.nan), np.full(problem.domain.dim, np.nan))
    return ParametricProblem(solve, view, blank, name, verbose=problem.options.verbose)


def size_grid(largest: int, dense_up_to: int, growth: float = _SIZE_GROWTH) -> Array:
    """Every size up to a point, and from there steps of about `growth`."""
    last_dense = min(dense_up_to, largest)
    count = int(np.log(max(largest / dense_up_to, 1)) / growth) + 2
    tail = np.geomspace(last_dense, largest, count).round().astype(int)
    return np.union1d(np.arange(1, last_dense + 1), tail)
