"""Lowering a matrix whose columns, or rows, are each on a simplex and share one design."""

from dataclasses import dataclass
from itertools import chain

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Matrix, dense
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.solution import Duals, Multipliers
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.linear import constant, expand
from cvxsimplex.expressions.linear_system import LinearSystem
from cvxsimplex.expressions.quadratics import QuadraticReader
from cvxsimplex.expressions.rows import read_blocks
from cvxsimplex.expressions.terms import Squares, Summand, summands
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.expressions.weights import Weights
from cvxsimplex.language.size_sets import Cardinality
from cvxsimplex.lowering.objective import Objective
from cvxsimplex.model.diagnostics import warn_of_constant_norms
from cvxsimplex.model.statement import Statement
from cvxsimplex.solvers.outer.supports.problem import CountedEntries
from cvxsimplex.solvers.qp import hessian


def sums_along_an_axis(statement: Statement) -> bool:
    (variable,) = statement.space.variables
    if variable.ndim != 2 or min(variable.shape) == 1 or variable.is_complex():
        return False
    sums = (node for node in nodes(statement.constraints) if isinstance(node, cx.Sum))
    return any(node.args[0] is variable and node.size > 1 for node in sums)


@dataclass(frozen=True)
class ManySimplices:
    """Simplices of one total along an `axis` of the variable, and the rows that say so.

    Attributes:
        slices: For each of those rows, the place of its simplex along the other axis.
    """

    system: LinearSystem
    shape: tuple[int, int]
    axis: int
    total: float
    slices: Indices

    @classmethod
    def read(cls, statement: Statement) -> "ManySimplices":
        shape = statement.space.variables[0].shape
        reason = "the constraints are more than one simplex for each column or row"
        blocks = [read_blocks(i, c, statement.space) for i, c in enumerate(statement.constraints)]
        if not all(of_one and not of_one[0].affine.rest for of_one in blocks):
            raise Declined(reason)
        system = LinearSystem(list(chain(*blocks)), statement.space.size)
        simplices = system.simplices()
        totals = simplices.totals
        has_other_rows = totals.size < system.offset.size
        if not totals.size or np.ptp(totals) or has_other_rows:
            raise Declined(reason)
        if system.lower.any() or (system.upper < totals[0]).any():
            raise Declined(reason)
        places = np.unravel_index(simplices.places, shape)
        for axis in (0, 1):
            if totals.size != shape[1 - axis] or (simplices.sizes != shape[axis]).any():
                continue
            across = places[1 - axis].reshape(totals.size, -1)
            if not np.ptp(across, axis=1).any() and np.unique(across[:, 0]).size == totals.size:
                return cls(system, shape, axis, float(totals[0]), across[:, 0])
        raise Declined(reason)

    @property
    def dim(self) -> int:
        return self.shape[self.axis]

    def as_rows(self, coordinates: Array) -> Array:
        """One simplex to a row."""
        return np.ascontiguousarray(np.moveaxis(coordinates.reshape(self.shape), self.axis, -1))

    def as_coordinates(self, rows: Array) -> Array:
        return np.moveaxis(rows, -1, self.axis).ravel()

    def duals(self, constraints: list[cp.Constraint], multipliers: Multipliers) -> Duals:
        """From the multipliers for unit simplices."""
        coefficients = self.system.matrix.sum(axis=1) / self.dim
        of_rows = np.asarray(multipliers.total)[self.slices] / coefficients / self.total
        reduced = self.as_coordinates(multipliers.reduced_gradient) / self.total
        return self.system.duals(constraints, reduced, of_rows)

    def size_limit(self, statement: Statement) -> MaxSize | None:
        """For each of the unit simplices."""
        if not statement.size_limits:
            return None
        limit, *others = statement.size_limits
        is_on_variable = limit.argument is statement.space.variables[0]
        if others or not (
            isinstance(limit, Cardinality) and is_on_variable and limit.axis == self.axis
        ):
            raise Declined("a limit on the size is not along the simplices' axis")
        entries = CountedEntries(np.zeros(self.dim), np.full(self.dim, np.inf), self.total)
        size = entries.tightened(MaxSize(limit.limit, limit.min_weight)).size
        return MaxSize(size, limit.min_weight / self.total)


@dataclass(frozen=True)
class SharedQuadratic:
    """Σ (½ xᵀ gram x − concavity · ‖x‖²) over the simplices, + linear · coordinates + constant."""

    gram: Array
    concavity: float
    linear: Array
    constant: float

    @classmethod
    def read(cls, statement: Statement, simplices: ManySimplices) -> "SharedQuadratic":
        (variable,) = statement.space.variables
        terms = summands(statement.objective, statement.sign)
        warn_of_constant_norms(terms, [variable], [])
        gram = np.zeros((simplices.dim, simplices.dim))
        linear = np.zeros(simplices.shape)
        at_zero = 0.0
        others = []
        for term in terms:
            if (found := _least_squares(term, variable, simplices.axis)) is None:
                others.append(term)
                continue
            weight, X, Y = found
            if isinstance(X, np.ndarray) and (offset := hessian.shared_offset(X)) is not None:
                X = X - offset[:, None]
                Y = Y - simplices.total * offset[:, None]
            gram += 2 * weight * dense(X.T @ X)
            linear -= 2 * weight * np.moveaxis(X.T @ Y, 0, simplices.axis)
            at_zero += weight * float(np.einsum("ij,ij->", Y, Y))
        objective = Objective.read(others, QuadraticReader(statement.space, False))
        rest = objective.quadratic
        if not objective.is_quadratic or rest.terms or np.ndim(rest.squares):
            raise Declined("a term does not treat the simplices apart and alike")
        gram += 2 * np.maximum(rest.squares, 0.0) * np.eye(simplices.dim)
        return cls(
            gram, float(rest.concavity), linear.ravel() + rest.linear, at_zero + rest.constant
        )


def _least_squares(
    term: Summand, variable: cp.Variable, axis: int
) -> tuple[float, Matrix, Array] | None:
    """Read weight · ‖X W − Y‖² for columns, or its transpose for rows."""
    if not isinstance(term, Squares) or term.argument.is_complex():
        return None
    if term.weights.size > 1 or term.weights[0] < 0:
        return None
    leaves = list(expand(term.argument, Weights(), lambda part: type(part) is cx.MulExpression))
    varying = [(leaf, weights) for leaf, weights in leaves if not leaf.is_constant()]
    if len(varying) != 1 or type(varying[0][0]) is not cx.MulExpression:
        return None
    ((product, of_product),) = varying
    design, factor = reversed(product.args) if axis else product.args
    is_multiple = of_product.matrix is None and of_product.scale != 0
    if factor is not variable or product.ndim != 2 or not is_multiple:
        raise Declined(f"{describe(term.atom)} is not one design applied to each simplex")
    targets = [
        weights.times(-1 / of_product.scale).of(constant(leaf).ravel())
        for leaf, weights in leaves
        if leaf.is_constant()
    ] or [np.zeros(product.size)]
    Y = sum(targets[1:], targets[0]).reshape(product.shape)
    X = design.value * 1.0
    weight = term.weights[0] * of_product.scale**2
    return (weight, X.T, Y.T) if axis else (weight, X, Y)
