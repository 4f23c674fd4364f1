"""Values of expressions, without touching the variables' own values."""

from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import entr

from cvxsimplex.core.inputs import Array, dense
from cvxsimplex.modeling import internals as cx
from cvxsimplex.modeling.reading.terms import exponent


class Evaluator:
    """Evaluates expressions at given values of the variables, each node once.

    A solver's −1e-12 is taken for zero where an atom needs a nonnegative argument.
    """

    def __init__(self, values: dict[int, Array]) -> None:
        self._values = values
        self._known: dict[int, tuple[Any, Any]] = {}

    def __call__(self, expr: cp.Expression) -> Array:
        with np.errstate(all="ignore"):
            value = self._value(expr)
        return value if type(value) is np.ndarray else np.asarray(dense(value))

    def _value(self, expr: Any) -> Any:
        if not expr.args:
            return self._values[expr.id] if isinstance(expr, cp.Variable) else expr.value
        if (known := self._known.get(id(expr))) is None:
            values = [self._value(arg) for arg in expr.args]
            rule = _RULES.get(type(expr).__name__.removesuffix("Approx"), _by_its_own_rule)
            known = self._known[id(expr)] = expr, rule(expr, values)
        return known[1]


def needs_nonnegative(atom: Any) -> bool:
    power = exponent(atom)
    if power is not None:
        return power not in (0, 1, 2, 4, 8, 16)
    return isinstance(atom, cp.entr | cp.log) and not isinstance(atom, cp.log1p)


def _by_its_own_rule(atom: Any, values: list[Any]) -> Any:
    return atom.numeric(values)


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


_RULES: dict[str, Callable[[Any, list[Any]], Any]] = {
    **dict.fromkeys(["entr", "log", "rel_entr", "kl_div", "GeoMean"], _on_orthant),
    cx.Power.__name__: _power,
    cx.Pnorm.__name__: _pnorm,
    "von_neumann_entr": _matrix_entropy,
    cx.PerspectiveAtom.__name__: _perspective,
    cx.SuppFuncAtom.__name__: _support_function,
    "MixedNorm": lambda atom, values: atom.known_cost(values[0]),
}
