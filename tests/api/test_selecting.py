"""`select` and `cross_validate` refit and score the user's own problem."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from references import builder, clarabel, minimise
from sklearn.metrics import mean_absolute_error

import cvxsimplex as cs

TRUTH = np.array([0.7, 0.2, 0.1, *[0] * 7])
GRID = [0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 2]


def sample(seed=0, n=80, level=0.0, outliers=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, 10))
    y = level + X @ TRUTH + 0.02 * rng.normal(size=n)
    y[rng.permutation(n)[:outliers]] += 30
    return X, y


def by_ric(build, X, y):
    return cs.select(cs.path(*build(X, y), GRID), X, y)


def by_holdout(build, X, y, **options):
    train = X[:60], y[:60]
    return cs.select(cs.path(*build(*train), GRID), *train, holdout=(X[60:], y[60:]), **options)


def by_folds(build, X, y, **options):
    return cs.cross_validate(build, X, y, GRID, cv=3, **options)


ways = pytest.mark.parametrize("choose", [by_ric, by_holdout, by_folds])


@ways
def test_an_intercept_is_kept(choose):
    choice = choose(builder(intercept=True), *sample(level=5))
    np.testing.assert_allclose(choice.solution, TRUTH, atol=0.015)
    assert choice.variables["level"] == pytest.approx(5, abs=0.01)


@pytest.mark.parametrize("choose", [by_ric, by_folds])
@pytest.mark.parametrize(
    "limits, extra",
    [(lambda x: [x <= 0.4], lambda x: 0), (lambda x: [], lambda x: 0.05 * cp.norm(x))],
    ids=["cap", "ridge"],
)
def test_the_refit_solves_the_users_problem_on_the_support(choose, limits, extra):
    (X, y), x = sample(), cp.Variable(10)
    solution = choose(builder(limits=limits, extra=extra), X, y).solution
    held = [cs.Simplex(x), *limits(x), cp.multiply(solution == 0, x) == 0]
    clarabel(cp.sum_squares(X @ x - y) / 80 + extra(x), held)
    np.testing.assert_allclose(solution, x.value, atol=1e-5)


def test_a_ridge_that_is_tuned_stays_in_the_fit():
    def build(X, y):
        x, ridge = cp.Variable(10), cp.Parameter(nonneg=True)
        loss = cp.sum_squares(X @ x - y) / len(y)
        return minimise(loss + ridge * cp.sum_squares(x), [cs.Simplex(x)]), ridge

    X, _ = sample(n=24)
    y = X.mean(axis=1) + np.random.default_rng(1).normal(size=24)
    choice = cs.cross_validate(build, X, y, [0, 1, 10], cv=4)
    problem, ridge = build(X, y)
    ridge.value = choice.value
    problem.solve(solver="CLARABEL")
    assert choice.value > 0
    np.testing.assert_allclose(choice.solution, problem.variables()[0].value, atol=1e-5)


ROBUST = {
    "absolute": cp.norm1,
    "huber": lambda r: cp.sum(cp.huber(r, 0.05)) * 10,
    "pinball": lambda r: cp.sum(cp.maximum(0.6 * r, -0.4 * r)),
}


@ways
@pytest.mark.parametrize("loss", ROBUST)
def test_a_robust_loss_stays_robust(choose, loss):
    choice = choose(builder(ROBUST[loss], intercept=True), *sample(level=2, outliers=8))
    np.testing.assert_allclose(choice.solution, TRUTH, atol=0.02)
    assert choose is not by_ric or np.count_nonzero(choice.solution) == 3


def test_held_out_scores_are_the_users_loss():
    X, y = sample(level=1, outliers=5)
    build, pair = builder(cp.norm1, intercept=True), [(np.arange(60), np.arange(60, 80))]
    choice = by_holdout(build, X, y)
    predicted = X[60:] @ choice.solution + choice.variables["level"]
    assert choice.scores.min() == pytest.approx(np.abs(predicted - y[60:]).mean())
    for other in (
        by_holdout(build, X, y, scoring=mean_absolute_error),
        cs.cross_validate(build, X, y, GRID, cv=pair),
        cs.cross_validate(build, X, y, GRID, cv=pair, scoring=mean_absolute_error),
    ):
        np.testing.assert_allclose(other.scores, choice.scores, rtol=1e-6)


def test_a_loss_written_with_slacks():
    def with_slacks(X, y):
        x, slack, lam = cp.Variable(10), cp.Variable(len(y)), cp.Parameter(nonneg=True)
        constraints = [cs.Simplex(x), X @ x - y <= slack, y - X @ x <= slack]
        return minimise(cp.mean(slack) + lam * cs.neg_l2(x), constraints), lam

    X, y = sample(n=40, outliers=3)
    ours, expected = (
        cs.cross_validate(own, X, y, GRID[::2], cv=2) for own in (with_slacks, builder(cp.norm1))
    )
    np.testing.assert_allclose(ours.scores, expected.scores, rtol=1e-5)


def test_covariates_with_free_coefficients():
    def build(data, y):
        x, free, lam = cp.Variable(10), cp.Variable(2, name="free"), cp.Parameter(nonneg=True)
        loss = cp.sum_squares(data[:, :10] @ x + data[:, 10:] @ free - y) / len(y)
        return minimise(loss + lam * cs.neg_l2(x), [cs.Simplex(x)]), lam

    (X, y), Z = sample(), np.random.default_rng(1).normal(size=(80, 2))
    data, y = np.hstack([X, Z]), y + Z @ [3, -4]
    path = cs.path(*build(data, y), GRID)
    for choice in (by_folds(build, data, y), cs.select(path, X, y)):
        np.testing.assert_allclose(choice.solution, TRUTH, atol=0.015)
        np.testing.assert_allclose(choice.variables["free"], [3, -4], atol=0.015)
    with pytest.raises(ValueError, match="more than X @ β"):
        cs.select(path, X, y, holdout=(X, y))


def test_a_likelihood():
    def build(L, _):
        x, lam = cp.Variable(5), cp.Parameter(nonneg=True)
        gain = cp.sum(cp.log(L @ x)) / len(L) + lam * cp.sum_squares(x)
        return cp.Problem(cp.Maximize(gain), [cs.Simplex(x)]), lam

    rng = np.random.default_rng(0)
    samples = rng.normal(rng.choice([0, 4], 300, p=[0.6, 0.4]))
    L, y = np.exp(-((samples[:, None] - 2 * np.arange(5)) ** 2) / 2), np.zeros(300)
    expected = cs.mixture_weights(L[:, [0, 2]])
    for choice in (by_folds(build, L, y), by_ric(build, L, y)):
        np.testing.assert_allclose(choice.solution[[0, 2]], expected, atol=0.03)


@pytest.mark.parametrize("limit", ["dantzig", "norm"])
def test_a_loss_that_stands_in_a_constraint(limit):
    def build(X, y):
        x, radius = cp.Variable(10), cp.Parameter(nonneg=True)
        loss = cp.sum_squares(X @ x - y) / len(y)
        own = (
            [cs.DantzigSet(x, loss, radius)]
            if limit == "dantzig"
            else [cs.Simplex(x), loss <= radius]
        )
        return minimise(cs.neg_l2(x), own), radius

    X, y = sample()
    choice = cs.cross_validate(build, X, y, [0.01, 0.05, 1.0], cv=3)
    np.testing.assert_allclose(choice.solution[:3], cs.simplex_lstsq(X[:, :3], y), atol=1e-4)


def test_groups_stay_together():
    X, y = sample(n=30)
    groups, seen = np.array(list("abc") * 10), []

    def build(X_part, y_part):
        seen.append(set(groups[np.isin(y, y_part)]))
        return builder()(X_part, y_part)

    by_folds(build, X, y, groups=groups)
    assert sorted(map(len, seen)) == [2, 2, 2, 3]


def test_later_changes_of_parameters_do_not_reach_the_refit():
    (X, y), cap = sample(), cp.Parameter(value=0.5)
    problem, lam = builder(limits=lambda x: [x <= cap])(X, y)
    path = cs.path(problem, lam, GRID)
    cap.value = 1.0
    for own in (path, pickle.loads(pickle.dumps(path))):
        assert cs.select(own, X, y).solution.max() == pytest.approx(0.5)
    assert (cap.value, lam.value) == (1, None)


def test_workers_do_not_change_the_scores():
    one, two = (by_folds(builder(intercept=True), *sample(level=5), n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one.scores, two.scores)


def test_workers_do_not_take_a_ridge_for_part_of_the_loss():
    def build(X, y):
        x, lam = cp.Variable(X.shape[1]), cp.Parameter(nonneg=True)
        risk = cp.quad_form(x, np.cov(X.T))
        return minimise(risk + cp.sum_squares(x - 0.5) + lam * cs.neg_l2(x), [cs.Simplex(x)]), lam

    one, two = (cs.cross_validate(build, *sample(), [0, 0.5], cv=2, n_jobs=n) for n in (1, 2))
    np.testing.assert_array_equal(one.scores, two.scores)


@ways
@pytest.mark.parametrize("is_centred", [False, True])
def test_a_level_that_is_fixed_or_taken_out_by_centring(choose, is_centred):
    def build(X, y):
        x, lam = cp.Variable(10), cp.Parameter(nonneg=True)
        residual = (X - X.mean(axis=0)) @ x - (y - y.mean()) if is_centred else X @ x + 5 - y
        return minimise(
            cp.sum_squares(residual) / len(y) + lam * cs.neg_l2(x), [cs.Simplex(x)]
        ), lam

    choice = choose(build, *sample(level=5))
    np.testing.assert_allclose(choice.solution, TRUTH, atol=0.015)
    assert choice.scores.min() < 3 * 0.02**2
