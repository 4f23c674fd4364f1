"""Reading the linear and quadratic terms of an objective."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, cast

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Indices, inner
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.operators import coordinates, hermitian_from
from cvxsimplex.core.quadratic import LeastSquares, Quadratic, Term
from cvxsimplex.expressions.affine import (
    Affine,
    parts_of,
    read_affine,
    read_as_matrix,
    read_functional,
)
from cvxsimplex.expressions.coordinates import Coordinates, dtype_of
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.entrywise import entrywise
from cvxsimplex.expressions.forms import read_form
from cvxsimplex.expressions.least_squares import as_least_squares
from cvxsimplex.expressions.linear import constant, expand, is_linear
from cvxsimplex.expressions.terms import (
    QuadraticForm,
    Squares,
    Summand,
    rearranged_variable,
    summands,
)
from cvxsimplex.expressions.trees import Parameters, depends_on, nodes
from cvxsimplex.expressions.weights import Weights

_Reading = TypeVar("_Reading")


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

    def add_affine(self, linear: Coefficients, constant: float) -> None:
        self.linear = self.linear + linear
        self.constant += constant

    def add_multiple(self, scale: float, other: "QuadraticSum") -> None:
        self.terms += [(scale * weight, term) for weight, term in other.terms]
        self.squares = self.squares + scale * other.squares
        self.add_affine(scale * other.linear, scale * other.constant)


class QuadraticReader:
    """Reads the quadratic terms in real variables, or else in one that is Hermitian.

    It remembers each reading that the Parameters `varying` cannot change.
    """

    def __init__(self, space: Coordinates, is_matrix: bool, varying: Parameters = ()) -> None:
        self.variable: Any = space.variables[0] if len(space.variables) == 1 else None
        self.space = space
        self.is_matrix = is_matrix
        self._varying = varying
        self._readings: dict[tuple[int, str], tuple[Hashable, object]] = {}

    def add(self, summand: Summand, parts: QuadraticSum) -> bool:
        """Add the term if it is linear or quadratic, and say whether it was."""
        if isinstance(summand, Squares):
            self._add_squares(summand, parts)
        elif isinstance(summand, QuadraticForm):
            self._add_form(summand, parts)
        elif is_linear(summand.atom):
            parts.add_affine(*self._functional(summand.atom, summand.weights))
        else:
            return False
        return True

    def convex_part(self, parts: QuadraticSum) -> Quadratic:
        linear = parts.linear
        if self.is_matrix and isinstance(linear, np.ndarray):
            linear = hermitian_from(linear, self.variable.shape[0])
        ridge = np.maximum(parts.squares, 0.0)
        return Quadratic(tuple(parts.terms), ridge, linear, parts.constant)

    def convex_quadratic(self, expr: cp.Expression) -> Quadratic:
        """Read an expression that has to be a convex quadratic everywhere."""
        parts = QuadraticSum()
        for term in summands(expr):
            if term.weights.any() and not self.add(term, parts):
                raise Declined(f"it has the term {describe(term.atom)}")
        if parts.concavity.any():
            raise Declined("it has a concave term")
        return self.convex_part(parts)

    def is_whole_variable(self, expr: cp.Expression) -> bool:
        """Whether `expr` holds every coordinate once, and nothing else."""
        return self.variable is not None and rearranged_variable(expr) is self.variable

    def affine(self, expr: cp.Expression, part: complex = 1.0) -> Affine:
        """Re(part · expr) as a matrix and an offset."""
        return read_as_matrix(expr, self.space, part)

    def least_squares(self, affine: Affine, rows: Array) -> tuple[float, LeastSquares]:
        """Σ rows · affine², with the data uncopied where the rows weigh the same."""
        return as_least_squares(affine, rows, self.space, self.is_matrix)

    def remembered(
        self, atom: cp.Expression, name: str, compute: Callable[[], _Reading], inputs: Hashable = ()
    ) -> _Reading:
        """`compute()`, unless the atom and its other `inputs` are as at the last such call."""
        last_inputs, reading = self._readings.get((id(atom), name), (None, None))
        if last_inputs != inputs:
            reading = compute()
            if not depends_on(atom, *self._varying):
                self._readings[id(atom), name] = inputs, reading
        return cast(_Reading, reading)

    def _functional(self, atom: cp.Expression, weights: Array) -> tuple[Coefficients, float]:
        if weights.size > 1 or atom.is_complex():
            return read_functional(atom, weights, self.space)
        gradient, offset = self.remembered(
            atom, "linear", lambda: read_functional(atom, np.ones(1), self.space)
        )
        return weights[0] * gradient, weights[0] * offset

    def _add_form(self, summand: QuadraticForm, parts: QuadraticSum) -> None:
        sign = np.sign(summand.weights[0])
        magnitude = abs(summand.weights[0])
        form = self.remembered(
            summand.atom, "form", lambda: read_form(summand, self.space, self.is_matrix), sign
        )
        parts.terms.append((magnitude * form.weight, form.term))
        parts.squares = parts.squares - magnitude * form.concavity

    def _add_squares(self, summand: Squares, parts: QuadraticSum) -> None:
        argument = summand.argument
        weights = summand.weights
        if weights.size == 1 and self.is_whole_variable(argument):
            parts.squares = parts.squares + weights[0]
            return
        # With the scale taken out, one reading serves every multiple of the term.
        scale = weights[0] if weights.size == 1 else np.abs(weights).max()
        row_weights = weights / scale
        squares = self.remembered(
            argument,
            "squares",
            lambda: self._read_squares(argument, row_weights),
            row_weights.tobytes(),
        )
        if squares.terms and (scale < 0 or row_weights.min() < 0):
            raise Declined(f"the concave term {describe(summand.atom)} is not separable")
        parts.add_multiple(scale, squares)

    def _read_squares(self, argument: cp.Expression, row_weights: Array) -> QuadraticSum:
        """Σ row_weights · |argument|², as least-squares terms or, entry by entry, as a diagonal."""
        if self.is_matrix and row_weights.size == 1:
            distance = _squared_distance(argument, self.variable)
            if distance is not None:
                return distance
        squares = QuadraticSum()
        for part in parts_of(argument):
            affine = read_affine(argument, self.space, part)
            entries = None if self.is_matrix else entrywise(affine)
            if entries is None:
                squares.terms.append(self.least_squares(affine, np.abs(row_weights)))
            else:
                places, coefficients = entries
                self._add_separable(squares, row_weights, places, coefficients, affine.offset)
        return squares

    def _add_separable(
        self, parts: QuadraticSum, row_weights: Array, places: Indices, a: Array, b: Array
    ) -> None:
        """Add Σ row_weights · (a · x[places] + b)²."""
        size = self.space.size
        diagonal = np.bincount(places, row_weights * a * a, size)
        is_uniform = np.ptp(diagonal) == 0
        parts.squares = parts.squares + (diagonal[0] if is_uniform else diagonal)
        parts.linear = parts.linear + np.bincount(places, 2 * row_weights * a * b, size)
        parts.constant += float(np.sum(row_weights * b**2))


def _squared_distance(expr: cp.Expression, variable: cp.Variable) -> QuadraticSum | None:
    """‖expr‖² = s² ‖B‖² + 2 s ⟨C, B⟩ + ‖C‖², if `expr` is s B + C for a real s."""
    while isinstance(expr, cp.reshape):
        expr = expr.args[0]
    leaves = list(expand(expr, Weights()))
    varying = [(leaf, weights) for leaf, weights in leaves if not leaf.is_constant()]
    if len(varying) != 1:
        return None
    varying_leaf, multiple = varying[0]
    is_real_multiple = multiple.matrix is None and multiple.scale.imag == 0
    if varying_leaf is not variable or not is_real_multiple or _takes_complex_parts(expr):
        return None
    offset: Array = np.zeros(expr.size, dtype_of(variable))
    for leaf, weights in leaves:
        if leaf.is_constant():
            offset = offset + weights.of(constant(leaf).ravel())
    if np.iscomplexobj(offset) and not variable.is_complex():
        return None
    s = multiple.scale.real
    linear = 2 * s * coordinates(offset)
    return QuadraticSum(squares=s * s, linear=linear, constant=inner(offset, offset))


def _takes_complex_parts(expr: cp.Expression) -> bool:
    return any(isinstance(node, cp.real | cp.imag | cp.conj) for node in nodes(expr))
