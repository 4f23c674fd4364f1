"""Steps of CCCP from a feasible point, under nonconvex inequalities g + h ≤ 0 with h concave.

    xₖ₊₁ = argmin (the objective, majorised at xₖ)
           subject to   the convex constraints,   g(x) + h(xₖ) + ∇h(xₖ) · (x − xₖ) ≤ 0

The tangent lies above h, so every step stays feasible.
"""

import math

import cvxpy as cp

from cvxsimplex.conic.convex_solver import ConicSolver
from cvxsimplex.conic.dccp_rows import NonconvexRows
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.solvers import SolverChoice
from cvxsimplex.core.arrays import Array
from cvxsimplex.core.errors import NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.solution import Solution


class FeasibleSolver(ConicSolver):
    """`inequalities` has the rows of each nonconvex constraint, by its place in the program."""

    is_exact_in_one_step = False
    detects_saddles = True  # a perturbed point may be infeasible, so none is tried

    def __init__(
        self,
        program: Program,
        solver: SolverChoice,
        options: Options,
        inequalities: dict[int, NonconvexRows],
    ) -> None:
        super().__init__(program, solver, options)
        self._is_screened = False
        self._inequalities = inequalities

    def constraints(self) -> list[cp.Constraint | None]:
        return self._linearised

    def step(self, at: Array | None) -> Solution:
        """A step that fails has an infinite value."""
        assert at is not None
        self._majorise(at)
        # A few steps with constant, sparse tangents compile faster than one with Parameters.
        self._step_problem = self.cvxpy_problem(self._plus_linear(self._linear.value))
        try:
            return super().step(at)
        except (NoSolution, cp.SolverError) as failure:
            if isinstance(failure, NoSolution) and failure.is_unbounded:  # within a feasible part
                raise
            return Solution(at, math.inf)

    def better_point(self, stationary: Solution, seed: int) -> Array | None:
        return None

    def _majorise(self, at: Array) -> None:
        super()._majorise(at)
        program = self.program
        evaluator = program.at(at)
        self._linearised = list(program.scaled_constraints)
        for place, rows in self._inequalities.items():
            jacobian = rows.concave_jacobian(program, evaluator)
            intercept = rows.concave_value(evaluator) - jacobian @ at
            tangent = jacobian @ program.point_expr + intercept
            slack = cp.reshape(-rows.convex - tangent, program.constraints[place].shape, order="C")
            self._linearised[place] = cp.NonNeg(slack)
