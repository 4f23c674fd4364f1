"""`SimplexRegression`, and scikit-learn's checks for all the estimators."""

import pickle

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from references import assert_on_simplex, clarabel, regression
from sklearn.ensemble import StackingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.metrics import matthews_corrcoef
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

import cvxsimplex as cs
from cvxsimplex.estimators import MixtureDensity, SimplexRegression, SparsePCA, SparsePhaseRetrieval

METHODS = [
    "auto",
    "erm",
    "threshold",
    "weighted_l1",
    "neg_l2",
    "dantzig",
    "iht",
    "normalized_l1",
    "inv_linf",
]


@pytest.mark.filterwarnings("ignore::cvxsimplex.ModelWarning")
@parametrize_with_checks(
    [
        SimplexRegression(),
        SimplexRegression(max_nonzeros=2, fit_intercept=True),
        SparsePCA(),
        SparsePhaseRetrieval(starts=2),
        MixtureDensity(n_centers=8, n_scales=2),
    ],
    expected_failed_checks=lambda own: {
        MixtureDensity: {"check_fit1d": "samples may be a vector"},
        SparsePhaseRetrieval: {"check_complex_data": "X may be complex"},
    }.get(type(own), {}),
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def paper_setting(seed, correlation=0.0):
    """S1.2 with p = 500, s = 20 and n = 300."""
    rng = np.random.default_rng(seed)
    X, truth, floor = (
        rng.standard_normal((300, 500)),
        np.zeros(500),
        1.7 / 20 * np.sqrt(2 * np.log(500) / 300),
    )
    for j in range(1, 500 if correlation else 0):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    drawn = rng.random(20)
    truth[rng.choice(500, 20, replace=False)] = floor + cs.project_simplex(
        drawn / drawn.sum() - floor, 1 - 20 * floor
    )
    return X, X @ truth + rng.standard_normal(300) / 20, truth


def test_default_nearly_matches_the_oracle_in_any_units():
    errors, oracle, correlations = [], [], []
    for seed in range(60):
        X, y, truth = paper_setting(seed)
        unit = 10.0 ** (4 * (seed % 5) - 8)
        coef = SimplexRegression().fit(unit * X, unit * y).coef_
        errors.append(np.linalg.norm(coef - truth))
        oracle.append(np.linalg.norm(cs.simplex_lstsq(X[:, truth > 0], y) - truth[truth > 0]))
        correlations.append(matthews_corrcoef(truth > 0, coef > 0))
    assert np.mean(errors) <= 1.1 * np.mean(oracle) and np.mean(correlations) >= 0.99


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: regression(seed, 300, 50, s=50, noise=0.2),
        lambda seed: regression(seed, 300, 500, s=500, noise=0.05),
        lambda seed: regression(seed, 50, 10, s=10, noise=0.3),
        lambda seed: regression(seed, 100, 200, s=10, noise=0.0),
        lambda seed: paper_setting(seed, 0.9),
        lambda seed: paper_setting(seed, 0.99),
    ],
    ids=["dense", "dense and wide", "small", "noiseless", "correlated", "very correlated"],
)
def test_default_is_no_worse_than_least_squares(make):
    errors = [
        [
            np.linalg.norm(coef - truth)
            for coef in (SimplexRegression().fit(X, y).coef_, cs.simplex_lstsq(X, y))
        ]
        for X, y, truth in map(make, range(12))
    ]
    ours, plain = np.mean(errors, axis=0)
    assert ours <= 1.03 * plain + 1e-12


@pytest.mark.parametrize("method", METHODS)
def test_each_method_ignores_units_column_order_and_containers(method):
    X, y, truth = regression(3, 60, 30, s=3)
    fit = SimplexRegression(method).fit(X, y)
    assert_on_simplex(fit.coef_)
    assert set(np.flatnonzero(truth)) <= set(fit.support_)
    order = np.random.default_rng(0).permutation(30)
    other = SimplexRegression(method.upper()).fit(sp.csr_matrix(1e-6 * X[:, order]), list(1e-6 * y))
    np.testing.assert_allclose(other.coef_, fit.coef_[order], atol=1e-8)
    assert other.sigma_ == pytest.approx(1e-6 * fit.sigma_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fit)).predict(X), fit.predict(X))


@pytest.mark.parametrize("container", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("cv", [None, 3])
def test_intercept(container, cv):
    X, y, truth = regression(4, 80, 20)
    fit = SimplexRegression(fit_intercept=True, cv=cv).fit(container(X + 5), y + 105)
    assert fit.intercept_ == pytest.approx(100, abs=0.03)
    np.testing.assert_allclose(fit.coef_, truth, atol=0.03)


def test_sample_weights_have_no_units():
    (X, y, truth), counts = regression(5, 40, 15, noise=0.02), np.arange(40) % 3
    repeated = cs.simplex_lstsq(X.repeat(counts, axis=0)[:, truth > 0], y.repeat(counts))
    for weights in (counts, counts / counts.sum(), 1e9 * counts):
        coef = SimplexRegression().fit(X, y, weights).coef_
        np.testing.assert_allclose(coef[truth > 0], repeated, atol=1e-10)


@pytest.mark.parametrize("weights", [(0.25, 0.2501), (0.0, 1e-9), (1.0, 1.0001)])
def test_sample_weights_act_continuously(weights):
    for X, y, _ in (regression(seed, 30, 12, noise=0.15) for seed in range(20)):
        fits = (SimplexRegression().fit(X, y, [own] + [1] * 29).coef_ for own in weights)
        np.testing.assert_allclose(*fits, atol=1e-3)


def with_a_common_factor(seed):
    X, y, truth = regression(seed, 60, 30, s=30, noise=0.1)
    common = 3 * np.random.default_rng([seed, 1]).standard_normal(60)
    return X + common[:, None], y + common, truth


@pytest.mark.parametrize(
    "make",
    [
        lambda seed: regression(seed, 25, 100, s=100, noise=0.1),
        with_a_common_factor,
        lambda seed: regression(seed, 60, 30, s=5, noise=1.5),
        lambda seed: regression(seed, 12, 30, s=6, noise=0.1),
    ],
    ids=["dense", "common factor", "weak signal", "few rows"],
)
def test_default_does_not_force_a_sparse_story(make):
    errors = [
        [np.sum((SimplexRegression(own).fit(X, y).coef_ - truth) ** 2) for own in ("auto", "erm")]
        for X, y, truth in map(make, range(40))
    ]
    ours, plain = np.mean(errors, axis=0)
    assert ours <= 1.1 * plain


@pytest.mark.parametrize("cv", [None, 4])
def test_shrinkage_toward_equal_weights(cv):
    (X, y, truth), x = regression(0, 25, 40, s=40, noise=0.2), cp.Variable(40)
    fit = SimplexRegression("shrunk", cv=cv).fit(X, y)
    clarabel(
        cp.sum_squares(X @ x - y) / 25 + fit.lam_ * cp.sum_squares(x - 1 / 40), [cs.Simplex(x)]
    )
    np.testing.assert_allclose(fit.coef_, x.value, atol=1e-6)
    assert np.linalg.norm(fit.coef_ - truth) < 0.6 * np.linalg.norm(cs.simplex_lstsq(X, y) - truth)
    moved = SimplexRegression("shrunk", cv=cv).fit(sp.csr_array(1e-6 * X), 1e-6 * y)
    np.testing.assert_allclose(moved.coef_, fit.coef_, atol=1e-8)


def test_groups_choose_the_folds():
    (X, y, _), groups = regression(0, 40, 12, noise=0.3), np.arange(40) % 4
    expected = SimplexRegression(cv=list(GroupKFold(4).split(X, y, groups))).fit(X, y).coef_
    for cv in (None, 4, GroupKFold(4)):
        np.testing.assert_array_equal(
            SimplexRegression(cv=cv).fit(X, y, groups=groups).coef_, expected
        )


@pytest.mark.parametrize("scale, level", [(1, 5), (100, 0), (0.01, 0), (-1, 0)])
def test_a_target_that_is_no_mixture_warns(scale, level):
    X, y, _ = regression(0, 80, 6)
    for target in (scale * y + level, np.column_stack([scale * y + level] * 2)):
        with pytest.warns(cs.ModelWarning, match="no mixture"):
            SimplexRegression().fit(X, target)


def test_frames_are_matched_by_label():
    X, y, _ = regression(6, 40, 5)
    frame, weights = (
        pd.DataFrame(X, [f"r{i}" for i in range(40)], list("abcde")),
        np.linspace(1, 2, 40),
    )
    fit = SimplexRegression().fit(
        frame, pd.Series(y, frame.index)[::-1], pd.Series(weights, frame.index)[::-1]
    )
    np.testing.assert_allclose(fit.coef_, SimplexRegression().fit(X, y, weights).coef_)
    np.testing.assert_allclose(fit.predict(frame[list("edcba")]), X @ fit.coef_)


@pytest.mark.filterwarnings("ignore::cvxsimplex.ModelWarning")  # one column is no mixture
def test_pipelines_grid_search_and_stacking():
    X, y, truth = regression(7, 80, 10)
    pipeline = make_pipeline(FunctionTransformer(), SimplexRegression())
    search = GridSearchCV(pipeline, {"simplexregression__max_nonzeros": [1, 3]}).fit(X, y)
    np.testing.assert_array_equal(search.best_estimator_[-1].support_, np.flatnonzero(truth))
    members = [("tree", DecisionTreeRegressor(random_state=0)), ("line", LinearRegression())]
    assert StackingRegressor(members, SimplexRegression()).fit(X, y).final_estimator_.coef_[1] > 0.9


@pytest.mark.parametrize(
    "settings",
    [
        {"method": "lasso"},
        {"sigma": -1},
        {"max_nonzeros": 0},
        {"lam": [-1]},
        {"method": "erm", "max_nonzeros": 1},
    ],
)
def test_bad_settings(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        SimplexRegression(**settings).fit(*regression(0, 20, 5)[:2])


@pytest.mark.parametrize("weight", [0.01, 1e-6])
def test_one_small_weight_does_not_multiply_the_other_rows(weight):
    X = np.random.default_rng(3).standard_normal((50, 13))
    X, y = X[:, :12], X @ [0.5, 0.3, 0.2, *[0] * 9, 0.05]
    assert SimplexRegression().fit(X, y, [weight] + [1] * 49).support_.tolist() == [0, 1, 2]


def test_a_fold_without_weight_is_passed_over():
    X, y, _ = regression(0, 50, 12)
    weighted = SimplexRegression(cv=5).fit(X, y, [0] * 10 + [1] * 40)
    np.testing.assert_allclose(weighted.coef_, SimplexRegression(cv=4).fit(X[10:], y[10:]).coef_)


def test_score_matches_rows_by_label():
    X, y, _ = regression(0, 50, 12)
    fit = SimplexRegression().fit(X, y)
    labels = [f"row {i}" for i in range(len(y))]
    shuffled = pd.DataFrame(X, labels), pd.Series(y, labels)[::-1]
    assert fit.score(*shuffled) == pytest.approx(fit.score(X, y))


def test_a_dense_truth_gets_the_plain_fit_where_many_fits_are_exact():
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((60, 150)) + rng.standard_normal((60, 1))
        y = X.mean(axis=1) + 0.02 * rng.standard_normal(60)
        np.testing.assert_allclose(
            SimplexRegression().fit(X, y).coef_, cs.simplex_lstsq(X, y), atol=1e-7
        )
