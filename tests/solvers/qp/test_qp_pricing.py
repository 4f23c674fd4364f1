"""The selection of entering variables, against a sort."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references import seeds

from cvxsimplex.solvers.qp.pricing import (
    LEAST_BATCH,
    NO_VARIABLE,
    best_few,
    choose_entering,
    merit_of,
    take_best,
)


def ranking(merit):
    """The places of the positive merits, from the largest down."""
    order = np.argsort(-merit, kind="stable")
    return list(order[merit[order] > 0])


def assert_are_best(chosen, merit, count):
    ranked = ranking(merit)
    assert list(chosen) == sorted(ranked[: len(chosen)])
    if len(ranked) <= count:
        assert len(chosen) == len(ranked)
    else:
        assert 7 / 8 * count <= len(chosen) <= count


def entering_at_first_vertex(reduced_gradient, linear=0.0):
    """For a linear objective, in which a merit is the negative reduced gradient."""
    zeros = np.zeros(len(reduced_gradient))
    first = np.zeros(1, dtype=np.intp)
    return choose_entering(
        np.array(reduced_gradient), zeros, zeros + linear, zeros, first, np.ones(1), first
    )


@given(st.floats(1e-6, 1e6), st.floats(0, 1e6))
def test_a_merit_is_within_a_factor_of_two_of_the_gain_of_a_line_search(descent, curvature):
    step = 1.0 if curvature <= descent else descent / curvature
    gain = descent * step - curvature * step**2 / 2
    assert gain / 2 <= merit_of(descent, 0.0, curvature) <= 2 * gain * (1 + 1e-12)


@given(st.lists(st.sampled_from([0.0, 1e-300, 1.0]) | st.floats(1e-300, 1e300), max_size=40))
def test_taking_the_best_again_and_again_sorts(values):
    merit = np.array(values, dtype=float)
    expected = [*ranking(merit), NO_VARIABLE]
    assert [take_best(merit) for _ in expected] == expected
    assert not merit.any()


@given(seeds, st.integers(1, 300), st.integers(1, 60), st.sampled_from([1e-200, 1.0, 1e200]))
def test_the_best_few_are_the_top_of_a_sort(seed, dim, count, scale):
    rng = np.random.default_rng(seed)
    merit = scale * 10 ** rng.uniform(-20, 0, dim) * (rng.random(dim) < 0.7)
    assert_are_best(best_few(merit, count), merit, count)


def test_tied_merits_fill_the_count_and_zero_merits_do_not():
    assert list(best_few(np.array([1.0, 0.0, 2.0, 2.0, 2.0, 2.0]), 3)) == [2, 3, 4]
    assert not best_few(np.zeros(5), 3).size


@given(seeds, st.sampled_from([3, 50]))
def test_the_entering_columns_are_those_of_most_merit(seed, n_nonzeros):
    rng = np.random.default_rng(seed)
    dim = 400
    X = rng.standard_normal((20, dim))
    working_set = rng.permutation(dim)[: n_nonzeros + 5]
    x = np.append(rng.dirichlet(np.ones(n_nonzeros)), np.zeros(5))
    fit = X[:, working_set] @ x
    # Every other column is of no use, so that no neighbours look like a run of near copies.
    descent = rng.uniform(0.1, 10, dim) * (-1) ** np.arange(dim)
    to_vertices = ((X - fit[:, None]) ** 2).sum(axis=0)
    merit = np.where(descent > 0, descent**2 / (np.abs(descent) + to_vertices), 0.0)
    merit[working_set] = 0.0
    norms = np.linalg.norm(X, axis=0)
    chosen = choose_entering(
        -descent, X.T @ fit, np.zeros(dim), norms, working_set, x, working_set[:1]
    )
    assert_are_best(chosen, merit, max(LEAST_BATCH, n_nonzeros))


@pytest.mark.parametrize("linear, expected", [(0.0, [1, 3]), (1.0, [3]), (1e6, [])])
def test_a_reduced_gradient_within_rounding_does_not_enter(linear, expected):
    assert list(entering_at_first_vertex([-1.0, -1e-15, 1.0, -1e-12], linear)) == expected


def test_a_smooth_run_gives_a_spread_sample_and_its_maximum():
    merit = np.exp(-(((np.arange(1000) - 501) / 200) ** 2))
    chosen = entering_at_first_vertex(-merit)
    is_sampled = np.arange(1000) % 8 == 0
    is_sampled[501] = True
    assert_are_best(chosen, merit * is_sampled, LEAST_BATCH)
