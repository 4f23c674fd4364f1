"""The atoms that are short expressions in CVXPY's own."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import InputError
from cvxsimplex.expressions import internals as cx
from cvxsimplex.inputs.arrays import as_array
from cvxsimplex.language.sets import as_expression


class ConvexAtom(cx.Atom):
    """An atom of our own that is convex, and neither increasing nor decreasing."""

    def is_atom_convex(self) -> bool:
        return True

    def is_atom_concave(self) -> bool:
        return False

    def is_incr(self, idx: int) -> bool:
        return False

    is_decr = is_incr


def neg_l2(x: Any) -> cp.Expression:
    """−‖x‖₂², with the Frobenius norm for a matrix. Concave.

    On the simplex it is least at the vertices, and on the spectraplex at rank one.
    """
    return -cp.sum_squares(as_expression("x", x))


def inv_l2(x: Any) -> cp.Expression:
    """1 / ‖x‖₂², a lower bound on the number of nonzeros on the simplex.

    It is neither convex nor concave. With a positive weight in a minimisation, `solve` steps on
    its convex majorant 1 / (2⟨xₖ, x⟩ − ‖xₖ‖₂²).
    """
    return cp.inv_pos(cp.sum_squares(as_expression("x", x)))


def inv_linf(x: Any) -> cp.Expression:
    """1 / ‖x‖∞, a lower bound on the number of nonzeros on the simplex.

    With a convex loss, `solve` compares the convex problems with 1 / xⱼ in its place, one for
    each j, and so finds a certified global minimum.
    """
    return cp.inv_pos(cp.norm_inf(cp.vec(as_expression("x", x), order="C")))


def weighted_l1(x: Any, w: Any) -> cp.Expression:
    """`Σⱼ wⱼ |xⱼ|`, for nonnegative weights of x's shape. Convex.

    An infinite weight holds its entry at zero, even when the term is multiplied by zero.
    `w` may also be a nonnegative Parameter, with finite values.
    """
    x = as_expression("x", x)
    if not isinstance(w, cp.Expression):
        w = as_array("w", w, finite=False)
        if not (w >= 0).all():
            raise InputError("w must be nonnegative, without NaN; infinity is allowed.")
    if w.shape != x.shape and w.shape != ():
        raise InputError(f"w has shape {w.shape} but x has {x.shape}; they must be equal.")
    if isinstance(w, cp.Expression) or np.isfinite(w).all():
        return cp.sum(cp.multiply(w, cp.abs(x)))
    held = np.broadcast_to(np.isinf(w), x.shape)
    zeros = cx.indicator([cp.vec(x, order="C")[np.flatnonzero(held)] == 0], err_tol=1e-4)
    return cp.sum(cp.multiply(np.where(held, 0.0, w), cp.abs(x))) + zeros
