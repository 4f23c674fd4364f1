"""The routes against each other, closed forms, enumeration and published values."""

import cvxpy as cp
import dccp  # noqa: F401  (registers method="dccp")
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references import (
    ROUTES,
    assert_on_simplex,
    assert_stationary,
    best_on_faces,
    regression,
    seeds,
)

import cvxsimplex as cs


def solve_penalised(X, y, lam, **options):
    x = cp.Variable(X.shape[1])
    objective = cp.sum_squares(X @ x - y) / len(y) + lam * cs.neg_l2(x)
    return cs.solve(cp.Problem(cp.Minimize(objective), [cs.Simplex(x)]), **options), x.value


@pytest.mark.parametrize("solver", ["CLARABEL", "SCS", "MOSEK"])
@pytest.mark.parametrize("seed", range(6))
def test_conic_steps_agree_with_native(solver, seed):
    X, y, _ = regression(seed, 30, 15 + 10 * seed, s=5)
    native, x = solve_penalised(X, y, 0.1)
    try:
        conic, z = solve_penalised(X, y, 0.1, solver=solver)
    except cp.SolverError:
        assert solver == "MOSEK"
        pytest.skip("MOSEK is not installed and licensed")
    assert conic.value == pytest.approx(native.value, abs=1e-8)
    np.testing.assert_allclose(z, x, atol=1e-4)
    np.testing.assert_array_equal(z > 0, x > 0)


@pytest.mark.parametrize("seed", range(3))
def test_dccp_agrees_with_native(seed):
    X, y, _ = regression(seed, 30, 40, s=5)
    native, x = solve_penalised(X, y, 0.1)
    z, t = cp.Variable(40, value=cs.simplex_lstsq(X, y)), cp.Variable(value=0.0)
    objective = cp.Minimize(cp.sum_squares(X @ z - y) / 30 - 0.1 * t)
    problem = cp.Problem(objective, [cs.Simplex(z), t <= cp.sum_squares(z)])
    problem.solve(method="dccp", solver="CLARABEL", tau_ini=1.0, ep=1e-9)
    assert problem.value == pytest.approx(native.value, abs=1e-6)
    np.testing.assert_allclose(z.value, x, atol=1e-3)


@pytest.mark.parametrize("solver", ROUTES)
@pytest.mark.parametrize("share", [0.0, 0.3, 0.9, 1.0, 1.5])
def test_denoising_is_a_rescaled_projection(solver, share):
    z = np.random.default_rng(0).dirichlet(np.ones(9)) + 0.01
    _, x = solve_penalised(np.eye(9), z, share / 9, solver=solver)
    expected = cs.project_simplex(z / (1 - share)) if share < 1 else 1.0 * (z == z.max())
    np.testing.assert_allclose(x, expected, atol=1e-5 if solver else 1e-12)


@given(seeds, st.integers(1, 8), st.integers(1, 6), st.sampled_from([0, 0.01, 0.3, 1, 3, 30]))
def test_against_enumeration_of_faces(seed, n, p, lam):
    X, y, _ = regression(seed, n, p)
    H, c = 2 * X.T @ X / n - 2 * lam * np.eye(p), -2 * X.T @ y / n
    best = best_on_faces(H, c)[0] + y @ y / n
    result, x = solve_penalised(X, y, lam)
    assert_on_simplex(x)
    assert_stationary(x, H @ x + c + 1)
    assert result.bound - 1e-9 <= best <= result.value + 1e-9
    curvatures = np.linalg.eigvalsh(H)
    assert result.certified or curvatures[0] < 0 < curvatures[-1]
    assert not result.certified or result.value == pytest.approx(best, abs=1e-9)
    assert solve_penalised(X, y, lam, starts=30)[0].value <= best + 0.05 * lam + 1e-9


@given(seeds)
def test_indefinite_forms_reach_a_local_minimum(seed):
    rng = np.random.default_rng(seed)
    H = rng.standard_normal((6, 6))
    H, x = H + H.T, cp.Variable(6)
    result = cs.solve(cp.Problem(cp.Minimize(cp.quad_form(x, H)), [cs.Simplex(x)]))
    assert result.route.startswith("native")
    assert_stationary(x.value, H @ x.value + 1)
    edges = np.diff(np.eye(6)[x.value > 0], axis=0)
    assert (np.linalg.eigvalsh(edges @ H @ edges.T) > -1e-9).all()


@pytest.mark.parametrize("solver", ROUTES)
@pytest.mark.parametrize("scale", [1e-8, 1e-3, 1e4, 1e8])
def test_units_do_not_matter(solver, scale):
    X, y, _ = regression(1, 20, 30)
    expected = solve_penalised(X, y, 0.1)[1]
    x = solve_penalised(scale * X, scale * y, 0.1 * scale**2, solver=solver)[1]
    np.testing.assert_allclose(x, expected, atol=1e-5 if solver else 1e-11)


@pytest.mark.parametrize("solver", ROUTES)
def test_tied_columns_do_not_share_weight(solver):
    X, y, _ = regression(2, 20, 6)
    x = solve_penalised(np.hstack([X, X]), y, 0.01, solver=solver)[1]
    assert not (x[:6] * x[6:]).any()
    np.testing.assert_allclose(x[:6] + x[6:], solve_penalised(X, y, 0.01)[1], atol=1e-5)


@pytest.mark.parametrize("spelling", ["factor", "covariance"])
@pytest.mark.parametrize(
    "tau, value, size", [(1e-4, 8.1350826e-06, 122), (5e-3, -1.0608904e-05, 110)]
)
def test_nasdaq(data, spelling, tau, value, size):
    returns = np.diff(np.log(data("nasdaq2196")["prices"]), axis=0)[:208]
    factor, w = (returns - returns.mean(axis=0)) / np.sqrt(207), cp.Variable(2196)
    risk = (
        cp.sum_squares(factor @ w) if spelling == "factor" else cp.quad_form(w, factor.T @ factor)
    )
    result = cs.solve(
        cp.Problem(cp.Minimize(risk - tau * returns.mean(axis=0) @ w), [cs.Simplex(w)])
    )
    assert result.value == pytest.approx(value, rel=1e-7) and result.certified
    assert np.count_nonzero(w.value) == size


CALIFORNIA = {
    "Utah": 0.3939,
    "Montana": 0.2318,
    "Nevada": 0.2049,
    "Connecticut": 0.1091,
    "New Hampshire": 0.0454,
    "Colorado": 0.0148,
}


@pytest.mark.parametrize("solver", ROUTES)
def test_california(data, solver):
    panel = data("california_prop99")
    before = panel["years"] < panel["first_treated_year"]
    X, y = panel["donors"][before], panel["treated"][before]
    result, x = solve_penalised(X, y, 0.0, solver=solver)
    assert result.value * len(y) == pytest.approx(52.129571, abs=1e-5)
    for weights in (x, cs.simplex_lstsq(X, y)):
        found = {name: w for name, w in zip(panel["donor_names"], weights) if w}
        assert found == pytest.approx(CALIFORNIA, abs=1e-4)
