"""What a variable's attributes say of it."""

from typing import Any

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import dense
from cvxsimplex.expressions.affine import Coordinates


def attribute_constraints(variable: cp.Variable, cones: set[str]) -> list[cp.Constraint]:
    attributes, found = variable.attributes, []
    # What a set already says is not repeated, or the two would share its multiplier.
    if (attributes["nonneg"] or attributes["pos"]) and "nonneg" not in cones:
        found.append(cp.NonNeg(variable))
    if attributes["nonpos"] or attributes["neg"]:
        found.append(cp.NonNeg(-variable))
    if attributes["PSD"] and "PSD" not in cones or attributes["NSD"]:
        found.append(cp.PSD(variable if attributes["PSD"] else -variable))
    if variable.is_complex() and (attributes["diag"] or attributes["sparsity"]):
        is_zero = Coordinates([variable]).is_zero.reshape(-1, 2).all(axis=1)  # CVXPY forgets these
        found.append(cp.vec(variable, order="C")[np.flatnonzero(is_zero)] == 0)
    if variable.is_complex() and attributes["symmetric"]:
        found.append(variable == variable.T)
    if variable.bounds is not None:
        lower, upper = map(dense, variable.bounds)
        found += [variable >= lower, variable <= upper]
    return found


def is_hermitian(variable: cp.Variable) -> bool:
    attributes = variable.attributes
    is_real_symmetric = attributes["symmetric"] and not variable.is_complex()
    return is_real_symmetric or any(attributes[key] for key in ("hermitian", "PSD", "NSD"))


def other_attributes(variable: cp.Variable) -> dict[str, Any]:
    """The attributes that `Statement.constraints` and `is_hermitian` do not cover."""
    keys = ("imag", "diag", "boolean", "integer", "sparsity")
    return {key: variable.attributes[key] for key in keys if variable.attributes[key] is not False}
