"""The conic step's savings must not change its answers."""

import cvxpy as cp
import numpy as np
import pytest
from references import A, assert_on_simplex, assert_stationary, regression
from scipy.optimize import linprog

import cvxsimplex as cs
from cvxsimplex.check.verdict import Check
from cvxsimplex.model.statement import Statement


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


RETURNS = 0.02 * np.random.default_rng(0).standard_normal((60, 12))
COVARIANCE = np.cov(RETURNS.T)


@pytest.mark.parametrize("weight", [1e2, 1e4, 1e6])
def test_a_heavy_penalty_does_not_drown_the_rest(weight):
    x = cp.Variable(12)
    objective = cp.quad_form(x, COVARIANCE) + weight * cp.square(cp.sum(x) - 1)
    result = cs.solve(cp.Problem(cp.Minimize(objective)))
    exact = 1 / (np.linalg.inv(COVARIANCE).sum() + 1 / weight)
    assert result.value == pytest.approx(exact, rel=1e-6) and result.certified
    assert result.bound <= exact * (1 + 1e-9)


@pytest.mark.parametrize("weight", [1e4, 1e9])
def test_an_exact_penalty_equals_its_constraint(weight):
    x = cp.Variable(12)
    risk, tie = cp.quad_form(x, COVARIANCE), x[0] - 2 * x[1]
    exact = cs.solve(cp.Problem(cp.Minimize(risk), [cs.Simplex(x), tie == 0])).value
    penalised = cp.Problem(cp.Minimize(risk + weight * cp.abs(tie)), [cs.Simplex(x)])
    assert cs.solve(penalised).value == pytest.approx(exact, rel=1e-2 if weight > 1e6 else 1e-6)


@pytest.mark.parametrize("huge", [1e6, 1e9, 1e12])
def test_a_loose_limit_or_a_steep_slope_sets_no_scale(huge):
    x, t = cp.Variable(3), cp.Variable()
    for objective, constraints, exact in [
        (cp.norm(x - A) + t, [cs.Simplex(x), t >= 0, t <= huge], 0.1 / 3**0.5),
        (cp.exp(t) - 2 * t, [cp.abs(t) <= huge], 2 - 2 * np.log(2)),
        (cp.inv_pos(t) + huge * t, [], 2 * huge**0.5),
        (cp.sum_squares(x) / 2 - cp.sum(cp.log(x)), [x <= huge], 1.5),
    ]:
        result = cs.solve(cp.Problem(cp.Minimize(objective), constraints))
        assert result.value == pytest.approx(exact, rel=1e-6) and result.status == "optimal"
        assert result.bound <= exact * (1 + 1e-9)


@pytest.mark.parametrize("seed", range(3))
def test_a_path_over_a_limit_on_risk(seed):
    returns = 0.02 * np.random.default_rng(seed).standard_normal((100, 12))
    x, limit, C, mean = cp.Variable(12), cp.Parameter(), np.cov(returns.T), returns.mean(axis=0)
    problem = cp.Problem(cp.Maximize(mean @ x), [cs.Simplex(x), cp.quad_form(x, C) <= limit])
    path = cs.path(problem, limit)
    np.testing.assert_allclose([w @ C @ w for w in path.solutions], path.values, rtol=1e-4)
    assert path.objectives[-1] == pytest.approx(mean.max(), rel=1e-4)


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
def test_inv_linf_with_a_weight_held_at_zero(solver):
    x, t = cp.Variable(3), np.linspace(0.5, 1, 100_001)
    problem = cp.Problem(
        cp.Minimize(cp.norm(x - A) + 0.3 * cs.inv_linf(x)), [cs.Simplex(x), x[0] == 0]
    )
    exact = np.min(np.sqrt(0.25 + (t - 0.3) ** 2 + (0.9 - t) ** 2) + 0.3 / t)
    result = cs.solve(problem, solver=solver)
    assert result.value == pytest.approx(exact) and result.certified


@pytest.mark.filterwarnings("ignore:The status is optimal_inaccurate")
@pytest.mark.parametrize("seed", range(6))
def test_an_exact_fit_among_nearly_equal_columns(seed):
    rng, x = np.random.default_rng(seed), cp.Variable(1000)
    X = 0.02 * rng.standard_normal((30, 1000)) + rng.standard_normal((30, 1))
    loss = cp.norm(X @ x - X[:, :3].mean(axis=1))
    assert cs.solve(cp.Problem(cp.Minimize(loss), [cs.Simplex(x)])).value < 1e-6


def test_descent_leaves_a_flat_piece_and_a_pole():
    x = cp.Variable(3)
    flat = cp.Problem(cp.Maximize(cp.sum(cp.pos(x - 0.5))), [cs.Simplex(x)])
    assert cs.solve(flat).value == pytest.approx(0.5)
    pole = cp.Problem(cp.Minimize(cp.sum(cp.log(x))), [cs.Simplex(x)])
    assert cs.solve(pole).status == "unbounded"


def test_a_limit_on_the_inverse_norm():
    x = cp.Variable(3)
    cs.solve(cp.Problem(cp.Minimize(cp.sum_squares(x - A)), [cs.Simplex(x), cs.inv_l2(x) <= 1.5]))
    np.testing.assert_allclose(x.value, [0.5 + 12**-0.5, 0.5 - 12**-0.5, 0], atol=1e-5)


def test_many_cones_on_one_matrix_go_to_scs():
    samples = np.random.default_rng(0).standard_normal((30, 20))
    C = cp.Variable((20, 20), PSD=True)
    objective = cp.trace(C) + sum(cp.matrix_frac(sample, C) for sample in samples)
    result = cs.solve(cp.Problem(cp.Minimize(objective)))
    assert result.route.startswith("conic (SCS)")
    assert result.value == pytest.approx(2 * np.linalg.norm(samples, "nuc"), rel=1e-6)


def test_a_singular_start_is_outside_the_domain_of_an_inverse():
    C = cp.Variable((2, 2), PSD=True)
    problem = cp.Problem(cp.Minimize(cp.matrix_frac(np.ones(2), C)))
    check = Check(Statement(problem), 1e-7, lambda point: [np.eye(2).ravel()])
    assert not check.at(np.zeros(4)).is_witness


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS", "OSQP"])
def test_a_weight_fixed_at_zero_does_not_set_the_unit_of_an_intercept(solver):
    total, x, level = 4e6, cp.Variable(3), cp.Variable()
    objective = (
        ((level + x[0]) / total - 3) ** 2 + cp.abs(level / total) / 2 + cp.sum_squares(x / total)
    )
    problem = cp.Problem(cp.Minimize(objective), [cs.Simplex(x, total), x[0] == 0])
    assert cs.solve(problem, solver=solver).value == pytest.approx(0.25**2 + 2.75 / 2 + 0.5)
