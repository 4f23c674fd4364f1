"""A statement with a `Cardinality`, for the search over supports. Each support is a conic solve.

Those solves are slow, so the search is brief. It makes up for that with one more start: the best
support of a quadratic `Surrogate`, which the native search finds at full strength.
"""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Protocol, cast

import cvxpy as cp
import numpy as np
import scipy.sparse as sp

from cvxsimplex.conic.backend import Backend
from cvxsimplex.conic.program import Program
from cvxsimplex.conic.surrogate import Surrogate
from cvxsimplex.core.arrays import Array, Indices, dense
from cvxsimplex.core.constraints import LinearConstraints, MaxSize
from cvxsimplex.core.domains import SimplexDomain
from cvxsimplex.core.errors import Declined, InputError, NoSolution
from cvxsimplex.core.options import Options
from cvxsimplex.core.problem import Problem
from cvxsimplex.core.quadratic import Quadratic
from cvxsimplex.core.solution import Solution
from cvxsimplex.core.status import Status
from cvxsimplex.expressions.affine import read_affine
from cvxsimplex.expressions.coordinates import Coordinates
from cvxsimplex.expressions.entrywise import entrywise
from cvxsimplex.expressions.linear import selection
from cvxsimplex.expressions.matrices import magnitudes
from cvxsimplex.language.size_sets import Cardinality
from cvxsimplex.model.statement import Statement
from cvxsimplex.solvers.outer.supports.feasibility import Polyhedron
from cvxsimplex.solvers.outer.supports.problem import CountedEntries, LocalModel, SupportProblem
from cvxsimplex.solvers.qp import hessian

_TOLERANCE = 1e-8  # of the objective's unit
_CONCAVITIES = np.geomspace(0.03, 30, 6)  # in that unit, over the total squared
_SWAP_BUDGET = 600  # swaps times entries, for each local minimum
_SWAPS = (8, 30)
_MAX_DENSE_ROWS = 200  # of the linear rows, for the surrogate; past this it goes without


class SolveStatement(Protocol):
    def __call__(self, statement: Statement, start: Array | None, confirm: bool = True) -> Solution:
        """Without `confirm`, a claim that there is no solution is not put to the test."""


class ConicSupports(SupportProblem):
    """`unlimited` is the statement without its `Cardinality`, and `program` is its scaled form.

    A solution's `solver_state` holds the multipliers of the constraints that fixed its support.
    """

    patience = 3
    has_exact_model = False
    is_plain = False

    def __init__(
        self,
        unlimited: Statement,
        cardinality: Cardinality,
        program: Program,
        relaxed: Solution,
        solve: SolveStatement,
        options: Options,
    ) -> None:
        self._statement = unlimited
        self._program = program
        self._solve = solve
        self._x = cp.vec(cardinality.argument, order="C")
        self._places = _places_of(self._x, program.space)
        self.entries = self._read_entries(cardinality.limit)
        self.limit = self.entries.tightened(MaxSize(cardinality.limit, cardinality.min_weight))
        self.relaxed = relaxed
        self.options = options
        self.objective_tolerance = _TOLERANCE * program.objective_unit
        self.n_swaps = int(np.clip(_SWAP_BUDGET // self._places.size, *_SWAPS))

    def counted(self, solution: Solution) -> Array:
        return solution.point[self._places]

    def solve_on(self, support: Indices, min_weight: float) -> Solution | None:
        zeros = np.setdiff1d(np.arange(self._places.size), support)
        fixing = [(zeros, 1.0, self._x[zeros] == 0)] if zeros.size else []
        if min_weight and support.size:
            fixing.append((support, -1.0, self._x[support] >= min_weight))
        statement = self._statement.changed(None, *(constraint for *_, constraint in fixing))
        is_allowed = support.size <= self.limit.size and min_weight == self.limit.min_weight
        try:
            solution = self._solve(statement, None, confirm=False)
        except NoSolution as failure:
            if failure.is_unbounded and is_allowed:  # then so is the whole problem, if confirmed
                solution = self._solve(statement, None)
            elif failure.status == Status.USER_LIMIT:
                raise
            else:
                return None
        except cp.SolverError as error:
            if isinstance(error, InputError):
                raise
            return None  # one support must not end the search
        if solution.doubt or not math.isfinite(solution.value):
            return None
        n_stated = len(self._statement.constraints)
        duals = solution.duals or []
        of_fixing = np.zeros(self._places.size)
        for (entries, sign, _), dual in zip(fixing, duals[n_stated:]):
            of_fixing[entries] += np.nan if dual is None else sign * dual
        return replace(solution, duals=duals[:n_stated], solver_state=of_fixing)

    def local_model(self, solution: Solution) -> LocalModel:
        """Its gradient comes from the multipliers, and so is right at a kink too."""
        x = self.counted(solution)
        surrogate = self._surrogate(solution)
        of_bounds = self._program.geometry.system.bound_multipliers(solution.duals or [])[
            self._places
        ]
        gradient = -of_bounds - cast(Array, solution.solver_state)
        if not np.isfinite(gradient).all():  # the solver gave none
            gradient = np.nan_to_num(surrogate.gradient(x), posinf=0.0, neginf=0.0)
            gradient -= gradient[x != 0].mean()
        rows = self._linear_constraints
        none = np.zeros(x.size)
        curvature = hessian.CachedRows(surrogate, x.size)
        return LocalModel(x, gradient, curvature, rows.rows[rows.is_equality], none, none, none)

    def concavities(self) -> Array:
        geometry = self._program.geometry
        if (
            self.relaxed.value == -math.inf
            or not np.isin(self._places, geometry.simplex_entries).all()
        ):
            return np.empty(0)
        return _CONCAVITIES * self._program.objective_unit / geometry.simplex_totals.max() ** 2

    def solve_with_concavity(self, concavity: float, start: Solution) -> Solution:
        penalised = self._statement.changed(-concavity * cp.sum_squares(self._x))
        return self._solve(penalised, start.point)

    def polyhedron(self) -> Polyhedron | None:
        program = self._program
        if program.nonconvex_constraints:
            return None
        entries = cp.Variable(self._places.size)
        constraints = [*program.scaled_constraints, entries == program.point_expr[self._places]]
        problem = cp.Problem(cp.Minimize(0), constraints)
        if not problem.is_lp():
            return None
        compiled = Backend("HIGHS", replace(self.options, solver_options={})).compiled(problem)
        picked = sp.csr_array(selection(compiled.columns_of(entries), compiled.q.size))
        return Polyhedron(compiled.for_highs(), picked, 0.0, program.units[self._places])

    def more_starts(self, best: Solution | None) -> Iterator[Array]:
        from cvxsimplex.solvers.native.solver import NativeSolver  # importing Numba takes a while

        if self.entries.total == math.inf:
            return
        loss = self._surrogate(best or self.relaxed)
        if not np.isfinite(loss.linear).all():
            return
        problem = Problem(loss, SimplexDomain(self._places.size, self.entries.total))
        rows = self._linear_constraints
        if len(rows.rows) > 1 or rows.lower.any() or (rows.upper < self.entries.total).any():
            problem = problem.plus(rows)
        try:
            yield NativeSolver(self.options).solve(problem.plus(self.limit), finish=False).point
        except (NoSolution, Declined):  # the conic solves have the last word on feasibility
            return

    def _surrogate(self, solution: Solution) -> Quadratic:
        surrogate = Surrogate(self._program, solution.point, self._places)
        return surrogate.quadratic(solution.duals or [])

    def _read_entries(self, size: int) -> CountedEntries:
        geometry = self._program.geometry
        n_outside = np.bincount(
            geometry.simplex_numbers, ~np.isin(geometry.simplex_entries, self._places)
        )
        covered = np.flatnonzero(n_outside == 0)  # the simplices whose entries are all counted
        if covered.size > size:
            message = f"{covered.size} simplices need a nonzero each; did you mean axis=?"
            raise NoSolution(Status.INFEASIBLE, message, is_proved=True)
        lower = geometry.system.lower[self._places]
        upper = geometry.system.upper[self._places]
        if (
            covered.size == 1
            and np.sum(geometry.simplex_numbers == covered[0]) == self._places.size
        ):
            return CountedEntries(lower, upper, geometry.simplex_totals[covered[0]])
        on_a_simplex = np.isin(self._places, geometry.simplex_entries)
        ceilings = np.where(on_a_simplex, geometry.simplex_totals.max(initial=0), np.inf)
        return CountedEntries(lower, np.minimum(upper, ceilings))

    @cached_property
    def _linear_constraints(self) -> LinearConstraints:
        """The bounds, and the rows that hold no other coordinate."""
        system = self._program.geometry.system
        is_other = np.ones(self._program.space.size)
        is_other[self._places] = 0.0
        kept = np.flatnonzero(magnitudes(system.matrix) @ is_other == 0)
        kept = kept if kept.size <= _MAX_DENSE_ROWS else kept[:0]
        limits = -system.offset[kept]
        return LinearConstraints(
            self.entries.lower,
            self.entries.upper,
            dense(system.matrix[kept][:, self._places]),
            np.where(system.is_equality[kept], limits, -np.inf),
            limits,
        )


def _places_of(x: cp.Expression, space: Coordinates) -> Indices:
    affine = read_affine(x, space)
    entries = entrywise(affine)
    if entries is None or (entries[1] != 1).any() or affine.offset.any():
        raise InputError("Cardinality needs its argument to be a variable, or a slice of one.")
    return entries[0]
