"""Bounds, linear rows, trading, and limits on the number of holdings."""

import re
from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import ROUTES, A, assert_on_simplex, clarabel, nnls_weights, regression, seeds

import cvxsimplex as cs
from cvxsimplex.estimators import SimplexRegression


def market(seed, p):
    rng = np.random.default_rng(seed)
    factors, own = rng.standard_normal((3, p)) + [[2], [0], [0]], rng.random(p) + 0.2
    return rng.random(p), factors, own, rng.dirichlet(np.ones(p)) * (np.arange(p) % 2)


@settings(max_examples=60)
@given(seeds, st.sampled_from([6, 30, 150]), st.sampled_from([0.0, 1.0]))
def test_constraints_and_duals_match_a_plain_solve(seed, p, specific):
    (mean, factors, own, held), w = market(seed, p), cp.Variable(p)
    held = held / held.sum()
    risk = cp.quad_form(factors @ w, np.eye(3) + 0.2) + specific * own @ cp.square(w)
    constraints = [
        w >= 0, cp.sum(w) == 1, w <= 5 / p, mean @ w >= mean.mean() + 0.05,
        (np.arange(p) % 3 == np.arange(3)[:, None]) @ w <= 0.4,
        factors[1] @ w == 0.1, cp.norm1(w - held) <= 1.2,
    ]  # fmt: skip
    objective = risk + 0.1 * own @ cp.abs(w - held)
    expected = clarabel(objective, constraints)
    result = cs.solve(cp.Problem(cp.Minimize(objective), constraints))
    assert result.route.startswith("native") and result.value == pytest.approx(expected, rel=1e-7)
    if result.status == "optimal":
        assert_on_simplex(w.value)
        assert max(c.violation() for c in constraints) < 1e-10
        # With the right multipliers, the Lagrangian's free minimum is the optimal value.
        lagrangian = objective + sum(cp.sum(cp.multiply(c.dual_value, c.expr)) for c in constraints)
        assert clarabel(lagrangian, [cp.abs(w) <= 2]) == pytest.approx(expected, rel=1e-6)


@settings(max_examples=100)
@given(seeds, st.integers(1, 12))
def test_degenerate_linear_programmes(seed, m):
    rng, x = np.random.default_rng(seed), cp.Variable(10)
    rows, c, inside = (
        rng.integers(-1, 2, (m, 10)),
        rng.integers(-2, 3, 10),
        rng.multinomial(4, np.full(10, 0.1)) / 4,
    )
    constraints = [
        x >= 0,
        cp.sum(x) == 1,
        x <= 0.5,
        rows[::2] @ x == rows[::2] @ inside,
        rows @ x <= rows @ inside,
    ]
    expected = cp.Problem(cp.Minimize(c @ x), constraints).solve(solver="HIGHS")
    result = cs.solve(cp.Problem(cp.Minimize(c @ x), constraints))
    assert result.route.startswith("native") and result.value == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("name", ["port1", "port5"])
def test_published_frontiers(data, name):
    own = dict(data(name))
    w, target = cp.Variable(own["mean"].size), cp.Parameter()
    problem = cp.Problem(
        cp.Minimize(cp.quad_form(w, own["cov"])), [cs.Simplex(w), own["mean"] @ w == target]
    )
    path = cs.path(problem, target, own["frontier_return"][::5])
    np.testing.assert_allclose(path.objectives, own["frontier_variance"][::5], rtol=1e-6)


def test_frontier_and_sizes_find_their_own_range():
    (mean, factors, own, _), w, floor, k = (
        market(0, 12),
        cp.Variable(12),
        cp.Parameter(),
        cp.Parameter(integer=True),
    )
    risk = cp.Minimize(cp.sum_squares(factors @ w) + 9 * own @ cp.square(w))
    least = cs.solve(cp.Problem(risk, [cs.Simplex(w)])).value
    path = cs.path(cp.Problem(risk, [cs.Simplex(w), mean @ w >= floor]), floor)
    assert (
        path.values[[0, -1]] == pytest.approx([mean @ w.value, mean.max()], abs=1e-5)
        and path.sizes.all()
    )
    path = cs.path(cp.Problem(risk, [cs.Simplex(w), cs.Cardinality(w, k)]), k)
    np.testing.assert_array_equal(path.sizes, np.arange(np.count_nonzero(w.value)) + 1)
    assert path.objectives[-1] == pytest.approx(least)


@pytest.mark.parametrize("solver", ROUTES)
def test_two_nonzeros(solver):
    x = cp.Variable(3)
    limit = cs.Cardinality(x, 2)
    result = cs.solve(
        cp.Problem(cp.Minimize(cp.sum_squares(x - A)), [cs.Simplex(x), limit]), solver=solver
    )
    np.testing.assert_allclose(x.value, [0.6, 0.4, 0], atol=1e-7)
    assert (
        result.value == pytest.approx(0.03)
        and limit.violation() == 0
        and 1 / 301 < result.bound <= result.value
    )
    x.value = A
    assert limit.violation() == pytest.approx(0.1)
    with pytest.raises(cp.DCPError):
        cp.Problem(cp.Minimize(0), [cs.Simplex(x), limit]).solve(solver="CLARABEL")


def enumerate_supports(objective, constraints, x, k, least):
    inside = cp.Parameter(x.size)
    problem = cp.Problem(cp.Minimize(objective), [*constraints, x <= inside, x >= least * inside])
    values = []
    for size in range(1 if least else k, k + 1):
        for support in combinations(range(x.size), size):
            inside.value = np.isin(np.arange(x.size), support) * 1.0
            values.append(problem.solve(solver="CLARABEL"))
    return min(values)


@pytest.mark.parametrize("kind", ["limits", "trading", "absolute"])
def test_small_problems_against_enumeration(kind):
    excess = []
    for seed in range(4):
        (mean, factors, own, held), w = market(seed, 9), cp.Variable(9)
        risk = cp.sum_squares(factors @ w) + 4 * own @ cp.square(w)
        constraints = [w >= 0, cp.sum(w) == 1, w <= 0.45, mean @ w >= mean.mean()]
        if kind == "trading":
            risk += cp.norm1(w - held / held.sum())
            constraints.append(cp.norm1(w - held / held.sum()) <= 1.5)
        elif kind == "absolute":
            risk = cp.norm1(np.vstack([factors, np.diag(own)]) @ w - 0.1)
        result = cs.solve(cp.Problem(cp.Minimize(risk), [*constraints, cs.Cardinality(w, 3, 0.15)]))
        assert result.route.startswith("native")
        assert np.count_nonzero(w.value) <= 3 and w.value[w.value > 0].min() >= 0.15 - 1e-12
        assert max(c.violation() for c in constraints) < 1e-9
        best = enumerate_supports(risk, constraints, w, 3, 0.15)
        assert result.bound <= best + 1e-6
        excess.append(result.value / best - 1)
    assert min(excess) > -1e-6 and np.mean(excess) < 1e-3


def test_correlated_real_data_against_enumeration(data):
    own = data("indtrack1")
    X, y = np.diff(np.log(own["prices"]), axis=0), np.diff(np.log(own["index"]))
    X, y = (
        np.linalg.qr(np.column_stack([X[:, :22], y]))[1][:, :22],
        np.linalg.qr(np.column_stack([X[:, :22], y]))[1][:, 22],
    )
    best = min(
        np.sum((X[:, S] @ nnls_weights(X[:, S], y) - y) ** 2)
        for S in map(list, combinations(range(22), 4))
    )
    assert np.sum(
        (SimplexRegression(max_nonzeros=4).fit(X, y).predict(X) - y) ** 2
    ) == pytest.approx(best, rel=1e-3)


def test_against_scip():
    pytest.importorskip("pyscipopt")
    X, y, _ = regression(0, 30, 16, s=16)
    x, inside = cp.Variable(16), cp.Variable(16, boolean=True)
    loss = cp.Minimize(cp.sum_squares(X @ x - y))
    best = cp.Problem(loss, [x >= 0, cp.sum(x) == 1, x <= 0.3 * inside, cp.sum(inside) <= 4]).solve(
        solver="SCIP"
    )
    assert cs.solve(
        cp.Problem(loss, [cs.Simplex(x), x <= 0.3, cs.Cardinality(x, 4)])
    ).value == pytest.approx(best, rel=1e-3)


@pytest.mark.parametrize("k", [5, 10])
def test_published_sp500_portfolios(data, k):
    own, excess = dict(data("sp500_476")), []
    for target, published in zip(own["target_return"][3::20], own[f"weights_k{k}"][3::20]):
        w = cp.Variable(476)
        constraints = [cs.Simplex(w), own["mean"] @ w == target, cs.Cardinality(w, k, 0.01)]
        value = cs.solve(cp.Problem(cp.Minimize(cp.quad_form(w, own["cov"])), constraints)).value
        excess.append(value / (published @ own["cov"] @ published) - 1)
    assert np.nanmean(excess) < 1e-3 and np.nanmax(excess) < 1e-2


@pytest.mark.parametrize(
    "more, cause",
    [
        (lambda w: [w <= 0.3, cs.Cardinality(w, 3)], "upper bounds sum to 0.9"),
        (lambda w: [np.arange(5) @ w >= 4.5], "4.5 is out of reach.*missed by 0.5"),
        (lambda w: [w >= 0.01, cs.Cardinality(w, 3)], "positive lower bounds"),
        (lambda w: [cs.Cardinality(w, 3, 1.5)], "min_weight"),
        (lambda w: [np.arange(5) @ w == 0.5, cs.Cardinality(w, 1)], "at most 1 nonzeros"),
    ],
)
def test_impossible_requests_name_their_cause(more, cause):
    w = cp.Variable(5)
    result = cs.solve(cp.Problem(cp.Minimize(cp.sum_squares(w)), [cs.Simplex(w), *more(w)]))
    assert result.status == "infeasible" and re.search(cause, result.message)


def test_search_keeps_to_the_time_limit():
    (X, y, _), x = regression(0, 200, 400, s=400), cp.Variable(400)
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(X @ x - y)), [cs.Simplex(x), cs.Cardinality(x, 20)]
    )
    with pytest.warns(cs.LimitWarning):
        assert cs.solve(problem, starts=10**6, time_limit=0.2).status == "user_limit"
    assert np.count_nonzero(x.value) <= 20
