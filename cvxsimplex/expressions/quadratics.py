"""Reading squares and quadratic forms of one variable."""

from dataclasses import dataclass, field
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, Coefficients, Matrix, dense, is_mostly_filled
from cvxsimplex.core.definiteness import convexity_shortfall
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.operators import Design, MatrixDesign, Mixed, coordinates, hermitian_from
from cvxsimplex.core.quadratic import Form, LeastSquares, Quadratic, Term
from cvxsimplex.expressions.affine import Affine, Coordinates, read_affine, read_functional
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.entrywise import entrywise
from cvxsimplex.expressions.linear import Weights, constant, expand, is_linear
from cvxsimplex.expressions.terms import (
    QuadraticForm,
    Squares,
    Summand,
    rearranged_variable,
    summands,
)
from cvxsimplex.expressions.trees import nodes


@dataclass
class QuadraticSum:
    """Σ weight · term(x) + Σ squares · x² + linear · x + constant, in real coordinates.

    The terms are convex, but `squares` may have either sign.
    """

    terms: list[tuple[float, Term]] = field(default_factory=list)
    squares: Coefficients = 0.0
    linear: Coefficients = 0.0
    constant: float = 0.0

    @property
    def concavity(self) -> Array:
        """The weights of its concave part, −Σ concavity · x²."""
        return np.maximum(-self.squares, 0.0)


class QuadraticReader:
    """Reads the quadratic terms in one variable, which is a vector or else Hermitian.

    It remembers each reading that the Parameter `varying` cannot change.
    """

    def __init__(self, space: Coordinates, is_matrix: bool, varying: Any = None) -> None:
        (self.variable,) = space.variables
        self.space, self.is_matrix, self._varying = space, is_matrix, varying
        self._memory: dict[Any, Any] = {}

    def add(self, summand: Summand, parts: QuadraticSum) -> bool:
        """Add the term if it is linear or quadratic, and say whether it was."""
        if isinstance(summand, Squares):
            self._add_squares(summand, parts)
        elif isinstance(summand, QuadraticForm):
            self._add_form(summand, parts)
        elif is_linear(summand.atom):
            linear, offset = self._functional(summand.atom, summand.weights)
            parts.linear = parts.linear + linear
            parts.constant += offset
        else:
            return False
        return True

    def convex_part(self, parts: QuadraticSum) -> Quadratic:
        linear = parts.linear
        if self.is_matrix and isinstance(linear, np.ndarray):
            linear = hermitian_from(linear, self.variable.shape[0])
        return Quadratic(tuple(parts.terms), np.maximum(parts.squares, 0.0), linear, parts.constant)

    def convex_quadratic(self, expr: cp.Expression) -> Quadratic:
        """Read an expression that has to be a convex quadratic everywhere."""
        parts = QuadraticSum()
        for term in summands(expr):
            if term.weights.any() and not self.add(term, parts):
                raise Declined(f"it has the term {describe(term.atom)}")
        if parts.concavity.any():
            raise Declined("it has a concave term")
        return self.convex_part(parts)

    def _functional(self, atom: cp.Expression, weights: Array) -> tuple[Coefficients, float]:
        if weights.size > 1 or atom.is_complex():
            return read_functional(atom, weights, self.space)
        linear, offset = self.remembered(
            atom, "linear", lambda: read_functional(atom, np.ones(1), self.space)
        )
        return weights[0] * linear, weights[0] * offset

    def remembered(self, atom: Any, key: Any, compute: Any) -> Any:
        if (id(atom), key) not in self._memory:
            if self._varying is not None and any(p is self._varying for p in atom.parameters()):
                return compute()
            self._memory[id(atom), key] = compute()
        return self._memory[id(atom), key]

    def affine(self, expr: cp.Expression, part: complex = 1.0) -> Affine:
        affine = read_affine(expr, self.space, part)
        if affine.rest:
            raise Declined(f"{describe(affine.rest[0][0])} cannot be read as a matrix")
        return affine

    def _add_squares(self, summand: Squares, parts: QuadraticSum) -> None:
        atom, argument, weights = summand.atom, summand.argument, summand.weights
        if weights.size == 1 and rearranged_variable(argument) is self.variable:
            parts.squares = parts.squares + weights[0]
            return
        scale = weights[0] if weights.size == 1 else np.abs(weights).max()
        rows = weights / scale
        pieces = self.remembered(
            argument, rows.tobytes(), lambda: self._read_squares(argument, rows)
        )
        if pieces.terms and (scale < 0 or rows.min() < 0):
            raise Declined(f"the concave term {describe(atom)} is not separable")
        parts.terms += [(scale * weight, term) for weight, term in pieces.terms]
        parts.squares = parts.squares + scale * pieces.squares
        parts.linear = parts.linear + scale * pieces.linear
        parts.constant += scale * pieces.constant

    def _read_squares(self, argument: cp.Expression, rows: Array) -> QuadraticSum:
        """Σ rows · |argument|², as least-squares terms or, entry by entry, as a diagonal."""
        pieces = QuadraticSum()
        if self.is_matrix and rows.size == 1 and (shifted := self._shifted_variable(argument)):
            slope, offset = shifted
            cross = 2 * slope * coordinates(offset)
            return QuadraticSum([], slope * slope, cross, float(np.vdot(offset, offset).real))
        for part in (1, -1j) if argument.is_complex() else (1,):
            affine = read_affine(argument, self.space, part)
            entries = None if self.is_matrix else entrywise(affine)
            if entries is None:
                pieces.terms.append(self.least_squares(affine, np.abs(rows)))
                continue
            places, slopes = entries
            squares = np.bincount(places, rows * slopes * slopes, self.space.size)
            pieces.squares = pieces.squares + (squares if np.ptp(squares) else squares[0])
            cross = 2 * rows * slopes * affine.offset
            pieces.linear = pieces.linear + np.bincount(places, cross, self.space.size)
            pieces.constant += float(np.sum(rows * affine.offset**2))
        return pieces

    def _shifted_variable(self, expr: cp.Expression) -> tuple[float, Array] | None:
        """Read s · B + C, for a real s."""
        while isinstance(expr, cp.reshape):
            expr = expr.args[0]
        leaves = list(expand(expr, Weights()))
        varying = [(leaf, own) for leaf, own in leaves if not leaf.is_constant()]
        if len(varying) != 1 or varying[0][0] is not self.variable:
            return None
        weights = varying[0][1]
        if weights.matrix is not None or weights.scale.imag or _has_parts(expr):
            return None
        constants = [own.of(constant(leaf).ravel()) for leaf, own in leaves if leaf.is_constant()]
        offset = sum(
            constants, np.zeros(expr.size, complex if self.variable.is_complex() else float)
        )
        if np.iscomplexobj(offset) and not self.variable.is_complex():
            return None
        return weights.scale.real, offset

    def least_squares(self, affine: Affine, rows: Array) -> tuple[float, LeastSquares]:
        """Σ rows · affine², with the data uncopied where the rows weigh the same."""
        weights, operator = affine.weights, None
        if affine.rest:
            (atom, own), *others = affine.rest
            unmixed = not others and weights.matrix is not None and not weights.matrix.size
            if not (
                unmixed
                and self.is_matrix
                and getattr(atom, "argument", None) is self.variable
                and atom.operator
            ):
                raise Declined(f"{describe(atom)} cannot be read as one linear map")
            weights, operator = own.real(), atom.operator
        if rows.size > 1:
            roots = sp.diags_array(np.sqrt(rows), format="csr")
            weights = Weights(
                weights.scale, roots if weights.matrix is None else roots @ weights.matrix
            )
        scale, matrix = weights.scale, weights.matrix
        if scale == 0:
            scale, matrix, operator = 1.0, sp.csr_array((affine.offset.size, self.space.size)), None
        if operator is not None:
            operator = operator if matrix is None else Mixed(matrix, operator)
        else:
            matrix = _solver_ready(Weights(1.0, matrix).full(self.space.size))
            dim = self.variable.shape[0] if self.is_matrix else 0
            operator = MatrixDesign(matrix, dim) if dim else Design(matrix)
        return scale * scale, LeastSquares(operator, -np.sqrt(rows) * affine.offset / scale)

    def _add_form(self, summand: QuadraticForm, parts: QuadraticSum) -> None:
        sign = np.sign(summand.weights[0])
        weight = abs(summand.weights[0])
        size, term, shift = self.remembered(summand.atom, sign, lambda: self._read_form(summand))
        parts.terms.append((weight * size, term))
        parts.squares = parts.squares - weight * shift

    def _read_form(self, summand: QuadraticForm) -> tuple[float, Term, float]:
        """The signed form as size · term − shift · ‖x‖², with a convex term."""
        negated = summand.weights[0] < 0
        matrix = -summand.matrix if negated else summand.matrix
        if summand.argument.is_complex():
            raise Declined(f"{describe(summand.atom)} has a complex argument")
        matrix, affine = matrix.real, self.affine(summand.argument)
        shift = 0.0 if summand.is_declared_psd and not negated else convexity_shortfall(matrix)
        if affine.weights.matrix is None and affine.weights.scale and not self.is_matrix:
            scale, offset = affine.weights.scale, affine.offset
            pulled = matrix @ offset if offset.any() else offset
            if shift:
                matrix = matrix + shift * sp.eye_array(matrix.shape[0])
            matrix = sp.csr_array(matrix) if sp.issparse(matrix) else np.ascontiguousarray(matrix)
            form = Form(matrix, 2 * pulled / scale, float(offset @ pulled) / scale**2)
            return scale**2, form, shift * scale**2
        if shift:
            raise Declined(f"{describe(summand.atom)} is not convex")
        if _is_diagonal(matrix):
            return *self.least_squares(affine, np.maximum(matrix.diagonal(), 0.0)), 0.0
        values, vectors = np.linalg.eigh(dense(matrix))
        root = Weights(1.0, (vectors * np.sqrt(np.maximum(values, 0.0))).T)
        rooted = Affine(root.then(affine.weights.full(self.space.size)), root.of(affine.offset), [])
        return *self.least_squares(rooted, np.ones(1)), 0.0


def _has_parts(expr: cp.Expression) -> bool:
    return any(isinstance(node, cp.real | cp.imag | cp.conj) for node in nodes(expr))


def _is_diagonal(matrix: Matrix) -> bool:
    count = matrix.count_nonzero() if sp.issparse(matrix) else np.count_nonzero(matrix)
    return count == np.count_nonzero(matrix.diagonal())


def _solver_ready(matrix: Matrix) -> Matrix:
    if is_mostly_filled(matrix):
        return np.asarray(dense(matrix), dtype=float)
    return sp.csc_array(matrix, dtype=float)
