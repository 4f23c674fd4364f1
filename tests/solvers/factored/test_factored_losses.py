"""Smooth losses, measurements and complex entries on factors, with the bound from the gradient."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import minimise, seeds

import cvxsimplex as cs

KINDS = {
    "real": {},
    "symmetric": {"symmetric": True},
    "PSD": {"PSD": True},
    "complex": {"complex": True},
    "Hermitian": {"hermitian": True},
}
MEASUREMENTS = {
    "entries": lambda B, A, C: B,
    "some entries": lambda B, A, C: cp.multiply(np.abs(A[:4]) > 0.4, B),
    "many responses": lambda B, A, C: A @ B,
    "both sides": lambda B, A, C: A[:6] @ B @ C[:5].T,
    "by rows": lambda B, A, C: cp.sum(cp.multiply(A @ B, C), axis=1),
    "by columns": lambda B, A, C: cp.sum(cp.multiply(A.T, B @ C.T), axis=0),
    "diagonal": lambda B, A, C: cp.diag(A @ B @ C.T),
    "listed": lambda B, A, C: cp.hstack([a @ B @ c for a, c in zip(A, C)]),
    "intensities": lambda B, A, C: cs.quadratic_measurements(B, A),
}
LOSSES = {
    "squares": lambda u, y: cp.sum_squares(u - y),
    "Huber": lambda u, y: cp.sum(cp.huber(u - y, 0.3)),
    "logistic": lambda u, y: 5 * cp.sum(cp.logistic(u) - cp.multiply(y > 0, u)),
    "signed logistic": lambda u, y: 5 * cp.sum(cp.logistic(-cp.multiply(np.sign(y), u))),
    "Poisson": lambda u, y: cp.sum(cp.exp(u) - cp.multiply(np.round(np.exp(y.clip(-2, 2))), u)),
}


def model(seed, kind, measurement, loss):
    rng = np.random.default_rng(seed)
    B = cp.Variable((4, 4), **KINDS[kind])
    draws = rng.standard_normal((2, 25, 4)) + 1j * B.is_complex() * rng.standard_normal((2, 25, 4))
    A, C = np.real_if_close(draws)
    u = np.array([1, -0.5j if B.is_complex() else -0.5, 0, 0])
    y = MEASUREMENTS[measurement](cp.Constant(np.outer(u, u.conj())), A, C).value
    y = y + 0.1 * rng.standard_normal(y.shape)
    return B, LOSSES[loss](MEASUREMENTS[measurement](B, A, C), y)


def relaxation(B, gamma):
    lines = cp.sum(cp.norm(B, axis=0)) + cp.sum(cp.norm(B, axis=1))
    return cp.normNuc(B) + gamma * lines + gamma**2 * cp.sum(cp.abs(B))


@settings(max_examples=60)
@given(
    seeds,
    *(st.sampled_from(list(own)) for own in (KINDS, MEASUREMENTS, LOSSES)),
    st.sampled_from([0.0, 0.4]),
)
def test_value_and_bound_bracket_the_relaxation(seed, kind, measurement, loss, gamma):
    """At γ = 0 the relaxation is the problem itself."""
    B, fit = model(seed, kind, measurement, loss if kind in list(KINDS)[:3] else "squares")
    relaxed = minimise(fit + 0.5 * relaxation(B, gamma)).solve(solver="SCS", eps=1e-8)
    result = cs.solve(minimise(fit + 0.5 * cs.mixed_norm(B, gamma)))
    U, V = result.factors
    np.testing.assert_allclose(U @ V.conj().T, B.value, atol=1e-9)
    assert result.route.startswith("native")
    assert 0.5 * relaxed < result.bound <= relaxed * (1 + 1e-6)
    assert relaxed * (1 - 1e-6) <= result.value < relaxed * (1.05 if gamma else 1.001)


@pytest.mark.parametrize("kind", ["complex", "Hermitian"])
def test_complex_routes_agree(kind):
    B, fit = model(0, kind, "by rows", "squares")
    problem = minimise(fit + 8 * cs.mixed_norm(B, 0.4))
    native, conic = cs.solve(problem, gap=1e-6), cs.solve(problem, solver="CLARABEL")
    assert native.value == pytest.approx(conic.value, rel=1e-3)
    assert native.bound == pytest.approx(conic.bound, rel=1e-5)


def test_the_norm_of_a_complex_atom():
    u, v = np.array([1, 2j, 0]), np.array([3 - 4j, 1])
    cost = (np.sqrt(5) + 0.5 * 3) * (np.sqrt(26) + 0.5 * 6)
    assert cs.mixed_norm_bounds(np.outer(u, v), 0.5) == pytest.approx([cost, cost])
    assert cs.mixed_norm(np.outer(u, v), 0.5).value == pytest.approx(cost)


def test_a_linear_loss_gives_zero_or_no_end():
    B = cp.Variable((3, 3))
    assert cs.solve(minimise(cs.mixed_norm(B, 1) - 3 * B[0, 1])).value == 0
    assert cs.solve(minimise(cs.mixed_norm(B, 1) - 5 * B[0, 1])).status == "unbounded"


def test_a_large_bilinear_model_stays_on_factors():
    rng, truth = np.random.default_rng(0), np.zeros((300, 300))
    truth[:4, 7:11] = 0.25
    A, C = rng.standard_normal((2, 800, 300))
    B = cp.Variable(truth.shape)
    errors = cp.sum(cp.multiply(A @ B, C), axis=1) - np.sum(A @ truth * C, axis=1)
    result = cs.solve(minimise(cp.mean(cp.huber(errors, 1)) + 0.05 * cs.mixed_norm(B, 0.5)))
    assert result.route.startswith("native") and result.gap < 0.5
    assert np.linalg.norm(B.value - truth) < 0.2


def test_the_default_path_ends_where_the_solution_is_zero():
    """For ‖B − diag(3, 1)‖² and γ = 1, that is at the weight 2 · 3 / (1 + γ)²."""
    B, lam = cp.Variable((2, 2)), cp.Parameter(nonneg=True)
    path = cs.path(minimise(cp.sum_squares(B - np.diag([3, 1])) + lam * cs.mixed_norm(B, 1)), lam)
    assert path.values[-2] < 1.5 < path.values[-1] and path.sizes[[0, -2, -1]].tolist() == [2, 1, 0]
