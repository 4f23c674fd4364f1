"""Random models from a small grammar, on every route, checked without the recogniser."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from references import assert_on_simplex, clarabel, regression, seeds

import cvxsimplex as cs

LOSSES = [
    lambda x, X, y, c: cp.sum_squares(X @ x - y),
    lambda x, X, y, c: cp.norm(y - X @ x) ** 2 / 3 + c @ x,
    lambda x, X, y, c: cp.quad_form(x, X.T @ X, assume_PSD=True) - 2 * (y @ X) @ x,
    lambda x, X, y, c: np.abs(y) @ cp.square(X @ x - y) + np.abs(c) @ cp.square(x - c),
    lambda x, X, y, c: -(c @ x - 4),
    lambda x, X, y, c: cp.sum_squares(X @ x) + 0.3 * cp.norm1(x - np.abs(c) / 6),
    lambda x, X, y, c: c @ x + cp.sum(cp.pos(x - 0.2)) + 2 * cp.sum(cp.neg(x - 0.2)),
    lambda x, X, y, c: cp.sum(cp.huber(X @ x - y, 0.2)),
    lambda x, X, y, c: -cp.sum(cp.log(np.exp(X) @ x)),
]
# Each concave term, and its gradient.
PENALTIES = [
    (lambda x, c: 0, lambda x, c: 0 * x),
    (lambda x, c: 0.7 * cs.neg_l2(x), lambda x, c: -1.4 * x),
    (lambda x, c: -cp.sum_squares(cp.multiply(c, x) - 0.1), lambda x, c: -2 * c * (c * x - 0.1)),
    (lambda x, c: cp.sum(cp.log(2 * x + 0.3)) / 5, lambda x, c: 0.4 / (2 * x + 0.3)),
    (lambda x, c: -cp.square(c @ x), lambda x, c: -2 * c * (c @ x)),
]
CONSTRAINTS = [
    lambda x, c: [],
    lambda x, c: [x <= 0.4],
    lambda x, c: [x[1:] >= 0.02, -x[0] >= -0.1],
    lambda x, c: [c @ x >= c.mean() + 0.2],
    lambda x, c: [2 * c @ x == 2 * c.mean()],
    lambda x, c: [cp.sum(x[:3]) <= 0.3, x[5] == 0.1],
    lambda x, c: [cp.norm1(x - np.abs(c) / 6) <= 0.6],
    lambda x, c: [cp.abs(np.vstack([c, c**2]) @ x - [c.mean(), 1]) <= 0.3, cp.norm_inf(x) <= 0.5],
    lambda x, c: [cp.norm(x) <= 0.5],
]
SETS = [lambda x: [cs.Simplex(x)], lambda x: [x >= 0, cp.sum(x) == 1]]
choose = st.sampled_from


@settings(max_examples=250)
@given(
    seeds,
    choose(LOSSES),
    choose(PENALTIES),
    choose(CONSTRAINTS),
    choose(CONSTRAINTS),
    choose(SETS),
    choose([1, -1]),
    choose([1e-6, 1, 1e6]),
)
def test_every_route_gives_a_feasible_stationary_point(
    seed, loss, penalty, first, second, on_set, sign, unit
):
    X, y, _ = regression(seed, 1 + seed % 9, 6)
    c, x, z = np.random.default_rng(seed).standard_normal(6), cp.Variable(6), cp.Variable(6)
    objective = sign * unit * (loss(x, X, y, c) + penalty[0](x, c))
    constraints = first(x, c) + second(x, c)
    problem = cp.Problem(
        (cp.Minimize if sign > 0 else cp.Maximize)(objective), on_set(x) + constraints
    )
    plain = [z >= 0, cp.sum(z) == 1, *first(z, c), *second(z, c)]
    is_feasible = np.isfinite(clarabel(0, plain))
    for solver in (None, "CLARABEL"):
        result = cs.solve(problem, solver=solver)
        assert result.status == ("optimal" if is_feasible else "infeasible")
        if not is_feasible:
            continue
        assert_on_simplex(x.value)
        for own in constraints:
            assert own.violation() < (1e-7 if own.expr.is_pwl() else 1e-6)
        # Stationary means that the point minimises the loss plus the penalty's tangent.
        slope, z.value = penalty[1](x.value, c), x.value
        tangent = loss(z, X, y, c) + slope @ z
        assert tangent.value == pytest.approx(clarabel(tangent, plain), abs=2e-6, rel=1e-6)
        assert result.certified or penalty is not PENALTIES[0]
        if result.bound is not None and penalty is not PENALTIES[0]:
            other = cs.solve(problem, solver="CLARABEL", starts=3)
            assert sign * (result.bound - other.value) <= 1e-7 * unit
