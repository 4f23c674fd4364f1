"""No solver can drop a part of a problem."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

import cvxsimplex as cs
from cvxsimplex.core.constraints import LinearConstraints
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.majorant import Majorant, Reciprocal
from cvxsimplex.core.operators import Design
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import ConcavePenalty, Penalty
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic, mean_squares
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.convex.base import ProblemSolver
from cvxsimplex.solvers.convex.gradient import GradientSolver
from cvxsimplex.solvers.convex.gradient_rows import GradientRows
from cvxsimplex.solvers.convex.quadratic import QuadraticSolver
from cvxsimplex.solvers.native.solver import CONVEX_SOLVERS, NativeSolver

A = np.array([0.5, 0.4, 0.1])
LOSS = mean_squares(Design(np.eye(3)), A)
PLAIN = Problem(LOSS, SimplexDomain(3))


class UnknownPenalty(Penalty):
    def value(self, x):
        return x[0] ** 3


class UnknownConstraint:
    pass


@pytest.mark.parametrize("part", [UnknownPenalty(), UnknownConstraint()])
def test_an_unknown_part_is_declined_by_every_solver(part):
    problem = PLAIN.plus(part)
    for kind in CONVEX_SOLVERS:
        with pytest.raises(Declined):
            kind(problem, Options())
    with pytest.raises(Declined, match=type(part).__name__):
        NativeSolver(Options()).solve(problem)


def test_a_subclass_of_the_simplex_is_not_solved_as_one():
    class FirstIsZero(SimplexDomain):
        def project(self, x, max_size=None):
            return np.append(0.0, cs.project_simplex(x[1:]))

        def decompose(self, x):
            return np.append(-1e3, x[1:]), None

        def linear_minimum(self, gradient):
            return gradient[1:].min()

    problem = Problem(LOSS, FirstIsZero(3))
    assert "FirstIsZero" in QuadraticSolver.why_not(problem)
    solution = NativeSolver(Options()).solve(problem, finish=False)
    np.testing.assert_allclose(solution.point, [0, 0.65, 0.35], atol=1e-6)


def test_a_new_solver_needs_only_its_parts_and_a_step(monkeypatch):
    class Denoiser(ProblemSolver):
        description = "one projection"
        accepts = (Quadratic, SimplexDomain, ConcavePenalty)

        def minimize(self, majorant):
            loss = self.problem.loss
            x = cs.project_simplex(-(loss.linear + majorant.linear) / (2 * loss.ridge))
            return Solution(x, self.problem.objective(x))

    monkeypatch.setattr("cvxsimplex.solvers.native.solver.CONVEX_SOLVERS", [Denoiser])
    x = cp.Variable(3)
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(x - A) + cp.sum(cp.minimum(x, 0.15))), [cs.Simplex(x)]
    )
    assert cs.solve(problem, starts=2).route == "native (one projection)"
    np.testing.assert_allclose(x.value, [0.55, 0.45, 0], atol=1e-6)


def test_a_gradient_solver_takes_no_rows():
    capped = LinearConstraints.none(3).with_rows(np.eye(3)[:1], [-np.inf], [0.2])
    assert "LinearConstraints" in GradientSolver.why_not(PLAIN.plus(capped))


@given(st.integers(0, 10**6), st.sampled_from([1e-3, 0.1, 10]), st.booleans())
def test_the_multiplier_search_against_a_conic_solver(seed, weight, is_linear):
    rng = np.random.default_rng(seed)
    X, y, (linear, direction) = rng.normal(size=(4, 6)), rng.normal(size=4), rng.random((2, 6))
    loss = Quadratic() if is_linear else mean_squares(Design(X), y)
    solver = QuadraticSolver(Problem(loss, SimplexDomain(6)), Options())
    offset = -direction.mean()
    majorant = Majorant(linear, (Reciprocal(weight, direction, offset, typical=1.0),))
    found = solver.minimize_with_bound(majorant, np.inf)

    x = cp.Variable(6, nonneg=True)
    objective = linear @ x + weight * cp.inv_pos(direction @ x + offset)
    objective += 0 if is_linear else cp.sum_squares(X @ x - y) / 4
    expected = cp.Problem(cp.Minimize(objective), [cp.sum(x) == 1]).solve(solver="CLARABEL")
    x.value = found.point
    assert [objective.value, found.lower_bound] == pytest.approx([expected] * 2, rel=1e-5)


@given(st.integers(0, 10**6), st.sampled_from([1e-6, 1, 1e6]))
def test_the_least_radius_against_the_whole_linear_programme(seed, unit):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(40, 60)), rng.normal(size=40)
    H, c, ones = 2 * X.T @ X / 40, -2 * X.T @ y / 40, np.ones((60, 1))
    cost = np.append(np.zeros(60), 1.0)
    expected = linprog(cost, np.block([[H, -ones], [-H, -ones]]), np.append(-c, c), [1 - cost], [1])
    rows = GradientRows(mean_squares(Design(unit * X), unit * y), SimplexDomain(60), Options())
    assert rows.least_radius[0] == pytest.approx(unit**2 * expected.fun, rel=1e-7)
