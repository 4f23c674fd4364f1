"""Drawdowns in their usual spellings, against Clarabel."""

import cvxpy as cp
import numpy as np
import pytest
from references import clarabel, minimise

import cvxsimplex as cs

N_WEEKS = 130
N_ASSETS = 50


def returns(seed):
    return np.random.default_rng(seed).normal(0.02, 1, (N_WEEKS, N_ASSETS))


def as_chain(gains):
    drawdowns = cp.Variable(N_WEEKS + 1, nonneg=True)
    return drawdowns[1:], [drawdowns[0] == 0, drawdowns[1:] >= drawdowns[:-1] - gains]


def as_running_maximum(gains):
    wealth = cp.cumsum(gains)
    return cp.cummax(wealth) - wealth, []


def under_a_level(drawdowns, gains):
    level = cp.Variable()
    return level, [drawdowns <= level]


def with_slacks(drawdowns, gains):
    level, excess = cp.Variable(), cp.Variable(N_WEEKS, nonneg=True)
    return level + cp.sum(excess) / 13, [excess >= drawdowns - level]


def with_level(drawdowns, gains):
    level = cp.Variable()
    return level + cp.sum(cp.pos(drawdowns - level)) / 13, []


RISKS = {
    "largest": lambda drawdowns, gains: (cp.max(drawdowns), []),
    "level": under_a_level,
    "conditional": lambda drawdowns, gains: (cp.cvar(drawdowns, 0.9), []),
    "conditional with its level": with_level,
    "conditional with slacks": with_slacks,
    "limit": lambda drawdowns, gains: (-cp.mean(gains), [drawdowns <= 1.5]),
    "limit on the largest": lambda drawdowns, gains: (-cp.mean(gains), [cp.max(drawdowns) <= 1.5]),
    "with variance": lambda drawdowns, gains: (3 * cp.max(drawdowns) + cp.sum_squares(gains), []),
}


def model(spelling, risk, seed):
    w = cp.Variable(N_ASSETS)
    gains = returns(seed) @ w
    drawdowns, chain = spelling(gains)
    objective, limits = risk(drawdowns, gains)
    return w, objective, [w >= 0, cp.sum(w) == 1, *limits, *chain]


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("spelling", [as_chain, as_running_maximum])
@pytest.mark.parametrize("risk", RISKS)
def test_value_and_duals_are_clarabels(risk, spelling, seed):
    _, objective, constraints = model(spelling, RISKS[risk], seed)
    result = cs.solve(minimise(objective, constraints))
    assert "drawdowns" in result.route and result.route.startswith("native") and result.certified
    duals = [constraint.dual_value for constraint in constraints]
    assert result.value == pytest.approx(clarabel(objective, constraints), rel=1e-7)
    for dual, constraint in zip(duals, constraints):
        if not (constraint.size == 1 and constraint in constraints[-2:]):  # u[0] has two bounds
            np.testing.assert_allclose(dual, constraint.dual_value, atol=1e-3)


def test_the_mean_drawdown_goes_to_highs():
    _, objective, constraints = model(as_chain, lambda drawdowns, _: (cp.mean(drawdowns), []), 2)
    constraints.append(cp.Variable(100) == 0)  # so that it counts as large
    result = cs.solve(minimise(objective, constraints))
    assert result.route.startswith("conic (HIGHS)")
    assert result.value == pytest.approx(clarabel(objective, constraints))


@pytest.mark.parametrize("spelling", [as_chain, as_running_maximum])
def test_a_limit_out_of_reach_is_infeasible(spelling):
    _, objective, constraints = model(spelling, lambda drawdowns, _: (0, [drawdowns <= 0.01]), 3)
    assert cs.solve(minimise(objective, constraints)).status == "infeasible"


def test_a_penalty_ends_at_a_stationary_point():
    w, risk, constraints = model(as_running_maximum, RISKS["largest"], 4)
    result = cs.solve(minimise(risk + 5 * cs.neg_l2(w), constraints))
    assert result.route.startswith("native")
    x = w.value
    assert result.value == pytest.approx(clarabel(risk - 10 * x @ w + 5 * x @ x, constraints))
