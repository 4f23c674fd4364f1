"""Linear atoms that the native route applies as operators, and CVXPY expands only if it must."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.inputs import Array, Matrix, dense
from cvxsimplex.modeling import internals as cx


class LinearImage(cx.AffAtom):
    """A real vector that is affine in `argument`.

    CVXPY finds canonicalisers by exact type, but copies every atom that has none. So this one
    takes the argument's real and imaginary parts, and its copy is an ordinary matrix product.
    """

    is_opaque = True

    def __init__(self, argument: cp.Expression, length: int) -> None:
        self.argument, self._length = argument, length
        is_complex = argument.is_complex()
        super().__init__(*([cp.real(argument), cp.imag(argument)] if is_complex else [argument]))

    def operator(self, is_complex: bool) -> Any:
        """The map, with `forward`, `adjoint` and `explicit`."""
        raise NotImplementedError

    def image(self, value: Array) -> Array:
        return self.operator(self.argument.is_complex()).forward(value)

    def explicit(self) -> tuple[Matrix, Array | float]:
        """The matrix on the argument's coordinates, and the offset."""
        return self.operator(self.argument.is_complex()).explicit(), 0.0

    def numeric(self, values: list[Any]) -> Array:
        parts = [np.asarray(dense(value), float) for value in values]
        return self.image(parts[0] + 1j * parts[1] if len(parts) == 2 else parts[0])

    def copy(self, args: Any = None, id_objects: Any = None) -> cp.Expression:
        args, (matrix, offset) = args or self.args, self.explicit()
        products = [
            matrix[:, part :: len(args)] @ cp.vec(arg, order="C") for part, arg in enumerate(args)
        ]
        return cx.AddExpression(products) + offset

    @property
    def grad(self) -> Any:
        return self.copy().grad

    def get_data(self) -> list[int]:
        return [self.id]  # or CVXPY would take two of these on one argument for the same

    def name(self) -> str:
        return f"{type(self).__name__}({self.argument.name()})"

    def shape_from_args(self) -> tuple[int, ...]:
        return (self._length,)

    def sign_from_args(self) -> tuple[bool, bool]:
        return False, False

    def is_incr(self, idx: int) -> bool:
        return False

    is_decr = is_incr
