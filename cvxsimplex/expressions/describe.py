"""Naming a term or a constraint in a message."""

from typing import Any

import cvxpy as cp

from cvxsimplex.expressions import internals as cx


def describe(item: Any) -> str:
    """A short rendering of an expression or constraint, with arrays given by their shapes."""
    text = " ".join(_render(item).split())
    return text if len(text) <= 120 else text[:117] + "..."


def _render(item: Any) -> str:
    if not getattr(item, "args", None):
        is_array = isinstance(item, cp.Constant) and item.size > 1
        return f"array{list(item.shape)}" if is_array else item.name()
    if hasattr(item, "argument"):
        return f"{type(item).__name__}({_render(item.argument)}, ...)"
    args = [_render(arg) for arg in item.args[:8] if hasattr(arg, "shape")]
    symbols = {
        cx.AddExpression: " + ", cp.multiply: " * ", cx.MulExpression: " @ ",
        cx.DivExpression: " / ", cx.Inequality: " <= ", cx.Equality: " == ",
    }  # fmt: skip
    if type(item) in symbols:
        text = symbols[type(item)].join(args).replace("+ -", "- ")
        return f"({text})" if isinstance(item, cx.AddExpression) else text
    if isinstance(item, cx.NegExpression | cx.Promote):
        return "-" * isinstance(item, cx.NegExpression) + args[0]
    if isinstance(item, cx.index) and not item.args[0].args:
        return item.name()
    if isinstance(item, cx.index | cx.special_index):
        return f"{args[0]}[...]"
    if isinstance(item, cx.Pnorm):
        return f"norm({args[0]}, {item.p})"
    if isinstance(item, cx.Power):
        return f"power({args[0]}, {item.p.value})"
    return f"{type(item).__name__.removesuffix('Approx').removesuffix('Atom')}({', '.join(args)})"
