"""Expressions in which each entry depends on one entry of the variable."""

from dataclasses import dataclass
from typing import Any

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.arrays import Array, dense
from cvxsimplex.core.errors import Declined
from cvxsimplex.expressions.affine import Affine, Coordinates, read_affine
from cvxsimplex.expressions.linear import Weights, constant, is_linear, through_sum


def single_entries(weights: Weights, n_rows: int) -> tuple[Array, Array, Array]:
    """The rows that have one nonzero, with its column and value."""
    matrix = weights.matrix
    if weights.scale == 0:
        return np.arange(0), np.arange(0), np.empty(0)
    if matrix is None:
        return np.arange(n_rows), np.arange(n_rows), np.full(n_rows, float(weights.scale))
    if sp.issparse(matrix):
        matrix = sp.csr_array(matrix, copy=True)
        matrix.eliminate_zeros()
        single = np.flatnonzero(np.diff(matrix.indptr) == 1)
        stored = matrix.indptr[single]
        return single, matrix.indices[stored], weights.scale * matrix.data[stored]
    single = np.flatnonzero(np.count_nonzero(matrix, axis=1) == 1)
    places = np.abs(matrix[single]).argmax(axis=1)
    return single, places, weights.scale * matrix[single, places]


def entrywise(affine: Affine) -> tuple[Array, Array] | None:
    """Return (places, slopes) if the expression is slopes · x[places] + offset."""
    matrix, n_rows = affine.weights.matrix, affine.offset.size
    if affine.rest or isinstance(matrix, np.ndarray) and np.count_nonzero(matrix[0]) > 1:
        return None
    single, own_places, own_slopes = single_entries(affine.weights, n_rows)
    if matrix is not None and (matrix != 0).sum() > single.size:
        return None
    places, slopes = np.zeros(n_rows, dtype=np.intp), np.zeros(n_rows)
    places[single], slopes[single] = own_places, own_slopes
    return places, slopes


@dataclass(frozen=True)
class Kink:
    """Rows of linear @ x + constant + cost @ |x − level|, for x ≥ 0; NaN where no level applies."""

    linear: Array
    constant: Array
    cost: Array
    level: Array

    @classmethod
    def sum(cls, kinks: list[Any], n_rows: int, size: int) -> "Kink":
        zeros, level = np.broadcast_to(0.0, (n_rows, size)), common_level([k.level for k in kinks])
        return cls(
            sum((kink.linear for kink in kinks), zeros),
            sum((kink.constant for kink in kinks), np.zeros(n_rows)),
            sum((kink.cost for kink in kinks), zeros),
            np.full(size, np.nan) if level is None else level,
        )


def read_kink(atom: cp.Expression, weights: Weights, space: Coordinates) -> Kink | None:
    """Read weights @ atom, where the atom is abs, norm1, pos or neg of an entrywise expression."""
    tilt, shift = 0.0, 0.0
    if isinstance(atom, cp.maximum) and len(atom.args) == 2:  # max(u, c) = (|u − c| + u + c) / 2
        argument, floor = sorted(atom.args, key=lambda arg: arg.is_constant())
        if not floor.is_constant() or argument.size != atom.size:
            return None
        weights, tilt, shift = weights.times(0.5), 1.0, np.broadcast_to(constant(floor), atom.shape)
    elif isinstance(atom, cp.abs | cp.norm1):
        argument = atom.args[0]
        weights = through_sum(atom, weights) if isinstance(atom, cp.norm1) else weights
    else:
        return None
    if not is_linear(argument) or argument.is_complex():
        return None
    affine = read_affine(argument, space)
    rows = weights.real().full(argument.size)
    if (entries := entrywise(affine)) is None or rows.shape[0] * space.size > 1e7:
        return None
    (places, slopes), rows, shift = entries, dense(rows), np.ravel(shift)
    offset = affine.offset - shift
    bent = slopes * offset < 0  # otherwise the sign never changes on x ≥ 0
    signs = np.where(bent, 0.0, np.sign(slopes + offset))
    level = np.full(space.size, np.nan)
    level[places[bent]] = -offset[bent] / slopes[bent]
    if (level[places[bent]] != -offset[bent] / slopes[bent]).any():
        return None
    spread = sp.csr_array(
        (np.ones(places.size), (np.arange(places.size), places)), (places.size, space.size)
    )
    return Kink(
        (rows * ((signs + tilt) * slopes)) @ spread,
        rows @ (signs * offset + tilt * (affine.offset + shift)),
        (rows * (bent * np.abs(slopes))) @ spread,
        level,
    )


def common_level(levels: list[Array]) -> Array | None:
    """The holdings that all the kinks refer to; None if there is no kink."""
    if not levels or np.isnan(levels).all():
        return None
    least, most = np.fmin.reduce(levels), np.fmax.reduce(levels)
    if (most - least > 1e-15 * most).any():
        raise Declined("absolute values are taken about different holdings")
    return most
