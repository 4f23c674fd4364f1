"""Global solutions when the one nonconvex term rewards a maximum: one convex problem a piece."""

from dataclasses import replace
from functools import cached_property

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.inputs import Array, Matrix, dense
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import INACCURATE, INFEASIBLE, OPTIMAL, USER_LIMIT, Outcome
from cvxsimplex.modeling.conic.backend import Backend
from cvxsimplex.modeling.conic.program import Program
from cvxsimplex.modeling.conic.step import ConicStep
from cvxsimplex.modeling.reading.affine import read_affine
from cvxsimplex.modeling.reading.linear import is_linear

_MAX_PIECES = 2000


def peak_pieces(program: Program) -> tuple[Matrix, Array] | None:
    """The rows and offsets of the affine pieces, in scaled units; None if this does not apply."""
    split = program.split
    atoms = [term.atom for term in split.concave] + [below for _, below in split.inverses]
    if len(atoms) != 1 or not isinstance(atoms[0], cp.norm_inf | cp.max) or atoms[0].size > 1:
        return None
    argument = atoms[0].args[0]
    if not is_linear(argument) or argument.is_complex() or argument.size > _MAX_PIECES:
        return None
    affine = read_affine(argument, program.space)
    if affine.rest:
        return None
    rows, offsets = sp.csr_array(affine.weights.full(program.space.size)), affine.offset
    if isinstance(atoms[0], cp.norm_inf):
        may_be_negative = (rows < 0).sum(axis=1) + abs(rows) @ (program.geometry.system.lower < 0)
        mirrored = np.flatnonzero(may_be_negative + (offsets < 0))
        rows, offsets = sp.vstack([rows, -rows[mirrored]]), np.append(offsets, -offsets[mirrored])
    return sp.csr_array(rows @ sp.diags_array(program.units)), offsets


class _PieceStep(ConicStep):
    piece: tuple[Array, float, float]  # its row, its offset, and about its size

    def solve_piece(self, row: Array, offset: float) -> Outcome:
        size = np.abs(row).max() + abs(offset) or 1.0
        self.piece = row, offset, size
        if self.inverses and (top := self._highest(row, offset, size)) < size / 10:
            # A solver cannot prove that 1 / piece has no finite value, nor reach a huge one.
            if top <= 1e-7 * size:
                raise NoSolution(INFEASIBLE)
            self.piece = row, offset, top
        outcome = self.solve(None)
        if outcome.bound is not None and not self.inverses:  # the solver saw only the row
            outcome.bound += self.program.split.concave[0].weights[0] * offset
        return outcome

    @cached_property
    def _reach(self) -> tuple[cp.Problem, cp.Parameter]:
        row = cp.Parameter(self.program.space.size)
        own = [constraint for constraint in self.constraints() if constraint is not None]
        return cp.Problem(cp.Maximize(row @ self.program.flat), own), row

    def _highest(self, row: Array, offset: float, size: float) -> float:
        problem, parameter = self._reach
        parameter.save_value(row / size)
        found = Backend(self.backend.solver, self.options).solve(problem)
        return size * found.opt_val + offset if found.status == cp.OPTIMAL else size

    def linearise(self, at: Array | None) -> None:
        (row, offset, size), split = self.piece, self.program.split
        if split.inverses:
            self.inverses[0].use(row, offset, size)
        else:
            self.slope.save_value(split.concave[0].weights[0] * row / self.program.size)


def best_piece(
    program: Program, pieces: tuple[Matrix, Array], solver: str, options: Options
) -> Outcome:
    step = _PieceStep(program, solver, options)
    step.is_convex = True
    best, history, status = None, [], OPTIMAL
    bounds: list[float | None] = []
    failure = NoSolution(INFEASIBLE, "No point meets all the constraints.")
    for number, offset in enumerate(pieces[1]):
        if options.expired and best is not None:
            status = USER_LIMIT
            break
        try:
            outcome = step.solve_piece(dense(pieces[0][[number]])[0], offset)
        except NoSolution as own:
            if own.status == INFEASIBLE:  # a piece that cannot be positive is only passed over
                failure = own if own.certificate is not None else failure
                continue
            if best is None or own.value < 0:
                raise
            status = USER_LIMIT if options.expired else INACCURATE
            continue
        status = status if outcome.status == OPTIMAL else outcome.status
        bounds.append(outcome.bound)
        if best is None or outcome.value < best[0].value - step.noise:
            best = outcome, step.piece
            history.append(outcome.value)
    if best is None:
        raise failure
    step.piece = best[1]
    known = [bound for bound in bounds if bound is not None]
    bound = min(known) if status == OPTIMAL and len(known) == len(bounds) else None
    return step.finish(replace(best[0], history=history, status=status, bound=bound))
