"""The sets that limit the number of nonzeros or the rank."""

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions.linear import constant
from cvxsimplex.inputs.numbers import as_count
from cvxsimplex.language.arguments import (
    ExpressionLike,
    Setting,
    Untransposed,
    as_axis,
    as_entry_setting,
    as_real_affine,
    as_setting,
    as_square_affine,
    entry_values,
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
    """The constraint that x has at most k nonzeros, each at least `min_weight` in absolute value.

    `x` is any real affine expression, such as a slice or ``w - held``, and a problem may have any
    number of these constraints. `k` and `min_weight` may be Parameters.

    Args:
        k: None for no limit on the number.
        min_weight: A number, or an array that broadcasts to the shape of x.
        axis: With it, k holds for each column (0) or each row (1) of a matrix.
    """

    def __init__(
        self,
        x: ExpressionLike,
        k: Setting | None = None,
        min_weight: ExpressionLike = 0.0,
        axis: int | None = None,
    ) -> None:
        given = as_real_affine("x", x)
        least_weight = as_entry_setting("min_weight", min_weight, given.shape)
        axis = as_axis(given, axis)
        bare = (
            untransposed(given, axis)
            if least_weight.size == 1
            else Untransposed(given, axis, False)
        )
        self.axis = bare.axis
        self.has_limit = k is not None
        super().__init__(bare.expr, "k", given.size if k is None else k, least_weight)

    @property
    def min_weights(self) -> Array:
        """One for each entry, in row order."""
        return entry_values("min_weight", constant(self.args[2]), self.argument.shape)

    @property
    def residual(self) -> Array | None:
        """How far each entry must move: to zero, or out to `min_weight`."""
        if self.argument.value is None:
            return None
        return self.distances(constant(self.argument)).ravel()

    def distances(self, x: Array) -> Array:
        """`residual`, at any value of the argument and in its shape."""
        sizes = np.abs(x)
        order = np.argsort(-sizes, axis=self.axis, kind="stable")
        is_kept = np.argsort(order, axis=self.axis).reshape(x.shape) < self.limit
        shortfalls = np.maximum(self.min_weights.reshape(x.shape) - sizes, 0.0)
        return np.where(is_kept, np.minimum(shortfalls, sizes), sizes)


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
