"""The convex sets. Each is one entry in a list of constraints."""

from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, hermitian_part
from cvxsimplex.core.solution import Duals
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.linear import constant
from cvxsimplex.inputs.numbers import as_number
from cvxsimplex.language.arguments import (
    ExpressionLike,
    Setting,
    as_axis,
    as_real_affine,
    as_setting,
    as_square_affine,
    untransposed,
)

Condition: TypeAlias = tuple[str, cp.Expression]  # a cone's name, and what must lie in that cone

# Apart from "zero", a cone's name is also the attribute that holds a Variable in it.
_CONSTRAINT_OF_CONE = {"zero": cp.Zero, "nonneg": cp.NonNeg, "PSD": cp.PSD}

# The places of a domain's conditions, which come first in every set.
_CONE_CONDITION = 0
_TOTAL_CONDITION = 1
N_DOMAIN_CONDITIONS = 2


def simplex_conditions(x: cp.Expression, total: Setting, axis: int | None) -> list[Condition]:
    return [("nonneg", x), ("zero", cp.sum(x, axis=axis) - total)]


def spectraplex_conditions(B: cp.Expression, trace: Setting) -> list[Condition]:
    real_trace = cp.real(cp.trace(B)) if B.is_complex() else cp.trace(B)
    return [("PSD", B), ("zero", real_trace - trace)]


def plain_constraints(conditions: list[Condition]) -> list[cp.Constraint]:
    return [_CONSTRAINT_OF_CONE[cone](expr) for cone, expr in conditions]


def real_rows(expr: cp.Expression) -> list[cp.Expression]:
    """The entries in row order as a vector; if complex, its real part and its imaginary part."""
    flat = expr if expr.ndim == 1 else cp.reshape(expr, expr.size, order="C")
    return [cp.real(flat), cp.imag(flat)] if flat.is_complex() else [flat]


def _n_real_rows(expr: cp.Expression) -> int:
    return 2 * expr.size if expr.is_complex() else expr.size


def _violations(cone: str, value: Array) -> list[float]:
    """How far a value is outside a cone. For "PSD", the asymmetry comes first."""
    if cone == "zero":
        return [np.abs(value).max()]
    if cone == "nonneg":
        return [max(0.0, -value.min())]
    skew = (value - value.conj().T) / 2
    eigenvalues = np.linalg.eigvalsh(value - skew)
    return [np.abs(skew).max(), max(0.0, -eigenvalues.min())]


class _ConstraintId(int):
    """A constraint's id, recognisable when CVXPY hands it back."""


class ConvexSet(cp.Zero):
    """A set made of conditions `expression` = 0, ≥ 0 or ⪰ 0.

    CVXPY ignores constraint types that it does not know. So it is shown one equality, in which
    each cone is a slack variable, and that turns into a plain equality when CVXPY copies it.

    Attributes:
        argument: The expression that lies in the set.
        slacks: Each slack variable, with the expression that it equals.
    """

    total: cp.Expression
    _is_flipped = False  # whether the user's argument is the transpose of `argument`

    def __new__(cls, *args: object, **keywords: object) -> Any:
        # To put Parameters' values in, CVXPY calls the class again on its rows and `get_data()`.
        if args and isinstance(args[-1], _ConstraintId):
            return cx.Equality(args[0], cp.Constant(0.0), int(args[-1]))
        return super().__new__(cls)

    def __init__(self, argument: cp.Expression, conditions: list[Condition]) -> None:
        self.argument = argument
        self.conditions = conditions
        self.slacks: list[tuple[cp.Variable, cp.Expression]] = []
        rows = []
        for cone, expr in conditions:
            if cone == "zero":
                rows += real_rows(expr)
            else:
                slack = cp.Variable(expr.shape, complex=expr.is_complex(), **{cone: True})
                self.slacks.append((slack, expr))
                rows += real_rows(slack - expr)
        super().__init__(cp.hstack(rows))

    def get_data(self) -> list[int]:
        return [_ConstraintId(self.id)]

    def copy(
        self, args: list[cp.Expression] | None = None, id_objects: object = None
    ) -> cp.Constraint:
        rows = (args or self.args)[0]
        return cx.Equality(rows, cp.Constant(0.0), self.id)

    def name(self) -> str:
        return f"{type(self).__name__}({self.argument.name()})"

    @property
    def total_value(self) -> float:
        return as_number("The total of a set", constant(self.total))

    def plain(self) -> list[cp.Constraint]:
        """The conditions as ordinary constraints, which solvers handle faster."""
        return plain_constraints(self.conditions)

    @property
    def residual(self) -> Array | None:
        """How far each condition is from holding, at the value of the set's own argument."""
        violations = []
        for cone, expr in self.conditions:
            if expr.value is None:
                return None
            violations += _violations(cone, constant(expr))
        return np.array(violations)

    def dual_from(self, multipliers: Duals) -> Array:
        """One multiplier for each condition, in the layout of the equality's dual."""
        parts = []
        for (_, expr), multiplier in zip(self.conditions, multipliers):
            flat = np.reshape(multiplier, expr.size)
            parts.append(flat.real)
            if expr.is_complex():
                parts.append(flat.imag)
        return np.concatenate(parts)

    def _multiplier(self, place: int) -> Array | None:
        """That of one condition, from the equality's dual; None before a solve."""
        if self.dual_value is None:
            return None
        cone, expr = self.conditions[place]
        first_row = sum(_n_real_rows(earlier) for _, earlier in self.conditions[:place])
        flat = self.dual_value[first_row : first_row + _n_real_rows(expr)]
        if expr.is_complex():
            flat = flat[: expr.size] + 1j * flat[expr.size :]
        multiplier = flat.reshape(expr.shape)
        if self._is_flipped:
            multiplier = multiplier.T
        if cone == "PSD":
            return hermitian_part(multiplier)
        return multiplier[()]  # a NumPy number for a scalar condition


class Simplex(ConvexSet):
    """The constraint x ≥ 0, Σx = total.

    With `axis`, it holds for each column (0) or each row (1) of a matrix. `total` is a positive
    number or a Parameter. After a solve, ∇objective + sum_dual − nonneg_dual = 0, apart from
    the multipliers of other constraints.
    """

    def __init__(self, x: ExpressionLike, total: Setting = 1.0, axis: int | None = None) -> None:
        given = as_real_affine("x", x)
        bare = untransposed(given, as_axis(given, axis))
        self.axis = bare.axis
        self._is_flipped = bare.is_flipped
        self.total = as_setting("total", total)
        super().__init__(bare.expr, simplex_conditions(bare.expr, self.total, self.axis))

    @property
    def nonneg_dual(self) -> Array | None:
        """The multiplier of x ≥ 0."""
        return self._multiplier(_CONE_CONDITION)

    @property
    def sum_dual(self) -> Array | None:
        """The multiplier of Σx = total."""
        return self._multiplier(_TOTAL_CONDITION)


class Spectraplex(ConvexSet):
    """The constraint B = Bᴴ, B ⪰ 0, tr B = trace, for a real or complex square matrix.

    After a solve, ∇objective + trace_dual · I − psd_dual = 0, apart from the multipliers of
    other constraints.
    """

    def __init__(self, B: ExpressionLike, trace: Setting = 1.0) -> None:
        bare = untransposed(as_square_affine("B", B))
        self._is_flipped = bare.is_flipped
        self.total = as_setting("trace", trace)
        super().__init__(bare.expr, spectraplex_conditions(bare.expr, self.total))

    @property
    def psd_dual(self) -> Array | None:
        """The multiplier of B ⪰ 0."""
        return self._multiplier(_CONE_CONDITION)

    @property
    def trace_dual(self) -> Array | None:
        """The multiplier of tr B = trace."""
        return self._multiplier(_TOTAL_CONDITION)
