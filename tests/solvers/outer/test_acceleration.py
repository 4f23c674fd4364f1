import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvxsimplex.solvers.outer.acceleration import AndersonAcceleration


def after_steps(step, x, count):
    acceleration = AndersonAcceleration()
    for _ in range(count):
        image = step(x)
        acceleration.add(x, image)
        x = image
    return acceleration, x


@given(st.integers(0, 10**6), st.integers(1, 3), st.booleans())
def test_the_limit_of_a_linear_contraction_is_exact(seed, n_rates, is_complex):
    """With k distinct rates, k + 1 residuals determine the fixed point."""
    rng = np.random.default_rng(seed)
    rates = np.resize([0.95, 0.85, 0.7][:n_rates], 6)
    limit, offset = rng.uniform(1, 2, (2, 6)) * (1 + 0.5j if is_complex else 1)
    acceleration, x = after_steps(
        lambda x: limit + rates * (x - limit), limit + offset, n_rates + 1
    )
    assert np.linalg.norm(x - limit) > 0.5
    np.testing.assert_allclose(acceleration.extrapolate(x), limit, atol=1e-7)


def test_it_runs_away_from_a_saddle_and_not_back_to_it():
    acceleration, x = after_steps(lambda x: 1.01 * x, np.array([1.0, 2.0]), 3)
    last_step = x - x / 1.01
    for multiple in (1, 3, 7):
        np.testing.assert_allclose(acceleration.extrapolate(x), x + multiple * last_step)


@pytest.mark.parametrize("n_steps, rate", [(1, 0.9), (4, -0.9), (4, -1.1)])
def test_no_guess_from_one_step_or_from_slow_steps_that_turn(n_steps, rate):
    acceleration, x = after_steps(lambda x: rate * x, np.ones(2), n_steps)
    assert acceleration.extrapolate(x) is x
