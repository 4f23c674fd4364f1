"""Lowering smooth convex atoms of an affine argument: logarithms, log losses, divergences."""

import math
from dataclasses import dataclass

import cvxpy as cp
import numpy as np
import scipy.sparse as sp
from scipy.special import xlogy

from cvxsimplex.core.arrays import Array, Coefficients
from cvxsimplex.core.curves import Link, Log, LogSumExp
from cvxsimplex.core.losses import Composite
from cvxsimplex.core.operators import Design, Mixed, Operator
from cvxsimplex.expressions.affine import read_affine, read_functional
from cvxsimplex.expressions.curvature import is_convex_term
from cvxsimplex.expressions.curves import curve_of
from cvxsimplex.expressions.least_squares import scaled_operator
from cvxsimplex.expressions.linear import constant, is_linear
from cvxsimplex.expressions.quadratics import QuadraticReader
from cvxsimplex.expressions.terms import Summand

_MAX_SOFTMAX_ENTRIES = 3e7  # of the design, which its Hessian's root makes dense


@dataclass(frozen=True)
class SmoothTerm:
    """link + linear · x + constant.

    Attributes:
        is_safe: Whether the link is finite at all nonnegative x, or only has poles among them.
    """

    link: Composite
    is_safe: bool
    linear: Coefficients = 0.0
    constant: float = 0.0


def read_smooth(term: Summand, reader: QuadraticReader) -> SmoothTerm | None:
    """None unless the term is convex, and a `Link` or a divergence from constant data."""
    atom = term.atom
    if not is_convex_term(atom, term.weights):
        return None
    if isinstance(atom, cp.kl_div | cp.rel_entr):
        return _divergence(term, reader)
    if isinstance(atom, cp.log_sum_exp):
        return _log_sum_exp(term, reader)
    link = curve_of(atom)
    return _link_of(link, atom.args[0], term.weights, reader) if isinstance(link, Link) else None


def _link_of(
    link: Link, argument: cp.Expression, weights: Array, reader: QuadraticReader
) -> SmoothTerm | None:
    if not is_linear(argument) or argument.size != weights.size:
        return None
    if reader.is_matrix:
        operator, shift = reader.remembered(
            argument, "operator", lambda: _measured(argument, reader)
        )
        return SmoothTerm(Composite(operator, link, weights, shift), is_safe=True)
    affine = reader.remembered(argument, "affine", lambda: reader.affine(argument))
    if affine.weights.matrix is None:
        return None  # a barrier on the entries themselves: dense, and a sparse solver's work
    matrix = reader.remembered(argument, "matrix", lambda: affine.weights.full(reader.space.size))
    has_domain = link.least_argument > -math.inf
    is_safe = not has_domain or reader.remembered(argument, "least", matrix.min) >= 0
    offset = affine.offset if affine.offset.any() else 0.0
    return SmoothTerm(Composite(Design(matrix), link, weights, offset), is_safe)


def _measured(argument: cp.Expression, reader: QuadraticReader) -> tuple[Operator, Array]:
    """An affine function of a Hermitian variable, as an operator and an offset."""
    affine = read_affine(argument, reader.space)
    scale, operator = scaled_operator(affine, reader.space, True, np.ones(1))
    if scale != 1:
        operator = Mixed(sp.csr_array(scale * sp.eye_array(argument.size)), operator)
    return operator, affine.offset


def _log_sum_exp(term: Summand, reader: QuadraticReader) -> SmoothTerm | None:
    """Of all the entries, or along an axis, as in the log loss of several classes."""
    (argument,) = term.atom.args
    if argument.size * reader.space.size > _MAX_SOFTMAX_ENTRIES:
        return None
    places = np.arange(argument.size).reshape(argument.shape)
    axes = np.atleast_1d(np.arange(places.ndim) if term.atom.axis is None else term.atom.axis)
    groups = np.moveaxis(places, axes, np.arange(-axes.size, 0)).reshape(term.atom.size, -1)
    weights = np.empty(argument.size)
    weights[groups] = term.weights[:, None]
    return _link_of(LogSumExp(groups), argument, weights, reader)


def _divergence(term: Summand, reader: QuadraticReader) -> SmoothTerm | None:
    """rel_entr(y, u) = y log y − y log u, and kl_div(y, u) = rel_entr(y, u) − y + u."""
    atom = term.atom
    data, argument = atom.args
    if not data.is_constant():
        return None
    y = np.broadcast_to(constant(data), atom.shape).ravel()
    smooth = _link_of(Log(), argument, -term.weights * y, reader)
    if smooth is None or y.min() < 0:
        return None
    at_zero = float(term.weights @ xlogy(y, y))
    if isinstance(atom, cp.rel_entr):
        return SmoothTerm(smooth.link, smooth.is_safe, constant=at_zero)
    linear, offset = read_functional(argument, term.weights, reader.space)
    at_zero += offset - float(term.weights @ y)
    return SmoothTerm(smooth.link, smooth.is_safe, linear, at_zero)
