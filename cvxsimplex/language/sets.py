"""The convex sets. Each is one entry in a list of constraints."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.linear import constant
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.inputs.numbers import as_number


def as_expression(name: str, x: Any) -> cp.Expression:
    if isinstance(x, cp.Expression):
        if x.size == 0:
            raise InputError(f"{name} is empty (shape {x.shape}); it needs at least one entry.")
        return x
    return cp.Constant(as_array(name, x, complex_ok=True))


def as_setting(name: str, value: Any, *, zero_ok: bool = False) -> cp.Expression:
    """A number that is checked now, or a scalar expression of Parameters."""
    if not isinstance(value, cp.Expression):
        return cp.Constant(as_number(name, value, zero_ok=zero_ok))
    if value.size != 1 or not value.is_constant() or value.is_complex():
        raise InputError(f"{name} must be a number or a real scalar Parameter.")
    return value if value.ndim == 0 else cp.sum(value)


def as_affine(name: str, x: Any, *, square: bool) -> cp.Expression:
    x = as_expression(name, x)
    if not x.is_affine():
        raise InputError(f"{name} must be a variable or an affine expression.")
    if square and (x.ndim != 2 or x.shape[0] != x.shape[1]):
        raise InputError(f"{name} must be a square matrix, but has shape {x.shape}.")
    if not square and x.is_complex():
        raise InputError(f"{name} must be real; for complex matrices use Spectraplex.")
    return x


def axis_of(x: cp.Expression, axis: int | None) -> int | None:
    if axis is not None and axis not in range(-x.ndim, x.ndim):
        raise InputError(f"axis must be None or an axis of shape {x.shape}, not {axis!r}.")
    return None if axis is None or x.ndim == 1 or x.size == x.shape[axis] else axis % x.ndim


def untransposed(x: cp.Expression, axis: int | None = None) -> tuple[cp.Expression, Any, bool]:
    """Strip `.T`, `.H` and `conj`. Also return the axis there, and whether a matrix was flipped.

    Conjugating a Hermitian matrix flips it too.
    """
    is_flipped = False
    while isinstance(x, cp.conj) or isinstance(x, cx.transpose) and x.ndim == 2 and _swaps(x):
        if isinstance(x, cx.transpose) and axis is not None:
            axis = 1 - axis
        is_flipped ^= isinstance(x, cx.transpose) or x.is_complex()
        x = x.args[0]
    return x, axis, is_flipped


def _swaps(x: cx.transpose) -> bool:
    return x.axes is None or x.axes[0] % 2 == 1


def real_rows(expr: cp.Expression) -> list[cp.Expression]:
    flat = expr if expr.ndim == 1 else cp.reshape(expr, expr.size, order="C")
    return [cp.real(flat), cp.imag(flat)] if flat.is_complex() else [flat]


class _Identity(int):
    """A constraint's id, recognisable when CVXPY hands it back."""


class ConvexSet(cp.Zero):
    """A set made of conditions `expression` = 0, ≥ 0 or ⪰ 0.

    CVXPY ignores constraint types that it does not know. So it is shown one equality, in which
    each cone is a slack variable, and that turns into a plain equality when CVXPY copies it.
    """

    total: cp.Expression
    _is_flipped = False  # whether the user's argument is the transpose of `argument`

    def __new__(cls, *args: Any, **keywords: Any) -> Any:
        # To put Parameters' values in, CVXPY calls the class again on its rows and `get_data()`.
        if args and isinstance(args[-1], _Identity):
            return cx.Equality(args[0], cp.Constant(0.0), int(args[-1]))
        return super().__new__(cls)

    def get_data(self) -> list[int]:
        return [_Identity(self.id)]

    def __init__(self, argument: cp.Expression, conditions: list[tuple[str, cp.Expression]]):
        self.argument, self.conditions = argument, conditions
        self.slacks: list[tuple[cp.Variable, cp.Expression]] = []
        rows = []
        for cone, expr in conditions:
            if cone != "zero":
                slack = cp.Variable(expr.shape, complex=expr.is_complex(), **{cone: True})
                self.slacks.append((slack, expr))
                expr = slack - expr
            rows += real_rows(expr)
        super().__init__(cp.hstack(rows))

    def copy(self, args: Any = None, id_objects: Any = None) -> cp.Constraint:
        return cx.Equality((args or self.args)[0], cp.Constant(0.0), self.id)

    def name(self) -> str:
        return f"{type(self).__name__}({self.argument.name()})"

    @property
    def total_value(self) -> float:
        return as_number("The total of a set", constant(self.total))

    def plain(self) -> list[cp.Constraint]:
        """The conditions as ordinary constraints, which solvers handle faster."""
        return [PLAIN[cone](expr) for cone, expr in self.conditions]

    @property
    def residual(self) -> Array | None:
        """How far each condition is from holding, at the value of the set's own argument."""
        misses = []
        for cone, expr in self.conditions:
            if expr.value is None:
                return None
            value = constant(expr)
            if cone == "PSD":
                skew = (value - value.conj().T) / 2
                misses.append(np.abs(skew).max())
                value = np.linalg.eigvalsh(value - skew)
            misses.append(np.abs(value).max() if cone == "zero" else max(0.0, -value.min()))
        return np.array(misses)

    def dual_from(self, multipliers: list[Any]) -> Array:
        """One multiplier for each condition, in the layout of the equality's dual."""
        parts = []
        for (_, expr), value in zip(self.conditions, multipliers):
            value = np.reshape(value, expr.size)
            parts += [value.real, value.imag] if expr.is_complex() else [value.real]
        return np.concatenate(parts)

    def _multiplier(self, position: int) -> Any:
        if self.dual_value is None:
            return None
        sizes = [expr.size * (1 + expr.is_complex()) for _, expr in self.conditions]
        cone, expr = self.conditions[position]
        value = self.dual_value[sum(sizes[:position]) :][: sizes[position]]
        if expr.is_complex():
            value = value[: expr.size] + 1j * value[expr.size :]
        value = value.reshape(expr.shape)
        value = value.T if self._is_flipped else value
        return (value + value.conj().T) / 2 if cone == "PSD" else value[()]


PLAIN = {"zero": cp.Zero, "nonneg": cp.NonNeg, "PSD": cp.PSD}


def simplex_conditions(x: cp.Expression, total: Any, axis: int | None) -> list[Any]:
    return [("nonneg", x), ("zero", cp.sum(x, axis=axis) - total)]


def spectraplex_conditions(B: cp.Expression, trace: Any) -> list[Any]:
    own_trace = cp.trace(B)
    return [("PSD", B), ("zero", (cp.real(own_trace) if B.is_complex() else own_trace) - trace)]


class Simplex(ConvexSet):
    """The constraint x ≥ 0, Σx = total.

    With `axis`, it holds for each column (0) or each row (1) of a matrix. `total` is a positive
    number or a Parameter. After a solve, ∇objective + sum_dual − nonneg_dual = 0, apart from
    the multipliers of other constraints.
    """

    def __init__(self, x: Any, total: Any = 1.0, axis: int | None = None) -> None:
        x = as_affine("x", x, square=False)
        x, self.axis, self._is_flipped = untransposed(x, axis_of(x, axis))
        self.total = as_setting("total", total)
        super().__init__(x, simplex_conditions(x, self.total, self.axis))

    @property
    def nonneg_dual(self) -> Any:
        """The multiplier of x ≥ 0."""
        return self._multiplier(0)

    @property
    def sum_dual(self) -> Any:
        """The multiplier of Σx = total."""
        return self._multiplier(1)


class Spectraplex(ConvexSet):
    """The constraint B = Bᴴ, B ⪰ 0, tr B = trace, for a real or complex square matrix.

    After a solve, ∇objective + trace_dual · I − psd_dual = 0, apart from the multipliers of
    other constraints.
    """

    def __init__(self, B: Any, trace: Any = 1.0) -> None:
        B, _, self._is_flipped = untransposed(as_affine("B", B, square=True))
        self.total = as_setting("trace", trace)
        super().__init__(B, spectraplex_conditions(B, self.total))

    @property
    def psd_dual(self) -> Any:
        """The multiplier of B ⪰ 0."""
        return self._multiplier(0)

    @property
    def trace_dual(self) -> Any:
        """The multiplier of tr B = trace."""
        return self._multiplier(1)
