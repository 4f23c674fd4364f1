"""The conic step's savings must not change its answers."""

import cvxpy as cp
import numpy as np
import pytest
from references import assert_on_simplex, assert_stationary, regression
from scipy.optimize import linprog

import cvxsimplex as cs


def least_absolute(X, y, weights, floor=None):
    """The minimum on the simplex by SciPy's simplex method; `floor` is (row, its least value)."""
    n, p = X.shape
    equalities = np.block([[X, np.eye(n), -np.eye(n)], [np.ones(p), np.zeros(2 * n)]])
    more = floor and {"A_ub": [np.append(-floor[0], np.zeros(2 * n))], "b_ub": [-floor[1]]}
    cost = np.concatenate([np.zeros(p), weights, weights])
    return linprog(cost, A_eq=equalities, b_eq=np.append(y, 1), **more or {}).fun


@pytest.mark.parametrize("p", [20, 1000])
@pytest.mark.parametrize("scale", [1e-6, 1.0, 1e6])
@pytest.mark.parametrize("weighted", [False, True])
def test_absolute_loss(p, scale, weighted):
    (X, y, _), x = regression(p, 40, p, noise=1.0), cp.Variable(p)
    weights, residual = np.linspace(1, 1 + weighted, 40), (scale * X) @ x - scale * y
    loss = weights @ cp.abs(residual) if weighted else cp.norm1(residual)
    result = cs.solve(cp.Problem(cp.Minimize(loss), [cs.Simplex(x)]))
    assert result.certified
    assert result.value == pytest.approx(scale * least_absolute(X, y, weights), rel=1e-8)
    assert np.count_nonzero(x.value) <= 41
    assert_on_simplex(x.value)


def test_a_constraint_that_only_one_of_many_columns_can_meet():
    (X, y, _), x = regression(0, 40, 1000, noise=1.0), cp.Variable(1000)
    row = np.where(np.arange(1000) == 7, 1.0, 0.01)
    problem = cp.Problem(cp.Minimize(cp.norm1(X @ x - y)), [cs.Simplex(x), row @ x >= 0.5])
    assert cs.solve(problem).value == pytest.approx(least_absolute(X, y, np.ones(40), (row, 0.5)))
    impossible = cp.Problem(problem.objective, [cs.Simplex(x), row @ x >= 2])
    assert cs.solve(impossible).status == "infeasible"


@pytest.mark.parametrize("lam", [0.0, 0.5])
def test_multipliers_of_columns_that_the_solver_never_saw(lam):
    (X, y, _), x = regression(1, 40, 1000, noise=1.0), cp.Variable(1000)
    simplex, loss = cs.Simplex(x), cp.sum(cp.huber(X @ x - y, 0.5))
    cs.solve(cp.Problem(cp.Minimize(loss + lam * cs.neg_l2(x)), [simplex]))
    gradient = 2 * X.T @ np.clip(X @ x.value - y, -0.5, 0.5) - 2 * lam * x.value
    assert_stationary(x.value, gradient, 1e-5)
    np.testing.assert_allclose(simplex.nonneg_dual, gradient + simplex.sum_dual, atol=1e-3)


@pytest.mark.parametrize("kind", ["symmetric", "hermitian", "complex", "diag"])
def test_the_slope_reaches_each_kind_of_variable(kind):
    """The farthest point of a ball about 0 from a point C is −C / ‖C‖."""
    C = np.array([[1, 2 + 1j], [2 - 1j, -3]])
    C = {"symmetric": C.real, "hermitian": C, "complex": C + 1j, "diag": np.diag([1.0, -3])}[kind]
    B, t = cp.Variable((2, 2), **{kind: True}), cp.Variable()
    objective = cp.Maximize(cp.sum_squares(B - C) + t)
    result = cs.solve(cp.Problem(objective, [t <= 2, cp.norm(B, "fro") <= 1]))
    assert result.value == pytest.approx((np.linalg.norm(C) + 1) ** 2 + 2)
