"""The Hessian of a quadratic loss on vectors, built only where a solver asks for it."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices, Matrix, dense, is_mostly_filled
from cvxsimplex.core.operators import Design
from cvxsimplex.core.quadratic import Form, LeastSquares, Quadratic, Term

FEW_COLUMNS = 256  # up to here, the whole Gram matrix of a tall design is the cheaper way
NEAR = 1e-3  # a column this close to y, in squared distance over ‖y‖², signals a shared offset


def diagonal(loss: Quadratic, dim: int) -> Array:
    total = np.full(dim, 2.0) * loss.ridge
    for weight, term in loss.terms:
        own = term.matrix.diagonal() if isinstance(term, Form) else term.design.squared_norms
        total += (2 * weight) * own
    return total


def whole(loss: Quadratic, dim: int) -> Array:
    return Hessian(loss).extend(np.arange(dim))


def rows(loss: Quadratic, chosen: Array, dim: int) -> Array:
    block = np.zeros((chosen.size, dim))
    block[np.arange(chosen.size), chosen] = np.broadcast_to(2 * loss.ridge, dim)[chosen]
    for weight, term in loss.terms:
        if isinstance(term, Form):
            block += (2 * weight) * dense(term.matrix[chosen])
        else:
            block += (2 * weight) * dense(term.design.matrix[:, chosen].T @ term.design.matrix)
    return block


def largest_rank(loss: Quadratic) -> float:
    if np.any(loss.ridge) or any(isinstance(term, Form) for _, term in loss.terms):
        return np.inf
    return sum(term.target.size for _, term in loss.terms if isinstance(term, LeastSquares))


def prepare(loss: Quadratic, total: float) -> Quadratic:
    """The same loss on the simplex's plane, in the form that is most accurate and fastest."""
    return compress(centred(loss, total), FEW_COLUMNS)


def centred(loss: Quadratic, total: float) -> Quadratic:
    """The same loss on the simplex's plane, without an offset that its columns and target share."""
    return replace(loss, terms=tuple((w, _centred(term, total)) for w, term in loss.terms))


def compress(loss: Quadratic, max_columns: int) -> Quadratic:
    """Replace tall designs of up to `max_columns` columns by their Gram matrices."""
    terms = tuple(
        (w, term.as_form if isinstance(term, LeastSquares) and _tall(term, max_columns) else term)
        for w, term in loss.terms
    )
    return replace(loss, terms=terms)


def _tall(term: LeastSquares, max_columns: int) -> bool:
    matrix = term.design.matrix  # the size of a sparse one is its number of stored entries
    return matrix.shape[1] <= max_columns and 2 * matrix.size >= matrix.shape[1] ** 2


def _centred(term: Term, total: float) -> Term:
    if isinstance(term, Form) or not is_mostly_filled(term.design.matrix):
        return term
    tall, target = _tall(term, FEW_COLUMNS), term.target
    squares = term.as_form.matrix.diagonal() if tall else term.design.squared_norms
    if not shares_offset(total * total * squares, total * term.gradient_at_zero, target @ target):
        return term
    # On the plane Xβ − y = (X − y1ᵀ/total)β, whose Gram matrix has no cancellation.
    return LeastSquares(Design(dense(term.design.matrix) - target[:, None] / total), 0 * target)


def shares_offset(squares: Array, slopes: Array, target_square: float) -> bool:
    """Whether some column, with these ‖x‖² and −2xᵀy, is far nearer to y than y is to zero."""
    return bool((squares + slopes).min() < (NEAR - 1) * target_square)


def shared_offset(X: Array) -> Array | None:
    """The mean column, if it dwarfs the differences between columns and so would drown them."""
    centre, squares = X.mean(axis=1), Design(X).squared_norms
    return centre if squares.mean() < (1 + NEAR) * (centre @ centre) else None


class Hessian:
    """Rows of the Hessian for a growing list of columns, which may repeat."""

    def __init__(self, loss: Quadratic) -> None:
        self.columns = np.empty(0, dtype=np.intp)
        self._loss, self._has_ridge = loss, bool(np.any(loss.ridge))
        self._kept: list[Matrix] = [None] * len(loss.terms)

    def extend(self, new: Array) -> Array:
        """Append `new` to the columns, and return the block of their rows and all the columns."""
        self.columns = np.concatenate([self.columns, new])
        block = np.zeros((new.size, self.columns.size))
        for position, (weight, term) in enumerate(self._loss.terms):
            if isinstance(term, Form):
                rows = term.matrix[new]
                self._keep(position, rows)
                part = rows[:, self.columns]
            else:
                rows = term.design.matrix[:, new].T
                part = rows @ self._keep(position, rows).T
            block += (2 * weight) * dense(part)
        if self._has_ridge:
            add_on_equal(block, new, self.columns, 2 * self._loss.ridge)
        return block

    def times(self, weights: Array, dim: int) -> Array:
        """The product of the Hessian with the vector that has these weights on the columns."""
        total = np.zeros(dim)
        if self._has_ridge:
            total += np.bincount(self.columns, weights, dim) * (2 * self._loss.ridge)
        for (weight, term), kept in zip(self._loss.terms, self._kept):
            part = (weights * (2 * weight)) @ kept[: weights.size]
            total += part if isinstance(term, Form) else term.operator.adjoint(part)
        return total

    def _keep(self, position: int, rows: Matrix) -> Matrix:
        kept, end = self._kept[position], self.columns.size
        start = end - rows.shape[0]
        if sp.issparse(rows):
            self._kept[position] = rows if kept is None else sp.vstack([kept, rows], format="csr")
            return self._kept[position]
        if kept is None or len(kept) < end:
            self._kept[position] = np.empty((4 * end, rows.shape[1]))  # untouched pages are free
            if kept is not None:
                self._kept[position][:start] = kept[:start]
        self._kept[position][start:end] = rows
        return self._kept[position][:end]


def add_on_equal(block: Array, rows: Array, columns: Array, entries: Array | float) -> None:
    """Add to `block` the part of the diagonal matrix of `entries` on these rows and columns."""
    i, j = np.nonzero(rows[:, None] == columns)
    block[i, j] += entries[rows[i]] if isinstance(entries, np.ndarray) and entries.ndim else entries


class CachedRows:
    """The Hessian's diagonal, and those of its rows that have been asked for."""

    _MAX_ENTRIES = 20_000_000  # past this, the rows that were kept are dropped

    def __init__(self, loss: Quadratic, dim: int) -> None:
        self.diagonal = diagonal(loss, dim)
        self._loss = loss
        self._rows: dict[int, Array] = {}

    def rows(self, chosen: Indices) -> Array:
        dim = self.diagonal.size
        wanted = chosen.tolist()
        if missing := [j for j in wanted if j not in self._rows]:
            if len(self._rows) * dim > self._MAX_ENTRIES:
                self._rows = {}
                missing = wanted
            self._rows |= zip(missing, rows(self._loss, np.array(missing), dim))
        return np.array([self._rows[j] for j in wanted]).reshape(-1, dim)
