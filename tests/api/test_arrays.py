"""`project_simplex` and `simplex_lstsq`."""

import tracemalloc
from itertools import combinations

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from hypothesis import given, settings
from hypothesis import strategies as st
from references import assert_on_simplex, nnls_weights, regression, seeds

import cvxsimplex as cs


@given(seeds, st.integers(1, 30), st.sampled_from([1e-8, 1.0, 1e8]), st.sampled_from([1e-3, 1, 5]))
def test_projection_is_optimal(seed, p, scale, total):
    v = scale * np.random.default_rng(seed).standard_normal(p)
    x = cs.project_simplex(v, total)
    assert_on_simplex(x, total)
    assert (v - x).max() - (v - x)[x > 0].min() <= 1e-12 * max(scale, total)


@given(seeds, st.integers(1, 6))
def test_sparse_projection_is_the_best_of_all_supports(seed, k):
    v = np.random.default_rng(seed).standard_normal(6) / 4
    x = cs.project_simplex(v, max_nonzeros=k)
    distances = [
        v @ v - v[S] @ v[S] + np.sum((cs.project_simplex(v[S]) - v[S]) ** 2)
        for S in map(list, combinations(range(6), k))
    ]
    assert np.count_nonzero(x) <= k
    assert np.sum((x - v) ** 2) == pytest.approx(min(distances))


def test_projection_along_an_axis_leaves_the_input():
    V = np.array([[3, 0], [3, 1], [0, 5]])
    V.flags.writeable = False
    np.testing.assert_array_equal(cs.project_simplex(V, axis=0), [[0.5, 0], [0.5, 0], [0, 1]])
    np.testing.assert_array_equal(cs.project_simplex([1e17, 1e17, 0]), [0.5, 0.5, 0])


def awkward(seed, n, p, kind):
    X, y, truth = regression(seed, n, p, s=4)
    rng = np.random.default_rng(seed + 1)
    if kind == "duplicated":
        X = X[:, rng.integers(max(1, p // 3), size=p)]
    elif kind == "collinear":
        X = X[:, : min(p, 3)] @ rng.dirichlet(np.ones(min(p, 3)), p).T
    elif kind == "nearly collinear":
        X = X[:, :1] + 1e-5 * X
    elif kind == "smooth":
        X = np.exp(-((np.linspace(0, 1, n)[:, None] - np.linspace(0, 1, p)) ** 2) / 0.05)
        y = X @ truth + 1e-3 * rng.standard_normal(n)
    elif kind == "zeros":
        X[:, rng.random(p) < 0.6] = 0
    elif kind == "integers":
        X, y = np.rint(X), np.rint(y)
    elif kind == "mixed scales":
        X = X * 10.0 ** rng.integers(-4, 5, p)
    elif kind == "offset":
        X, y = X + 1e7, y + 1e7
    elif kind == "exact":
        y = X @ truth
    return X, y


KINDS = [
    "plain",
    "duplicated",
    "collinear",
    "nearly collinear",
    "smooth",
    "zeros",
    "integers",
    "mixed scales",
    "offset",
    "exact",
]


def declared(X, y):
    x = cp.Variable(X.shape[1])
    assert cs.solve(cp.Problem(cp.Minimize(cp.sum_squares(X @ x - y)), [cs.Simplex(x)])).certified
    return x.value


@settings(max_examples=300)
@given(
    seeds,
    st.sampled_from([1, 2, 7, 40, 150]),
    st.sampled_from([1, 2, 9, 70, 400]),
    st.sampled_from(KINDS),
    st.sampled_from([1e-8, 1, 1e8]),
)
def test_least_squares_matches_nnls(seed, n, p, kind, scale):
    X, y = awkward(seed, n, p, kind)
    shifted = X - y[:, None]
    best = np.sum((shifted @ nnls_weights(X, y)) ** 2)
    slack = 1e-11 * np.median(np.sum(shifted**2, axis=0)) + 1e-20
    for solve in (cs.simplex_lstsq, declared):
        x = solve(scale * X, scale * y)
        assert_on_simplex(x)
        assert np.sum((shifted @ x) ** 2) <= best * (1 + 1e-7) + slack


@given(seeds)
def test_exact_data_gives_the_exact_support(seed):
    X, _, truth = regression(seed, 60, 200, s=8)
    for solve in (cs.simplex_lstsq, declared):
        np.testing.assert_array_equal(solve(X, X @ truth) > 0, truth > 0)


def test_containers_give_the_same_weights():
    X, y = awkward(0, 30, 12, "integers")
    expected = nnls_weights(X, y)
    frozen = X.copy()
    frozen.flags.writeable = False
    labels = [f"row {i}" for i in range(30)]
    for A, b in [
        (X.tolist(), y.tolist()),
        (X.astype(np.int8), y.astype(int)),
        (X.astype(np.float32), y.astype(np.float32)),
        (sp.csr_matrix(X), y),
        (sp.coo_array(X), y),
        (frozen, y),
        (np.asfortranarray(X), np.repeat(y, 2)[::2]),
        (np.repeat(X, 2, axis=1)[:, ::2], y),
        (pd.DataFrame(X, labels), pd.Series(y, labels)[::-1]),
    ]:
        np.testing.assert_allclose(cs.simplex_lstsq(A, b), expected, atol=1e-12)


@pytest.mark.parametrize(
    "X, y, cause",
    [
        ([[1, np.nan]], [1], r"X contains NaN or infinity, first at \[0, 1\]"),
        (sp.csr_array([[1, np.inf]]), [1], "X contains NaN"),
        ([[1, 2]], [np.inf], "y contains NaN"),
        ([[1, 2]], [1, 2], "1 rows but y has 2"),
        (np.empty((3, 0)), [1, 2, 3], "empty"),
        ([1, 2], [1, 2], "2 dimension"),
        ([["a", "b"]], [1], "numbers"),
        ([[1j, 2]], [1], "real"),
        (pd.DataFrame([[1, 2]], ["a"]), pd.Series([1], ["b"]), "labels"),
    ],
)
def test_bad_input(X, y, cause):
    with pytest.raises(ValueError, match=cause):
        cs.simplex_lstsq(X, y)


def test_wide_data_needs_little_memory():
    X, y, _ = regression(0, 100, 40_000)
    tracemalloc.start()
    declared(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * X.nbytes


@pytest.mark.parametrize("container", [np.array, sp.csr_array])
@pytest.mark.parametrize(("scale", "offset"), [(1e-100, 0), (1, 1e7)])
def test_tiny_units_and_huge_offsets(container, scale, offset):
    X, y, _ = regression(3, 50, 12)
    design, target = container(scale * X + offset), scale * y + offset
    for found in (cs.simplex_lstsq(design, target), cs.simplex_lstsq(design, target[:, None])):
        np.testing.assert_allclose(found.ravel(), nnls_weights(X, y), atol=1e-7)
