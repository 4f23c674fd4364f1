"""The sets that limit the number of nonzeros or the rank."""

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions.linear import constant
from cvxsimplex.inputs.numbers import as_count, as_number
from cvxsimplex.language.arguments import (
    ExpressionLike,
    Setting,
    as_axis,
    as_real_affine,
    as_setting,
    as_square_affine,
    untransposed,
)


class SizeLimit(cp.Constraint):
    """A limit on the number of nonzero weights. It is not convex, so plain solves refuse it.

    Its `args`, in which CVXPY looks for Parameters, are the argument, the limit and any other
    settings.
    """

    axis: int | None = None

    def __init__(
        self, argument: cp.Expression, name: str, limit: Setting, *settings: cp.Expression
    ) -> None:
        """`name` is what error messages call the limit."""
        if not isinstance(limit, cp.Expression):
            limit = as_count(name, limit)
        self.argument = argument
        self._limit_name = name
        super().__init__([argument, as_setting(name, limit), *settings])

    @property
    def limit_expression(self) -> cp.Expression:
        return self.args[1]

    @property
    def limit(self) -> int:
        return as_count(self._limit_name, constant(self.limit_expression))

    def name(self) -> str:
        return f"{type(self).__name__}({', '.join(arg.name() for arg in self.args)})"

    def is_dcp(self, dpp: bool = False) -> bool:
        return False

    is_dgp = is_dcp
    is_dqcp = is_dcp
    is_dnlp = is_dcp

    def copy(self, args: object = None, id_objects: object = None) -> cp.Constraint:
        raise cp.DCPError(f"{self.name()} is not convex; solve with method='cccp'.")

    def _construct_dual_variables(self, args: object) -> None:
        self.dual_variables = [cp.Variable()]


class Cardinality(SizeLimit):
    """The constraint that x has at most k nonzeros, each at least `min_weight`.

    Use it beside `Simplex`. `k` and `min_weight` may be Parameters. With `axis`, it holds for each
    column (0) or each row (1) of a matrix.
    """

    def __init__(
        self, x: ExpressionLike, k: Setting, min_weight: Setting = 0.0, axis: int | None = None
    ) -> None:
        least_weight = as_setting("min_weight", min_weight, zero_ok=True)
        given = as_real_affine("x", x)
        bare = untransposed(given, as_axis(given, axis))
        self.axis = bare.axis
        super().__init__(bare.expr, "k", k, least_weight)

    @property
    def min_weight(self) -> float:
        return as_number("min_weight", constant(self.args[2]), zero_ok=True)

    @property
    def residual(self) -> Array | None:
        """How far each entry must move: to zero, or up to `min_weight`."""
        if self.argument.value is None:
            return None
        return self.distances(constant(self.argument))

    def distances(self, x: Array) -> Array:
        """`residual`, at any value of the argument."""
        columns = x.ravel() if self.axis is None else np.moveaxis(x, self.axis, 0)
        largest_first = np.take_along_axis(columns, np.argsort(-np.abs(columns), axis=0), axis=0)
        kept = largest_first[: self.limit]
        dropped = largest_first[self.limit :]
        shortfalls = np.maximum(self.min_weight - kept, 0.0) if self.min_weight else 0 * kept
        return np.append(np.minimum(shortfalls, np.abs(kept)), np.abs(dropped))


class Rank(SizeLimit):
    """The constraint rank B ≤ r. Use it beside `Spectraplex`; `r` may be a Parameter."""

    def __init__(self, B: ExpressionLike, r: Setting) -> None:
        super().__init__(untransposed(as_square_affine("B", B)).expr, "r", r)

    @property
    def residual(self) -> Array | None:
        """The singular values after the r-th."""
        if self.argument.value is None:
            return None
        return np.linalg.svd(constant(self.argument), compute_uv=False)[self.limit :]
