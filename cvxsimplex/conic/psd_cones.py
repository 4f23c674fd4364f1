"""The semidefinite cones that a solver will be given, read from a model before it is compiled."""

import cvxpy as cp

from cvxsimplex.expressions.trees import nodes

# The side of the cone, for an m × n argument.
_SIDE_N = (cp.PSD, cp.lambda_max, cp.tr_inv)
_SIDE_M_PLUS_N = (cp.normNuc, cp.sigma_max, cp.log_det)


def psd_sides(roots: list[cp.Expression | cp.Constraint]) -> list[int]:
    """The sides of the real cones. A complex argument doubles the side."""
    sides = []
    for node in nodes(roots):
        if isinstance(node, cp.MatrixFrac) and not node.args[1].is_constant():
            sides.append(node.args[1].shape[0] + node.args[0].size // node.args[1].shape[0])
        if not isinstance(node, _SIDE_N + _SIDE_M_PLUS_N):
            continue
        matrix = node.args[0]
        if matrix.is_constant():
            continue
        n_axes = 2 if isinstance(node, _SIDE_M_PLUS_N) else 1
        side = sum(matrix.shape[-n_axes:])
        sides.append(2 * side if matrix.is_complex() else side)
    return sides


def largest_psd_side(roots: list[cp.Expression | cp.Constraint]) -> int:
    return max(psd_sides(roots), default=0)
