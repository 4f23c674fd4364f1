"""Walking, comparing and rewriting expression trees."""

from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import TypeAlias, TypeVar

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import dense
from cvxsimplex.expressions import internals as cx

Node: TypeAlias = cp.Expression | cp.Constraint
Parameters: TypeAlias = tuple[cp.Parameter, ...]
Rule = TypeVar("Rule")

# The atoms with f(a + b) = f(a) + f(b) in one argument, through which a constant is taken out.
_ADDITIVE = {
    cx.NegExpression, cx.Sum, cp.multiply, cx.MulExpression, cx.DivExpression, cx.Promote, cx.index,
    cp.reshape,
}  # fmt: skip


def nodes(root: Node | list[Node]) -> Iterator[Node]:
    """Every node from the root down, depth first. A list counts as a node above its entries."""
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += node if isinstance(node, list) else node.args


def by_class(rules: Mapping[type, Rule], default: Rule) -> Callable[[type], Rule]:
    """A cached look-up of the rule for a class, or else for its nearest base class."""

    @cache
    def rule_for(kind: type) -> Rule:
        return next((rules[base] for base in kind.__mro__ if base in rules), default)

    return rule_for


def varying_arguments(expr: cp.Expression) -> list[cp.Expression]:
    return [arg for arg in expr.args if not arg.is_constant()]


def depends_on(root: Node | cp.Problem, *parameters: cp.Parameter) -> bool:
    """On any of them. `in` would compare with ==, which builds a constraint."""
    return bool(parameters) and any(a is b for a in root.parameters() for b in parameters)


def same_tree(a: cp.Expression, b: cp.Expression) -> bool:
    """Whether two expressions are written alike, on the same variables and equal data."""
    if a is b:
        return True
    if type(a) is not type(b) or a.shape != b.shape or len(a.args) != len(b.args):
        return False
    if isinstance(a, cp.Constant):
        return _same_value(a, b)
    if not a.args:  # two different variables or Parameters
        return False
    if isinstance(a, cx.special_index):
        return same_tree(a.args[0], b.args[0]) and _same_key(a, b)
    return repr(a.get_data()) == repr(b.get_data()) and all(map(same_tree, a.args, b.args))


def _same_value(a: cp.Constant, b: cp.Constant) -> bool:
    are_sparse = sp.issparse(a.value) and sp.issparse(b.value)
    if are_sparse:
        return (a.value != b.value).nnz == 0
    return np.array_equal(dense(a.value), dense(b.value))


def _same_key(a: cx.special_index, b: cx.special_index) -> bool:
    indexed = a.args[0]
    numbers = np.arange(indexed.size).reshape(indexed.shape)
    return np.array_equal(numbers[a.key], numbers[b.key])


def rebuilt(node: Node, change: Callable[[Node], Node]) -> Node:
    """`node` with `change` applied to its arguments; the same object if that changes nothing."""
    args = [change(arg) for arg in node.args]
    is_unchanged = all(new is old for new, old in zip(args, node.args))
    return node if is_unchanged else node.copy(args)


def addends(expr: cp.Expression) -> list[cp.Expression]:
    """The parts of a sum, up to sign. They can be large where the sum cancels."""
    kind = type(expr)
    is_idle_reshape = kind is cp.reshape and expr.shape == expr.args[0].shape
    if is_idle_reshape or kind is cx.AddExpression or kind is cx.NegExpression:
        return [part for arg in expr.args for part in addends(arg)]
    return [expr]


def without_constant(expr: cp.Expression) -> tuple[cp.Expression, cp.Expression | None]:
    """Write `expr` as a varying part plus a constant, which is None where there is none."""
    kind = type(expr)
    if kind is cx.AddExpression and not expr.is_constant():
        return _sum_without_constant(expr)
    if kind not in _ADDITIVE:
        return expr, None
    varying = varying_arguments(expr)
    if len(varying) != 1:
        return expr, None
    (arg,) = varying
    if kind is cx.DivExpression and arg is expr.args[1]:
        return expr, None
    varying_part, constant = without_constant(arg)
    if constant is None:
        return expr, None
    return _with_argument(expr, arg, varying_part), _with_argument(expr, arg, constant)


def _with_argument(expr: cp.Expression, old: cp.Expression, new: cp.Expression) -> cp.Expression:
    return rebuilt(expr, lambda arg: new if arg is old else arg)


def _sum_without_constant(expr: cp.Expression) -> tuple[cp.Expression, cp.Expression | None]:
    varying_parts = []
    constants = []
    for arg in expr.args:
        if arg.is_constant():
            constants.append(arg)
            continue
        varying_part, constant = without_constant(arg)
        varying_parts.append(varying_part)
        if constant is not None:
            constants.append(constant)
    if not constants or any(arg.shape != expr.shape for arg in expr.args):
        return expr, None
    return _added(varying_parts), _added(constants)


def _added(parts: list[cp.Expression]) -> cp.Expression:
    return parts[0] if len(parts) == 1 else cx.AddExpression(parts)
