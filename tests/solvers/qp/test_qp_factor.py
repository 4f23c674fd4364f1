"""The tableau and the Cholesky updates, against dense linear algebra."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from references import seeds

from cvxsimplex.solvers.qp.factor import FLAT, NEGATIVE, POSITIVE, append, remove
from cvxsimplex.solvers.qp.tableau import eliminate, exchange_basic, pivot

DIM = 9
row_counts = st.integers(1, 4)


def random_rows(rng, n_rows):
    rows = np.vstack([np.ones(DIM), rng.standard_normal((n_rows - 1, DIM))])
    order = rng.permutation(DIM)
    return rows, order[:n_rows], order[n_rows:]


def solved_for(rows, rhs, basis):
    return np.linalg.solve(rows[:, basis], np.column_stack([rows, rhs]))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-8 * (1 + np.abs(expected).max(initial=0)))


class Face:
    """The kernel's arrays for one basis. Whatever it must not read is NaN."""

    def __init__(self, gram, gradient, rows, basis):
        dim = len(gram)
        self.norms = np.sqrt(np.abs(gram).max(axis=1))
        self.gram = gram
        self.gradient = gradient
        self.basis = np.array(basis, dtype=np.intp)
        self.tableau = solved_for(rows, np.ones(len(rows)), self.basis)
        self.null_space = np.eye(dim)
        self.null_space[self.basis] -= self.tableau[:, :dim]
        self.free = np.zeros(dim, dtype=np.intp)
        self.factor = np.full((dim, dim), np.nan)
        self.forward = np.full(dim, np.nan)
        self.size = 0

    def append(self, j):
        self.free[self.size] = j
        gram = np.where(self.norms[:, None] > 0, self.gram, np.nan)
        kind = append(
            gram, self.norms, self.tableau, self.basis, self.free, self.size, self.factor,
            self.forward, np.full(len(gram), np.nan), self.null_space[:, j] @ self.gradient,
        )  # fmt: skip
        self.size += 1
        return kind

    def remove(self, place):
        remove(self.factor, self.forward, self.free, self.size, place)
        self.size -= 1

    @property
    def R(self):
        return np.triu(self.factor[: self.size, : self.size])

    def newton_direction(self):
        Z = self.null_space[:, self.free[: self.size]]
        return Z @ np.linalg.solve(self.R, self.forward[: self.size])

    def assert_is_factor_of(self, variables):
        Z = self.null_space[:, variables]
        expected = np.linalg.cholesky(Z.T @ self.gram @ Z)
        assert list(self.free[: self.size]) == list(variables)
        assert_close(self.R, expected.T)
        assert_close(self.forward[: self.size], np.linalg.solve(expected, -Z.T @ self.gradient))


def random_face(rng, n_rows, has_slack=False):
    rows, basis, others = random_rows(rng, n_rows)
    X = rng.standard_normal((3 * DIM, DIM))
    if has_slack:  # a variable without curvature, basic or not
        X[:, rng.integers(DIM)] = 0.0
    return Face(X.T @ X, rng.standard_normal(DIM), rows, basis), list(others)


@given(seeds, row_counts)
def test_elimination_solves_for_the_basis(seed, n_rows):
    rng = np.random.default_rng(seed)
    rows, basis, _ = random_rows(rng, n_rows)
    rhs = rng.standard_normal(n_rows)
    tableau = np.full((n_rows, DIM + 3), 7.0)
    eliminate(rows, rhs, basis, tableau, DIM)
    assert_close(tableau[:, : DIM + 1], solved_for(rows, rhs, basis))
    assert (tableau[:, DIM + 1 :] == 7.0).all()


@pytest.mark.parametrize("corner", [0.0, 1e-20])
def test_elimination_swaps_rows_to_avoid_a_small_pivot(corner):
    rows = np.array([[corner, 1.0, 2.0], [1.0, 1.0, 5.0]])
    tableau = np.empty((2, 4))
    eliminate(rows, np.array([1.0, 3.0]), np.arange(2), tableau, 3)
    assert_close(tableau, [[1, 0, 3, 2], [0, 1, 2, 1]])


@given(seeds, row_counts)
def test_a_pivot_gives_the_tableau_of_the_new_basis(seed, n_rows):
    rng = np.random.default_rng(seed)
    rows, basis, others = random_rows(rng, n_rows)
    rhs = rng.standard_normal(n_rows)
    tableau = solved_for(rows, rhs, basis)
    row = int(rng.integers(n_rows))
    basis[row] = others[0]
    pivot(tableau, row, others[0], DIM + 1)
    assert_close(tableau, solved_for(rows, rhs, basis))


@pytest.mark.parametrize(
    "row, x, expected",
    [
        ([1.0, 1.0, 1.0, 1.0], [0.0, 0.1, 0.3, 0.95], 2),  # the farthest from its bounds
        ([1.0, -4.0, 2.0, 1.0], [0.0, 0.3, 0.3, 0.3], 1),  # the largest pivot
        ([1.0, 0.0, 0.0, 2.0], [0.0, 0.5, 0.5, 0.0], 3),  # the only pivot, though on a bound
    ],
)
def test_the_choice_of_a_new_basic_variable(row, x, expected):
    tableau = np.array([[*row, 1.0]])
    basis = np.zeros(1, dtype=np.intp)
    exchange_basic(tableau, basis, 0, np.arange(1, 4), np.zeros(4), np.ones(4), np.array(x))
    assert basis[0] == expected
    assert_close(tableau[0], np.array([*row, 1.0]) / row[expected])


@given(seeds, row_counts, st.booleans())
def test_appending_gives_the_cholesky_factor(seed, n_rows, has_slack):
    face, others = random_face(np.random.default_rng(seed), n_rows, has_slack)
    for count, j in enumerate(others, 1):
        assert face.append(j) == POSITIVE
        face.assert_is_factor_of(others[:count])


@given(seeds, row_counts)
def test_removals_and_appends_in_any_order_keep_the_cholesky_factor(seed, n_rows):
    rng = np.random.default_rng(seed)
    face, free = random_face(rng, n_rows)
    for j in free:
        face.append(j)
    while len(free) > 1:
        place = int(rng.integers(len(free)))
        face.remove(place)
        removed = free.pop(place)
        face.assert_is_factor_of(free)
        if rng.random() < 0.4:
            face.append(removed)
            free.append(removed)
            face.assert_is_factor_of(free)


def test_a_copied_column_has_a_flat_pivot_and_a_long_step_towards_the_cheaper_copy():
    X = np.array([[0.0, 2.0, 2.0], [0.0, 0.0, 0.0]])
    face = Face(X.T @ X, np.array([0.0, 1.0, 0.5]), np.ones((1, 3)), [0])
    assert [face.append(1), face.append(2)] == [POSITIVE, FLAT]
    assert_close(face.R[0], [2, 2])
    assert 0 < face.R[1, 1] < 1e-6
    direction = face.newton_direction()
    assert direction[2] > 1e10
    assert_close(direction / direction[2], [0, -1, 1])


@pytest.mark.parametrize("cost", [-1.0, 0.0, 1.0])
def test_a_linear_objective_has_a_flat_pivot(cost):
    face = Face(np.zeros((2, 2)), np.array([0.0, cost]), np.ones((1, 2)), [0])
    assert face.append(1) == FLAT
    move = face.newton_direction()[1]
    assert move == 0 if cost == 0 else -cost * move > 1e10


@pytest.mark.parametrize("cost", [-1e-12, 0.0, 1e-12, 1.0])
def test_a_negative_pivot_gives_a_long_step_downhill_even_at_a_saddle(cost):
    # In the variables 1 and 2 the Hessian is [[1, 2], [2, 1]], so the second pivot is 1 − 4.
    gram = np.array([[0.0, 0.0, 0.0], [0.0, 1.0, 2.0], [0.0, 2.0, 1.0]])
    face = Face(gram, np.array([0.0, 0.0, cost]), np.ones((1, 3)), [0])
    assert [face.append(1), face.append(2)] == [POSITIVE, NEGATIVE]
    direction = face.newton_direction()
    assert abs(direction[2]) > 1e5
    assert face.gradient @ direction <= 0
    assert_close(direction / direction[2], [1, -2, 1])


@pytest.mark.parametrize("pivot, kind", [(1e-12, POSITIVE), (-1e-12, FLAT), (-1e-8, NEGATIVE)])
def test_a_slightly_negative_pivot_is_put_down_to_rounding(pivot, kind):
    gram = np.array([[0.0, 0.0, 0.0], [0.0, 1.0, 1.0], [0.0, 1.0, 1.0 + pivot]])
    face = Face(gram, np.zeros(3), np.ones((1, 3)), [0])
    assert [face.append(1), face.append(2)] == [POSITIVE, kind]
