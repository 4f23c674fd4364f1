"""Limits on time and size. `benchmarks/limits.py` measures how soon a route stops."""

import _thread
import sys
import threading

import cvxpy as cp
import numpy as np
import pytest
from references import A, assert_on_simplex, in_new_process, maximise, minimise, regression

import cvxsimplex as cs
from cvxsimplex.conic import maximum as peaks
from cvxsimplex.conic.backend import Backend
from cvxsimplex.core.errors import OutOfTime
from cvxsimplex.solvers.convex import saddle_form
from cvxsimplex.solvers.native.solver import NativeSolver
from cvxsimplex.solvers.outer.supports.search import SupportSearch
from cvxsimplex.solvers.qp import active_set

needs_scip = pytest.mark.skipif("SCIP" not in cp.installed_solvers(), reason="needs SCIP")


def market_split(loss):
    """Cornuéjols and Dawande's problem, on which branching takes days."""
    shares = np.random.default_rng(0).integers(0, 100, (6, 60))
    return minimise(loss(shares @ cp.Variable(60, boolean=True) - shares.sum(axis=1) // 2))


def support_search(loss):
    (X, y, _), x = regression(0, 100, 200, s=200), cp.Variable(200)
    return minimise(loss(X @ x - y), [cs.Simplex(x), cs.Cardinality(x, 10)])


def robust_mixed_norm():
    B, target = cp.Variable((30, 30)), np.random.default_rng(0).standard_normal((30, 30))
    return minimise(cp.sum(cp.huber(B - target)) + 0.3 * cs.mixed_norm(B, 0.3))


def packing():
    centres, (i, j) = cp.Variable((4, 2)), np.triu_indices(4, 1)
    return minimise(cp.max(cp.abs(centres)), [cp.norm(centres[i] - centres[j], axis=1) >= 2])


ENDLESS = [
    pytest.param(lambda: support_search(cp.sum_squares), id="native search"),
    pytest.param(lambda: support_search(cp.norm1), id="conic search"),
    pytest.param(robust_mixed_norm, id="mixed norm"),
    pytest.param(packing, id="dccp"),
    pytest.param(lambda: market_split(cp.norm1), id="HiGHS"),
    pytest.param(lambda: market_split(cp.sum_squares), id="SCIP", marks=needs_scip),
]


@pytest.mark.promise("Every route stops within 2 seconds")
@pytest.mark.filterwarnings("ignore::cvxsimplex.LimitWarning")
@pytest.mark.parametrize("build", ENDLESS)
def test_an_endless_search_stops_at_the_limit(build):
    problem = build()
    result = cs.solve(problem, time_limit=0.5, starts=10**7)
    assert result.status == "user_limit" and not result.certified
    assert result.value == np.inf or result.value == pytest.approx(problem.objective.value)


@pytest.mark.promise("Ctrl-C acts within 2 seconds")
@pytest.mark.parametrize("build", ENDLESS[:-1])  # SCIP listens for the signal itself
def test_an_endless_search_stops_at_ctrl_c(build):
    problem = build()
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        cs.solve(problem, starts=10**7)
    assert problem.status is None


@pytest.mark.promise("returns nothing worse than a feasible start")
@pytest.mark.parametrize("solver", [None, "CLARABEL"])
@pytest.mark.parametrize("start", [None, [0.5, 0.4, 0.1]])
def test_a_route_without_a_point_falls_back_on_the_obvious(solver, start, monkeypatch):
    def too_late(*args):
        raise OutOfTime

    monkeypatch.setattr(NativeSolver, "solve", too_late)
    monkeypatch.setattr(Backend, "solve", too_late)
    x = cp.Variable(3, value=None if start is None else np.array(start))
    with pytest.warns(cs.LimitWarning):
        result = cs.solve(minimise(cp.sum_squares(x - A), [cs.Simplex(x)]), solver=solver)
    assert result.status == "user_limit"
    np.testing.assert_allclose(x.value, start or np.full(3, 1 / 3))


def test_a_good_start_beats_an_unfinished_search():
    z, hidden = cp.Variable(60, boolean=True), np.arange(60) % 2.0
    shares = np.random.default_rng(0).integers(0, 100, (6, 60))
    z.value = hidden
    with pytest.warns(cs.LimitWarning):
        assert cs.solve(minimise(cp.norm1(shares @ z - shares @ hidden)), time_limit=0.1).value == 0


@pytest.mark.promise("is left to end in a background thread")
def test_a_solver_that_cannot_be_stopped_is_left_behind(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(NativeSolver, "solve", lambda *args: release.wait())
    x = cp.Variable(300_000)
    with pytest.warns(cs.LimitWarning):
        result = cs.solve(minimise(cp.sum_squares(x), [cs.Simplex(x)]), time_limit=0.1)
    assert result.status == "user_limit"
    assert "cvxsimplex" in [thread.name for thread in threading.enumerate()]
    release.set()


@pytest.mark.promise("Compilation by CVXPY or Numba")
def test_compilation_runs_to_its_end(monkeypatch):
    finished, compile_ = [], cp.Problem.get_problem_data

    def slowly(*args, **keywords):
        threading.Event().wait(0.7)
        finished.append(compile_(*args, **keywords))
        return finished[-1]

    monkeypatch.setattr(cp.Problem, "get_problem_data", slowly)
    x = cp.Variable(3)
    with pytest.warns(cs.LimitWarning):
        result = cs.solve(minimise(cp.log_sum_exp(x - A), [cs.Simplex(x)]), time_limit=0.1)
    assert (result.status, len(finished)) == ("user_limit", 1)


def test_many_simplices_report_the_iteration_limit():
    X, W = regression(0, 10, 30)[0], cp.Variable((30, 4))
    Y = X @ np.random.default_rng(0).dirichlet(np.ones(30), 4).T
    problem = minimise(cp.sum_squares(X @ W - Y) + cs.neg_l2(W), [cs.Simplex(W, axis=0)])
    with pytest.warns(cs.LimitWarning):
        assert cs.solve(problem, max_iter=1).status == "user_limit"


@pytest.mark.promise("A model for a conic solver")
@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on memory")
def test_a_conic_model_that_cannot_fit_is_refused():
    printed = in_new_process("""
        import resource
        import cvxpy as cp, cvxsimplex as cs
        resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9, 6 * 10**9))
        B = cp.Variable((3000, 3000), symmetric=True)
        constraints = [cs.Spectraplex(B), B[0, 0] <= 0.1]
        try:
            cs.solve(cp.Problem(cp.Minimize(cp.sum_squares(B)), constraints))
        except ValueError as error:
            print(error)
    """)
    assert "conic solver" in printed and "past the limit of 4.19 GiB" in printed


@pytest.mark.promise("| Nonzeros in the active set |")
@pytest.mark.parametrize("is_capped, route", [(False, "projected gradient"), (True, "conic")])
def test_past_the_largest_active_set(is_capped, route, monkeypatch):
    assert active_set.MAX_SUPPORT == 5000
    monkeypatch.setattr(active_set, "MAX_SUPPORT", 20)
    curvatures, x = 1 + np.arange(100) / 100, cp.Variable(100)
    result = cs.solve(minimise(curvatures @ x**2, [cs.Simplex(x), *[x <= 0.5] * is_capped]))
    assert route in result.route and result.value == pytest.approx(1 / np.sum(1 / curvatures))


@pytest.mark.promise("| Linear rows on the native route |")
@pytest.mark.parametrize("n_rows, route", [(999, "native"), (1000, "conic")])
def test_past_the_most_linear_rows(n_rows, route):
    rows, x = np.random.default_rng(0).random((n_rows, 3)), cp.Variable(3)
    result = cs.solve(minimise(cp.sum_squares(x - A), [cs.Simplex(x), rows @ x <= 1]))
    assert result.route.startswith(route) and result.value == pytest.approx(0.01 / 3)


@pytest.mark.promise("| Entries for the global ℓ∞ search")
def test_past_the_most_pieces_of_a_maximum():
    x = cp.Variable(peaks.MAX_PIECES + 1)
    problem = maximise(cp.max(x), [cs.Simplex(x), x <= np.linspace(0.1, 0.5, 2001)])
    result = cs.solve(problem, solver="CLARABEL")
    assert result.status == "optimal" and not result.certified
    assert_on_simplex(x.value)


@pytest.mark.promise("| `mixed_norm` without a dictionary", "| `Rank` on the conic")
def test_one_mixed_norm_and_one_conic_limit_on_rank():
    U, V = cp.Variable((2, 2)), cp.Variable((2, 2))
    loss = cp.norm1(U - 1) + cp.norm1(V - 1)
    for problem, cause in [
        (minimise(loss + cs.mixed_norm(U, 1) + cs.mixed_norm(V, 1)), "mixed_norm"),
        (minimise(loss, [cs.Rank(U, 1), cs.Rank(V, 1)]), "Several limits on rank"),
    ]:
        with pytest.raises(ValueError, match=cause):
            cs.solve(problem)


@pytest.mark.promise("On many simplices with one design, `Cardinality` with `axis` gives each")
def test_many_targets_are_searched_without_restarts(monkeypatch):
    efforts, run = [], SupportSearch.run

    def noted(search, *args):
        efforts.append(search._problem.patience)
        return run(search, *args)

    monkeypatch.setattr(SupportSearch, "run", noted)
    X, y, _ = regression(0, 30, 60, s=60)
    W, Y = cp.Variable((60, 2)), np.column_stack([y, -y])
    few = [cs.Simplex(W, axis=0), cs.Cardinality(W, 5, axis=0)]
    cs.solve(minimise(cp.sum_squares(X @ W - Y), few))
    cs.simplex_lstsq(X, Y, max_nonzeros=5)
    assert efforts == [0, 0, 25, 25] and (np.count_nonzero(W.value, axis=0) == 5).all()


@pytest.mark.promise("resolves a residual to about 1e-7")
def test_the_resolution_of_the_active_set():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((30, 3)) @ rng.random((3, 20)) + 1e-8 * rng.standard_normal((30, 20))
    y = X @ rng.dirichlet(np.ones(20))
    residual = X @ cs.simplex_lstsq(X, y) - y
    assert np.linalg.norm(residual) <= 1e-7 * np.linalg.norm(X, axis=0).max()


@pytest.mark.promise("| Dense matrices under a loss with kinks")
@pytest.mark.parametrize("most, route", [(9, "native"), (8, "conic")])
def test_past_the_largest_dense_programme(most, route, monkeypatch):
    assert saddle_form._MAX_ENTRIES == 3e7
    monkeypatch.setattr(saddle_form, "_MAX_ENTRIES", most)
    x = cp.Variable(3)
    result = cs.solve(minimise(cp.norm1(np.tri(3) @ (x - A)), [cs.Simplex(x)]))
    assert result.route.startswith(route) and result.value == pytest.approx(0.1)
