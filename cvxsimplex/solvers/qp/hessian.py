"""The Hessian of a quadratic loss on vectors, built only where a solver asks for it.

    H = 2 diag(ridge) + 2 Σ weight · M,   with M = XᵀX for least squares, or a `Form`'s matrix

Where the columns of X and the target y share a large offset, XᵀX holds little but that offset. On
the simplex's plane Xβ − y = (X − y1ᵀ/total) β, and that *centred* design has no such cancellation.
"""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import (
    Array,
    Coefficients,
    Indices,
    Matrix,
    SparseMatrix,
    dense,
    entries_at,
    is_mostly_filled,
)
from cvxsimplex.core.operators import Design
from cvxsimplex.core.quadratic import Form, LeastSquares, Quadratic, Term

FEW_COLUMNS = 256  # up to here, the whole Gram matrix of a tall design is the cheaper way
NEAR = 1e-3  # a column this close to y, in squared distance over ‖y‖², signals a shared offset

_STORAGE_GROWTH = 4  # times the rows that are needed; pages that are not touched cost nothing
_MAX_CACHED_ENTRIES = 20_000_000  # past this, `CachedRows` drops the rows that it kept


def diagonal(loss: Quadratic, dim: int) -> Array:
    total = np.full(dim, 2.0) * loss.ridge
    for weight, term in loss.terms:
        of_term = term.matrix.diagonal() if isinstance(term, Form) else term.design.squared_norms
        total += (2 * weight) * of_term
    return total


def whole(loss: Quadratic, dim: int) -> Array:
    return Hessian(loss).extend(np.arange(dim))


def rows(loss: Quadratic, chosen: Indices, dim: int) -> Array:
    block = np.zeros((chosen.size, dim))
    block[np.arange(chosen.size), chosen] = np.broadcast_to(2 * loss.ridge, dim)[chosen]
    for weight, term in loss.terms:
        if isinstance(term, Form):
            block += (2 * weight) * dense(term.matrix[chosen])
        else:
            X = term.design.matrix
            block += (2 * weight) * _dense_product(X[:, chosen].T, X)
    return block


def largest_rank(loss: Quadratic) -> float:
    """A bound on the Hessian's rank: the number of squared residuals, if the loss has no more."""
    if np.any(loss.ridge) or any(isinstance(term, Form) for _, term in loss.terms):
        return np.inf
    return sum(term.target.size for _, term in loss.terms if isinstance(term, LeastSquares))


def prepare(loss: Quadratic, total: float) -> Quadratic:
    """The same loss on the simplex's plane, in the form that is most accurate and fastest."""
    return compress(centred(loss, total), FEW_COLUMNS)


def centred(loss: Quadratic, total: float) -> Quadratic:
    """The same loss on the simplex's plane, without an offset that its columns and target share."""
    terms = tuple((weight, _centred(term, total)) for weight, term in loss.terms)
    return replace(loss, terms=terms)


def compress(loss: Quadratic, max_columns: int) -> Quadratic:
    """Replace tall designs of up to `max_columns` columns by their Gram matrices."""
    terms = tuple((weight, _compressed(term, max_columns)) for weight, term in loss.terms)
    return replace(loss, terms=terms)


def shared_offset(X: Array) -> Array | None:
    """The mean column, if it dwarfs the differences between columns and so would drown them."""
    mean_column = X.mean(axis=1)
    mean_square = Design(X).squared_norms.mean()
    return mean_column if mean_square < (1 + NEAR) * (mean_column @ mean_column) else None


def _compressed(term: Term, max_columns: int) -> Term:
    if isinstance(term, LeastSquares) and _is_tall(term, max_columns):
        return term.as_form
    return term


def _is_tall(term: LeastSquares, max_columns: int) -> bool:
    """Whether it has few columns, and its Gram matrix at most twice the entries that it stores."""
    X = term.design.matrix
    n_columns = X.shape[1]
    return n_columns <= max_columns and 2 * X.size >= n_columns**2


def _centred(term: Term, total: float) -> Term:
    if isinstance(term, Form) or not is_mostly_filled(term.design.matrix):
        return term
    if not _shares_offset(term, total):
        return term
    X = dense(term.design.matrix) - term.target[:, None] / total
    return LeastSquares(Design(X), 0 * term.target)


def _shares_offset(term: LeastSquares, total: float) -> bool:
    """Whether the fit at some vertex is far nearer to y than y is to zero."""
    if _is_tall(term, FEW_COLUMNS):
        squared_norms = term.as_form.matrix.diagonal()  # that matrix is needed anyway
    else:
        squared_norms = term.design.squared_norms
    changes_from_zero = total * total * squared_norms + total * term.gradient_at_zero
    return bool(changes_from_zero.min() < (NEAR - 1) * (term.target @ term.target))


def _dense_product(left: Matrix, right: Matrix) -> Array:
    return dense(left @ right)


def add_on_equal(block: Array, rows: Indices, columns: Indices, entries: Coefficients) -> None:
    """Add to `block` the part of the diagonal matrix of `entries` on these rows and columns."""
    i, j = np.nonzero(rows[:, None] == columns)
    block[i, j] += entries_at(entries, rows[i])


class _RowStack:
    """A dense or sparse matrix that grows by rows."""

    def __init__(self) -> None:
        self._dense: Array | None = None
        self._sparse: SparseMatrix | None = None
        self._n_rows = 0

    @property
    def matrix(self) -> Matrix:
        if self._dense is not None:
            return self._dense[: self._n_rows]
        assert self._sparse is not None
        return self._sparse

    def append(self, new: Matrix) -> None:
        start = self._n_rows
        self._n_rows += new.shape[0]
        if isinstance(new, np.ndarray):
            self._reserve(start, new.shape[1])[start : self._n_rows] = new
        elif self._sparse is None:
            self._sparse = new
        else:
            self._sparse = sp.vstack([self._sparse, new], format="csr")

    def _reserve(self, n_filled: int, n_columns: int) -> Array:
        if self._dense is None or len(self._dense) < self._n_rows:
            larger = np.empty((_STORAGE_GROWTH * self._n_rows, n_columns))
            if self._dense is not None:
                larger[:n_filled] = self._dense[:n_filled]
            self._dense = larger
        return self._dense


class Hessian:
    """Rows of the Hessian for a growing list of columns, which may repeat.

    For each term it keeps those columns of the design or of the form's matrix, as rows.
    """

    def __init__(self, loss: Quadratic) -> None:
        self.columns: Indices = np.empty(0, dtype=np.intp)
        self._loss = loss
        self._has_ridge = bool(np.any(loss.ridge))
        self._stacks = [_RowStack() for _ in loss.terms]

    def extend(self, new: Indices) -> Array:
        """Append `new` to the columns, and return the block of their rows and all the columns."""
        self.columns = np.concatenate([self.columns, new])
        block = np.zeros((new.size, self.columns.size))
        for (weight, term), stack in zip(self._loss.terms, self._stacks):
            if isinstance(term, Form):
                new_rows = term.matrix[new]
                stack.append(new_rows)
                of_term = dense(new_rows[:, self.columns])
            else:
                new_rows = term.design.matrix[:, new].T
                stack.append(new_rows)
                of_term = _dense_product(new_rows, stack.matrix.T)
            block += (2 * weight) * of_term
        if self._has_ridge:
            add_on_equal(block, new, self.columns, 2 * self._loss.ridge)
        return block

    def times(self, weights: Array, dim: int) -> Array:
        """The product of the Hessian with the vector that has these weights on the columns."""
        product = np.zeros(dim)
        if self._has_ridge:
            product += np.bincount(self.columns, weights, dim) * (2 * self._loss.ridge)
        for (weight, term), stack in zip(self._loss.terms, self._stacks):
            combination = (weights * (2 * weight)) @ stack.matrix
            product += combination if isinstance(term, Form) else term.operator.adjoint(combination)
        return product


class CachedRows:
    """The Hessian's diagonal, and those of its rows that have been asked for."""

    def __init__(self, loss: Quadratic, dim: int) -> None:
        self.diagonal = diagonal(loss, dim)
        self._loss = loss
        self._rows: dict[int, Array] = {}

    def rows(self, chosen: Indices) -> Array:
        dim = self.diagonal.size
        wanted = chosen.tolist()
        if missing := [j for j in wanted if j not in self._rows]:
            if len(self._rows) * dim > _MAX_CACHED_ENTRIES:
                self._rows = {}
                missing = wanted
            self._rows |= zip(missing, rows(self._loss, np.array(missing), dim))
        return np.array([self._rows[j] for j in wanted]).reshape(len(wanted), dim)
