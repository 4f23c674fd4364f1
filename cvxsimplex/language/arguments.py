"""The arguments of sets and atoms, as checked CVXPY expressions."""

import math
from dataclasses import dataclass
from typing import TypeAlias

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.expressions import internals as cx
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.inputs.numbers import as_number
from cvxsimplex.inputs.types import Data

ExpressionLike: TypeAlias = cp.Expression | Data
Setting: TypeAlias = cp.Expression | float  # a number, or a scalar expression of Parameters


def as_expression(name: str, x: object) -> cp.Expression:
    if not isinstance(x, cp.Expression):
        return cp.Constant(as_array(name, x, complex_ok=True))
    if x.size == 0:
        raise InputError(f"{name} is empty (shape {x.shape}); it needs at least one entry.")
    return x


def as_setting(name: str, value: Setting, *, zero_ok: bool = False) -> cp.Expression:
    """A number that is checked now, or a scalar expression of Parameters."""
    if not isinstance(value, cp.Expression):
        return cp.Constant(as_number(name, value, zero_ok=zero_ok))
    if value.size != 1 or not value.is_constant() or value.is_complex():
        raise InputError(f"{name} must be a number or a real scalar Parameter.")
    return value if value.ndim == 0 else cp.sum(value)


def as_entry_setting(name: str, value: ExpressionLike, shape: tuple[int, ...]) -> cp.Expression:
    """Nonnegative numbers that are checked now, or Parameters, which broadcast to `shape`."""
    if not isinstance(value, cp.Expression):
        is_number = np.isscalar(value) or value is None
        numbers = as_number(name, value, zero_ok=True) if is_number else as_array(name, value)
        entry_values(name, np.asarray(numbers), shape)
        return cp.Constant(numbers)
    if not value.is_constant() or value.is_complex():
        raise InputError(f"{name} must be numbers or a real Parameter.")
    entry_values(name, np.zeros(value.shape), shape)
    return value


def entry_values(name: str, values: Array, shape: tuple[int, ...]) -> Array:
    """Those of an `as_entry_setting`, one for each entry in row order."""
    if not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(f"{name} must be finite and nonnegative.")
    if values.squeeze().ndim == 1 and values.size == math.prod(shape) and values.size in shape:
        return values.astype(float).ravel()  # a row, a column and a vector are all one
    try:
        return (
            np.broadcast_to(values.item() if values.size == 1 else values, shape)
            .astype(float)
            .ravel()
        )
    except ValueError:
        raise InputError(
            f"{name} has shape {values.shape}; it must be one number, or fit the shape {shape}."
        ) from None


def as_real_affine(name: str, x: ExpressionLike) -> cp.Expression:
    expr = _as_affine(name, x)
    if expr.is_complex():
        raise InputError(f"{name} must be real; for complex matrices use Spectraplex.")
    return expr


def as_square_affine(name: str, x: ExpressionLike) -> cp.Expression:
    expr = _as_affine(name, x)
    if expr.ndim != 2 or expr.shape[0] != expr.shape[1]:
        raise InputError(f"{name} must be a square matrix, but has shape {expr.shape}.")
    return expr


def _as_affine(name: str, x: ExpressionLike) -> cp.Expression:
    expr = as_expression(name, x)
    if not expr.is_affine():
        raise InputError(f"{name} must be a variable or an affine expression.")
    return expr


def as_axis(x: cp.Expression, axis: int | None) -> int | None:
    """A nonnegative axis of x, or None where the one slice along it is the whole of x."""
    if axis is None:
        return None
    if axis not in range(-x.ndim, x.ndim):
        raise InputError(f"axis must be None or an axis of shape {x.shape}, not {axis!r}.")
    is_one_slice = x.ndim == 1 or x.size == x.shape[axis]
    return None if is_one_slice else axis % x.ndim


@dataclass(frozen=True, eq=False)
class Untransposed:
    """What stands under an expression's outer `.T`, `.H` and `conj`.

    Attributes:
        axis: The axis of `expr` that a given axis of the whole expression comes from.
        is_flipped: Whether the whole is the transpose of `expr`. Conjugating a Hermitian matrix
            flips it too.
    """

    expr: cp.Expression
    axis: int | None
    is_flipped: bool


def untransposed(x: cp.Expression, axis: int | None = None) -> Untransposed:
    is_flipped = False
    while isinstance(x, cp.conj) or _is_matrix_transpose(x):
        is_transpose = isinstance(x, cx.transpose)
        if is_transpose and axis is not None:
            axis = 1 - axis
        if is_transpose or x.is_complex():
            is_flipped = not is_flipped
        x = x.args[0]
    return Untransposed(x, axis, is_flipped)


def _is_matrix_transpose(x: cp.Expression) -> bool:
    """A `transpose` with explicit axes may leave them in their order."""
    if not isinstance(x, cx.transpose) or x.ndim != 2:
        return False
    return x.axes is None or x.axes[0] % 2 == 1
