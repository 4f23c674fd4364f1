"""Recognising a term in another problem that was built by the same code."""

import hashlib
from collections.abc import Hashable

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Matrix
from cvxsimplex.expressions.terms import Summand
from cvxsimplex.expressions.trees import nodes

_WEIGHT_DECIMALS = 12  # of the largest weight; the others are rounding


def fingerprint(term: Summand) -> Hashable:
    """Equal for terms of two problems that are written alike on equal data, up to a factor."""
    relative_weights = term.weights / np.abs(term.weights).max()
    tree = tuple(map(_of_node, nodes(term.atom)))
    return _digest(relative_weights.round(_WEIGHT_DECIMALS)), tree


def _of_node(node: cp.Expression) -> tuple[object, ...]:
    digest = _digest(node.value) if type(node) is cp.Constant else None
    return type(node), node.shape, digest


def _digest(data: Matrix) -> bytes:
    """The same in every worker process, which `hash` is not."""
    entries = data.data if sp.issparse(data) else data
    return hashlib.sha256(np.asarray(entries).tobytes()).digest()
