"""Naming a term or a constraint in a message."""

import re
from collections.abc import Callable
from typing import TypeAlias

import cvxpy as cp

from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.custom import argument_of, counted_by
from cvxsimplex.expressions.trees import Node, by_class

_MAX_LENGTH = 120  # characters
_MAX_ARGUMENTS = 8  # shown of one atom
_ELLIPSIS = "..."
_INFIX_SYMBOLS = {
    cx.AddExpression: " + ",
    cp.multiply: " * ",
    cx.MulExpression: " @ ",
    cx.DivExpression: " / ",
    cx.Inequality: " <= ",
    cx.Equality: " == ",
}
_RAISING = 4
_TIGHTEST = 5
_BINDINGS = {
    cx.Inequality: 0,
    cx.Equality: 0,
    cx.AddExpression: 1,
    cp.multiply: 2,
    cx.MulExpression: 2,
    cx.DivExpression: 2,
    cx.NegExpression: 3,
}
_POWER_NAMES = {0.5: "sqrt", -1.0: "inv_pos"}
_INVISIBLE = (cx.Promote, cx.Wrap, cp.broadcast_to)  # CVXPY adds these by itself

_Notation: TypeAlias = Callable[[Node, list[Node]], str]  # from a node and its arguments


def describe(item: Node) -> str:
    """A short rendering of an expression or constraint, with arrays given by their shapes."""
    text = " ".join(_render(item).split())
    if len(text) <= _MAX_LENGTH:
        return text
    return text[: _MAX_LENGTH - len(_ELLIPSIS)] + _ELLIPSIS


def _render(node: Node) -> str:
    if not getattr(node, "args", None):
        is_array = isinstance(node, cp.Constant) and node.size > 1
        return f"array{list(node.shape)}" if is_array else node.name()
    if (argument := argument_of(node)) is not None:
        return f"{type(node).__name__}({_render(argument)}, ...)"
    if (counted := counted_by(node)) is not None:
        return f"norm0({_render(counted)})"
    args = [arg for arg in node.args[:_MAX_ARGUMENTS] if hasattr(arg, "shape")]
    notation = _infix if type(node) in _INFIX_SYMBOLS else _notation_for(type(node))
    return notation(node, args)


def _operand(node: Node, binding: int) -> str:
    """In brackets, if its own operator binds less tightly than that."""
    while isinstance(node, _INVISIBLE):
        node = node.args[0]
    is_raised = isinstance(node, cx.Power) and _power_name(node) is None
    own = _RAISING if is_raised else _BINDINGS.get(type(node), _TIGHTEST)
    return f"({_render(node)})" if own < binding else _render(node)


def _infix(node: Node, args: list[Node]) -> str:
    binding = _BINDINGS[type(node)]
    later = binding + (type(node) is not cx.AddExpression)  # a / (b * c) is not a / b * c
    operands = [_operand(arg, later if place else binding) for place, arg in enumerate(args)]
    if type(node) is cp.multiply and not any(map(_is_scalar, args)):
        return _call(node, args)
    return _INFIX_SYMBOLS[type(node)].join(operands).replace("+ -", "- ")


def _is_scalar(node: Node) -> bool:
    return node.size == 1 or isinstance(node, cx.Promote)


def _subscript(node: Node, args: list[Node]) -> str:
    is_slice_of_leaf = isinstance(node, cx.index) and not node.args[0].args
    return node.name() if is_slice_of_leaf else f"{_operand(args[0], _TIGHTEST)}[...]"


def _call(node: Node, args: list[Node]) -> str:
    name = type(node).__name__.removesuffix("Approx").removesuffix("Atom")
    name = re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower() if isinstance(node, cx.Atom) else name
    return f"{name}({', '.join(map(_render, args))})"


def _power_name(node: Node) -> str | None:
    return _POWER_NAMES.get(float(node.p.value))


def _power(node: Node, args: list[Node]) -> str:
    if (name := _power_name(node)) is not None:
        return f"{name}({_render(args[0])})"
    return f"{_operand(args[0], _TIGHTEST)} ** {float(node.p.value):g}"


def _norm(node: Node, args: list[Node]) -> str:
    return f"norm({_render(args[0])}{'' if node.p == 2 else f', {node.p}'})"


def _quad_over_lin(node: Node, args: list[Node]) -> str:
    is_plain = isinstance(args[1], cp.Constant) and args[1].value == 1
    return f"sum_squares({_render(args[0])})" if is_plain else _call(node, args)


_NOTATIONS: dict[type, _Notation] = {
    **dict.fromkeys(_INVISIBLE, lambda node, args: _render(args[0])),
    cx.NegExpression: lambda node, args: f"-{_operand(args[0], _BINDINGS[cx.MulExpression])}",
    cx.transpose: lambda node, args: f"{_operand(args[0], _TIGHTEST)}.T",
    cx.index: _subscript,
    cx.special_index: _subscript,
    cx.Pnorm: _norm,
    cx.Power: _power,
    cp.quad_over_lin: _quad_over_lin,
}
_notation_for = by_class(_NOTATIONS, _call)
