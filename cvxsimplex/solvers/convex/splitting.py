"""Douglas–Rachford splitting, for a loss under a few equalities on the spectraplex.

    z = the projection of s on the spectraplex
    x = argmin f(x) + (ρ / 2) ‖x − (2z − s)‖²   subject to   A x = b
    s ← s + x − z

This is ADMM. The step in x is exact, so measurements of very unequal strength, as in process
tomography, do not slow it as they do gradient steps. Its multiplier is that of the equalities. A
concave penalty enters by its tangent at z. Anderson's method extrapolates s.

A `RowLoss` Σ φ(M x) is split off in the same way, with u = prox of φ at t, and t ← t + M x − u. In
the step in x it then gives way to (σ / 2) ‖M x − (2u − t)‖².

Source: Boyd, Parikh, Chu, Peleato and Eckstein, "Distributed optimization and statistical learning
via the alternating direction method of multipliers" (2011).
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from cvxsimplex.core.arrays import Array, Coefficients, inner, norm
from cvxsimplex.core.constraints import ExactMeasurements
from cvxsimplex.core.domains import SpectraplexDomain
from cvxsimplex.core.losses import Composite
from cvxsimplex.core.majorant import Majorant
from cvxsimplex.core.operators import MatrixDesign, coordinates, hermitian_from
from cvxsimplex.core.options import Options
from cvxsimplex.core.penalties import ConcavePenalty
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import LeastSquares, Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.solvers.convex.lagrangian import LagrangianSolver
from cvxsimplex.solvers.first_order.anderson import Anderson
from cvxsimplex.solvers.first_order.equality_step import EqualityStep
from cvxsimplex.solvers.first_order.resolvents import has_resolvent
from cvxsimplex.solvers.first_order.row_losses import RowLoss, as_row_loss

_MAX_ROWS = 1100  # of the equalities; trace preservation on four qubits has 512
_FEASIBLE = 1e-11  # of the trace: a distance from the equalities that counts as none
_MAX_STEPS = 3000
_GAP_SHARE = 0.1  # of its tolerance, as the last steps are cheap
_SHIFT = 2.0  # ρ over the typical curvature
_OVER_CONCAVITY = 4.0  # the least ρ over a penalty's curvature
_FIRST_TEST = 1e-7  # of the trace: the x − z from which the gap is computed
_CUT = 2.0  # by which x − z falls before the gap is computed again


class SplittingSolver(LagrangianSolver):
    """Where the splitting falls short, the method of multipliers goes on from its point."""

    description = "operator splitting"
    accepts = (Quadratic, Composite, SpectraplexDomain, ConcavePenalty, ExactMeasurements)

    def __init__(self, problem: Problem, options: Options, near: Array | None = None) -> None:
        super().__init__(problem, options, near)
        domain = cast(SpectraplexDomain, problem.domain)
        self._rows, self._sigma, self._quadratic = _split_loss(problem)
        self._step = EqualityStep(
            self._quadratic, domain, problem.find_all(ExactMeasurements), options
        )
        self._s = self._x
        self._t = np.empty(0) if self._rows is None else self._rows.operator.forward(self._x)

    @classmethod
    def why_not(cls, problem: Problem) -> str | None:
        if (reason := super().why_not(problem)) is not None:
            return reason
        equalities = problem.find_all(ExactMeasurements)
        are_rows = all(isinstance(rows.operator, MatrixDesign) for rows in equalities)
        if not are_rows or sum(rows.target.size for rows in equalities) > _MAX_ROWS:
            return "there are too many equalities to factor"
        _, _, quadratic = _split_loss(problem)
        is_solvable = has_resolvent(quadratic, cast(SpectraplexDomain, problem.domain))
        return None if is_solvable else "the loss's Hessian cannot be factored"

    def adopt(self, problem: Problem) -> bool:
        rows, sigma, quadratic = _split_loss(problem)
        if rows is None or self._rows is None:
            is_alike = self._quadratic.has_hessian_of(quadratic)
        else:
            is_alike = rows.operator is self._rows.operator and sigma == self._sigma
            is_alike &= np.array_equal(quadratic.ridge, self._quadratic.ridge)
        if not (is_alike and super().adopt(problem)):
            return False
        self._rows = rows
        self._quadratic = quadratic
        return True

    def minimize(self, majorant: Majorant) -> Solution:
        if self._split(lambda _: majorant.linear):
            return self._solution(has_converged=True)
        return super().minimize(majorant)

    def _minimize_whole_objective(self) -> bool:
        return self._split(self.problem.concave_gradient) or super()._minimize_whole_objective()

    def _move_to(self, x: Array) -> None:
        self._s = self._s + (x - self._x)
        super()._move_to(x)

    def _split(self, tangent: Callable[[Array], Coefficients]) -> bool:
        """Move to a minimum of the loss plus a linear term, and say whether it was reached."""
        self._raise_if_empty()
        domain = self.problem.domain
        rho = self._set_shift()
        at_zero = self._quadratic.gradient(np.zeros_like(self._x))
        size = coordinates(self._s).size
        unit = math.sqrt(self._sigma / rho)  # makes lengths in t comparable with those in s
        anderson = Anderson(size + self._t.size)
        next_test = _FIRST_TEST * domain.total
        for _ in range(_MAX_STEPS):
            self._project.forget()
            z = self._project(self._s)
            linear = tangent(z)
            change, change_in_rows, multipliers = self._reflect(z, at_zero + linear)
            residual = np.concatenate([coordinates(change), unit * change_in_rows])
            distance = norm(residual)
            self.options.report("splitting, residual %.1e", distance)
            if distance <= next_test:
                next_test = distance / _CUT
                if self._is_solved(z, linear, multipliers):
                    return True
            if self.options.expired or distance == 0:
                break
            state = anderson.next(np.concatenate([coordinates(self._s), unit * self._t]), residual)
            self._s = hermitian_from(state[:size], domain.dim)
            self._t = state[size:] / unit
        return False

    def _reflect(self, z: Array, linear: Array) -> tuple[Array, Array, Array]:
        """The changes in s and in t, and the multipliers of the equalities."""
        right_side = self._step.rho * (2 * z - self._s) - linear
        if (rows := self._rows) is None:
            x, multipliers = self._step(right_side)
            return x - z, self._t, multipliers
        u = rows.prox(self._t, self._sigma)
        x, multipliers = self._step(
            right_side + self._sigma * rows.operator.adjoint(2 * u - self._t)
        )
        return x - z, rows.operator.forward(x) - u, multipliers

    def _set_shift(self) -> float:
        concavity = float(np.max(self.problem.concavity or 0.0))
        rho = max(_SHIFT * self._step.curvature, _OVER_CONCAVITY * concavity)
        if self._step.rho and rho != self._step.rho:  # ρ (s − z) is the cone's multiplier
            self._s = self._x + (self._s - self._x) * (self._step.rho / rho)
        self._step.set_shift(rho)
        return rho

    def _is_solved(self, z: Array, linear: Coefficients, of_rows: Array) -> bool:
        domain = self.problem.domain
        if self._step.distance(z) > _FEASIBLE * domain.total:
            return False
        residuals = self._lagrangian.residuals
        ends = np.cumsum([residual.row_weights.size for residual in residuals])
        multipliers = [y / own.row_weights for own, y in zip(residuals, np.split(of_rows, ends))]
        value, gradient = self.problem.loss.value_and_gradient(z)
        gradient = gradient + linear + self._lagrangian.adjoint(multipliers)
        gap = inner(gradient, z) - domain.linear_minimum(gradient)
        gap -= self._lagrangian.slackness(z, multipliers)
        if value == math.inf or gap > _GAP_SHARE * self._gap_tolerance(
            value + self.problem.penalty(z)
        ):
            return False
        self._x = z
        self._gap = gap
        self._lagrangian.multipliers = multipliers
        return True


def _split_loss(problem: Problem) -> tuple[RowLoss | None, float, Quadratic]:
    """The part with a step of its own, σ, and the quadratic that the step in x is left with."""
    loss = problem.loss
    if (rows := as_row_loss(loss)) is None:
        return None, 1.0, loss if isinstance(loss, Quadratic) else Quadratic()
    curvatures = rows.curvatures(rows.operator.forward(problem.domain.centre()))
    positive = curvatures[curvatures > 0]
    sigma = float(np.exp(np.log(positive).mean())) if positive.size else 1.0
    squares = LeastSquares(rows.operator, np.zeros(curvatures.size))
    return rows, sigma, replace(rows.rest, terms=((sigma / 2, squares),))
