"""Lowering a matrix whose columns, or rows, are each on a simplex and share one design."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, Indices, Matrix, dense
from cvxsimplex.core.constraints import MaxSize
from cvxsimplex.core.counts import Box
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.solution import Duals, Multipliers
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.linear import constant, expand
from cvxsimplex.expressions.linear_system import LinearSystem
from cvxsimplex.expressions.quadratics import QuadraticReader, QuadraticSum
from cvxsimplex.expressions.rows import read_blocks
from cvxsimplex.expressions.terms import Squares, Summand, summands
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.expressions.weights import Weights
from cvxsimplex.language.size_sets import Cardinality
from cvxsimplex.lowering.objective import Objective
from cvxsimplex.model.diagnostics import warn_of_constant_norms
from cvxsimplex.model.statement import Statement
from cvxsimplex.solvers.outer.supports.conflicts import largest_size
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

    @property
    def is_bounded(self) -> bool:
        """Whether an entry has a floor above zero, or a cap under the total."""
        return bool(self.system.lower.any() or (self.system.upper < self.total).any())

    @cached_property
    def floors(self) -> Array:
        """Each simplex is floors + room · (a unit simplex)."""
        floors = self.as_rows(self.system.lower)
        if (floors != floors[0]).any() or floors[0].sum() >= self.total:
            raise Declined("the simplices' floors differ, or leave no room")
        return floors[0]

    @property
    def room(self) -> float:
        return self.total - self.floors.sum()

    def unit_caps(self) -> Array:
        """Those of a unit simplex; infinite where they cannot bind."""
        caps = (self.as_rows(self.system.upper) - self.floors) / self.room
        if (caps != caps[0]).any() or caps.min() < 0 or caps[0].sum() < 1:
            raise Declined("the simplices' caps differ, or leave no room")
        return np.where(caps[0] < 1, caps[0], np.inf)

    def as_rows(self, coordinates: Array) -> Array:
        """One simplex to a row."""
        return np.ascontiguousarray(np.moveaxis(coordinates.reshape(self.shape), self.axis, -1))

    def as_coordinates(self, rows: Array) -> Array:
        return np.moveaxis(rows, -1, self.axis).ravel()

    def duals(self, constraints: list[cp.Constraint], multipliers: Multipliers) -> Duals:
        """From the multipliers for unit simplices."""
        coefficients = self.system.matrix.sum(axis=1) / self.dim
        of_rows = np.asarray(multipliers.total)[self.slices] / coefficients / self.room
        reduced = self.as_coordinates(multipliers.reduced_gradient) / self.room
        return self.system.duals(constraints, reduced, of_rows)

    def size_limit(self, statement: Statement) -> MaxSize | None:
        """For each of the unit simplices."""
        if not statement.has_size_limits:
            return None
        reason = "a limit on the size is not along the simplices' axis"
        if len(statement.size_limits) != 1 or statement.count_limits:
            raise Declined(reason)
        (limit,) = statement.size_limits
        if not isinstance(limit, Cardinality):
            raise Declined(reason)
        is_on_variable = limit.argument is statement.space.variables[0]
        if not is_on_variable or limit.axis != self.axis or np.ptp(limit.min_weights):
            raise Declined(reason)
        min_weight = limit.min_weights[0]
        box = Box(np.zeros(self.dim), np.full(self.dim, np.inf))
        size = largest_size(MaxSize(limit.limit, min_weight), box, self.total)
        return MaxSize(size, min_weight / self.total)


@dataclass(frozen=True)
class DesignTerm:
    """Σ summand.weights · (of_product @ product + offset)², where the product is X W or W Xᵀ."""

    summand: Squares
    product: cp.Expression
    design: Matrix
    of_product: Weights
    offset: Array

    @property
    def is_uniform(self) -> bool:
        """Whether all the residuals weigh the same."""
        is_multiple = self.of_product.matrix is None and self.of_product.scale != 0
        return is_multiple and self.summand.weights.size == 1


def split_objective(statement: Statement, axis: int) -> tuple[list[DesignTerm], QuadraticSum]:
    """The least-squares terms, and the rest: linear terms and one multiple of ‖W‖²."""
    (variable,) = statement.space.variables
    terms = summands(statement.objective, statement.sign)
    found = [_design_term(term, variable, axis) for term in terms]
    others = [term for term, reading in zip(terms, found) if reading is None]
    objective = Objective.read(others, QuadraticReader(statement.space, False))
    rest = objective.quadratic
    if not objective.is_quadratic or rest.terms or np.ndim(rest.squares):
        raise Declined("a term does not treat the simplices apart and alike")
    warn_of_constant_norms(terms, [variable], [])
    return [reading for reading in found if reading is not None], rest


@dataclass(frozen=True)
class SharedQuadratic:
    """Σ (½ xᵀ gram x − concavity · ‖x‖²) over the simplices, + linear · coordinates + constant.

    An offset that a design's columns share is taken out of it. That takes one number from all of
    the gradient of simplex j, which is level_slopes · x + level_offsets[j].
    """

    gram: Array
    concavity: float
    linear: Array
    constant: float
    level_slopes: Array
    level_offsets: Array

    @classmethod
    def of(
        cls, terms: list[DesignTerm], rest: QuadraticSum, simplices: ManySimplices
    ) -> "SharedQuadratic":
        """For uniform terms."""
        axis = simplices.axis
        gram = 2 * np.maximum(rest.squares, 0.0) * np.eye(simplices.dim)
        linear = np.zeros(simplices.shape)
        at_zero = 0.0
        level_slopes = np.zeros(simplices.dim)
        level_offsets = np.zeros(simplices.shape[1 - axis])
        for term in terms:
            scale = term.of_product.scale.real
            weight = term.summand.weights[0] * scale**2
            X = term.design
            Y = np.moveaxis((term.offset / -scale).reshape(term.product.shape), axis, 0)
            if isinstance(X, np.ndarray) and (offset := hessian.shared_offset(X)) is not None:
                X = X - offset[:, None]
                Y = Y - simplices.total * offset[:, None]
                level_slopes += 2 * weight * offset @ X
                level_offsets -= 2 * weight * offset @ Y
            gram += 2 * weight * dense(X.T @ X)
            linear -= 2 * weight * np.moveaxis(X.T @ Y, 0, axis)
            at_zero += weight * float(np.einsum("ij,ij->", Y, Y))
        return cls(
            gram,
            float(rest.concavity),
            linear.ravel() + rest.linear,
            at_zero + rest.constant,
            level_slopes,
            level_offsets,
        )


def _design_term(term: Summand, variable: cp.Variable, axis: int) -> DesignTerm | None:
    if not isinstance(term, Squares) or term.argument.is_complex() or term.weights.min() < 0:
        return None
    leaves = list(expand(term.argument, Weights(), lambda part: type(part) is cx.MulExpression))
    varying = [(leaf, weights) for leaf, weights in leaves if not leaf.is_constant()]
    if len(varying) != 1 or type(varying[0][0]) is not cx.MulExpression:
        return None
    ((product, of_product),) = varying
    design, factor = reversed(product.args) if axis else product.args
    if factor is not variable or product.ndim != 2:
        raise Declined(f"{describe(term.atom)} is not one design applied to each simplex")
    offsets = [
        weights.of(constant(leaf).ravel()) for leaf, weights in leaves if leaf.is_constant()
    ] or [np.zeros(term.argument.size)]
    X = design.value * 1.0
    return DesignTerm(term, product, X.T if axis else X, of_product, sum(offsets[1:], offsets[0]))
