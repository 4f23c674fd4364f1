"""Linear atoms that the native route applies as operators, and CVXPY expands only if it must."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, Matrix, dense
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.operators import RankOneOperator
from cvxsimplex.core.pauli import PauliOperator
from cvxsimplex.expressions import internals as cx
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.inputs.paulis import parse_labels
from cvxsimplex.language.sets import as_affine


class LinearImage(cx.AffAtom):
    """A real vector that is affine in `argument`.

    CVXPY finds canonicalisers by exact type, but copies every atom that has none. So this one
    takes the argument's real and imaginary parts, and its copy is an ordinary matrix product.
    """

    is_opaque = True

    def __init__(self, argument: cp.Expression, length: int, operator: Any = None) -> None:
        self.argument, self._length, self.operator = argument, length, operator
        is_complex = argument.is_complex()
        super().__init__(*([cp.real(argument), cp.imag(argument)] if is_complex else [argument]))

    def image(self, value: Array) -> Array:
        return self.operator.forward((value + value.conj().T) / 2)

    def explicit(self) -> tuple[Matrix, Array | float]:
        """The matrix on the argument's coordinates, and the offset."""
        return self.operator.explicit(), 0.0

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


class PauliExpectations(LinearImage):
    @property
    def sees_phases(self) -> bool:
        return bool((self.operator.n_y % 2).any())


class QuadraticMeasurements(LinearImage):
    pass


def pauli_expectations(B: Any, labels: Any) -> cp.Expression:
    """The real vector tr(PᵢB), for labels such as ``"XIZ"``. Affine.

    The leftmost letter is the first Kronecker factor; case and spaces do not matter. Only B's
    Hermitian part counts. On the native route no Pauli matrix is formed.
    """
    x_masks, z_masks, n_qubits = parse_labels(labels)
    B = as_affine("B", B, square=True)
    if B.shape[0] != 2**n_qubits:
        raise InputError(
            f"Labels of {n_qubits} letters need a matrix of side {2**n_qubits}, not {B.shape[0]}."
        )
    operator = PauliOperator(x_masks, z_masks, B.shape[0], B.is_complex())
    return PauliExpectations(B, x_masks.size, operator)


def quadratic_measurements(B: Any, X: Any) -> cp.Expression:
    """The vector xᵢᵀ B xᵢ over the rows xᵢ of a real matrix X, for a real square B. Affine."""
    B, X = as_affine("B", B, square=True), as_array("X", X, (2,))
    if B.is_complex() or X.shape[1] != B.shape[0]:
        raise InputError(
            f"B must be real, with the side {X.shape[1]} of X's rows; it is {B.shape}."
        )
    return QuadraticMeasurements(B, len(X), RankOneOperator(X.copy()))
