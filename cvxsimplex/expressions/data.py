"""The numbers in an expression, checked."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import InputError
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.linear import constant
from cvxsimplex.expressions.trees import nodes
from cvxsimplex.inputs.arrays import is_finite, require_finite


def value_of(leaf: cp.Constant | cp.Parameter) -> Any:
    """A leaf's value, without CVXPY's warning about reading a sparse Parameter densely."""
    return leaf.value if leaf.sparse_idx is None else leaf.value_sparse


def check_data(root: Any) -> list[cp.Expression]:
    """Refuse NaN, and infinity anywhere but as the limit of an inequality; return the data."""
    leaves = []
    for side in root.args if isinstance(root, cx.Inequality) else [root]:
        if side is not root and side.is_constant():
            if np.isnan(constant(side)).any():
                raise InputError(f"The limit in {describe(root)} contains NaN; fill it.")
            continue
        leaves += [
            n for n in nodes(side) if not n.args and isinstance(n, cp.Constant | cp.Parameter)
        ]
    for leaf in leaves:
        if not is_finite(value := value_of(leaf)):
            require_finite(f"{describe(leaf)} in {describe(root)}", value)
    return leaves
