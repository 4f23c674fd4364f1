"""Reading the linear structure of an expression tree.

`expand` writes Re(weights @ expression), with entries in row order, as a sum over the tree's
leaves and nonlinear atoms. It goes down from the root: a linear atom with the Jacobian J hands its
argument the weights W J. The weights are a dense or sparse matrix, or a number that stands for
a multiple of the identity, so that a design matrix passes through uncopied.
"""

from collections.abc import Callable, Iterator
from typing import TypeAlias

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices, Matrix, dense
from cvxsimplex.core.errors import InputError
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions import linear_maps
from cvxsimplex.expressions.custom import is_opaque
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.trees import by_class, varying_arguments
from cvxsimplex.expressions.weights import Weights

Predicate: TypeAlias = Callable[[cp.Expression], bool]

_MAX_PROBES = 3000  # evaluations of an atom that has no rule, one for each entry of its argument
_REARRANGING = (
    cx.index, cx.special_index, cx.transpose, cp.reshape, cx.Promote, cp.broadcast_to, cx.Hstack,
    cx.Vstack, cx.Concatenate, cx.diag_mat, cx.diag_vec, cp.upper_tri,
)  # fmt: skip
_LINEAR_IN_ALL_ARGUMENTS = (cx.AddExpression, *_REARRANGING)


WeightedNode: TypeAlias = tuple[cp.Expression, Weights]
_Branches: TypeAlias = list[WeightedNode] | None  # None where a node is not expanded


def constant(expr: cp.Expression) -> Array:
    """The current value of a constant expression, as a dense array."""
    return np.asarray(dense(expr.value))


def selection(sources: Indices, n_sources: int) -> Matrix:
    """The matrix whose row i picks entry sources[i], or nothing where that is out of range."""
    is_in_range = (sources >= 0) & (sources < n_sources)
    row_starts = np.append(0, np.cumsum(is_in_range))
    ones = np.ones(row_starts[-1])
    return sp.csr_array((ones, sources[is_in_range], row_starts), (sources.size, n_sources))


def is_linear(expr: cp.Expression) -> bool:
    """Whether `expr` is affine through and through; to CVXPY, 0 · ‖x‖ is affine too."""
    if expr.is_constant() or not expr.args:
        return True
    if not isinstance(expr, cx.AffAtom) or not all(map(is_linear, expr.args)):
        return False
    if isinstance(expr, cx.DivExpression):
        return expr.args[1].is_constant()
    if len(expr.args) == 1 or isinstance(expr, _LINEAR_IN_ALL_ARGUMENTS):
        return True
    return len(varying_arguments(expr)) == 1 or is_opaque(expr)


def expand(
    expr: cp.Expression, weights: Weights, stop: Predicate | None = None
) -> Iterator[WeightedNode]:
    """Yield each constant, variable, nonlinear atom and `stop` of `expr`, with its weights."""
    stays_whole = expr.is_constant() or (stop is not None and stop(expr))
    branches = None if stays_whole else _rule_for(type(expr))(expr, weights)
    if branches is None:
        yield expr, weights
    else:
        for arg, arg_weights in branches:
            yield from expand(arg, arg_weights, stop)


def through_sum(expr: cp.Expression, weights: Weights) -> Weights:
    """The weights on the first argument's entries, for an atom that sums along `expr.axis`."""
    if expr.size == 1:
        return weights.then(np.ones((1, expr.args[0].size)))
    return weights.then(selection(linear_maps.sum_targets(expr), expr.size).T)


def _unbroadcast(weights: Weights, arg: cp.Expression, atom: cp.Expression) -> Weights:
    if arg.size == atom.size:
        return weights
    return weights.then(selection(linear_maps.broadcast_sources(arg, atom), arg.size))


def _through_addition(atom: cx.AddExpression, weights: Weights) -> _Branches:
    return [(arg, _unbroadcast(weights, arg, atom)) for arg in atom.args]


def _through_quotient(atom: cx.DivExpression, weights: Weights) -> _Branches:
    numerator, denominator = atom.args
    if not denominator.is_constant():
        return None
    divisors = _unpromoted_value(denominator)
    if not divisors.all():
        raise InputError(f"The model divides by zero in {describe(atom)}.")
    return _through_scaling(atom, numerator, 1 / divisors, weights)


def _through_entrywise_product(atom: cp.multiply, weights: Weights) -> _Branches:
    left, right = atom.args
    factor, arg = (right, left) if right.is_constant() else (left, right)
    if not factor.is_constant():
        return None
    factors = _unpromoted_value(factor) * 1.0  # integers become floats
    return _through_scaling(atom, arg, factors, weights)


def _unpromoted_value(factor: cp.Expression) -> Array:
    return constant(factor.args[0] if isinstance(factor, cx.Promote) else factor)


def _through_scaling(
    atom: cp.Expression, arg: cp.Expression, factors: Array, weights: Weights
) -> _Branches:
    if factors.size == 1:
        weights = weights.times(factors.item())
    else:
        weights = weights.then_diagonal(np.broadcast_to(factors, atom.shape).ravel())
    return [(arg, _unbroadcast(weights, arg, atom))]


def _through_matrix_product(atom: cx.MulExpression, weights: Weights) -> _Branches:
    left, right = atom.args
    factor, arg = (right, left) if right.is_constant() else (left, right)
    if not factor.is_constant():
        return None
    if max(left.ndim, right.ndim) > 2:
        return _through_probing(atom, weights)
    matrix = linear_maps.product_matrix(factor, arg, is_on_left=factor is left)
    return None if matrix is None else [(arg, weights.then(matrix))]


def _through_trace(atom: cx.Trace, weights: Weights) -> _Branches:
    if atom.size != 1:
        return _through_probing(atom, weights)
    arg = atom.args[0]
    return [(arg, weights.then(np.eye(arg.shape[-1]).reshape(1, -1)))]


def _through_rearrangement(atom: cx.AffAtom, weights: Weights) -> _Branches:
    sources = linear_maps.rearrangement_sources(atom)  # counted from 1
    if len(atom.args) == 1:
        (arg,) = atom.args
        if np.array_equal(sources, np.arange(1, arg.size + 1)):
            return [(arg, weights)]
        if isinstance(weights.matrix, np.ndarray) and len(weights.matrix) == 1:
            summed = np.zeros((1, arg.size + 1), dtype=weights.matrix.dtype)
            np.add.at(summed[0], sources, weights.matrix[0])
            return [(arg, Weights(weights.scale, summed[:, 1:]))]
    branches = []
    start = 1
    for arg in atom.args:
        branches.append((arg, weights.then(selection(sources - start, arg.size))))
        start += arg.size
    return branches


def _through_probing(atom: cx.AffAtom, weights: Weights) -> _Branches:
    """Read any other linear atom of one varying argument, unless it is opaque."""
    if is_opaque(atom):
        return None
    varying = varying_arguments(atom)
    if len(varying) > 1 or varying[0].size > _MAX_PROBES:
        return None
    (arg,) = varying
    constants = [None if other is arg else constant(other) for other in atom.args]
    return [(arg, weights.then(linear_maps.probed_matrix(atom, arg, constants)))]


# From an atom and its weights to the arguments that it is linear in, and theirs.
_RULES: dict[type, Callable[[cp.Expression, Weights], _Branches]] = {
    **dict.fromkeys(_REARRANGING, _through_rearrangement),
    cx.Promote: lambda atom, weights: [(atom.args[0], weights.then(np.ones((atom.size, 1))))],
    cx.NegExpression: lambda atom, weights: [(atom.args[0], weights.times(-1))],
    cx.Wrap: lambda atom, weights: [(atom.args[0], weights)],
    cp.real: lambda atom, weights: [(atom.args[0], weights.real())],
    cp.imag: lambda atom, weights: [(atom.args[0], weights.real().times(-1j))],
    cp.conj: lambda atom, weights: [(atom.args[0], weights.conjugate())],
    cx.Sum: lambda atom, weights: [(atom.args[0], through_sum(atom, weights))],
    cx.AddExpression: _through_addition,
    cx.DivExpression: _through_quotient,
    cp.multiply: _through_entrywise_product,
    cx.MulExpression: _through_matrix_product,
    cx.Trace: _through_trace,
    cx.AffAtom: _through_probing,
}
_rule_for = by_class(_RULES, lambda node, weights: None)
