"""An objective as a sum of terms, with every spelling of a quadratic made the same."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.linalg
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix, dense
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.linear import Weights, constant, expand, is_linear, through_sum

_SURELY_SYMMETRIC = 1e-4  # a diagonal entry beside which that tolerance, 1e-8, is negligible


@dataclass(frozen=True)
class Summand:
    """Re Σ weights · atom, over the atom's entries in row order."""

    atom: cp.Expression
    weights: Array


@dataclass(frozen=True)
class Squares(Summand):
    """Σ weights · |argument|², for an affine argument; one weight may stand for all."""

    argument: cp.Expression


@dataclass(frozen=True)
class QuadraticForm(Summand):
    """weights[0] · argumentᴴ matrix argument, for an affine argument and a Hermitian matrix."""

    argument: cp.Expression
    matrix: Matrix
    is_declared_psd: bool = False


def summands(expr: cp.Expression, sign: float = 1.0, stop: Any = None) -> list[Summand]:
    """The terms of sign · expr, at the Parameters' current values. Affine parts stay whole."""
    return _summands(expr, Weights(sign), stop)


def _summands(expr: cp.Expression, top: Weights, stop: Any) -> list[Summand]:
    leaves = expand(expr, top, lambda part: is_linear(part) or stop and stop(part))
    return [classify(leaf, weights) for leaf, weights in leaves]


class SummandReader:
    """`summands` for a path: a part without the Parameter `varying` is read only once."""

    def __init__(self, expr: cp.Expression, sign: float, varying: cp.Parameter | None) -> None:
        self._expr, self._sign, self._varying = expr, sign, varying
        self._is_whole: dict[int, bool] = {}
        self._fixed: dict[int, list[Summand] | None] = {}

    def read(self) -> list[Summand]:
        if self._varying is None:
            return summands(self._expr, self._sign)
        terms = []
        for part, weights in expand(self._expr, Weights(self._sign), self._stays_whole):
            scale, fixed = weights.scale, self._fixed_terms(part)
            if fixed is None or weights.matrix is not None or isinstance(scale, complex):
                terms += _summands(part, weights, None)
            elif scale == 1:
                terms += fixed
            else:
                terms += [replace(own, weights=scale * own.weights) for own in fixed]
        return terms

    def _fixed_terms(self, part: cp.Expression) -> list[Summand] | None:
        if id(part) not in self._fixed:
            self._fixed[id(part)] = None if self._moves(part) else summands(part)
        return self._fixed[id(part)]

    def _stays_whole(self, part: cp.Expression) -> bool:
        if id(part) not in self._is_whole:
            self._is_whole[id(part)] = not self._moves(part) or is_linear(part)
        return self._is_whole[id(part)]

    def _moves(self, part: cp.Expression) -> bool:
        return any(parameter is self._varying for parameter in part.parameters())


def exponent(expr: cp.Expression) -> float | None:
    return float(expr.p.value) if isinstance(expr, cx.Power) else None


def reciprocal(expr: cp.Expression) -> tuple[float, cp.Expression] | None:
    """Return (c, g) if `expr` is the scalar c / g, for a nonnegative g that is convex only."""
    if exponent(expr) == -1:
        top, below = 1.0, expr.args[0]
    elif isinstance(expr, cx.DivExpression) and expr.args[0].is_constant() and expr.size == 1:
        top, below = constant(expr.args[0]).item(), expr.args[1]
    else:
        return None
    fits = below.size == 1 and below.is_convex() and not below.is_concave()
    return (top, below) if fits and (below.is_nonneg() or isinstance(below, cp.max)) else None


def classify(leaf: Any, weights: Weights) -> Summand:
    row = weights.row() if leaf.is_complex() else weights.row().real
    if is_linear(leaf):
        return Summand(leaf, row)
    if isinstance(leaf, cp.quad_over_lin) and leaf.args[1].is_constant():
        if is_linear(leaf.args[0]) and (divisor := constant(leaf.args[1]).item()) > 0:
            spread = row if leaf.size == 1 else through_sum(leaf, weights).row().real
            return Squares(leaf, _uniform(spread / divisor), leaf.args[0])
    elif exponent(leaf) == 2:
        base = leaf.args[0]
        if isinstance(base, cx.Pnorm) and base.p == 2 and is_linear(base.args[0]):
            spread = row if leaf.size == 1 else through_sum(base, weights).row().real
            return Squares(leaf, _uniform(spread), base.args[0])
        if isinstance(base, cp.abs) or isinstance(base, cp.norm1) and base.args[0].size == 1:
            base = base.args[0]
        if is_linear(base):
            return Squares(leaf, _uniform(row), base)
    elif isinstance(leaf, cx.QuadForm) and is_linear(leaf.args[0]) and leaf.args[1].is_constant():
        declared = isinstance(leaf.args[1], cp.psd_wrap)
        return QuadraticForm(leaf, row.real, leaf.args[0], _hermitian(leaf.args[1].value), declared)
    elif isinstance(leaf, cx.MulExpression) and not leaf.is_complex():
        return _classify_product(leaf, row) or Summand(leaf, row)
    return Summand(leaf, row)


def _hermitian(matrix: Matrix) -> Matrix:
    """CVXPY tests symmetry to an absolute tolerance, which any tiny matrix passes."""
    if not sp.issparse(matrix):
        matrix = np.atleast_2d(matrix)
        if abs(matrix[0, 0]) > _SURELY_SYMMETRIC or scipy.linalg.ishermitian(matrix):
            return matrix
    return (matrix + matrix.conj().T) / 2


def _classify_product(leaf: Any, row: Array) -> Summand | None:
    """Read r * r, r @ r, r @ W @ r and r @ (W @ r), with a constant factor on either side."""
    left, right = leaf.args
    if not (is_linear(left) and is_linear(right)):
        return None
    if isinstance(leaf, cp.multiply):
        return Squares(leaf, _uniform(row), left) if same_tree(left, right) else None
    if leaf.size > 1 or left.is_constant() or right.is_constant():
        return None
    for inner, outer in ((_untransposed(right), left), (_untransposed(left), right)):
        parts = list(expand(outer, Weights(), stop=partial(same_tree, inner)))
        if len(parts) == 1 and same_tree(parts[0][0], inner):
            scale, matrix = parts[0][1].scale, parts[0][1].matrix
            if matrix is None:
                return Squares(leaf, row * scale, inner)
            return QuadraticForm(leaf, row * scale, inner, (matrix + matrix.T) / 2)
    return None


def _untransposed(expr: cp.Expression) -> cp.Expression:
    return expr.args[0] if isinstance(expr, cx.transpose) else expr


def _uniform(weights: Array) -> Array:
    return weights[:1] if weights.size > 1 and (weights == weights[0]).all() else weights


def same_tree(a: Any, b: Any) -> bool:
    """Whether two expressions are written alike, on the same variables and equal data."""
    if a is b:
        return True
    if type(a) is not type(b) or a.shape != b.shape or len(a.args) != len(b.args):
        return False
    if isinstance(a, cp.Constant):
        if sp.issparse(a.value) and sp.issparse(b.value):
            return (a.value != b.value).nnz == 0
        return np.array_equal(dense(a.value), dense(b.value))
    if isinstance(a, cx.special_index):
        numbers = np.arange(a.args[0].size).reshape(a.args[0].shape)
        return same_tree(a.args[0], b.args[0]) and np.array_equal(numbers[a.key], numbers[b.key])
    alike = bool(a.args) and repr(a.get_data()) == repr(b.get_data())
    return alike and all(map(same_tree, a.args, b.args))


def rearranged_variable(expr: cp.Expression) -> cp.Variable | None:
    """The variable of which `expr` holds every entry once, if there is one."""
    while isinstance(expr, cp.reshape | cx.transpose | cp.conj | cx.Wrap):
        expr = expr.args[0]
    return expr if isinstance(expr, cp.Variable) else None
