"""Nonconvex models as their authors write them."""

import re

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from references import A, best_on_faces, clarabel, maximise, minimise, regression, seeds
from scipy.optimize import minimize
from scipy.special import logsumexp

import cvxsimplex as cs

MEAN = np.array([1, 2, 1.5])
COV = np.diag([1.0, 2, 4])


def returns(seed, n_assets=12):
    rng = np.random.default_rng(seed)
    market = rng.normal(0.004, 0.02, (120, 1))
    return market + rng.normal(0.002, 0.03, (120, n_assets))


def best_ratio(mean, risk, support=slice(None)):
    """By homogenising, for a risk of degree one."""
    y = cp.Variable(mean.size)
    left_out = np.ones(mean.size, bool)
    left_out[support] = False
    return 1 / clarabel(risk(y), [y >= 0, mean @ y == 1, cp.multiply(left_out, y) == 0])


@pytest.mark.promise("| A concave function over a convex one, maximised |")
@pytest.mark.parametrize("unit", [1e-5, 1, 1e4])
@pytest.mark.parametrize(
    "risk",
    [
        lambda x, cov: cp.sqrt(cp.quad_form(x, cov)),
        lambda x, cov: cp.norm(np.sqrt(cov) @ x),
        lambda x, cov: (x @ cov @ x) ** 0.5,
        lambda x, cov: cp.sqrt(cp.sum_squares(np.sqrt(cov) @ x)),
    ],
)
def test_the_sharpe_ratio_is_global_and_native(risk, unit):
    x = cp.Variable(3)
    result = cs.solve(maximise(unit * MEAN @ x / risk(x, unit**2 * COV), [cs.Simplex(x)]))
    assert result.certified and result.route.startswith("native")
    assert result.value == pytest.approx(np.sqrt(MEAN @ np.linalg.solve(COV, MEAN)))
    assert x.value == pytest.approx(np.array([8, 8, 3]) / 19, abs=1e-5)


RISKS = {
    "Sortino": lambda R, w: cp.norm(cp.neg(R @ w)),
    "CVaR": lambda R, w: cp.cvar(-R @ w, 0.9),
    "deviation": lambda R, w: cp.std(R @ w),
    "absolute": lambda R, w: cp.norm1(R @ w),
}


@pytest.mark.parametrize("name", RISKS)
@settings(max_examples=5)
@given(seeds)
def test_ratios_agree_with_their_homogenised_forms(name, seed):
    R, w = returns(seed) + 0.004, cp.Variable(12)
    mean = R.mean(axis=0)
    result = cs.solve(maximise(mean @ w / RISKS[name](R, w), [cs.Simplex(w)]))
    assert result.value == pytest.approx(best_ratio(mean, lambda y: RISKS[name](R, y)), rel=1e-6)
    assert result.certified


def test_a_ratio_with_short_positions_is_the_tangency_portfolio():
    w = cp.Variable(3)
    cov = COV + 0.9
    cs.solve(maximise(MEAN @ w / cp.sqrt(cp.quad_form(w, cov)), [cp.sum(w) == 1]))
    tangency = np.linalg.solve(cov, MEAN)
    assert w.value == pytest.approx(tangency / tangency.sum(), abs=1e-3)


def test_a_ratio_under_a_count_is_proved():
    R, w = returns(3, 7), cp.Variable(7)
    mean = R.mean(axis=0)
    problem = maximise(mean @ w / cp.std(R @ w), [cs.Simplex(w), cs.Cardinality(w, 2)])
    result = cs.solve(problem, gap=1e-6)
    pairs = [[i, j] for i in range(7) for j in range(i) if mean[[i, j]].max() > 0]
    best = max(best_ratio(mean, lambda y: cp.std(R @ y), pair) for pair in pairs)
    assert result.certified and result.value == pytest.approx(best, rel=1e-6)
    assert result.bound >= best * (1 - 1e-8)


def test_a_floor_on_a_ratio_has_the_slope_of_the_value_as_its_dual():
    x = cp.Variable(3)

    def solved(level):
        floor = MEAN @ x / cp.sqrt(cp.quad_form(x, COV)) >= level
        return cs.solve(maximise(MEAN @ x, [cs.Simplex(x), floor])).value, floor.dual_value

    slope = (solved(1.7001)[0] - solved(1.6999)[0]) / 2e-4
    assert solved(1.7)[1] == pytest.approx(-slope, rel=1e-3)


def test_a_product_in_the_objective():
    x = cp.Variable(3)
    assert cs.solve(maximise(x[0] * x[1], [cs.Simplex(x)])).value == pytest.approx(0.25)


def test_the_factors_of_a_product_may_have_any_units():
    x, y = cp.Variable(nonneg=True), cp.Variable(nonneg=True)
    assert cs.solve(maximise(x * y, [x / 1e5 + y / 1e-3 <= 1])).value == pytest.approx(25)


def test_zero_or_at_least_as_a_product():
    x = cp.Variable(3)
    limits = [cs.Simplex(x), cp.multiply(x, x - 0.3) >= 0]
    assert cs.solve(minimise(cp.sum_squares(x - A), limits)).value == pytest.approx(0.03)
    assert x.value == pytest.approx([0.6, 0.4, 0], abs=1e-6)


def test_a_matrix_product():
    rng = np.random.default_rng(0)
    target = rng.random((6, 2)) @ rng.random((2, 5))
    left, right = cp.Variable((6, 2), nonneg=True), cp.Variable((2, 5), nonneg=True)
    cs.solve(minimise(cp.norm(left @ right - target, "fro")))
    assert left.value @ right.value == pytest.approx(target, abs=1e-4)


@pytest.mark.parametrize(
    "model",
    [
        lambda w, parts: minimise(cp.sum_squares(parts - cp.mean(parts)), [cs.Simplex(w)]),
        lambda w, parts: minimise(0, [cs.Simplex(w), parts == cp.Variable()]),
    ],
)
def test_risk_parity_agrees_with_its_logarithmic_form(model):
    cov, w, y = np.cov(returns(1, 8).T), cp.Variable(8), cp.Variable(8)
    cs.solve(model(w, cp.multiply(w, cov @ w)))
    clarabel(cp.quad_form(y, 1e3 * cov) - cp.sum(cp.log(y)), [])
    assert w.value == pytest.approx(y.value / y.value.sum(), abs=1e-4)


@pytest.mark.promise("Under nonconvex constraints, `optimal` means stationary")
def test_a_nonconvex_equality_ends_stationary_with_its_dual():
    x = cp.Variable(3)
    level, total = cp.quad_form(x, COV) == 3, cp.sum(x) == 1
    result = cs.solve(maximise(MEAN @ x, [x >= 0, total, level]))
    assert result.status == "optimal" and result.value == pytest.approx(1.569810, abs=1e-6)
    residual = MEAN - total.dual_value - level.dual_value * 2 * COV @ x.value
    assert residual[x.value > 1e-6] == pytest.approx(0, abs=1e-4)


def test_a_symmetric_start_is_left():
    cov = np.cov(np.random.default_rng(0).normal(0, 0.02, (100, 20)).T)
    x = cp.Variable(20, value=np.full(20, 0.05))
    far = cp.norm1(x - 0.05) >= 1.2
    result = cs.solve(minimise(cp.quad_form(x - 0.05, cov), [cs.Simplex(x), far]))
    assert result.status == "optimal" and far.violation() < 1e-6


@pytest.mark.promise("A feasible start is never lost")
@settings(max_examples=8)
@given(seeds)
def test_a_feasible_start_is_never_lost(seed):
    rng = np.random.default_rng(seed)
    start, target = rng.dirichlet(np.ones(5), 2)
    left, right = rng.standard_normal((2, 3, 5))
    x = cp.Variable(5, value=start)
    rows = cp.multiply(left @ x, right @ x) == (left @ start) * (right @ start)
    result = cs.solve(minimise(cp.sum_squares(x - target), [cs.Simplex(x), rows]))
    assert result.value <= np.sum((start - target) ** 2) + 1e-6
    assert rows.residual.max() < 1e-5


def test_a_variable_that_an_equality_defines_is_substituted():
    x, t = cp.Variable(3), cp.Variable()
    gain, cost = cp.sum(cp.sqrt(x)), 2 * cp.sum(cp.log(1 + 3 * cp.multiply(MEAN, x)))
    defined = cs.solve(maximise(gain - t, [cs.Simplex(x), t == cost])).value
    assert t.value == pytest.approx(cost.value)
    grid = np.random.default_rng(0).dirichlet(np.full(3, 0.2), 10**5)
    values = np.sqrt(grid).sum(axis=1) - 2 * np.log1p(3 * MEAN * grid).sum(axis=1)
    assert values.max() - 1e-7 <= defined <= values.max() + 1e-2


def test_magnitudes_determine_a_complex_signal():
    rng = np.random.default_rng(0)
    design = rng.standard_normal((48, 6)) + 1j * rng.standard_normal((48, 6))
    truth, x = rng.standard_normal(6) + 1j * rng.standard_normal(6), cp.Variable(6, complex=True)
    cs.solve(minimise(0, [cp.abs(design @ x) == np.abs(design @ truth)]))
    assert abs(np.vdot(x.value, truth)) == pytest.approx(np.vdot(truth, truth).real, rel=1e-5)


@pytest.mark.parametrize(
    "spelt, function",
    [
        (lambda u: cp.log(cp.sum(cp.exp(u))), logsumexp),
        (lambda u: cp.sum(cp.log(1 + cp.exp(u))), lambda u: np.logaddexp(0, u).sum()),
        (lambda u: cp.sum(cp.multiply(u, cp.log(u))), lambda u: u @ np.log(u)),
        (lambda u: cp.sqrt(cp.sum_squares(u) + 1), lambda u: np.sqrt(u @ u + 1)),
    ],
)
def test_convex_atoms_that_are_spelt_out(spelt, function):
    design, x = np.random.default_rng(0).uniform(0.1, 3, (6, 4)), cp.Variable(4)
    result = cs.solve(minimise(spelt(design @ x), [cs.Simplex(x)]))
    total = {"type": "eq", "fun": lambda x: x.sum() - 1}
    best = minimize(
        lambda x: function(design @ x), np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints=total
    )
    assert result.certified and result.value == pytest.approx(best.fun, abs=1e-5)


def test_further_starts_find_the_global_minimum_of_small_problems():
    n_missed = {None: 0, 1: 0}
    for seed in range(40):
        (X, y, _), x = regression(seed, 5, 7, s=5, noise=0.3), cp.Variable(7)
        best = best_on_faces(2 * X.T @ X - 8 * np.eye(7), -2 * X.T @ y)[0] + y @ y
        problem = minimise(cp.sum_squares(X @ x - y) + 4 * cs.neg_l2(x), [cs.Simplex(x)])
        for starts in n_missed:
            n_missed[starts] += cs.solve(problem, starts=starts).value > best + 1e-6
    assert n_missed[None] == 0 < n_missed[1]


def refusal(objective, x):
    with pytest.raises(ValueError, match="neither convex nor concave") as error:
        cs.solve(minimise(objective, [cs.Simplex(x)]))
    return str(error.value)


def test_an_error_shows_the_term_with_its_brackets():
    x = cp.Variable(3, name="w")
    assert "(w[0] + 1.0) * (w[1] - 2.0) * w[2]" in refusal((x[0] + 1) * (x[1] - 2) * x[2], x)


def by_grid(function):
    """The least value on the simplex of three entries, or a little more."""
    return function(np.random.default_rng(0).dirichlet(np.full(3, 0.5), 10**5).T).min()


@pytest.mark.parametrize(
    "outer, inner, function",
    [
        (
            lambda t, x: cp.sum(cp.sqrt(t)) - x[0],
            lambda x: cp.abs(x - A) + 0.1,
            lambda x: np.sqrt(np.abs(x - A[:, None]) + 0.1).sum(axis=0) - x[0],
        ),
        (lambda t, x: -(t * x[2]), lambda x: x[0] * x[1], lambda x: -x.prod(axis=0)),
        (
            lambda t, x: cp.exp(t) - 2 * x[0],
            lambda x: cp.sqrt(x[0] + 1),
            lambda x: np.exp(np.sqrt(x[0] + 1)) - 2 * x[0],
        ),
    ],
)
def test_a_new_variable_works_where_an_error_suggests_one(outer, inner, function):
    x = cp.Variable(3, name="w")
    assert re.search("new variable t .* t ==", refusal(outer(inner(x), x), x))
    t = cp.Variable(inner(x).shape)
    result = cs.solve(minimise(outer(t, x), [cs.Simplex(x), t == inner(x)]))
    assert result.value == pytest.approx(function(x.value[:, None])[0], abs=1e-6)
    assert result.value <= by_grid(function) + 1e-6


def test_inv_pos_works_where_an_error_suggests_it():
    x = cp.Variable(3)
    assert "a * inv_pos(b)" in refusal(cp.sum(MEAN / x), x)
    result = cs.solve(minimise(MEAN @ cp.inv_pos(x), [cs.Simplex(x)]))
    assert result.value == pytest.approx(np.sqrt(MEAN).sum() ** 2)


def test_an_inverse_norm_works_as_its_error_says():
    x = cp.Variable(3)
    with pytest.raises(ValueError, match="can be minimised, or compared with a number"):
        cs.solve(minimise(cp.square(cs.inv_l2(x) - 2), [cs.Simplex(x)]))
    assert cs.solve(minimise(cs.inv_l2(x), [cs.Simplex(x)])).value == pytest.approx(1)
    cs.solve(minimise(cp.sum_squares(x - 1 / 3), [cs.Simplex(x), cs.inv_l2(x) <= 2]))
    assert x.value @ x.value == pytest.approx(0.5, abs=1e-6)
