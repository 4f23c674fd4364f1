"""A `Problem` as a `SaddleProgramme`, and the way back.

The rows are the loss's terms, the linear rows, and last the simplex's sum. The columns are:

- A *segment* for each entry of x, measured from its `base`. Where |x − holding| has a kink, the
  base is the holding. The entry's own segment then goes down from there, and a second one goes up.
  At a solution at most one of the two is in use, so a diagonal Hessian stays diagonal.
- A free *level* t for each `LargestSum`, which is min over t of weight · (count · t + Σ (u − t)₊).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from cvxsimplex.core.arrays import (
    Array,
    Coefficients,
    Matrix,
    dense,
    entries_at,
    is_diagonal,
    is_large_and_sparse,
)
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.losses import Loss
from cvxsimplex.core.piecewise import Hinges, Piecewise, PiecewiseTerm
from cvxsimplex.core.problem import Problem, Trading
from cvxsimplex.core.quadratic import Form, LeastSquares, Quadratic
from cvxsimplex.core.solution import Multipliers
from cvxsimplex.solvers.saddle.programme import SaddleProgramme

_MAX_ENTRIES = 3e7  # of the dense matrices A and H
_SUM_ROUNDING = 1e-13  # of the total; a sum that is nearer is left, so that entries stay on caps
_LONG_CHAIN = 100  # rows
_LEAST_DIM = 400  # up to here, an active set is fast whatever its support
_FEW_ROWS = 1 / 8  # of the columns


@dataclass(frozen=True, eq=False)
class _Rows:
    """Rows of the programme in the entries of x, and in |x − holdings| if there are `trades`."""

    matrix: Matrix
    offset: Coefficients
    lower: Coefficients
    upper: Coefficients
    softness: Coefficients = 0.0
    trades: Array | None = None
    cost_of_level: float | None = None


def why_too_large(problem: Problem) -> str | None:
    """The reason to leave a problem to a sparse solver, if there is one."""
    blocks, quadratic = _loss_rows(problem)
    matrices = [block.matrix for block in blocks]
    matrices += [term.matrix for _, term in _forms(quadratic) if not is_diagonal(term.matrix)]
    rows = problem.linear_constraints.rows
    n_entries = sum(matrix.shape[0] for matrix in [*matrices, rows]) * problem.domain.dim
    n_stored = sum(matrix.size for matrix in matrices) + int(np.count_nonzero(rows))
    if n_entries > _MAX_ENTRIES or is_large_and_sparse(n_entries, n_stored):
        return "its matrices are too large, or too sparse, for the dense interior-point method"
    if _is_chained(rows) and quadratic.is_linear and not any(np.any(b.softness) for b in blocks):
        return "it is a linear programme with chained variables, which suits a sparse solver"
    return None


def _is_chained(rows: Array) -> bool:
    """Whether there are many rows, tied to their neighbours by variables, as drawdowns are."""
    if len(rows) < _LONG_CHAIN:
        return False
    n_links = np.count_nonzero(np.count_nonzero(rows, axis=0) == 2)
    return bool(2 * n_links >= len(rows))


def has_cheap_dense_steps(problem: Problem) -> bool:
    """Whether a quadratic problem is large, and diagonal but for a few rows, like factors."""
    dim = problem.domain.dim
    if dim <= _LEAST_DIM:
        return False
    forms = _forms(smooth_part(problem.loss))
    return count_rows(problem) <= _FEW_ROWS * dim and all(is_diagonal(f.matrix) for _, f in forms)


def count_rows(problem: Problem) -> int:
    """Those of a quadratic problem's constraints and of its squared residuals."""
    terms = (term for _, term in smooth_part(problem.loss).terms)
    n_residuals = sum(term.target.size for term in terms if isinstance(term, LeastSquares))
    return len(problem.linear_constraints.rows) + n_residuals


class SaddleForm:
    """The programme is not yet scaled, and leaves out the loss's linear term.

    Attributes:
        resting: For each column the bound at which x is nearest to zero, or NaN if none is.
        owner: For each segment, its entry of x.
        limits: For each constraint's row the size of its right-hand side, before or after the move
            to the base; zero for the loss's rows.
    """

    def __init__(self, problem: Problem) -> None:
        self._dim = dim = problem.domain.dim
        self._constraints = constraints = problem.linear_constraints
        self._is_on_simplex = isinstance(problem.domain, SimplexDomain)
        self._total = problem.domain.total
        trading = problem.trading
        self._lay_out_segments(trading)
        of_loss, quadratic = _loss_rows(problem)
        blocks = [*of_loss, *self._constraint_rows(problem)]
        sizes = [block.matrix.shape[0] for block in blocks]

        def of_rows(name: str) -> Array:
            parts = (np.broadcast_to(getattr(b, name), size) for b, size in zip(blocks, sizes))
            return np.concatenate([np.empty(0), *parts])

        level_costs = [block.cost_of_level for block in blocks if block.cost_of_level is not None]
        free = np.full(len(level_costs), np.inf)
        A, at_base = self._matrix(blocks, len(level_costs))
        offsets = of_rows("offset")
        H, diagonal, gradient = _derivatives(quadratic, self._base)
        costs = gradient[self.owner]
        if trading is not None:
            costs += self._signs * trading.rates[self.owner]
        if H is not None and A.shape[1] > dim:
            H = np.pad(H[self.owner][:, self.owner], (0, free.size))
        self.programme = SaddleProgramme(
            A,
            H,
            constant=np.concatenate([costs, level_costs, -offsets - at_base]),
            diagonal=np.concatenate(
                [diagonal[self.owner], np.zeros(free.size), of_rows("softness")]
            ),
            lower=np.concatenate([self._lower, -free, of_rows("lower")]),
            upper=np.concatenate([self._upper, free, of_rows("upper")]),
        )
        self.resting = np.append(self._resting(), np.full(free.size, np.nan))
        self.n_constraints = len(constraints.rows) + self._is_on_simplex
        self.is_constraint = np.arange(len(A)) >= len(A) - self.n_constraints
        self.limits = self.is_constraint * np.maximum(np.abs(offsets), np.abs(offsets + at_base))

    def in_columns(self, linear: Coefficients) -> Array:
        """A linear term in x as one in v, up to a constant."""
        term = np.zeros(self.programme.constant.size)
        term[: self.owner.size] = entries_at(linear, self.owner)
        return term

    def point(self, v: Array) -> Array:
        segments = v[: self.owner.size]
        x = self._base + np.bincount(self.owner, segments, self._dim)
        x = np.clip(x, *self._constraints.bounds)
        if self._is_on_simplex and abs(x.sum() - self._total) > _SUM_ROUNDING * self._total:
            x *= self._total / x.sum()
        return x

    def multipliers(self, v: Array, F: Array) -> Multipliers:
        """From a solution and its residual, which is the reduced gradient."""
        programme = self.programme
        of_lower = np.where(v == programme.lower, F.clip(min=0), 0.0)[: self._dim]
        of_upper = np.where(v == programme.upper, F.clip(max=0), 0.0)[: self.owner.size]
        of_upper[self.owner[self._dim :]] = of_upper[self._dim :]
        of_rows = v[programme.n_columns :][self.is_constraint]
        of_total = of_rows[-1] if self._is_on_simplex else 0.0
        n_rows = len(self._constraints.rows)
        of_bounds = of_lower + of_upper[: self._dim]
        derivatives = v[programme.n_columns :][~self.is_constraint]
        return Multipliers(of_total, of_bounds, of_rows[:n_rows], derivatives=derivatives)

    def _lay_out_segments(self, trading: Trading | None) -> None:
        lower = self._constraints.lower
        upper = self._constraints.upper
        self._base = np.zeros(self._dim)
        self._holdings = np.zeros(self._dim)
        split = np.empty(0, dtype=np.intp)
        if trading is not None:
            self._holdings = holdings = trading.holdings
            is_traded = (trading.rates > 0) | trading.rows.any(axis=0)
            self._base = np.where(is_traded, np.clip(holdings, lower, upper), 0.0)
            split = np.flatnonzero(is_traded & (holdings > lower) & (holdings < upper))
        self.owner = np.append(np.arange(self._dim), split)
        self._lower = np.append(lower - self._base, np.zeros(split.size))
        self._upper = (upper - self._base)[self.owner]
        self._upper[split] = 0.0
        # The derivative of |x − holding| along each segment.
        self._signs = np.append(np.where(self._holdings > lower, -1.0, 1.0), np.ones(split.size))

    def _resting(self) -> Array:
        nearest = np.clip(-self._base[self.owner], self._lower, self._upper)
        return np.where((nearest == self._lower) | (nearest == self._upper), nearest, np.nan)

    def _constraint_rows(self, problem: Problem) -> Iterator[_Rows]:
        constraints = self._constraints
        trades = None if problem.trading is None else problem.trading.rows
        lower = np.where(constraints.is_equality, -np.inf, 0.0)
        yield _Rows(constraints.rows, -constraints.row_upper, lower, np.inf, trades=trades)
        if self._is_on_simplex:
            yield _Rows(np.ones((1, self._dim)), -problem.domain.total, -np.inf, np.inf)

    def _matrix(self, blocks: list[_Rows], n_levels: int) -> tuple[Array, Array]:
        """A, with contiguous columns, and the rows' values at the base without their offsets."""
        dim = self._dim
        n_segments = self.owner.size
        n_rows = sum(block.matrix.shape[0] for block in blocks)
        A = np.zeros((n_rows, n_segments + n_levels), order="F")
        at_base = np.zeros(n_rows)
        level = n_segments
        rows = slice(0, 0)
        for block in blocks:
            rows = slice(rows.stop, rows.stop + block.matrix.shape[0])
            A[rows, :dim] = dense(block.matrix)
            A[rows, dim:n_segments] = A[rows, self.owner[dim:]]
            if self._base.any():
                at_base[rows] = block.matrix @ self._base
            if block.trades is not None:
                A[rows, :n_segments] += self._signs * block.trades[:, self.owner]
                at_base[rows] += block.trades @ np.abs(self._base - self._holdings)
            if block.cost_of_level is not None:
                A[rows, level] = -1.0
                level += 1
        return A, at_base


def smooth_part(loss: Loss) -> Quadratic:
    return loss.rest if isinstance(loss, Piecewise) else cast(Quadratic, loss)


def _loss_rows(problem: Problem) -> tuple[list[_Rows], Quadratic]:
    """The loss as rows, and the rest of it without its linear term."""
    loss = problem.loss
    blocks = [_rows_of(term) for term in loss.terms] if isinstance(loss, Piecewise) else []
    quadratic = smooth_part(loss)
    for weight, term in quadratic.terms:
        if isinstance(term, LeastSquares) and weight > 0:
            softness = 1 / (2 * weight)
            blocks.append(_Rows(term.design.matrix, -term.target, -np.inf, np.inf, softness))
    return blocks, Quadratic(tuple(_forms(quadratic)), quadratic.ridge)


def _forms(quadratic: Quadratic) -> list[tuple[float, Form]]:
    return [(weight, term) for weight, term in quadratic.terms if isinstance(term, Form)]


def _rows_of(term: PiecewiseTerm) -> _Rows:
    if isinstance(term, Hinges):
        return _Rows(term.design.matrix, term.offset, term.lower, term.upper, term.softness)
    upper = term.weight if term.count > 1 else np.inf  # a bound that the sum implies would stall it
    return _Rows(
        term.design.matrix, term.offset, 0.0, upper, cost_of_level=term.weight * term.count
    )


def _derivatives(quadratic: Quadratic, x: Array) -> tuple[Array | None, Array, Array]:
    """The Hessian as H + diag d, with H None if it is diagonal; and the gradient at x."""
    H = None
    diagonal = np.full(x.size, 2.0) * quadratic.ridge
    for weight, term in _forms(quadratic):
        if is_diagonal(term.matrix):
            diagonal += 2 * weight * term.matrix.diagonal()
        else:
            H = 2 * weight * dense(term.matrix) + (0.0 if H is None else H)
    return H, diagonal, quadratic.gradient(x)
