"""Lowering a limit on a loss, such as one on volatility, tracking error or CVaR."""

from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.constraints import LossLimit
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.loss_sum import LossSum
from cvxsimplex.core.penalties import EuclideanNorm
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.kinks import read_kink
from cvxsimplex.expressions.quadratics import QuadraticReader
from cvxsimplex.expressions.rows import Block, oriented
from cvxsimplex.expressions.terms import summands
from cvxsimplex.lowering.objective import Objective


@dataclass(frozen=True)
class LimitReading:
    """The constraint's dual is `dual_factor` times the multiplier of `limit`."""

    limit: LossLimit
    dual_factor: float = 1.0


def is_limit_on_loss(blocks: list[Block], space: Coordinates) -> bool:
    """Whether a constraint is one inequality with more than linear terms and trades."""
    block = blocks[0]
    if block.is_equality or block.entries.size > 1:
        return False
    no_bounds = np.full(space.size, -np.inf)
    return any(read_kink(*term, space, no_bounds) is None for term in block.affine.rest)


def read_limit(constraint: cp.Constraint, reader: QuadraticReader, lower: Array) -> LimitReading:
    """Raises `Declined` unless the constraint is a loss, or a Euclidean norm, under a level."""
    row = oriented(constraint)
    assert row is not None
    refusal = Declined(f"the constraint {describe(constraint)} is no limit on a native loss")
    try:
        terms = Objective.read(summands(row.expr, row.sign), reader, lower)
    except Declined:
        raise refusal from None
    loss = terms.loss()
    penalties = terms.all_penalties()
    if not np.isfinite(terms.quadratic.constant) or terms.links:
        raise refusal
    if not penalties:
        return LimitReading(LossLimit(loss))
    norm = penalties[0]
    is_constant = isinstance(loss, Quadratic) and loss.is_linear and not np.any(loss.linear)
    if len(penalties) > 1 or not isinstance(norm, EuclideanNorm) or not is_constant:
        raise refusal
    radius = -terms.quadratic.constant / norm.weight
    if radius <= 0:
        raise refusal
    squares = LossSum.of(norm.squares).plus(Quadratic(constant=-(radius**2))).simplest()
    return LimitReading(LossLimit(squares), dual_factor=2 * radius / norm.weight)
