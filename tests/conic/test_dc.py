"""Any convex-minus-convex model, and nonconvex constraints through DCCP."""

import warnings
from itertools import combinations, product

import cvxpy as cp
import dccp  # noqa: F401  (registers method="dccp")
import numpy as np
import pytest
from references import A, assert_on_simplex, regression

import cvxsimplex as cs


def test_hypograph_form():
    x, t = cp.Variable(3), cp.Variable()
    below = t <= cp.sum_squares(x)
    result = cs.solve(
        cp.Problem(cp.Minimize(cp.sum_squares(x - A) - t / 2), [cs.Simplex(x), below])
    )
    assert result.route.startswith("dccp") and result.status == "optimal" and not result.certified
    np.testing.assert_allclose(x.value, [0.7, 0.3, 0], atol=1e-5)
    assert x.value[2] == 0 and below.dual_value == pytest.approx(0.5, abs=1e-4)


@pytest.mark.parametrize("scale", [1.0, 1e-6, 1e6])
@pytest.mark.parametrize("options", [{}, {"solver": "SCS"}])
def test_constraint_of_mixed_curvature(scale, options):
    x = cp.Variable(2)
    problem = cp.Problem(
        cp.Maximize(scale * x[0]), [cs.Simplex(x), (x[0] ** 2 - x[1] ** 2) / scale <= 0.2 / scale]
    )
    assert cs.solve(problem, **options).value == pytest.approx(0.6 * scale, rel=1e-6)


def test_complex_variables():
    z, H = cp.Variable(2, complex=True), np.array([[2, 1j], [-1j, 2]])
    assert cs.solve(
        cp.Problem(cp.Maximize(cp.quad_form(z, H)), [cp.norm(z) <= 1])
    ).value == pytest.approx(3)
    assert cs.solve(cp.Problem(cp.Maximize(cp.norm1(z)), [cp.norm(z) <= 1])).value == pytest.approx(
        2**0.5
    )
    assert cs.solve(
        cp.Problem(cp.Minimize(cp.quad_form(z, H)), [cp.norm(z) >= 1])
    ).value == pytest.approx(1, abs=1e-4)
    B = cp.Variable((2, 2), hermitian=True)
    objective = cp.Maximize(cp.lambda_max(B) - cp.sum_squares(B - H / 4) / 100)
    assert cs.solve(cp.Problem(objective, [cs.Spectraplex(B)])).value == pytest.approx(
        1 - 0.125 / 100
    )


PENALTIES = {
    "entropy": (lambda x: cp.sum(cp.entr(x)), lambda x: -np.log(x) - 1),
    "root": (lambda x: cp.sum(cp.sqrt(x)), lambda x: 0.5 / np.sqrt(x)),
    "log": (lambda x: cp.sum(cp.log(x + 0.01)), lambda x: 1 / (x + 0.01)),
    "log1p": (
        lambda x: np.arange(1, 21) / 10 @ cp.log1p(50 * x),
        lambda x: np.arange(1, 21) * 5 / (1 + 50 * x),
    ),
    "capped": (lambda x: 9 * cp.sum(cp.minimum(x, 0.05)), lambda x: 9.0 * (x < 0.05)),
    "cube": (lambda x: -cp.sum(x**3), lambda x: -3 * x**2),
}


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("solver", [None, "CLARABEL", "SCS"])
def test_separable_penalties_are_stationary(name, solver):
    (X, y, _), x, (penalty, slope) = regression(0, 30, 20), cp.Variable(20), PENALTIES[name]
    objective = cp.sum_squares(X @ x - y) / 30 + cp.Parameter(value=0.01) * penalty(x)
    result = cs.solve(cp.Problem(cp.Minimize(objective), [cs.Simplex(x)]), solver=solver)
    assert result.route.startswith("conic" if solver else "native") and result.status == "optimal"
    assert_on_simplex(x.value)
    gradient = 2 * X.T @ (X @ x.value - y) / 30 + 0.01 * slope(x.value.clip(1e-12))
    assert gradient @ x.value - gradient.min() < 1e-4 and (np.diff(result.history) <= 0).all()


@pytest.mark.parametrize(
    "objective, value",
    [
        (cp.norm_inf, 1),
        (cp.max, 1),
        (cp.norm, 1),
        (lambda x: cp.sum_largest(x, 2), 1),
        (lambda x: -cp.geo_mean(x), 0),
        (lambda x: -cp.sum(cp.entr(x)), 0),
        (cp.log_sum_exp, np.log(np.e + 3)),
    ],
)
def test_maximising_convex_atoms_reaches_the_boundary(objective, value):
    x = cp.Variable(4)
    assert cs.solve(cp.Problem(cp.Maximize(objective(x)), [cs.Simplex(x)])).value == pytest.approx(
        value, abs=1e-6
    )


def test_domains_of_concave_terms_hold():
    t = cp.Variable()
    assert cs.solve(cp.Problem(cp.Minimize(cp.sqrt(t - 1) + t))).value == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(
    "term, words",
    [
        (lambda x: x[0] * x[1] * x[2], r"w\[0\] \* w\[1\] \* w\[2\].*new variable"),
        (lambda x: cp.sum(cp.sqrt(cp.abs(x))), r"abs\(w\).*new variable"),
    ],
)
def test_unknown_curvature_is_explained(term, words):
    x = cp.Variable(3, name="w")
    for objective, more in [(cp.sum_squares(x) + term(x), []), (cp.sum_squares(x), [term(x) <= 1])]:
        with pytest.raises(ValueError, match=words):
            cs.solve(cp.Problem(cp.Minimize(objective), [cs.Simplex(x), *more]))


def test_statuses_are_true():
    x = cp.Variable(2)
    with pytest.warns(cs.LimitWarning, match="does not prove"):
        assert (
            cs.solve(cp.Problem(cp.Minimize(0), [cs.Simplex(x), cp.norm(x) >= 2])).status
            == "infeasible_inaccurate"
        )
    assert (
        cs.solve(cp.Problem(cp.Minimize(0), [cs.Simplex(x), x >= 2, cp.norm(x) >= 2])).status
        == "infeasible"
    )
    assert cs.solve(cp.Problem(cp.Minimize(x[0]), [cp.norm(x) >= 2])).status == "unbounded"
    with warnings.catch_warnings(action="ignore", category=cs.LimitWarning):
        result = cs.solve(cp.Problem(cp.Minimize(cp.norm(x - 0.1)), [cp.norm(x) >= 2]), max_iter=1)
    assert result.status in ("optimal", "user_limit")
    assert np.linalg.norm(x.value) >= 2 - 1e-6


@pytest.mark.parametrize("seed", range(3))
def test_circle_packing(seed):
    centres, half = cp.Variable((4, 2)), cp.Variable()
    apart = [cp.norm(centres[i] - centres[j]) >= 2 for i, j in combinations(range(4), 2)]
    problem = cp.Problem(cp.Minimize(half), [cp.abs(centres) <= half - 1, *apart])
    assert cs.solve(problem, seed=seed, starts=3).value == pytest.approx(2, abs=1e-4)
    assert max(constraint.violation() for constraint in apart) < 1e-5


@pytest.mark.parametrize("seed", range(3))
def test_boolean_least_squares(seed):
    rng, x = np.random.default_rng(seed), cp.Variable(8)
    M = rng.standard_normal((12, 8))
    y = M @ rng.choice([-1, 1], 8) + 0.5 * rng.standard_normal(12)
    best = min(np.linalg.norm(M @ signs - y) for signs in product([-1, 1], repeat=8))
    assert cs.solve(
        cp.Problem(cp.Minimize(cp.norm(M @ x - y)), [cp.square(x) == 1])
    ).value == pytest.approx(best, rel=1e-5)


def test_path_around_a_disc():
    points, step = cp.Variable((21, 2)), cp.Variable()
    constraints = [
        points[0] == [-2, 0],
        points[-1] == [2, 0],
        cp.norm(cp.diff(points), axis=1) <= step,
        cp.norm(points, axis=1) >= 1,
    ]
    result = cs.solve(cp.Problem(cp.Minimize(20 * step), constraints))
    assert result.value == pytest.approx(2 * 3**0.5 + np.pi / 3, rel=5e-3)


def test_sparse_recovery_with_square_roots():
    rng, truth, x = np.random.default_rng(0), np.zeros(60), cp.Variable(60)
    M, truth[:9] = rng.standard_normal((26, 60)), 10 * rng.random(9) + 1
    cs.solve(cp.Problem(cp.Minimize(cp.sum(cp.sqrt(x))), [M @ x == M @ truth]))
    np.testing.assert_allclose(x.value, truth, atol=1e-7)


def test_our_sets_and_atoms_under_dccp_itself():
    x, B = cp.Variable(3, value=A), cp.Variable((2, 2), symmetric=True, value=np.diag([0.6, 0.4]))
    for variable, own, value in [
        (x, cs.Simplex(x), -1),
        (B, cs.Spectraplex(B), -1),
        (x, cs.DantzigSet(x, cp.sum_squares(x - A), 0.2), -0.52),
    ]:
        problem = cp.Problem(cp.Minimize(cs.neg_l2(variable)), [own])
        problem.solve(method="dccp", solver="CLARABEL", seed=0)
        assert problem.value == pytest.approx(value, abs=1e-4)
