"""The search over the pieces of a maximum."""

import cvxpy as cp
import numpy as np
import pytest
from references import minimise, regression

import cvxsimplex as cs


@pytest.mark.parametrize("weight", [0.01, 3.0])
def test_bounding_many_pieces_at_once_loses_none(weight):
    X, y, _ = regression(0, 40, 12)
    x, pick = cp.Variable(12), cp.Parameter(12)
    loss, limits = cp.norm1(X @ x - y), [cs.Simplex(x), x <= 0.6]
    one_piece = minimise(loss + weight * cp.inv_pos(pick @ x), limits)
    expected = min(one_piece.solve(solver="CLARABEL") for pick.value in np.eye(12))
    result = cs.solve(minimise(loss + weight * cs.inv_linf(x), limits))
    assert result.value == pytest.approx(expected, rel=1e-6) and result.bound <= expected + 1e-7
