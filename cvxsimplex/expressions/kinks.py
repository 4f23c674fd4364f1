"""Absolute values of single entries, as in trading costs and limits on turnover."""

from collections.abc import Sequence
from dataclasses import dataclass

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, Indices, dense
from cvxsimplex.core.errors import Declined
from cvxsimplex.core.problem import SAME_HOLDINGS
from cvxsimplex.expressions.affine import read_affine
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.entrywise import entrywise
from cvxsimplex.expressions.linear import constant, is_linear, selection, through_sum
from cvxsimplex.expressions.weights import Weights

_MAX_KINK_ENTRIES = 1e7  # in each of a kink's dense matrices


@dataclass(frozen=True)
class Kink:
    """Rows of linear @ x + constant + cost @ |x − holdings|; NaN marks no kink."""

    linear: Array
    constant: Array
    cost: Array
    holdings: Array

    @classmethod
    def sum(cls, kinks: Sequence["Kink"], n_rows: int, size: int) -> "Kink":
        zeros = np.broadcast_to(0.0, (n_rows, size))
        holdings = common_holdings([kink.holdings for kink in kinks])
        return cls(
            linear=sum((kink.linear for kink in kinks), zeros),
            constant=sum((kink.constant for kink in kinks), np.zeros(n_rows)),
            cost=sum((kink.cost for kink in kinks), zeros),
            holdings=np.full(size, np.nan) if holdings is None else holdings,
        )


def common_holdings(of_kinks: list[Array]) -> Array | None:
    """The holdings that all the kinks refer to; None if there is no kink."""
    if not of_kinks or np.isnan(of_kinks).all():
        return None
    if not are_common(of_kinks):
        raise Declined("absolute values are taken about different holdings")
    return np.fmax.reduce(of_kinks)


def are_common(of_kinks: list[Array]) -> bool:
    """Whether no entry has two different holdings."""
    least = np.fmin.reduce(of_kinks)
    most = np.fmax.reduce(of_kinks)
    return not (most - least > SAME_HOLDINGS * np.abs(most)).any()


@dataclass(frozen=True)
class _AbsoluteValues:
    """weights @ (|u − centre| + linear_weight · (u + centre)), where u is the `argument`."""

    argument: cp.Expression
    weights: Weights
    centre: Coefficients = 0.0
    linear_weight: float = 0.0


def read_kink(
    atom: cp.Expression, weights: Weights, space: Coordinates, lower: Array
) -> Kink | None:
    """Read weights @ atom, where the atom is abs, norm1, pos or neg of an entrywise expression.

    Each entry holds some |a x + b|, which is |a| · |x − h| with the holding h = −b / a. Where x's
    `lower` bound is at least h, the entry keeps its sign, and so is linear.
    """
    term = _as_absolute_values(atom, weights)
    if term is None or not is_linear(term.argument) or term.argument.is_complex():
        return None
    affine = read_affine(term.argument, space)
    weight_matrix = term.weights.real().full(term.argument.size)
    entries = entrywise(affine)
    if entries is None or weight_matrix.shape[0] * space.size > _MAX_KINK_ENTRIES:
        return None
    places, a = entries
    centre = np.ravel(term.centre)
    b = affine.offset - centre
    has_kink = np.divide(-b, a, out=np.full(a.size, -np.inf), where=a != 0) > lower[places]
    holdings = _by_coordinate(places[has_kink], -b[has_kink] / a[has_kink], space.size)
    if holdings is None:
        return None
    signs = np.where(has_kink, 0.0, np.sign(np.where(a != 0, a, b)))
    rows = dense(weight_matrix)
    to_coordinates = selection(places, space.size)
    return Kink(
        linear=(rows * ((signs + term.linear_weight) * a)) @ to_coordinates,
        constant=rows @ (signs * b + term.linear_weight * (affine.offset + centre)),
        cost=(rows * np.where(has_kink, np.abs(a), 0.0)) @ to_coordinates,
        holdings=holdings,
    )


def _as_absolute_values(atom: cp.Expression, weights: Weights) -> _AbsoluteValues | None:
    if isinstance(atom, cp.abs):
        return _AbsoluteValues(atom.args[0], weights)
    if isinstance(atom, cp.norm1):
        return _AbsoluteValues(atom.args[0], through_sum(atom, weights))
    if isinstance(atom, cp.maximum) and len(atom.args) == 2:
        return _maximum_as_absolute_values(atom, weights)
    return None


def _maximum_as_absolute_values(atom: cp.maximum, weights: Weights) -> _AbsoluteValues | None:
    """By max(u, c) = (|u − c| + u + c) / 2."""
    argument, floor = sorted(atom.args, key=lambda arg: arg.is_constant())
    if not floor.is_constant() or argument.size != atom.size:
        return None
    centre = np.broadcast_to(constant(floor), atom.shape)
    return _AbsoluteValues(argument, weights.times(0.5), centre, linear_weight=1.0)


def _by_coordinate(places: Indices, holdings: Array, size: int) -> Array | None:
    """The holdings by coordinate, NaN where there is none; None if a coordinate has two."""
    by_coordinate = np.full(size, np.nan)
    by_coordinate[places] = holdings
    return None if (by_coordinate[places] != holdings).any() else by_coordinate
