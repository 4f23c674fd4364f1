"""The maps that CVXPY's linear atoms stand for, on entries in row order."""

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices, Matrix, dense

MAX_ENTRIES = 1e8  # of a matrix that is formed from smaller ones


def broadcast_sources(arg: cp.Expression, expr: cp.Expression) -> Indices:
    """For each entry of `expr`, the entry of `arg` that broadcasting puts there."""
    numbers = np.arange(arg.size).reshape(arg.shape)
    return np.broadcast_to(numbers, expr.shape).ravel()


def sum_targets(atom: cp.Expression) -> Indices:
    """For each entry of the first argument, the sum along `atom.axis` that it goes into."""
    arg = atom.args[0]
    axes = np.atleast_1d(atom.axis) % arg.ndim
    shape = [1 if axis in axes else length for axis, length in enumerate(arg.shape)]
    numbers = np.arange(atom.size).reshape(shape)
    return np.broadcast_to(numbers, arg.shape).ravel()


def rearrangement_sources(atom: cp.Expression) -> Indices:
    """Where each entry comes from, by applying the atom to the entries' numbers.

    The numbers run on through all the arguments. They start at 1, so that 0 marks an entry that
    the atom fills with zero, as `diag` does.
    """
    numbers = []
    start = 1
    for arg in atom.args:
        numbers.append(np.arange(start, start + arg.size, dtype=float).reshape(arg.shape))
        start += arg.size
    return np.asarray(dense(atom.numeric(numbers))).astype(np.intp).ravel()


def product_matrix(factor: cp.Expression, arg: cp.Expression, is_on_left: bool) -> Matrix | None:
    """The matrix of X ↦ A X, which is A ⊗ I, or of X ↦ X A, which is I ⊗ Aᵀ; None if too large.

    A is the constant `factor` and X is `arg`. For a vector X, the data is not copied.
    """
    matrix = factor.value if is_on_left else factor.value.T
    if matrix.ndim == 1:
        matrix = dense(matrix).reshape(1, -1)
    n_copies = arg.size // matrix.shape[1]
    if n_copies <= 1:
        return matrix
    if n_copies * matrix.size > MAX_ENTRIES:
        return None
    identity = sp.eye_array(n_copies)
    if is_on_left:
        return sp.kron(matrix, identity, format="csr")
    return sp.kron(identity, matrix, format="csr")


def probed_matrix(atom: cp.Expression, arg: cp.Expression, constants: list[Array | None]) -> Matrix:
    """The matrix of an atom that is linear in `arg`, from its values on unit vectors.

    `constants` holds the values of the atom's arguments, with None in the place of `arg`.
    """
    columns = []
    for unit in np.eye(arg.size):
        values = [unit.reshape(arg.shape) if value is None else value for value in constants]
        columns.append(np.ravel(atom.numeric(values)))
    return sp.csr_array(np.transpose(columns))
