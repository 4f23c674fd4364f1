"""Finding the products of constants with a matrix variable B that its factors can give."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.linear import constant
from cvxsimplex.language.measurements import QuadraticMeasurements
from cvxsimplex.solvers.factored.measurements import Bilinear, Measurement, Sandwich


@dataclass(frozen=True, eq=False)
class _Product:
    """left @ B @ right. A side may be a vector, or None for the identity."""

    left: Array | None = None
    right: Array | None = None


def read_measurement(expr: cp.Expression, B: cp.Variable) -> Measurement | None:
    """`expr` as a measurement of B, if it is one as a whole."""
    is_real = not expr.is_complex()
    if isinstance(expr, QuadraticMeasurements):
        X = expr.operator.matrix
        return Bilinear(X, X, is_real) if expr.argument is B else None
    if (sides := _diagonal(expr, B) or _summed(expr, B) or _listed(expr, B)) is not None:
        left, right = sides
        return Bilinear(np.asfortranarray(left), np.asfortranarray(right.conj().T), is_real)
    if expr.ndim == 2 and (product := _product(expr, B)) is not None:
        Y = None if product.right is None else product.right.conj().T
        return Sandwich(product.left, Y, expr.shape, is_real)
    return None


def _product(expr: cp.Expression, B: cp.Variable) -> _Product | None:
    if expr is B:
        return _Product()
    if type(expr) is not cx.MulExpression:
        return None
    first, second = expr.args
    if first.is_constant() and second.ndim == 2 and (inner := _product(second, B)):
        factor = constant(first)
        return _Product(factor if inner.left is None else factor @ inner.left, inner.right)
    if second.is_constant() and (inner := _product(first, B)):
        if inner.right is None:
            return _Product(inner.left, constant(second))
        if inner.right.ndim == 2:
            return _Product(inner.left, inner.right @ constant(second))
    return None


def _diagonal(expr: cp.Expression, B: cp.Variable) -> tuple[Array, Array] | None:
    """diag(A @ B @ C)."""
    if not isinstance(expr, cx.diag_mat) or expr.k != 0:
        return None
    product = _product(expr.args[0], B)
    if product is None or product.left is None or product.right is None:
        return None
    return product.left, product.right


def _summed(expr: cp.Expression, B: cp.Variable) -> tuple[Array, Array] | None:
    """sum(multiply(A @ B, C), axis=1), and sum(multiply(A, B @ C), axis=0)."""
    if not isinstance(expr, cx.Sum) or type(expr.args[0]) is not cp.multiply:
        return None
    data, varying = sorted(expr.args[0].args, key=lambda arg: not arg.is_constant())
    product = _product(varying, B) if data.is_constant() else None
    if product is None or varying.ndim != 2 or data.shape != varying.shape:
        return None
    C = constant(data).T
    if expr.axis in (1, -1) and product.left is not None:
        return product.left, C if product.right is None else product.right @ C
    if expr.axis == 0 and product.right is not None:
        return C if product.left is None else C @ product.left, product.right
    return None


def _listed(expr: cp.Expression, B: cp.Variable) -> tuple[Array, Array] | None:
    """hstack([a @ B @ c for a, c in pairs])."""
    if not isinstance(expr, cx.Hstack) or expr.ndim != 1 or expr.size != len(expr.args):
        return None
    lefts = []
    rights = []
    for arg in expr.args:
        product = _product(arg.args[0] if isinstance(arg, cp.reshape) else arg, B)
        if product is None or product.left is None or product.right is None:
            return None
        lefts.append(product.left.ravel())
        rights.append(product.right.ravel())
    return np.array(lefts), np.array(rights).T
