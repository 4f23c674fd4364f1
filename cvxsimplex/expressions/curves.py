"""The one table of CVXPY's entrywise atoms as `Curve`s, for derivatives and for lowering alike."""

from collections.abc import Callable

import cvxpy as cp
import numpy as np

from cvxsimplex.core.curves import Capped, Curve, Entropy, Exponential, Log, Logistic, Power
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.linear import constant


def _capped(atom: cp.minimum) -> Curve | None:
    if len(atom.args) != 2 or not atom.args[1].is_constant() or atom.args[0].size != atom.size:
        return None
    return Capped(np.broadcast_to(constant(atom.args[1]), atom.shape).ravel())


# From an atom to the curve that it applies to its first argument, flat in row order.
CURVES: dict[type, Callable[[cp.Expression], Curve | None]] = {
    cp.entr: lambda atom: Entropy(),
    cp.exp: lambda atom: Exponential(),
    cp.log: lambda atom: Log(),
    cp.log1p: lambda atom: Log(shift=1.0),
    cp.logistic: lambda atom: Logistic(),
    cp.minimum: _capped,
    cx.Power: lambda atom: Power(float(atom.p.value)),
}


def curve_of(atom: cp.Expression) -> Curve | None:
    """By the rule for the atom's own class, or else for its nearest base class."""
    for kind in type(atom).__mro__:
        if kind in CURVES:
            return CURVES[kind](atom)
    return None


def needs_nonnegative(atom: cp.Expression) -> bool:
    curve = curve_of(atom)
    return curve is not None and curve.least_argument == 0
