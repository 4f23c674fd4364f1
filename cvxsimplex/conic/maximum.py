"""A statement whose one nonconvex term rewards a maximum, for the method that solves each piece."""

from dataclasses import replace
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.conic.backend import Backend
from cvxsimplex.conic.convex_solver import ConicSolver
from cvxsimplex.conic.program import Program
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.majorant import Majorant, Reciprocal
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions.affine import read_affine
from cvxsimplex.expressions.linear import is_linear
from cvxsimplex.solvers.outer.maximum import Maximum

MAX_PIECES = 2000
_SMALL_PIECE = 0.1  # of its coefficients: a largest value under this calls for a scale of its own
_ZERO_PIECE = 1e-7


def read_maximum(program: Program) -> Maximum | None:
    """In scaled units. None unless the term is −b · m or a / m, for a max or an ℓ∞ norm m."""
    split = program.split
    atoms = [term.atom for term in split.concave] + [below for _, below in split.inverses]
    if len(atoms) != 1 or not isinstance(atoms[0], cp.norm_inf | cp.max) or atoms[0].size > 1:
        return None
    (argument,) = atoms[0].args
    if not is_linear(argument) or argument.is_complex() or argument.size > MAX_PIECES:
        return None
    affine = read_affine(argument, program.space)
    if affine.rest:
        return None
    rows = sp.csr_array(affine.weights.full(program.space.size))
    offsets = affine.offset
    n_signed = (rows < 0).sum(axis=1) + abs(rows) @ (program.geometry.system.lower < 0)
    mirrored = np.flatnonzero((n_signed > 0) | (offsets < 0))
    if isinstance(atoms[0], cp.norm_inf):  # an entry that may be negative is two pieces
        rows = sp.vstack([rows, -rows[mirrored]])
        offsets = np.append(offsets, -offsets[mirrored])
    return Maximum(
        sp.csr_array(rows @ sp.diags_array(program.units)),
        offsets,
        inverse_weight=split.inverses[0][0] if split.inverses else 0.0,
        weight=-split.concave[0].weights[0] if split.concave else 0.0,
        are_nonnegative=mirrored.size == 0,
    )


class PieceSolver(ConicSolver):
    """A conic solver cannot prove that 1 / piece has no finite value, nor reach a huge one.

    So this one first finds how large each piece can be.
    """

    def minimize_with_bound(self, majorant: Majorant, cutoff: float) -> Solution:
        (term,) = majorant.reciprocals
        if term.weight:
            size = np.abs(term.direction).max() + abs(term.offset) or 1.0
            largest = self._largest(term, size)
            if largest <= _ZERO_PIECE * size:
                raise NoSolution(Status.INFEASIBLE)
            typical = largest if largest < _SMALL_PIECE * size else size
            majorant = replace(majorant, reciprocals=(replace(term, typical=typical),))
        return super().minimize_with_bound(majorant, cutoff)

    @cached_property
    def _maximisation(self) -> tuple[cp.Problem, cp.Parameter]:
        row = cp.Parameter(self.program.space.size)
        constraints = [constraint for constraint in self.constraints() if constraint is not None]
        return cp.Problem(cp.Maximize(row @ self.program.point_expr), constraints), row

    def _largest(self, term: Reciprocal, size: float) -> float:
        """Of the denominator; `size` where the solver cannot tell."""
        problem, row = self._maximisation
        row.save_value(term.direction / size)
        answer = Backend(self.backend.solver, self.options).solve(problem)
        return size * answer.opt_val + term.offset if answer.status == cp.OPTIMAL else size
