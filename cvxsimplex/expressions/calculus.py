"""Derivatives of expressions, without touching the variables' own values."""

from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.affine import Coordinates, total
from cvxsimplex.expressions.curves import curve_of
from cvxsimplex.expressions.linear import Weights, expand, through_sum
from cvxsimplex.expressions.values import Evaluator

# Where a slope is infinite, the tangent this far inside the domain (relatively) stands in.
_INSIDE = 1e-10


class Differentiator(Evaluator):
    """An `Evaluator` that also gives derivatives at its point."""

    def jacobian(self, expr: cp.Expression, weights: Weights, space: Coordinates) -> list[Weights]:
        """Terms whose sum is the Jacobian of weights @ expr; a subgradient where it has a kink."""
        found = []
        for leaf, own in expand(expr, weights):
            if isinstance(leaf, cp.Variable):
                found.append(space.embed(leaf, own))
            elif not leaf.is_constant():
                for arg, inner in self._chain(leaf, own.real()):
                    found += self.jacobian(arg, inner, space)
        return found

    def gradient(self, expr: cp.Expression, row: Array, space: Coordinates) -> Array:
        return total(self.jacobian(expr, Weights(1.0, row[None]), space), 1, space.size).row()

    def _chain(self, atom: Any, weights: Weights) -> list[tuple[cp.Expression, Weights]]:
        first, value = atom.args[0], self(atom.args[0])
        if all(arg.is_constant() for arg in atom.args[1:]):
            if isinstance(atom, cx.QuadForm):
                slopes = 2 * np.conj(self._value(atom.args[1]) @ value).reshape(1, -1)
                return [(first, weights.then(slopes))]
            if (slopes := self._entry_slopes(atom, value)) is not None:
                summed = weights if atom.size == first.size else through_sum(atom, weights)
                return [(first, summed.then_diagonal(slopes.ravel()))]
        varying = [i for i, arg in enumerate(atom.args) if not arg.is_constant()]
        return [(atom.args[i], weights.then(self._atom_jacobian(atom, i))) for i in varying]

    def _entry_slopes(self, atom: Any, u: Array) -> Array | None:
        """Derivatives for atoms that are common, complex, or steep at their domain's edge."""
        if isinstance(atom, cp.quad_over_lin):
            return 2 * np.conj(u) / self(atom.args[1]).item()
        if isinstance(atom, cp.abs | cp.norm1):
            return np.conj(np.sign(u))
        if isinstance(atom, cp.norm_inf) and atom.size == 1:
            return np.conj(np.sign(u)).ravel() * (np.arange(u.size) == np.abs(u).argmax())
        if isinstance(atom, cx.Pnorm) and atom.p == 2:
            lengths = np.sqrt(np.sum(np.abs(u) ** 2, axis=atom.axis, keepdims=True))
            return np.conj(u) / np.where(lengths > 0, lengths, 1.0)
        curve = curve_of(atom)
        return None if curve is None else curve.finite_derivative(u.ravel(), _INSIDE)

    def _atom_jacobian(self, atom: Any, position: int) -> Matrix:
        values = [self(arg) for arg in atom.args]
        arg, u = atom.args[position], values[position]
        size = np.abs(u).max() or 1.0
        square = u.ndim == 2 and len(u) == u.shape[1]
        inward = np.eye(len(u)) if square and not isinstance(atom, cx.Elementwise) else 1.0
        for margin in () if arg.is_complex() else (0.0, _INSIDE, 1e-4, 1.0, 2.0 * u.size):
            values[position] = u + margin * size * inward
            try:
                gradient = cx.atom_gradients(atom, values)[position]
            except NotImplementedError:
                break
            if gradient is not None:
                gradient = sp.csr_array(gradient if np.ndim(gradient) == 2 else [[gradient]])
                if np.isfinite(gradient.data).all():
                    return gradient[_by_rows(arg)][:, _by_rows(atom)].T
        return self._differences(atom, position)

    def _differences(self, atom: Any, position: int) -> Array:
        """Central differences, for the atoms that CVXPY cannot differentiate."""
        values = [self(arg) for arg in atom.args]
        u = values[position]
        step = 1e-6 * (np.abs(u).max() or 1.0)
        hermitian = u.ndim == 2 and len(u) == u.shape[1] and np.allclose(u, u.conj().T, 0, step)
        jacobian = np.zeros((atom.size, u.size), dtype=u.dtype)
        for unit in (1, 1j) if np.iscomplexobj(u) else (1,):
            for entry in range(u.size):
                change = (np.arange(u.size) == entry).reshape(u.shape) * (unit * step)
                change = (change + change.conj().T) / 2 if hermitian else change
                for sign in (1, -1):
                    values[position] = u + sign * change
                    slope = np.ravel(atom.numeric(values)).real * (sign / (2 * step))
                    jacobian[:, entry] += np.conj(unit) * slope
        return jacobian


def _by_rows(expr: cp.Expression) -> Array:
    """For each entry in row order, its place in CVXPY's column order."""
    return np.arange(expr.size).reshape(expr.shape, order="F").ravel()
