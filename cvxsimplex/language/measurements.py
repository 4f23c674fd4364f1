"""Linear atoms that the native route applies as operators, and CVXPY expands only if it must."""

from collections.abc import Iterable

import cvxpy as cp
import numpy as np
from scipy.sparse.linalg import LinearOperator

from cvxsimplex.core.arrays import Array, Coefficients, Matrix, dense, hermitian_part
from cvxsimplex.core.errors import InputError
from cvxsimplex.core.operators import Operator, RankOneOperator
from cvxsimplex.core.pauli import PauliOperator
from cvxsimplex.expressions import internals as cx
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.inputs.effects import Effects, EffectsLike
from cvxsimplex.inputs.paulis import parse_labels
from cvxsimplex.inputs.types import Data
from cvxsimplex.language.arguments import ExpressionLike, as_square_affine


class LinearImage(cx.AffAtom):
    """A real vector that is affine in `argument`.

    CVXPY finds canonicalisers by exact type, but copies every atom that has none. So this one
    takes the argument's real and imaginary parts, and its copy is an ordinary matrix product.

    A subclass gives an `operator` on Hermitian matrices, or overrides `image` and `explicit`.
    """

    is_opaque = True  # our readers of expressions stop here, and do not look at `args`

    def __init__(
        self, argument: cp.Expression, length: int, operator: Operator | None = None
    ) -> None:
        self.argument = argument
        self.operator = operator
        self._length = length
        parts = [cp.real(argument), cp.imag(argument)] if argument.is_complex() else [argument]
        super().__init__(*parts)

    def image(self, value: Array) -> Array:
        """The atom's value, at a value of the argument."""
        assert self.operator is not None
        return self.operator.forward(hermitian_part(value))

    def explicit(self) -> tuple[Matrix, Coefficients]:
        """The matrix on the argument's coordinates, and the offset."""
        assert self.operator is not None
        return self.operator.explicit(), 0.0

    def numeric(self, values: list[Matrix]) -> Array:
        parts = [np.asarray(dense(value), float) for value in values]
        if len(parts) == 1:
            return self.image(parts[0])
        real, imaginary = parts
        return self.image(real + 1j * imaginary)

    def copy(
        self, args: list[cp.Expression] | None = None, id_objects: object = None
    ) -> cp.Expression:
        parts = args or self.args
        matrix, offset = self.explicit()
        # In the coordinates of a complex argument, real and imaginary parts alternate.
        products = [
            matrix[:, first :: len(parts)] @ cp.vec(part, order="C")
            for first, part in enumerate(parts)
        ]
        return cx.AddExpression(products) + offset

    @property
    def grad(self) -> dict[cp.Variable, Matrix | None]:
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
    operator: PauliOperator

    @property
    def sees_phases(self) -> bool:
        """Whether some Pauli matrix is imaginary, as it is with an odd number of factors Y."""
        return bool((self.operator.n_y % 2).any())


class QuadraticMeasurements(LinearImage):
    operator: RankOneOperator


class MeasurementProbabilities(LinearImage):
    sees_phases: bool


def pauli_expectations(B: ExpressionLike, labels: Iterable[str]) -> cp.Expression:
    """The real vector tr(PᵢB), for labels such as ``"XIZ"``. Affine.

    The leftmost letter is the first Kronecker factor; case and spaces do not matter. Only B's
    Hermitian part counts. On the native route no Pauli matrix is formed.
    """
    x_masks, z_masks, n_qubits = parse_labels(labels)
    matrix = as_square_affine("B", B)
    side = matrix.shape[0]
    if side != 2**n_qubits:
        raise InputError(
            f"Labels of {n_qubits} letters need a matrix of side {2**n_qubits}, not {side}."
        )
    operator = PauliOperator(x_masks, z_masks, side, matrix.is_complex())
    return PauliExpectations(matrix, x_masks.size, operator)


def measurement_probabilities(B: ExpressionLike, effects: EffectsLike) -> cp.Expression:
    """The real vector tr(EᵢB). Affine. Only B's Hermitian part counts.

    Args:
        effects: An (n, m, m) array of Hermitian matrices Eᵢ; or an (n, m) array of kets, for
            ⟨kᵢ|B|kᵢ⟩; or a tuple of such arrays, one for each subsystem. The tuple stands for all
            their tensor products, with the last subsystem's effect changing fastest. The native
            route never forms those.
    """
    matrix = as_square_affine("B", B)
    read = Effects.read(effects)
    if read.dim != matrix.shape[0]:
        raise InputError(
            f"The effects act on dimension {read.dim}{read.hint}, but B is {matrix.shape}."
        )
    atom = MeasurementProbabilities(matrix, read.size, read.operator(matrix.is_complex()))
    atom.sees_phases = read.sees_phases
    return atom


def quadratic_measurements(B: ExpressionLike, X: Data | LinearOperator) -> cp.Expression:
    """The real diagonal of X B Xᴴ, which is xᵢᵀ B xᵢ over the rows xᵢ of a real X. Affine.

    For B = ββᴴ it is the squared magnitudes of Xβ. Only B's Hermitian part counts. A SciPy
    `LinearOperator` is stored as a matrix, like B itself.
    """
    matrix = as_square_affine("B", B)
    vectors = as_array("X", X, (2,), complex_ok=True)
    n_vectors, side = vectors.shape
    if side != matrix.shape[0]:
        raise InputError(f"B must have the side {side} of X's rows; it is {matrix.shape}.")
    operator = RankOneOperator(vectors.copy(), matrix.is_complex())
    return QuadraticMeasurements(matrix, n_vectors, operator)
