import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from cvxsimplex.core.curves import Capped, Entropy, Log, Power
from cvxsimplex.core.losses import Composite
from cvxsimplex.core.operators import Design
from cvxsimplex.core.quadratic import Quadratic

STEP = 1e-6


def differences(function, x):
    moves = STEP * np.eye(x.size)
    return np.array([(function(x + move) - function(x - move)) / (2 * STEP) for move in moves])


@pytest.mark.parametrize(
    "curve", [Log(), Log(1.0), Entropy(), Power(0.3), Power(-1), Power(4), Capped(0.45)]
)
def test_derivatives_of_curves(curve):
    u = np.linspace(0.1, 2, 20)
    np.testing.assert_allclose(
        curve.derivative(u), differences(curve.value, u).diagonal(), 1e-6, 1e-9
    )
    assert np.isfinite(
        curve.finite_derivative(np.append(u, max(curve.least_argument, -5)), 1e-32)
    ).all()


@given(st.integers(0, 10**6), st.sampled_from([np.asarray, sp.csc_array]))
def test_a_composite_loss_and_its_quadratic_model(seed, container):
    rng = np.random.default_rng(seed)
    L, weights, x = rng.random((6, 4)), rng.random(6), rng.dirichlet(np.ones(4) * 5)
    L[0] = weights[0] = 0.0  # a row that does not count may have no likelihood
    loss = Composite(Design(container(L)), Log(), -weights, rest=Quadratic(ridge=0.3))
    assert loss.value(x) == pytest.approx(-weights[1:] @ np.log(L[1:] @ x) + 0.3 * x @ x)
    np.testing.assert_allclose(loss.gradient(x), differences(loss.value, x), atol=1e-6)
    model = loss.quadratic_model(x)
    np.testing.assert_allclose(model.gradient(x), loss.gradient(x), atol=1e-12)
    np.testing.assert_allclose(
        differences(model.gradient, x), differences(loss.gradient, x), atol=1e-5
    )
    support = np.array([1, 3])
    on_support = np.bincount(support, x[support], 4)
    assert loss.restrict(support).value(x[support]) == pytest.approx(loss.value(on_support))
