"""A quadratic stand-in for any convex objective, to guide the search over supports.

Each term is a function h of an affine residual r, which is r₀ at the present point. It gets the
curvature w ‖r‖², with w measured along the ray s ↦ h(s r₀):

- A loss that is least at r = 0, as a norm or Huber's is, becomes w ‖r‖² with its slope on the ray,
  w = h′(1) / 2‖r₀‖². For the Euclidean norm that is its usual majorant, so the stand-in's best
  support is the norm's own.
- Any other keeps its gradient, and has w = h″(1) / 2‖r₀‖².

Curved constraints join in with their multipliers. Other variables are held at their values.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.conic.conditions import RowCondition
from cvxsimplex.conic.program import Program
from cvxsimplex.core.arrays import Array, Indices, dense, dense_if_filled, inner
from cvxsimplex.core.operators import Design
from cvxsimplex.core.quadratic import Form, LeastSquares, Quadratic, Term
from cvxsimplex.core.solution import Duals
from cvxsimplex.expressions import internals as cx
from cvxsimplex.expressions.affine import read_affine
from cvxsimplex.expressions.calculus import Differentiator
from cvxsimplex.expressions.curvature import Split
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.expressions.terms import Summand
from cvxsimplex.expressions.values import Evaluator

_RAY_STEP = 0.1  # wide enough to smooth over kinks


@dataclass(frozen=True)
class Surrogate:
    """In the coordinates `places`, around `point`, which is in the user's units."""

    program: Program
    point: Array
    places: Indices

    def quadratic(self, duals: Duals) -> Quadratic:
        x = self.point[self.places]
        terms: list[tuple[float, Term]] = []
        linear = np.zeros(x.size)
        for summand in [*self.program.split.convex, *self._constraint_terms(duals)]:
            curved, is_whole = self._curvature(summand)
            terms += curved.terms
            if not is_whole:
                linear += self._gradient(summand) - curved.gradient(x)
        linear += sum(map(self._gradient, self.program.split.concave))
        return Quadratic(tuple(terms), linear=linear)

    @cached_property
    def _at(self) -> Differentiator:
        return Differentiator(self.program.space.unpack(self.point))

    def _gradient(self, summand: Summand) -> Array:
        return self._at.gradient(summand.atom, summand.weights, self.program.space)[self.places]

    def _constraint_terms(self, duals: Duals) -> Iterator[Summand]:
        for condition, dual in zip(self.program.conditions, duals):
            if not isinstance(condition, RowCondition) or condition.expr.size != 1:
                continue
            if dual is None or not np.all(dual > 0):
                continue
            if condition.expr.is_convex() and not condition.expr.is_affine():
                yield from Split.of(condition.expr, np.asarray(dual).item()).convex

    def _curvature(self, summand: Summand) -> tuple[Quadratic, bool]:
        """The curved part of a term's stand-in, and whether that needs no linear part."""
        atom = summand.atom
        residual = None if is_linear(atom) else _affine_argument(atom)
        if residual is None or (affine := read_affine(residual, self.program.space)).rest:
            return Quadratic(), False
        matrix = affine.weights.full(self.program.space.size)
        A = dense_if_filled(sp.csc_array(matrix)[:, self.places])
        if isinstance(atom, cx.QuadForm):
            form = Form(dense(A.T @ (A.T @ atom.args[1].value).T))
            return Quadratic(((summand.weights[0], form),)), False
        r = self._at(residual)

        def on_ray(s: float) -> float:
            at = Evaluator(self.program.space.unpack(self.point), [(residual, s * r)])
            return float(summand.weights @ at(atom).ravel())

        low, middle, high = map(on_ray, (1 - _RAY_STEP, 1, 1 + _RAY_STEP))
        is_least_at_zero = atom.is_nonneg() and on_ray(0.0) == 0
        first_derivative = (high - low) / (2 * _RAY_STEP)
        second_derivative = (high - 2 * middle + low) / _RAY_STEP**2
        rise = first_derivative if is_least_at_zero else second_derivative
        if not 0 < rise < math.inf:
            return Quadratic(), False
        squares = LeastSquares(Design(A), A @ self.point[self.places] - r.ravel())
        return Quadratic(((rise / (2 * inner(r, r)), squares),)), is_least_at_zero


def _affine_argument(expr: cp.Expression) -> cp.Expression | None:
    """The one real affine expression through which `expr` depends on the variables."""
    while not is_linear(expr):
        varying = [arg for arg in expr.args if not arg.is_constant()]
        if len(varying) != 1:
            return None
        (expr,) = varying
    return None if expr.is_complex() else expr
