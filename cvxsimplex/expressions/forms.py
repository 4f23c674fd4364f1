"""A quadratic form in one variable, as a convex term for the native solvers."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices, Matrix, dense, is_diagonal
from cvxsimplex.core.definiteness import convexity_shortfall
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.quadratic import Form, Term
from cvxsimplex.expressions.affine import Affine, read_as_matrix
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.entrywise import entrywise
from cvxsimplex.expressions.least_squares import as_least_squares
from cvxsimplex.expressions.terms import QuadraticForm
from cvxsimplex.expressions.weights import Weights


@dataclass(frozen=True)
class ConvexifiedForm:
    """weight · term(x) − concavity · ‖x‖², with a convex term."""

    weight: float
    term: Term
    concavity: float = 0.0


def read_form(form: QuadraticForm, space: Coordinates, is_matrix: bool) -> ConvexifiedForm:
    """Read the form with the sign of its weight, but not the magnitude."""
    if form.argument.is_complex():
        raise Declined(f"{describe(form.atom)} has a complex argument")
    is_negated = form.weights[0] < 0
    matrix = (-form.matrix if is_negated else form.matrix).real
    argument = read_as_matrix(form.argument, space)
    is_known_convex = form.is_declared_psd and not is_negated
    shortfall = 0.0 if is_known_convex else convexity_shortfall(matrix)
    is_multiple_of_variable = argument.weights.matrix is None and argument.weights.scale != 0
    if is_multiple_of_variable and not is_matrix:
        return _as_form(matrix, argument, shortfall)
    if shortfall:
        raise Declined(f"{describe(form.atom)} is not convex")
    entries = None if is_matrix or sp.issparse(matrix) else entrywise(argument)
    if (
        entries is not None
        and np.unique(entries[0]).size == len(entries[0])
        and not is_diagonal(matrix)
    ):
        return _in_some_entries(dense(matrix), *entries, argument.offset, space.size)
    return _as_squares(matrix, argument, space, is_matrix)


def _in_some_entries(
    matrix: Array, places: Indices, slopes: Array, offset: Array, size: int
) -> ConvexifiedForm:
    """For the argument slopes · x[places] + offset, with distinct places."""
    padded = np.zeros((size, size))
    padded[np.ix_(places, places)] = slopes[:, None] * matrix * slopes
    Qb = matrix @ offset
    return ConvexifiedForm(
        1.0, Form(padded, np.bincount(places, 2 * slopes * Qb, size), offset @ Qb)
    )


def _as_form(matrix: Matrix, argument: Affine, shortfall: float) -> ConvexifiedForm:
    """For the argument s x + b and the shortfall c of the matrix Q, by

    (s x + b)ᵀ Q (s x + b) = s² (xᵀ (Q + cI) x + 2 bᵀQ x / s + bᵀQ b / s²) − c s² ‖x‖².
    """
    s = argument.weights.scale
    b = argument.offset
    Qb = matrix @ b if b.any() else b
    if shortfall:
        matrix = matrix + shortfall * sp.eye_array(matrix.shape[0])
    matrix = sp.csr_array(matrix) if sp.issparse(matrix) else np.ascontiguousarray(matrix)
    term = Form(matrix, 2 * Qb / s, float(b @ Qb) / s**2)
    return ConvexifiedForm(s**2, term, shortfall * s**2)


def _as_squares(
    matrix: Matrix, argument: Affine, space: Coordinates, is_matrix: bool
) -> ConvexifiedForm:
    """By uᵀ Q u = ‖R u‖², for a semidefinite Q = RᵀR."""
    if is_diagonal(matrix):
        row_weights = np.maximum(matrix.diagonal(), 0.0)
        return ConvexifiedForm(*as_least_squares(argument, row_weights, space, is_matrix))
    eigenvalues, eigenvectors = np.linalg.eigh(dense(matrix))
    root = Weights(1.0, (eigenvectors * np.sqrt(np.maximum(eigenvalues, 0.0))).T)
    residual = Affine(root.then(argument.weights.full(space.size)), root.of(argument.offset), [])
    return ConvexifiedForm(*as_least_squares(residual, np.ones(1), space, is_matrix))
