"""The Dantzig set, the other penalties, and selection, against plain CVXPY statements."""

import re

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from references import ROUTES, A, assert_on_simplex, clarabel, regression, seeds

import cvxsimplex as cs
from cvxsimplex.estimators import SimplexRegression

X, y, truth = regression(0, 25, 40, s=4)


def risk(x, X=X, y=y):
    return cp.sum_squares(X @ x - y) / len(y)


def simplex(x):
    return [x >= 0, cp.sum(x) == 1]


def gradient_within(x, lam, X=X, y=y):
    gradient = 2 * X.T @ (X @ x - y) / len(y)
    return [*simplex(x), gradient <= lam, gradient >= -lam]


@pytest.mark.parametrize("solver", [*ROUTES, "HIGHS"])
def test_empty_dantzig_set_gives_the_least_lam(solver):
    x, t, lam = cp.Variable(40), cp.Variable(), cp.Parameter(nonneg=True, value=1e-3)
    least = clarabel(t, gradient_within(x, t))
    problem = cp.Problem(cp.Minimize(cs.neg_l2(x)), [cs.DantzigSet(x, risk(x), lam)])
    result = cs.solve(problem, solver=solver)
    assert result.status == problem.status == "infeasible"
    lam.value = float(re.search(r"least feasible lam is (\S+)\.$", result.message)[1])
    assert lam.value == pytest.approx(least, rel=1e-4)
    assert cs.solve(problem).status == "optimal"


@pytest.mark.parametrize("solver", [*ROUTES, "HIGHS"])
@pytest.mark.parametrize("scale", [1.0, 1e-6, 1e6])
def test_dantzig_problem_ends_at_a_fixed_point(solver, scale):
    x = cp.Variable(40)
    inside = cs.DantzigSet(x, risk(x, scale * X, scale * y), 0.08 * scale**2)
    cs.solve(cp.Problem(cp.Minimize(cs.neg_l2(x)), [inside]), solver=solver)
    found, z = x.value, cp.Variable(40)
    assert_on_simplex(found)
    assert np.abs(2 * X.T @ (X @ found - y) / 25).max() <= 0.08 * (1 + 1e-8)
    assert clarabel(-found @ z, gradient_within(z, 0.08)) == pytest.approx(-found @ found, abs=1e-6)
    pull = 2 * scale**2 * X.T @ (X @ inside.gradient_dual) / 25
    np.testing.assert_allclose(
        -2 * found + pull + inside.sum_dual - inside.nonneg_dual, 0, atol=1e-5
    )


@given(seeds)
def test_linear_objective_over_the_dantzig_set(seed):
    X, y, _ = regression(seed, 15, 30)
    x, c = cp.Variable(30), np.random.default_rng(seed).standard_normal(30)
    expected = clarabel(c @ x, gradient_within(x, 0.06, X, y))
    problem = cp.Problem(cp.Minimize(c @ x), [cs.DantzigSet(x, risk(x, X, y), 0.06)])
    assert problem.solve(solver="CLARABEL") == pytest.approx(expected, abs=1e-6)
    assert cs.solve(problem).value == pytest.approx(expected, abs=1e-7)


def test_dantzig_set_follows_parameters_in_its_loss():
    x, target = cp.Variable(3), cp.Parameter(3, value=A)
    inside = cs.DantzigSet(x, cp.sum_squares(x - target), 0.2)
    problem = cp.Problem(cp.Maximize(x[0]), [inside])
    for target.value in (A, A[::-1]):
        assert cs.solve(problem).value == pytest.approx(target.value[0] + 0.1)
        with pytest.warns(UserWarning, match="DPP"):
            assert cp.Problem(problem.objective, [inside]).solve(
                solver="CLARABEL"
            ) == pytest.approx(target.value[0] + 0.1)
    x.value = np.array([1.0, 0, 0])
    assert inside.violation() == pytest.approx(1.6)
    with pytest.raises(ValueError, match="convex quadratic"):
        cs.DantzigSet(x, cp.norm1(x - A), 1)


def test_dantzig_path_skips_empty_sets_and_finds_its_own_grid():
    x, lam = cp.Variable(40), cp.Parameter(nonneg=True)
    problem = cp.Problem(cp.Minimize(cs.neg_l2(x)), [cs.DantzigSet(x, risk(x), lam)])
    path = cs.path(problem, lam, [1e-4, 0.1, 10])
    assert path.statuses == ["infeasible", "optimal", "optimal"] and path.sizes[
        [0, 2]
    ].tolist() == [0, 1]
    assert np.isnan(path.solutions[0]).all()
    path = cs.path(problem, lam)
    assert path.sizes.all() and path.sizes[-1] == 1 and (np.diff(path.objectives) <= 1e-12).all()


@pytest.mark.parametrize("spelling", ["set", "equality"])
def test_noiseless_recovery(spelling):
    recovered = feasible = 0
    for seed in range(30):
        rng = np.random.default_rng(seed)
        X, truth, x = rng.standard_normal((120, 500)), np.zeros(500), cp.Variable(500)
        truth[rng.choice(500, 50, replace=False)] = rng.random(50)
        y = X @ (truth := truth / truth.sum())
        sets = (
            [cs.DantzigSet(x, risk(x, X, y), 0)]
            if spelling == "set"
            else [cs.Simplex(x), X @ x == y]
        )
        cs.solve(cp.Problem(cp.Minimize(cs.neg_l2(x)), sets))
        recovered += np.array_equal(x.value > 0, truth > 0)
        feasible += np.allclose(cs.simplex_lstsq(X, y), truth)
    assert recovered >= 27 and feasible < 20


@pytest.mark.parametrize("solver", ROUTES)
def test_weighted_l1_with_infinite_weights(solver):
    x, lam, w = cp.Variable(40), cp.Parameter(nonneg=True), np.linspace(1, 3, 40)
    w[truth.argmax()] = np.inf
    problem = cp.Problem(cp.Minimize(risk(x) + lam * cs.weighted_l1(x, w)), [cs.Simplex(x)])
    for lam.value in (0.1, 0.0):
        expected = clarabel(
            risk(x) + lam.value * np.nan_to_num(w, posinf=0) @ x,
            [*simplex(x), x[truth.argmax()] == 0],
        )
        assert problem.solve(solver="CLARABEL") == pytest.approx(expected, abs=1e-6)
        result = cs.solve(problem, solver=solver)
        assert result.value == pytest.approx(expected, abs=1e-7) and x.value[truth.argmax()] == 0
        assert result.route.startswith("conic" if solver else "native")


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize("n, lam", [(20, 1e-3), (20, 0.05), (20, 2.0), (2, 0.01)])
def test_inverse_linf_is_the_best_of_the_convex_problems(solver, n, lam):
    X, y, _ = regression(n, n, 9, s=5)
    x = cp.Variable(9)
    best = min(clarabel(risk(x, X, y) + lam * cp.inv_pos(x[j]), simplex(x)) for j in range(9))
    result = cs.solve(
        cp.Problem(cp.Minimize(risk(x, X, y) + lam * cs.inv_linf(x)), [cs.Simplex(x)]),
        solver=solver,
    )
    assert result.certified and result.value == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_largest_entry_over_a_convex_set(solver):
    x = cp.Variable(40)
    best = -min(clarabel(-x[j], gradient_within(x, 0.08)) for j in range(40))
    result = cs.solve(
        cp.Problem(cp.Maximize(cp.norm_inf(x)), [cs.DantzigSet(x, risk(x), 0.08)]), solver=solver
    )
    assert result.certified and result.value == pytest.approx(best, abs=1e-7)
    assert cs.solve(
        cp.Problem(cp.Maximize(cp.norm_inf(x)), [cs.Simplex(x)]), solver=solver
    ).value == pytest.approx(1)


@pytest.mark.parametrize("lam", [1e-3, 0.02])
def test_inverse_l2_is_stationary_on_both_routes(lam):
    x, values = cp.Variable(40), []
    for solver in (None, "CLARABEL"):
        result = cs.solve(
            cp.Problem(cp.Minimize(risk(x) + lam * cs.inv_l2(x)), [cs.Simplex(x)]), solver=solver
        )
        gradient = 2 * X.T @ (X @ x.value - y) / 25 - 2 * lam * x.value / (x.value @ x.value) ** 2
        assert gradient @ x.value - gradient.min() < 1e-4 and not result.certified
        values.append(result.value)
    assert values[0] == pytest.approx(values[1], rel=1e-6)
    with pytest.raises(cp.DCPError):
        cp.Problem(cp.Minimize(cs.inv_l2(x)), [cs.Simplex(x)]).solve(solver="CLARABEL")


def raw(method, lam):
    return SimplexRegression(method, lam=lam, refit=False).fit(X, y).coef_


def test_estimator_methods_match_plain_statements():
    x, erm = cp.Variable(40), cs.simplex_lstsq(X, y)
    clarabel(risk(x) + 0.05 * cp.sum(x), [x >= 0])
    np.testing.assert_allclose(raw("normalized_l1", 0.05), x.value / x.value.sum(), atol=1e-6)
    clarabel(risk(x) + 1e-3 * (1 / erm[erm > 0]) @ x[erm > 0], [*simplex(x), x[erm == 0] == 0])
    np.testing.assert_allclose(raw("weighted_l1", 1e-3), x.value, atol=1e-6)
    clarabel(risk(x), [*simplex(x), x[erm < 0.05] == 0])
    np.testing.assert_allclose(
        SimplexRegression("threshold", lam=0.05).fit(X, y).coef_, x.value, atol=1e-6
    )
    for method, objective, own in [
        ("neg_l2", risk(x) + 0.1 * cs.neg_l2(x), cs.Simplex(x)),
        ("inv_linf", risk(x) + 0.1 * cs.inv_linf(x), cs.Simplex(x)),
        ("dantzig", cs.neg_l2(x), cs.DantzigSet(x, risk(x), 0.1)),
    ]:
        x.value = None
        cs.solve(cp.Problem(cp.Minimize(objective), [own]), solver="CLARABEL")
        np.testing.assert_allclose(raw(method, 0.1), x.value, atol=1e-4)
    found = raw("iht", 4)
    step = found - 0.1 * X.T @ (X @ found - y) / 25
    np.testing.assert_allclose(cs.project_simplex(step, max_nonzeros=4), found, atol=1e-7)


def build(X, y):
    x, lam = cp.Variable(X.shape[1]), cp.Parameter(nonneg=True)
    return cp.Problem(cp.Minimize(risk(x, X, y) + lam * cs.neg_l2(x)), [cs.Simplex(x)]), lam


def test_selection_along_a_declared_path():
    X, y, truth = regression(1, 160, 120, s=4)
    path, oracle = cs.path(*build(X[:80], y[:80])), cs.simplex_lstsq(X[:80, truth > 0], y[:80])
    by_ric = cs.select(path, X[:80], y[:80])
    np.testing.assert_allclose(by_ric.solution[truth > 0], oracle, atol=1e-10)
    assert by_ric.sigma == pytest.approx(0.05, rel=0.25)
    expected = (
        np.mean((X[:80] @ by_ric.solution - y[:80]) ** 2) + 2 * 0.05**2 * np.log(120) * 4 / 80
    )
    assert cs.select(path, X[:80], y[:80], sigma=0.05).scores.min() == pytest.approx(expected)
    held = cs.select(path, X[:80], y[:80], holdout=(X[80:], y[80:]), refit=False)
    np.testing.assert_allclose(
        held.scores, np.mean((path.solutions @ X[80:].T - y[80:]) ** 2, axis=1)
    )
    by_cv = cs.cross_validate(build, X, y, np.geomspace(0.01, 0.5, 8), cv=4)
    assert np.linalg.norm(by_cv.solution - truth) < np.linalg.norm(cs.simplex_lstsq(X, y) - truth)


def test_a_dantzig_set_that_is_not_empty_is_not_blamed():
    x, target = cp.Variable(3), np.array([0.5, 0.4, 0.1])
    constraints = [cs.DantzigSet(x, cp.sum_squares(x - target), 0.0), x[0] <= 0.3]
    result = cs.solve(cp.Problem(cp.Minimize(cs.neg_l2(x)), constraints))
    assert result.status == "infeasible" and "Dantzig" not in result.message
    assert result.route.startswith("native") and constraints[1].dual_value > 0
