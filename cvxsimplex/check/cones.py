"""How far values are outside a cone."""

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
        return _semidefinite(args[0], slack)
    if isinstance(constraint, cp.ExpCone):
        return _exponential(args, slack)
    if isinstance(constraint, cp.PowCone3D):
        return _power(args, constraint.alpha.value, slack)
    if isinstance(constraint, cp.PowConeND):
        return _generalised_power(args, constraint.alpha.value, constraint.axis, slack)
    if isinstance(constraint, cp.SOC):
        return _second_order(args, constraint.axis)
    if isinstance(constraint, cx.RSOC):
        return _rotated_second_order(args, constraint.axis)
    if isinstance(constraint, cp.FiniteSet):
        return _finite_set(args)
    return 0.0  # the quadrature cones, which CVXPY itself only approximates


def _semidefinite(matrices: Array, slack: float) -> float:
    """The Hermitian part of a matrix, or of each in a stack, has no negative eigenvalue."""
    hermitian = (matrices + matrices.conj().swapaxes(-1, -2)) / 2
    if slack and hermitian.ndim == 2 and has_cholesky_factor(hermitian, slack):
        return 0.0  # at a tenth of the cost of the least eigenvalue
    return _largest(-np.linalg.eigvalsh(hermitian))


def _exponential(args: list[Array], slack: float) -> float:
    """x + y log(y / z) ≤ 0 with y, z ≥ 0. CVXPY would solve a problem to find the distance."""
    x, y, z = args
    positive_z = np.maximum(z + slack, np.finfo(float).tiny)
    return _largest(-y, -z, x + rel_entr(y.clip(0), positive_z))


def _power(args: list[Array], alpha: Array, slack: float) -> float:
    """|z| ≤ x^α y^(1 − α) with x, y ≥ 0."""
    x, y, z = args
    geometric_mean = (x + slack).clip(0) ** alpha * (y + slack).clip(0) ** (1 - alpha)
    return _largest(-x, -y, np.abs(z) - geometric_mean)


def _generalised_power(args: list[Array], alpha: Array, axis: int, slack: float) -> float:
    """|z| ≤ Π W^α along an axis, with W ≥ 0."""
    W, z = args
    geometric_mean = np.prod((W + slack).clip(0) ** alpha, axis=axis)
    return _largest(-W, np.abs(z) - geometric_mean)


def _second_order(args: list[Array], axis: int) -> float:
    """‖X‖ ≤ t."""
    t, X = args
    return _largest(_lengths(X, axis) - t.ravel())


def _rotated_second_order(args: list[Array], axis: int) -> float:
    """‖X‖² ≤ 2tu with t, u ≥ 0, which is ‖(√2 X, t − u)‖ ≤ t + u."""
    t, u, X = args
    lengths = np.hypot(np.sqrt(2) * _lengths(X, axis), (t - u).ravel())
    return _largest(lengths - (t + u).ravel())


def _finite_set(args: list[Array]) -> float:
    """Each entry of x is one of the allowed values."""
    x, allowed = args
    distances = np.abs(np.subtract.outer(x.ravel(), allowed.ravel()))
    return _largest(distances.min(axis=1))


def _lengths(X: Array, axis: int) -> Array | np.floating:
    return np.linalg.norm(X, axis=axis if X.ndim == 2 else None)


def _largest(*excesses: Array) -> float:
    """The largest of all the entries and zero. NaN counts as infinite."""
    return max(float(np.max(np.nan_to_num(excess, nan=np.inf), initial=0.0)) for excess in excesses)
