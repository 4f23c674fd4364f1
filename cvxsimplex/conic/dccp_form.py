"""A program in the form that DCCP takes: a convex objective, and one nonconvex constraint.

    minimise f(x)   subject to   the convex constraints,   z = x,   g(x) ≤ −h(z)

Here g + h ≤ 0 are all the nonconvex rows, with g convex and h concave. A nonconvex term of the
objective becomes one more row, through a new variable t:

    the concave terms c(x):   t in the objective,       and c(x) − t ≤ 0
    an inverse term w / d(x):   w / t in the objective,   and t − d(x) ≤ 0
"""

import math

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.conic.dccp_rows import NonconvexRows, Term
from cvxsimplex.conic.program import Program
from cvxsimplex.core.arrays import Array, Matrix, dense
from cvxsimplex.expressions.affine import stack
from cvxsimplex.language.atoms import ConvexAtom

_FOR_INFINITY = 1e6  # stands in where a concave part is −∞
_MAX_DENSE_JACOBIAN = 50_000  # entries


def problem_with_objective(
    program: Program, z: cp.Variable, all_rows: list[NonconvexRows], row_weight: float
) -> cp.Problem:
    """The rows that stand in for terms of the objective are multiplied by `row_weight`."""
    objective = program.convex_part
    unit = program.objective_unit
    all_rows = list(all_rows)
    if program.split.concave:
        t = cp.Variable(1, value=np.zeros(1))
        terms: list[Term] = [
            (term.atom, row_weight / unit * term.weights[None]) for term in program.split.concave
        ]
        objective = objective + t[0]
        all_rows.append(NonconvexRows(-row_weight * t, [], terms))
    for weight, denominator in program.split.inverses:
        t = cp.Variable(1, value=np.ones(1))
        size = program.magnitudes.local(denominator).item()  # the unit of t
        terms = [(denominator, np.array([[-row_weight / size]]))]
        objective = objective + weight / size / unit * cp.inv_pos(t[0])
        all_rows.append(NonconvexRows(row_weight * t, [], terms))
    minus_h = _NegatedConcaveParts(z, program, all_rows)
    nonconvex = cp.hstack([rows.convex for rows in all_rows]) <= minus_h
    convex = [constraint for constraint in program.scaled_constraints if constraint is not None]
    return cp.Problem(cp.Minimize(objective), [*convex, z == program.point_expr, nonconvex])


class _NegatedConcaveParts(ConvexAtom):
    """−h(z), as one convex atom of one real vector.

    DCCP only asks for its value and gradient. So it can linearise what it otherwise could not:
    complex terms, the ℓ∞ norm, and gradients that are infinite at the boundary.
    """

    _grad = None  # CVXPY requires the name, but `grad` below does not use it

    def __init__(self, z: cp.Variable, program: Program, all_rows: list[NonconvexRows]) -> None:
        self._program = program
        self._all_rows = all_rows
        super().__init__(z)

    def numeric(self, values: list[Array]) -> Array:
        at = self._program.at(values[0])
        h = np.concatenate([rows.concave_value(at) for rows in self._all_rows])
        return -np.nan_to_num(h, neginf=-_FOR_INFINITY)

    @property
    def grad(self) -> dict[cp.Variable, Matrix]:
        """The transposed Jacobian, as CVXPY has it."""
        z = self.args[0]
        at = self._program.at(z.value)
        jacobians = [rows.concave_jacobian(self._program, at) for rows in self._all_rows]
        gradient = -stack(jacobians).T
        is_small = math.prod(gradient.shape) <= _MAX_DENSE_JACOBIAN
        return {z: dense(gradient) if is_small else sp.csc_array(gradient)}

    def name(self) -> str:
        return "concave_terms"

    def shape_from_args(self) -> tuple[int, ...]:
        return (sum(rows.size for rows in self._all_rows),)

    def sign_from_args(self) -> tuple[bool, bool]:
        return False, False
