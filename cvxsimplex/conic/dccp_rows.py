"""A nonconvex constraint as rows convex + concave ≤ 0, whose concave part can be linearised."""

from dataclasses import dataclass
from typing import Self, TypeAlias, cast

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.conic.conditions import RowCondition
from cvxsimplex.conic.program import Program
from cvxsimplex.core.arrays import Array, Matrix
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.affine import total
from cvxsimplex.expressions.calculus import Differentiator
from cvxsimplex.expressions.curvature import CurvatureError, convex_and_concave, weighted
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.linear import expand, is_linear
from cvxsimplex.expressions.weights import Weights

Term: TypeAlias = tuple[cp.Expression, Matrix]  # an atom, and its weights in each row

_CANCELLED = 1e-14  # of a Jacobian's largest entry


@dataclass(frozen=True)
class NonconvexRows:
    """convex + Σ weights @ atom ≤ 0, where the sum is concave; scaled, and flat in row order.

    `convex` is in the scaled variables, and sums `convex_terms`. All atoms are in the user's.
    """

    convex: cp.Expression
    convex_terms: list[Term]
    concave: list[Term]

    @classmethod
    def of(cls, program: Program, condition: RowCondition, sign: float) -> Self:
        """The rows sign · expr ≤ 0 of a condition."""
        convex = [cp.Constant(np.zeros(condition.sizes.size))]
        convex_terms = []
        concave = []
        row_scales = Weights(sign).then_diagonal(1 / condition.sizes.ravel())
        for atom, weights in expand(condition.expr, row_scales, is_linear):
            if is_linear(atom):
                convex_weights = weights.full(atom.size)
            else:
                real_weights = weights.real().full(atom.size)
                convex_weights, concave_weights = convex_and_concave(atom, real_weights)
                if _has_nonzeros(concave_weights):
                    concave.append((atom, concave_weights))
            if _has_nonzeros(convex_weights):
                convex_terms.append((atom, convex_weights))
                convex.append(weighted(program.scaling.rewrite(atom), convex_weights))
        return cls(cx.AddExpression(convex), convex_terms, concave)

    @property
    def size(self) -> int:
        return self.convex.size

    def convex_sum(self, program: Program, multipliers: Array) -> cp.Expression | float:
        """multipliers · `convex`, without the entries of no weight, which a solver would keep."""
        total: cp.Expression | float = 0.0
        for atom, matrix in self.convex_terms:
            weights = multipliers @ matrix
            if not (used := np.flatnonzero(weights)).size:
                continue
            if isinstance(atom, cx.Elementwise) and len(atom.args) == 1:
                atom = atom.copy([cp.vec(atom.args[0], order="C")[used]])
                weights = weights[used]
            total = total + weighted(program.scaling.rewrite(atom), weights)
        return total

    def concave_value(self, at: Differentiator) -> Array:
        terms = (weights @ at(atom).ravel() for atom, weights in self.concave)
        return sum(terms, np.zeros(self.size))

    def concave_jacobian(self, program: Program, at: Differentiator) -> Matrix:
        """In the scaled point."""
        space = program.space
        parts = []
        for atom, weights in self.concave:
            parts += at.jacobian(atom, Weights(1.0, weights), space)
        jacobian = total(parts, self.size, space.size).full(space.size)
        return cast(Matrix, jacobian * program.units)  # a sparse one turns COO, which serves too

    def majorant(self, program: Program, point: Array) -> cp.Expression:
        """With the concave part's tangent at a scaled point."""
        at = program.at(point)
        jacobian = self.concave_jacobian(program, at)
        intercept = self.concave_value(at) - jacobian @ point
        return self.convex + jacobian @ program.point_expr + intercept


# By the place of each nonconvex constraint: one side for an inequality, two for an equality.
Sides: TypeAlias = dict[int, list[NonconvexRows]]


def row_values(program: Program, place: int, point: Array) -> Array:
    """Those of the constraint at a place, scaled and flat."""
    condition = cast(RowCondition, program.conditions[place])
    return (program.at(point)(condition.expr) / condition.sizes).ravel()


def row_jacobian(program: Program, place: int, point: Array) -> Matrix:
    space = program.space
    condition = cast(RowCondition, program.conditions[place])
    scales = Weights().then_diagonal(1 / condition.sizes.ravel())
    parts = program.at(point).jacobian(condition.expr, scales, space)
    jacobian = sp.csr_array(total(parts, condition.sizes.size, space.size).full(space.size))
    jacobian = sp.csr_array(jacobian * program.units)
    sizes = np.abs(jacobian.data)  # the two squares of a product cancel where a factor is zero
    jacobian.data[sizes < _CANCELLED * sizes.max(initial=0.0)] = 0.0
    jacobian.eliminate_zeros()
    return jacobian


def read_nonconvex_rows(program: Program) -> Sides:
    sides = {}
    for place, (constraint, condition) in enumerate(zip(program.constraints, program.conditions)):
        if constraint.is_dcp():
            continue
        if not isinstance(condition, RowCondition) or condition.expr.is_complex():
            raise CurvatureError(
                f"The constraint {describe(constraint)} is not convex. State it as a real "
                "equality or inequality between sums of convex and concave terms."
            )
        signs = (1, -1) if condition.is_equality else (1,)
        sides[place] = [NonconvexRows.of(program, condition, sign) for sign in signs]
    return sides


def _has_nonzeros(weights: Matrix) -> bool:
    return bool(weights.any() if isinstance(weights, np.ndarray) else weights.count_nonzero())
