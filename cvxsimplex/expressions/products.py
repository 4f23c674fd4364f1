"""Products of affine terms, and ratios.

A product is convex minus convex: for any s > 0,

    4 a b = (a / s + s b)² − (a / s − s b)².

Linearising the second square leaves an error of (Δa / s − s Δb)² / 4, so steps are longest when
s² is the ratio of the factors' sizes. Their constants are taken out first, and cancel no digits.
"""

from collections.abc import Mapping

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, Indices, powers_of_two
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.terms import exponent
from cvxsimplex.expressions.trees import Node, rebuilt
from cvxsimplex.expressions.values import Evaluator

_N_PROBES = 8  # random points, at which the factors' sizes are measured


def is_product(node: Node) -> bool:
    """Whether it is an entrywise or matrix product of two real affine terms that both vary."""
    if not isinstance(node, cx.MulExpression) or node.is_complex():
        return False
    return all(is_linear(arg) and not arg.is_constant() and arg.ndim <= 2 for arg in node.args)


def as_ratio(node: Node) -> tuple[cp.Expression, cp.Expression] | None:
    """(f, g) if the node is f / g or f * inv_pos(g), and both vary."""
    if not isinstance(node, cx.DivExpression | cp.multiply) or node.is_complex():
        return None
    first, second = map(_unpromoted, node.args)
    if first.is_constant() or second.is_constant():
        return None
    if isinstance(node, cx.DivExpression):
        return first, second
    for numerator, factor in ((first, second), (second, first)):
        if exponent(factor) == -1:
            return numerator, factor.args[0]
    return None


def _unpromoted(expr: cp.Expression) -> cp.Expression:
    return expr.args[0] if isinstance(expr, cx.Promote) else expr


def split_products(node: Node, units: Mapping[int, float]) -> Node:
    """With each product as a difference of squares. `units` has each variable's size, by id."""
    if not is_product(node):
        return rebuilt(node, lambda arg: split_products(arg, units))
    (a, a_at_zero, a_sizes), (b, b_at_zero, b_sizes) = (_varying(arg, units) for arg in node.args)
    of_a, of_b = _pairs(node)
    s = powers_of_two(np.sqrt(a_sizes[of_a] / np.where(b_sizes > 0, b_sizes, np.inf)[of_b]))
    a_over_s = cp.multiply(1 / s.ravel(), a[of_a.ravel()])
    s_times_b = cp.multiply(s.ravel(), b[of_b.ravel()])
    entries = (cp.square(a_over_s + s_times_b) - cp.square(a_over_s - s_times_b)) / 4
    if a_at_zero.any() or b_at_zero.any():
        a0 = a_at_zero[of_a.ravel()]
        b0 = b_at_zero[of_b.ravel()]
        entries += cp.multiply(a0, b[of_b.ravel()]) + cp.multiply(b0, a[of_a.ravel()]) + a0 * b0
    if of_a.shape[1] > 1:
        entries = cp.sum(cp.reshape(entries, of_a.shape, order="C"), axis=1)
    return cp.reshape(entries, node.shape, order="C")


def _varying(
    factor: cp.Expression, units: Mapping[int, float]
) -> tuple[cp.Expression, Array, Array]:
    """Flat: the factor less its value at zero, that value, and how much each entry varies."""
    variables = factor.variables()
    rng = np.random.default_rng(0)

    def at(scale: float) -> Array:
        values = {x.id: scale * units[x.id] * rng.standard_normal(x.shape) for x in variables}
        return Evaluator(values)(factor).ravel()

    at_zero = at(0.0)
    sizes = np.sqrt(np.mean([(at(1.0) - at_zero) ** 2 for _ in range(_N_PROBES)], axis=0))
    flat = cp.vec(factor, order="C")
    return flat - at_zero if at_zero.any() else flat, at_zero, sizes


def _pairs(product: cx.MulExpression) -> tuple[Indices, Indices]:
    """For each entry of a product, a row of the places in each factor whose products it sums."""
    left, right = (np.arange(arg.size).reshape(arg.shape) for arg in product.args)
    if isinstance(product, cp.multiply):
        left, right = np.broadcast_arrays(left, right)
        return left.reshape(-1, 1), right.reshape(-1, 1)
    length = left.shape[-1] if left.ndim else 1
    left, right = np.broadcast_arrays(left.reshape(-1, 1, length), right.reshape(length, -1).T)
    return left.reshape(-1, length), right.reshape(-1, length)
