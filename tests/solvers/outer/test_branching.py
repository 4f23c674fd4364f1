"""Branch and bound, and its bounds at any stage, against enumeration and published optima."""

import time
from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references import best_on_faces, clarabel, minimise, regression, seeds

import cvxsimplex as cs
from cvxsimplex.core.options import Options
from cvxsimplex.solvers.outer.branching import tree
from cvxsimplex.solvers.outer.supports import proof, search
from cvxsimplex.solvers.perspective.split import balanced_split, specific_variances


def least_variance(cov, k, min_weight=0.0):
    w = cp.Variable(len(cov))
    risk = cp.quad_form(w, cov, assume_PSD=True)
    return minimise(risk, [cs.Simplex(w), cs.Cardinality(w, k, min_weight)])


def covariance(seed, n_rows, dim):
    rng = np.random.default_rng(seed)
    return np.cov((rng.standard_normal((n_rows, dim)) + rng.standard_normal((n_rows, 1))).T)


def enumerated(cov, k):
    blocks = (cov[np.ix_(own, own)] for own in combinations(range(len(cov)), k))
    return min(best_on_faces(2 * block, np.zeros(k))[0] for block in blocks)


@pytest.fixture
def poor_search(monkeypatch):
    """The search stays where it starts, so the tree has to find the optimum itself."""
    monkeypatch.setattr(search.SupportSearch, "_better_neighbour", lambda *_: None)
    monkeypatch.setattr(search.SupportSearch, "_perturb_and_descend", lambda _: None)
    monkeypatch.setattr(tree, "_SHARE_IN_DIVES", 0.0)


@pytest.mark.parametrize("n_rows", [8, 40])
@pytest.mark.parametrize("seed", range(6))
def test_the_tree_alone_finds_the_optimum(poor_search, seed, n_rows):
    cov = covariance(seed, n_rows, 13)
    result = cs.solve(least_variance(cov, 3, 1e-6), gap=1e-6)
    assert result.certified and result.value == pytest.approx(enumerated(cov, 3), rel=2e-6)


@pytest.mark.promise("With `gap=g`, branch and bound goes on until")
@pytest.mark.parametrize("constant", [0.0, -0.3, 5.0])
@pytest.mark.parametrize("gap", [0.3, 0.03, 0.0])
def test_a_loose_gap_is_relative_to_the_whole_value_and_true(poor_search, gap, constant):
    cov = covariance(0, 20, 14)
    problem = least_variance(cov, 3, 1e-6)
    result = cs.solve(minimise(problem.objective.expr + constant, problem.constraints), gap=gap)
    assert result.certified and result.gap <= gap + 1e-12
    assert result.gap == abs(result.value - result.bound) / abs(result.value)
    assert result.bound <= enumerated(cov, 3) + constant + 1e-12


@pytest.mark.promise("The open nodes take at most 256 MiB")
def test_a_full_memory_leads_depth_first(monkeypatch):
    cov, peaks = covariance(1, 60, 70), []
    expected = cs.solve(least_variance(cov, 5), gap=1e-5).value
    explore = tree.BranchAndBound._explore_next

    def noted(self):
        peaks.append(len(self._heap))
        return explore(self)

    assert tree.MAX_BYTES == 256 * 2**20
    monkeypatch.setattr(tree, "MAX_BYTES", 10_000)
    monkeypatch.setattr(tree.BranchAndBound, "_explore_next", noted)
    result = cs.solve(least_variance(cov, 5), gap=1e-5)
    assert result.certified and result.value == pytest.approx(expected, rel=1e-5)
    assert len(peaks) > 100 and max(peaks) < 20


@pytest.mark.promise("At `time_limit` it returns the best point with a true bound")
def test_a_time_limit_leaves_a_bound_above_the_convex_one(capsys):
    cs.solve(least_variance(covariance(0, 9, 9), 3, 0.1), gap=1e-4)  # compiles the kernels
    problem = least_variance(np.cov(np.random.default_rng(2).standard_normal((150, 100))), 12)
    convex = clarabel(problem.objective.expr, [cs.Simplex(problem.variables()[0])])
    began = time.monotonic()
    with pytest.warns(cs.LimitWarning):
        result = cs.solve(problem, gap=0, time_limit=1.5, verbose=True)
    assert time.monotonic() - began < 3.5
    assert result.status == "user_limit" and not result.certified
    assert convex < result.bound < result.value
    last_line = [line for line in capsys.readouterr().out.splitlines() if "incumbent" in line][-1]
    words = last_line.split()
    shown = [float(words[words.index(name) + 1]) for name in ("incumbent", "bound", "gap")]
    assert shown == pytest.approx([result.value, result.bound, result.gap], rel=1e-2)


@pytest.mark.promise("that has no such proof says so in `message`")
def test_a_model_without_a_proof_says_so():
    x = cp.Variable(3)
    objective = cp.sum_squares(x - [0.5, 0.3, 0.1]) + 0.1 * cs.inv_l2(x)
    result = cs.solve(minimise(objective, [cs.Simplex(x)]), gap=1e-3)
    assert not result.certified and result.gap is None and "No proof" in result.message


def test_a_search_for_any_point_ends_without_a_gap_and_proves_with_one(monkeypatch):
    monkeypatch.setattr(proof, "_PATIENCE_WITHOUT_POINT", 0.1)
    w = cp.Variable(8)
    problem = minimise(w[0], [cs.Simplex(w), cs.Cardinality(w, 3), cp.norm(w) <= 0.55])
    with pytest.warns(cs.LimitWarning):
        assert cs.solve(problem).status == "infeasible_inaccurate"
    assert cs.solve(problem, gap=0.1).status == "infeasible"


@pytest.mark.promise("| `neg_l2` on the native route, with `gap` |")
@given(seeds, st.sampled_from([3, 20]), st.sampled_from([0.1, 0.4, 1.0]))
def test_the_negative_l2_penalty_has_the_best_face(seed, n, lam):
    (X, y, _), x = regression(seed, n, 7, noise=0.5), cp.Variable(7)
    objective = cp.sum_squares(X @ x - y) / n + lam * cs.neg_l2(x)
    x.value = np.eye(7)[6]
    result = cs.solve(minimise(objective, [cs.Simplex(x)]), gap=1e-5)
    optimum = best_on_faces(2 * (X.T @ X / n - lam * np.eye(7)), -2 * X.T @ y / n)[0] + y @ y / n
    assert result.certified and result.value == pytest.approx(optimum, rel=1.1e-5)
    assert result.bound <= optimum + 1e-12


@pytest.mark.parametrize("seed", range(5))
def test_the_penalty_beside_a_count_has_the_best_small_face(seed):
    (X, y, _), x = regression(seed, 6, 8, s=6), cp.Variable(8)
    objective = cp.sum_squares(X @ x - y) + 0.5 * cs.neg_l2(x)
    result = cs.solve(minimise(objective, [cs.Simplex(x), cs.Cardinality(x, 3)]), gap=1e-5)
    H, c = 2 * X.T @ X - np.eye(8), -2 * X.T @ y
    faces = map(list, combinations(range(8), 3))
    optimum = min(best_on_faces(H[np.ix_(own, own)], c[own])[0] for own in faces) + y @ y
    assert result.certified and result.value == pytest.approx(optimum, rel=1.1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_the_penalty_under_an_absolute_loss_has_the_best_point_of_a_grid(seed):
    (X, y, _), x = regression(seed, 5, 3, noise=0.3), cp.Variable(3)
    result = cs.solve(minimise(cp.norm1(X @ x - y) + 3 * cs.neg_l2(x), [cs.Simplex(x)]), gap=1e-5)
    grid = np.array([(a, b, 500 - a - b) for a in range(501) for b in range(501 - a)]) / 500
    on_grid = (np.abs(grid @ X.T - y).sum(axis=1) - 3 * (grid**2).sum(axis=1)).min()
    assert result.certified and on_grid - 0.02 < result.value <= on_grid + 1e-9


OPTIMA = {
    "port1": [6.597177, 6.422572, 6.422572],
    "port2": [1.836367, 1.481142, 1.370628],
    "port4": [1.720796, 1.330374, 1.224710],
    "port5": [3.173598, 3.048002, 3.046407],
}


@pytest.mark.parametrize("name", OPTIMA)
def test_or_library_optima_are_proved(data, name):
    for k, optimum in zip((5, 10, 20), OPTIMA[name]):
        result = cs.solve(least_variance(data(name)["cov"], k), gap=1e-4)
        assert result.certified and 1e4 * result.bound <= optimum + 1e-6
        assert 1e4 * result.value == pytest.approx(optimum, abs=1e-6)


@pytest.mark.promise("| Variables for the perspective bound |")
def test_past_its_size_the_perspective_bound_gives_way(monkeypatch):
    from cvxsimplex.solvers.native.counting import strengthening

    assert (strengthening._MAX_COLUMNS, strengthening.MAX_FREE) == (6000, 500)
    monkeypatch.setattr(strengthening, "_MAX_COLUMNS", 5)
    monkeypatch.setattr(strengthening, "PerspectiveForm", None)
    cov = covariance(3, 30, 10)
    result = cs.solve(least_variance(cov, 3, 1e-6), gap=1e-5)
    assert result.route.startswith("native") and result.value == pytest.approx(enumerated(cov, 3))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_specific_variances_are_recovered_from_a_dense_covariance(dtype):
    rng = np.random.default_rng(0)
    loadings, specific = rng.standard_normal((10, 300)), rng.uniform(1, 9, 300)
    cov = (loadings.T @ loadings + np.diag(specific)).astype(dtype).astype(float)
    found = specific_variances(cov)
    np.testing.assert_allclose(found, specific, atol=1e-2)
    assert np.linalg.eigvalsh(cov - np.diag(found))[0] > -1e-10
    assert specific_variances(covariance(0, 400, 300)) is None


@given(seeds)
def test_the_balanced_split_is_near_clarabels(seed):
    Q, weights = covariance(seed, 12, 6), np.arange(1.0, 7.0)
    d = balanced_split(Q, np.arange(6), weights, np.zeros(6), Options())
    assert np.linalg.eigvalsh(Q - np.diag(d))[0] > 0
    best = cp.Variable(6)
    problem = cp.Problem(cp.Maximize(weights @ cp.log(best)), [Q - cp.diag(best) >> 0])
    assert weights @ np.log(d) > problem.solve(solver="CLARABEL") - 0.05 * weights.sum()
