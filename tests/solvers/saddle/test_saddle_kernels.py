"""The methods for a saddle programme, whose faults the conic route would hide."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from cvxsimplex.core.options import Options
from cvxsimplex.solvers.saddle.column_generation import ColumnGeneration
from cvxsimplex.solvers.saddle.face import solve_exactly
from cvxsimplex.solvers.saddle.infeasibility import contradiction
from cvxsimplex.solvers.saddle.normal_equations import NormalEquations
from cvxsimplex.solvers.saddle.pivoting import MAX_BASIS, Pivoting
from cvxsimplex.solvers.saddle.programme import SaddleProgramme

seeds = st.integers(0, 10**6)


def game(payoffs):
    """min over the simplex of max(payoffs @ x): the columns are x and a level, and the last row
    is the sum."""
    n, p = payoffs.shape
    A = np.block([[payoffs, -np.ones((n, 1))], [np.ones(p), 0]])
    constant = np.r_[np.zeros(p), 1, np.zeros(n), 1]
    lower = np.r_[np.zeros(p), -np.inf, np.zeros(n), -np.inf]
    size = lower.size
    return SaddleProgramme(A, None, constant, np.zeros(size), lower, np.full(size, np.inf))


def value_of_game(payoffs):
    n, p = payoffs.shape
    rows = np.c_[payoffs, -np.ones(n)]
    bounds = [(0, None)] * p + [(None, None)]
    total = [np.r_[np.ones(p), 0]]
    return linprog(np.r_[np.zeros(p), 1], rows, np.zeros(n), total, [1], bounds).fun


def solved(programme):
    resting = np.r_[np.zeros(programme.n_columns - 1), np.nan]
    return ColumnGeneration(programme, resting).solve(Options())


@given(seeds, st.integers(1, 8), st.integers(1, 8), st.booleans())
def test_either_elimination_solves_the_whole_system(seed, n, p, has_hessian):
    rng = np.random.default_rng(seed)
    A, root = rng.standard_normal((n, p)), rng.standard_normal((p, p))
    H = root @ root.T * has_hessian
    diagonal, added, rhs = rng.random((3, n + p)) + 0.1
    programme = SaddleProgramme(A, H if has_hessian else None, rhs, diagonal, -rhs, rhs)
    whole = np.block([[H, A.T], [-A, np.zeros((n, n))]]) + np.diag(diagonal + added)
    step = NormalEquations(programme, added).solve(rhs)
    np.testing.assert_allclose(step, np.linalg.solve(whole, rhs), atol=1e-10)


@given(seeds, st.sampled_from([(3, 4), (20, 10), (10, 60)]))
def test_a_game_has_the_value_that_the_simplex_method_finds(seed, shape):
    payoffs = np.random.default_rng(seed).standard_normal(shape)
    programme = game(payoffs)
    v = solved(programme)
    assert v[shape[1]] == pytest.approx(value_of_game(payoffs), abs=1e-10)
    assert programme.gap(v, F := programme.residual(v)) < 1e-10 and programme.is_stationary(v, F)


def test_columns_outside_the_first_working_set_are_found():
    payoffs = np.random.default_rng(0).standard_normal((150, 400))
    v = solved(game(payoffs))
    assert np.count_nonzero(v[:400]) > 48
    assert v[400] == pytest.approx(value_of_game(payoffs), abs=1e-10)


@given(seeds)
def test_the_right_face_gives_the_solution_from_a_rough_point(seed):
    rng = np.random.default_rng(seed)
    programme = game(rng.standard_normal((8, 12)))
    v = solved(programme)
    rough = v * rng.uniform(0.9, 1.1, v.size)
    np.testing.assert_allclose(solve_exactly(programme, rough, max_rounds=1), v, atol=1e-9)


def test_a_wrong_face_is_refused():
    programme = game(np.eye(3))  # the solution is uniform
    at_a_vertex = np.array([1.0, 0, 0, 1, 1, 0, 0, -1])
    assert solve_exactly(programme, at_a_vertex, max_rounds=1) is None
    assert programme.gap(at_a_vertex, programme.residual(at_a_vertex)) >= 2 / 3


def test_a_tiny_unit_hides_a_column_from_the_gap_but_not_from_stationarity():
    programme = game(np.eye(3))
    programme = replace(programme, A=programme.A * [1, 1e-14, 1e-14, 1])
    at_a_vertex = np.array([1.0, 0, 0, 1, 1, 0, 0, -1])
    assert programme.gap(at_a_vertex, programme.residual(at_a_vertex)) < 1e-12
    assert not programme.is_stationary(at_a_vertex, programme.residual(at_a_vertex))


@given(seeds, st.sampled_from([(3, 4), (20, 10), (10, 60)]), st.booleans())
def test_pivots_follow_a_game_through_changes_of_cost(seed, shape, has_ties):
    rng = np.random.default_rng(seed)
    payoffs = rng.integers(-1, 2, shape) if has_ties else rng.standard_normal(shape)
    plain = game(payoffs)
    pivoting = Pivoting(plain, np.zeros(plain.n_columns))
    for costs in rng.integers(0, 2, (3, shape[1])):
        programme = replace(plain, constant=np.r_[costs, plain.constant[shape[1] :]])
        v = pivoting.solve(programme, MAX_BASIS, Options())
        value = v[shape[1]] + costs @ v[: shape[1]]
        assert value == pytest.approx(value_of_game(payoffs + costs), abs=1e-10)


@given(seeds, st.sampled_from([-0.01, 0.01]))
def test_a_level_under_the_value_of_a_game_is_a_contradiction(seed, margin):
    payoffs = np.random.default_rng(seed).standard_normal((6, 9))
    programme = game(payoffs)
    programme.upper[9] = value_of_game(payoffs) + margin
    assert (contradiction(programme, np.ones(7, bool), Options()) is None) == (margin > 0)
