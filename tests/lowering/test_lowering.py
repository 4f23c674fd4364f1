"""Every ordinary spelling takes the native route, and means what CVXPY says it means."""

import cvxpy as cp
import numpy as np
import pytest
import scipy.sparse as sp
from references import clarabel, nnls_weights, regression

import cvxsimplex as cs
from cvxsimplex.expressions.affine import read_affine
from cvxsimplex.expressions.coordinates import Coordinates

X, y, _ = regression(0, 12, 7)
W = np.linspace(0.5, 2, 12)
Q, c = X.T @ X, X.T @ y


def residual(x):
    return X @ x - y


LEAST_SQUARES = {
    "sum_squares": lambda x: cp.sum_squares(residual(x)) / 12,
    "reversed": lambda x: 0.5 * cp.sum_squares(y - X @ x) + 3,
    "norm": lambda x: cp.norm(residual(x)) ** 2,
    "square of norm": lambda x: cp.square(cp.norm2(residual(x))),
    "sum of squares": lambda x: cp.sum(cp.square(residual(x))),
    "mean": lambda x: cp.mean(residual(x) ** 2),
    "absolute": lambda x: cp.sum(cp.abs(residual(x)) ** 2),
    "inner product": lambda x: residual(x) @ residual(x),
    "product": lambda x: cp.sum(cp.multiply(residual(x), residual(x))),
    "from the left": lambda x: cp.sum_squares(x @ X.T - y),
    "scaled inside": lambda x: cp.sum_squares((X @ (2 * x) - 2 * y) / 5),
    "quad_over_lin": lambda x: cp.quad_over_lin(residual(x), 7),
    "sparse": lambda x: cp.sum_squares(sp.csr_array(X) @ x - y),
    "sparse matrix": lambda x: cp.sum_squares(sp.coo_matrix(X) @ x - y),
    "parameters": lambda x: cp.sum_squares(
        cp.Parameter((12, 7), value=X) @ x - cp.Parameter(12, value=y)
    ),
    "form": lambda x: cp.quad_form(x, Q) - 2 * c @ x,
    "operators": lambda x: x.T @ Q @ x - 2 * cp.sum(cp.multiply(c, x)),
    "bracketed": lambda x: x @ (Q @ x) - 2 * cp.vdot(c, x),
    "wrapped": lambda x: cp.quad_form(x, cp.psd_wrap(Q)) - 2 * x @ c,
    "form of residual": lambda x: cp.quad_form(residual(x), np.eye(12)),
    "centred form": lambda x: cp.quad_form(x - np.linalg.solve(Q, c), Q),
    "row by row": lambda x: sum((X[i] @ x - y[i]) ** 2 for i in range(12)),
    "stacked": lambda x: cp.sum_squares(cp.hstack([X[i] @ x - y[i] for i in range(12)])),
    "two halves": lambda x: cp.sum_squares(residual(x)[:5]) + cp.sum_squares(residual(x)[5:]),
    "by columns": lambda x: cp.sum_squares(sum(x[j] * X[:, j] for j in range(7)) - y),
}


@pytest.mark.parametrize("name", LEAST_SQUARES)
@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_spellings_of_least_squares(name, solver):
    x = cp.Variable(7)
    problem = cp.Problem(cp.Minimize(LEAST_SQUARES[name](x)), [cs.Simplex(x)])
    result = cs.solve(problem, solver=solver)
    assert result.route.startswith("conic" if solver else "native") and result.certified
    np.testing.assert_allclose(x.value, nnls_weights(X, y), atol=1e-6 if solver else 1e-10)
    assert 0 <= result.value - result.bound < 1e-5 * max(1, abs(result.value))


OTHERS = {
    "weights inside": lambda x: cp.sum_squares(cp.multiply(W, residual(x))),
    "weights outside": lambda x: W @ cp.square(residual(x)),
    "weight matrix": lambda x: cp.quad_form(residual(x), np.diag(W) + 0.3),
    "ridge": lambda x: cp.sum_squares(residual(x)) + W[:7] @ cp.square(x - 0.1),
    "smoothness": lambda x: cp.sum_squares(residual(x)) + 9 * cp.sum_squares(cp.diff(x)),
    "cumulative": lambda x: cp.sum_squares(cp.cumsum(x) - np.linspace(0.3, 1, 7)),
    "variance": lambda x: cp.var(residual(x)),
    "linear": lambda x: c @ x,
    "zero weight": lambda x: cp.sum_squares(residual(x)) + 0 * cs.neg_l2(x) + 0.0 * cp.norm(x),
    "constant": lambda x: cp.Constant(2.0),
    "sparse form": lambda x: cp.quad_form(x, sp.diags_array(W[:7]).tocsc()) - c @ x,
    "integers": lambda x: cp.sum_squares(np.rint(3 * X).astype(int) @ x - np.arange(12)),
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_quadratics_match_a_plain_solve(name):
    x = cp.Variable(7)
    result = cs.solve(cp.Problem(cp.Minimize(OTHERS[name](x)), [cs.Simplex(x)]))
    assert result.route.startswith("native")
    assert result.value == pytest.approx(
        clarabel(OTHERS[name](x), [x >= 0, cp.sum(x) == 1]), abs=1e-8
    )


SIMPLICES = {
    "plain": ({}, lambda x: [x >= 0, cp.sum(x) == 1]),
    "reversed": ({}, lambda x: [1 == np.ones(7) @ x, 0 <= x, x <= 1]),  # noqa: SIM300
    "attribute": ({"nonneg": True}, lambda x: [cp.mean(x) == 1 / 7]),
    "bounds": ({"bounds": [0, 1]}, lambda x: [sum(x) == 1]),
    "entry by entry": ({}, lambda x: [*(x[j] >= 0 for j in range(7)), 2 * cp.sum(x) - 2 == 0]),
    "twice": ({"nonneg": True}, lambda x: [cs.Simplex(x), cs.Simplex(x), x <= np.inf]),
}


@pytest.mark.parametrize("name", SIMPLICES)
@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_spellings_of_the_simplex_and_the_penalty(name, solver):
    x = cp.Variable(7)
    cs.solve(cp.Problem(cp.Minimize(cp.sum_squares(residual(x)) + cs.neg_l2(x)), [cs.Simplex(x)]))
    z = cp.Variable(7, **SIMPLICES[name][0])
    objective = cp.Maximize(
        cp.Parameter(value=1.0) * cp.sum_squares(z) - cp.sum_squares(residual(z))
    )
    result = cs.solve(cp.Problem(objective, SIMPLICES[name][1](z)), solver=solver)
    assert result.route.startswith("conic" if solver else "native")
    np.testing.assert_allclose(z.value, x.value, atol=1e-6)
    np.testing.assert_array_equal(z.value == 0, x.value == 0)


def test_column_variable():
    x = cp.Variable((7, 1))
    r = X @ x - y[:, None]
    assert cs.solve(cp.Problem(cp.Minimize(r.T @ r), [cs.Simplex(x)])).route.startswith("native")
    np.testing.assert_allclose(x.value[:, 0], nnls_weights(X, y), atol=1e-10)


@pytest.mark.parametrize(
    "term, constraint, reason",
    [
        (lambda x: cp.pnorm(residual(x), 4), lambda x: x >= 0, "norm"),
        (lambda x: 0, lambda x: cp.pnorm(x, 4) <= 0.4, "no limit on a native loss"),
    ],
)
def test_what_is_not_accounted_for_goes_conic(term, constraint, reason):
    x = cp.Variable(7)
    objective, constraints = cp.sum_squares(residual(x)) + term(x), [cs.Simplex(x), constraint(x)]
    result = cs.solve(cp.Problem(cp.Minimize(objective), constraints))
    assert result.route.startswith("conic") and reason in result.route
    assert result.value == pytest.approx(clarabel(objective, constraints), rel=1e-6)


M = np.arange(12.0).reshape(3, 4) ** 0.5 + 1j * np.cos(np.arange(12)).reshape(3, 4)
AFFINE = [
    lambda Z: M.T @ Z,
    lambda Z: Z @ M.T - 2,
    lambda Z: M[:, 0] @ Z + Z[1],
    lambda Z: Z @ M[0],
    lambda Z: cp.multiply(M, Z) / (1 + M.real),
    lambda Z: Z.T[::2, [2, 0]],
    lambda Z: cp.reshape(Z, (2, 6), order="F"),
    lambda Z: cp.sum(Z, axis=0) + cp.sum(Z) * 1j,
    lambda Z: Z - cp.mean(Z, axis=1, keepdims=True),
    lambda Z: cp.trace(Z[:, :3]) + cp.trace(M.T @ Z),
    lambda Z: cp.diag(cp.diag(Z[:, 1:])) + cp.conj(1j * Z[:, :3]),
    lambda Z: cp.imag((2 + 1j) * Z) - cp.real(cp.multiply(M, Z)),
    lambda Z: cp.vstack([Z, M, 2 * Z]),
    lambda Z: cp.hstack([M[0] @ Z[i % 3] + i for i in range(10)]) * (1 - 2j),
    lambda Z: cp.kron(np.eye(2), cp.cumsum(Z, axis=1)),
    lambda Z: cp.upper_tri(Z[:, :3]),
]


@pytest.mark.parametrize("build", AFFINE)
@pytest.mark.parametrize("is_complex", [False, True])
def test_affine_reading_matches_cvxpy_values(build, is_complex):
    rng = np.random.default_rng(0)
    Z, other = cp.Variable((3, 4), complex=is_complex), cp.Variable(2, value=np.ones(2))
    Z.value = rng.standard_normal((3, 4)) + (1j * rng.standard_normal((3, 4)) if is_complex else 0)
    space, expr = Coordinates([other, Z]), build(Z)
    point = space.pack({Z.id: Z.value, other.id: other.value})
    for part in (1, -1j):
        affine = read_affine(expr, space, part)
        assert not affine.rest
        expected = (part * np.ravel(expr.value)).real
        np.testing.assert_allclose(affine.weights.of(point) + affine.offset, expected, atol=1e-12)
