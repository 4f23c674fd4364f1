"""What a variable's attributes say of it."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import dense
from cvxsimplex.expressions.coordinates import Coordinates

_HERMITIAN_ATTRIBUTES = ("hermitian", "PSD", "NSD")
_OTHER_ATTRIBUTES = ("imag", "diag", "boolean", "integer", "sparsity")


def attribute_constraints(variable: cp.Variable, cones: set[str]) -> list[cp.Constraint]:
    """The attributes as constraints, except for the `cones` that a set puts the variable in.

    What a set already says is not repeated, or the two would share its multiplier.
    """
    attributes = variable.attributes
    constraints = []
    is_nonnegative = attributes["nonneg"] or attributes["pos"]
    if is_nonnegative and "nonneg" not in cones:
        constraints.append(cp.NonNeg(variable))
    if attributes["nonpos"] or attributes["neg"]:
        constraints.append(cp.NonNeg(-variable))
    if attributes["PSD"] and "PSD" not in cones:
        constraints.append(cp.PSD(variable))
    if attributes["NSD"]:
        constraints.append(cp.PSD(-variable))
    if variable.is_complex():
        constraints += _complex_structure(variable)
    if variable.bounds is not None:
        lower, upper = map(dense, variable.bounds)
        constraints += [variable >= lower, variable <= upper]
    return constraints


def _complex_structure(variable: cp.Variable) -> list[cp.Constraint]:
    """The zeros of a complex variable, which CVXPY forgets, and its symmetry."""
    attributes = variable.attributes
    constraints = []
    if attributes["diag"] or attributes["sparsity"]:
        is_zero = Coordinates([variable]).is_zero.reshape(-1, 2).all(axis=1)
        constraints.append(cp.vec(variable, order="C")[np.flatnonzero(is_zero)] == 0)
    if attributes["symmetric"]:
        constraints.append(variable == variable.T)
    return constraints


def is_hermitian(variable: cp.Variable) -> bool:
    attributes = variable.attributes
    is_real_symmetric = attributes["symmetric"] and not variable.is_complex()
    return is_real_symmetric or any(attributes[key] for key in _HERMITIAN_ATTRIBUTES)


def other_attributes(variable: cp.Variable) -> dict[str, Any]:
    """The attributes that `Statement.constraints` and `is_hermitian` do not cover."""
    attributes = variable.attributes
    return {key: attributes[key] for key in _OTHER_ATTRIBUTES if attributes[key] is not False}
