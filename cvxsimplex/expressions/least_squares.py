"""Weighted squares of an affine expression in one variable, as a term for the native solvers."""

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix, dense, is_mostly_filled
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.operators import Design, MatrixDesign, Mixed, Operator
from cvxsimplex.core.quadratic import LeastSquares
from cvxsimplex.expressions.affine import Affine
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.custom import operator_on_variable
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.weights import Weights


def as_least_squares(
    affine: Affine, row_weights: Array, space: Coordinates, is_matrix: bool
) -> tuple[float, LeastSquares]:
    """Σ row_weights · affine² as a weight and a term; one row weight may stand for all.

    For D = diag(row_weights), ‖√D (s A x + b)‖² = s² ‖√D A x + √D b / s‖². The scale s goes into
    the weight, so that A is not copied where the rows weigh the same.
    """
    scale, operator = scaled_operator(affine, space, is_matrix, np.sqrt(row_weights))
    target = -np.sqrt(row_weights) * affine.offset / scale
    return scale * scale, LeastSquares(operator, target)


def scaled_operator(
    affine: Affine, space: Coordinates, is_matrix: bool, row_factors: Array
) -> tuple[float, Operator]:
    """The linear part as a scale and an operator. One row factor is left out, as if it were 1."""
    weights = affine.weights
    operator = None
    if affine.rest:
        weights, operator = _weights_and_operator(affine, space, is_matrix)
    if row_factors.size > 1:
        weights = weights.with_rows_scaled(row_factors)
    if weights.scale == 0:
        weights = Weights(1.0, sp.csr_array((affine.offset.size, space.size)))
        operator = None
    if operator is None:
        operator = _design(Weights(1.0, weights.matrix).full(space.size), space, is_matrix)
    elif weights.matrix is not None:
        operator = Mixed(weights.matrix, operator)
    return weights.scale, operator


def _weights_and_operator(
    affine: Affine, space: Coordinates, is_matrix: bool
) -> tuple[Weights, Operator]:
    """Read weights @ operator(B) + offset, for one of our atoms on the matrix variable B."""
    atom, weights = affine.rest[0]
    operator = operator_on_variable(atom) if is_matrix and affine.is_one_atom else None
    if operator is None or atom.argument is not space.variables[0]:
        raise Declined(f"{describe(atom)} cannot be read as one linear map")
    return weights.real(), operator


def _design(matrix: Matrix, space: Coordinates, is_matrix: bool) -> Operator:
    if is_mostly_filled(matrix):
        matrix = np.asarray(dense(matrix), dtype=float)
    else:
        matrix = sp.csc_array(matrix, dtype=float)
    return MatrixDesign(matrix, space.variables[0].shape[0]) if is_matrix else Design(matrix)
