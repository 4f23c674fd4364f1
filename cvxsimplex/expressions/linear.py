"""Reading the linear structure of an expression tree.

`expand` writes Re(weights @ expression), with entries in row order, as a sum over the tree's
leaves and nonlinear atoms. The weights are a dense or sparse matrix, or a number that stands for
a multiple of the identity, so that a design matrix passes through uncopied.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix, dense
from cvxsimplex.core.errors import Declined, InputError
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.describe import describe

_REARRANGING = (
    cx.index, cx.special_index, cx.transpose, cp.reshape, cx.Promote, cp.broadcast_to, cx.Hstack,
    cx.Vstack, cx.Concatenate, cx.diag_mat, cx.diag_vec, cp.upper_tri,
)  # fmt: skip
_MAX_PROBES = 3000
_MAX_FILL = 1e8


@dataclass(frozen=True)
class Weights:
    """scale · matrix, where a matrix of None is the identity."""

    scale: Any = 1.0
    matrix: Matrix = None

    def times(self, factor: Any) -> "Weights":
        return Weights(self.scale * factor, self.matrix)

    def then(self, jacobian: Matrix) -> "Weights":
        if self.matrix is None:
            return Weights(self.scale, jacobian)
        fill = self.matrix.size * jacobian.size / jacobian.shape[0]
        entries = min(fill, self.matrix.shape[0] * jacobian.shape[1])
        if entries > max(_MAX_FILL, self.matrix.size, jacobian.size):
            raise Declined("a product of matrices in the model is too large to form")
        return Weights(self.scale, self.matrix @ jacobian)

    def then_diagonal(self, entries: Array) -> "Weights":
        if isinstance(self.matrix, np.ndarray):
            return Weights(self.scale, self.matrix * entries)
        return self.then(sp.diags_array(entries, format="csr"))

    def real(self) -> "Weights":
        if not np.iscomplexobj(self.matrix):
            return Weights(self.scale.real, self.matrix)
        return Weights(1.0, (self.scale * self.matrix).real.copy())

    def conjugate(self) -> "Weights":
        return Weights(np.conj(self.scale), None if self.matrix is None else self.matrix.conj())

    def of(self, vector: Array) -> Array:
        return self.scale * (vector if self.matrix is None else self.matrix @ vector)

    def full(self, size: int) -> Matrix:
        matrix = sp.eye_array(size, format="csr") if self.matrix is None else self.matrix
        return matrix if self.scale == 1 else self.scale * matrix

    def row(self) -> Array:
        """The weights of a scalar expression, as a vector."""
        return self.scale * (np.ones(1) if self.matrix is None else dense(self.matrix)[0])


def constant(expr: cp.Expression) -> Array:
    """The current value of a constant expression, as a dense array."""
    return np.asarray(dense(expr.value))


def is_linear(expr: cp.Expression) -> bool:
    """Whether `expr` is affine through and through; to CVXPY, 0 · ‖x‖ is affine too."""
    if expr.is_constant() or not expr.args:
        return True
    if not isinstance(expr, cx.AffAtom) or not all(map(is_linear, expr.args)):
        return False
    varying = [not arg.is_constant() for arg in expr.args]
    if isinstance(expr, cx.DivExpression):
        return not varying[1]
    is_sum = isinstance(expr, (cx.AddExpression, *_REARRANGING)) or hasattr(expr, "is_opaque")
    return is_sum or sum(varying) == 1


def expand(
    expr: cp.Expression, weights: Weights, stop: Callable[[cp.Expression], bool] | None = None
) -> Iterator[tuple[cp.Expression, Weights]]:
    """Yield each constant, variable, nonlinear atom and `stop` of `expr`, with its weights."""
    branches = None if expr.is_constant() or stop and stop(expr) else _branches(expr, weights)
    if branches is None:
        yield expr, weights
    else:
        for arg, own in branches:
            yield from expand(arg, own, stop)


def _branches(expr: Any, weights: Weights) -> list[tuple[cp.Expression, Weights]] | None:
    if not isinstance(expr, cx.AffAtom) or getattr(expr, "is_opaque", False):
        return None
    args = expr.args
    if isinstance(expr, cx.AddExpression):
        return [(arg, _unbroadcast(weights, arg, expr)) for arg in args]
    if isinstance(expr, cx.NegExpression):
        return [(args[0], weights.times(-1))]
    if isinstance(expr, cx.MulExpression | cx.DivExpression):
        return _through_product(expr, weights)
    if isinstance(expr, cx.Wrap):
        return [(args[0], weights)]
    if isinstance(expr, cp.real | cp.imag):
        return [(args[0], weights.real().times(1 if isinstance(expr, cp.real) else -1j))]
    if isinstance(expr, cp.conj):
        return [(args[0], weights.conjugate())]
    if isinstance(expr, cx.Sum):
        return [(args[0], through_sum(expr, weights))]
    if isinstance(expr, cx.Trace) and expr.size == 1:
        return [(args[0], weights.then(np.eye(args[0].shape[-1]).reshape(1, -1)))]
    if isinstance(expr, _REARRANGING):
        return _through_rearrangement(expr, weights)
    return _through_probing(expr, weights)


def selection(sources: Array, n_sources: int) -> Matrix:
    """The matrix whose row i picks entry sources[i], or nothing where that is out of range."""
    kept = (sources >= 0) & (sources < n_sources)
    starts = np.append(0, np.cumsum(kept))
    return sp.csr_array((np.ones(starts[-1]), sources[kept], starts), (sources.size, n_sources))


def _unbroadcast(weights: Weights, arg: cp.Expression, expr: cp.Expression) -> Weights:
    if arg.size == expr.size:
        return weights
    sources = np.broadcast_to(np.arange(arg.size).reshape(arg.shape), expr.shape)
    return weights.then(selection(sources.ravel(), arg.size))


def through_sum(expr: Any, weights: Weights) -> Weights:
    """The weights on the first argument's entries, for an atom that sums along `expr.axis`."""
    arg = expr.args[0]
    if expr.size == 1:
        return weights.then(np.ones((1, arg.size)))
    axes = np.atleast_1d(expr.axis) % arg.ndim
    kept = [1 if axis in axes else length for axis, length in enumerate(arg.shape)]
    targets = np.broadcast_to(np.arange(expr.size).reshape(kept), arg.shape)
    return weights.then(selection(targets.ravel(), expr.size).T)


def _through_product(expr: Any, weights: Weights) -> list[tuple[cp.Expression, Weights]] | None:
    left, right = expr.args
    dividing = isinstance(expr, cx.DivExpression)
    if not (right.is_constant() or left.is_constant() and not dividing):
        return None
    factor, arg = (right, left) if right.is_constant() else (left, right)
    if dividing or isinstance(expr, cp.multiply):
        value = constant(factor.args[0] if isinstance(factor, cx.Promote) else factor)
        if dividing and not value.all():
            raise InputError(f"The model divides by zero in {describe(expr)}.")
        value = 1 / value if dividing else value * 1.0
        if value.size == 1:
            weights = weights.times(value.item())
        else:
            weights = weights.then_diagonal(np.broadcast_to(value, expr.shape).ravel())
        return [(arg, _unbroadcast(weights, arg, expr))]
    if max(left.ndim, right.ndim) > 2:
        return _through_probing(expr, weights)
    matrix = factor.value if factor is left else factor.value.T
    matrix = dense(matrix).reshape(1, -1) if matrix.ndim == 1 else matrix
    if (copies := arg.size // matrix.shape[1]) > 1:
        if copies * matrix.size > _MAX_FILL:
            return None
        pair = (matrix, sp.eye_array(copies))
        matrix = sp.kron(*(pair if factor is left else pair[::-1]), format="csr")
    return [(arg, weights.then(matrix))]


def _through_rearrangement(expr: Any, weights: Weights) -> list[tuple[cp.Expression, Weights]]:
    """Find where each entry comes from, by applying the atom to the entries' numbers."""
    if isinstance(expr, cx.Promote):
        return [(expr.args[0], weights.then(np.ones((expr.size, 1))))]
    starts = list(accumulate((arg.size for arg in expr.args), initial=1))
    numbers = [
        s + np.arange(a.size, dtype=float).reshape(a.shape) for s, a in zip(starts, expr.args)
    ]
    sources = np.asarray(dense(expr.numeric(numbers))).astype(np.intp).ravel()
    if len(numbers) == 1 and np.array_equal(sources, numbers[0].ravel()):
        return [(expr.args[0], weights)]
    if len(numbers) == 1 and isinstance(weights.matrix, np.ndarray) and len(weights.matrix) == 1:
        summed = np.zeros((1, starts[-1]), dtype=weights.matrix.dtype)
        np.add.at(summed[0], sources, weights.matrix[0])
        return [(expr.args[0], Weights(weights.scale, summed[:, 1:]))]
    return [(a, weights.then(selection(sources - s, a.size))) for s, a in zip(starts, expr.args)]


def _through_probing(expr: Any, weights: Weights) -> list[tuple[cp.Expression, Weights]] | None:
    """Read any other linear atom of one argument from its values on unit vectors."""
    varying = [arg for arg in expr.args if not arg.is_constant()]
    if len(varying) > 1 or varying[0].size > _MAX_PROBES:
        return None
    (arg,) = varying
    values = [None if other is arg else constant(other) for other in expr.args]
    columns = [
        np.ravel(expr.numeric([unit.reshape(arg.shape) if v is None else v for v in values]))
        for unit in np.eye(arg.size)
    ]
    return [(arg, weights.then(sp.csr_array(np.transpose(columns))))]
