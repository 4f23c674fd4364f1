"""The ratio test, against a search for the longest feasible step."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references import seeds

from cvxsimplex.solvers.qp.ratio_test import UNBLOCKED, longest_step, renew_perturbation


def in_unit_box(x, direction, n_basic, perturbation=None):
    """The test with all variables moving, of which the last are basic."""
    dim = len(x)
    perturbation = np.zeros(dim) if perturbation is None else perturbation
    return longest_step(
        np.zeros(dim), np.ones(dim), np.array(x), perturbation, np.arange(dim),
        np.array(direction), dim - n_basic, n_basic,
    )  # fmt: skip


def longest_by_bisection(x, direction, lower, upper, high):
    low = 0.0
    for _ in range(100):
        middle = (low + high) / 2
        moved = x + middle * direction
        if ((lower <= moved) & (moved <= upper)).all():
            low = middle
        else:
            high = middle
    return low


@given(seeds, st.integers(1, 3), st.sampled_from([0.01, 1.0, 100.0]))
def test_the_step_is_the_longest_within_the_bounds(seed, n_basic, scale):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal(10)
    lower = np.where(rng.random(10) < 0.2, -np.inf, x - rng.random(10))
    upper = np.where(rng.random(10) < 0.2, np.inf, x + rng.random(10))
    moving = rng.permutation(10)[:7]
    direction = scale * rng.standard_normal(7) * (rng.random(7) < 0.8)
    perturbation = np.ones(10)
    length, blocker = longest_step(
        lower, upper, x, perturbation, moving, direction, 7 - n_basic, n_basic
    )
    expected = longest_by_bisection(x[moving], direction, lower[moving], upper[moving], 1.0)
    assert length == pytest.approx(expected, abs=1e-12)
    assert (blocker == UNBLOCKED) == (expected > 1 - 1e-12)
    assert (perturbation == 1).all()
    if blocker != UNBLOCKED:
        j = moving[blocker]
        bound = lower[j] if direction[blocker] < 0 else upper[j]
        assert x[j] + length * direction[blocker] == pytest.approx(bound)


@given(seeds)
def test_a_degenerate_step_is_the_longest_one_from_the_perturbed_point(seed):
    rng = np.random.default_rng(seed)
    x = np.append(0.5, rng.integers(0, 2, 5))
    inward = np.where(x == 1, -1.0, 1.0)
    start = inward * rng.uniform(1, 2, 6)
    direction = rng.choice([-1.0, 1.0], 6) * rng.uniform(0.5, 2, 6)
    direction[-1] = -inward[-1]  # so that at least one blocks
    perturbation = start.copy()
    length, blocker = in_unit_box(x, direction, 5, perturbation)

    epsilon = 1e-4
    expected = longest_by_bisection(x + epsilon * start, direction, 0, 1, 1.0) / epsilon
    assert length == 0
    np.testing.assert_allclose(perturbation, start + expected * direction, atol=1e-7)
    assert list(np.flatnonzero(perturbation == 0)) == [blocker]


@pytest.mark.parametrize(
    "x, direction, n_basic, expected",
    [
        pytest.param([0.0, 0.0], [-1.0, -5.0], 1, (0, 0), id="a tie goes to a free variable"),
        pytest.param([0.5, 0, 0, 0], [1.0, -1, -3, -2], 3, (0, 2), id="then to the largest pivot"),
        pytest.param([0.0, 0.5], [-1.0, 1.0], 1, (0, 0), id="room does not undo a null step"),
        pytest.param([0.0, 1.0], [0.5, -0.5], 1, (1, UNBLOCKED), id="leaving a bound"),
        pytest.param([0.5, 0.5], [0.5, -0.25], 1, (1, 0), id="a full step that ends on a bound"),
        pytest.param([0.5, 0.0], [1.0, -1e-13], 1, (0.5, 0), id="a basic move that is rounding"),
        pytest.param([0.0, 0.5], [-1e-13, 1.0], 1, (0, 0), id="a free move is never rounding"),
        pytest.param([0.5, 0.5, 1e-15], [1.0, 0, -1], 2, (0, 2), id="room that is rounding"),
        pytest.param([0.5, 1e-15], [1.0, -1.0], 1, (1e-15, 1), id="but not with one row"),
    ],
)
def test_ties_and_rounding(x, direction, n_basic, expected):
    assert in_unit_box(x, direction, n_basic) == expected


def test_the_perturbation_moves_basic_variables_inward_by_different_amounts():
    x = np.array([0.0, 1.0, 0.0, 0.0, 0.0, 1.0])
    upper = np.array([1.0, 1.0, np.inf, 0.0, 1.0, 1.0])
    perturbation = np.full(6, np.nan)
    renew_perturbation(np.zeros(6), upper, x, np.arange(4), perturbation)
    assert list(np.sign(perturbation)) == [1, -1, 1, 0, 0, 0]
    amounts = np.abs(perturbation[:3])
    assert np.diff(np.sort(amounts)).min() > 0.1
    assert ((amounts >= 1) & (amounts < 2)).all()
