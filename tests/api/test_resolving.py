"""Solving one problem again, with new values of its Parameters."""

import copy
import pickle

import cvxpy as cp
import numpy as np
import pytest
from references import clarabel, minimise

import cvxsimplex as cs
from cvxsimplex.lowering import base

LOSSES = {
    "variance": lambda R, w, a: cp.sum_squares(R @ w) - a * cp.sum(R @ w),
    "cvar": lambda R, w, a: a * cp.cvar(-R @ w, 0.8),
    "huber": lambda R, w, a: cp.sum(cp.huber(R @ w - 0.3, a)),
    "costs": lambda R, w, a: cp.norm(R @ w) + cp.norm1(w - a / 10),
}


def backtest(loss):
    w, R, a = cp.Variable(8), cp.Parameter((25, 8)), cp.Parameter(nonneg=True)
    cap, floor = cp.Parameter(), cp.Parameter()
    constraints = [w >= 0, cp.sum(w) == 1, w <= cap, np.arange(8) @ w >= floor]
    problem = minimise(LOSSES[loss](R, w, a), constraints)

    def set_values(seed):
        rng = np.random.default_rng(seed)
        R.value = rng.standard_normal((25, 8)) if seed % 2 else np.eye(25, 8)
        a.value, cap.value, floor.value = rng.uniform([0.2, 0.3, 3], [1, 0.6, 5])

    return problem, w, set_values


@pytest.mark.parametrize("warm_start", [False, True])
@pytest.mark.parametrize("loss", LOSSES)
def test_each_solve_is_that_of_its_own_values(loss, warm_start):
    problem, _, set_values = backtest(loss)
    for seed in range(6):
        set_values(seed)
        result = cs.solve(problem, warm_start=warm_start)
        assert result.route.startswith("native") and result.certified
        expected = clarabel(problem.objective.expr, problem.constraints)
        assert result.value == pytest.approx(expected, rel=1e-6, abs=1e-8)


@pytest.mark.parametrize("loss", LOSSES)
def test_earlier_solves_change_no_digit(loss):
    problem, w, set_values = backtest(loss)
    solutions = []
    for seed in (0, 1, 2, 0):
        set_values(seed)
        cs.solve(problem)
        solutions.append(w.value)
    np.testing.assert_array_equal(solutions[0], solutions[-1])


def test_a_constraint_without_parameters_is_read_once(monkeypatch):
    problem, _, set_values = backtest("cvar")
    sources = []
    read = base.read_blocks
    monkeypatch.setattr(base, "read_blocks", lambda *args: sources.append(args[0]) or read(*args))
    for seed in range(3):
        set_values(seed)
        cs.solve(problem)
    assert np.bincount(sources).tolist() == [1, 1, 3, 3]


def test_a_limit_may_go_out_of_reach_and_come_back():
    w, floor = cp.Variable(3), cp.Parameter()
    problem = minimise(cp.sum_squares(w), [w >= 0, cp.sum(w) == 1, np.arange(3) @ w == floor])
    values = [cs.solve(problem, warm_start=True).value for floor.value in (1, 3, 2, 0.5)]
    assert values == pytest.approx([1 / 3, np.inf, 1, 11 / 24])


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda p: pickle.loads(pickle.dumps(p))]
)
def test_a_copy_solves_for_itself(duplicate):
    problem, _, set_values = backtest("variance")
    set_values(1)
    value = cs.solve(problem).value
    other = duplicate(problem)
    assert other.solve(method="cccp") == value
    assert other.status == "optimal"


def test_bad_values_are_still_refused():
    problem, _, set_values = backtest("variance")
    set_values(1)
    cs.solve(problem)
    (R,) = (parameter for parameter in problem.parameters() if parameter.ndim == 2)
    R.value[0, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        cs.solve(problem)
