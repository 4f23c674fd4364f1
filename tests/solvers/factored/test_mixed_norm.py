"""The mixed atomic norm, sparse phase retrieval and sparse PCA."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from references import clarabel, seeds

import cvxsimplex as cs
from cvxsimplex.core.mixed_norm import dual_gauge
from cvxsimplex.estimators import SparsePCA, SparsePhaseRetrieval
from cvxsimplex.solvers.factored.prox import GaugePenalty

gammas = st.sampled_from([0.0, 0.1, 0.5, 1.0, 3.0])


def g(u, gamma):
    return np.linalg.norm(u, axis=0) + gamma * np.abs(u).sum(axis=0)


@given(seeds, gammas)
def test_exact_values(seed, gamma):
    rng = np.random.default_rng(seed)
    u, v, M = rng.standard_normal(4), rng.standard_normal(3), rng.standard_normal((3, 4))
    assert cs.mixed_norm_bounds(np.outer(u, v), gamma) == pytest.approx(
        [g(u, gamma) * g(v, gamma)] * 2
    )
    assert cs.mixed_norm_bounds(np.diag(u), gamma) == pytest.approx(
        [(1 + gamma) ** 2 * np.abs(u).sum()] * 2
    )
    assert cs.mixed_norm_bounds(M, 0) == pytest.approx([np.linalg.norm(M, "nuc")] * 2)


def test_hadamard_and_zero():
    lower, upper = cs.mixed_norm_bounds([[1, 1], [1, -1]], 1)
    assert lower < upper == pytest.approx(13.65685, abs=1e-5)
    assert cs.mixed_norm(np.array([[1, 1], [1, -1]]), 1).value == pytest.approx(upper)
    assert cs.mixed_norm_bounds(np.zeros((2, 3)), 1) == (0, 0)


@settings(max_examples=15)
@given(seeds, gammas)
def test_bounds_are_ordered(seed, gamma):
    M = np.random.default_rng(seed).standard_normal((4, 5))
    lower, upper = cs.mixed_norm_bounds(M, gamma)
    assert np.linalg.norm(M, "nuc") - 1e-9 <= lower <= upper <= (1 + gamma) ** 2 * np.abs(M).sum()


@given(seeds, gammas, st.sampled_from([0.01, 0.3, 5.0]))
def test_prox_and_dual_norm_against_a_conic_solver(seed, gamma, strength):
    z, u = np.random.default_rng(seed).standard_normal(7), cp.Variable(7)
    gauge = cp.norm(u) + gamma * cp.norm1(u)
    assert dual_gauge(z[:, None], gamma)[0] == pytest.approx(
        -clarabel(-z @ u, [gauge <= 1]), rel=1e-6
    )
    clarabel(cp.sum_squares(u - z) + strength * cp.square(gauge), [])
    np.testing.assert_allclose(
        GaugePenalty(strength, np.full(7, gamma))(z[None], 1.0)[0], u.value, atol=1e-4
    )


def test_dictionary_makes_the_atom_dcp():
    u, v, B = np.array([1.0, 2, 0]), np.array([3.0, -1]), cp.Variable((3, 2))
    M, dictionary = np.outer(u, v), cs.OneSparseDictionary((3, 2))
    before = cs.mixed_norm(B, 0.5, dictionary)
    after = cs.mixed_norm(B, 0.5, dictionary.add(-5 * u, v))
    for norm, expected in [(before, 2.25 * np.abs(M).sum()), (after, g(u, 0.5) * g(v, 0.5))]:
        problem = cp.Problem(cp.Minimize(norm), [B == M])
        assert problem.is_dcp() and problem.solve(solver="CLARABEL") == pytest.approx(
            expected, rel=1e-6
        )
        assert cs.solve(problem).value == pytest.approx(expected, rel=1e-6)
        B.value = 2 * M
        assert norm.value == pytest.approx(2 * expected)
    left, right, ratio = dictionary.best_atom(M, 0.1)
    assert ratio == pytest.approx(np.sum(M * M) / (g(u, 0.1) * g(v, 0.1))) and left @ M @ right > 0
    assert len(dictionary) == 7


def test_plain_solves_and_concave_places_are_refused():
    B = cp.Variable((2, 2))
    with pytest.raises(ValueError, match="cccp"):
        cp.Problem(cp.Minimize(cs.mixed_norm(B, 1)), [B == 1]).solve(solver="CLARABEL")
    with pytest.raises(ValueError, match="minimised"):
        cs.solve(cp.Problem(cp.Maximize(cs.mixed_norm(B, 1)), [B == 1]))


def phase_data(seed, n, d, s, flat=False, noise=0.05):
    rng, signal = np.random.default_rng(seed), np.zeros(d)
    signal[rng.choice(d, s, replace=False)] = (
        rng.choice([-1, 1], s) if flat else rng.standard_normal(s)
    )
    X, signal = rng.standard_normal((n, d)), signal / np.linalg.norm(signal)
    return X, (X @ signal) ** 2 + noise * rng.standard_normal(n), signal


def distance(a, b):
    return min(np.linalg.norm(a - b), np.linalg.norm(a + b))


@pytest.mark.parametrize("kind", [{}, {"symmetric": True}, {"PSD": True}])
@pytest.mark.parametrize("loss", ["phase", "denoising", "dense denoising"])
def test_routes_agree_and_factors_explain_the_value(kind, loss):
    X, y, signal = phase_data(0, 80, 5, 2, flat=True, noise=0.01)
    B, noise = cp.Variable((5, 5), **kind), np.random.default_rng(1).standard_normal((5, 5))
    fit = {
        "phase": cp.sum_squares(cs.quadratic_measurements(B, X) - y) / 160,
        "denoising": cp.sum_squares(B - np.outer(signal, signal) - 0.01 * noise),
        "dense denoising": cp.sum_squares(B - noise / 3),
    }[loss]
    problem, values = cp.Problem(cp.Minimize(fit + 0.1 * cs.mixed_norm(B, 0.7))), []
    for solver in (None, "CLARABEL"):
        result = cs.solve(problem, solver=solver, gap=1e-7)
        U, V = result.factors
        assert result.route.startswith("conic" if solver else "native")
        np.testing.assert_allclose(U @ V.T, B.value, atol=1e-10)
        assert result.value == pytest.approx(fit.value + 0.1 * g(U, 0.7) @ g(V, 0.7))
        gap = (result.value - result.bound) / result.value
        assert (
            gap >= 0 and result.certified == (gap <= 1e-7) and (loss != "denoising" or gap < 1e-4)
        )
        values.append(result.value)
    assert values[0] == pytest.approx(values[1], rel=2e-3)


def test_other_losses_and_constraints():
    M, B = np.outer([1, 2, 0, 0], [3.0, 0, 1]), cp.Variable((4, 3))
    cost = g(np.array([1, 2]), 0.5) * g(np.array([3, 1]), 0.5)
    result = cs.solve(cp.Problem(cp.Minimize(cp.sum(cp.abs(B - M)) + 0.1 * cs.mixed_norm(B, 0.5))))
    assert result.value == pytest.approx(0.1 * cost, rel=1e-6) and result.route.startswith("conic")
    cs.solve(cp.Problem(cp.Maximize(B[0, 1]), [cs.mixed_norm(B, 0.5) <= 2.25]))
    assert B.value[0, 1] == pytest.approx(1, abs=1e-6)


@pytest.mark.parametrize(
    "n, s, flat", [(200, 10, False), (280, 20, False), (300, 10, True), (600, 20, True)]
)
@pytest.mark.filterwarnings("ignore::cvxsimplex.ModelWarning")
def test_phase_retrieval_told_nothing(n, s, flat):
    trials = (phase_data(seed, n, 1000, s, flat) for seed in range(20))
    assert (
        sum(
            distance(SparsePhaseRetrieval().fit(X, y).coef_, signal) < 0.1
            for X, y, signal in trials
        )
        >= 18
    )


def test_phase_retrieval_in_other_units_and_noises():
    X, y, signal = phase_data(0, 300, 300, 6, True, noise=0)
    units, photons = 10.0 ** np.linspace(-3, 3, 300), np.random.default_rng(0).poisson(20 * y)
    assert (
        distance(SparsePhaseRetrieval().fit(X * units, 1e10 * y).coef_ * units / 1e5, signal) < 1e-8
    )
    assert distance(SparsePhaseRetrieval().fit(X, photons).coef_ / np.sqrt(20), signal) < 0.05
    with pytest.warns(cs.ModelWarning, match="does not explain"):
        SparsePhaseRetrieval().fit(X, y[::-1])


def test_programme_matches_its_declarative_statement():
    X, y, _ = phase_data(0, 80, 6, 2, True)
    fit, B = SparsePhaseRetrieval(0.1, 0.7, refit=False).fit(X, y), cp.Variable((6, 6))
    objective = cp.sum_squares(cs.quadratic_measurements(B, X) - y) / 160 + 0.1 * cs.mixed_norm(
        B, 0.7
    )
    assert fit.objective_ == pytest.approx(
        cs.solve(cp.Problem(cp.Minimize(objective)), solver="CLARABEL").value, rel=1e-5
    )
    np.testing.assert_allclose(np.outer(fit.coef_, fit.coef_), B.value, atol=5e-3)


def test_pitprops(data):
    S = pd.read_csv(data("pitprops.csv"), index_col=0)[::-1]
    found = [
        SparsePCA(max_nonzeros=k).fit_covariance(S).explained_variance_[0] for k in range(2, 11)
    ]
    assert found == pytest.approx(
        [1.954, 2.475331, 2.937479, 3.406155, 3.770960, 3.996190, 4.068607, 4.138647, 4.172638],
        abs=1e-6,
    )


def spiked(seed, n=200, d=300):
    rng, spikes = np.random.default_rng(seed), np.zeros((2, d))
    spikes[0, :8], spikes[1, 8:13] = 8**-0.5, 5**-0.5
    return rng.standard_normal((n, d)) + rng.standard_normal((n, 2)) * [4, 3] @ spikes + 7, spikes


@pytest.mark.parametrize("limit", [None, [8, 5]])
def test_spiked_components_from_any_input(limit):
    X, spikes = spiked(0)
    fit = SparsePCA(2, limit).fit(X)
    assert fit.components_[spikes != 0].all() and np.count_nonzero(fit.components_) <= 13 + (
        not limit
    )
    scores = fit.transform(X)
    np.testing.assert_allclose(
        np.linalg.cholesky(np.cov(scores.T)).diagonal() ** 2, fit.explained_variance_
    )
    for other in (
        SparsePCA(2, limit).fit(sp.csr_array(1e-6 * X)),
        SparsePCA(2, limit).fit_covariance(np.cov(X.T), 200),
    ):
        np.testing.assert_allclose(other.components_, fit.components_, atol=1e-7)


def test_wide_data_needs_no_square_array():
    X = spiked(1, 60, 6000)[0]
    tracemalloc.start()
    SparsePCA(max_nonzeros=8).fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000**2 * 8 / 10


@pytest.mark.parametrize("seed", range(3))
def test_a_close_fit_to_too_few_measurements_is_not_believed(seed):
    X, y, signal = phase_data(seed, 50, 1000, 10, flat=True)
    with pytest.warns(UserWarning, match="does not explain"):
        fit = SparsePhaseRetrieval(random_state=np.random.RandomState(seed)).fit(X, y)
    assert distance(fit.coef_, signal) > 0.5


def test_constant_data_has_no_variance_to_explain():
    assert SparsePCA().fit(np.full((10, 4), 0.1)).explained_variance_ratio_.tolist() == [0]
