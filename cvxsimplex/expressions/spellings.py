"""Atoms that are convex or concave, but not by CVXPY's rules when they are spelt out."""

import cvxpy as cp

from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.linear import constant
from cvxsimplex.expressions.trees import Node, same_tree


def named_atom(node: Node) -> cp.Expression | None:
    """For log Σ eᵘ, log(1 + eᵘ) and u log u; None for any other node."""
    if type(node) is cp.log:
        return _of_logarithm(node.args[0])
    if type(node) is cp.multiply:
        for u, factor in (node.args, node.args[::-1]):
            if type(factor) is cp.log and not u.is_constant() and same_tree(u, factor.args[0]):
                return -cp.entr(u)
    return None


def _of_logarithm(argument: cp.Expression) -> cp.Expression | None:
    if isinstance(argument, cx.Sum) and type(terms := argument.args[0]) is cp.exp:
        return cp.log_sum_exp(terms.args[0], axis=argument.axis, keepdims=argument.keepdims)
    if isinstance(argument, cx.AddExpression) and len(argument.args) == 2:
        one, power = sorted(argument.args, key=lambda arg: type(arg) is cp.exp)
        is_one = one.is_constant() and not one.parameters() and (constant(one) == 1).all()
        if is_one and type(power) is cp.exp and power.shape == argument.shape:
            return cp.logistic(power.args[0])
    return None
