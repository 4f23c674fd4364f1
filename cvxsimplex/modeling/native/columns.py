"""The route for a matrix whose columns, or rows, are each on a simplex and share one design."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from cvxsimplex.core.errors import Declined
from cvxsimplex.core.inputs import Array, Matrix, dense
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import Outcome
from cvxsimplex.modeling import internals as cx
from cvxsimplex.modeling.diagnostics import warn_of_constant_norms
from cvxsimplex.modeling.limits import within_limits
from cvxsimplex.modeling.native.objective import ObjectiveReader
from cvxsimplex.modeling.reading.describe import describe
from cvxsimplex.modeling.reading.linear import Weights, constant, expand
from cvxsimplex.modeling.reading.rows import LinearSystem, read_blocks
from cvxsimplex.modeling.reading.terms import Squares, summands
from cvxsimplex.modeling.reading.trees import nodes
from cvxsimplex.modeling.size_sets import Cardinality
from cvxsimplex.modeling.statement import Statement


def sums_along_an_axis(statement: Statement) -> bool:
    (variable,) = statement.space.variables
    if variable.ndim != 2 or min(variable.shape) == 1 or variable.is_complex():
        return False
    return any(
        isinstance(n, cx.Sum) and n.args[0] is variable and n.size > 1
        for n in nodes(statement.constraints)
    )


class ColumnsRoute:
    """Outcomes hold the statement's coordinates, and one dual for each of its constraints."""

    description = "native (active set, with one Gram matrix for all the simplices)"

    def __init__(self, statement: Statement, options: Options) -> None:
        self._statement, self._options = statement, options
        (self._variable,) = statement.space.variables

    def typical_points(self, solution: Array) -> list[Array]:
        weights = np.random.default_rng(0).exponential(size=(2, *self._variable.shape))
        weights *= self._total / weights.sum(axis=1 + self._axis, keepdims=True)
        return list(weights.reshape(2, -1))

    def solve(self, start: Array | None, finish: bool = True) -> Outcome:
        from cvxsimplex.solvers.batch import Batch, solve_declared
        from cvxsimplex.solvers.support_search import largest_size

        statement, shape = self._statement, self._variable.shape
        system, axis, total = self._read_set()
        self._axis, self._total = axis, total

        def as_rows(flat: Array) -> Array:
            return np.ascontiguousarray(np.moveaxis(flat.reshape(shape), axis, -1))

        def as_flat(rows: Array) -> Array:
            return np.moveaxis(rows, -1, axis).ravel()

        gram, linears, offset, concavity = self._read_objective(axis, total)
        batch = Batch(total**2 * gram, total**2 * concavity)
        for limit in statement.size_limits:
            if (
                len(statement.size_limits) > 1
                or not isinstance(limit, Cardinality)
                or limit.argument is not self._variable
                or limit.axis != axis
            ):
                raise Declined("a limit on the size is not along the simplices' axis")
            size = largest_size(
                limit.limit,
                limit.min_weight,
                total,
                np.zeros(shape[axis]),
                np.full(shape[axis], np.inf),
            )
            batch = replace(batch, max_size=size, min_weight=limit.min_weight / total)
        starts = None if start is None else as_rows(start) / total
        call = partial(solve_declared, batch, total * as_rows(linears), starts, self._options)
        outcome = within_limits(call, statement, self._options)
        slopes = system.matrix.sum(axis=1) / shape[axis]
        groups = system.matrix.indices[system.matrix.indptr[:-1]]
        rows = outcome.duals.total[np.unravel_index(groups, shape)[1 - axis]] / slopes / total
        return replace(
            outcome,
            point=total * as_flat(outcome.point),
            value=outcome.value + offset,
            history=[outcome.value + offset],
            bound=None if outcome.bound is None else outcome.bound + offset,
            duals=system.duals(statement.constraints, as_flat(outcome.duals.reduced) / total, rows),
        )

    def _read_set(self) -> tuple[LinearSystem, int, float]:
        statement, shape = self._statement, self._variable.shape
        blocks = [read_blocks(i, c, statement.space) for i, c in enumerate(statement.constraints)]
        if all(own and not own[0].affine.rest for own in blocks):
            system = LinearSystem(sum(blocks, []), statement.space.size)
            members, totals = system.simplices()
            bounded = system.lower.any() or (system.upper < totals.max(initial=0)).any()
            if totals.size == system.offset.size > 0 and not np.ptp(totals) and not bounded:
                places = np.unravel_index(members.indices, shape)
                for axis in (0, 1):
                    if (
                        totals.size == shape[1 - axis]
                        and (np.diff(members.indptr) == shape[axis]).all()
                    ):
                        groups = places[1 - axis].reshape(totals.size, -1)
                        if (
                            not np.ptp(groups, axis=1).any()
                            and np.unique(groups[:, 0]).size == totals.size
                        ):
                            return system, axis, float(totals[0])
        raise Declined("the constraints are more than one simplex for each column or row")

    def _read_objective(self, axis: int, total: float) -> tuple[Array, Array, float, float]:
        """The Hessian for one simplex, the linear term, the constant, and the penalty's weight."""
        from cvxsimplex.solvers import hessian
        from cvxsimplex.solvers.batch import MAX_GRAM_DIM

        statement, shape = self._statement, self._variable.shape
        if shape[axis] > MAX_GRAM_DIM:
            raise Declined(f"the simplices have more than {MAX_GRAM_DIM} entries")
        terms = summands(statement.objective, statement.sign)
        warn_of_constant_norms(terms, [self._variable], [])
        gram, linears, offset, others = np.zeros((shape[axis],) * 2), np.zeros(shape), 0.0, []
        for term in terms:
            if (found := self._read_residual(term, axis)) is None:
                others.append(term)
                continue
            weight, X, Y = found
            if isinstance(X, np.ndarray) and (centre := hessian.shared_offset(X)) is not None:
                X, Y = X - centre[:, None], Y - total * centre[:, None]
            gram += 2 * weight * dense(X.T @ X)
            linears -= 2 * weight * np.moveaxis(X.T @ Y, 0, axis)
            offset += weight * float(np.einsum("ij,ij->", Y, Y))
        parts = ObjectiveReader(statement.space, False).read(others)
        if not parts.is_isotropic:
            raise Declined("a term does not treat the simplices apart and alike")
        gram += 2 * max(parts.squares, 0.0) * np.eye(len(gram))
        return (
            gram,
            linears.ravel() + parts.linear,
            offset + parts.constant,
            max(-parts.squares, 0.0),
        )

    def _read_residual(self, term: Any, axis: int) -> tuple[float, Matrix, Array] | None:
        """Read weight · ‖X W − Y‖² for columns, or its transpose for rows."""
        if (
            not isinstance(term, Squares)
            or term.weights.size > 1
            or term.weights[0] < 0
            or term.argument.is_complex()
        ):
            return None
        leaves = list(expand(term.argument, Weights(), lambda part: type(part) is cx.MulExpression))
        varying = [(leaf, own) for leaf, own in leaves if not leaf.is_constant()]
        if len(varying) != 1 or type(product := varying[0][0]) is not cx.MulExpression:
            return None
        own, (factor, variable) = varying[0][1], product.args[:: 1 - 2 * axis]
        if (
            variable is not self._variable
            or own.matrix is not None
            or product.ndim != 2
            or not own.scale
        ):
            raise Declined(f"{describe(term.atom)} is not one design applied to each simplex")
        constants = [
            w.times(-1 / own.scale).of(constant(leaf).ravel())
            for leaf, w in leaves
            if leaf.is_constant()
        ]
        Y = sum(constants[1:], constants[0] if constants else np.zeros(product.size)).reshape(
            product.shape
        )
        X = factor.value * 1.0
        return term.weights[0] * own.scale**2, X.T if axis else X, Y.T if axis else Y
