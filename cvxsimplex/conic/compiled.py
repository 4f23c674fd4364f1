"""A problem as CVXPY compiled it for one solver, and the way back from that solver's answer."""

from dataclasses import dataclass
from typing import Any, TypeAlias

import cvxpy as cp
import numpy as np

from cvxsimplex.core.arrays import Array
from cvxsimplex.expressions import internals as cx

ProblemData: TypeAlias = dict[str, Any]  # the matrices and cones, by CVXPY's keys
RawAnswer: TypeAlias = Any  # a solver's, in the form that CVXPY's interface to it reads

_BRIEF_CALL = 100_000  # stored entries, up to which a solver's call is over before Ctrl-C is missed
_MATRIX_KEYS = ("P", "A", "F", "G")


@dataclass(frozen=True)
class Compiled:
    """What `Problem.get_problem_data` returns.

    Attributes:
        chain: CVXPY's reductions, of which the last is the interface to the solver.
        inverse_data: For each reduction, what it needs to map a solution back.
    """

    data: ProblemData
    chain: Any
    inverse_data: list[Any]

    @property
    def has_variables(self) -> bool:
        """If not, CVXPY answers by itself, and `data` is no dictionary."""
        return isinstance(self.data, dict)

    @property
    def may_take_long(self) -> bool:
        cone_problem = self.data["param_prob"]
        if cone_problem.is_mixed_integer():
            return True
        n_stored = sum(getattr(self.data.get(key), "size", 0) for key in _MATRIX_KEYS)
        # An interior-point method squares a semidefinite cone's triangle, of side² / 2 entries.
        n_in_cones = sum(side**4 // 4 for side in cone_problem.cone_dims.psd)
        return n_stored + n_in_cones > _BRIEF_CALL

    def read(self, raw: RawAnswer) -> cx.Solution:
        """The solution of the compiled problem."""
        return self.chain.solver.invert(raw, self.inverse_data[-1])

    def invert(self, solution: cx.Solution) -> cx.Solution:
        """The rest of `chain.invert` after `read`, with complex semidefinite duals put right."""
        steps = list(zip(self.chain.reductions[:-1], self.inverse_data))
        for reduction, inverse_data in reversed(steps):
            if isinstance(reduction, cx.Complex2Real):
                _restore_complex_duals(solution, inverse_data.id2cons)
            solution = reduction.invert(solution, inverse_data)
        return solution


def _restore_complex_duals(solution: cx.Solution, constraints: dict[int, cp.Constraint]) -> None:
    for key, constraint in constraints.items():
        is_complex_psd = isinstance(constraint, cp.PSD) and constraint.is_complex()
        if is_complex_psd and key in solution.dual_vars:
            solution.dual_vars[key] = _with_complex_structure(solution.dual_vars[key])


def _with_complex_structure(dual: Array) -> Array:
    """The dual of [[Re, −Im], [Im, Re]] ⪰ 0, averaged into that form.

    CVXPY reads only its left half, which is right only if a solver happens to keep the form.
    """
    n = len(dual) // 2
    real = (dual[:n, :n] + dual[n:, n:]) / 2
    imaginary = (dual[n:, :n] - dual[:n, n:]) / 2
    return np.block([[real, -imaginary], [imaginary, real]])
