"""The derivative of one nonlinear atom: by our formula, by CVXPY's, or by central differences.

For a complex argument u, the derivative is the d for which the atom changes by Re(d · Δu).
"""

from collections.abc import Callable

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Indices, Matrix, hermitian_part, unit_vector
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.curves import curve_of
from cvxsimplex.expressions.trees import by_class
from cvxsimplex.expressions.values import Evaluator

# Where a derivative is infinite, the one this far inside the domain (relatively) stands in.
_INSIDE = 1e-10
# The moves into the domain that are tried in turn, relative to the argument's largest entry.
_MARGINS = (0.0, _INSIDE, 1e-4, 1.0)
_DIFFERENCE_STEP = 1e-6  # relative to the argument's largest entry


def entry_derivatives(atom: cx.Atom, u: Array, evaluate: Evaluator) -> Array | None:
    """Derivatives for atoms that are common, complex, or steep at their domain's edge.

    There is one for each entry of the first argument, whose value is u. Other atoms give None.
    """
    return _formula_for(type(atom))(atom, u, evaluate)


def _of_quad_over_lin(atom: cp.quad_over_lin, u: Array, evaluate: Evaluator) -> Array:
    return 2 * np.conj(u) / evaluate(atom.args[1]).item()


def _of_absolute_values(atom: cx.Atom, u: Array, evaluate: Evaluator) -> Array:
    return np.conj(np.sign(u))


def _of_infinity_norm(atom: cp.norm_inf, u: Array, evaluate: Evaluator) -> Array | None:
    if atom.size != 1:
        return None
    largest = int(np.abs(u).argmax())
    return np.conj(np.sign(u)).ravel() * unit_vector(u.size, largest)


def _of_pnorm(atom: cx.Pnorm, u: Array, evaluate: Evaluator) -> Array | None:
    if atom.p != 2:
        return None
    lengths = np.sqrt(np.sum(np.abs(u) ** 2, axis=atom.axis, keepdims=True))
    return np.conj(u) / np.where(lengths > 0, lengths, 1.0)


def _of_curve(atom: cx.Atom, u: Array, evaluate: Evaluator) -> Array | None:
    curve = curve_of(atom)
    return None if curve is None else curve.finite_derivative(u.ravel(), _INSIDE)


_FORMULAS: dict[type, Callable[[cx.Atom, Array, Evaluator], Array | None]] = {
    cp.quad_over_lin: _of_quad_over_lin,
    cp.abs: _of_absolute_values,
    cp.norm1: _of_absolute_values,
    cp.norm_inf: _of_infinity_norm,
    cx.Pnorm: _of_pnorm,
}
_formula_for = by_class(_FORMULAS, _of_curve)


def atom_jacobian(atom: cx.Atom, values: list[Array], position: int) -> Matrix:
    """The Jacobian of any atom in one argument, in row order, at these `values` of them all."""
    is_complex = atom.args[position].is_complex()
    jacobian = None if is_complex else _by_cvxpy(atom, values, position)
    return _by_central_differences(atom, values, position) if jacobian is None else jacobian


def _by_cvxpy(atom: cx.Atom, values: list[Array], position: int) -> Matrix | None:
    """CVXPY's Jacobian, after the least move into the atom's domain that makes it finite."""
    u = values[position]
    magnitude = np.abs(u).max() or 1.0
    is_matrix_function = _is_square(u) and not isinstance(atom, cx.Elementwise)
    inward = np.eye(len(u)) if is_matrix_function else 1.0
    dominant_margin = 2.0 * u.size  # makes any symmetric matrix positive definite
    moved = list(values)
    for margin in (*_MARGINS, dominant_margin):
        moved[position] = u + margin * magnitude * inward
        try:
            gradient = cx.atom_gradients(atom, moved)[position]
        except (NotImplementedError, ValueError):  # the latter is a fault in that of `cummax`
            return None
        if gradient is None:
            continue
        transposed = sp.csr_array(gradient if np.ndim(gradient) == 2 else [[gradient]])
        if np.isfinite(transposed.data).all():
            return transposed[_row_order(atom.args[position])][:, _row_order(atom)].T
    return None


def _by_central_differences(atom: cx.Atom, values: list[Array], position: int) -> Array:
    """For the atoms that CVXPY cannot differentiate. A Hermitian argument is kept Hermitian."""
    u = values[position]
    step = _DIFFERENCE_STEP * (np.abs(u).max() or 1.0)
    is_hermitian = _is_square(u) and np.allclose(u, u.conj().T, rtol=0, atol=step)
    directions = (1, 1j) if np.iscomplexobj(u) else (1,)
    jacobian = np.zeros((atom.size, u.size), dtype=u.dtype)
    moved = list(values)
    for direction in directions:
        for entry in range(u.size):
            change = unit_vector(u.size, entry).reshape(u.shape) * (direction * step)
            if is_hermitian:
                change = hermitian_part(change)
            for sign in (1, -1):
                moved[position] = u + sign * change
                half_of_quotient = np.ravel(atom.numeric(moved)).real * (sign / (2 * step))
                jacobian[:, entry] += np.conj(direction) * half_of_quotient
    return jacobian


def _is_square(u: Array) -> bool:
    return u.ndim == 2 and u.shape[0] == u.shape[1]


def _row_order(expr: cp.Expression) -> Indices:
    """For each entry in row order, its place in CVXPY's column order."""
    return np.arange(expr.size).reshape(expr.shape, order="F").ravel()
