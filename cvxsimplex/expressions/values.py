"""Values of expressions, without touching the variables' own values."""

from collections.abc import Callable, Iterable
from functools import cache, reduce
from operator import add
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import entr

from cvxsimplex.core.arrays import Array, dense
from cvxsimplex.core.operators import Design
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.curves import needs_nonnegative


class Evaluator:
    """Evaluates expressions at given values of the variables, each node once.

    A solver's −1e-12 is taken for zero where an atom needs a nonnegative argument.
    """

    def __init__(self, values: dict[int, Array], given: Iterable[tuple[Any, Any]] = ()) -> None:
        """`given` pairs inner nodes with values that are to stand for them."""
        self._values = values
        self._known = {id(node): (node, value) for node, value in given}

    def __call__(self, expr: cp.Expression) -> Array:
        if (known := self._known.get(id(expr))) is not None:
            value = known[1]
        else:
            with np.errstate(all="ignore"):
                value = self._value(expr)
        return value if type(value) is np.ndarray else np.asarray(dense(value))

    def _value(self, expr: Any) -> Any:
        if (known := self._known.get(id(expr))) is not None:
            return known[1]
        if expr.args:
            value = _rule(type(expr).__name__)(expr, list(map(self._value, expr.args)))
        else:
            value = self._values[expr.id] if isinstance(expr, cp.Variable) else expr.value
        self._known[id(expr)] = expr, value  # holding `expr` keeps its id from being used again
        return value


@cache
def _rule(atom_name: str) -> "Rule":
    return _RULES.get(atom_name.removesuffix("Approx"), _by_its_own_rule)


def _by_its_own_rule(atom: Any, values: list[Any]) -> Any:
    return atom.numeric(values)


def _dense_or_own(rule: Callable[..., Any]) -> "Rule":
    """NumPy's rule for dense arguments, which costs a tenth of CVXPY's conversions."""

    def apply(atom: Any, values: list[Any]) -> Any:
        return rule(atom, *values) if _DENSE.issuperset(map(type, values)) else atom.numeric(values)

    return apply


def _product(atom: Any, left: Array, right: Array) -> Any:
    if left.ndim == 2 and right.ndim == 1:
        return Design(left).forward(right)  # it skips the zeros of a sparse solution
    return atom.numeric([left, right])


def _sum(atom: Any, terms: Array) -> Any:
    return terms.sum(axis=atom.axis, keepdims=atom.keepdims)


def _squares(atom: Any, roots: Array, divisor: Array) -> Any:
    if atom.shape or divisor.shape:
        return atom.numeric([roots, divisor])
    return np.vdot(roots, roots).real / divisor


def _quadratic_form(atom: Any, vector: Array, matrix: Array) -> Any:
    if vector.ndim != 1 or matrix.ndim != 2:
        return atom.numeric([vector, matrix])
    return np.vdot(vector, Design(matrix).forward(vector)).real


def _on_orthant(atom: Any, values: list[Any]) -> Any:
    return atom.numeric([np.maximum(dense(value), 0.0) for value in values])


def _power(atom: Any, values: list[Any]) -> Any:
    return _on_orthant(atom, values) if needs_nonnegative(atom) else atom.numeric(values)


def _pnorm(atom: Any, values: list[Any]) -> Any:
    return _on_orthant(atom, values) if atom.p < 1 else atom.numeric(values)


def _matrix_entropy(atom: Any, values: list[Any]) -> Any:
    return entr(np.linalg.eigvalsh(dense(values[0])).clip(0)).sum()


def _perspective(atom: Any, values: list[Any]) -> Any:
    """s · f(x / s). CVXPY's own rule writes to the variables, and refuses s = 0."""
    scale, *inputs = values
    function, scale = atom.f, max(np.asarray(scale).item(), np.finfo(float).tiny)
    if scale == np.finfo(float).tiny and atom.f_recession is not None:
        function, scale = atom.f_recession, 1.0
    at = Evaluator({v.id: value / scale for v, value in zip(atom.f.variables(), inputs)})
    return scale * at(function)


def _support_function(atom: Any, values: list[Any]) -> Any:
    """CVXPY solves a problem for it, and looks at its argument's own value."""
    return atom.copy([cp.Constant(values[0])]).value


Rule = Callable[[Any, list[Any]], Any]
_DENSE = {np.ndarray, np.float64}
_RULES: dict[str, Rule] = {
    cx.AddExpression.__name__: _dense_or_own(lambda _, *parts: reduce(add, parts)),
    cx.NegExpression.__name__: _dense_or_own(lambda _, part: -part),
    cx.Promote.__name__: _dense_or_own(lambda atom, number: np.full(atom.shape, number)),
    cx.MulExpression.__name__: _dense_or_own(_product),
    cx.QuadForm.__name__: _dense_or_own(_quadratic_form),
    cx.Sum.__name__: _dense_or_own(_sum),
    "quad_over_lin": _dense_or_own(_squares),
    "multiply": _dense_or_own(lambda _, left, right: left * right),
    **dict.fromkeys(["entr", "log", "rel_entr", "kl_div", "GeoMean"], _on_orthant),
    cx.Power.__name__: _power,
    cx.Pnorm.__name__: _pnorm,
    "von_neumann_entr": _matrix_entropy,
    cx.PerspectiveAtom.__name__: _perspective,
    cx.SuppFuncAtom.__name__: _support_function,
    "MixedNorm": lambda atom, values: atom.known_cost(values[0]),
}
