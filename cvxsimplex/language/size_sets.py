"""The sets that limit the number of nonzeros or the rank."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions.linear import constant
from cvxsimplex.inputs.numbers import as_count, as_number
from cvxsimplex.language.sets import as_affine, as_setting, axis_of, untransposed


class SizeLimit(cp.Constraint):
    """A limit on the number of nonzero weights. It is not convex, so plain solves refuse it."""

    axis: int | None = None

    def __init__(self, argument: cp.Expression, name: str, limit: Any, *more: Any) -> None:
        if not isinstance(limit, cp.Expression):
            limit = as_count(name, limit)
        self.argument, self._limit_name = argument, name
        super().__init__([argument, as_setting(name, limit), *more])

    @property
    def limit(self) -> int:
        return as_count(self._limit_name, constant(self.args[1]))

    def name(self) -> str:
        return f"{type(self).__name__}({', '.join(arg.name() for arg in self.args)})"

    def is_dcp(self, dpp: bool = False) -> bool:
        return False

    is_dgp = is_dqcp = is_dnlp = is_dcp

    def copy(self, args: Any = None, id_objects: Any = None) -> cp.Constraint:
        raise cp.DCPError(f"{self.name()} is not convex; solve with method='cccp'.")

    def _construct_dual_variables(self, args: Any) -> None:
        self.dual_variables = [cp.Variable()]


class Cardinality(SizeLimit):
    """The constraint that x has at most k nonzeros, each at least `min_weight`.

    Use it beside `Simplex`. `k` and `min_weight` may be Parameters. With `axis`, it holds for each
    column (0) or each row (1) of a matrix.
    """

    def __init__(self, x: Any, k: Any, min_weight: Any = 0.0, axis: int | None = None) -> None:
        least = as_setting("min_weight", min_weight, zero_ok=True)
        x = as_affine("x", x, square=False)
        x, self.axis, _ = untransposed(x, axis_of(x, axis))
        super().__init__(x, "k", k, least)

    @property
    def min_weight(self) -> float:
        return as_number("min_weight", constant(self.args[2]), zero_ok=True)

    @property
    def residual(self) -> Array | None:
        """How far each entry must move: to zero, or up to `min_weight`."""
        return None if self.argument.value is None else self.misses(constant(self.argument))

    def misses(self, x: Array) -> Array:
        x = x.ravel() if self.axis is None else np.moveaxis(x, self.axis, 0)
        x = np.take_along_axis(x, np.argsort(-np.abs(x), axis=0), axis=0)
        kept = x[: self.limit]
        short = np.maximum(self.min_weight - kept, 0.0) if self.min_weight else 0 * kept
        return np.append(np.minimum(short, np.abs(kept)), np.abs(x[self.limit :]))


class Rank(SizeLimit):
    """The constraint rank B ≤ r. Use it beside `Spectraplex`; `r` may be a Parameter."""

    def __init__(self, B: Any, r: Any) -> None:
        super().__init__(untransposed(as_affine("B", B, square=True))[0], "r", r)

    @property
    def residual(self) -> Array | None:
        """The singular values after the r-th."""
        if self.argument.value is None:
            return None
        return np.linalg.svd(constant(self.argument), compute_uv=False)[self.limit :]
