"""Walking and rewriting expression trees."""

from collections.abc import Callable, Iterator
from typing import Any

import cvxpy as cp

from cvxsimplex.expressions import internals as cx


def nodes(root: Any) -> Iterator[Any]:
    pending = [root]
    while pending:
        node = pending.pop()
        yield node
        pending += node if isinstance(node, list) else node.args


def rebuilt(node: Any, change: Callable[[Any], Any]) -> Any:
    """`node` with `change` applied to its arguments; the same object if that changes nothing."""
    args = [change(arg) for arg in node.args]
    return node if all(new is old for new, old in zip(args, node.args)) else node.copy(args)


def addends(expr: cp.Expression) -> list[cp.Expression]:
    """The parts of a sum, up to sign. They can be large where the sum cancels."""
    kind = type(expr)
    is_same = kind is cp.reshape and expr.shape == expr.args[0].shape
    if is_same or kind is cx.AddExpression or kind is cx.NegExpression:
        return [part for arg in expr.args for part in addends(arg)]
    return [expr]


def without_constant(expr: cp.Expression) -> tuple[cp.Expression, cp.Expression | None]:
    """Write `expr` as a varying part plus a constant, which is None where there is none."""
    kind = type(expr)
    if kind is cx.AddExpression and not expr.is_constant():
        return _sum_without_constant(expr)
    if kind not in _HOMOGENEOUS_LINEAR:
        return expr, None
    varying = [arg for arg in expr.args if not arg.is_constant()]
    if len(varying) != 1 or kind is cx.DivExpression and varying[0] is expr.args[1]:
        return expr, None
    (arg,) = varying
    part, constant = without_constant(arg)
    if constant is None:
        return expr, None
    return (
        rebuilt(expr, lambda other: part if other is arg else other),
        rebuilt(expr, lambda other: constant if other is arg else other),
    )


_HOMOGENEOUS_LINEAR = {
    cx.NegExpression, cx.Sum, cp.multiply, cx.MulExpression, cx.DivExpression, cx.Promote, cx.index,
    cp.reshape,
}  # fmt: skip


def _sum_without_constant(expr: cp.Expression) -> tuple[cp.Expression, cp.Expression | None]:
    pairs = [(None, arg) if arg.is_constant() else without_constant(arg) for arg in expr.args]
    parts, constants = ([own for own in column if own is not None] for column in zip(*pairs))
    if not constants or any(arg.shape != expr.shape for arg in expr.args):
        return expr, None
    return _added(parts), _added(constants)


def _added(parts: list[cp.Expression]) -> cp.Expression:
    return parts[0] if len(parts) == 1 else cx.AddExpression(parts)
