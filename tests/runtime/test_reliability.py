"""Invariances of every public function, interruption, threads, and limits on size."""

import _thread
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import assert_on_simplex, regression, seeds

import cvxsimplex as cs
from cvxsimplex.estimators import SimplexRegression, SparsePCA, SparsePhaseRetrieval


def declared(X, y, solver=None):
    X, y, x = np.asarray(X, float), np.asarray(y, float), cp.Variable(np.shape(X)[1])
    objective = cp.sum_squares(X @ x - y) + 0.02 * np.mean(X**2) * cs.neg_l2(x)
    cs.solve(cp.Problem(cp.Minimize(objective), [cs.Simplex(x), x <= 0.6]), solver=solver)
    return x.value


# Each gives one number for each column of X, which the units of X and y together do not change.
BY_COLUMN = {
    "solve": declared,
    "conic": lambda X, y: declared(X, y, "CLARABEL"),
    "simplex_lstsq": cs.simplex_lstsq,
    "max_nonzeros": lambda X, y: cs.simplex_lstsq(X, y, max_nonzeros=2),
    "mixture_weights": lambda X, y: cs.mixture_weights(np.abs(X)),
    "SimplexRegression": lambda X, y: SimplexRegression().fit(X, y).coef_,
    "SparsePCA": lambda X, y: SparsePCA(max_nonzeros=3).fit(X).components_[0],
    "SparsePhaseRetrieval": lambda X, y: (
        SparsePhaseRetrieval().fit(X, np.square(y, dtype=float)).coef_
    ),
}
CONTAINERS = [
    np.ndarray.tolist,
    np.asfortranarray,
    lambda own: own.astype(np.float32),
    lambda own: own.astype(np.int64),
    lambda own: (pd.DataFrame if own.ndim == 2 else pd.Series)(own),
]


@pytest.mark.parametrize("name", BY_COLUMN)
@settings(max_examples=12)
@given(seeds, st.sampled_from(CONTAINERS), st.sampled_from([1e-8, 1e8]))
@pytest.mark.promise("Inputs are never modified")
def test_order_units_and_containers_do_not_matter(name, seed, container, unit):
    X, y = (np.rint(1000 * own) for own in regression(seed, 60, 8, noise=0.02)[:2])
    X.flags.writeable = y.flags.writeable = False  # so that any write raises
    call, order = BY_COLUMN[name], np.random.default_rng(seed).permutation(8)
    expected = call(X, y)
    np.testing.assert_allclose(call(container(X), container(y)), expected, atol=1e-9)
    np.testing.assert_allclose(call(unit * X[:, order], unit * y), expected[order], atol=1e-4)


@given(seeds, st.sampled_from(CONTAINERS), st.sampled_from([1e-8, 1e8]))
def test_matrix_functions_follow_order_and_units(seed, container, unit):
    rng = np.random.default_rng(seed)
    u, order = rng.integers(-9, 9, 4) * 1.0, rng.permutation(4)
    M = np.outer(u, u) + np.diag(u)
    moved = unit * M[np.ix_(order, order)]
    expected = cs.project_spectraplex(container(M), 50)[np.ix_(order, order)]
    np.testing.assert_allclose(
        cs.project_spectraplex(moved, 50 * unit) / unit, expected, atol=1e-10
    )
    np.testing.assert_allclose(
        cs.project_simplex(moved[0], unit) / unit,
        cs.project_simplex(container(M[order[0]]))[order],
        atol=1e-10,
    )
    assert cs.mixed_norm_bounds(moved, 0.5)[0] / unit == pytest.approx(
        cs.mixed_norm_bounds(container(M), 0.5)[0]
    )


@pytest.mark.parametrize("solver", [None, "CLARABEL", "SCS"])
@pytest.mark.promise("leaves the problem usable", "a solve that raises leaves")
def test_interrupted_solve_leaves_the_problem_usable(solver):
    (X, y, _), x = regression(0, 20, 40, s=40), cp.Variable(40)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(X @ x - y) + 5 * cs.neg_l2(x)), [cs.Simplex(x)])
    expected, kept = cs.solve(problem).value, x.value
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        cs.solve(problem, solver=solver, starts=10**7)
    assert x.value is kept and cs.solve(problem).value == expected


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.promise("Threads may solve")
def test_threads_solve_separate_problems(solver):
    def solve(seed):
        return declared(*regression(seed, 20, 30)[:2], solver)

    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(list(pool.map(solve, range(16))), list(map(solve, range(16))))


def test_very_dense_solutions_need_no_gram_matrix():
    a, x = 1.001 * np.random.default_rng(0).dirichlet(np.ones(30_000)), cp.Variable(30_000)
    result = cs.solve(cp.Problem(cp.Minimize(cp.sum_squares(x - a)), [cs.Simplex(x)]))
    assert result.certified and result.route.startswith("native")
    assert_on_simplex(x.value)
    np.testing.assert_allclose(x.value, cs.project_simplex(a), atol=1e-12)


REFUSALS = """
import resource
import cvxpy as cp, numpy as np, cvxsimplex as cs
from cvxsimplex.estimators import MixtureDensity, StateTomography
resource.setrlimit(resource.RLIMIT_DATA, (3 * 2**30, 3 * 2**30))
B, C, x = cp.Variable((2**13,) * 2, hermitian=True), cp.Variable((900, 900)), cp.Variable(10**5)
for call in [
    lambda: StateTomography().fit(["X" * 13], [0]),
    lambda: cs.solve(cp.Problem(cp.Minimize(cs.neg_l2(B)), [cs.Spectraplex(B)])),
    lambda: cs.simplex_lstsq(np.ones((1, 4000)), np.broadcast_to(1.0, (1, 10**6))),
    lambda: cs.solve(cp.Problem(cp.Minimize(cs.mixed_norm(C, 1)), [C[0, 0] == 1])),
    lambda: cs.solve(
        cp.Problem(cp.Minimize(0), [cs.DantzigSet(x, cp.sum_squares(np.ones((2, 10**5)) @ x), 1)]),
        solver="SCS",
    ),
    lambda: MixtureDensity(means=np.arange(10**5), scales=1).fit(np.arange(10**5)),
]:
    try:
        call()
    except ValueError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
@pytest.mark.promise("Working arrays whose size", "| States |")
def test_sizes_past_the_limit_are_refused_under_a_memory_cap():
    assert (
        subprocess.check_output([sys.executable, "-c", REFUSALS], text=True).count("past the limit")
        == 6
    )
