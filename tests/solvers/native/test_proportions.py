"""Mixture weights, densities, many targets, and workers."""

import tracemalloc

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from references import (
    assert_on_simplex,
    assert_stationary,
    clarabel,
    nnls_weights,
    regression,
    seeds,
)
from scipy.stats import multivariate_normal, norm

import cvxsimplex as cs
from cvxsimplex.estimators import MixtureDensity, SimplexRegression


def gap(L, w, weights=None):
    return np.average(L / (L @ w)[:, None], axis=0, weights=weights).max() - 1


def log_likelihoods(seed, n, p, kind="grid"):
    rng = np.random.default_rng(seed)
    samples = rng.normal(rng.choice([-2, 0, 3], n))
    samples[0] = 300 if kind == "outlier" else samples[0]
    centres = np.linspace(-4, 4, p).round() if kind == "duplicates" else np.linspace(-4, 4, p)
    return norm.logpdf(samples[:, None], centres, 0.01 if kind == "narrow" else 1)


@given(
    seeds,
    st.sampled_from([1, 5, 200, 5000]),
    st.sampled_from([1, 3, 60]),
    st.sampled_from(["grid", "outlier", "duplicates", "narrow"]),
)
def test_mixture_weights_close_the_gap(seed, n, p, kind):
    logs, weights = (
        log_likelihoods(seed, n, p, kind) - 2000,
        1.0 * (np.arange(n) % 3 < 2) * (1 + np.arange(n) % 5),
    )
    w, L = (
        cs.mixture_weights(logs, weights, log=True),
        np.exp(logs - logs.max(axis=1, keepdims=True)),
    )
    assert_on_simplex(w)
    assert gap(L[weights > 0], w, weights[weights > 0]) <= 1e-6


def test_mixture_weights_ignore_row_scale_and_container():
    L = np.exp(log_likelihoods(0, 300, 8))
    expected, w = cs.mixture_weights(L), cp.Variable(8)
    assert -np.log(L @ expected).mean() == pytest.approx(
        clarabel(-cp.sum(cp.log(L @ w)) / 300, [w >= 0, cp.sum(w) == 1])
    )
    for other in (
        L * np.geomspace(1e-300, 1e200, 300)[:, None],
        sp.csr_matrix(1e-200 * L),
        L.tolist(),
        pd.DataFrame(L),
    ):
        np.testing.assert_allclose(cs.mixture_weights(other), expected, atol=1e-6)
    np.testing.assert_allclose(cs.mixture_weights(np.eye(3), [1, 0, 3]), [0.25, 0, 0.75], atol=1e-7)


@pytest.mark.parametrize("bad, cause", [(0, "all zero"), (np.nan, "NaN"), (-1, "negative")])
def test_bad_rows_are_named(bad, cause):
    L = np.ones((5, 3))
    L[3] = bad
    with pytest.raises(ValueError, match=f"Row 3 .*{cause}"):
        cs.mixture_weights(L)


@pytest.mark.parametrize("lam", [0.0, 30.0])
def test_declarative_likelihood_is_native(lam):
    L, w = np.exp(log_likelihoods(1, 300, 12)), cp.Variable(12)
    problem = cp.Problem(cp.Maximize(cp.sum(cp.log(L @ w)) - lam * cs.neg_l2(w)), [cs.Simplex(w)])
    result = cs.solve(problem)
    assert result.route.startswith("native") and result.certified == (lam == 0)
    assert_stationary(w.value, -(L.T @ (1 / (L @ w.value))) - 2 * lam * w.value)
    assert result.value == pytest.approx(cs.solve(problem, solver="CLARABEL").value, rel=1e-6)


def targets(seed=0, n=20, p=7, k=30):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    return X, X @ rng.dirichlet(np.ones(p), k).T + 0.1 * rng.standard_normal((n, k))


@pytest.mark.parametrize("settings", [{}, {"penalty": 0.1}, {"penalty": 0.8}, {"max_nonzeros": 2}])
@pytest.mark.parametrize("offset", [0.0, 1e6])
def test_many_targets_equal_one_at_a_time(settings, offset):
    X, Y = (own + offset for own in targets())
    W = cs.simplex_lstsq(X, Y, **settings)
    agree = [
        np.allclose(w, cs.simplex_lstsq(X, y, **settings), atol=1e-7) for w, y in zip(W.T, Y.T)
    ]
    assert np.mean(agree) >= (0.9 if settings.get("penalty") == 0.8 else 1)
    for axis in (0, 1):
        V = cp.Variable(W.T.shape if axis else W.shape)
        loss = cp.sum_squares(V @ X.T - Y.T if axis else Y - X @ V) / 20 + settings.get(
            "penalty", 0
        ) * cs.neg_l2(V)
        limit = [cs.Cardinality(V, 2, axis=axis)] if "max_nonzeros" in settings else []
        assert cs.solve(
            cp.Problem(cp.Minimize(loss), [cs.Simplex(V, axis=axis), *limit])
        ).route.startswith("native")
        np.testing.assert_allclose(V.value.T if axis else V.value, W, atol=1e-7)


def test_columns_have_their_own_duals():
    (X, Y), W = targets(k=4), cp.Variable((7, 4))
    each = cs.Simplex(W, total=2, axis=0)
    for solver in (None, "CLARABEL"):
        cs.solve(
            cp.Problem(
                cp.Minimize(cp.sum_squares(X @ W - Y) + cp.sum_squares(W) + W[0, 1]), [each]
            ),
            solver=solver,
        )
        gradient = 2 * X.T @ (X @ W.value - Y) + 2 * W.value + np.outer(np.eye(7)[0], np.eye(4)[1])
        np.testing.assert_allclose(gradient + each.sum_dual - each.nonneg_dual, 0, atol=1e-5)


@pytest.mark.parametrize("settings", [{}, {"method": "erm"}, {"max_nonzeros": 2}])
def test_estimator_with_several_targets(settings):
    (X, Y), weights = targets(k=3), np.linspace(1, 2, 20)
    fit = SimplexRegression(fit_intercept=True, **settings).fit(X, Y, weights)
    for j in range(3):
        one = SimplexRegression(fit_intercept=True, **settings).fit(X, Y[:, j], weights)
        np.testing.assert_allclose(fit.predict(X)[:, j], one.predict(X), atol=1e-9)


def test_memory_mapped_targets_stay_on_disk(tmp_path):
    X = 100 * np.random.default_rng(0).random((200, 3))
    Y = np.lib.format.open_memmap(tmp_path / "y.npy", "w+", np.float32, (200, 60_000))
    Y[:] = X[:, :1]
    cs.simplex_lstsq(X, Y[:, :9])
    tracemalloc.start()
    W = cs.simplex_lstsq(X, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < Y.nbytes / 4 and np.allclose(W.T, [1, 0, 0], atol=1e-6)
    Y[7, 54_321] = np.nan
    with pytest.raises(ValueError, match="Column 54321 of y"):
        cs.simplex_lstsq(X, Y)


def test_real_unmixing(data):
    own = data("jasper_ridge")
    W = cs.simplex_lstsq(own["endmembers"], own["counts"] / own["scale"])
    assert np.sqrt(np.mean((W - own["abundances"]) ** 2)) == pytest.approx(0.0851, abs=1e-4)
    own = data("shen_orr_linear")
    assert np.abs(
        cs.simplex_lstsq(own["signatures"], own["mixtures"]).T - own["proportions"]
    ).mean() == pytest.approx(0.0327, abs=1e-4)
    X, rng = data("usgs1995")["library"], np.random.default_rng(0)
    Y = X @ rng.dirichlet(np.full(498, 0.01), 20).T + 1e-3 * rng.standard_normal((224, 20))
    for w, y in zip(cs.simplex_lstsq(X, Y).T, Y.T):
        assert np.sum((X @ w - y) ** 2) <= np.sum((X @ nnls_weights(X, y) - y) ** 2) * (1 + 1e-8)


@pytest.mark.parametrize("loss", ["likelihood", "l2"])
@pytest.mark.parametrize("d", [1, 2])
def test_density_approaches_the_truth_in_any_units(loss, d):
    rng = np.random.default_rng(0)
    samples = rng.normal(rng.choice([-3, 3], (1500, 1)), 1, (1500, d))
    fit, fresh = MixtureDensity(loss).fit(samples[:500].squeeze()), samples[500:]
    truth = np.log(sum(norm.pdf(fresh, centre).prod(axis=1) for centre in (-3, 3)) / 2)
    assert_on_simplex(fit.weights_)
    assert (
        np.mean(truth - fit.score_samples(fresh)) < 0.06 * d
        and np.count_nonzero(fit.weights_) < 25 * d
    )
    assert np.abs(fit.sample(4000, 0)).mean() == pytest.approx(3, abs=0.15)
    other = MixtureDensity(loss).fit(1e6 * samples[499::-1])
    np.testing.assert_allclose(
        other.score_samples(1e6 * fresh) + d * np.log(1e6), fit.score_samples(fresh), atol=1e-2
    )


@pytest.mark.parametrize(
    "name, least, most", [("galaxies.csv", 3, 7), ("hidalgo_stamps.csv", 4, 9)]
)
def test_real_densities_have_the_known_modes(data, name, least, most):
    samples = pd.read_csv(data(name)).to_numpy()
    grid = np.linspace(samples.min() - samples.std(), samples.max() + samples.std(), 2000)
    density = np.exp(MixtureDensity().fit(samples).score_samples(grid))
    modes = (density[1:-1] > density[:-2]) & (density[1:-1] > density[2:])
    assert least <= modes.sum() <= most and np.trapezoid(density, grid) == pytest.approx(
        1, abs=0.02
    )


def parallel_work(n_jobs):
    (X, Y), (A, b, _), x = targets(k=5000), regression(3, 6, 25), cp.Variable(25)
    cs.solve(
        cp.Problem(cp.Minimize(cp.sum_squares(A @ x - b) + cs.neg_l2(x)), [cs.Simplex(x)]),
        starts=4,
        n_jobs=n_jobs,
    )
    return (
        cs.simplex_lstsq(X, Y, n_jobs=n_jobs),
        SimplexRegression(cv=3, n_jobs=n_jobs).fit(X, Y[:, 0]).coef_,
        x.value,
    )


def test_workers_do_not_change_results():
    for one, two in zip(parallel_work(1), parallel_work(2)):
        np.testing.assert_array_equal(one, two)


def test_dask_cluster_survives_the_loss_of_a_worker():
    distributed = pytest.importorskip("distributed")

    class LoseOneWorker(distributed.SchedulerPlugin):
        async def start(self, scheduler):
            self.scheduler, scheduler.lost = scheduler, None

        def transition(self, key, start, finish, *args, **kwargs):
            if finish == "processing" and self.scheduler.lost is None and "batch" in str(key):
                self.scheduler.lost = self.scheduler.tasks[key].processing_on.address
                self.scheduler.worker_send(
                    self.scheduler.lost, {"op": "close", "reason": "test", "nanny": False}
                )

    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
    }
    with distributed.LocalCluster(**settings) as cluster, distributed.Client(cluster) as client:
        client.register_plugin(LoseOneWorker())
        with joblib.parallel_config(backend="dask"):
            found = parallel_work(-1)
        assert cluster.scheduler.lost is not None
    for one, many in zip(parallel_work(1), found):
        np.testing.assert_array_equal(one, many)


@pytest.mark.parametrize(
    "draw, entropy",
    [
        (lambda rng, n: rng.lognormal(0, 1.5, n), norm(0, 1.5).entropy()),
        (lambda rng, n: rng.normal(1e4 * rng.integers(2, size=n)), norm.entropy() + np.log(2)),
    ],
)
@pytest.mark.parametrize("n", [1000, 25_000])
def test_widths_follow_long_tails_and_far_clusters(draw, entropy, n):
    rng = np.random.default_rng(0)
    assert MixtureDensity().fit(draw(rng, n)).score(draw(rng, 20_000)) > -entropy - 0.15


def test_a_constant_feature_changes_no_weight():
    x = np.random.default_rng(0).standard_normal(300)
    alone, beside = (MixtureDensity().fit(own) for own in (x, np.c_[x, np.full(300, 0.1)]))
    np.testing.assert_allclose(beside.weights_, alone.weights_, atol=1e-4)


def test_density_follows_correlated_data():
    truth = multivariate_normal([0, 5, -2], 0.05 * np.eye(3) + 0.95, seed=0)
    fit, fresh = MixtureDensity().fit(truth.rvs(500)), truth.rvs(5000)
    assert np.mean(truth.logpdf(fresh) - fit.score_samples(fresh)) < 0.03
    np.testing.assert_allclose(np.cov(fit.sample(20_000, 0).T), truth.cov, atol=0.15)


@pytest.mark.parametrize("loss", ["likelihood", "l2"])
def test_the_attributes_give_the_density(loss):
    samples = np.random.default_rng(0).random((300, 2)) ** 2 @ [[1, 1], [0.8, 1.2]]
    fit = MixtureDensity(loss).fit(samples)
    parts = zip(fit.weights_, fit.means_, fit.covariances_)
    density = sum(w * multivariate_normal(mean, cov).pdf(samples) for w, mean, cov in parts if w)
    np.testing.assert_allclose(fit.score_samples(samples), np.log(density), atol=1e-9)
    np.testing.assert_allclose(fit.scales_**2, np.diagonal(fit.covariances_, axis1=1, axis2=2))


@pytest.mark.parametrize("cv", [None, 3])
def test_density_with_sample_weights(cv):
    samples, grid = np.random.default_rng(0).normal(0, 2, 1500), np.linspace(-1, 3, 9)
    weights = norm.pdf(samples, 1, 1) / norm.pdf(samples, 0, 2)
    fit = MixtureDensity(cv=cv).fit(samples, sample_weight=weights)
    np.testing.assert_allclose(np.exp(fit.score_samples(grid)), norm.pdf(grid, 1, 1), atol=0.03)
    padded = MixtureDensity().fit(np.append(samples, 1e6), sample_weight=np.append(7 * weights, 0))
    assert cv or np.allclose(padded.score_samples(grid), fit.score_samples(grid), atol=1e-4)


def test_a_density_needs_a_split_with_weight_on_both_sides():
    samples = np.random.default_rng(0).standard_normal(60)
    only_in_first_fold = np.arange(60) < 10
    with pytest.raises(ValueError, match="No split of cv has weight"):
        MixtureDensity(cv=3).fit(samples, sample_weight=only_in_first_fold)


@pytest.mark.parametrize("penalty", [0.0, 1e-4])
def test_a_column_has_one_fit_alone_or_in_a_matrix(penalty):
    rng = np.random.default_rng(0)
    X = np.cumsum(rng.standard_normal((40, 150)), axis=0)
    Y = np.column_stack([X @ rng.dirichlet(np.full(150, 0.1), 12).T, X[:, 0]])
    alone = [cs.simplex_lstsq(X, y, penalty=penalty, max_nonzeros=3) for y in Y.T]
    together = cs.simplex_lstsq(X, Y, penalty=penalty, max_nonzeros=3)
    np.testing.assert_allclose(together.T, alone, atol=1e-9)


@pytest.mark.parametrize("d", [1, 2])
def test_copies_of_samples_do_not_narrow_a_density(d):
    samples, fresh = np.split(np.random.default_rng(d).standard_normal((3150, d)), [150])
    once, copied = (MixtureDensity().fit(np.repeat(samples, n, axis=0)) for n in (1, 5))
    assert copied.score(fresh) == pytest.approx(once.score(fresh), abs=1e-6)
