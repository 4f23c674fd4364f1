"""The weighted number of nonzeros as a CVXPY expression."""

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, dense
from cvxsimplex.core.errors import InputError
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.linear import constant
from cvxsimplex.expressions.values import Value
from cvxsimplex.expressions.zeros import zero_levels
from cvxsimplex.language.arguments import (
    ExpressionLike,
    as_entry_setting,
    as_real_affine,
    entry_values,
)


def norm0(expr: ExpressionLike, weights: ExpressionLike = 1.0) -> cp.Expression:
    """Σⱼ weightsⱼ · [exprⱼ ≠ 0], for a real affine expression: a count, or fixed costs.

    It can be minimised, or bounded from above in a constraint, with any nonnegative multiple and
    beside other terms. Only `solve` accepts it. In its `value`, an entry counts as zero under 1e-9
    of the terms that it sums.

    Args:
        weights: Nonnegative: a number, an array that broadcasts to the expression's shape, or a
            Parameter of either kind.
    """
    entries = as_real_affine("expr", expr)
    atom = Norm0(entries, as_entry_setting("weights", weights, entries.shape), *entries.variables())
    is_fixed = atom.is_constant() and not atom.parameters()
    return cp.Constant(atom.value) if is_fixed else atom


class Norm0(cx.Atom):
    """Its `args` are the expression, the weights, and the variables, which give zero a scale."""

    @property
    def counted(self) -> cp.Expression:
        return self.args[0]

    @property
    def weights(self) -> Array:
        """One for each entry, in row order."""
        return entry_values("weights", constant(self.args[1]), self.counted.shape)

    def numeric(self, values: list[Value]) -> float:
        entries, _, *of_variables = values
        by_id = {variable.id: value for variable, value in zip(self.args[2:], of_variables)}
        is_nonzero = np.abs(dense(entries)) > zero_levels(self.counted, by_id)
        return float(self.weights @ np.ravel(is_nonzero))

    def copy(
        self, args: list[cp.Expression] | None = None, id_objects: object = None
    ) -> cp.Expression:
        if args is not None and not args[0].is_constant():
            raise InputError("norm0 is not convex; solve with method='cccp'.")
        return self if args is None else norm0(*args[:2])

    def name(self) -> str:
        return f"norm0({self.counted.name()})"

    def shape_from_args(self) -> tuple[int, ...]:
        return ()

    def sign_from_args(self) -> tuple[bool, bool]:
        return True, False

    def is_atom_convex(self) -> bool:
        return False

    is_atom_concave = is_atom_convex

    def is_incr(self, idx: int) -> bool:
        return False

    is_decr = is_incr

    def _grad(self, values: list[Value]) -> list[None]:
        return [None] * len(values)


def is_count(node: object) -> bool:
    """Whether it is a `norm0` of some variables."""
    return type(node) is Norm0 and not node.is_constant()
