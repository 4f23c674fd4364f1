"""How far values are outside a cone."""

from typing import Any

import cvxpy as cp
import numpy as np
from scipy.special import rel_entr

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.definiteness import has_cholesky_factor
from cvxsimplex.expressions import internals as cx


def cone_violation(constraint: cp.Constraint, args: list[Array], slack: float = 0.0) -> float:
    """A violation in the units of `args`, the values of the constraint's arguments.

    Violations under `slack` may count as none. Where a cone's boundary is steep, that is the
    room which the steep arguments get.
    """
    if isinstance(constraint, cp.PSD):
        return _psd_violation(args[0], slack)
    if isinstance(constraint, cp.ExpCone):  # CVXPY would solve a problem to find the distance
        x, y, z = args
        height = np.maximum(z + slack, np.finfo(float).tiny)
        return _worst(-y, -z, x + rel_entr(y.clip(0), height))
    if isinstance(constraint, cp.PowCone3D):
        x, y, z = args
        share = constraint.alpha.value
        mean = (x + slack).clip(0) ** share * (y + slack).clip(0) ** (1 - share)
        return _worst(-x, -y, np.abs(z) - mean)
    if isinstance(constraint, cp.PowConeND):
        W, z = args
        mean = np.prod((W + slack).clip(0) ** constraint.alpha.value, axis=constraint.axis)
        return _worst(-W, np.abs(z) - mean)
    if isinstance(constraint, cp.SOC):
        t, X = args
        return _worst(_lengths(X, constraint.axis) - t.ravel())
    if isinstance(constraint, cx.RSOC):  # ‖X‖² ≤ 2tu is ‖(√2 X, t − u)‖ ≤ t + u
        t, u, X = args
        length = np.hypot(np.sqrt(2) * _lengths(X, constraint.axis), (t - u).ravel())
        return _worst(length - (t + u).ravel())
    if isinstance(constraint, cp.FiniteSet):
        x, members = args
        return _worst(np.abs(np.subtract.outer(x.ravel(), members.ravel())).min(axis=1))
    return 0.0  # the quadrature cones, which CVXPY itself only approximates


def _lengths(X: Array, axis: int) -> Array:
    return np.linalg.norm(X, axis=axis if X.ndim == 2 else None)


def _worst(*misses: Any) -> float:
    return max(float(np.max(np.nan_to_num(miss, nan=np.inf), initial=0.0)) for miss in misses)


def _psd_violation(matrix: Array, slack: float) -> float:
    hermitian = (matrix + matrix.conj().swapaxes(-1, -2)) / 2
    if slack and hermitian.ndim == 2 and has_cholesky_factor(hermitian, slack):
        return 0.0  # at a tenth of the cost of the least eigenvalue
    return _worst(-np.linalg.eigvalsh(hermitian))
