"""Unusual but legal models and inputs, each with its right answer."""

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from references import A, clarabel, counts_of, measured_state

import cvxsimplex as cs
from cvxsimplex.estimators import MixtureDensity, SimplexRegression, SparsePCA, StateTomography

x, z, s = cp.Variable(3), cp.Variable(), cp.Variable(nonneg=True)
fit = cp.sum_squares(x - A)
MODELS = {
    "infinite weight in a constraint": (
        fit,
        [cs.Simplex(x), cs.weighted_l1(x, [np.inf, 1, 2]) <= 1.1],
        0.61,
    ),
    "finite set": (A @ x, [cs.Simplex(x), cp.FiniteSet(x[2], [0, 0.25])], 0.25),
    "bounded only by the limit": (A @ x, [cs.Cardinality(x, 1), cp.sum(x) == 1], 0.1),
    "empty support": (cp.sum_squares(x + A), [cs.Cardinality(x, 2, 1.1)], 0.35),
    "no start is feasible": (
        cp.norm(x),
        [cs.Simplex(x), cs.Cardinality(x, 3, 1 / 3), x[0] + x[1] <= 0.5],
        0.5**0.5,
    ),
    "no support is feasible": (
        cp.norm(x),
        [cs.Simplex(x), cs.Cardinality(x, 1), A @ x == 0.4],
        np.inf,
    ),
    "infinite floor": (fit, [cs.Simplex(x), x >= [np.inf, 0, 0]], np.inf),
    "unconstrained concave": (cs.neg_l2(x), [], -np.inf),
    "unconstrained convex": (cp.norm(x) - 10 * cp.sum(x), [], -np.inf),
    "perspective": (
        cp.perspective(cp.square(z - 1), s) + cp.square(z - 2) + cp.square(s - 2),
        [],
        0,
    ),
    "diversification": (-x[0], [cs.Simplex(x), cs.inv_l2(x) >= 2], -2 / 3),
    "zero design": (cs.neg_l2(x), [cs.DantzigSet(x, cp.sum_squares(np.zeros((1, 3)) @ x), 0)], -1),
}


@pytest.mark.parametrize("name", MODELS)
def test_models(name):
    objective, constraints, value = MODELS[name]
    assert cs.solve(cp.Problem(cp.Minimize(objective), constraints)).value == pytest.approx(
        value, abs=1e-6
    )


def test_a_slow_fall_without_limit_is_not_called_optimal():
    with pytest.warns(cs.LimitWarning):
        result = cs.solve(cp.Problem(cp.Minimize(-cp.log(z))))
    assert result.bound is None and not result.certified


def test_frontier_runs_from_where_it_binds_to_an_exact_vertex():
    floor = cp.Parameter(nonneg=True)
    path = cs.path(
        cp.Problem(cp.Minimize(cp.sum_squares(x)), [cs.Simplex(x), A @ x >= floor]), floor
    )
    assert path.values[0] == pytest.approx(0.3) and path.solutions[-1].tolist() == [1, 0, 0]


def test_one_equality_on_a_spectraplex():
    M, B = np.random.default_rng(0).standard_normal((8, 8)), cp.Variable((8, 8), hermitian=True)
    objective, constraints = cp.sum_squares(B - M), [cs.Spectraplex(B), B[0, 1] == 0]
    result = cs.solve(cp.Problem(cp.Minimize(objective), constraints), time_limit=20)
    assert result.value == pytest.approx(clarabel(objective, constraints), rel=1e-6)


@pytest.mark.parametrize("unit", [1e-9, 1e-6, 1e9])
def test_mixed_norm_ignores_units_and_gives_no_false_warning(unit):
    M, B = np.random.default_rng(1).standard_normal((3, 3)), cp.Variable((3, 3))
    values = [
        cs.solve(cp.Problem(cp.Minimize(cs.mixed_norm(B, 0.5)), [own * M == B])).value / own
        for own in (1, unit)
    ]
    assert values[0] == pytest.approx(values[1], rel=1e-3)
    assert np.divide(cs.mixed_norm_bounds(unit**12 * M, 0.5), unit**12) == pytest.approx(
        cs.mixed_norm_bounds(M, 0.5), rel=1e-2
    )
    assert cs.solve(
        cp.Problem(cp.Minimize(cs.mixed_norm(B, 0.5)), [cs.Spectraplex(B)])
    ).value == pytest.approx(2.25)


@pytest.mark.parametrize("n, p", [(100, 30), (30, 8)])
def test_easy_small_problems_get_the_true_support(n, p):
    designs = [np.random.default_rng(seed).standard_normal((n, p + 1)) for seed in range(30)]
    fits = [SimplexRegression().fit(X[:, 1:], X[:, :3] @ [0.01, 0.6, 0.4]) for X in designs]
    assert sum(own.support_.tolist() == [0, 1] for own in fits) >= 22


@pytest.mark.parametrize("method", ["auto", "threshold", "iht", "neg_l2"])
@pytest.mark.parametrize("n_qubits, rank", [(2, 16), (3, 32)])
def test_no_method_takes_a_mixed_state_for_noise(method, n_qubits, rank):
    state, labels, y = measured_state(0, n_qubits, rank, 4**n_qubits, 0.005)
    assert np.linalg.norm(StateTomography(method).fit(labels, y).state_ - state) < 0.05


def test_bootstrap_covers_a_slightly_depolarised_state():
    target = np.linalg.eigh(measured_state(0, 3, 1, 1, 0)[0])[1][:, -1]
    state = 0.97 * np.outer(target, target.conj()) + 0.03 * np.eye(8) / 8
    fits = (
        StateTomography().fit_counts(counts_of(state, 200, seed), bit_order="big")
        for seed in range(5)
    )
    assert (
        sum(
            low < 0.97375 < high
            for low, high in (own.bootstrap(target, resamples=20) for own in fits)
        )
        >= 4
    )
    with pytest.raises(ValueError, match="pass sigma"):
        StateTomography().fit(list("XYZ"), [0.1, 0.2, 0.3]).bootstrap([1, 0])


def test_labels_are_matched_or_refused():
    assert StateTomography().fit(iter("XYZ"), pd.Series({"z": 1, "y": 0, "x": 0})).fidelity(
        [1, 0]
    ) == pytest.approx(1)
    with pytest.raises(ValueError, match="one to one"):
        StateTomography().fit(list("XYZ"), pd.Series({"Z": 1, "Y": 0, "I": 1}))
    samples = pd.DataFrame(np.random.default_rng(0).normal([0, 9], 1, (30, 2)), columns=["a", "b"])
    assert (
        MixtureDensity(means=pd.DataFrame({"b": [9, 0], "a": [0, 9]}), scales=1)
        .fit(samples)
        .weights_[0]
        == 1
    )
    with pytest.raises(ValueError, match="semidefinite"):
        SparsePCA().fit_covariance([[1, 0.9, -0.9], [0.9, 1, 0.9], [-0.9, 0.9, 1]])


def test_one_outlier_does_not_ruin_a_density():
    samples = np.random.default_rng(0).normal([0, 5], [1, 0.5], (150, 2)).ravel()
    clean, dirty = (
        MixtureDensity().fit(own).score(samples) for own in (samples, np.append(samples, 1e6))
    )
    assert dirty > clean - 0.1
