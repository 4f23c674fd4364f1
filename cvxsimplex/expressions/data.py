"""The numbers in an expression, checked."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import InputError
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.describe import describe
from cvxsimplex.expressions.linear import constant
from cvxsimplex.expressions.trees import Node, nodes
from cvxsimplex.inputs.arrays import is_finite, require_finite

_DATA = (cp.Constant, cp.Parameter)


def value_of(leaf: cp.Expression) -> Any:
    """A leaf's value, without CVXPY's warning about reading a sparse one densely."""
    return leaf.value if leaf.sparse_idx is None else leaf.value_sparse


def check_data(root: Node) -> list[cp.Expression]:
    """Refuse NaN, and infinity anywhere but as the limit of an inequality; return the data."""
    is_inequality = isinstance(root, cx.Inequality)
    sides = root.args if is_inequality else [root]
    leaves = []
    for side in sides:
        is_limit = is_inequality and side.is_constant()
        if not is_limit:
            leaves += [node for node in nodes(side) if not node.args and isinstance(node, _DATA)]
        elif np.isnan(constant(side)).any():
            raise InputError(f"The limit in {describe(root)} contains NaN; fill it.")
    for leaf in leaves:
        value = value_of(leaf)
        if not is_finite(value):  # tested first, since the name is slow to make
            require_finite(f"{describe(leaf)} in {describe(root)}", value)
    return leaves
