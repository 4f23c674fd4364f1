"""`Cardinality` and `Rank` over conic steps."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import Protocol

import cvxpy as cp
import numpy as np

from cvxsimplex.core.errors import InputError, NoSolution, OutOfTime
from cvxsimplex.core.inputs import Array
from cvxsimplex.core.options import Options
from cvxsimplex.core.result import DIVERGED, INACCURATE, INFEASIBLE, NOT_FOUND, USER_LIMIT, Outcome
from cvxsimplex.modeling.conic.backend import Backend
from cvxsimplex.modeling.conic.program import Program
from cvxsimplex.modeling.reading.affine import read_affine
from cvxsimplex.modeling.reading.entrywise import entrywise
from cvxsimplex.modeling.size_sets import Cardinality, SizeLimit
from cvxsimplex.modeling.statement import Statement
from cvxsimplex.solvers.highs import feasibility_settings
from cvxsimplex.solvers.support_search import Search, bounded_by, largest_size


class Solve(Protocol):
    def __call__(self, statement: Statement, start: Array | None, confirm: bool = True) -> Outcome:
        """Without `confirm`, a claim that there is no solution is not put to the test."""


def solve_within_size(
    statement: Statement, start: Array | None, solve: Solve, options: Options
) -> Outcome:
    limit = statement.size_limits[-1]
    if len(statement.size_limits) > 1 or getattr(limit, "axis", None) is not None:
        raise InputError(
            "Several size limits, or one with an axis, need the native route: least squares with "
            "one design for all columns. Solve the columns one at a time instead."
        )
    program = Program(statement.changed(None))
    try:
        relaxed = solve(statement.changed(None), start)
    except NoSolution as failure:
        if failure.value > 0:
            raise
        # Without the limit the problem is unbounded, which says nothing about it with the limit.
        if not isinstance(limit, Cardinality):
            raise NoSolution(DIVERGED, "Without Rank, the objective falls without limit.") from None
        anywhere = statement.changed(None)
        anywhere.objective = cp.Constant(0.0)
        relaxed = Outcome(solve(anywhere, None).point, -np.inf)
    if isinstance(limit, Cardinality):
        supports = _ConicSupports(statement, program, relaxed, solve, options)
        if relaxed.value > -np.inf and supports.allows(relaxed):
            return relaxed
        found = Search(supports, supports.k, supports.lower > 0, options).run(relaxed.value)
    else:
        found = _within_rank(statement, limit, program, relaxed, solve, options)
    return bounded_by(replace(found, duals=found.duals[: len(statement.constraints)]), relaxed)


def _within_rank(
    statement: Statement,
    limit: SizeLimit,
    program: Program,
    relaxed: Outcome,
    solve: Solve,
    options: Options,
) -> Outcome:
    """Charge ever more for the concave sum of the eigenvalues after the r-th, until it is zero."""
    B, rank = limit.argument, limit.limit
    domain = program.geometry.spectraplices.get(B.id)
    if domain is None:
        raise InputError("Rank needs its argument to be a variable that is on a Spectraplex.")
    outcome, weight = relaxed, 0.02 * program.size / domain.total
    for _ in range(12):
        if domain.size(statement.space.unpack(outcome.point)[B.id]) <= rank:
            return replace(
                outcome, value=program.objective(outcome.point / program.units), history=[]
            )
        if options.expired:
            break
        tail = domain.total - cp.lambda_sum_largest((B + B.H) / 2, rank)
        try:
            outcome, weight = solve(statement.changed(weight * tail), outcome.point), 4 * weight
        except OutOfTime:
            break
    point = outcome.point.copy()
    matrix = statement.space.unpack(point)[B.id]
    matrix[...] = domain.project(matrix, rank)
    if program.violation(point / program.units) > 1e-9:
        status = USER_LIMIT if options.expired else NOT_FOUND
        raise NoSolution(status, f"No feasible point of rank {rank} was found.")
    return replace(
        outcome,
        point=point,
        value=program.objective(point / program.units),
        status=USER_LIMIT if options.expired else INACCURATE,
        history=[],
    )


class _ConicSupports:
    """`Supports` for any problem. The multipliers of the zeros say which entries want to enter."""

    def __init__(
        self,
        statement: Statement,
        program: Program,
        relaxed: Outcome,
        solve: Solve,
        options: Options,
    ) -> None:
        self._statement, self._program = statement, program
        self._relaxed, self._solve, self._options = relaxed, solve, options
        limit = statement.size_limits[-1]
        self._x = cp.vec(limit.argument, order="C")
        affine = read_affine(self._x, statement.space)
        entries = entrywise(affine)
        if entries is None or (entries[1] != 1).any() or affine.offset.any():
            raise InputError("Cardinality needs its argument to be a variable, or a slice of one.")
        self._places, system = entries[0], program.geometry.system
        self.lower, self._upper = system.lower[self._places], system.upper[self._places]
        self.k, self._least = limit.limit, limit.min_weight
        geometry = program.geometry
        covered = np.flatnonzero(
            np.bincount(geometry.groups, ~np.isin(geometry.members, self._places)) == 0
        )
        if covered.size > self.k:
            raise NoSolution(
                INFEASIBLE,
                f"{covered.size} simplices need a nonzero each; did you mean axis=?",
                is_proved=True,
            )
        if (
            covered.size == 1
            and np.count_nonzero(geometry.groups == covered[0]) == self._places.size
        ):
            self.k = largest_size(
                self.k, self._least, geometry.sums[covered[0]], self.lower, self._upper
            )
        self.noise, self.effort, self._has_point = 1e-8 * program.size, 3, False
        self._tries = int(np.clip(600 // self._places.size, 8, 30))

    def allows(self, outcome: Outcome) -> bool:
        x = outcome.point[self._places]
        return np.count_nonzero(x) <= self.k and not (
            self._least and (x[x != 0] < self._least).any()
        )

    def weights(self, outcome: Outcome) -> Array:
        return np.abs(outcome.point[self._places])

    def solve(self, support: Array, least: float | None = None) -> Outcome | None:
        zeros = np.setdiff1d(np.arange(self._places.size), support)
        more = [self._x[zeros] == 0] if zeros.size else []
        if (self._least if least is None else least) and support.size:
            more.append(self._x[support] >= self._least)
        try:
            outcome = self._solve(self._statement.changed(None, *more), None, confirm=False)
        except NoSolution as failure:
            is_allowed = support.size <= self.k and (least is None or not self._least)
            if failure.value < 0 and is_allowed:
                return self._solve(self._statement.changed(None, *more), None)
            if failure.status == USER_LIMIT:
                raise
            return None
        except cp.SolverError as error:
            if isinstance(error, InputError):
                raise
            return None  # one support must not end the search
        if outcome.doubt or not np.isfinite(outcome.value):
            return None
        self._has_point |= least is None
        return outcome

    def _dropped(self) -> Outcome | None:
        outcome: Outcome | None = self._relaxed
        while (
            outcome is not None and (size := np.count_nonzero(x := self.weights(outcome))) > self.k
        ):
            self._options.require_time()
            order = np.argsort(-np.where(self.lower > 0, np.inf, x), kind="stable")[:size]
            choices = [order[: size - max(1, (size - self.k) // 3)]]
            choices += [np.delete(order, -back) for back in range(1, min(size, 8) + 1)]
            outcome = next(filter(None, (self.solve(np.sort(own), 0.0) for own in choices)), None)
        return outcome

    def starts(self) -> Iterator[Array]:
        yield self.weights(self._relaxed)
        if (dropped := self._dropped()) is not None:
            yield self.weights(dropped)
        is_on_simplices = np.isin(self._places, self._program.geometry.members).all()
        if is_on_simplices and self._relaxed.value > -np.inf:
            outcome, total = self._relaxed, self._program.geometry.sums.max()
            for weight in self._program.size / total**2 * np.geomspace(0.03, 30, 6):
                outcome = self._solve(
                    self._statement.changed(-weight * cp.sum_squares(self._x)), outcome.point
                )
                if np.count_nonzero(self.weights(outcome)) <= self.k:
                    break
            yield self.weights(outcome)
        if not self._has_point:
            yield self._any_support()

    def _any_support(self) -> Array:
        """A feasible support, or proof that none exists, for piecewise linear constraints."""
        program, geometry, none = self._program, self._program.geometry, np.zeros(self._places.size)
        on_simplex = np.isin(self._places, geometry.members)
        upper = np.minimum(self._upper, np.where(on_simplex, geometry.sums.max(initial=0), np.inf))
        if program.nonconvex or not np.isfinite([self.lower, upper]).all():
            return none
        used, units = cp.Variable(none.size, boolean=True), program.units[self._places]
        x, least = program.flat[self._places], np.maximum(self.lower, self._least or -np.inf)
        links = [x <= cp.multiply(upper / units, used), x >= cp.multiply(least / units, used)]
        problem = cp.Problem(
            cp.Minimize(0), [*program.scaled_constraints, *links, cp.sum(used) <= self.k]
        )
        if not problem.is_lp():
            return none
        settings = feasibility_settings(self._options)
        try:
            found = Backend("HIGHS", replace(self._options, solver_options=settings)).solve(problem)
        except cp.SolverError:
            return none
        if found.status == cp.INFEASIBLE:
            message = f"No point with at most {self.k} nonzeros is feasible."
            raise NoSolution(INFEASIBLE, message, is_proved=True)
        return np.rint(found.primal_vars.get(used.id, none))

    def outsiders(self, support: Array, outcome: Outcome) -> Array:
        zeros = np.setdiff1d(np.arange(self._places.size), np.flatnonzero(self.weights(outcome)))
        pull, count = (
            self._program.geometry.system.pressure(outcome.duals),
            len(self._statement.constraints),
        )
        pull, held = (
            pull[self._places],
            outcome.duals[count] if len(outcome.duals) > count else None,
        )
        if np.size(held) == zeros.size and held is not None:
            pull[zeros] += held
        else:
            pull = self.weights(self._relaxed)
        merit = np.where(self.lower < 0, np.abs(pull), pull)[zeros]
        return zeros[np.argsort(-merit, kind="stable")][: np.count_nonzero(self._upper[zeros] >= 0)]

    def neighbours(self, support: Array, outcome: Outcome) -> Iterator[Array]:
        entering, free = (
            self.outsiders(support, outcome)[: self._tries],
            support[self.lower[support] <= 0],
        )
        leaving = free[np.argsort(self.weights(outcome)[free])]
        if support.size < self.k:
            yield from (np.sort(np.append(support, j)) for j in entering[:3])
        if self._least:
            yield from (support[support != i] for i in leaving[:2])
        pairs = sorted(
            product(range(leaving.size), range(entering.size)),
            key=lambda pair: (pair[0] + 1) * (pair[1] + 1),
        )
        for i, j in pairs[: self._tries]:
            yield np.sort(np.append(support[support != leaving[i]], entering[j]))
