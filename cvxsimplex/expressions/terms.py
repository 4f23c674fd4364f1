"""An objective as a sum of terms, with every spelling of a quadratic made the same."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import cvxpy as cp
import numpy as np
import scipy.linalg
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix, hermitian_part
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.linear import Predicate, constant, expand, is_linear, through_sum
from cvxsimplex.expressions.trees import Parameters, by_class, depends_on, same_tree
from cvxsimplex.expressions.weights import Weights

_SURELY_SYMMETRIC = 1e-4  # a diagonal entry beside which CVXPY's tolerance, 1e-8, is negligible
_KEEPING_ALL_ENTRIES = (cp.reshape, cx.transpose, cp.conj, cx.Wrap)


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


def summands(
    expr: cp.Expression, sign: float = 1.0, stop: Predicate | None = None
) -> list[Summand]:
    """The terms of sign · expr, at the Parameters' current values. Affine parts stay whole."""
    if stop is None:
        return _summands(expr, Weights(sign), is_linear)
    return _summands(expr, Weights(sign), lambda part: is_linear(part) or stop(part))


def _summands(expr: cp.Expression, root_weights: Weights, stop: Predicate) -> list[Summand]:
    return [classify(leaf, weights) for leaf, weights in expand(expr, root_weights, stop)]


class SummandReader:
    """`summands` again and again: a part without the Parameters `varying` is read only once."""

    def __init__(self, expr: cp.Expression, sign: float, varying: Parameters) -> None:
        self._expr = expr
        self._sign = sign
        self._varying = varying
        self._stays_whole_by_id: dict[int, bool] = {}
        self._fixed_terms_by_id: dict[int, list[Summand] | None] = {}

    def read(self) -> list[Summand]:
        if not self._varying:
            return summands(self._expr, self._sign)
        terms = []
        for part, weights in expand(self._expr, Weights(self._sign), self._stays_whole):
            fixed_terms = self._fixed_terms(part)
            scale = weights.scale
            is_real_multiple = weights.matrix is None and not isinstance(scale, complex)
            if fixed_terms is None or not is_real_multiple:
                terms += _summands(part, weights, is_linear)
            elif scale == 1:
                terms += fixed_terms
            else:
                terms += [replace(term, weights=scale * term.weights) for term in fixed_terms]
        return terms

    def _fixed_terms(self, part: cp.Expression) -> list[Summand] | None:
        """None if the part changes along the path."""
        if id(part) not in self._fixed_terms_by_id:
            changes = depends_on(part, *self._varying)
            self._fixed_terms_by_id[id(part)] = None if changes else summands(part)
        return self._fixed_terms_by_id[id(part)]

    def _stays_whole(self, part: cp.Expression) -> bool:
        if id(part) not in self._stays_whole_by_id:
            changes = depends_on(part, *self._varying)
            self._stays_whole_by_id[id(part)] = not changes or is_linear(part)
        return self._stays_whole_by_id[id(part)]


def exponent(expr: cp.Expression) -> float | None:
    return float(expr.p.value) if isinstance(expr, cx.Power) else None


def reciprocal(expr: cp.Expression) -> tuple[float, cp.Expression] | None:
    """Return (c, g) if `expr` is the scalar c / g, for a nonnegative g that is convex only."""
    if exponent(expr) == -1:
        numerator = 1.0
        denominator = expr.args[0]
    elif isinstance(expr, cx.DivExpression) and expr.args[0].is_constant() and expr.size == 1:
        numerator = constant(expr.args[0]).item()
        denominator = expr.args[1]
    else:
        return None
    if denominator.size != 1 or not denominator.is_convex() or denominator.is_concave():
        return None
    counts_as_nonnegative = denominator.is_nonneg() or isinstance(denominator, cp.max)
    return (numerator, denominator) if counts_as_nonnegative else None


def rearranged_variable(expr: cp.Expression) -> cp.Variable | None:
    """The variable of which `expr` holds every entry once, if there is one."""
    while isinstance(expr, _KEEPING_ALL_ENTRIES):
        expr = expr.args[0]
    return expr if isinstance(expr, cp.Variable) else None


def entry_weights(atom: cp.Expression, weights: Weights) -> Array:
    """One row of weights as a vector, which is real unless the atom is complex."""
    return weights.row() if atom.is_complex() else weights.row().real


def classify(leaf: cp.Expression, weights: Weights) -> Summand:
    """weights @ leaf, as `Squares` or a `QuadraticForm` if it is one."""
    row = entry_weights(leaf, weights)
    quadratic = None if is_linear(leaf) else _rule_for(type(leaf))(leaf, weights, row)
    return quadratic or Summand(leaf, row)


def _from_quad_over_lin(atom: cp.quad_over_lin, weights: Weights, row: Array) -> Summand | None:
    argument, denominator = atom.args
    if not (denominator.is_constant() and is_linear(argument)):
        return None
    divisor = constant(denominator).item()
    if not divisor > 0:
        return None
    on_entries = row if atom.size == 1 else through_sum(atom, weights).row().real
    return Squares(atom, _one_if_equal(on_entries / divisor), argument)


def _from_power(atom: cx.Power, weights: Weights, row: Array) -> Summand | None:
    """Read norm(r)**2, abs(r)**2 and r**2."""
    if exponent(atom) != 2:
        return None
    base = atom.args[0]
    is_euclidean_norm = isinstance(base, cx.Pnorm) and base.p == 2
    if is_euclidean_norm and is_linear(base.args[0]):
        on_entries = row if atom.size == 1 else through_sum(base, weights).row().real
        return Squares(atom, _one_if_equal(on_entries), base.args[0])
    is_norm_of_scalar = isinstance(base, cp.norm1) and base.args[0].size == 1
    if is_norm_of_scalar or isinstance(base, cp.abs):
        base = base.args[0]
    return Squares(atom, _one_if_equal(row), base) if is_linear(base) else None


def _from_quad_form(atom: cx.QuadForm, weights: Weights, row: Array) -> Summand | None:
    argument, matrix = atom.args
    if not (is_linear(argument) and matrix.is_constant()):
        return None
    is_declared_psd = isinstance(matrix, cp.psd_wrap)
    return QuadraticForm(atom, row.real, argument, _hermitian_value(matrix), is_declared_psd)


def _hermitian_value(expr: cp.Expression) -> Matrix:
    """CVXPY tests symmetry to an absolute tolerance, which any tiny matrix passes."""
    matrix = expr.value
    if not sp.issparse(matrix):
        matrix = np.atleast_2d(matrix)
        if abs(matrix[0, 0]) > _SURELY_SYMMETRIC or scipy.linalg.ishermitian(matrix):
            return matrix
    return hermitian_part(matrix)


def _from_entrywise_product(atom: cp.multiply, weights: Weights, row: Array) -> Summand | None:
    """Read r * r."""
    left, right = atom.args
    if _has_real_linear_factors(atom) and same_tree(left, right):
        return Squares(atom, _one_if_equal(row), left)
    return None


def _from_matrix_product(atom: cx.MulExpression, weights: Weights, row: Array) -> Summand | None:
    """Read r @ r, r @ W @ r and r @ (W @ r), with a constant factor on either side."""
    left, right = atom.args
    if not _has_real_linear_factors(atom) or atom.size > 1:
        return None
    if left.is_constant() or right.is_constant():
        return None
    for argument, image in ((_untransposed(right), left), (_untransposed(left), right)):
        if (linear_map := _linear_map(argument, image)) is None:
            continue
        scaled = row * linear_map.scale
        matrix = linear_map.matrix
        if matrix is None:
            return Squares(atom, scaled, argument)
        symmetric_part = (matrix + matrix.T) / 2  # type: ignore[operator]
        return QuadraticForm(atom, scaled, argument, symmetric_part)
    return None


def _has_real_linear_factors(product: cx.MulExpression) -> bool:
    return not product.is_complex() and all(map(is_linear, product.args))


def _linear_map(argument: cp.Expression, image: cp.Expression) -> Weights | None:
    """The W for which `image` is written as W @ argument, if there is one."""
    leaves = list(expand(image, Weights(), stop=partial(same_tree, argument)))
    if len(leaves) != 1:
        return None
    leaf, weights = leaves[0]
    return weights if same_tree(leaf, argument) else None


def _untransposed(expr: cp.Expression) -> cp.Expression:
    return expr.args[0] if isinstance(expr, cx.transpose) else expr


def _one_if_equal(weights: Array) -> Array:
    are_equal = weights.size > 1 and (weights == weights[0]).all()
    return weights[:1] if are_equal else weights


# From an atom, its weights and their `entry_weights` to the quadratic that they spell, if any.
_RULES: dict[type, Callable[[cp.Expression, Weights, Array], Summand | None]] = {
    cp.quad_over_lin: _from_quad_over_lin,
    cx.Power: _from_power,
    cx.QuadForm: _from_quad_form,
    cp.multiply: _from_entrywise_product,
    cx.MulExpression: _from_matrix_product,
}
_rule_for = by_class(_RULES, lambda atom, weights, row: None)
