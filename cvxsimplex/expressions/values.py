"""Values of expressions, without touching the variables' own values."""

from collections.abc import Callable, Iterable
from functools import cache, reduce
from operator import add
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from cvxsimplex.core.arrays import Array, dense
from cvxsimplex.core.operators import Design
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.curves import needs_nonnegative

Value: TypeAlias = Any  # whatever CVXPY gives: a number, an array or a sparse matrix
_Rule: TypeAlias = Callable[[cp.Expression, list[Value]], Value]  # an atom's, from its arguments'

_DENSE_TYPES = {np.ndarray, np.float64}
_TINY = np.finfo(float).tiny


class Evaluator:
    """Evaluates expressions at given values of the variables, each node once.

    A solver's −1e-12 is taken for zero where an atom needs a nonnegative argument.
    """

    def __init__(
        self, values: dict[int, Array], given: Iterable[tuple[cp.Expression, ArrayLike]] = ()
    ) -> None:
        """`values` go by variable id. `given` pairs inner nodes with values to stand for them."""
        self._values = values
        # Pairs (node, value) by the node's id. Holding the node keeps its id from being used again.
        self._known: dict[int, tuple[cp.Expression, Value]] = {
            id(node): (node, value) for node, value in given
        }

    def given(self, pairs: Iterable[tuple[cp.Expression, ArrayLike]]) -> "Evaluator":
        """One at the same values, in which these stand for their nodes."""
        return Evaluator(self._values, pairs)

    def __call__(self, expr: cp.Expression) -> Array:
        if (known := self._known.get(id(expr))) is not None:
            _, value = known
        else:
            with np.errstate(all="ignore"):
                value = self._value(expr)
        return value if type(value) is np.ndarray else np.asarray(dense(value))

    def _value(self, expr: cp.Expression) -> Value:
        """The value as it comes, so that a sparse matrix stays sparse."""
        if (known := self._known.get(id(expr))) is not None:
            _, value = known
            return value
        if expr.args:
            rule = _rule_for(type(expr).__name__)
            value = rule(expr, list(map(self._value, expr.args)))
        elif isinstance(expr, cp.Variable):
            value = self._values[expr.id]
        else:
            value = expr.value
        self._known[id(expr)] = (expr, value)
        return value


@cache
def _rule_for(class_name: str) -> _Rule:
    return _RULES.get(class_name.removesuffix("Approx"), _by_cvxpy)


def _by_cvxpy(atom: cx.Atom, values: list[Value]) -> Value:
    try:
        return atom.numeric(values)
    except np.linalg.LinAlgError:  # as for `matrix_frac` at a singular matrix, outside its domain
        return np.full(atom.shape, np.nan)


def _if_dense(numpy_rule: Callable[..., Value]) -> _Rule:
    """NumPy's rule for dense arguments, which costs a tenth of CVXPY's conversions."""

    def rule(atom: cx.Atom, values: list[Value]) -> Value:
        if _DENSE_TYPES.issuperset(map(type, values)):
            return numpy_rule(atom, *values)
        return atom.numeric(values)

    return rule


def _product(atom: cx.MulExpression, left: Array, right: Array) -> Value:
    if left.ndim == 2 and right.ndim == 1:
        return Design(left).forward(right)  # it skips the zeros of a sparse solution
    return atom.numeric([left, right])


def _sum(atom: cx.Sum, terms: Array) -> Value:
    return terms.sum(axis=atom.axis, keepdims=atom.keepdims)


def _quad_over_lin(atom: cp.quad_over_lin, argument: Array, divisor: Array) -> Value:
    if atom.shape or divisor.shape:
        return atom.numeric([argument, divisor])
    return np.vdot(argument, argument).real / divisor


def _quadratic_form(atom: cx.QuadForm, vector: Array, matrix: Array) -> Value:
    if vector.ndim != 1 or matrix.ndim != 2:
        return atom.numeric([vector, matrix])
    return np.vdot(vector, Design(matrix).forward(vector)).real


def _on_orthant(atom: cx.Atom, values: list[Value]) -> Value:
    return atom.numeric([np.maximum(dense(value), 0.0) for value in values])


def _power(atom: cx.Power, values: list[Value]) -> Value:
    return _on_orthant(atom, values) if needs_nonnegative(atom) else atom.numeric(values)


def _pnorm(atom: cx.Pnorm, values: list[Value]) -> Value:
    return _on_orthant(atom, values) if atom.p < 1 else atom.numeric(values)


def _matrix_entropy(atom: cx.Atom, values: list[Value]) -> Value:
    eigenvalues = np.linalg.eigvalsh(dense(values[0]))
    return entr(eigenvalues.clip(0)).sum()


def _perspective(atom: cx.PerspectiveAtom, values: list[Value]) -> Value:
    """s · f(x / s). CVXPY's own rule writes to the variables, and refuses s = 0."""
    s, *inputs = values
    s = max(np.asarray(s).item(), _TINY)
    function = atom.f
    if s == _TINY and atom.f_recession is not None:
        function = atom.f_recession
        s = 1.0
    scaled = {variable.id: value / s for variable, value in zip(atom.f.variables(), inputs)}
    return s * Evaluator(scaled)(function)


def _support_function(atom: cx.SuppFuncAtom, values: list[Value]) -> Value:
    """CVXPY solves a problem for it, and reads the argument's `value` in place of `values`."""
    return atom.copy([cp.Constant(values[0])]).value


# By class name, since `MixedNorm` is defined in `language`, which this package may not import.
_RULES: dict[str, _Rule] = {
    cx.AddExpression.__name__: _if_dense(lambda _, *terms: reduce(add, terms)),
    cx.NegExpression.__name__: _if_dense(lambda _, term: -term),
    cx.Promote.__name__: _if_dense(lambda atom, number: np.full(atom.shape, number)),
    cx.MulExpression.__name__: _if_dense(_product),
    cx.QuadForm.__name__: _if_dense(_quadratic_form),
    cx.Sum.__name__: _if_dense(_sum),
    "quad_over_lin": _if_dense(_quad_over_lin),
    "multiply": _if_dense(lambda _, left, right: left * right),
    **dict.fromkeys(["entr", "log", "rel_entr", "kl_div", "GeoMean"], _on_orthant),
    cx.Power.__name__: _power,
    cx.Pnorm.__name__: _pnorm,
    "von_neumann_entr": _matrix_entropy,
    cx.PerspectiveAtom.__name__: _perspective,
    cx.SuppFuncAtom.__name__: _support_function,
    "MixedNorm": lambda atom, values: atom.known_cost(values[0]),
}
