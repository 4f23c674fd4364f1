"""The atoms that are short expressions in those of CVXPY."""

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import InputError
from cvxsimplex.expressions import internals as cx
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.language.arguments import ExpressionLike, as_expression

_ZERO_TOLERANCE = 1e-4  # the most that an entry of infinite weight may be, for a finite `.value`


class ConvexAtom(cx.Atom):
    """The base of a new atom that is convex, and neither increasing nor decreasing."""

    def is_atom_convex(self) -> bool:
        return True

    def is_atom_concave(self) -> bool:
        return False

    def is_incr(self, idx: int) -> bool:
        return False

    is_decr = is_incr


def neg_l2(x: ExpressionLike) -> cp.Expression:
    """−‖x‖₂², with the Frobenius norm for a matrix. Concave.

    On the simplex it is least at the vertices, and on the spectraplex at rank one.
    """
    return -cp.sum_squares(as_expression("x", x))


def inv_l2(x: ExpressionLike) -> cp.Expression:
    """1 / ‖x‖₂², a lower bound on the number of nonzeros on the simplex.

    It is neither convex nor concave. With a positive weight in a minimisation, `solve` steps on
    its convex majorant 1 / (2⟨xₖ, x⟩ − ‖xₖ‖₂²).
    """
    return cp.inv_pos(cp.sum_squares(as_expression("x", x)))


def inv_linf(x: ExpressionLike) -> cp.Expression:
    """1 / ‖x‖∞, a lower bound on the number of nonzeros on the simplex.

    With a convex loss, `solve` compares the convex problems with 1 / xⱼ in its place, one for
    each j, and so finds a certified global minimum.
    """
    return cp.inv_pos(cp.norm_inf(cp.vec(as_expression("x", x), order="C")))


def weighted_l1(x: ExpressionLike, w: ExpressionLike) -> cp.Expression:
    """`Σⱼ wⱼ |xⱼ|`, for nonnegative weights of x's shape. Convex.

    An infinite weight holds its entry at zero, even when the term is multiplied by zero.
    `w` may also be a nonnegative Parameter, with finite values.
    """
    entries = as_expression("x", x)
    weights = w if isinstance(w, cp.Expression) else _as_nonnegative_weights(w)
    if weights.shape not in (entries.shape, ()):
        raise InputError(
            f"w has shape {weights.shape} but x has {entries.shape}; they must be equal."
        )
    if isinstance(weights, cp.Expression) or np.isfinite(weights).all():
        return cp.sum(cp.multiply(weights, cp.abs(entries)))
    return _with_infinite_weights(entries, weights)


def _as_nonnegative_weights(w: object) -> Array:
    weights = as_array("w", w, finite=False)
    if not (weights >= 0).all():
        raise InputError("w must be nonnegative, without NaN; infinity is allowed.")
    return weights


def _with_infinite_weights(x: cp.Expression, weights: Array) -> cp.Expression:
    """CVXPY refuses infinite constants, so their entries are held at zero by an indicator."""
    is_held = np.broadcast_to(np.isinf(weights), x.shape)
    held_entries = cp.vec(x, order="C")[np.flatnonzero(is_held)]
    indicator = cx.indicator([held_entries == 0], err_tol=_ZERO_TOLERANCE)
    finite_weights = np.where(is_held, 0.0, weights)
    return cp.sum(cp.multiply(finite_weights, cp.abs(x))) + indicator
