import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from references import assert_on_simplex, clarabel

import cvxsimplex as cs
from cvxsimplex.core.errors import Declined
from cvxsimplex.solvers.convex.piecewise import PiecewiseSolver


def mixtures(seed, n=15, p=6, k=9):
    """A design, its noisy mixtures, and weights of which a fifth are zero."""
    rng = np.random.default_rng(seed)
    X = rng.random((n, p))
    Y = X @ rng.dirichlet(np.full(p, 0.3), k).T + 0.05 * rng.standard_normal((n, k))
    weights = rng.uniform(0.1, 3, (n, k)) * (rng.random((n, k)) < 0.8)
    weights[0] += 0.1
    return X, Y, weights


def least_loss(X, y, weights, caps):
    x = cp.Variable(X.shape[1])
    return clarabel(weights @ cp.square(X @ x - y), [x >= 0, cp.sum(x) == 1, x <= caps])


@given(st.integers(0, 10**6), st.sampled_from([2, 15]), st.sampled_from([1 / 6, 0.25, 0.4, 1.0]))
def test_each_column_has_clarabels_loss(seed, n, cap):
    X, Y, weights = mixtures(seed, n, k=3)
    with_gaps = np.where(weights > 0, Y, np.nan)
    found = cs.simplex_lstsq(X, with_gaps, sample_weight=weights, max_weight=cap)
    for x, y, w in zip(found.T, Y.T, weights.T):
        assert_on_simplex(x)
        assert x.max() <= cap
        assert w @ (X @ x - y) ** 2 == pytest.approx(least_loss(X, y, w, cap), rel=1e-6, abs=1e-8)


def test_a_gap_is_a_row_left_out():
    X, Y, _ = mixtures(0)
    Y[:4, 0] = Y[9:, 1] = np.nan
    found = cs.simplex_lstsq(X, Y, sample_weight=~np.isnan(Y))
    np.testing.assert_allclose(found[:, 0], cs.simplex_lstsq(X[4:], Y[4:, 0]), atol=1e-10)
    np.testing.assert_allclose(found[:, 1], cs.simplex_lstsq(X[:9], Y[:9, 1]), atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"penalty": 0.01}, {"max_nonzeros": 2}])
def test_whole_weights_are_repeated_rows(options):
    X, Y, _ = mixtures(1)
    counts = np.arange(15) % 3
    expected = cs.simplex_lstsq(X.repeat(counts, axis=0), Y[:, 0].repeat(counts), **options)
    for design in (X, sp.csr_array(X)):
        found = cs.simplex_lstsq(design, Y, sample_weight=counts, **options)
        np.testing.assert_allclose(found[:, 0], expected, atol=1e-8)


def test_a_wide_design_meets_its_caps():
    X, Y, weights = mixtures(2, n=40, p=600, k=1)
    x = cs.simplex_lstsq(X, Y[:, 0] + 1, sample_weight=weights[:, 0], max_weight=0.1)
    expected = least_loss(X, Y[:, 0] + 1, weights[:, 0], 0.1)
    assert weights[:, 0] @ (X @ x - Y[:, 0] - 1) ** 2 == pytest.approx(expected, rel=1e-7)


def test_frames_are_matched_by_label():
    X, Y, weights = mixtures(3)
    caps = np.linspace(0.2, 0.7, 6)
    expected = cs.simplex_lstsq(X, Y, sample_weight=weights, max_weight=caps)
    rows = [f"r{i}" for i in range(15)]
    X, Y, weights = (pd.DataFrame(data, rows).add_prefix("c") for data in (X, Y, weights))
    caps = pd.Series(caps, X.columns)
    found = cs.simplex_lstsq(
        X, Y[::-1], sample_weight=weights.iloc[::-1, ::-1], max_weight=caps[::-1]
    )
    np.testing.assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"sample_weight": np.ones(9)}, "shape"),
        ({"sample_weight": -np.ones(15)}, "nonnegative"),
        ({"sample_weight": np.eye(15, 9) * (np.arange(9) > 0)}, "not all zero"),
        ({"max_weight": 0.1}, "sum to 1"),
        ({"max_weight": np.nan}, "sum to 1"),
        ({"max_weight": [0.5, 0.5]}, "2 entries for 6"),
        ({"max_weight": 0.3, "max_nonzeros": 3}, "conflict"),
    ],
)
def test_bad_weights_and_caps_are_named(options, cause):
    X, Y, _ = mixtures(4)
    with pytest.raises(ValueError, match=cause):
        cs.simplex_lstsq(X, Y, **options)


def test_a_gap_with_weight_is_an_error():
    X, Y, _ = mixtures(5)
    Y[3, 2] = np.nan
    with pytest.raises(ValueError, match=r"NaN.*\[3, 2\]"):
        cs.simplex_lstsq(X, Y, sample_weight=np.ones(15))


SPELLINGS = {
    "scaled residuals": lambda r, w: cp.sum_squares(cp.multiply(w, r)),
    "weighted squares": lambda r, w: cp.sum(cp.multiply(w, cp.square(r))),
    "a mask": lambda r, w: cp.sum_squares(r[w > 0]),
    "plain": lambda r, w: cp.sum_squares(r),
}


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("total, cap", [(1, 0.45), (3, 1.3)])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_declared_model_has_clarabels_value_and_duals(spelling, total, cap, axis):
    X, Y, weights = mixtures(6)
    W = cp.Variable((9, 6) if axis else (6, 9))
    residuals = W @ X.T - total * Y.T if axis else X @ W - total * Y
    loss = SPELLINGS[spelling](residuals, weights.T if axis else weights)
    objective = loss + 0.01 * cp.sum_squares(W) + 0.02 * W[0, 1]
    constraints = [W >= 0, cp.sum(W, axis=axis) == total, cap >= W]
    result = cs.solve(cp.Problem(cp.Minimize(objective), constraints))
    assert "for each simplex" in result.route and result.certified
    ours = [constraint.dual_value for constraint in constraints]
    assert result.value == pytest.approx(clarabel(objective, constraints), rel=1e-8)
    for dual, constraint in zip(ours, constraints):
        np.testing.assert_allclose(dual, constraint.dual_value, atol=1e-5)


@pytest.mark.parametrize("cap", [np.inf, 1.2])
def test_a_shared_offset_stays_in_the_duals_of_the_sums(cap):
    X, Y, _ = mixtures(7)
    W = cp.Variable((6, 9))
    objective = cp.sum_squares((X + 1000) @ W - 2 * (Y + 1000))
    positive, sums = W >= 0, cp.sum(W, axis=0) == 2
    result = cs.solve(cp.Problem(cp.Minimize(objective), [positive, sums, cap >= W]))
    assert "Gram matrix" in result.route
    gradient = 2 * (X + 1000).T @ (X @ W.value - 2 * Y)
    is_inside = (W.value > 0) & (W.value < cap)
    np.testing.assert_allclose((gradient + sums.dual_value)[is_inside], 0, atol=1e-6)


def test_the_active_set_finishes_what_the_interior_point_gives_up(monkeypatch):
    def give_up(*args):
        raise Declined("it gave up")

    X, Y, _ = mixtures(8, n=20, p=600, k=1)
    expected = cs.simplex_lstsq(X, Y[:, 0] + 1, max_weight=1 / 200)
    monkeypatch.setattr(PiecewiseSolver, "minimize", give_up)
    found = cs.simplex_lstsq(X, Y[:, 0] + 1, max_weight=1 / 200)
    np.testing.assert_allclose(found, expected, atol=1e-9)


@pytest.mark.parametrize("total", [1.0, 3.0])
def test_floors_give_clarabels_value_and_duals(total):
    X, Y, weights = mixtures(5)
    W = cp.Variable((6, 9))
    floors = np.linspace(0, 0.1, 6)[:, None]
    constraints = [floors <= W, 0.6 * total >= W, cp.sum(W, axis=0) == total]
    loss = cp.sum_squares(cp.multiply(weights, X @ W - total * Y)) + 0.1 * cp.sum_squares(W)
    result = cs.solve(cp.Problem(cp.Minimize(loss), constraints))
    assert "Gram matrix" in result.route and result.certified
    duals = [constraint.dual_value for constraint in constraints]
    assert result.value == pytest.approx(clarabel(loss, constraints), rel=1e-7)
    for dual, constraint in zip(duals, constraints):
        np.testing.assert_allclose(dual, constraint.dual_value, atol=1e-3)
