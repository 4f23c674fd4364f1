"""Naming a term or a constraint in a message."""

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

_Notation: TypeAlias = Callable[[Node, list[str]], str]  # from a node and its rendered arguments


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
    args = [_render(arg) for arg in node.args[:_MAX_ARGUMENTS] if hasattr(arg, "shape")]
    notation = _infix if type(node) in _INFIX_SYMBOLS else _notation_for(type(node))
    return notation(node, args)


def _infix(node: Node, args: list[str]) -> str:
    text = _INFIX_SYMBOLS[type(node)].join(args).replace("+ -", "- ")
    return f"({text})" if isinstance(node, cx.AddExpression) else text


def _subscript(node: Node, args: list[str]) -> str:
    is_slice_of_leaf = isinstance(node, cx.index) and not node.args[0].args
    return node.name() if is_slice_of_leaf else f"{args[0]}[...]"


def _call(node: Node, args: list[str]) -> str:
    name = type(node).__name__.removesuffix("Approx").removesuffix("Atom")
    return f"{name}({', '.join(args)})"


_NOTATIONS: dict[type, _Notation] = {
    cx.NegExpression: lambda node, args: f"-{args[0]}",
    cx.Promote: lambda node, args: args[0],
    cx.index: _subscript,
    cx.special_index: _subscript,
    cx.Pnorm: lambda node, args: f"norm({args[0]}, {node.p})",
    cx.Power: lambda node, args: f"power({args[0]}, {node.p.value})",
}
_notation_for = by_class(_NOTATIONS, _call)
