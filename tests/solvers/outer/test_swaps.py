from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cvxsimplex.core.counts import Box, Counts
from cvxsimplex.core.quadratic import Form, Quadratic
from cvxsimplex.solvers.outer.boxes import BoxProblem
from cvxsimplex.solvers.outer.supports.problem import LocalModel
from cvxsimplex.solvers.outer.supports.swaps import SwapEstimates
from cvxsimplex.solvers.qp.hessian import CachedRows

DIM, SUPPORT = 7, np.array([0, 2, 5])
FREE = Box(np.full(DIM, -np.inf), np.full(DIM, np.inf))
NONE = np.zeros(DIM)


class Counted(BoxProblem):
    """Entry j is coordinate j's positive side, and entry DIM + j its negative side."""

    def __init__(self, box, size):
        one_side = Counts.at_most(DIM, size)
        names = "places", "centres", "least", "fees", "rows", "tally_rows"
        tiled = {name: np.tile(getattr(one_side, name), 2) for name in names}
        counts = replace(one_side, sides=np.repeat([1.0, -1.0], DIM), **tiled)
        super().__init__(counts, box, box, None, None)

    def solve_within(self, box, secants=None):
        raise NotImplementedError


class Example:
    """½ xᵀHx + c · x under rows @ x = rhs, of which the first is the sum, and without bounds."""

    def __init__(self, seed, n_rows=1):
        rng = np.random.default_rng(seed)
        root = rng.standard_normal((20, DIM))
        self.H, self.c = root.T @ root / 20, 0.2 * rng.standard_normal(DIM)
        self.rows = np.vstack([np.ones(DIM), np.arange(DIM) / DIM])[:n_rows]
        self.rhs = np.array([1.0, 0.4])[:n_rows]
        self.x, self.gradient = self.minimum_on(SUPPORT)

    def value(self, x):
        return x @ self.H @ x / 2 + self.c @ x

    def minimum_on(self, support):
        """From the KKT system; also the gradient of the Lagrangian."""
        A, size = self.rows[:, support], len(support)
        kkt = np.block([[self.H[np.ix_(support, support)], A.T], [A, np.zeros((len(A),) * 2)]])
        solved = np.linalg.solve(kkt, np.append(-self.c[support], self.rhs))
        x = np.bincount(support, solved[:size], DIM)
        return x, self.H @ x + self.c + solved[size:] @ self.rows

    def estimates(self, box=FREE, size=4, concavity=NONE, holdings=NONE, rates=NONE):
        hessian = CachedRows(Quadratic(((0.5, Form(self.H)),)), DIM)
        gradient = self.gradient - 2 * concavity * self.x
        model = LocalModel(self.x, gradient, hessian, self.rows, concavity, holdings, rates)
        return SwapEstimates(model, Counted(box, size))


@given(st.integers(0, 10**6), st.integers(1, 2))
def test_exchanges_are_the_true_changes_where_no_bound_binds(seed, n_rows):
    example = Example(seed, n_rows)
    estimates = example.estimates()
    table = estimates.exchanges
    table = np.column_stack([np.minimum(table[:, :DIM], table[:, DIM:-1]), table[:, -1]])
    assert np.isfinite(table).sum() == 3 * 4 + 4 + 3  # swaps, additions and drops
    for row, column in np.argwhere(np.isfinite(table)):
        support = estimates.support_after(row, column + DIM * (column == DIM))
        x, _ = example.minimum_on(support % DIM)
        change = example.value(x) - example.value(example.x)
        assert table[row, column] == pytest.approx(change, rel=0.02, abs=1e-4)


@given(st.integers(0, 10**6))
def test_transfers_are_exact_with_trading_costs_and_concavity(seed):
    example = Example(seed)
    concavity, holdings, rates = 0.3 * np.random.default_rng(seed).random((3, DIM))

    def objective(x):
        return example.value(x) - concavity @ x**2 + rates @ np.abs(x - holdings)

    estimates = example.estimates(concavity=concavity, holdings=holdings, rates=rates)
    for (row, leaving), entering in product(enumerate(estimates.movable % DIM), [1, 3, 4, 6]):
        x = example.x.copy()
        x[[leaving, entering]] = 0.0, x[leaving]
        column = entering + DIM * (x[entering] < 0)
        assert estimates.transfers[row, column] == pytest.approx(
            objective(x) - objective(example.x)
        )


def test_bounds_and_the_limit_forbid_changes():
    lower, upper = np.zeros(DIM), np.ones(DIM)
    lower[2], upper[3] = 0.01, 0.0
    example = Example(0)
    example.x = np.abs(example.x)
    estimates = example.estimates(Box(lower, upper), size=3)
    rows, columns = np.nonzero(np.isfinite(estimates.exchanges))
    assert set(rows) == {0, 2} and set(columns) == {1, 3, 5, 6}  # coordinate 3 has no entry
    assert sorted(estimates.candidates()) == [1, 3, 5]
