"""`Cardinality` and `norm0` on both routes, against closed forms and enumeration."""

import pickle
from itertools import combinations

import counted_models
import cvxpy as cp
import numpy as np
import pytest
from references import A, assert_on_simplex, clarabel, maximise, minimise, regression

import cvxsimplex as cs

SOLVERS = [None, "CLARABEL"]


@pytest.mark.parametrize("seed", range(100))
def test_generated_models_have_the_enumerated_optimum(seed):
    words = counted_models.verdict(seed, "CLARABEL" if seed % 5 == 0 else None)
    assert words in ("ok", "not native")


def distance(target, *constraints, term=lambda x: 0):
    x = cp.Variable(len(target))
    return x, minimise(cp.sum_squares(x - np.array(target)) + term(x), [c(x) for c in constraints])


CASES = {
    "a short position": ([0.5, -0.4, 0.05], [lambda x: cs.Cardinality(x, 2, 0.1)], [0.5, -0.4, 0]),
    "minimums alone": (
        [0.5, -0.2, 0.05],
        [lambda x: cs.Cardinality(x, min_weight=[0.6, 0.3, 0.2])],
        [0.6, -0.3, 0],
    ),
    "trades": (A, [cs.Simplex, lambda x: cs.Cardinality(x - [0.2, 0.4, 0.4], 2)], [0.5, 0.4, 0.1]),
    "halves": (
        [0.4, 0.3, 0.2, 0.1],
        [cs.Simplex, lambda x: cs.Cardinality(x[:2], 1), lambda x: cs.Cardinality(x[2:], 1)],
        [0.6, 0, 0.4, 0],
    ),
    "a constant entry": (A, [lambda x: cs.Cardinality(cp.hstack([x, [1]]), 2)], [0.5, 0, 0]),
    "an entry twice": (A, [lambda x: cs.Cardinality(cp.hstack([x, x[:1]]), 2)], [0.5, 0, 0]),
    "nothing": (A, [lambda x: cs.norm0(x) <= 0], [0, 0, 0]),
    "two counts in a row": (
        A,
        [lambda x: cs.norm0(x[:1], 2) + cs.norm0(x[1:]) <= 3],
        [0.5, 0.3, 0],
    ),
    "fees from the budget": (A, [lambda x: cp.sum(x) + 0.1 * cs.norm0(x) <= 0.9], [0.45, 0.25, 0]),
}


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("case", CASES)
def test_nearest_points(case, solver):
    target, constraints, expected = CASES[case]
    x, problem = distance(target, *constraints)
    assert cs.solve(problem, solver=solver).status == "optimal"
    np.testing.assert_allclose(x.value, expected, atol=1e-6)
    assert (x.value[np.equal(expected, 0)] == 0).all()


@pytest.mark.parametrize("solver", SOLVERS)
def test_fixed_costs_with_either_sign_and_a_constant(solver):
    x = cp.Variable(3)
    cost = cp.sum_squares(x - A) + 0.05 * cs.norm0(x)
    result = cs.solve(maximise(7 - cost, [cs.Simplex(x)]), solver=solver, gap=1e-6)
    assert result.value == pytest.approx(6.87) and result.certified
    assert cost.value == pytest.approx(0.13)
    assert result.value <= result.bound


@pytest.mark.parametrize("solver", SOLVERS)
def test_untraded_weights_are_exactly_the_holdings(solver):
    rng = np.random.default_rng(0)
    held, prices = rng.dirichlet(np.ones(12)), rng.uniform(1, 90, 12)
    x, problem = distance(
        rng.random(12), cs.Simplex, lambda x: cs.Cardinality(cp.multiply(prices, x - held), 3)
    )
    cs.solve(problem, solver=solver)
    assert np.count_nonzero(x.value - held) == 3
    assert_on_simplex(x.value)


def test_an_axis_counts_each_slice_on_any_loss():
    W = cp.Variable((3, 2))
    cs.solve(minimise(cp.norm1(W - np.c_[A, A[::-1]]), [cs.Cardinality(W, 1, axis=0)]))
    np.testing.assert_allclose(W.value, [[0.5, 0], [0, 0], [0, 0.5]])
    cs.solve(minimise(cp.norm1(W - 1), [cs.Cardinality(W.T, 1, [[1, 1, 3], [4, 4, 1]], axis=0)]))
    np.testing.assert_allclose(W.value, [[1, 0], [1, 0], [0, 1]])


@pytest.mark.parametrize("solver", SOLVERS)
def test_two_donors_and_an_intercept_for_california(data, solver):
    panel = data("california_prop99")
    before = panel["years"] < panel["first_treated_year"]
    w = cp.Variable(panel["donors"].shape[1])
    error = cp.sum_squares(panel["donors"][before] @ w + cp.Variable() - panel["treated"][before])
    result = cs.solve(minimise(error, [cs.Simplex(w), cs.Cardinality(w, 2)]), solver=solver)
    assert result.value == pytest.approx(59.44, abs=0.005)


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("seed", range(4))
def test_a_tight_tracking_cap_with_turnover_is_met(seed, solver):
    rng = np.random.default_rng(seed)
    R = rng.standard_normal((40, 9)) + rng.standard_normal((40, 1))
    held, index, mean = rng.dirichlet(np.ones(9), 3)
    w = cp.Variable(9)
    error = cp.norm(R @ (w - index))
    rows = [w >= 0, cp.sum(w) == 1, cp.norm1(w - held) <= 1.3]
    outsides = [[w[list(outside)] == 0] for outside in combinations(range(9), 6)]
    errors = np.array([clarabel(error, rows + zeros) for zeros in outsides])
    rows.append(error <= 1.05 * errors.min())
    feasible = np.flatnonzero(errors < 1.05 * errors.min())
    expected = min(clarabel(-mean @ w, rows + outsides[place]) for place in feasible)
    result = cs.solve(minimise(-mean @ w, [*rows, cs.Cardinality(w, 3)]), solver=solver)
    assert result.value == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_feasible_start_is_never_lost(solver):
    rng = np.random.default_rng(0)
    R, w = rng.standard_normal((4, 30)), cp.Variable(30)
    start = np.bincount(rng.choice(30, 3, replace=False), [0.5, 0.3, 0.2], 30)
    w.value = start
    needle = cp.norm(R @ (w - start)) <= 1e-3
    problem = maximise(rng.random(30) @ w, [cs.Simplex(w), needle, cs.Cardinality(w, 3)])
    at_start = problem.objective.value
    result = cs.solve(problem, solver=solver)
    assert result.status == "optimal" and result.value >= at_start


def test_the_fewest_nonzeros_that_meet_equations():
    (X, _, _), x = regression(0, 5, 9), cp.Variable(9)
    result = cs.solve(minimise(cs.norm0(x), [X @ x == X[:, :2] @ [1, -2]]), gap=1e-6)
    assert result.certified
    np.testing.assert_allclose(x.value, [1, -2, 0, 0, 0, 0, 0, 0, 0])


def test_a_path_of_fees_is_the_best_subsets_lower_envelope():
    (X, y, _), x, fee = regression(1, 30, 7), cp.Variable(7), cp.Parameter(nonneg=True)
    subsets = [list(subset) for k in range(1, 8) for subset in combinations(range(7), k)]
    errors = np.array([np.linalg.lstsq(X[:, subset], y)[1].item() for subset in subsets])
    fees = np.array([1e-3, 0.01, 0.1, 1])
    path = cs.path(minimise(cp.sum_squares(X @ x - y) + fee * cs.norm0(x)), fee, fees, gap=1e-6)
    expected = (errors + np.outer(fees, [len(subset) for subset in subsets])).min(axis=1)
    np.testing.assert_allclose(path.objectives, expected)


def test_holdings_may_be_a_parameter():
    x, held = cp.Variable(3), cp.Parameter(3)
    problem = minimise(cp.sum_squares(x - A), [cs.Simplex(x), cs.Cardinality(x - held, 2)])
    values = [
        cs.solve(problem).value for held.value in ([0.2, 0.4, 0.4], [0.1, 0.9, 0], np.eye(3)[2])
    ]
    assert values == pytest.approx([0.01, 0.03, 0.17])


def test_duals_are_those_on_the_support():
    x = cp.Variable(3)
    total = cp.sum(x) == 1
    cs.solve(minimise(cp.sum_squares(x - A) + 0.05 * cs.norm0(x), [total]))
    assert total.dual_value == pytest.approx(-0.2)


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: (-cs.norm0(x), []),
        lambda x: (cs.norm0(x) ** 2, []),
        lambda x: (0, [cs.norm0(x) >= 2]),
        lambda x: (0, [cs.norm0(x) == 2]),
        lambda x: (0, [x[0] <= cs.norm0(x)]),
    ],
)
def test_a_count_cannot_be_rewarded(misuse):
    x = cp.Variable(3, name="x")
    term, constraints = misuse(x)
    with pytest.raises(ValueError, match=r"minimised or bounded from above.*norm0\(x\)"):
        cs.solve(minimise(cp.sum_squares(x - A) + term, constraints))


@pytest.mark.parametrize("bad", [-1, [1, 2], np.nan, "a", [0.1, -0.1, 0.1], cp.Variable(3)])
def test_bad_sizes_are_named(bad):
    x = cp.Variable(3)
    with pytest.raises(ValueError, match="min_weight"):
        cs.Cardinality(x, 2, bad)
    with pytest.raises(ValueError, match="weights"):
        cs.norm0(x, bad)


def test_norm0_has_a_value_and_refuses_a_plain_solve():
    assert cs.norm0([1, 0, -2], [1, 2, 4]).value == 5
    x = cp.Variable(3, value=1e-20 * np.array([0.1 + 0.2, 0.3, 0.5]))
    assert cs.norm0(cp.diff(x)).value == 1 and cs.norm0(x).value == 3
    problem = pickle.loads(pickle.dumps(minimise(cp.sum_squares(x - A) + 0.05 * cs.norm0(x))))
    with pytest.raises(cp.DCPError):
        problem.solve(solver="CLARABEL")
    assert cs.solve(problem).value == pytest.approx(0.11)


def best_of_pairs(objective, w, limits=()):
    """By plain CVXPY on each support of two."""
    others = (np.delete(np.arange(w.size), pair) for pair in combinations(range(w.size), 2))
    return min(
        clarabel(objective, [w >= 0, cp.sum(w) == 1, w[own] == 0, *limits]) for own in others
    )


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_a_drawdown_under_a_count(solver):
    R, w = np.random.default_rng(0).normal(0.002, 0.03, (30, 5)), cp.Variable(5)
    wealth = cp.cumsum(R @ w)
    drawdown = cp.max(cp.cummax(wealth) - wealth)
    best = best_of_pairs(drawdown, w)
    problem = minimise(drawdown, [cs.Simplex(w), cs.Cardinality(w, 2)])
    assert cs.solve(problem, solver=solver, gap=1e-6).value == pytest.approx(best, abs=1e-7)


def test_a_norm_in_small_units_under_a_count():
    (X, y, _), w = regression(0, 20, 6), cp.Variable(6)
    best = best_of_pairs(cp.norm(X @ w - y), w)
    problem = minimise(cp.norm(1e-7 * X @ w - 1e-7 * y), [cs.Simplex(w), cs.Cardinality(w, 2)])
    assert cs.solve(problem, gap=1e-6).value == pytest.approx(1e-7 * best, rel=1e-6)
