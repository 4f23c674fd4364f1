"""What `solve` promises, on every route."""

import pickle

import cvxpy as cp
import numpy as np
import pytest
from references import ROUTES, A, assert_on_simplex, assert_stationary, regression

import cvxsimplex as cs

routes = pytest.mark.parametrize("solver", ROUTES)


def denoising(weight, scale=1.0):
    x = cp.Variable(3)
    objective = scale * (cp.sum_squares(x - A) + weight * cs.neg_l2(x))
    return x, cp.Problem(cp.Minimize(objective), [cs.Simplex(x)])


def penalised(seed=0, n=30, p=60, lam=0.2):
    X, y, _ = regression(seed, n, p, s=5)
    x = cp.Variable(p)
    objective = cp.sum_squares(X @ x - y) / n + lam * cs.neg_l2(x)
    return x, cp.Problem(cp.Minimize(objective), [cs.Simplex(x)])


@routes
@pytest.mark.parametrize("scale", [1.0, 1e-6, 1e6])
def test_denoising_at_any_scale(solver, scale):
    x, problem = denoising(0.5, scale)
    value = problem.solve(method="cccp", solver=solver)
    assert value == problem.value == pytest.approx(-0.24 * scale, rel=1e-8)
    assert problem.status == "optimal"
    np.testing.assert_allclose(x.value, [0.7, 0.3, 0], atol=1e-6)
    assert x.value[2] == 0
    assert np.random.default_rng(0).choice(3, p=x.value) in (0, 1)


@routes
def test_parameter_weight_of_zero(solver):
    x, problem = denoising(cp.Parameter(nonneg=True, value=0.0))
    assert cs.solve(problem, solver=solver).certified
    np.testing.assert_allclose(x.value, A + 1 / 30, atol=1e-7)


@routes
@pytest.mark.parametrize("start", [None, np.full(4, 0.25)])
def test_leaves_the_barycentre(solver, start):
    x = cp.Variable(4, value=start)
    result = cs.solve(cp.Problem(cp.Maximize(cp.sum_squares(x)), [cs.Simplex(x)]), solver=solver)
    assert result.value == pytest.approx(1)
    assert sorted(x.value) == [0, 0, 0, 1]


@routes
def test_leaves_a_saddle_with_one_weak_way_down(solver):
    x, curvature = cp.Variable(4), np.array([1.0, 1.0, 30.0, 30.0])
    objective = curvature @ cp.square(x - 0.25) + 1.1 * cs.neg_l2(x)
    cs.solve(cp.Problem(cp.Minimize(objective), [cs.Simplex(x)]), solver=solver)
    assert np.count_nonzero(x.value[:2]) == 1


@routes
@pytest.mark.promise("| `user_limit` |")
def test_iteration_limit_keeps_a_feasible_point(solver):
    x, problem = penalised()
    with pytest.warns(cs.LimitWarning, match="max_iter"):
        result = cs.solve(problem, solver=solver, max_iter=1)
    assert (result.status, problem.status, result.iterations) == ("user_limit", "user_limit", 1)
    assert not result.certified
    assert_on_simplex(x.value)


@routes
def test_time_limit_keeps_a_feasible_point(solver):
    x, problem = penalised()
    with pytest.warns(cs.LimitWarning):
        assert cs.solve(problem, solver=solver, time_limit=1e-9).status == "user_limit"
    assert_on_simplex(x.value)


@routes
def test_singular_covariance_with_large_entries_is_convex(solver):
    S = np.cov(
        1e4 * np.random.default_rng(0).standard_normal((30, 100))
        + 3e4 * np.random.default_rng(1).standard_normal((30, 1)),
        rowvar=False,
    )
    x = cp.Variable(100)
    result = cs.solve(cp.Problem(cp.Minimize(cp.quad_form(x, S)), [cs.Simplex(x)]), solver=solver)
    assert result.certified
    assert_stationary(x.value, S @ x.value)


@routes
def test_constant_l1_norm_warns(solver):
    x = cp.Variable(3)
    objective = cp.sum_squares(x - A) + 0.3 * cp.norm1(x)
    with pytest.warns(cs.ModelWarning, match="constant.*neg_l2") as caught:
        result = cs.solve(cp.Problem(cp.Minimize(objective), [cs.Simplex(x)]), solver=solver)
    assert caught[0].filename == __file__
    assert result.value == pytest.approx(0.3 + 1 / 300)


@routes
def test_variables_of_one_name_keep_their_own_values(solver):
    x, z = cp.Variable(3, name="w"), cp.Variable(3, name="w")
    objective = cp.sum_squares(x - A) + cp.sum_squares(z - A[::-1]) + cs.neg_l2(x) / 2
    cs.solve(cp.Problem(cp.Minimize(objective), [cs.Simplex(x), cs.Simplex(z)]), solver=solver)
    np.testing.assert_allclose(x.value, [0.7, 0.3, 0], atol=1e-6)
    np.testing.assert_allclose(z.value, A[::-1] + 1 / 30, atol=1e-6)


def test_mosek_is_used_only_when_named():
    x = cp.Variable(3)
    assert cs.solve(
        cp.Problem(cp.Minimize(cp.norm(x)), [cs.Simplex(x)])
    ).value ** 2 == pytest.approx(1 / 3)
    x, problem = denoising(0.5)
    try:
        assert cs.solve(problem, solver="MOSEK").value == pytest.approx(-0.24)
    except cp.SolverError as error:
        assert "licence" in str(error) or "Install" in str(error)
        assert x.value is None
    assert cs.solve(problem).value == pytest.approx(-0.24)


@routes
@pytest.mark.promise("`history` holds the objective")
def test_history_descends_to_the_value(solver):
    _, problem = penalised()
    result = cs.solve(problem, solver=solver)
    assert result.iterations == len(result.history) == problem.solver_stats.num_iters > 1
    assert (np.diff(result.history) <= 0).all() and result.history[0] > result.value
    assert result.history[-1] == result.value == problem.objective.value
    assert pickle.loads(pickle.dumps(result)) == result


@routes
@pytest.mark.parametrize("sense", [cp.Minimize, cp.Maximize])
def test_duals_match_a_plain_solve(solver, sense):
    X, y, _ = regression(1, 12, 8)
    x = cp.Variable(8)
    loss = 1e3 * cp.sum_squares(X @ x - y)
    objective = sense(loss if sense is cp.Minimize else -loss)
    plain, ours = [x >= 0, cp.sum(x) == 2], cs.Simplex(x, total=2)
    cp.Problem(objective, plain).solve(solver="CLARABEL")
    expected = [c.dual_value for c in plain]
    cs.solve(cp.Problem(objective, plain), solver=solver)
    cs.solve(cp.Problem(objective, [ours]), solver=solver)
    for found in ([c.dual_value for c in plain], [ours.nonneg_dual, ours.sum_dual]):
        np.testing.assert_allclose(found[0], expected[0], rtol=1e-4, atol=1e-2)
        assert found[1] == pytest.approx(expected[1], rel=1e-5)


@routes
def test_starts_from_given_values_but_not_from_its_own(solver):
    x = cp.Variable(3)
    problem = cp.Problem(cp.Minimize(cs.neg_l2(x)), [cs.Simplex(x)])
    cs.solve(problem, solver=solver)
    default = x.value.argmax()
    other = (default + 1) % 3
    x.value = 0.2 + 0.4 * np.eye(3)[other]
    for warm_start, expected in [(False, other), (True, other), (False, default)]:
        cs.solve(problem, solver=solver, warm_start=warm_start)
        assert x.value.argmax() == expected


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_restarts_are_seeded_and_no_worse(solver):
    x, problem = penalised(seed=3, n=6, p=25, lam=0.05)
    x.value = np.eye(25)[0]
    single = cs.solve(problem, solver=solver).value
    first, kept = cs.solve(problem, solver=solver, starts=8, seed=1), x.value
    assert first.value < single
    assert cs.solve(problem, solver=solver, starts=8, seed=1, n_jobs=2).value == first.value
    np.testing.assert_array_equal(x.value, kept)


@routes
def test_infeasible_and_unbounded_are_true_of_the_problem(solver):
    x, t = cp.Variable(3), cp.Variable()
    problem = cp.Problem(cp.Minimize(cs.neg_l2(x)), [cs.Simplex(x), x <= 0.2])
    result = cs.solve(problem, solver=solver)
    assert (result.status, result.value, x.value) == ("infeasible", np.inf, None)
    result = cs.solve(cp.Problem(cp.Maximize(cp.sum_squares(x)), [x >= 1]), solver=solver)
    assert (result.status, result.value) == ("unbounded", np.inf)
    # The convex part, −t, is unbounded below, but the whole objective is not.
    problem = cp.Problem(cp.Minimize(-t + cp.minimum(2 * t, 3 * t)), [t >= -1])
    assert cs.solve(problem, solver=solver).value == pytest.approx(-2, abs=1e-6)


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
@pytest.mark.parametrize("scale", [1e-8, 1.0, 1e8])
@pytest.mark.parametrize("name", ["absolute", "huber", "logistic", "norm"])
@pytest.mark.promise(
    "A simplex solution has no negative entry", "does not depend on the data's units"
)
def test_other_losses_give_exact_zeros_in_any_units(solver, scale, name):
    X, y, _ = regression(2, 25, 40)

    def solved(scale, solver):
        x = cp.Variable(40)
        residual = (scale * X) @ x - scale * y
        loss = {
            "absolute": cp.norm1(residual),
            "huber": cp.sum(cp.huber(residual, 0.05 * scale)) / scale,
            "logistic": scale * cp.sum(cp.logistic(-(np.sign(y)[:, None] * X) @ x)),
            "norm": cp.norm(residual),
        }[name]
        problem = cp.Problem(cp.Minimize(loss + 0.1 * scale * cs.neg_l2(x)), [cs.Simplex(x)])
        assert cs.solve(problem, solver=solver).route.startswith("conic")
        return x.value

    weights, expected = solved(scale, solver), solved(1.0, "CLARABEL")
    assert_on_simplex(weights)
    assert np.count_nonzero(weights) <= 26
    np.testing.assert_allclose(weights, expected, atol=1e-4)
    np.testing.assert_array_equal(weights > 0, expected > 0)


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
@pytest.mark.promise("zeros are kept only if")
def test_truly_tiny_weights_survive(solver):
    x = cp.Variable(4)
    problem = cp.Problem(cp.Minimize(cp.norm(x - [2, 1.5, -1, -1])), [cs.Simplex(x), x[2] >= 1e-7])
    cs.solve(problem, solver=solver)
    assert x.value[2] == pytest.approx(1e-7, abs=1e-8) and x.value[3] == 0


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS"])
@pytest.mark.parametrize("scale", [1e-8, 1e8])
def test_totals_and_free_variables_in_any_units(solver, scale):
    X, y, _ = regression(4, 20, 10)
    x, shift, z = cp.Variable(10), cp.Variable(), cp.Variable(10)
    objective = cp.sum_squares(X @ x + shift - scale * (y + 3))
    cs.solve(cp.Problem(cp.Minimize(objective), [cs.Simplex(x, total=scale)]), solver=solver)
    cs.solve(cp.Problem(cp.Minimize(cp.var(X @ z - y)), [cs.Simplex(z)]))
    assert_on_simplex(x.value, scale)
    np.testing.assert_allclose(x.value / scale, z.value, atol=1e-6)


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"tolerance": 1}, "Unknown option 'tolerance'.*tol"),
        ({"tol": -1}, "tol must be"),
        ({"max_iter": 0}, "max_iter"),
        ({"starts": 1.5}, "starts"),
        ({"solver": "NOPE"}, "CLARABEL"),
        ({"time_limit": float("nan")}, "time_limit"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_bad_options(options, cause):
    with pytest.raises(ValueError, match=cause):
        denoising(0.5)[1].solve(method="cccp", **options)


@routes
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_bad_data_is_named(solver, bad):
    X, x = np.ones((4, 3)), cp.Variable(3)
    X[2, 1] = bad
    problem = cp.Problem(cp.Minimize(cp.sum_squares(X @ x)), [cs.Simplex(x)])
    with pytest.raises(ValueError, match=r"NaN or infinity, first at \[2, 1\]"):
        cs.solve(problem, solver=solver)
    with pytest.raises(ValueError, match="has no value"):
        cs.solve(denoising(cp.Parameter())[1], solver=solver)


def test_bad_sets():
    x = cp.Variable(3)
    for build in (
        lambda: cs.Simplex(x, total=0),
        lambda: cs.Simplex(x, axis=1),
        lambda: cs.Simplex([]),
        lambda: cs.Simplex(cp.square(x)),
    ):
        with pytest.raises(ValueError, match="must|empty"):
            build()
