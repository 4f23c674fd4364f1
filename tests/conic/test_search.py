"""The search over supports is as strong on the conic route as on the native one."""

from itertools import combinations

import cvxpy as cp
import numpy as np
import pytest
from references import minimise

import cvxsimplex as cs


def tracking(seed, n_weeks=40, n_stocks=70):
    rng = np.random.default_rng(seed)
    returns = 0.02 * (rng.standard_normal((n_weeks, n_stocks)) + rng.standard_normal((n_weeks, 1)))
    return returns, returns @ rng.dirichlet(np.ones(n_stocks))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("cap, min_weight", [(1.0, 0.0), (0.25, 0.1)])
def test_a_norm_tracks_as_well_as_its_square(seed, cap, min_weight):
    (R, index), w = tracking(seed), cp.Variable(70)
    constraints = [cs.Simplex(w), w <= cap, cs.Cardinality(w, 6, min_weight)]
    squared = cs.solve(minimise(cp.sum_squares(R @ w - index), constraints))
    plain = cs.solve(minimise(cp.norm(R @ w - index), constraints), solver="CLARABEL")
    assert squared.route.startswith("native") and plain.route.startswith("conic")
    assert plain.value <= np.sqrt(squared.value) * (1 + 1e-6)


@pytest.mark.parametrize("solver", [None, "CLARABEL"])
def test_a_likelihood_with_a_count_against_enumeration(solver):
    rng, w = np.random.default_rng(0), cp.Variable(9)
    L = rng.random((30, 9)) ** 3 * (rng.random((30, 9)) < 0.8)
    blocks = [L[:, list(support)] for support in combinations(range(9), 3)]
    usable = (block for block in blocks if block.any(axis=1).all())
    expected = min(-np.log(block @ cs.mixture_weights(block)).sum() for block in usable)
    problem = minimise(-cp.sum(cp.log(L @ w)), [cs.Simplex(w), cs.Cardinality(w, 3)])
    assert cs.solve(problem, solver=solver).value == pytest.approx(expected, rel=1e-6)
