"""Every native loss, on every native shape of set, against Clarabel."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from references import clarabel

import cvxsimplex as cs

N_ROWS = 40
N_ASSETS = 12


class Market:
    """Returns R, a target y that is nearly a mixture of them, and probabilities P of outcomes."""

    def __init__(self, seed, unit=1.0):
        rng = np.random.default_rng(seed)
        self.unit = unit
        R = 0.2 + rng.standard_t(4, (N_ROWS, N_ASSETS)) + rng.standard_normal((N_ROWS, 1))
        self.R = unit * R
        self.mean = self.R.mean(axis=0)
        self.cov = np.cov(self.R.T)
        self.y = self.R[:, :3] @ [0.5, 0.3, 0.2] + 0.5 * unit * rng.standard_normal(N_ROWS)
        self.P = rng.uniform(0.05, 0.95, (N_ROWS, N_ASSETS))
        self.labels = (rng.random(N_ROWS) < self.P[:, 0]).astype(float)
        self.counts = rng.poisson(3 * self.P[:, 1])
        self.held = rng.dirichlet(np.ones(N_ASSETS))
        self.row_weights = rng.random(N_ROWS) * (rng.random(N_ROWS) < 0.9)


def rockafellar_uryasev(m, w):
    level = cp.Variable()
    return level + cp.sum(cp.pos(-m.R @ w - level)) / (0.2 * N_ROWS)


def pinball(m, w):
    residual = m.y - m.R @ w - cp.Variable()
    return cp.sum(cp.maximum(0.8 * residual, -0.2 * residual))


def binary_log_loss(m, w):
    return -m.labels @ cp.log(m.P @ w) - (1 - m.labels) @ cp.log(1 - m.P @ w)


def poisson_regression(m, w):
    log_rate = m.P @ w + cp.Variable()
    return cp.sum(cp.exp(log_rate)) - m.counts @ log_rate


def three_classes(m, w):
    logits = cp.vstack([m.R @ w, 3 * m.P @ w, np.zeros(N_ROWS)])
    outcomes = np.eye(3)[:, m.counts % 3]
    return cp.sum(cp.log_sum_exp(logits, axis=0)) - cp.sum(cp.multiply(outcomes, logits))


# These scale with the data's unit.
RISKS = {
    "absolute": lambda m, w: cp.norm1(m.R @ w - m.y),
    "weighted absolute": lambda m, w: m.row_weights @ cp.abs(m.R @ w - m.y),
    "pinball": pinball,
    "cvar": lambda m, w: cp.cvar(-m.R @ w, 0.83),
    "cvar with its level": rockafellar_uryasev,
    "worst case": lambda m, w: cp.max(-m.R @ w),
    "least return": lambda m, w: -cp.min(m.R @ w),
    "largest error": lambda m, w: cp.norm_inf(m.R @ w - m.y),
    "huber": lambda m, w: cp.sum(cp.huber(m.R @ w - m.y, 0.3 * m.unit)) / m.unit,
    "downside": lambda m, w: cp.sum(cp.neg(m.R @ w - m.y)),
    "semivariance": lambda m, w: cp.sum_squares(cp.neg(m.R @ w - m.y)) / m.unit,
    "intercept": lambda m, w: cp.sum_squares(m.R @ w + cp.Variable() - m.y) / m.unit,
    "norm": lambda m, w: cp.norm(m.R @ w - m.y),
    "mean less volatility": lambda m, w: cp.std(m.R @ w) - m.mean @ w,
    "cvar and variance": lambda m, w: cp.cvar(-m.R @ w, 0.9) + cp.quad_form(w, m.cov) / m.unit,
    "norm and absolute": lambda m, w: cp.norm(m.R @ w) + cp.norm1(m.R @ w - m.y) / 5,
    "cvar and costs": lambda m, w: cp.cvar(-m.R @ w, 0.9) + 0.2 * m.unit * cp.norm1(w - m.held),
}
LIKELIHOODS = {
    "logistic": lambda m, w: cp.sum(cp.logistic(cp.multiply(1 - 2 * m.labels, m.R @ w))),
    "binary log loss": binary_log_loss,
    "poisson": lambda m, w: cp.sum(3 * m.P @ w) - m.counts @ cp.log(3 * m.P @ w),
    "three classes": three_classes,
    "weighted softmax": lambda m, w: (
        m.row_weights[:10] @ cp.log_sum_exp(cp.reshape(m.R @ w, (10, 4), order="F"), axis=1)
    ),
    "entropic risk": lambda m, w: cp.log_sum_exp(-2 * m.R @ w),
    "poisson regression": poisson_regression,
    "kl": lambda m, w: cp.sum(cp.kl_div(m.counts, 3 * m.P @ w)),
    "relative entropy": lambda m, w: cp.sum(cp.rel_entr(m.P[:, 0] + m.P[:, 1], m.P @ w)),
    "growth": lambda m, w: -cp.sum(cp.log(1 + 0.05 * m.R @ w)),
    "log loss and ridge": lambda m, w: cp.sum_squares(w) - cp.sum(cp.log(m.P @ w)),
    "log loss and cvar": lambda m, w: cp.cvar(-m.R @ w, 0.9) - cp.sum(cp.log(m.P @ w)),
}
LOSSES = RISKS | LIKELIHOODS


def simplex(w):
    return [w >= 0, cp.sum(w) == 1]


def defined_exposures(m, w):
    exposures = cp.Variable(2)
    return [*simplex(w), exposures == m.P[:2] @ w, exposures <= m.P[:2].mean(axis=1)]


SHAPES = {
    "simplex": lambda m, w: simplex(w),
    "caps and a floor": lambda m, w: [*simplex(w), w <= 0.2, m.mean @ w >= m.mean.mean()],
    "cash": lambda m, w: [w >= 0, cp.sum(w) <= 1, cp.sum(w) >= 0.5],
    "130/30": lambda m, w: [cp.sum(w) == 1, cp.norm1(w) <= 1.1],
    "general row": lambda m, w: [w >= 0, (1 + m.held) @ w == 1],
    "two simplices": lambda m, w: [w >= 0, cp.sum(w[:5]) == 0.4, cp.sum(w[5:]) == 0.6],
    "defined exposures": defined_exposures,
    "turnover": lambda m, w: [*simplex(w), cp.norm1(w - m.held) <= 0.4],
    "variance limit": lambda m, w: [*simplex(w), cp.quad_form(w, m.cov) <= m.held @ m.cov @ m.held],
    "tracking limit": lambda m, w: [*simplex(w), cp.norm(m.R @ (w - m.held)) <= m.unit],
    "cvar limit": lambda m, w: [
        *simplex(w),
        cp.cvar(-m.R @ w, 0.9) <= cp.cvar(-m.R @ m.held, 0.9).value,
    ],
    "slack limit": lambda m, w: [*simplex(w), cp.norm(m.R @ w) <= 100 * m.unit],
    "two limits": lambda m, w: [
        *simplex(w),
        cp.sum_squares(w) <= 0.12,
        cp.norm(m.R @ (w - m.held)) <= 1.5 * m.unit,
    ],
}


def model(loss, shape, seed=0, unit=1.0):
    market = Market(seed, unit)
    w = cp.Variable(N_ASSETS)
    return w, LOSSES[loss](market, w), SHAPES[shape](market, w)


def solve_natively(objective, constraints, **options):
    result = cs.solve(cp.Problem(cp.Minimize(objective), constraints), **options)
    assert result.route.startswith("native"), result.route
    return result


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("loss", LOSSES)
def test_value_and_bound_are_clarabels(loss, shape):
    _, objective, constraints = model(loss, shape, seed=len(loss) * len(shape))
    result = solve_natively(objective, constraints)
    assert result.certified
    reference = cp.Problem(cp.Minimize(objective), constraints)
    try:
        expected = reference.solve(solver="CLARABEL")
    except cp.SolverError:  # on a semivariance beside a cone
        expected = reference.solve(solver="SCS", eps=1e-9)
    assert result.value == pytest.approx(expected, rel=2e-6, abs=2e-7)
    assert result.bound <= expected + 1e-6 * (1 + abs(expected))


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("loss", ["absolute", "huber", "norm", "logistic", "cvar and costs"])
def test_duals_are_clarabels(loss, shape):
    _, objective, constraints = model(loss, shape, seed=1)
    solve_natively(objective, constraints)
    ours = [constraint.dual_value for constraint in constraints]
    clarabel(objective, constraints)
    for dual, constraint in zip(ours, constraints):
        np.testing.assert_allclose(dual, np.squeeze(constraint.dual_value), rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
@pytest.mark.parametrize("shape", ["caps and a floor", "130/30", "variance limit", "cvar limit"])
@pytest.mark.parametrize("loss", ["pinball", "cvar", "huber", "intercept", "mean less volatility"])
def test_units_do_not_matter(loss, shape, unit):
    w, *plain = model(loss, shape)
    scaled_w, *scaled = model(loss, shape, unit=unit)
    expected = unit * solve_natively(*plain).value
    assert solve_natively(*scaled).value == pytest.approx(expected, rel=1e-9)
    np.testing.assert_allclose(scaled_w.value, w.value, atol=1e-7)


@pytest.mark.parametrize("shape", ["simplex", "cash", "variance limit", "cvar limit"])
@pytest.mark.parametrize("loss", ["absolute", "huber", "norm", "binary log loss"])
def test_weights_with_a_positive_dual_are_exactly_zero(loss, shape):
    w, objective, constraints = model(loss, shape, seed=2)
    solve_natively(objective, constraints)
    is_zero = w.value == 0
    clarabel(objective, constraints)
    is_held_at_zero = constraints[0].dual_value > 1e-3
    assert is_held_at_zero.any() and is_zero[is_held_at_zero].all()


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("shape", ["simplex", "cash", "tracking limit", "cvar limit"])
@pytest.mark.parametrize("loss", ["absolute", "cvar", "huber", "norm", "logistic"])
def test_neg_l2_ends_at_a_stationary_point(loss, shape):
    w, objective, constraints = model(loss, shape, seed=3)
    convex_value = solve_natively(objective, constraints).value
    at_convex = convex_value - 0.7 * w.value @ w.value
    result = solve_natively(objective + 0.7 * cs.neg_l2(w), constraints)
    assert result.status == "optimal" and result.value <= at_convex + 1e-9
    x = w.value
    tangent = objective - 1.4 * x @ w + 0.7 * x @ x
    assert clarabel(tangent, constraints) == pytest.approx(result.value, rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("risk", ["cvar", "norm", "huber"])
def test_a_frontier_is_the_solves_at_its_levels(risk):
    market, w, level = Market(4), cp.Variable(N_ASSETS), cp.Parameter()
    least = solve_natively(RISKS[risk](market, w), simplex(w)).value
    constraints = [*simplex(w), RISKS[risk](market, w) <= level]
    levels = least + abs(least) * np.array([0.01, 0.1, 0.5, 2, 100])
    path = cs.path(cp.Problem(cp.Minimize(-market.mean @ w), constraints), level, levels)
    expected = [clarabel(-market.mean @ w, constraints) for level.value in levels]
    np.testing.assert_allclose(path.objectives, expected, rtol=1e-6)


@pytest.mark.parametrize("risk", ["cvar", "norm", "huber"])
def test_a_limit_under_the_least_risk_is_infeasible(risk):
    market, w = Market(5), cp.Variable(N_ASSETS)
    least = solve_natively(RISKS[risk](market, w), simplex(w)).value
    constraints = [*simplex(w), RISKS[risk](market, w) <= least - 0.01 * abs(least)]
    assert cs.solve(cp.Problem(cp.Maximize(market.mean @ w), constraints)).status == "infeasible"


def test_an_arbitrage_is_unbounded():
    market, w = Market(6), cp.Variable(N_ASSETS)
    returns = market.R.copy()
    returns[:, 0] = returns[:, 1] + 0.01
    problem = cp.Problem(cp.Minimize(cp.cvar(-returns @ w, 0.9)), [cp.sum(w) == 1])
    assert cs.solve(problem).status == "unbounded"


@pytest.mark.parametrize("loss", [cp.norm, cp.norm1, cp.norm_inf])
def test_an_exact_fit_is_found(loss):
    market, w = Market(7), cp.Variable(N_ASSETS)
    result = cs.solve(cp.Problem(cp.Minimize(loss(market.R @ (w - market.held))), simplex(w)))
    assert result.status == "optimal"
    np.testing.assert_allclose(w.value, market.held, atol=1e-7)


def test_a_dense_factor_model_meets_its_closed_form():
    """No bound holds at the optimum, which is then that of a linear system."""
    rng = np.random.default_rng(8)
    loadings, specific = rng.standard_normal((5, 900)), rng.uniform(1, 2, 900)
    benchmark, alpha = np.full(900, 1 / 900), 1e-4 * rng.standard_normal(900)
    w = cp.Variable(900)
    active = w - benchmark
    risk = cp.sum_squares(loadings @ active) + specific @ cp.square(active)
    assert "interior point" in solve_natively(risk - alpha @ w, simplex(w)).route
    hessian = 2 * (loadings.T @ loadings + np.diag(specific))
    to_alpha, to_ones = np.linalg.solve(hessian, np.c_[alpha, np.ones(900)]).T
    expected = benchmark + to_alpha - to_ones * to_alpha.sum() / to_ones.sum()
    np.testing.assert_allclose(w.value, expected, rtol=1e-9)


def test_a_long_capped_projection_is_a_clipped_shift():
    a, w = np.random.default_rng(9).standard_normal(3000) / 3000, cp.Variable(3000)
    total = cp.sum(w) == 1
    solve_natively(cp.sum_squares(w - a), [w >= 0, total, w <= 2 / 3000])
    np.testing.assert_allclose(w.value, np.clip(a - total.dual_value / 2, 0, 2 / 3000), atol=1e-15)
    assert w.value.sum() == pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("shape", ["simplex", "caps and a floor"])
@pytest.mark.parametrize("loss", ["absolute", "cvar", "huber", "logistic", "log loss and cvar"])
def test_cardinality_finds_the_best_of_all_supports(loss, shape):
    market, w = Market(10), cp.Variable(N_ASSETS)
    cap = 0.6 if shape == "caps and a floor" else 1.0
    rows = [market.mean @ w >= market.mean.mean()] * (cap < 1)
    objective, constraints = LOSSES[loss](market, w), [*simplex(w), w <= cap, *rows]
    found = solve_natively(objective, [*constraints, cs.Cardinality(w, 2)]).value
    assert np.count_nonzero(w.value) <= 2
    allowed = cp.Parameter(N_ASSETS)
    on_support = cp.Problem(cp.Minimize(objective), [*constraints, w <= allowed])
    pairs = [np.isin(np.arange(N_ASSETS), pair) * 1.0 for pair in combinations(range(N_ASSETS), 2)]
    best = min(on_support.solve(solver="CLARABEL") for allowed.value in pairs)
    assert found == pytest.approx(best, rel=1e-6)


def test_simplices_that_trading_costs_couple():
    market, W = Market(11), cp.Variable((N_ASSETS, 3))
    periods = np.split(market.R[:39], 3)
    risk = sum(cp.sum_squares(returns @ W[:, t]) for t, returns in enumerate(periods))
    objective, constraints = risk + cp.sum(cp.abs(cp.diff(W, axis=1))), [cs.Simplex(W, axis=0)]
    found = solve_natively(objective, constraints).value
    assert found == pytest.approx(clarabel(objective, constraints), rel=1e-8)


def test_holdings_that_fill_the_budget_are_no_false_optimum():
    """What is left of the budget, measured from them, is rounding and sets no unit."""
    _, objective, constraints = model("cvar", "turnover", seed=12)
    found = solve_natively(objective, constraints).value
    assert constraints[-1].expr.value == pytest.approx(0, abs=1e-12)
    assert found == pytest.approx(clarabel(objective, constraints), rel=1e-8)


def test_a_large_infeasible_linear_programme_has_its_certificate():
    R, w = np.random.default_rng(14).standard_normal((50, 300)), cp.Variable(300)
    mean = R.mean(axis=0)
    positive, total, floor = *simplex(w), mean @ w >= mean.max() + 0.1
    result = cs.solve(cp.Problem(cp.Minimize(cp.max(-R @ w)), [positive, total, floor]))
    assert result.status == "infeasible"
    combined = total.dual_value - floor.dual_value * mean - positive.dual_value
    np.testing.assert_allclose(combined, 0, atol=1e-7 * abs(total.dual_value))
    assert floor.dual_value * (mean.max() + 0.1) > total.dual_value


def test_zero_counts_still_keep_their_rates_nonnegative():
    rng = np.random.default_rng(2)
    A, counts, w = rng.uniform(0.05, 1, (30, 10)), rng.poisson(0.7, 30), cp.Variable(10)
    objective, constraints = cp.sum(A @ w) - counts @ cp.log(A @ w), [cp.sum(w) == 1]
    result = cs.solve(cp.Problem(cp.Minimize(objective), constraints))
    assert (A @ w.value).min() > -1e-8
    seen = counts > 0
    without_zeros = cp.sum(A @ w) - counts[seen] @ cp.log(A[seen] @ w)
    expected = clarabel(without_zeros, [*constraints, A @ w >= 0])
    assert result.value == pytest.approx(expected, rel=1e-6)


def test_a_divergence_from_no_counts_is_linear():
    market, w = Market(15), cp.Variable(N_ASSETS)
    result = solve_natively(cp.sum(cp.kl_div(np.zeros(N_ROWS), market.P @ w)), simplex(w))
    assert result.value == pytest.approx(market.P.sum(axis=0).min())


@pytest.mark.parametrize("seed", [0, 1, 2])
def test_a_support_that_explains_every_observation_is_found(seed):
    rng, w = np.random.default_rng(seed), cp.Variable(12)
    L = rng.random((30, 12)) * (rng.random((30, 12)) < 0.55)
    assert any(L[:, support].any(axis=1).all() for support in combinations(range(12), 3))
    result = solve_natively(-cp.sum(cp.log(L @ w)), [*simplex(w), cs.Cardinality(w, 3)])
    assert result.status == "optimal" and (L @ w.value).min() > 0


@pytest.mark.promise("or the terms' size at zero if that is less")
@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore::cvxsimplex.LimitWarning")
@pytest.mark.parametrize("seed", [0, 1])
def test_a_steep_loss_sets_no_scale_for_the_certificate(seed):
    rng, w = np.random.default_rng(seed), cp.Variable(10)
    X = rng.standard_normal((20, 10))
    labels = np.sign(X[:, 0] + 0.3 * rng.standard_normal(20))
    loss = cp.sum(cp.exp(-cp.multiply(labels, 300 * X @ w + cp.Variable())))
    result = cs.solve(cp.Problem(cp.Minimize(loss), simplex(w)))
    expected = cp.Problem(cp.Minimize(loss), simplex(w)).solve(solver="CLARABEL")
    assert result.value == pytest.approx(expected, rel=1e-4, abs=1e-5)


def test_a_wide_exact_fit_is_not_taken_for_a_dense_solution():
    rng = np.random.default_rng(0)
    X, w = rng.standard_normal((200, 5000)), cp.Variable(5000)
    loss = cp.sum_squares(X @ w - X.mean(axis=1))
    result = cs.solve(cp.Problem(cp.Minimize(loss), [cs.Simplex(w)]))
    assert result.route == "native (active set)" and result.value < 1e-12


def test_a_wide_model_whose_rows_contradict_each_other_is_infeasible():
    w = cp.Variable(3000)
    rows = [w >= 0, w <= 2, cp.sum(w) == 3000, cp.sum(w[:2000]) <= 800]
    result = cs.solve(cp.Problem(cp.Minimize(cp.sum_squares(w - np.linspace(0, 2, 3000))), rows))
    assert result.status == "infeasible" and result.route.startswith("native")
